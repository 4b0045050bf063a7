use std::time::Duration;

use async_trait::async_trait;

use crate::{
    backoff::Backoff,
    error::{Error, Result},
    hook::{Middleware, ModelCall, NextRequest, Turn},
    message::Response,
    session::Event,
};

/// Sends a request again after a transient failure, with exponential backoff and jitter.
///
/// By default it retries three times, starting at half a second, and honours a `Retry-After` of up
/// to a minute. A longer one fails the turn at once, with the wait in the error.
#[derive(Clone, Debug)]
pub struct Retry {
    retries: u32,
    first_wait: Duration,
    longest_wait: Duration,
}

impl Default for Retry {
    fn default() -> Self {
        Self::times(3)
    }
}

impl Retry {
    /// Retries up to `retries` times. 0 turns retrying off.
    pub fn times(retries: u32) -> Self {
        Self {
            retries,
            first_wait: Duration::from_millis(500),
            longest_wait: Duration::from_secs(60),
        }
    }

    /// Sets the wait before the first retry. It doubles for each later one.
    #[must_use]
    pub fn first_wait(self, first_wait: Duration) -> Self {
        Self { first_wait, ..self }
    }

    /// Sets the longest wait, whether from backoff or from the server.
    #[must_use]
    pub fn longest_wait(self, longest_wait: Duration) -> Self {
        Self { longest_wait, ..self }
    }

    /// How long to wait before retry number `attempt`, from 1. `None` means give up.
    pub fn wait(&self, error: &Error, attempt: u32) -> Option<Duration> {
        let asked = error.retry_after().unwrap_or_default();
        if !error.is_retryable() || attempt > self.retries || asked > self.longest_wait {
            return None;
        }
        Some(asked.max(Backoff::new(self.first_wait, self.longest_wait).wait(attempt)))
    }
}

#[async_trait]
impl Middleware for Retry {
    async fn around_request(
        &self,
        turn: &Turn,
        call: ModelCall,
        next: NextRequest<'_>,
    ) -> Result<Response> {
        let mut attempt = 0;
        loop {
            let error = match next.run(call.clone()).await {
                Ok(response) => return Ok(response),
                Err(error) => error,
            };
            attempt += 1;
            let Some(wait) = self.wait(&error, attempt) else { return Err(error) };
            turn.log(Event::retrying(attempt)).await?;
            tokio::time::sleep(wait).await;
        }
    }
}
