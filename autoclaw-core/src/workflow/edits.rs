//! Notices that a step was edited after it had run.
//!
//! The log holds no copy of the workflow. It does hold every decision, so each is made again from
//! the workflow as it is now, and compared.

use serde::Deserialize;

use super::{
    Step, Workflow,
    next::Next,
    progress::{MARK, Mark, Progress},
};
use crate::{
    error::{Code, Error, Result},
    session::Event,
    state::Secrets,
};

/// Which of a step's decisions would be made differently now.
#[derive(Clone, Copy, Default)]
pub(super) struct Edits {
    /// Whether it runs at all, and over which items.
    start: bool,
    /// Any of its calls.
    call: bool,
}

impl Edits {
    pub(super) fn any(self) -> bool {
        self.start || self.call
    }
}

impl Progress {
    /// Compares `event`, which is about to be taken in, with what `workflow` would do here.
    pub(super) fn look_for_edits(&mut self, workflow: &Workflow, event: &Event, secrets: &Secrets) {
        // A step that has failed may be corrected, and goes on with what it began with.
        if matches!(event, Event::TurnFailed { .. }) || self.current.attempt.is_asking {
            self.current.edits = Edits::default();
        }
        // Without its values whole, nothing can be said of a step.
        let attempt = &self.current.attempt;
        if !self.lost.is_empty()
            || attempt.are_arguments_lost
            || self.names(workflow, None).is_err()
        {
            return;
        }
        let named = |name: &String| workflow.position(name).map(|index| &workflow.steps[index]);
        let current = self.current.step.as_ref().and_then(named);
        let is_draft = matches!(attempt.stop, Some(Mark::Drafted(_)));
        // An imported run has only scrubbed texts.
        let scrubbed = |mut text: String| {
            secrets.scrub(&mut text);
            text
        };
        match event {
            Event::Reply(reply) if !attempt.is_asking && !is_draft => {
                let (Some(step), Some(made)) = (current, reply.calls().next()) else { return };
                let is_same = match self.call(workflow, step) {
                    Ok(Next::Call { skill, arguments }) => {
                        skill == made.name
                            && (arguments == made.arguments
                                || scrubbed(arguments) == made.arguments)
                    }
                    _ => false,
                };
                self.current.edits.call |=
                    !is_same || step.items.is_some() != self.current.list.is_some();
            }
            Event::Custom { name, data } if name == MARK => {
                let starts = |step: &Step| self.starts(workflow, step).ok();
                self.current.edits.start |= match Mark::deserialize(data) {
                    Ok(Mark::Begun(step)) => {
                        named(&step).is_some_and(|step| starts(step) != Some(true))
                    }
                    Ok(Mark::Skipped(step)) => {
                        named(&step).is_some_and(|step| starts(step) != Some(false))
                    }
                    Ok(Mark::List(logged)) => current.is_some_and(|step| {
                        let as_text = |list| scrubbed(serde_json::Value::from(list).to_string());
                        self.items(workflow, step).ok().map(as_text) != Some(as_text(logged))
                    }),
                    _ => false,
                };
            }
            _ => {}
        }
    }

    /// Fails if one of `steps` has finished, and has been edited since.
    pub(super) fn refuse_edits(&self, steps: &[Step]) -> Result<()> {
        let is_edited =
            |step: &&Step| self.finished.get(&step.name).is_some_and(|done| done.is_edited);
        let Some(Step { name, .. }) = steps.iter().find(is_edited) else { return Ok(()) };
        Err(Error::new(Code::Config, format!("step `{name}` has been edited since it ran"))
            .with_hint(format!(
                "Resume with `--from {name}` (`Run::from`), which runs it and the later steps \
                 again, or start a new run."
            )))
    }
}
