//! Waits that grow, for whatever is tried again.

use std::time::Duration;

/// A wait that doubles with each attempt, up to a limit.
///
/// Each wait is shortened at random by up to half, so that workers which failed together do not
/// come back together.
///
/// ```
/// use std::time::Duration;
///
/// use autoclaw_core::backoff::Backoff;
///
/// let backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(60));
/// assert!((2..=4).contains(&backoff.wait(3).as_secs()));
/// assert!((30..=60).contains(&backoff.wait(99).as_secs()));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backoff {
    first: Duration,
    longest: Duration,
}

impl Backoff {
    /// Waits that start at `first`, and never pass `longest`.
    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest }
    }

    /// For something that another worker holds, and will soon let go of.
    pub(crate) const CONTENTION: Self =
        Self::new(Duration::from_millis(2), Duration::from_millis(200));

    /// How long to wait before retry number `attempt`, counted from 1.
    pub fn wait(&self, attempt: u32) -> Duration {
        let factor = 2_u32.saturating_pow(attempt.saturating_sub(1));
        let full = self.first.saturating_mul(factor).min(self.longest);
        full - (full / 2).mul_f64(fastrand::f64())
    }

    /// Sleeps before the next retry, and counts it in `attempts`.
    pub(crate) async fn sleep(&self, attempts: &mut u32) {
        *attempts = attempts.saturating_add(1);
        tokio::time::sleep(self.wait(*attempts)).await;
    }
}
