//! Remembers where secrets were taken out of what skills will need again: the state, the turn's
//! context, and the arguments and answers of the open calls.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{PendingCall, View};
use crate::{
    error::Result,
    message::{Handle, Part, json},
    session::{CallResult, Event, Record},
    state::{Patches, Redactions, Secrets, State, Values},
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Withheld {
    /// By key, with pointers into a map of that key alone.
    pub(super) state: BTreeMap<String, Redactions>,
    /// With pointers into the [`PendingCall`].
    calls: BTreeMap<Handle, Redactions>,
    context: Redactions,
}

impl Withheld {
    /// `redactions` are those of each value as a whole, even where only a patch of it is logged.
    fn note_writes(&mut self, writes: &Values, patches: &Patches, redactions: &Redactions) {
        for key in writes.keys().chain(patches.keys()) {
            let pointer = json::pointer("", key);
            match redactions.moved(&pointer, &pointer) {
                own if own.is_empty() => self.state.remove(key),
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
            Event::TurnStarted { .. } => self.withheld.context = redactions.moved("/context", ""),
            Event::State { writes, patches } => {
                self.withheld.note_writes(writes, patches, &redactions.moved("/writes", ""));
            }
            Event::Result(CallResult { call, state, patches, .. }) => {
                self.withheld.note_writes(state, patches, &redactions.moved("/state", ""));
                self.withheld.calls.remove(call);
                if self.pending.is_none() {
                    self.withheld.calls.clear();
                }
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

    /// The context of the turn as the application gave it.
    pub(crate) fn whole_context(&self, secrets: &Secrets) -> Result<Option<Arc<Value>>> {
        let logged = self.turn().or(self.failed.as_ref()).and_then(|turn| turn.context.as_ref());
        let whole = logged.map(|context| self.withheld.context.restore(context, secrets));
        whole.transpose().map_err(|error| error.context("the turn's context"))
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
