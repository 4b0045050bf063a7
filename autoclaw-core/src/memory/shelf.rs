//! Keeps one user's notes in a store, a page of them to a value.
//!
//! A note keeps its place for good, and one that is deleted leaves that place empty. So whoever has read
//! up to some place needs only what comes after it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Note;
use crate::{
    backoff::Backoff,
    error::{Code, Error, Result},
    message::Blob,
    session::Store,
    state::Tenant,
};

pub(super) const PAGE: u64 = 128;
const MAX_NOTES: u64 = 1_000_000;

#[derive(Clone)]
pub(super) struct Shelf {
    pub(super) store: Arc<dyn Store>,
    /// A tenant that no application can have, since its name has a control character.
    pub(super) owner: Tenant,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    text: String,
    at: u64,
}

type Slots = Vec<Option<Stored>>;

/// The page that has the note `id`, and the note's place in it. Ids start at 1.
pub(super) fn place_of(id: u64) -> (u64, usize) {
    let index = id.saturating_sub(1);
    (index / PAGE, (index % PAGE) as usize)
}

fn key_of(page: u64) -> String {
    format!("{page:08}")
}

fn parse(text: Option<&str>) -> Result<Slots> {
    serde_json::from_str(text.unwrap_or("[]"))
        .map_err(|why| Error::new(Code::Storage, "a page of memory is damaged").with_source(why))
}

impl Shelf {
    pub(super) fn new(store: Arc<dyn Store>, tenant: &Tenant, user: &str) -> Self {
        let both = Blob::new(format!("{} {tenant}{user}", tenant.as_str().len()));
        Self { store, owner: format!("\u{1}memory {}", both.id()).into() }
    }

    /// Each place of a page that has ever been filled, with its note if that is still there.
    pub(super) async fn page(&self, page: u64) -> Result<Vec<Option<Note>>> {
        let slots = parse(self.store.value(&self.owner, &key_of(page)).await?.as_deref())?;
        let numbered = slots.into_iter().zip(page.saturating_mul(PAGE).saturating_add(1)..);
        Ok(numbered
            .map(|(slot, id)| slot.map(|Stored { text, at }| Note { id, text, at }))
            .collect())
    }

    pub(super) async fn pages(&self) -> Result<u64> {
        Ok(self.store.keys(&self.owner).await?.len() as u64)
    }

    /// Adds `texts` at the end, as of the time `at`, and returns their ids.
    pub(super) async fn append(&self, texts: &[String], at: u64) -> Result<Vec<u64>> {
        let mut ids = Vec::new();
        let mut page = self.pages().await?.saturating_sub(1);
        if page * PAGE + texts.len() as u64 > MAX_NOTES {
            return Err(Error::new(Code::Quota, "a user can have a million notes in all"));
        }
        while ids.len() < texts.len() {
            let rest = &texts[ids.len()..];
            let fill = |slots: &mut Slots| {
                let first = slots.len();
                let fitting = rest.iter().take((PAGE as usize).saturating_sub(first));
                slots.extend(fitting.map(|text| Some(Stored { text: text.clone(), at })));
                first as u64..slots.len() as u64
            };
            let filled = self.change(page, fill).await?;
            ids.extend(filled.map(|slot| page * PAGE + slot + 1));
            page += 1;
        }
        Ok(ids)
    }

    /// Returns whether there was such a note.
    pub(super) async fn delete(&self, id: u64) -> Result<bool> {
        let (page, slot) = place_of(id);
        let take = |slots: &mut Slots| slots.get_mut(slot).and_then(Option::take).is_some();
        Ok(id > 0 && self.change(page, take).await?)
    }

    pub(super) async fn clear(&self) -> Result<()> {
        for page in 0..self.pages().await? {
            self.change(page, |slots| slots.fill_with(|| None)).await?;
        }
        Ok(())
    }

    /// Changes a page atomically across workers. After a conflict, `change` runs again.
    async fn change<T>(&self, page: u64, change: impl Fn(&mut Slots) -> T) -> Result<T> {
        let key = key_of(page);
        let mut attempts = 0;
        loop {
            let old = self.store.value(&self.owner, &key).await?;
            let mut slots = parse(old.as_deref())?;
            let outcome = change(&mut slots);
            let new = (!slots.is_empty()).then(|| serde_json::to_string(&slots)).transpose()?;
            if new == old
                || self.store.swap(&self.owner, &key, old.as_deref(), new.as_deref()).await?
            {
                return Ok(outcome);
            }
            Backoff::CONTENTION.sleep(&mut attempts).await;
        }
    }
}
