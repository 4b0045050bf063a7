use std::{
    fmt::Display,
    sync::Arc,
    time::{Duration, UNIX_EPOCH},
};

use async_trait::async_trait;
use parking_lot::Mutex;

use super::budget;
use crate::{
    error::{Code, Error, Result},
    hook::{Middleware, ModelCall, NextRequest, Turn},
    message::{Cost, Response},
};

const IN_MONEY: &str = "a quota in money";
/// The counter for money, which holds whole numbers.
const MONEY: &str = "billionths of a dollar";

/// Limits each tenant's requests, tokens and dollars in each period, across every worker on the same store.
/// It holds for sub-agents too.
///
/// Past the limit a turn fails with `ERROR_QUOTA`, whose `retry_after` is the rest of the period.
/// Tokens and cost are known only after a reply, so the requests that are under way can overshoot.
///
/// ```
/// use std::time::Duration;
///
/// use autoclaw_core::{Agent, policy::Quota};
///
/// let daily = Quota::per(Duration::from_secs(86_400)).tokens(2_000_000).requests(500);
/// let agent = Agent::builder("openai/gpt-5.6").middleware(daily).build()?;
/// # Ok::<(), autoclaw_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Quota {
    seconds: u64,
    requests: Option<u64>,
    tokens: Option<u64>,
    dollars: Option<f64>,
}

/// Tells the tenant's own quota from a provider's, since no other model can help with it.
#[derive(Debug, thiserror::Error)]
#[error("the tenant's quota is spent")]
pub(super) struct TenantQuotaSpent;

impl Quota {
    /// No limits yet, over periods of this length in whole seconds, counted from 1970 in UTC.
    pub fn per(period: Duration) -> Self {
        Self { seconds: period.as_secs().max(1), requests: None, tokens: None, dollars: None }
    }

    /// Limits the requests to models, those for summaries included. A retry counts if the request
    /// before it had used any tokens.
    #[must_use]
    pub fn requests(self, requests: u64) -> Self {
        Self { requests: Some(requests), ..self }
    }

    /// Limits the input and output tokens, those of failed and cancelled requests included.
    #[must_use]
    pub fn tokens(self, tokens: u64) -> Self {
        Self { tokens: Some(tokens), ..self }
    }

    /// Limits the cost, that of failed and cancelled requests included. Under such a quota, no request
    /// is sent to a model that has no [price](crate::Model::known_price).
    #[must_use]
    pub fn dollars(self, dollars: f64) -> Self {
        Self { dollars: Some(dollars), ..self }
    }

    /// This quota with only the limits whose counters it adds to for `call`. Quotas with one period share
    /// their counters, and the outermost does the counting.
    fn counting(&self, call: &mut ModelCall) -> Self {
        let mut claim = |what| call.claim(self.counter(what));
        Self {
            seconds: self.seconds,
            requests: self.requests.filter(|_| claim("requests")),
            tokens: self.tokens.filter(|_| claim("tokens")),
            dollars: self.dollars.filter(|_| claim(MONEY)),
        }
    }

    fn counter(&self, what: &str) -> String {
        format!("{what} per {}s", self.seconds)
    }

    /// Fails if any limit leaves no room for the `request`.
    async fn admit(&self, turn: &Turn, request: Request) -> Result<()> {
        if let Some(dollars) = self.dollars {
            let limit = budget::amount(IN_MONEY, dollars)?;
            let (total, left) = self.count(turn, MONEY, 0).await?;
            if total >= limit.billionths() {
                return Err(self.spent(limit, left));
            }
        }
        if let Some(limit) = self.tokens {
            let (total, left) = self.count(turn, "tokens", 0).await?;
            if total >= limit {
                return Err(self.spent(format_args!("{limit} tokens"), left));
            }
        }
        if let Some(limit) = self.requests {
            let added = u64::from(request == Request::ToBeCounted);
            let (total, left) = self.count(turn, "requests", added).await?;
            let others = total.saturating_sub(u64::from(request != Request::Planned));
            if others >= limit {
                return Err(self.spent(format_args!("{limit} requests"), left));
            }
        }
        Ok(())
    }

    fn spent(&self, limit: impl Display, seconds_left: u64) -> Error {
        let message = format!("the quota of {limit} in {} seconds is spent", self.seconds);
        let error = Error::new(Code::Quota, message).with_source(TenantQuotaSpent);
        error.with_retry_after(Duration::from_secs(seconds_left))
    }

    async fn pay(&self, turn: &Turn, used: Used) -> Result<()> {
        if self.dollars.is_some() {
            self.count(turn, MONEY, used.billionths).await?;
        }
        if self.tokens.is_some() {
            self.count(turn, "tokens", used.tokens).await?;
        }
        // The first was counted before it was sent.
        if self.requests.is_some() && used.requests > 1 {
            self.count(turn, "requests", used.requests - 1).await?;
        }
        Ok(())
    }

    /// Adds to a counter. Returns its total, and the seconds until it starts again.
    async fn count(&self, turn: &Turn, what: &str, amount: u64) -> Result<(u64, u64)> {
        let now = turn.now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let counter = self.counter(what);
        let total = turn
            .store()
            .count(&turn.session().tenant, &counter, now / self.seconds, amount)
            .await?;
        Ok((total, self.seconds - now % self.seconds))
    }
}

#[async_trait]
impl Middleware for Quota {
    fn for_delegate(&self, _turn: &Turn) -> Option<Arc<dyn Middleware>> {
        Some(Arc::new(self.clone()))
    }

    async fn before_replacing(&self, turn: &Turn) -> Result<()> {
        self.admit(turn, Request::Planned).await
    }

    async fn around_request(
        &self,
        turn: &Turn,
        mut call: ModelCall,
        next: NextRequest<'_>,
    ) -> Result<Response> {
        if self.dollars.is_some() {
            call.require_price(IN_MONEY);
        }
        let counting = self.counting(&mut call);
        let request = if counting.requests.is_some() {
            Request::ToBeCounted
        } else {
            Request::CountedByAnother
        };
        self.admit(turn, request).await?;
        let debt = Debt { quota: counting, turn: turn.clone(), used: Arc::default() };
        let used = debt.used.clone();
        call.watch_usage(move |usage| {
            let mut used = used.lock();
            used.tokens += usage.total().min(1 << 32);
            used.billionths += usage.cost.map_or(0, Cost::billionths).min(1 << 48);
            used.requests += u64::from(usage.total() > 0);
        });
        let response = next.run(call).await;
        debt.quota.pay(turn, debt.take()).await?;
        response
    }
}

/// How a request stands to the counter of requests.
#[derive(Clone, Copy, PartialEq)]
enum Request {
    /// It is not yet made, and so not counted.
    Planned,
    ToBeCounted,
    CountedByAnother,
}

/// What the attempts at a request have used.
#[derive(Default)]
struct Used {
    tokens: u64,
    requests: u64,
    billionths: u64,
}

/// What is not yet counted. If the turn is dropped, as when a browser hangs up, it is counted all the
/// same.
struct Debt {
    quota: Quota,
    turn: Turn,
    used: Arc<Mutex<Used>>,
}

impl Debt {
    fn take(&self) -> Used {
        std::mem::take(&mut self.used.lock())
    }
}

impl Drop for Debt {
    fn drop(&mut self) {
        let used = self.take();
        if used.tokens > 0
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let quota = self.quota.clone();
            let turn = self.turn.clone();
            runtime.spawn(async move { quota.pay(&turn, used).await });
        }
    }
}
