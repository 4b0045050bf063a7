//! Records a transcript from the agent's real model.

use std::collections::BTreeSet;

use autoclaw_core::{
    Code, Error, Result, Value,
    agent::AgentBuilder,
    message::Input,
    session::{Event, MemoryStore, Transcript},
    skill::Schema,
};

use super::{
    drive::as_recorded,
    environment::{MISMATCH, still_clock},
    settings::Golden,
};

impl Golden {
    /// Runs the prompts on the agent's own model, and returns the transcript without writing it.
    ///
    /// Every skill really runs, those with side effects too.
    pub async fn record(&self, agent: impl Into<AgentBuilder>) -> Result<Transcript> {
        let mut turns: Vec<_> = self
            .prompts
            .iter()
            .map(|prompt| Request { input: prompt.clone(), ..Request::default() })
            .collect();
        if turns.is_empty() && tokio::fs::try_exists(&self.path).await? {
            turns = recorded_turns(&Transcript::load(&self.path).await?.localized()?)?;
        }
        if turns.is_empty() {
            let message = format!("{}: there is nothing to record", self.path.display());
            return Err(
                Error::new(Code::Config, message).with_hint("Add `.prompt(\"…\")` to the test.")
            );
        }
        let session =
            agent.into().store(MemoryStore::new()).clock(still_clock).build()?.open("golden");
        for Request { input, schema, context, started } in turns {
            let mut turn = match started {
                Some(started) => as_recorded(&session, input, &started),
                None => session.send(input),
            };
            if let Some(context) = self.context.clone().or(context) {
                turn = turn.context(context);
            }
            match schema {
                Some(schema) => drop(turn.answer_json(schema).await?),
                None => drop(turn.await?),
            }
        }
        session.transcript().await?.portable()
    }

    /// Records and writes the file, unless calls fail in a way that they did not before.
    pub(super) async fn record_file(&self, agent: AgentBuilder) -> Result<Transcript> {
        let new = self.record(agent).await?;
        let known =
            Transcript::load(&self.path).await.map(|old| failures(&old)).unwrap_or_default();
        let fresh: Vec<_> = failures(&new).difference(&known).cloned().collect();
        if fresh.is_empty() {
            return new.save(&self.path).await.map(|()| new);
        }
        let aside = self.path.with_extension("jsonl.new");
        new.save(&aside).await?;
        let message = format!(
            "{}: the new recording has new failures: {}",
            self.path.display(),
            fresh.join(", ")
        );
        let hint = format!(
            "It is in {}. If they are meant, rename it to take the old one's place.",
            aside.display()
        );
        Err(Error::new(MISMATCH, message).with_hint(hint))
    }
}

/// What starts a turn.
#[derive(Default)]
struct Request {
    input: Input,
    /// That of its typed answer.
    schema: Option<Schema>,
    context: Option<Value>,
    /// The event with which it began in the old recording.
    started: Option<Event>,
}

fn recorded_turns(transcript: &Transcript) -> Result<Vec<Request>> {
    let turn = |pair: &[Event]| match pair {
        [started @ Event::TurnStarted { answer, context, .. }, Event::User(input)] => {
            let schema = answer.as_ref().map(|schema| Schema::new((**schema).clone())).transpose();
            let context = context.as_deref().cloned();
            Some(schema.map(|schema| Request {
                input: input.clone(),
                schema,
                context,
                started: Some(started.clone()),
            }))
        }
        _ => None,
    };
    transcript.events.windows(2).filter_map(turn).collect()
}

fn failures(transcript: &Transcript) -> BTreeSet<String> {
    let failure = |event: &Event| match event {
        Event::Result(result) => {
            Some(format!("{} from `{}`", result.result.as_ref().err()?.code(), result.skill))
        }
        _ => None,
    };
    transcript.events.iter().filter_map(failure).collect()
}
