//! Records as rows.
//!
//! A record is kept as JSON text, never JSONB, because its bytes must come back unchanged.

use std::{fmt, ops::Range, sync::Arc};

use crate::{
    error::{Code, Error, Result},
    message::{Blob, Bytes},
    session::{Event, Record, Snapshot},
    state::SessionKey,
};

/// A row to write.
pub(in crate::session) struct NewRow {
    pub(in crate::session) seq: i64,
    pub(in crate::session) body: String,
    /// Of the body and the prompt together.
    pub(in crate::session) checksum: i64,
    /// The JSON of a prompt event's prompt, which is left out of the body and kept as a blob.
    pub(in crate::session) prompt: Option<Blob>,
}

impl NewRow {
    pub(in crate::session) fn of(record: &Record) -> Result<Self> {
        let (body, prompt) = match &record.event {
            Event::Prompt(prompt) => {
                let mut bare = record.clone();
                bare.event = Event::Prompt(Arc::default());
                (serde_json::to_string(&bare)?, Some(Blob::new(serde_json::to_vec(prompt)?)))
            }
            _ => (serde_json::to_string(record)?, None),
        };
        let checksum = checksum(&body, prompt.as_ref().and_then(Blob::bytes));
        Ok(Self { seq: signed(record.seq), body, checksum, prompt })
    }

    pub(in crate::session) fn prompt_hash(&self) -> Option<&str> {
        self.prompt.as_ref().map(|blob| blob.id().as_str())
    }
}

/// A row that was read, with the bytes of its prompt.
pub(in crate::session) struct Row {
    pub(in crate::session) seq: i64,
    pub(in crate::session) body: String,
    pub(in crate::session) checksum: i64,
    pub(in crate::session) prompt: Option<Bytes>,
}

impl Row {
    /// The record, or how the row is damaged.
    pub(super) fn decode(&self) -> Result<Record, String> {
        if checksum(&self.body, self.prompt.as_ref()) != self.checksum {
            return Err("does not match its checksum".into());
        }
        let unreadable = |why| format!("cannot be read: {why}");
        let mut record = Record::from_json(&self.body).map_err(unreadable)?;
        if let Some(prompt) = &self.prompt {
            record.event = Event::Prompt(serde_json::from_slice(prompt).map_err(unreadable)?);
        }
        Ok(record)
    }
}

pub(in crate::session) fn checksum(text: &str, more: Option<&Bytes>) -> i64 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(text.as_bytes());
    if let Some(more) = more {
        hasher.update(more);
    }
    hasher.finalize().into()
}

pub(in crate::session) fn signed(number: u64) -> i64 {
    i64::try_from(number).unwrap_or(i64::MAX)
}

/// The records of `range` in a log of `len` events. A row that is missing or changed is an error.
pub(in crate::session) fn decode(
    key: &SessionKey,
    range: &Range<u64>,
    len: i64,
    rows: Vec<Row>,
) -> Result<Vec<Arc<Record>>> {
    let mut rows = rows.into_iter();
    let record = |seq: i64| {
        let damaged = |how: &dyn fmt::Display| {
            Error::new(Code::Storage, format!("session `{}` is damaged: event {seq} {how}", key.id))
        };
        let row = rows.next().filter(|row| row.seq == seq).ok_or_else(|| damaged(&"is missing"))?;
        row.decode().map(Arc::new).map_err(|how| damaged(&how))
    };
    (signed(range.start)..signed(range.end).min(len)).map(record).collect()
}

/// A snapshot is only a cache, so one that has changed counts as absent.
pub(in crate::session) fn snapshot(text: Option<String>, sum: Option<i64>) -> Option<Snapshot> {
    text.filter(|text| Some(checksum(text, None)) == sum).map(|text| Snapshot(text.into()))
}
