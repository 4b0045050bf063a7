//! Gives a run its values back whole, although the log holds them scrubbed.

use std::borrow::Cow;

use serde_json::Value;

use super::{
    progress::{Progress, Request},
    template,
};
use crate::{
    error::{Error, Result},
    session::{Event, Record},
    state::Secrets,
};

impl Progress {
    /// The event of `record` with its secrets back in it. Errors stay scrubbed, since they are
    /// shown.
    ///
    /// If a secret is gone, the run can still go on, as long as no template uses what held it.
    pub(super) fn restored<'a>(&mut self, record: &'a Record, secrets: &Secrets) -> Cow<'a, Event> {
        let redactions = match &record.event {
            Event::Result(_) => record.redactions.moved("/output", "/output"),
            _ => record.redactions.clone(),
        };
        let restored = if redactions.is_empty() {
            Ok(Cow::Borrowed(&record.event))
        } else {
            redactions.restore(&record.event, secrets).map(Cow::Owned)
        };
        let loss = restored.as_ref().err();
        match &record.event {
            Event::User(input) => {
                let request = serde_json::from_str::<Request>(&input.text()).unwrap_or_default();
                for (name, value) in request.inputs {
                    let loss = loss.filter(|_| value.to_string().contains("[secret "));
                    self.note_loss(format!("inputs.{name}"), loss);
                }
            }
            // A later item that is whole does not make up for an earlier one.
            Event::Result(_) if loss.is_some() || self.current.items.is_empty() => {
                self.note_loss(self.current.step.clone().unwrap_or_default(), loss);
            }
            Event::Custom { data, .. } if data.get("list").is_some() => {
                self.note_loss("item".into(), loss);
            }
            Event::Reply(_) => self.current.attempt.are_arguments_lost = loss.is_some(),
            _ => {}
        }
        restored.unwrap_or(Cow::Borrowed(&record.event))
    }

    fn note_loss(&mut self, name: String, loss: Option<&Error>) {
        match loss {
            Some(error) => self.lost.insert(name, error.clone()),
            None => self.lost.remove(&name),
        };
    }

    /// Fails if a template in `value` uses what could not be restored.
    pub(super) fn refuse_lost(&self, value: &Value) -> Result<()> {
        let Some((name, error)) = self.lost.iter().find(|(name, _)| template::uses(value, name))
        else {
            return Ok(());
        };
        let hint = "Set the secret as it was, or make the value again: resume with `--from` and \
                    the step that gave it, or start a new run.";
        Err(error.clone().context(format_args!("`{name}`")).with_hint(hint))
    }
}
