use std::{ops::Range, sync::Arc};

use async_trait::async_trait;

use super::Record;
use crate::{
    error::{Code, Error, Result},
    message::{Blob, BlobId, Bytes},
    state::{SessionId, SessionKey, Tenant, TenantStore},
};

/// Where sessions are kept.
///
/// Anyone may read a session. Writing takes a [`Lease`], of which a session has one at a time.
/// `autoclaw_testkit::conformance::store` checks an implementation against these rules.
#[async_trait]
pub trait Store: TenantStore {
    /// Becomes the session's only writer, or fails at once with `ERROR_SESSION_BUSY`.
    async fn lease(&self, key: &SessionKey) -> Result<Arc<dyn Lease>>;

    /// The records whose `seq` is in `range`, in order. An unknown session has none.
    async fn read(&self, key: &SessionKey, range: Range<u64>) -> Result<Vec<Arc<Record>>>;

    /// How many records the session has. The default finds that out with a few dozen reads.
    async fn len(&self, key: &SessionKey) -> Result<u64> {
        let has = async |seq: u64| Ok::<_, Error>(!self.read(key, seq..seq + 1).await?.is_empty());
        let mut at_least = 0;
        let mut at_most = 0;
        while has(at_most).await? {
            at_least = at_most + 1;
            at_most = at_least * 2;
        }
        while at_least < at_most {
            let middle = at_least.midpoint(at_most);
            if has(middle).await? {
                at_least = middle + 1;
            } else {
                at_most = middle;
            }
        }
        Ok(at_least)
    }

    /// The bytes that [`Lease::append`] kept for `tenant` under `id`, while any session uses them.
    async fn blob(&self, tenant: &Tenant, id: &BlobId) -> Result<Option<Bytes>>;

    /// The sessions whose parent is `key`, in any order. [`Record::parent_in`] says which parent an
    /// append gives its session.
    async fn children(&self, key: &SessionKey) -> Result<Vec<SessionId>>;

    /// The last snapshot that was saved.
    async fn snapshot(&self, key: &SessionKey) -> Result<Option<Snapshot>>;

    /// Up to `limit` ids of the tenant's sessions in byte order, starting after `after`.
    ///
    /// A session exists once it has a record.
    async fn list(
        &self,
        tenant: &Tenant,
        after: Option<&SessionId>,
        limit: usize,
    ) -> Result<Vec<SessionId>>;

    /// Up to `limit` sessions, of any tenant, whose turn is running although nobody holds their
    /// lease. A session with a parent is left out, since it goes on when its parent does.
    ///
    /// [`Record::leave_running`] says whether a turn is running after an append.
    async fn interrupted(&self, limit: usize) -> Result<Vec<SessionKey>>;
}

/// The right to write one session. Dropping it gives the right up.
#[async_trait]
pub trait Lease: Send + Sync + 'static {
    /// The fencing token: a number greater than that of any earlier lease on this session.
    fn token(&self) -> u64;

    /// Adds all of `records` and `blobs` durably, or none. Either may be empty.
    ///
    /// A blob is kept once for the tenant, until the last session that appended it is deleted. One
    /// that is only a reference has to be there already, or this fails with `ERROR_NOT_FOUND`.
    ///
    /// It fails with `ERROR_STORAGE` unless their `seq` continues the log, and with
    /// `ERROR_SESSION_BUSY` if the lease was released or lost.
    async fn append(&self, records: &[Arc<Record>], blobs: &[Blob]) -> Result<()>;

    /// Replaces the session's snapshot.
    async fn save_snapshot(&self, snapshot: Snapshot) -> Result<()>;

    /// Removes the session's records, snapshot and parent, and the blobs that no other uses.
    async fn delete(&self) -> Result<()>;

    /// Gives the lease up. When this returns, another writer can take it.
    async fn release(&self) -> Result<()>;
}

/// A saved [`View`](super::View), which spares a reader the start of a long log.
///
/// It is only a cache: one that cannot be used is ignored, and the log is read instead.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Snapshot(pub Arc<str>);

pub(super) fn busy(key: &SessionKey) -> Error {
    Error::new(Code::SessionBusy, format!("session `{}` is in the middle of a turn", key.id))
        .with_hint("Wait for that turn to end, or add the message to it with `Session::steer`.")
}

pub(super) fn lost(key: &SessionKey) -> Error {
    let message = format!("this writer no longer holds the lease on session `{}`", key.id);
    Error::new(Code::SessionBusy, message).with_retryable(false)
}

pub(super) fn absent(blob: &Blob) -> Error {
    Error::new(Code::NotFound, format!("the store has no attachment with the hash {}", blob.id()))
}

/// `blob` with its bytes, which are checked against its hash.
pub(super) async fn load(store: &dyn Store, tenant: &Tenant, blob: &Blob) -> Result<Blob> {
    if blob.bytes().is_some() {
        return Ok(blob.clone());
    }
    let bytes = store.blob(tenant, blob.id()).await?.ok_or_else(|| absent(blob))?;
    let loaded = crate::background::unblock(move || Ok(Blob::new(bytes))).await?;
    if loaded != *blob {
        let message = format!("the store is damaged: the attachment {} has changed", blob.id());
        return Err(Error::new(Code::Storage, message));
    }
    Ok(loaded)
}

/// Checks that `records` come right after the first `len` of a log.
pub(super) fn continues(len: u64, records: &[Arc<Record>]) -> Result<()> {
    match records.iter().zip(len..).find(|(record, seq)| record.seq != *seq) {
        None => Ok(()),
        Some((record, seq)) => {
            let message = format!("event {} stands where event {seq} belongs", record.seq);
            Err(Error::new(Code::Storage, message))
        }
    }
}

/// Tells stores apart for as long as they live.
pub(crate) fn store_address(store: &Arc<dyn Store>) -> usize {
    Arc::as_ptr(store).cast::<()>().addr()
}
