//! Runs an agent through a recording, and judges the result.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, SystemTime},
};

use autoclaw_core::{
    Code, Error, Model, Result, Session, Value,
    agent::AgentBuilder,
    message::Input,
    policy::Retry,
    session::{Event, MemoryStore, Transcript},
    skill::{Effect, Schema},
};

use super::{
    Golden,
    compare::{Comparer, Difference},
    player::Player,
    rerun,
    sourced::Sourced,
    stage::{self, Reroute, Substitute},
};

pub(super) const MISMATCH: &str = "ERROR_GOLDEN_MISMATCH";

/// The time of day in every golden test: noon UTC on 1 January 2025.
pub(super) fn still_clock() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_735_732_800)
}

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
        let recorded = recorded.localized()?;
        let player = Player::new(&recorded);
        let (session, own_skills) = self.stage(agent, &recorded, &player)?;
        let recorded = recorded.scrubbed(session.agent().secrets())?;
        let ran = drive(&session, &player, &recorded.events, &self.prompts).await;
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
        if let Some(difference) = comparer.first_difference(&recorded.events, &now.events) {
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
        let (mut own_skills, has_sources) = (BTreeSet::new(), !agent.take_sources().is_empty());
        let agent = agent.map_skills(|skill| {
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
        let session = agent
            .model(Model::stand_in(&recorded.header.route, player.clone()))
            .outer_middleware(Substitute {
                player: player.clone(),
                masks: self.masks.clone(),
                own_skills: own_skills.clone(),
            })
            .source(Sourced::new(recorded, player, &own_skills, has_sources)?)
            .middleware(Reroute(player.clone()))
            .pinned_policy(&recorded.header.policy)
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
        let hint = match can_update {
            true => format!(
                "If this is meant, update the file: {}\nOr ask the model afresh: {record}",
                rerun("AUTOCLAW_UPDATE")
            ),
            false => format!(
                "The recorded replies no longer fit. If this is meant, record afresh: {record}"
            ),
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
            Event::User(input) => Some(input.text().into()),
            Event::Reply(_) => Some("reply".into()),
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

/// Does to `session` what the application did to the recorded one.
///
/// A turn's own failure is in the log, where it is compared. Only a failure to start is returned.
async fn drive(
    session: &Session,
    player: &Player,
    events: &[Event],
    prompts: &[Input],
) -> Result<()> {
    let (mut at, mut prompts) = (0, prompts.iter());
    while let Some(event) = events.get(at) {
        let end = scene_end(events, at);
        player.cue(at..end);
        let logged = session.view().await?.len();
        let ran = match event {
            Event::TurnStarted { answer, .. } => {
                let said = player
                    .upcoming()
                    .iter()
                    .filter_map(|e| if let Event::User(input) = e { Some(input) } else { None });
                let mut said = said.cloned();
                let first = said.next().unwrap_or_default();
                player.progress().early = said.collect();
                let turn = session.send(prompts.next().cloned().unwrap_or(first));
                match answer {
                    Some(schema) => {
                        turn.answer_json(Schema::unchecked((**schema).clone())?).await.map(drop)
                    }
                    None => turn.await.map(drop),
                }
            }
            Event::TurnResumed if session.view().await?.is_resumable() => {
                session.resume().await.map(drop)
            }
            Event::State { writes, .. } => {
                session
                    .write_state(|state| {
                        writes.iter().try_for_each(|(key, value)| state.set(key, value))
                    })
                    .await
            }
            Event::Aside { .. } | Event::RequestFailed { .. } | Event::Compacted(_) => {
                session.compact().await.map(drop)
            }
            _ => Ok(()),
        };
        if session.view().await?.len() == logged {
            ran?;
        }
        at = end;
    }
    for unrecorded in prompts {
        let _in_the_log = session.send(unrecorded.clone()).await;
    }
    Ok(())
}

/// Where the events end that follow from the application's action at `start`.
fn scene_end(events: &[Event], start: usize) -> usize {
    let mut later = events.iter().enumerate().skip(start);
    let last = match events[start] {
        Event::TurnStarted { .. } | Event::TurnResumed => {
            later.skip(1).find_map(|(index, event)| match event {
                // A resume after a crash is no new scene: in a replay the turn simply goes on.
                Event::TurnEnded { .. } | Event::TurnFailed { .. } | Event::TurnPaused => {
                    Some(index)
                }
                _ => None,
            })
        }
        Event::Aside { .. } | Event::RequestFailed { .. } | Event::Compacted(_) => {
            later.find_map(|(index, event)| match event {
                Event::Aside { .. } | Event::RequestFailed { .. } => None,
                Event::Compacted(_) => Some(index),
                _ => Some(index - 1),
            })
        }
        _ => Some(start),
    };
    last.map_or(events.len(), |last| last + 1)
}
