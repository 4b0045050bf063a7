use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{
    error::{Code, Error, Result},
    hook::{Middleware, ModelCall, NextRequest, StepDecision, Turn},
    message::{Cost, Note, Response, Usage},
    provider::Model,
    session::Outcome,
};

const IN_MONEY: &str = "a budget in money";

/// Limits each turn. By default it allows 100 steps, and any number of tokens, dollars and
/// seconds.
///
/// Limits are checked between steps. Once one is reached, the model gets one more request, for its
/// final answer, and the turn ends as [`Outcome::OutOfBudget`]. Tokens, dollars and time are shared with
/// the turn's sub-agents, which stop at their next step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    #[serde(skip_serializing_if = "Option::is_none")]
    steps: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<Duration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dollars: Option<f64>,
}

impl Default for Budget {
    fn default() -> Self {
        Self::unlimited().steps(100)
    }
}

impl Budget {
    /// No limits at all.
    pub fn unlimited() -> Self {
        Self { steps: None, tokens: None, time: None, dollars: None }
    }

    /// Limits the steps.
    #[must_use]
    pub fn steps(self, steps: u64) -> Self {
        Self { steps: Some(steps), ..self }
    }

    /// Limits the input and output tokens, those of summaries included.
    #[must_use]
    pub fn tokens(self, tokens: u64) -> Self {
        Self { tokens: Some(tokens), ..self }
    }

    /// Limits the cost, that of summaries and failed requests included. An agent with such a budget
    /// cannot be built unless each of its models has a [price](Model::known_price).
    #[must_use]
    pub fn dollars(self, dollars: f64) -> Self {
        Self { dollars: Some(dollars), ..self }
    }

    /// Limits the time, not counting waits for a person or for a resume.
    #[must_use]
    pub fn time(self, time: Duration) -> Self {
        Self { time: Some(time), ..self }
    }

    /// Refuses a limit in money that `model` could not be held to.
    pub(crate) fn check(&self, model: &Model) -> Result<()> {
        let Some(dollars) = self.dollars else { return Ok(()) };
        amount(IN_MONEY, dollars)?;
        model.check_priced(IN_MONEY)
    }

    /// Which of the limits that sub-agents share is reached, by `usage` or after the time `elapsed`.
    fn reached(&self, usage: Usage, elapsed: impl FnOnce() -> Duration) -> Option<&'static str> {
        if self.tokens.is_some_and(|limit| usage.total() >= limit) {
            Some("token")
        } else if self.time.is_some_and(|limit| elapsed() >= limit) {
            Some("time")
        } else {
            self.is_overspent(usage).then_some("cost")
        }
    }

    /// A turn whose cost is unknown, because it began on a model with no price, may have spent anything.
    fn is_overspent(&self, usage: Usage) -> bool {
        let Some(limit) = self.dollars else { return false };
        match usage.cost {
            Some(cost) => cost.dollars() >= limit,
            None => usage.total() > 0 || limit <= 0.0,
        }
    }
}

/// The `dollars` to which a user has set the limit `what`.
pub(super) fn amount(what: &str, dollars: f64) -> Result<Cost> {
    let wrong = || {
        Error::new(
            Code::Config,
            format!("{what} has to be a number of dollars from 0 up, not {dollars}"),
        )
    };
    Cost::from_dollars(dollars).ok_or_else(wrong)
}

#[async_trait]
impl Middleware for Budget {
    fn for_delegate(&self, turn: &Turn) -> Option<Arc<dyn Middleware>> {
        Some(Arc::new(Shared { budget: self.clone(), owner: turn.clone() }))
    }

    async fn before_step(&self, turn: &Turn) -> Result<StepDecision> {
        let spent = turn.view().turn().and_then(|so_far| match self.steps {
            Some(limit) if so_far.steps >= limit => Some("step"),
            _ => self.reached(so_far.usage, || so_far.elapsed),
        });
        let Some(spent) = spent else { return Ok(StepDecision::Proceed) };
        let text = format!(
            "The {spent} budget is spent, so no more tools can be called. Give your final answer \
             now, and say what is left undone."
        );
        let note = Note::stock(format!("{spent}_budget"), text);
        Ok(StepDecision::Conclude { note, outcome: Outcome::OutOfBudget })
    }

    async fn around_request(
        &self,
        _turn: &Turn,
        mut call: ModelCall,
        next: NextRequest<'_>,
    ) -> Result<Response> {
        if self.dollars.is_some() {
            call.require_price(IN_MONEY);
        }
        next.run(call).await
    }
}

/// Holds a delegate to the budget of a turn above it. It gets no last request, since that turn has one.
#[derive(Clone)]
struct Shared {
    budget: Budget,
    owner: Turn,
}

#[async_trait]
impl Middleware for Shared {
    fn for_delegate(&self, _turn: &Turn) -> Option<Arc<dyn Middleware>> {
        Some(Arc::new(self.clone()))
    }

    async fn before_step(&self, _turn: &Turn) -> Result<StepDecision> {
        let spent = self.owner.view().turn().and_then(|so_far| {
            self.budget.reached(so_far.usage, || so_far.elapsed_at(self.owner.now()))
        });
        let Some(spent) = spent else { return Ok(StepDecision::Proceed) };
        let message = format!("the {spent} budget of the turn that delegated is spent");
        Ok(StepDecision::Reject(Error::new(Code::BudgetExceeded, message)))
    }

    async fn around_request(
        &self,
        turn: &Turn,
        call: ModelCall,
        next: NextRequest<'_>,
    ) -> Result<Response> {
        self.budget.around_request(turn, call, next).await
    }
}
