//! Limits how many read-only calls run at once.
//!
//! A call holds its attachments in memory until they are stored, and nothing says beforehand that it
//! will have any. So a few calls start first, and the rest join them only if none of those has soon
//! brought an attachment.

use std::{
    future::pending,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use tokio::sync::{Semaphore, SemaphorePermit};

const AT_FIRST: usize = 8;
const AT_MOST: usize = 64;
const TRIAL: Duration = Duration::from_millis(250);

pub(super) struct Slots {
    free: Semaphore,
    has_attachments: AtomicBool,
}

impl Slots {
    pub(super) fn new() -> Self {
        Self { free: Semaphore::new(AT_FIRST), has_attachments: false.into() }
    }

    /// Waits for a slot, which is free again when the result is dropped.
    pub(super) async fn take(&self) -> Option<SemaphorePermit<'_>> {
        self.free.acquire().await.ok()
    }

    pub(super) fn note_an_attachment(&self) {
        self.has_attachments.store(true, Ordering::Relaxed);
    }

    /// Opens the other slots in due time, if `calls` need them. It never ends.
    pub(super) async fn widen(&self, calls: usize) -> ! {
        if calls > AT_FIRST {
            tokio::time::sleep(TRIAL).await;
            if !self.has_attachments.load(Ordering::Relaxed) {
                self.free.add_permits(AT_MOST - AT_FIRST);
            }
        }
        pending().await
    }
}
