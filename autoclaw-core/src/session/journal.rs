//! Writes a session to its store, and keeps its view in step.

use std::{
    pin::pin,
    sync::Arc,
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use futures_timer::Delay;
use futures_util::future::{BoxFuture, select};
use parking_lot::Mutex;

use super::{Event, Lease, Log, Record, Scrubbed, Timing, log::PAGE, store};
use crate::{
    error::{Code, Result},
    message::{Blob, Block, Handle, Output},
};

/// The source of the time of day, which tests replace.
pub type Clock = Arc<dyn Fn() -> SystemTime + Send + Sync>;

/// How long an append that has lost its caller is waited for. A stuck one must not hold up a cancellation.
const PATIENCE: Duration = Duration::from_secs(2);

/// A delegate's turn is dropped on another thread, so it can hold its session a moment longer than its parent.
const DELEGATES_PATIENCE: Duration = Duration::from_secs(3);

type Listener = Box<dyn Fn(&Arc<Record>) + Send + Sync>;

/// The writer of a session, for as long as it holds the lease.
pub(crate) struct Journal {
    pub(crate) log: Arc<Log>,
    pub(crate) clock: Clock,
    lease: Mutex<Option<Arc<dyn Lease>>>,
    /// Orders appends.
    last_append: tokio::sync::Mutex<LastAppend>,
    pub(crate) writer: u32,
    /// The call that a delegate's turn works for.
    for_call: Option<Handle>,
    listener: Listener,
}

#[derive(Default)]
struct LastAppend {
    /// Whether it failed or was cut off, so that the view may lack what it stored.
    is_in_doubt: bool,
    /// It is kept here, so that one whose caller has gone is finished before the next. A database
    /// could otherwise commit it at any later moment.
    under_way: Option<BoxFuture<'static, Result<()>>>,
}

impl LastAppend {
    async fn finish(&mut self) -> Result<()> {
        let Some(under_way) = &mut self.under_way else { return Ok(()) };
        let result = under_way.await;
        self.under_way = None;
        result
    }
}

async fn take_lease(log: &Log, patience: Duration) -> Result<Arc<dyn Lease>> {
    let started = Instant::now();
    loop {
        log.wait_for_epilogue().await;
        match log.store.lease(&log.key.checked()?).await {
            Err(error) if error.code() == Code::SessionBusy && started.elapsed() < patience => {
                Delay::new(Duration::from_millis(5)).await;
            }
            taken => return taken,
        }
    }
}

impl Journal {
    /// `for_call` is the call that the session works for, if it is a delegate's.
    pub(crate) async fn open(
        log: Arc<Log>,
        clock: Clock,
        for_call: Option<Handle>,
        listener: Listener,
    ) -> Result<Self> {
        let patience = if for_call.is_some() { DELEGATES_PATIENCE } else { Duration::ZERO };
        let lease = take_lease(&log, patience).await?;
        let from = log.catch_up().await?;
        // A fork, an import and a log from another version start without a usable snapshot.
        if from == 0 && log.view().len() > PAGE && log.view().is_compacted() {
            log.save_snapshot(&*lease).await;
        }
        let lease = Mutex::new(Some(lease));
        Ok(Self {
            log,
            clock,
            lease,
            last_append: Default::default(),
            writer: fastrand::u32(..),
            for_call,
            listener,
        })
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
        let mut last = self.last_append.lock().await;
        let lease = self.lease()?;
        self.recover(&mut last).await?;
        let (records, blobs) = self.prepare(events, timing)?;
        last.is_in_doubt = true;
        last.under_way = Some({
            let lease = lease.clone();
            let records = records.clone();
            Box::pin(async move { lease.append(&records, &blobs).await })
        });
        last.finish().await?;
        for record in &records {
            Arc::make_mut(&mut self.log.view.lock()).take(record)?;
            (self.listener)(record);
        }
        last.is_in_doubt = false;
        if records.iter().any(|record| self.log.view().is_worth_saving(record.seq + 1)) {
            self.log.save_snapshot(&*lease).await;
        }
        Ok(())
    }

    /// The records of `events`, and the blobs that they refer to.
    fn prepare(
        &self,
        events: impl IntoIterator<Item = Scrubbed>,
        timing: Option<Timing>,
    ) -> Result<(Vec<Arc<Record>>, Vec<Blob>)> {
        let view = self.log.view();
        let now = self.now_ms();
        let mut records = Vec::new();
        let mut blobs = Vec::new();
        for (seq, Scrubbed { mut event, redactions }) in (view.len()..).zip(events) {
            event.normalize()?;
            // Sub-agents ask side by side, so only here is it known which number is free.
            if let Event::ApprovalAsked(approval) = &mut event
                && approval.via.is_some()
                && approval.call == Handle::default()
            {
                approval.call = view.numbering().next();
            }
            view.check(&event)?;
            blobs.extend(event.detach());
            // An earlier event of the batch may have changed the state.
            if records.is_empty() {
                event.shorten_writes(view.values());
            }
            let mut record = Record::new(seq, event);
            record.at = now;
            record.writer = self.writer;
            record.for_call = self.for_call;
            record.timing = timing;
            record.redactions = redactions;
            records.push(Arc::new(record));
        }
        Ok((records, blobs))
    }

    /// Stores the attachments of `output` ahead of its event, and lets go of their bytes.
    pub(crate) async fn store_attachments(&self, output: &mut Output) -> Result<()> {
        let blobs: Vec<Blob> = output.attachments.iter().filter_map(Block::blob).cloned().collect();
        if blobs.is_empty() {
            return Ok(());
        }
        self.lease()?.append(&[], &blobs).await?;
        for blob in output.attachments.iter_mut().filter_map(Block::blob_mut) {
            blob.detach();
        }
        Ok(())
    }

    fn lease(&self) -> Result<Arc<dyn Lease>> {
        self.lease.lock().clone().ok_or_else(|| store::lost(&self.log.key))
    }

    /// Brings the view up to date if an append was interrupted, and returns what that had stored.
    pub(crate) async fn settle(&self) -> Result<Vec<Arc<Record>>> {
        self.recover(&mut *self.last_append.lock().await).await
    }

    /// Whether an append has lost its caller, and is not finished.
    pub(crate) fn is_cut_off(&self) -> bool {
        self.last_append.try_lock().is_ok_and(|last| last.under_way.is_some())
    }

    async fn recover(&self, last: &mut LastAppend) -> Result<Vec<Arc<Record>>> {
        if !last.is_in_doubt {
            return Ok(Vec::new());
        }
        // Whatever comes of it, the store then shows.
        if last.under_way.is_some() {
            select(pin!(last.finish()), Delay::new(PATIENCE)).await;
            last.under_way = None;
        }
        let known = self.log.view().len();
        self.log.catch_up().await?;
        let stored = match known..self.log.view().len() {
            none if none.is_empty() => Vec::new(),
            range => self.log.store.read(&self.log.key, range).await?,
        };
        stored.iter().for_each(&self.listener);
        last.is_in_doubt = false;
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
        if let Ok(mut last) = self.last_append.try_lock() {
            last.under_way = None;
        }
    }
}
