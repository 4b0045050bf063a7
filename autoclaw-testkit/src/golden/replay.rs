//! Runs an agent through a recording, and judges the result.

use std::{collections::BTreeSet, sync::Arc};

use autoclaw_core::{
    Code, Error, Result, Session, Value,
    agent::AgentBuilder,
    policy::Retry,
    replay,
    search::Ranker,
    session::{Event, MemoryStore, Transcript},
    skill::Effect,
};

use super::{
    compare::{Comparer, Difference, is_given_up},
    drive::drive,
    environment::{MISMATCH, rerun, still_clock},
    fitting::Reroute,
    outgrown,
    player::Player,
    settings::Golden,
    sourced::Sourced,
    stage::{self, Substitute},
};

impl Golden {
    pub(super) async fn replay_file(
        &self,
        agent: AgentBuilder,
        update: bool,
    ) -> Result<Transcript> {
        let recorded = Transcript::load(&self.path).await.map_err(|error| match error.code() {
            Code::NotFound => error.with_hint(format!(
                "To record it, add `.prompt(\"…\")`, then: {}",
                rerun("AUTOCLAW_RECORD")
            )),
            _ => error,
        })?;
        let recorded = replay::with_whole_state(recorded.localized()?)?;
        let player = Player::new(&recorded);
        let (session, own_skills) = self.stage(agent, &recorded, &player)?;
        let recorded = recorded.scrubbed(session.agent().secrets())?;
        let ran = drive(self, &session, &player, &recorded.events).await;
        // The session holds the agent, which holds the player.
        player.progress().session = None;
        ran.map_err(|error| error.context(self.path.display()))?;

        let mut now = session.transcript().await?;
        now.header = recorded.header.clone();
        let (reached, stubbed) = {
            let progress = player.progress();
            (progress.reached.clone(), progress.stubbed.len())
        };
        let comparer = Comparer { masks: &self.masks, own_skills: &own_skills, reached: &reached };
        let whole = replay::with_whole_state(now.clone())?;
        if let Some(difference) = comparer.first_difference(&recorded.events, &whole.events) {
            let fits = calls_still_fit(&recorded, &now);
            if !(update && fits) {
                return Err(self.mismatch(&difference, fits));
            }
            now.clone().portable()?.save(&self.path).await?;
        }
        if stubbed > 0 && stubbed == reached.len() && !self.all_stubbed {
            let message =
                format!("{}: every call was stubbed, so no skill was tested", self.path.display());
            return Err(Error::new(MISMATCH, message).with_hint(
                "Mark a skill `read_only`, run one with `.run(\"name\")`, or say that this is \
                 meant with `.all_stubbed()`.",
            ));
        }
        Ok(now)
    }

    /// A session of `agent` that cannot reach a model, a person, a store or a stubbed skill.
    fn stage(
        &self,
        mut agent: AgentBuilder,
        recorded: &Transcript,
        player: &Player,
    ) -> Result<(Session, Arc<BTreeSet<String>>)> {
        let replies = recorded
            .events
            .iter()
            .filter_map(|event| if let Event::Reply(reply) = event { Some(reply) } else { None });
        let called: BTreeSet<_> =
            replies.flat_map(|reply| reply.calls()).map(|call| call.name.as_str()).collect();
        let has_sources = replay::remove_sources(&mut agent);
        let mut own_skills = BTreeSet::new();
        let agent = agent.map_skills(|skill| {
            let skill = outgrown::under_its_recorded_name(skill, recorded);
            own_skills.insert(skill.name().to_owned());
            let rules = skill.definition();
            let runs = self
                .runs
                .get(skill.name())
                .copied()
                .unwrap_or(rules.effect == Effect::ReadOnly && !rules.stub_in_replay);
            // A skill that the recording never calls must not need its programs or secrets.
            if runs && called.contains(skill.name()) {
                stage::watched(&skill, player)
            } else {
                stage::stubbed(&skill, player)
            }
        });
        if let Some(unknown) =
            self.runs.keys().chain(self.masks.skills()).find(|name| !own_skills.contains(*name))
        {
            return Err(Error::new(
                Code::Config,
                format!("the test names `{unknown}`, but the agent has no such skill"),
            ));
        }
        let own_skills = Arc::new(own_skills);
        let session = replay::pin_policy(agent, &recorded.header.policy)
            .model(replay::stand_in(&recorded.header.route, player.clone()))
            .outer_middleware(Substitute {
                player: player.clone(),
                masks: self.masks.clone(),
                own_skills: own_skills.clone(),
            })
            .source(Sourced::new(recorded, player, &own_skills, has_sources)?)
            .middleware(replay::ask_again())
            .middleware(Reroute { player: player.clone(), recomputes: self.recomputes })
            .ranker(Ranker::default())
            .retry(Retry::times(0))
            .human(player.clone())
            .store(MemoryStore::new())
            .clock(still_clock)
            .build()?
            .open("golden");
        player.progress().session = Some(session.clone());
        Ok((session, own_skills))
    }

    fn mismatch(&self, difference: &Difference, can_update: bool) -> Error {
        let Difference { step, index, what, path, recorded, now } = difference;
        let line = index.map(|index| format!(":{}", index + 2)).unwrap_or_default();
        let at = if path.is_empty() { String::new() } else { format!(" at {path}") };
        let message = format!(
            "{}{line}: step {step} differs in {what}{at}\n  recorded: {recorded}\n       now: \
             {now}",
            self.path.display()
        );
        let record = rerun("AUTOCLAW_RECORD");
        let hint = if can_update {
            format!(
                "If this is meant, update the file: {}\nOr ask the model afresh: {record}",
                rerun("AUTOCLAW_UPDATE")
            )
        } else {
            format!("The recorded replies no longer fit. If this is meant, record afresh: {record}")
        };
        Error::new(MISMATCH, message)
            .with_paths(Some(path).filter(|path| !path.is_empty()))
            .with_hint(hint)
    }
}

/// Whether every recorded reply was used, for the same prompts, and no call has begun to fail.
fn calls_still_fit(recorded: &Transcript, now: &Transcript) -> bool {
    fn outline(transcript: &Transcript) -> Vec<Value> {
        let mark = |event: &Event| match event {
            event if is_given_up(event) => None,
            Event::User(input) => Some(input.text().into()),
            Event::Reply(_) => Some("reply".into()),
            Event::Draft { .. } => Some("draft".into()),
            Event::Aside { .. } => Some("aside".into()),
            Event::Result(result) => {
                Some(result.result.as_ref().err().map(|error| error.code().as_str()).into())
            }
            Event::TurnFailed { error, .. } | Event::RequestFailed { error, .. } => {
                Some(error.code().as_str().into())
            }
            _ => None,
        };
        transcript.events.iter().filter_map(mark).collect()
    }
    outline(recorded) == outline(now)
}
