use std::{fmt, sync::Arc};

use super::{Event, Log, Record, Store, Transcript, View};
use crate::{
    error::{Code, Error, Result},
    state::{Redactions, SessionId, SessionKey, Tenant},
};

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

    /// A session as it stands. An unknown one is `ERROR_NOT_FOUND`, here and below.
    pub async fn view(&self, id: impl Into<SessionId>) -> Result<Arc<View>> {
        let log = self.log(id);
        Some(log.latest().await?).filter(|view| !view.is_empty()).ok_or_else(|| unknown(&log.key))
    }

    /// A session's whole log.
    pub async fn records(&self, id: impl Into<SessionId>) -> Result<Vec<Arc<Record>>> {
        let log = self.log(id);
        Some(log.records().await?)
            .filter(|records| !records.is_empty())
            .ok_or_else(|| unknown(&log.key))
    }

    /// A session as a transcript. `Session::transcript` adds the agent's policy, and scrubs its
    /// secrets from the system prompt and the model's own words too.
    pub async fn export(&self, id: impl Into<SessionId>) -> Result<Transcript> {
        Ok(Transcript::new(
            self.records(id).await?.iter().map(|record| &record.event),
            serde_json::Value::Null,
        ))
    }

    /// Makes the new session `id` from a transcript.
    pub async fn import(&self, transcript: &Transcript, id: impl Into<SessionId>) -> Result<()> {
        View::of(&transcript.events)?;
        let writer = fastrand::u32(..);
        let record = |(event, seq): (&Event, _)| {
            let (event, redactions) = (event.clone(), Redactions::default());
            Arc::new(Record { seq, at: 0, writer, timing: None, event, redactions })
        };
        self.create(id, transcript.events.iter().zip(0..).map(record).collect()).await
    }

    /// Makes the new session `to` from the first `events` events of `from`, or from all of them.
    ///
    /// Its state is as it was at that point. A call that was open then is open in the fork too.
    pub async fn fork(
        &self,
        from: impl Into<SessionId>,
        events: Option<u64>,
        to: impl Into<SessionId>,
    ) -> Result<()> {
        let mut records = self.records(from).await?;
        let events = events.unwrap_or(records.len() as u64);
        if !(1..=records.len() as u64).contains(&events) {
            return Err(Error::new(
                Code::InvalidInput,
                format!("a fork takes from 1 to {} events, not {events}", records.len()),
            ));
        }
        records.truncate(events as usize);
        self.create(to, records).await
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
        let (lease, start) = (self.store.lease(key).await?, SessionId::from(key.id.children()));
        let is_child = |id: &SessionId| id.as_str().starts_with(start.as_str());
        while let Some(child) = self.list(Some(&start), 1).await?.pop().filter(is_child) {
            let lease = self.store.lease(&SessionKey::new(&self.tenant, child)).await?;
            lease.delete().await.and(lease.release().await)?;
        }
        lease.delete().await?;
        lease.release().await
    }

    async fn create(&self, id: impl Into<SessionId>, mut records: Vec<Arc<Record>>) -> Result<()> {
        let key = self.log(id).key.checked()?;
        // A copy of a turn that was under way must not look like one that a crash interrupted, or a
        // worker would run its calls a second time unasked.
        if let Some(last) = records.last().filter(|_| Record::leave_running(&records) == Some(true))
        {
            records.push(Arc::new(Record {
                seq: last.seq + 1,
                timing: None,
                event: Event::TurnPaused,
                redactions: Redactions::default(),
                ..**last
            }));
        }
        let lease = self.store.lease(&key).await?;
        let created = match self.store.read(&key, 0..1).await?.is_empty() {
            true => lease.append(&records).await,
            false => {
                Err(Error::new(Code::InvalidInput, format!("session `{}` exists already", key.id)))
            }
        };
        lease.release().await.and(created)
    }

    fn log(&self, id: impl Into<SessionId>) -> Log {
        Log::new(self.store.clone(), SessionKey::new(&self.tenant, id))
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
