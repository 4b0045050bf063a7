//! What middleware and the loop can add to a turn's log.

use serde::Serialize;

use super::Turn;
use crate::{
    error::{Code, Error, Result},
    message::{Note, json},
    session::{Compacted, Event, Scrubbed, Timing, scrubbed},
    state::State,
};

impl Turn {
    /// Logs a message for the model. While calls are open, it follows their results.
    pub async fn note(&self, note: Note) -> Result<()> {
        self.log(Event::Note(note)).await
    }

    /// Logs a change to the history that the model sees. No call may be open.
    pub async fn compact(&self, compacted: Compacted) -> Result<()> {
        self.log(Event::Compacted(compacted)).await
    }

    /// Logs the writes that `write` makes to the session's state.
    pub async fn write_state(&self, write: impl FnOnce(&State) -> Result<()>) -> Result<()> {
        let writes = {
            let state = self.state();
            write(&state)?;
            state.writes_over(self.state().committed())?
        };
        self.append(Event::state(writes)).await
    }

    /// Logs an event of your own, which no model sees.
    pub async fn record(&self, name: impl Into<String>, data: impl Serialize) -> Result<()> {
        self.append(Event::custom(name, json::canonical(&data)?)).await
    }

    /// Gives the model these [deferred](crate::policy::Deferral) skills with the next message. They stay
    /// until a compaction finds them unused.
    pub async fn load_skills(&self, names: impl IntoIterator<Item: Into<String>>) -> Result<()> {
        let mut names: Vec<String> = names.into_iter().map(Into::into).collect();
        names.retain(|name| !self.view().is_loaded(name));
        let mut definitions = Vec::new();
        for name in &names {
            let skill = self.skill_called(name)?;
            self.check_may_use(&skill)?;
            definitions.extend((!skill.is_listed()).then(|| skill.spec()));
        }
        if names.is_empty() {
            return Ok(());
        }
        let stock = definitions.len() == names.len();
        self.append(Event::SkillsLoaded { names, definitions, stock }).await
    }

    /// Logs an event that is middleware's to log: a note, a compaction, a retry, a fallback, a learnt
    /// window, an approval, a choice of skills or one of your own.
    ///
    /// Any other is `ERROR_PERMISSION_DENIED`. Only the loop starts and ends a turn, speaks for the
    /// user and the model, and gives a call its result.
    pub async fn log(&self, event: Event) -> Result<()> {
        match event {
            Event::Note(_)
            | Event::Compacted(_)
            | Event::Offering(_)
            | Event::SkillsLoaded { .. }
            | Event::Retrying { .. }
            | Event::FellBack { .. }
            | Event::WindowLearned { .. }
            | Event::ApprovalAsked(_)
            | Event::ApprovalAnswered { .. }
            | Event::Custom { .. } => {
                self.check(&event)?;
                self.append(event).await
            }
            _ => {
                let kind = serde_json::to_value(event)?["type"].take();
                let message = format!("middleware cannot log the event {kind}");
                Err(Error::new(Code::PermissionDenied, message)
                    .with_hint("To end or go on with a turn, return a decision from a hook."))
            }
        }
    }

    /// Refuses an event of middleware's that the log would not take, or that would do nothing.
    fn check(&self, event: &Event) -> Result<()> {
        let view = self.view();
        let fault = match (view.check(event), event) {
            (Err(misfit), _) => Some(misfit.message().to_owned()),
            (Ok(()), Event::Compacted(compacted)) => compacted.fault(view.numbering().next()),
            (Ok(()), _) => None,
        };
        fault.map_or(Ok(()), |fault| Err(Error::new(Code::InvalidInput, fault)))
    }

    /// `event` as it would be logged: with every known secret taken out.
    pub fn scrubbed(&self, mut event: Event) -> Event {
        let secrets = self.secrets();
        scrubbed::rewrite(&mut event, &|text| secrets.scrub(text));
        event
    }

    /// Logs any event that fits the log so far.
    pub(crate) async fn append(&self, event: Event) -> Result<()> {
        self.append_timed(event, None).await
    }

    pub(super) async fn append_timed(&self, event: Event, timing: Option<Timing>) -> Result<()> {
        self.running.journal.append([Scrubbed::new(event, &self.secrets())?], timing).await
    }

    /// Logs all of `events`, or none.
    pub(crate) async fn append_together(&self, events: Vec<Event>) -> Result<()> {
        let secrets = self.secrets();
        let events = events.into_iter().map(|event| Scrubbed::new(event, &secrets));
        self.running.journal.append(events.collect::<Result<Vec<_>>>()?, None).await
    }
}
