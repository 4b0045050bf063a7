//! Tells a summary that failed for now from one that cannot be had.

use serde::{Deserialize, Serialize};

use crate::{
    error::Code,
    hook::Fold,
    session::{Event, Record},
};

/// Whether the present step's latest aside met an outage.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Outage {
    pub(super) is_on: bool,
}

impl Fold for Outage {
    const NAME: &str = "autoclaw/outage 1";

    fn apply(&mut self, record: &Record) {
        match &record.event {
            Event::RequestFailed { error, aside: Some(_), .. } => {
                self.is_on = is_outage(error.code())
            }
            Event::TurnStarted { .. }
            | Event::TurnEnded { .. }
            | Event::Reply(_)
            | Event::Aside { .. }
            | Event::FellBack { .. } => self.is_on = false,
            _ => {}
        }
    }
}

pub(super) fn is_outage(code: &Code) -> bool {
    use Code::*;
    matches!(
        code,
        NetworkUnreachable | NetworkTimeout | RateLimit | Overloaded | Server | Auth | Quota
    )
}
