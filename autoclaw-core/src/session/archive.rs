use std::{collections::BTreeMap, fmt, sync::Arc};

use super::{Event, Log, Record, Store, Transcript, View, epilogue, fork::NewSession, store};
use crate::{
    backoff::Backoff,
    error::{Code, Error, Result},
    message::{Blob, Bytes},
    state::{SessionId, SessionKey, Tenant},
};

/// Only a prompt, a limit on permissions or writes to the state can come before it.
const RECORDS_TO_A_FIRST_TURN: u64 = 32;

/// One tenant's stored sessions, for everything but running them.
#[derive(Clone)]
pub struct Archive {
    store: Arc<dyn Store>,
    tenant: Tenant,
}

impl Archive {
    /// The sessions of `tenant` in `store`.
    pub fn new(store: Arc<dyn Store>, tenant: impl Into<Tenant>) -> Self {
        Self { store, tenant: tenant.into() }
    }

    /// Up to `limit` ids in order. For the next page, pass the last one as `after`.
    pub async fn list(&self, after: Option<&SessionId>, limit: usize) -> Result<Vec<SessionId>> {
        self.store.list(&self.tenant, after, limit).await
    }

    /// As [`list`](Self::list), for the ids that go on from `prefix`, and without the sessions of delegates.
    /// With ids such as `ada/1`, these are one user's chats.
    pub async fn list_under(
        &self,
        prefix: &str,
        after: Option<&SessionId>,
        limit: usize,
    ) -> Result<Vec<SessionId>> {
        let mut last = after.cloned().max(Some(prefix.into()));
        let mut found = Vec::new();
        while found.len() < limit {
            let mut ids = self.list(last.as_ref(), limit - found.len()).await?;
            ids.retain(|id| id.as_str().starts_with(prefix));
            last = ids.last().cloned();
            if last.is_none() {
                break;
            }
            for id in ids {
                if self.parent_of(&id).await?.is_none() {
                    found.push(id);
                }
            }
        }
        Ok(found)
    }

    /// A session as it stands. An unknown one is `ERROR_NOT_FOUND`, here and below.
    pub async fn view(&self, id: impl Into<SessionId>) -> Result<Arc<View>> {
        let log = self.log(id);
        Some(log.latest().await?).filter(|view| !view.is_empty()).ok_or_else(|| unknown(&log.key))
    }

    /// A session's whole log. Its attachments are references, which [`load`](Self::load) reads.
    pub async fn records(&self, id: impl Into<SessionId>) -> Result<Vec<Arc<Record>>> {
        let log = self.log(id);
        Some(log.records().await?)
            .filter(|records| !records.is_empty())
            .ok_or_else(|| unknown(&log.key))
    }

    /// A session as a transcript. `Session::transcript` adds the agent's policy, and scrubs its
    /// secrets from the system prompt and the model's own words too.
    pub async fn export(&self, id: impl Into<SessionId>) -> Result<Transcript> {
        self.transcript_of(&self.records(id).await?).await
    }

    pub(crate) async fn transcript_of(&self, records: &[Arc<Record>]) -> Result<Transcript> {
        let mut transcript = Transcript::new(records.iter().map(|record| &record.event));
        let mut loaded = BTreeMap::new();
        let blobs: Vec<_> = transcript.events.iter_mut().flat_map(Event::blobs_mut).collect();
        for blob in blobs {
            let known = loaded.get(blob.id()).unwrap_or(&*blob);
            *blob = store::load(&*self.store, &self.tenant, known).await?;
            loaded.insert(blob.id().clone(), blob.clone());
        }
        Ok(transcript)
    }

    /// The bytes of an image or a document in one of the tenant's logs.
    pub async fn load(&self, blob: &Blob) -> Result<Bytes> {
        let loaded = store::load(&*self.store, &self.tenant, blob).await?;
        loaded.bytes().cloned().ok_or_else(|| store::absent(blob))
    }

    /// The sessions to which the calls of `id` have delegated, in order of id.
    pub async fn children(&self, id: impl Into<SessionId>) -> Result<Vec<SessionId>> {
        let mut children = self.store.children(&self.log(id).key.checked()?).await?;
        children.sort();
        Ok(children)
    }

    /// Makes the new session `id` from a transcript.
    pub async fn import(&self, transcript: &Transcript, id: impl Into<SessionId>) -> Result<()> {
        self.import_events(&transcript.events, id.into()).await
    }

    pub(crate) async fn import_events(&self, events: &[Event], id: SessionId) -> Result<()> {
        View::of(events)?;
        let writer = fastrand::u32(..);
        let record = |(seq, event): (u64, &Event)| {
            let mut record = Record::new(seq, event.clone());
            record.writer = writer;
            Arc::new(record)
        };
        let records = (0..).zip(events).map(record).collect();
        self.create(NewSession { id, records, children: Vec::new() }, None).await
    }

    /// Makes the new session `to` from the first `events` events of `from`, or from all of them.
    ///
    /// Its state is as it was at that point. A call that was open then is open in the fork too.
    /// The sessions that it had delegated to are forked with it, so their work is not done again.
    pub async fn fork(
        &self,
        from: impl Into<SessionId>,
        events: Option<u64>,
        to: impl Into<SessionId>,
    ) -> Result<()> {
        let from = from.into();
        let mut records = self.records(&from).await?;
        let events = events.unwrap_or(records.len() as u64);
        if !(1..=records.len() as u64).contains(&events) {
            return Err(Error::new(
                Code::InvalidInput,
                format!("a fork takes from 1 to {} events, not {events}", records.len()),
            ));
        }
        let left = records.split_off(events as usize);
        let fork = NewSession::fork(self, &from, to.into(), records, left.first()).await?;
        self.create(fork, None).await
    }

    /// Removes a session, and those that its calls delegated to. No turn may be running.
    pub async fn delete(&self, id: impl Into<SessionId>) -> Result<()> {
        let key = self.log(id).key.checked()?;
        // A damaged session can still be deleted.
        if self.store.read(&key, 0..1).await.is_ok_and(|records| records.is_empty()) {
            return Err(unknown(&key));
        }
        self.remove(&key).await
    }

    pub(crate) async fn remove(&self, key: &SessionKey) -> Result<()> {
        if self.is_awaited(&key.id).await {
            let message = format!("session `{}` works for a call that is still open", key.id);
            return Err(Error::new(Code::SessionBusy, message).with_hint("Delete its parent."));
        }
        self.remove_with_children(key).await
    }

    /// Whether an open call relies on the session to know what has been done for it. A damaged log does not.
    async fn is_awaited(&self, id: &SessionId) -> bool {
        let Ok(Some(parent)) = self.parent_of(id).await else { return false };
        let Ok(view) = self.view(&parent).await else { return false };
        let mut names = view.pending_calls().flat_map(|call| call.delegates.keys());
        names.any(|name| parent.child(name) == *id)
    }

    async fn parent_of(&self, id: &SessionId) -> Result<Option<SessionId>> {
        if !id.may_be_a_child() {
            return Ok(None);
        }
        let first = self.store.read(&self.log(id).key, 0..RECORDS_TO_A_FIRST_TURN).await?;
        Ok(Record::parent_in(&first).cloned())
    }

    async fn remove_with_children(&self, key: &SessionKey) -> Result<()> {
        epilogue::wait(&self.store, key).await;
        let lease = self.store.lease(key).await?;
        // Children go first, so that an interruption leaves none that nothing leads to.
        for child in self.store.children(key).await? {
            self.remove_child(&SessionKey::new(&self.tenant, child)).await?;
        }
        lease.delete().await?;
        lease.release().await
    }

    /// The turn of a delegate ends a moment after that of its parent.
    async fn remove_child(&self, key: &SessionKey) -> Result<()> {
        let mut attempts = 0;
        loop {
            match Box::pin(self.remove_with_children(key)).await {
                Err(error) if error.code() == Code::SessionBusy && attempts < 10 => {
                    Backoff::CONTENTION.sleep(&mut attempts).await;
                }
                removed => return removed,
            }
        }
    }

    async fn create(&self, copy: NewSession, new_parent: Option<&SessionId>) -> Result<()> {
        let NewSession { id, mut records, children } = copy;
        let key = self.log(id).key.checked()?;
        let mut blobs = Vec::new();
        for record in &mut records {
            let event = &mut Arc::make_mut(record).event;
            blobs.extend(event.detach());
            // A copy outlives its original's parent.
            if let Event::TurnStarted { parent, .. } = event {
                *parent = new_parent.cloned();
            }
        }
        // A copy of a turn that was under way must not look like one that a crash interrupted, or a
        // worker would run its calls a second time unasked.
        if let Some(last) = records.last().filter(|_| Record::leave_running(&records) == Some(true))
        {
            let mut paused = Record::new(last.seq + 1, Event::TurnPaused);
            paused.at = last.at;
            paused.writer = last.writer;
            paused.for_call = last.for_call;
            records.push(Arc::new(paused));
        }
        let lease = self.store.lease(&key).await?;
        let created = async {
            if !self.store.read(&key, 0..1).await?.is_empty() {
                let message = format!("session `{}` exists already", key.id);
                return Err(Error::new(Code::InvalidInput, message));
            }
            // Children come first, so that an interruption leaves no fork without them.
            for child in children {
                Box::pin(self.create(child, Some(&key.id))).await?;
            }
            lease.append(&records, &blobs).await
        };
        let created = created.await;
        lease.release().await.and(created)
    }

    pub(super) fn log(&self, id: impl Into<SessionId>) -> Log {
        Log::new(self.store.clone(), SessionKey::new(&self.tenant, id), Arc::default())
    }
}

fn unknown(key: &SessionKey) -> Error {
    Error::new(Code::NotFound, format!("there is no session `{}`", key.id))
}

impl fmt::Debug for Archive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Archive").field(&self.tenant).finish()
    }
}
