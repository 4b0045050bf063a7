//! What the checks of a store write to it.

use std::{ops::Range, sync::Arc};

use autoclaw_core::{
    Code, Result, Value,
    message::Input,
    session::{Event, Record, SessionId, SessionKey, Store},
};

/// The session `id` of a new tenant.
pub(super) fn fresh(id: &str) -> SessionKey {
    SessionKey::new(SessionId::random().as_str(), id)
}

/// A message of the user's at each of these positions.
pub(super) fn said(seqs: Range<u64>) -> Vec<Arc<Record>> {
    let message = |seq| {
        let mut record = Record::new(seq, Event::User(Input::new(format!("message {seq}"))));
        record.at = 1_700_000_000_000 + seq;
        record.writer = u32::MAX;
        Arc::new(record)
    };
    seqs.map(message).collect()
}

/// The event whose JSON is `event`, at position `seq`.
pub(super) fn record(seq: u64, event: Value) -> Result<Arc<Record>> {
    Ok(Arc::new(Record::new(seq, serde_json::from_value(event)?)))
}

pub(super) async fn write(
    store: &dyn Store,
    key: &SessionKey,
    records: &[Arc<Record>],
) -> Result<()> {
    let lease = store.lease(key).await?;
    lease.append(records, &[]).await?;
    lease.release().await
}

pub(super) fn code<T>(result: Result<T>) -> Option<Code> {
    result.err().map(|error| error.code().clone())
}
