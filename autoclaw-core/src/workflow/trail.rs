//! The part of a run's log that its progress is worked out from.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    hook::Fold,
    session::{Event, Record},
};

/// The progress itself is no fold: it depends on the workflow as it is now, and holds secrets.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Trail {
    pub(super) records: Vec<Arc<Record>>,
}

impl Fold for Trail {
    const NAME: &str = "autoclaw/workflow 1";

    fn apply(&mut self, record: &Record) {
        if let Event::User(_)
        | Event::Reply(_)
        | Event::Result(_)
        | Event::Custom { .. }
        | Event::TurnResumed
        | Event::TurnEnded { .. }
        | Event::TurnFailed { .. } = record.event
        {
            self.records.push(Arc::new(record.clone()));
        }
    }
}
