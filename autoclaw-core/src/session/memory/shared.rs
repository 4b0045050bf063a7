//! What a tenant's sessions have in common, and a [`MemoryStore`](super::MemoryStore) holds once.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{DefaultHasher, Hash, Hasher},
    sync::{Arc, Weak},
};

use crate::{
    error::Result,
    message::{Blob, BlobId, Bytes, Prompt},
    session::{Event, Record, store::absent},
    state::Tenant,
};

#[derive(Debug, Default)]
pub(super) struct Blobs(BTreeMap<(Tenant, BlobId), Kept>);

#[derive(Debug)]
struct Kept {
    bytes: Bytes,
    sessions: usize,
}

impl Blobs {
    pub(super) fn get(&self, tenant: &Tenant, id: &BlobId) -> Option<Bytes> {
        self.0.get(&(tenant.clone(), id.clone())).map(|kept| kept.bytes.clone())
    }

    /// Keeps all of `blobs` or none, for a session that has `used` some already.
    pub(super) fn keep(
        &mut self,
        tenant: &Tenant,
        blobs: &[Blob],
        used: &mut BTreeSet<BlobId>,
    ) -> Result<()> {
        let mut found = BTreeMap::new();
        for blob in blobs.iter().filter(|blob| !used.contains(blob.id())) {
            let known = blob.bytes().or(found.get(blob.id())).cloned();
            let bytes = known.or_else(|| self.get(tenant, blob.id()));
            found.insert(blob.id().clone(), bytes.ok_or_else(|| absent(blob))?);
        }
        for (id, bytes) in found {
            let place = self.0.entry((tenant.clone(), id.clone()));
            place.or_insert(Kept { bytes, sessions: 0 }).sessions += 1;
            used.insert(id);
        }
        Ok(())
    }

    /// Takes in that a session which had `used` these is gone.
    pub(super) fn release(&mut self, tenant: &Tenant, used: BTreeSet<BlobId>) {
        for id in used {
            let key = (tenant.clone(), id);
            let Some(kept) = self.0.get_mut(&key) else { continue };
            kept.sessions -= 1;
            if kept.sessions == 0 {
                self.0.remove(&key);
            }
        }
    }
}

/// The prompts that records hold, by a hash of their system prompt and the names of their tools.
#[derive(Debug, Default)]
pub(super) struct Prompts(BTreeMap<(Tenant, u64), Weak<Prompt>>);

impl Prompts {
    /// `record`, which shares its prompt with an earlier record if that has an equal one.
    pub(super) fn share(&mut self, tenant: &Tenant, record: &Arc<Record>) -> Arc<Record> {
        let Event::Prompt(prompt) = &record.event else { return record.clone() };
        let known = self.0.entry(key(tenant, prompt)).or_default();
        match known.upgrade() {
            Some(same) if Arc::ptr_eq(&same, prompt) => record.clone(),
            Some(equal) if equal == *prompt => {
                let mut record = Record::clone(record);
                record.event = Event::Prompt(equal);
                Arc::new(record)
            }
            _ => {
                *known = Arc::downgrade(prompt);
                record.clone()
            }
        }
    }

    /// Forgets the prompts of a deleted session, so that this index does not outgrow the store.
    pub(super) fn forget(&mut self, tenant: &Tenant, records: &[Arc<Record>]) {
        for record in records {
            if let Event::Prompt(prompt) = &record.event {
                self.0.remove(&key(tenant, prompt));
            }
        }
    }
}

fn key(tenant: &Tenant, prompt: &Prompt) -> (Tenant, u64) {
    let mut hasher = DefaultHasher::new();
    prompt.system.hash(&mut hasher);
    for tool in &prompt.tools {
        tool.name.hash(&mut hasher);
    }
    (tenant.clone(), hasher.finish())
}
