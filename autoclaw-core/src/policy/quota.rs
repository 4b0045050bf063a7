use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, UNIX_EPOCH},
};

use async_trait::async_trait;

use crate::{
    error::{Code, Error, Result},
    hook::{Middleware, ModelCall, NextRequest, Turn},
    message::Response,
};

/// Limits each tenant's requests and tokens in each period, across every worker on the same store.
///
/// Past the limit a turn fails with `ERROR_QUOTA`, whose `retry_after` is the rest of the period.
/// Tokens are known only after a reply, so the requests that are under way can overshoot.
///
/// ```
/// use std::time::Duration;
///
/// use autoclaw_core::{Agent, policy::Quota};
///
/// let daily = Quota::per(Duration::from_secs(86_400)).tokens(2_000_000).requests(500);
/// let agent = Agent::builder("openai/gpt-5").middleware(daily).build()?;
/// # Ok::<(), autoclaw_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Quota {
    seconds: u64,
    requests: Option<u64>,
    tokens: Option<u64>,
}

/// Tells the tenant's own quota from a provider's, since no other model can help with it.
#[derive(Debug, thiserror::Error)]
#[error("the tenant's quota is spent")]
pub(super) struct TenantQuotaSpent;

impl Quota {
    /// No limits yet, over periods of this length in whole seconds, counted from 1970 in UTC.
    pub fn per(period: Duration) -> Self {
        Self { seconds: period.as_secs().max(1), requests: None, tokens: None }
    }

    /// Limits the requests to models, those for summaries included.
    #[must_use]
    pub fn requests(self, requests: u64) -> Self {
        Self { requests: Some(requests), ..self }
    }

    /// Limits the input and output tokens, those of failed and cancelled requests included.
    #[must_use]
    pub fn tokens(self, tokens: u64) -> Self {
        Self { tokens: Some(tokens), ..self }
    }

    /// Adds to a counter. Returns its total, and the seconds until it starts again.
    async fn count(&self, turn: &Turn, what: &str, amount: u64) -> Result<(u64, u64)> {
        let now = turn.now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let counter = format!("{what} per {}s", self.seconds);
        let total = turn
            .store()
            .count(&turn.session().tenant, &counter, now / self.seconds, amount)
            .await?;
        Ok((total, self.seconds - now % self.seconds))
    }
}

#[async_trait]
impl Middleware for Quota {
    async fn around_request(
        &self,
        turn: &Turn,
        mut call: ModelCall,
        next: NextRequest<'_>,
    ) -> Result<Response> {
        for (what, limit, amount) in [("tokens", self.tokens, 0), ("requests", self.requests, 1)] {
            let Some(limit) = limit else { continue };
            let (total, left) = self.count(turn, what, amount).await?;
            if total - amount.min(total) >= limit {
                let message =
                    format!("the quota of {limit} {what} in {} seconds is spent", self.seconds);
                let error = Error::new(Code::Quota, message).with_source(TenantQuotaSpent);
                return Err(error.with_retry_after(Duration::from_secs(left)));
            }
        }
        if self.tokens.is_none() {
            return next.run(call).await;
        }
        let debt = Debt { quota: self.clone(), turn: turn.clone(), tokens: Arc::default() };
        let tokens = debt.tokens.clone();
        call.watch_usage(move |usage| {
            tokens.fetch_add(usage.total().min(1 << 32), Ordering::Relaxed);
        });
        let response = next.run(call).await;
        self.count(turn, "tokens", debt.take()).await?;
        response
    }
}

/// Tokens that a request has used, and that are not yet counted. If the turn is dropped, as when a
/// browser hangs up, they are counted all the same.
struct Debt {
    quota: Quota,
    turn: Turn,
    tokens: Arc<AtomicU64>,
}

impl Debt {
    fn take(&self) -> u64 {
        self.tokens.swap(0, Ordering::Relaxed)
    }
}

impl Drop for Debt {
    fn drop(&mut self) {
        let tokens = self.take();
        if tokens > 0
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let quota = self.quota.clone();
            let turn = self.turn.clone();
            runtime.spawn(async move { quota.count(&turn, "tokens", tokens).await });
        }
    }
}
