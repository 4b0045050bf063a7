//! What a delegate's session has done for the call that it now works for.
//!
//! After a crash or a wait that call runs again, and goes on from here.

use serde::{Deserialize, Serialize};

use super::{Delegate, TurnView, View};
use crate::{
    error::{Error, Result},
    message::{Handle, UsageByModel},
    session::{Event, Record},
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Errand {
    pub(super) call: Option<Handle>,
    pub(super) usage: UsageByModel,
    /// Its turns that are over.
    ended: Vec<Result<TurnView, Error>>,
    /// Whether the open turn is one of its own, and was not left by an earlier call.
    has_open_turn: bool,
    has_acted: bool,
}

/// What has become of a turn that a call began when it last ran.
pub(crate) enum Earlier {
    Ended(Box<TurnView>),
    /// It failed, and the call went on to another.
    Failed(Error),
    Unfinished,
}

impl View {
    /// Takes in `record` before its event is applied.
    pub(super) fn note_errand(&mut self, record: &Record) {
        let errand = &mut self.errand;
        if errand.call != record.for_call {
            *errand = Errand { call: record.for_call, ..Errand::default() };
        }
        match &record.event {
            _ if errand.call.is_none() => {}
            Event::TurnStarted { .. } => errand.has_open_turn = true,
            Event::CallStarted { is_sub_agent: false, .. }
            | Event::Delegated { has_acted: true, .. } => {
                errand.has_acted = true;
            }
            Event::TurnResumed => {
                if self.turn.is_none() {
                    errand.ended.pop_if(|last| last.is_err());
                }
                errand.has_open_turn = true;
            }
            Event::TurnEnded { .. } if errand.has_open_turn => {
                errand.has_open_turn = false;
                errand.ended.extend(self.turn.clone().map(Ok));
            }
            Event::TurnFailed { error } if errand.has_open_turn => {
                errand.has_open_turn = false;
                errand.ended.push(Err(error.clone()));
            }
            _ => {}
        }
    }

    /// Whether the last event was logged for the parent's `call`.
    pub(crate) fn works_for(&self, call: Handle) -> bool {
        self.errand.call == Some(call)
    }

    /// What the parent's `call` is to be told of the work for it.
    pub(crate) fn report_for(&self, call: Handle, is_open: bool) -> Delegate {
        if !self.works_for(call) {
            return Delegate { is_open, ..Delegate::default() };
        }
        Delegate { usage: self.errand.usage.clone(), is_open, has_acted: self.errand.has_acted }
    }

    /// Turn number `index`, from 0, of those that the parent's `call` has begun here.
    pub(crate) fn earlier_turn(&self, call: Handle, index: usize) -> Option<Earlier> {
        let Errand { ended, has_open_turn, .. } = &self.errand;
        let begun = ended.len() + usize::from(*has_open_turn);
        if !self.works_for(call) || index >= begun {
            return None;
        }
        Some(match ended.get(index) {
            Some(Ok(turn)) => Earlier::Ended(Box::new(turn.clone())),
            Some(Err(error)) if index + 1 < begun => Earlier::Failed(error.clone()),
            _ => Earlier::Unfinished,
        })
    }
}
