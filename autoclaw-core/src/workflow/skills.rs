//! The skills behind steps that ask or run an agent, and a workflow as a skill itself.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Report, Status, Workflow};
use crate::{
    agent::Agent,
    error::{Error, Result},
    human::Question,
    session::{Event, Outcome, Record},
    skill::{Context, Definition, DynSkill, Execute, Schema, Skill, Skills, unanswered},
};

pub(super) const ASK: &str = "workflow_ask";
pub(super) const AGENT: &str = "workflow_agent";
pub(super) const RECOVER: &str = "workflow_recover";

/// The key under which a session counts the runs that its calls have finished, by workflow and
/// inputs.
const FINISHED: &str = "autoclaw:workflow runs";

pub(super) fn own(agent: Agent) -> Result<Skills> {
    let turn = DynSkill::of_with::<WorkflowAgent, _>(agent)?
        .with_definition(|skill| skill.timeout = Duration::MAX);
    Ok(Skills::from(turn).skill::<WorkflowAsk>().skill::<WorkflowRecover>())
}

pub(super) fn own_schema(skill: &str) -> Option<Result<Schema>> {
    match skill {
        ASK => Some(Schema::of::<WorkflowAsk>()),
        AGENT => Some(Schema::of::<WorkflowAgent>()),
        _ => None,
    }
}

/// Ask a person.
#[derive(Deserialize, JsonSchema, Skill)]
#[skill(__stock, read_only)]
struct WorkflowAsk {
    question: String,
    options: Option<Vec<Value>>,
    #[serde(default)]
    multiple: bool,
}

impl Execute for WorkflowAsk {
    type Output = Value;

    async fn execute(self, cx: &Context) -> Result<Value> {
        let label = |option: &Value| option.as_str().map_or_else(|| option.to_string(), Into::into);
        let options = self.options.unwrap_or_default();
        let mut question = Question::new(self.question).options(options.iter().map(label));
        question.multiple = self.multiple;
        let answer = cx.ask(question).await?;
        let chosen = options.into_iter().filter(|option| answer.chosen.contains(&label(option)));
        let mut given =
            chosen.chain(Some(answer.text.clone()).filter(|text| !text.is_empty()).map(Into::into));
        Ok(if self.multiple { given.collect() } else { given.next().unwrap_or_else(|| "".into()) })
    }
}

/// Ask a person what to do about a step that failed.
#[derive(Deserialize, JsonSchema, Skill)]
#[skill(__stock, read_only)]
struct WorkflowRecover {
    step: String,
    error: String,
}

impl Execute for WorkflowRecover {
    type Output = Value;

    async fn execute(self, cx: &Context) -> Result<Value> {
        let text = format!(
            "Step `{}` failed: {}\nChoose what to do, or give its result yourself.",
            self.step, self.error
        );
        let mut answer = cx.ask(Question::new(text).options(["retry", "skip", "stop"])).await?;
        Ok(match answer.chosen.pop() {
            Some(choice) => choice.into(),
            None if answer.text.is_empty() => "stop".into(),
            None => json!({"own": answer.text}),
        })
    }
}

/// Run a turn of the agent.
#[derive(Deserialize, JsonSchema, Skill)]
#[skill(__stock, idempotent)]
struct WorkflowAgent {
    prompt: String,
    answer: Option<Map<String, Value>>,
    /// The same for every try at one step or item, which therefore goes on in one session.
    #[serde(default)]
    number: u64,
}

impl Execute<Agent> for WorkflowAgent {
    type Output = Value;

    async fn execute(self, cx: &Context<Agent>) -> Result<Value> {
        let name = format!("step-{}-{:08x}", self.number, crc32fast::hash(self.prompt.as_bytes()));
        let session = cx.deps().delegate(cx, &name, |agent| agent)?;
        let schema = self.answer.map(|schema| Schema::new(schema.into())).transpose()?;
        let turn = match &session.records().await?[..] {
            _ if session.view().await?.is_resumable() => session.resume(),
            // An earlier try got the answer, and was cut off before that was logged.
            [earlier @ .., last]
                if matches!(last.event, Event::TurnEnded { outcome: Outcome::Answered }) =>
            {
                let said = |record: &Arc<Record>| {
                    if let Event::Reply(reply) = &record.event { Some(reply.text()) } else { None }
                };
                let text = earlier.iter().rev().find_map(said).unwrap_or_default();
                return schema
                    .map_or_else(|| Ok(text.clone().into()), |schema| schema.read_answer(&text));
            }
            _ => session.send(self.prompt),
        };
        match schema {
            Some(schema) => Ok(turn.answer_json(schema).await?.value),
            None => Ok(turn.await?.answer()?.into()),
        }
    }
}

impl Workflow {
    /// The workflow as a skill, whose arguments are its inputs and whose steps use the skills of
    /// `agent`.
    ///
    /// A run has a session of its own. Until it has finished, a call with the same inputs resumes
    /// it. If the run passed over failures, the result is `{"output", "failures"}`.
    pub fn skill(&self, agent: &Agent) -> Result<DynSkill> {
        let rules =
            Definition::new(&self.name, &self.description).idempotent().timeout(Duration::MAX);
        let secrets = Arc::new(agent.secrets().clone());
        let workflow = self.clone();
        let agent = agent.clone();
        let run = move |inputs, cx| workflow.clone().call(agent.clone(), inputs, cx);
        Ok(DynSkill::new(rules, self.inputs.clone(), run)?.holding(secrets))
    }

    async fn call(self, agent: Agent, inputs: Value, cx: Context) -> Result<Value> {
        let call = format!("{}-{:08x}", self.name, crc32fast::hash(inputs.to_string().as_bytes()));
        let finished = cx.state().get::<BTreeMap<String, u64>>(FINISHED)?.unwrap_or_default();
        let name = format!("{call}-{}", finished.get(&call).unwrap_or(&0));
        cx.state().update(FINISHED, move |runs: &mut BTreeMap<String, u64>| {
            *runs.entry(call.clone()).or_default() += 1
        })?;
        let run = self.run_in(agent.delegate(&cx, &name, |agent| agent.extend(self.clone()))?);
        let run = inputs
            .as_object()
            .into_iter()
            .flatten()
            .fold(run, |run, (name, value)| run.input(name, value.clone()));
        let again = "Another call with the same arguments goes on at this step.";
        let Report { failures, status, .. } =
            run.finish().await.map_err(|error| error.with_hint(again))?;
        match status {
            Status::Finished(mut output) => {
                if !failures.is_empty() {
                    output = json!({"output": output, "failures": failures});
                }
                // The caller scrubs the secrets that it knows, and cannot know those of the run's
                // own tenant or sources.
                let secrets = run.session().agent().secrets_with_sources().await;
                secrets.unknown_to(&cx.call.secrets).scrub_json(&mut output);
                Ok(output)
            }
            Status::Waiting(_) => Err(unanswered()),
            Status::Draft { step, error, .. } => Err(error
                .context(format_args!("step `{step}` is saved as a draft"))
                .with_hint(again)),
            Status::Unfinished => Err(Error::failed("the workflow did not finish")),
        }
    }
}
