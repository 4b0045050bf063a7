//! Remembers where secrets were taken out of what skills will need again: the state, and the
//! arguments and answers of the open calls.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{PendingCall, View};
use crate::{
    error::Result,
    message::{Handle, Part, json},
    session::{CallResult, Event, Record},
    state::{Redactions, Secrets, State, Values},
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Withheld {
    /// By key, with pointers into a map of that key alone.
    state: BTreeMap<String, Redactions>,
    /// With pointers into the [`PendingCall`].
    calls: BTreeMap<Handle, Redactions>,
}

impl Withheld {
    fn note_writes(&mut self, writes: &Values, redactions: &Redactions) {
        for (key, value) in writes {
            let pointer = json::pointer("", key);
            match redactions.moved(&pointer, &pointer) {
                own if own.is_empty() || value.is_null() => self.state.remove(key),
                own => self.state.insert(key.clone(), own),
            };
        }
    }

    fn note_call(&mut self, call: Handle, redactions: Redactions) {
        if !redactions.is_empty() {
            self.calls.entry(call).or_default().extend(redactions);
        }
    }
}

impl View {
    /// Takes in the redactions of `record`, whose event has just been applied.
    pub(super) fn note_redactions(&mut self, record: &Record) {
        let redactions = &record.redactions;
        match &record.event {
            Event::State { writes } => {
                self.withheld.note_writes(writes, &redactions.moved("/writes", ""));
            }
            Event::Result(CallResult { call, state, .. }) => {
                self.withheld.note_writes(state, &redactions.moved("/state", ""));
                self.withheld.calls.remove(call);
            }
            Event::Reply(reply) if !redactions.is_empty() => {
                let is_call = |index: &usize| matches!(reply.parts[*index], Part::Call(_));
                let handles: Vec<_> = self.pending_calls().map(|open| open.handle).collect();
                for (index, handle) in (0..reply.parts.len()).filter(is_call).zip(handles) {
                    let own = redactions.moved(&format!("/parts/{index}/call"), "/call");
                    self.withheld.note_call(handle, own);
                }
            }
            // Asking again drops the earlier verdict.
            Event::ApprovalAsked(approval) => {
                if let Some(noted) = self.withheld.calls.get_mut(&approval.call) {
                    let mut kept = noted.moved("/call", "/call");
                    kept.extend(noted.moved("/questions", "/questions"));
                    *noted = kept;
                }
            }
            Event::ApprovalAnswered { call, .. } => {
                self.withheld.note_call(*call, redactions.moved("/verdict/edit", "/verdict/edit"));
            }
            Event::QuestionAnswered { call, .. } => {
                let asked = self.pending_call(*call).map_or(0, |open| open.questions.len());
                let place = format!("/questions/{}/1/text", asked.saturating_sub(1));
                self.withheld.note_call(*call, redactions.moved("/answer/text", &place));
            }
            _ => {}
        }
    }

    /// The state as skills wrote it.
    pub(crate) fn whole_state(&self, secrets: &Secrets) -> State {
        State::restored(&self.state, &self.withheld.state, secrets)
    }

    /// `call` with its arguments, a person's edit and their own words as they were given.
    pub(crate) fn whole_call(&self, call: &PendingCall, secrets: &Secrets) -> Result<PendingCall> {
        match self.withheld.calls.get(&call.handle) {
            None => Ok(call.clone()),
            Some(redactions) => {
                redactions.restore(call, secrets).map_err(|error| error.context("the call"))
            }
        }
    }
}
