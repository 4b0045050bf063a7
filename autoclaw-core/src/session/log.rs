//! Reads a session from its store.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Lease, Record, Snapshot, Store, View, epilogue, fold::SavedFolds, store};
use crate::{
    error::Result,
    message::{Blob, History},
    state::SessionKey,
};

/// How many records are read at a time.
pub(super) const PAGE: u64 = 512;

/// A session's log, and the view of as much of it as has been read.
pub(crate) struct Log {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) key: SessionKey,
    /// The view before any event, which says what folds are kept.
    empty: Arc<View>,
    pub(super) view: Mutex<Arc<View>>,
}

/// A view's layout is private to a version of this crate, so a snapshot says which made it.
#[derive(Serialize, Deserialize)]
struct Saved<'a> {
    version: &'a str,
    view: Arc<View>,
    folds: SavedFolds,
}

const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), ", layout 5");

impl Log {
    pub(crate) fn new(store: Arc<dyn Store>, key: SessionKey, empty: Arc<View>) -> Self {
        Self { store, key, view: Mutex::new(empty.clone()), empty }
    }

    pub(crate) fn view(&self) -> Arc<View> {
        self.view.lock().clone()
    }

    pub(crate) fn forget(&self) {
        *self.view.lock() = self.empty.clone();
    }

    pub(crate) fn pages(&self, from: u64) -> Pages<'_> {
        Pages { log: self, next: from, done: false }
    }

    /// Waits until a turn that was dropped in this process has logged its last.
    pub(crate) async fn wait_for_epilogue(&self) {
        epilogue::wait(&self.store, &self.key).await;
    }

    pub(crate) async fn records(&self) -> Result<Vec<Arc<Record>>> {
        self.wait_for_epilogue().await;
        let mut pages = self.pages(0);
        let mut records = Vec::new();
        while let Some(page) = pages.next().await? {
            records.extend(page);
        }
        Ok(records)
    }

    /// `blob` with its bytes, which are read from the store if it is only a reference.
    pub(crate) async fn load(&self, blob: &Blob) -> Result<Blob> {
        store::load(&*self.store, &self.key.tenant, blob).await
    }

    /// `history` with the bytes of its attachments. Each message keeps them while it is in the window.
    pub(crate) async fn with_bytes(&self, history: &History) -> Result<History> {
        let mut whole = History::default();
        for entry in history.iter() {
            if entry.size().images() == 0 {
                whole.push(entry.clone());
            } else if let Some(loaded) = entry.loaded().get() {
                whole.push(loaded.clone());
            } else {
                let mut message = entry.message().clone();
                for blob in message.blobs_mut() {
                    *blob = self.load(blob).await?;
                }
                whole.push(entry.loaded().get_or_init(|| entry.with_message(message)).clone());
            }
        }
        Ok(whole)
    }

    /// The view of everything in the store. Only the lease holder keeps the result.
    pub(crate) async fn latest(&self) -> Result<Arc<View>> {
        self.wait_for_epilogue().await;
        self.read_on(self.head_start().await?).await
    }

    /// The view in memory, or else the snapshot, if the log still bears it out.
    async fn head_start(&self) -> Result<Arc<View>> {
        self.key.checked()?;
        let view = self.view();
        if self.stands(&view).await? {
            return Ok(view);
        }
        let snapshot = self.store.snapshot(&self.key).await?;
        Ok(match snapshot.and_then(|snapshot| self.restore(&snapshot)) {
            Some(saved) if self.stands(&saved).await? => saved,
            _ => self.empty.clone(),
        })
    }

    /// `None` if another version made `snapshot`, or an agent that lacked one of our folds.
    fn restore(&self, snapshot: &Snapshot) -> Option<Arc<View>> {
        let mut saved: Saved<'_> = serde_json::from_str(&snapshot.0).ok()?;
        Arc::make_mut(&mut saved.view).folds = self.empty.folds.restore(&saved.folds)?;
        (saved.version == VERSION).then_some(saved.view)
    }

    async fn read_on(&self, mut view: Arc<View>) -> Result<Arc<View>> {
        let mut pages = self.pages(view.len());
        while let Some(page) = pages.next().await? {
            let view = Arc::make_mut(&mut view);
            for record in page {
                view.take(&record).map_err(|error| {
                    error.context(format_args!("session `{}`, event {}", self.key.id, record.seq))
                })?;
            }
        }
        Ok(view)
    }

    /// Whether the log still holds the last event of `view`, which it does not after a deletion.
    async fn stands(&self, view: &View) -> Result<bool> {
        let Some(last) = view.len().checked_sub(1) else { return Ok(false) };
        let records = self.store.read(&self.key, last..view.len()).await?;
        Ok(records.first().is_some_and(|record| record.writer == view.last_writer()))
    }

    /// The events are already durable, so a failure here costs time later and no data.
    pub(super) async fn save_snapshot(&self, lease: &dyn Lease) {
        let view = self.view();
        let saved =
            serde_json::to_string(&Saved { version: VERSION, folds: view.folds.save(), view });
        if let Ok(json) = saved
            && let Err(error) = lease.save_snapshot(Snapshot(json.into())).await
        {
            tracing::warn!(%error, "the snapshot was not saved");
        }
    }

    /// Brings the view up to date, and says from which event it had to read.
    pub(super) async fn catch_up(&self) -> Result<u64> {
        let start = self.head_start().await?;
        let from = start.len();
        let latest = self.read_on(start).await?;
        *self.view.lock() = latest;
        Ok(from)
    }
}

/// Reads a log a page at a time, so that a long one is never in memory whole.
pub(crate) struct Pages<'a> {
    log: &'a Log,
    next: u64,
    done: bool,
}

impl Pages<'_> {
    pub(crate) async fn next(&mut self) -> Result<Option<Vec<Arc<Record>>>> {
        if self.done {
            return Ok(None);
        }
        let Log { store, key, .. } = self.log;
        // A store in memory never waits, so a long log would keep other tasks from running.
        if self.next >= PAGE {
            tokio::task::yield_now().await;
        }
        let page = store.read(&key.checked()?, self.next..self.next + PAGE).await?;
        store::continues(self.next, &page)
            .map_err(|error| error.context(format_args!("session `{}` is damaged", key.id)))?;
        // A short page is not taken as the end: a gap may lie at its edge.
        self.done = page.is_empty();
        self.next += page.len() as u64;
        Ok((!self.done).then_some(page))
    }
}
