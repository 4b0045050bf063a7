//! Finds a user's notes by their words. It keeps none of their text, so every hit is read from the store,
//! and a note that another worker has deleted is never found.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Weak},
};

use futures_util::future::try_join_all;
use parking_lot::Mutex;

use super::{
    Note,
    shelf::{PAGE, Shelf, place_of},
};
use crate::{
    error::Result,
    search::{WordIndex, best_first},
    session::Store,
    state::Tenant,
};

const KEPT_USERS: usize = 1024;

#[derive(Default)]
pub(super) struct Index {
    /// A document for each place, an empty one where the note had gone.
    words: WordIndex,
    /// Whether each is known to have gone.
    is_gone: Vec<bool>,
}

impl Index {
    /// Takes in the notes that have been added since it last did.
    pub(super) async fn catch_up(&mut self, shelf: &Shelf) -> Result<()> {
        loop {
            let (page, known) = place_of(self.len() + 1);
            let notes = shelf.page(page).await?;
            for note in notes.iter().skip(known) {
                self.words.add(note.as_ref().map(|note| (note.text.as_str(), 1.0)));
                self.is_gone.push(note.is_none());
            }
            if (notes.len() as u64) < PAGE {
                return Ok(());
            }
            // A store in memory never waits, so many pages would keep other tasks from running.
            tokio::task::yield_now().await;
        }
    }

    /// How many notes there have ever been.
    pub(super) fn len(&self) -> u64 {
        self.is_gone.len() as u64
    }

    /// The `limit` best notes by their words, with their scores. Of two equal ones the later wins.
    pub(super) async fn best(
        &mut self,
        shelf: &Shelf,
        query: &str,
        limit: usize,
    ) -> Result<Vec<(Note, f32)>> {
        self.best_by(&self.words.scores(query), shelf, limit).await
    }

    /// As [`best`](Self::best), where words such as "IT" and "May" count, and parts of words.
    pub(super) async fn best_loosely(
        &mut self,
        shelf: &Shelf,
        query: &str,
        limit: usize,
    ) -> Result<Vec<(Note, f32)>> {
        self.best_by(&self.words.loose_scores(query), shelf, limit).await
    }

    async fn best_by(
        &mut self,
        by_words: &[f32],
        shelf: &Shelf,
        limit: usize,
    ) -> Result<Vec<(Note, f32)>> {
        loop {
            let all = by_words.iter().zip(&self.is_gone).rev();
            let scores: Vec<_> =
                all.map(|(score, gone)| if *gone { 0.0 } else { *score }).collect();
            let best = best_first(&scores, limit);
            let ids: Vec<_> =
                best.iter().map(|(from_end, _)| self.len() - *from_end as u64).collect();
            let mut notes = self.read(shelf, ids.iter().copied()).await?;
            let hits =
                ids.iter().zip(&best).map(|(id, (_, score))| Some((notes.remove(id)?, *score)));
            if let Some(hits) = hits.collect() {
                return Ok(hits);
            }
        }
    }

    /// The notes on the pages of `ids`. It takes in which of those pages' others have gone.
    pub(super) async fn read(
        &mut self,
        shelf: &Shelf,
        ids: impl Iterator<Item = u64>,
    ) -> Result<BTreeMap<u64, Note>> {
        let pages: BTreeSet<_> = ids.map(|id| place_of(id).0).collect();
        let read = try_join_all(pages.iter().map(|page| shelf.page(*page))).await?;
        let notes: BTreeMap<_, _> =
            read.into_iter().flatten().flatten().map(|it| (it.id, it)).collect();
        for page in pages {
            for index in page * PAGE..self.len().min((page + 1) * PAGE) {
                self.is_gone[index as usize] = !notes.contains_key(&(index + 1));
            }
        }
        Ok(notes)
    }
}

type Shared = Arc<tokio::sync::Mutex<Index>>;

/// The indexes of the users whose notes were last searched, the latest last.
#[derive(Default)]
pub(super) struct Indexes(Mutex<Vec<Kept>>);

struct Kept {
    store: Weak<dyn Store>,
    owner: Tenant,
    index: Shared,
}

impl Indexes {
    pub(super) fn of(&self, shelf: &Shelf) -> Shared {
        let store = Arc::downgrade(&shelf.store);
        let mut all = self.0.lock();
        let known =
            all.iter().rposition(|kept| kept.owner == shelf.owner && kept.store.ptr_eq(&store));
        let index = known.map(|place| all.remove(place).index).unwrap_or_default();
        if all.len() == KEPT_USERS {
            all.remove(0);
        }
        all.push(Kept { store, owner: shelf.owner.clone(), index: index.clone() });
        index
    }
}
