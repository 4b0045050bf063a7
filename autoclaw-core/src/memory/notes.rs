use std::{fmt, sync::Arc, time::UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::{
    index::Indexes,
    shelf::{PAGE, Shelf, place_of},
};
use crate::{
    error::{Code, Error, Result},
    search::{Ranker, Subject},
    session::Clock,
    state::Secrets,
};

const MAX_NOTE_BYTES: usize = 2000;
/// With an embedder, this many of the best notes by words are ranked again, and this many of the latest.
const BEST_BY_WORDS: usize = 32;
const LATEST: u64 = 1000;

/// One thing that is remembered of a user.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Note {
    /// Its number among that user's notes, which no other ever has.
    pub id: u64,
    /// What it says.
    pub text: String,
    /// When it was made, in milliseconds since 1970.
    pub at: u64,
}

/// The notes of one user of one tenant. [`Memory::notes`](super::Memory::notes) gives them.
#[derive(Clone)]
pub struct Notes {
    pub(super) shelf: Shelf,
    pub(super) indexes: Arc<Indexes>,
    pub(super) ranker: Ranker,
    pub(super) secrets: Arc<Secrets>,
    pub(super) clock: Clock,
}

impl Notes {
    /// Keeps `text`, of up to 2,000 bytes, and returns its id. If a note says just that already, it is
    /// that one's.
    pub async fn add(&self, text: &str) -> Result<u64> {
        let text = self.checked(text)?;
        let index = self.indexes.of(&self.shelf);
        let mut index = index.lock().await;
        index.catch_up(&self.shelf).await?;
        let alike = index.best(&self.shelf, &text, 3).await?.into_iter().map(|(note, _)| note);
        let len = index.len();
        let latest = index.read(&self.shelf, std::iter::once(len)).await?.into_values();
        match alike.chain(latest).find(|note| note.text == text) {
            Some(same) => Ok(same.id),
            None => Ok(self.shelf.append(&[text], self.now()).await?[0]),
        }
    }

    /// Keeps many texts at once, with no search for duplicates. If one is unfit, none is kept.
    pub async fn extend(&self, texts: impl IntoIterator<Item: AsRef<str>>) -> Result<Vec<u64>> {
        let texts = texts.into_iter().map(|text| self.checked(text.as_ref()));
        let texts = texts.collect::<Result<Vec<_>>>()?;
        self.shelf.append(&texts, self.now()).await
    }

    /// Up to `limit` notes that suit `query`, the best first. If none does, common words and parts of
    /// words count too.
    pub async fn search(&self, query: &str, limit: usize) -> Result<Vec<Note>> {
        let suited = self.suited_to(query, limit).await?;
        if !suited.is_empty() {
            return Ok(suited);
        }
        let index = self.indexes.of(&self.shelf);
        let best = index.lock().await.best_loosely(&self.shelf, query, limit).await?;
        Ok(best.into_iter().map(|(note, _)| note).collect())
    }

    pub(super) async fn suited_to(&self, query: &str, limit: usize) -> Result<Vec<Note>> {
        let index = self.indexes.of(&self.shelf);
        let mut index = index.lock().await;
        index.catch_up(&self.shelf).await?;
        if !self.ranker.has_embedder() {
            let best = index.best(&self.shelf, query, limit).await?;
            return Ok(best.into_iter().map(|(note, _)| note).collect());
        }

        let mut candidates = index.best(&self.shelf, query, limit.max(BEST_BY_WORDS)).await?;
        let len = index.len();
        let mut latest = index.read(&self.shelf, len.saturating_sub(LATEST) + 1..=len).await?;
        drop(index);
        for (note, _) in &candidates {
            latest.remove(&note.id);
        }
        candidates.extend(latest.into_values().map(|note| (note, 0.0)));
        let subjects: Vec<_> =
            candidates.iter().map(|(it, _)| Subject::private(&it.text)).collect();
        let scored: Vec<_> = candidates.iter().map(|(_, score)| *score).zip(&subjects).collect();
        let best = self.ranker.rank(query, &scored, limit).await.best;
        Ok(best.into_iter().map(|(place, _)| candidates[place].0.clone()).collect())
    }

    /// Up to `limit` notes, the latest first. For the next page, pass the last one's id as `before`.
    pub async fn list(&self, before: Option<u64>, limit: usize) -> Result<Vec<Note>> {
        let end = before.unwrap_or(u64::MAX).min(self.shelf.pages().await? * PAGE + 1);
        let mut notes = Vec::new();
        for page in (0..=place_of(end.saturating_sub(1)).0).rev() {
            if notes.len() >= limit {
                break;
            }
            let on_page = self.shelf.page(page).await?.into_iter().flatten();
            notes.extend(on_page.rev().filter(|note| note.id < end));
        }
        notes.truncate(limit);
        Ok(notes)
    }

    /// Removes a note from the store. Returns whether there was one.
    pub async fn delete(&self, id: u64) -> Result<bool> {
        self.shelf.delete(id).await
    }

    /// Removes them all.
    pub async fn clear(&self) -> Result<()> {
        self.shelf.clear().await
    }

    fn checked(&self, text: &str) -> Result<String> {
        let mut text = text.trim().to_owned();
        if text.is_empty() || text.len() > MAX_NOTE_BYTES {
            return Err(Error::new(Code::InvalidInput, "a note has from 1 to 2,000 bytes")
                .with_hint("Keep one fact in each note."));
        }
        self.secrets.scrub(&mut text);
        Ok(text)
    }

    fn now(&self) -> u64 {
        (self.clock)().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
    }
}

impl fmt::Debug for Notes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Notes").finish_non_exhaustive()
    }
}
