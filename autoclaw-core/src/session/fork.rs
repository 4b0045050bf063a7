//! Works out how much of each delegate's session belongs to a fork of its parent.

use std::sync::Arc;

use super::{Archive, Record, View};
use crate::{error::Result, state::SessionId};

/// A session that is about to be made.
pub(super) struct NewSession {
    pub(super) id: SessionId,
    pub(super) records: Vec<Arc<Record>>,
    pub(super) children: Vec<NewSession>,
}

impl NewSession {
    /// The session `id`, from the first `records` of `original`. `next` is the record after those.
    pub(super) async fn fork(
        archive: &Archive,
        original: &SessionId,
        id: SessionId,
        records: Vec<Arc<Record>>,
        next: Option<&Arc<Record>>,
    ) -> Result<Self> {
        let mut children = Vec::new();
        let originals = archive.children(original).await?;
        if originals.is_empty() {
            return Ok(Self { id, records, children });
        }
        let parent = View::of(records.iter().map(|record| &record.event))?;
        let until = next.map_or(u64::MAX, |next| next.at);
        for child in originals {
            let Some(name) = original.name_of(&child) else { continue };
            let mut kept = archive.records(&child).await?;
            let count = kept.iter().take_while(|record| is_past(record, &parent, until)).count();
            let left = kept.split_off(count);
            if !kept.is_empty() {
                let fork = Self::fork(archive, &child, id.child(name), kept, left.first());
                children.push(Box::pin(fork).await?);
            }
        }
        Ok(Self { id, records, children })
    }
}

/// Whether a delegate had logged `record` while its parent stood at `parent`, which it did until the
/// time `until`. In doubt it had, since an effect must not be repeated.
fn is_past(record: &Record, parent: &View, until: u64) -> bool {
    let is_in_time = record.at <= until;
    // Format 1 does not name the call.
    let Some(call) = record.for_call else { return is_in_time };
    match parent.pending_call(call) {
        Some(open) => {
            is_in_time && (open.started || !open.questions.is_empty() || !open.delegates.is_empty())
        }
        None => call < parent.numbering().next(),
    }
}
