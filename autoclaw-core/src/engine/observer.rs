//! Hands logged events to observers without ever waiting for one.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
        mpsc,
    },
    thread,
};

use tokio::sync::oneshot;

use crate::{error::Result, session::Record, skill::panic_message, state::SessionKey};

/// An observer that falls further behind than this misses events, which shows as a gap in `seq`.
const BACKLOG: usize = 65_536;

enum Post {
    Event(SessionKey, Arc<Record>),
    Flush(oneshot::Sender<()>),
}

/// The way to one observer, which has a thread of its own until the last clone is dropped.
#[derive(Clone)]
pub(crate) struct Observer {
    posts: mpsc::Sender<Post>,
    backlog: Arc<AtomicUsize>,
}

impl Observer {
    pub(crate) fn spawn(
        mut observe: impl FnMut(&SessionKey, &Record) + Send + 'static,
    ) -> Result<Self> {
        let (posts, inbox) = mpsc::channel();
        let backlog = Arc::new(AtomicUsize::new(0));
        let waiting = backlog.clone();
        thread::Builder::new().name("autoclaw-observer".into()).spawn(move || {
            for post in inbox {
                let (session, record) = match post {
                    Post::Event(session, record) => (session, record),
                    Post::Flush(done) => {
                        let _ = done.send(());
                        continue;
                    }
                };
                if let Err(panic) = catch_unwind(AssertUnwindSafe(|| observe(&session, &record))) {
                    tracing::error!(panic = panic_message(&*panic), "an observer panicked");
                }
                waiting.fetch_sub(1, Ordering::Relaxed);
            }
        })?;
        Ok(Self { posts, backlog })
    }

    pub(crate) fn post(&self, session: &SessionKey, record: &Arc<Record>) {
        if self.backlog.load(Ordering::Relaxed) >= BACKLOG {
            tracing::warn!(seq = record.seq, "an observer is too far behind, and misses an event");
            return;
        }
        self.backlog.fetch_add(1, Ordering::Relaxed);
        // The thread outlives every sender, so sending cannot fail.
        let _ = self.posts.send(Post::Event(session.clone(), record.clone()));
    }

    pub(crate) async fn flush(&self) {
        let (done, flushed) = oneshot::channel();
        let _ = self.posts.send(Post::Flush(done));
        let _ = flushed.await;
    }
}
