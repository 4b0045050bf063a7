//! Keeps a session's view in step with its store.

use std::{
    sync::Arc,
    time::{SystemTime, UNIX_EPOCH},
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Lease, Record, Scrubbed, Snapshot, Store, Timing, View, store};
use crate::{error::Result, state::SessionKey};

const PAGE: u64 = 512;

/// The source of the time of day, which tests replace.
pub type Clock = Arc<dyn Fn() -> SystemTime + Send + Sync>;

type Listener = Box<dyn Fn(&Arc<Record>) + Send + Sync>;

/// A session's log, and the view of as much of it as has been read.
pub(crate) struct Log {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) key: SessionKey,
    view: Mutex<Arc<View>>,
}

/// A view's layout is private to a version of this crate, so a snapshot says which made it.
#[derive(Serialize, Deserialize)]
struct Saved<'a> {
    version: &'a str,
    view: Arc<View>,
}

const VERSION: &str = env!("CARGO_PKG_VERSION");

impl Log {
    pub(crate) fn new(store: Arc<dyn Store>, key: SessionKey) -> Self {
        Self { store, key, view: Mutex::default() }
    }

    pub(crate) fn view(&self) -> Arc<View> {
        self.view.lock().clone()
    }

    pub(crate) fn forget(&self) {
        *self.view.lock() = Arc::default();
    }

    pub(crate) fn pages(&self, from: u64) -> Pages<'_> {
        Pages { log: self, next: from, done: false }
    }

    pub(crate) async fn records(&self) -> Result<Vec<Arc<Record>>> {
        let (mut pages, mut records) = (self.pages(0), Vec::new());
        while let Some(page) = pages.next().await? {
            records.extend(page);
        }
        Ok(records)
    }

    /// The view of everything in the store. Only the lease holder keeps the result.
    pub(crate) async fn latest(&self) -> Result<Arc<View>> {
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
        let saved = snapshot.as_ref().and_then(|s| serde_json::from_str::<Saved<'_>>(&s.0).ok());
        Ok(match saved.filter(|saved| saved.version == VERSION) {
            Some(saved) if self.stands(&saved.view).await? => saved.view,
            _ => Arc::default(),
        })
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
    async fn save_snapshot(&self, lease: &dyn Lease) {
        let saved = serde_json::to_string(&Saved { version: VERSION, view: self.view() });
        if let Ok(json) = saved
            && let Err(error) = lease.save_snapshot(Snapshot(json.into())).await
        {
            tracing::warn!(%error, "the snapshot was not saved");
        }
    }

    /// Brings the view up to date, and says from which event it had to read.
    async fn catch_up(&self) -> Result<u64> {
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

/// The writer of a session, for as long as it holds the lease.
pub(crate) struct Journal {
    pub(crate) log: Arc<Log>,
    pub(crate) clock: Clock,
    lease: Mutex<Option<Arc<dyn Lease>>>,
    /// Orders appends. It is true if one failed or was dropped, and may yet have been stored.
    in_doubt: tokio::sync::Mutex<bool>,
    writer: u32,
    listener: Listener,
}

impl Journal {
    pub(crate) async fn open(log: Arc<Log>, clock: Clock, listener: Listener) -> Result<Self> {
        let lease = log.store.lease(&log.key.checked()?).await?;
        let from = log.catch_up().await?;
        // A fork, an import and a log from another version start without a usable snapshot.
        if from == 0 && log.view().len() > PAGE && log.view().is_compacted() {
            log.save_snapshot(&*lease).await;
        }
        let lease = Mutex::new(Some(lease));
        Ok(Self { log, clock, lease, in_doubt: false.into(), writer: fastrand::u32(..), listener })
    }

    pub(crate) fn now_ms(&self) -> u64 {
        let since_1970 = (self.clock)().duration_since(UNIX_EPOCH).unwrap_or_default();
        u64::try_from(since_1970.as_millis()).unwrap_or(u64::MAX)
    }

    /// Stores `events` together, then applies them to the view.
    ///
    /// Each is checked against the view as it was before the batch.
    pub(crate) async fn append(
        &self,
        events: impl IntoIterator<Item = Scrubbed> + Send,
        timing: Option<Timing>,
    ) -> Result<()> {
        let mut in_doubt = self.in_doubt.lock().await;
        let lease = self.lease.lock().clone().ok_or_else(|| store::lost(&self.log.key))?;
        if *in_doubt {
            self.recover().await?;
        }
        let at = self.now_ms();
        let records = {
            let view = self.log.view();
            let record = |(Scrubbed { mut event, redactions }, seq)| {
                super::event::normalize(&mut event)?;
                view.check(&event)?;
                Ok(Arc::new(Record { seq, at, writer: self.writer, timing, event, redactions }))
            };
            events.into_iter().zip(view.len()..).map(record).collect::<Result<Vec<_>>>()?
        };
        *in_doubt = true;
        lease.append(&records).await?;
        for record in &records {
            Arc::make_mut(&mut self.log.view.lock()).take(record)?;
            (self.listener)(record);
        }
        *in_doubt = false;
        if records.iter().any(|record| self.log.view().is_worth_saving(record.seq + 1)) {
            self.log.save_snapshot(&*lease).await;
        }
        Ok(())
    }

    /// Brings the view up to date if an append was interrupted, and returns what that had stored.
    pub(crate) async fn settle(&self) -> Result<Vec<Arc<Record>>> {
        let mut in_doubt = self.in_doubt.lock().await;
        let stored = if *in_doubt { self.recover().await? } else { Vec::new() };
        *in_doubt = false;
        Ok(stored)
    }

    async fn recover(&self) -> Result<Vec<Arc<Record>>> {
        let known = self.log.view().len();
        self.log.catch_up().await?;
        let stored = match known..self.log.view().len() {
            none if none.is_empty() => Vec::new(),
            range => self.log.store.read(&self.log.key, range).await?,
        };
        stored.iter().for_each(&self.listener);
        Ok(stored)
    }

    pub(crate) async fn close(&self) {
        let Some(lease) = self.lease.lock().take() else { return };
        if let Err(error) = lease.release().await {
            tracing::warn!(%error, "the lease was not released, and has to expire");
        }
    }

    /// Lets go of the lease at once, even if a stuck skill still holds this journal.
    pub(crate) fn abandon(&self) {
        self.lease.lock().take();
    }
}
