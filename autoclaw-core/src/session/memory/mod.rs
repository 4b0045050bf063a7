mod shared;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::{Bound, Range},
    sync::Arc,
};

use async_trait::async_trait;
use parking_lot::Mutex;

use self::shared::{Blobs, Prompts};
use super::{
    Lease, Record, Snapshot, Store,
    store::{busy, continues, lost},
};
use crate::{
    error::Result,
    message::{Blob, BlobId, Bytes},
    state::{InMemory, SessionId, SessionKey, Tenant, TenantStore},
};

/// A [`Store`] that keeps sessions until they are deleted or the process ends. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct MemoryStore {
    sessions: Arc<Mutex<Sessions>>,
    tenants: Arc<InMemory>,
}

#[derive(Debug, Default)]
struct Sessions {
    logs: BTreeMap<SessionKey, Stored>,
    holders: BTreeMap<SessionKey, u64>,
    last_token: u64,
    blobs: Blobs,
    prompts: Prompts,
    children: BTreeMap<SessionKey, BTreeSet<SessionId>>,
}

impl Sessions {
    fn append(&mut self, key: &SessionKey, records: &[Arc<Record>], blobs: &[Blob]) -> Result<()> {
        let log = self.logs.entry(key.clone()).or_default();
        continues(log.records.len() as u64, records)?;
        self.blobs.keep(&key.tenant, blobs, &mut log.blobs)?;
        log.records.extend(records.iter().map(|record| self.prompts.share(&key.tenant, record)));
        log.running = Record::leave_running(records).unwrap_or(log.running);
        if let (None, Some(parent)) = (&log.parent, Record::parent_in(records)) {
            let parent = SessionKey::new(&key.tenant, parent);
            self.children.entry(parent.clone()).or_default().insert(key.id.clone());
            log.parent = Some(parent);
        }
        Ok(())
    }

    fn remove(&mut self, key: &SessionKey) {
        let Some(log) = self.logs.remove(key) else { return };
        self.blobs.release(&key.tenant, log.blobs);
        self.prompts.forget(&key.tenant, &log.records);
        if let Some(parent) = log.parent
            && let Some(siblings) = self.children.get_mut(&parent)
        {
            siblings.remove(&key.id);
            if siblings.is_empty() {
                self.children.remove(&parent);
            }
        }
    }
}

#[derive(Debug, Default)]
struct Stored {
    records: Vec<Arc<Record>>,
    snapshot: Option<Snapshot>,
    running: bool,
    parent: Option<SessionKey>,
    blobs: BTreeSet<BlobId>,
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn lease(&self, key: &SessionKey) -> Result<Arc<dyn Lease>> {
        let mut sessions = self.sessions.lock();
        if sessions.holders.contains_key(key) {
            return Err(busy(key));
        }
        sessions.last_token += 1;
        let token = sessions.last_token;
        sessions.holders.insert(key.clone(), token);
        Ok(Arc::new(MemoryLease { store: self.clone(), key: key.clone(), token }))
    }

    async fn read(&self, key: &SessionKey, range: Range<u64>) -> Result<Vec<Arc<Record>>> {
        let sessions = self.sessions.lock();
        let records = sessions.logs.get(key).map_or(&[][..], |log| &log.records);
        let index = |seq: u64| seq.min(records.len() as u64) as usize;
        Ok(records.get(index(range.start)..index(range.end)).unwrap_or_default().to_vec())
    }

    async fn blob(&self, tenant: &Tenant, id: &BlobId) -> Result<Option<Bytes>> {
        Ok(self.sessions.lock().blobs.get(tenant, id))
    }

    async fn children(&self, key: &SessionKey) -> Result<Vec<SessionId>> {
        Ok(self.sessions.lock().children.get(key).into_iter().flatten().cloned().collect())
    }

    async fn snapshot(&self, key: &SessionKey) -> Result<Option<Snapshot>> {
        Ok(self.sessions.lock().logs.get(key).and_then(|log| log.snapshot.clone()))
    }

    async fn list(
        &self,
        tenant: &Tenant,
        after: Option<&SessionId>,
        limit: usize,
    ) -> Result<Vec<SessionId>> {
        let start = match after {
            Some(id) => Bound::Excluded(SessionKey::new(tenant, id)),
            None => Bound::Included(SessionKey::new(tenant, "")),
        };
        let sessions = self.sessions.lock();
        let logs = sessions.logs.range((start, Bound::Unbounded));
        let keys = logs.filter(|(_, log)| !log.records.is_empty()).map(|(key, _)| key);
        Ok(keys.take_while(|key| key.tenant == *tenant).take(limit).map(|k| k.id.clone()).collect())
    }

    async fn interrupted(&self, limit: usize) -> Result<Vec<SessionKey>> {
        let sessions = self.sessions.lock();
        let orphans = sessions.logs.iter().filter(|(key, log)| {
            log.running && log.parent.is_none() && !sessions.holders.contains_key(key)
        });
        Ok(orphans.take(limit).map(|(key, _)| key.clone()).collect())
    }
}

#[async_trait]
impl TenantStore for MemoryStore {
    async fn value(&self, tenant: &Tenant, key: &str) -> Result<Option<String>> {
        self.tenants.value(tenant, key).await
    }

    async fn keys(&self, tenant: &Tenant) -> Result<Vec<String>> {
        self.tenants.keys(tenant).await
    }

    async fn swap(
        &self,
        tenant: &Tenant,
        key: &str,
        old: Option<&str>,
        new: Option<&str>,
    ) -> Result<bool> {
        self.tenants.swap(tenant, key, old, new).await
    }

    async fn count(&self, tenant: &Tenant, counter: &str, period: u64, amount: u64) -> Result<u64> {
        self.tenants.count(tenant, counter, period, amount).await
    }
}

struct MemoryLease {
    store: MemoryStore,
    key: SessionKey,
    token: u64,
}

impl MemoryLease {
    fn write(&self, change: impl FnOnce(&mut Sessions) -> Result<()>) -> Result<()> {
        let mut sessions = self.store.sessions.lock();
        if sessions.holders.get(&self.key) != Some(&self.token) {
            return Err(lost(&self.key));
        }
        change(&mut sessions)
    }

    fn give_up(&self) {
        let mut sessions = self.store.sessions.lock();
        if sessions.holders.get(&self.key) == Some(&self.token) {
            sessions.holders.remove(&self.key);
            if sessions.logs.get(&self.key).is_some_and(|log| log.records.is_empty()) {
                sessions.remove(&self.key);
            }
        }
    }
}

#[async_trait]
impl Lease for MemoryLease {
    fn token(&self) -> u64 {
        self.token
    }

    async fn append(&self, records: &[Arc<Record>], blobs: &[Blob]) -> Result<()> {
        self.write(|sessions| sessions.append(&self.key, records, blobs))
    }

    async fn save_snapshot(&self, snapshot: Snapshot) -> Result<()> {
        self.write(|sessions| {
            if let Some(log) = sessions.logs.get_mut(&self.key) {
                log.snapshot = Some(snapshot);
            }
            Ok(())
        })
    }

    async fn delete(&self) -> Result<()> {
        self.write(|sessions| {
            sessions.remove(&self.key);
            Ok(())
        })
    }

    async fn release(&self) -> Result<()> {
        self.give_up();
        Ok(())
    }
}

impl Drop for MemoryLease {
    fn drop(&mut self) {
        self.give_up();
    }
}
