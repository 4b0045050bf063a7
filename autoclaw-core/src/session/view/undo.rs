//! Takes the latest turn back, for one that replaces it.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::View;
use crate::{
    message::{Handle, History},
    session::{Compacted, Summary},
    state::Redactions,
};

/// What the latest turn has changed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Undo {
    /// Its place in the log.
    started: u64,
    first_message: Handle,
    /// What each key that it wrote held before. `null` stands for nothing.
    state: BTreeMap<String, (Value, Option<Redactions>)>,
    /// The window before it, once a summary has mixed that with its own messages.
    window: Option<(History, Option<Arc<Summary>>)>,
}

impl View {
    /// The place in the log at which the latest turn started, and the handle of its first message.
    pub(crate) fn latest_turn(&self) -> Option<(u64, Handle)> {
        self.origin.as_ref().map(|_| (self.undo.started, self.undo.first_message))
    }

    pub(super) fn begin_undo(&mut self) {
        self.undo =
            Undo { started: self.len - 1, first_message: self.numbering.next(), ..Undo::default() };
    }

    pub(super) fn before_writing(&mut self, key: &str) {
        if self.turn.is_none() {
            // What the application writes between turns is no part of one.
            self.undo.state.remove(key);
        } else if !self.undo.state.contains_key(key) {
            let old = self.state.get(key).cloned().unwrap_or_default();
            self.undo.state.insert(key.into(), (old, self.withheld.state.get(key).cloned()));
        }
    }

    pub(super) fn before_compacting(&mut self, compacted: &Compacted) {
        let first = self.undo.first_message;
        if self.undo.window.is_none()
            && compacted.summary.as_ref().is_some_and(|it| it.before > first)
        {
            let earlier = self.history().iter().filter(|entry| entry.handle() < first);
            self.undo.window = Some((earlier.cloned().collect(), self.window.summary.clone()));
        }
    }

    pub(super) fn undo_turn(&mut self) {
        let Undo { first_message, state, window, .. } = std::mem::take(&mut self.undo);
        for (key, (old, redactions)) in state {
            self.withheld.state.remove(&key);
            self.withheld.state.extend(redactions.map(|redactions| (key.clone(), redactions)));
            self.set_value(key, old);
        }
        self.first_request.take_if(|(handle, _)| *handle >= first_message);
        self.window.rewind(first_message, window);
    }
}
