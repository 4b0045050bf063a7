use serde::{Deserialize, Serialize};

use super::Event;
use crate::message::Handle;

/// Gives a log's messages and results their [`Handle`]s. A [`View`](super::View) uses it, and so can
/// anything else that reads a log from its start.
///
/// A message takes the next number. A reply then takes one more for each of its calls, and each
/// result has the number of its call. A sub-agent's request for approval takes a number too.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Numbering {
    last: Handle,
}

impl Numbering {
    /// The numbering of a log whose next message has the handle `next`.
    pub(crate) fn starting_at(next: Handle) -> Self {
        Self { last: Handle(next.0.saturating_sub(1)) }
    }

    /// Takes in the next event. Returns the handle of its message or result, if it has one.
    pub fn take(&mut self, event: &Event) -> Option<Handle> {
        let handle = self.next();
        self.last = match event {
            Event::User(_) | Event::Note(_) => handle,
            Event::Reply(reply) => Handle(handle.0 + reply.calls().count() as u64),
            Event::Result(result) => return Some(result.call),
            Event::ApprovalAsked(approval) => {
                self.last = self.last.max(approval.call);
                return None;
            }
            _ => return None,
        };
        Some(handle)
    }

    /// The highest handle so far.
    pub fn last(&self) -> Handle {
        self.last
    }

    /// The handle that the next message will have.
    pub fn next(&self) -> Handle {
        Handle(self.last.0 + 1)
    }

    /// The handle of call number `index`, from 0, of the reply `reply`.
    pub fn of_call(reply: Handle, index: usize) -> Handle {
        Handle(reply.0 + 1 + index as u64)
    }
}
