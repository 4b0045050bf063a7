//! Runs the SDK's own blocking work.
//!
//! Skills that block can fill their pool, and tokio's too. What the SDK itself has to do must go on
//! all the same, and is rare enough to have a thread each time.

use std::thread;

use tokio::sync::oneshot;

use crate::error::{Code, Error, Result};

/// Runs `work` on a thread of its own. It goes on to its end even if this future is dropped.
pub(crate) async fn unblock<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, outcome) = oneshot::channel();
    thread::Builder::new().name("autoclaw-background".into()).spawn(move || {
        let _nobody_is_waiting = sender.send(work());
    })?;
    outcome.await.map_err(|_| Error::new(Code::Unknown, "a background thread panicked"))?
}
