use std::{
    collections::VecDeque,
    fmt,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll, Wake, Waker},
};

use futures_util::{FutureExt, Stream, StreamExt, future::BoxFuture, task::AtomicWaker};
use parking_lot::Mutex;

use crate::{
    engine::{Feed, Reply, Update},
    error::Result,
};

const BACKLOG: usize = 256;

/// A streamed turn. It advances only while it is read, and stops if it is dropped.
#[must_use = "a turn does nothing until its updates are read"]
pub struct Updates {
    turn: Option<BoxFuture<'static, Result<Reply>>>,
    queue: Arc<Queue>,
    end: Option<Result<Reply>>,
}

#[derive(Default)]
struct Queue {
    updates: Mutex<VecDeque<Update>>,
    waker: AtomicWaker,
    /// Nothing has woken the turn since it was last polled.
    is_asleep: AtomicBool,
}

impl Wake for Queue {
    fn wake(self: Arc<Self>) {
        self.is_asleep.store(false, Ordering::Release);
        self.waker.wake();
    }
}

impl Queue {
    fn push(&self, update: Update) {
        let mut updates = self.updates.lock();
        // Only a call's latest progress matters to a reader that is far behind.
        let is_progress = |update: &Update| matches!(update, Update::Progress { .. });
        if updates.len() > BACKLOG && is_progress(&update) {
            updates.pop_back_if(|last| is_progress(last));
        }
        updates.push_back(update);
        drop(updates);
        self.waker.wake();
    }
}

impl Updates {
    /// The updates of the turn that `run` makes, given the way to send them.
    pub(super) fn of(run: impl FnOnce(Feed) -> BoxFuture<'static, Result<Reply>>) -> Self {
        let queue = Arc::<Queue>::default();
        let sender = queue.clone();
        let turn = run(Arc::new(move |update| sender.push(update)));
        Self { turn: Some(turn), queue, end: None }
    }

    /// The next update. This is `StreamExt::next`, without the import.
    pub async fn next(&mut self) -> Option<Result<Update>> {
        StreamExt::next(self).await
    }
}

impl Stream for Updates {
    type Item = Result<Update>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if self.turn.is_none() && self.end.is_none() {
            return Poll::Ready(None);
        }
        // A skill reports progress from another thread.
        self.queue.waker.register(cx.waker());
        // The turn goes on even while updates are queued, or a slow reader would hold up its
        // deadlines.
        if !self.queue.is_asleep.swap(true, Ordering::AcqRel) {
            let waker = Waker::from(self.queue.clone());
            if let Some(Poll::Ready(end)) =
                self.turn.as_mut().map(|turn| turn.poll_unpin(&mut Context::from_waker(&waker)))
            {
                self.turn = None;
                self.end = Some(end);
            }
        }
        let queued = self.queue.updates.lock().pop_front();
        match queued.map(Ok).or_else(|| Some(self.end.take()?.map(Update::Done))) {
            Some(item) => Poll::Ready(Some(item)),
            None => Poll::Pending,
        }
    }
}

impl fmt::Debug for Updates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Updates").finish_non_exhaustive()
    }
}
