//! Runs a skill so that it cannot take the turn down with it.
//!
//! Each poll of the skill's future happens on a pool thread, with the caller's runtime entered. A
//! skill that blocks therefore holds one pool thread and never the runtime, so its deadline fires
//! even on a current-thread runtime. A skill that awaits holds no thread at all. The pool is not
//! tokio's, whose shutdown would wait for ever for a stuck thread.

use std::{
    any::Any,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    task::{Context, Poll, Wake, Waker},
    time::Duration,
};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::{runtime::Handle, sync::Notify, time::Instant};
use tokio_util::sync::CancellationToken;

/// A deadline further off than this is as good as none, and cannot overflow a clock.
const FOREVER: Duration = Duration::from_secs(30 * 365 * 24 * 3600);

/// Why a future did not finish.
pub(super) enum Interrupted {
    Panicked(String),
    TimedOut,
    Cancelled,
}

/// The time that a call has left. It stands still while a person is being asked.
#[derive(Clone)]
pub(crate) struct Deadline(Arc<Mutex<Allowance>>);

struct Allowance {
    left: Duration,
    pauses: usize,
}

impl Deadline {
    pub(super) fn new(timeout: Duration) -> Self {
        Self(Arc::new(Mutex::new(Allowance { left: timeout.min(FOREVER), pauses: 0 })))
    }

    pub(crate) fn pause(&self) -> Paused {
        self.0.lock().pauses += 1;
        Paused(self.clone())
    }

    fn left(&self) -> Duration {
        self.0.lock().left
    }

    fn is_paused(&self) -> bool {
        self.0.lock().pauses > 0
    }

    fn spend(&self, time: Duration) {
        let left = &mut self.0.lock().left;
        *left = left.saturating_sub(time);
    }
}

pub(crate) struct Paused(Deadline);

impl Drop for Paused {
    fn drop(&mut self) {
        self.0.0.lock().pauses -= 1;
    }
}

/// Says that the skill can go on, and since when. It is not charged for a turn that is slow to
/// notice.
struct Signal(Notify, Mutex<Option<Instant>>);

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.1.lock().get_or_insert_with(Instant::now);
        self.0.notify_one();
    }
}

/// A skill's future. Its destructors are the skill's code too, so they also run on the pool.
struct Guest<T: 'static> {
    future: Option<BoxFuture<'static, T>>,
    runtime: Handle,
}

impl<T> Guest<T> {
    fn poll(&mut self, waker: &Waker) -> std::thread::Result<Poll<T>> {
        let _entered = self.runtime.enter();
        let taken = self.future.take();
        catch_unwind(AssertUnwindSafe(|| {
            let Some(mut future) = taken else { return Poll::Pending };
            let poll = future.as_mut().poll(&mut Context::from_waker(waker));
            self.future = poll.is_pending().then_some(future);
            poll
        }))
    }
}

impl<T> Drop for Guest<T> {
    fn drop(&mut self) {
        let Some(future) = self.future.take() else { return };
        let runtime = self.runtime.clone();
        let finish = move || {
            let _entered = runtime.enter();
            drop(catch_unwind(AssertUnwindSafe(|| drop(future))));
        };
        blocking::unblock(finish).detach();
    }
}

pub(super) async fn run<T: Send + 'static>(
    future: BoxFuture<'static, T>,
    deadline: &Deadline,
    cancel: &CancellationToken,
) -> Result<T, Interrupted> {
    let signal = Arc::new(Signal(Notify::new(), Mutex::default()));
    let mut guest = Guest { future: Some(future), runtime: Handle::current() };
    loop {
        let waker = Waker::from(signal.clone());
        signal.1.lock().take();
        let polling = blocking::unblock(move || {
            let started = std::time::Instant::now();
            (guest.poll(&waker), started.elapsed(), guest)
        });
        let (polled, took, returned) = tokio::select! {
            biased;
            polled = polling => polled,
            () = cancel.cancelled() => return Err(Interrupted::Cancelled),
            () = real_sleep(deadline.left()) => return Err(Interrupted::TimedOut),
        };
        guest = returned;
        match polled {
            Ok(Poll::Ready(output)) => return Ok(output),
            Ok(Poll::Pending) => deadline.spend(took),
            Err(panic) => return Err(Interrupted::Panicked(panic_message(&*panic).to_owned())),
        }
        let counting = !deadline.is_paused();
        let parked = Instant::now();
        if deadline.left().is_zero() {
            return Err(Interrupted::TimedOut);
        }
        tokio::select! {
            biased;
            () = cancel.cancelled() => return Err(Interrupted::Cancelled),
            () = signal.0.notified() => {}
            () = tokio::time::sleep(deadline.left()), if counting => return Err(Interrupted::TimedOut),
        }
        if counting {
            deadline.spend(signal.1.lock().unwrap_or(parked).saturating_duration_since(parked));
        }
    }
}

/// Sleeps by the wall clock. Under `tokio::time::pause` a tokio timer would fire at once, because
/// the runtime looks idle while the pool works.
async fn real_sleep(time: Duration) {
    // Nearly every poll is over before this ends, which spares it the dearer timer.
    let first = time.min(Duration::from_millis(10));
    tokio::time::sleep(first).await;
    futures_timer::Delay::new(time - first).await;
}

pub(crate) fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let owned = panic.downcast_ref::<String>().map(String::as_str);
    owned.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("no message")
}
