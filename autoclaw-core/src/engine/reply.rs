use serde::{Deserialize, Serialize};

use crate::{
    error::{Code, Error, Result},
    message::{Citation, Cost, Usage, UsageByModel},
    session::{Outcome, PendingCall, TurnView},
};

/// How a turn ended. Check [`outcome`](Self::outcome), or take the text with
/// [`answer`](Self::answer).
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reply {
    /// The model's last words.
    pub text: String,
    /// The sources that the model has cited in this turn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub citations: Vec<Citation>,
    /// Why the turn ended.
    pub outcome: Outcome,
    /// What made the model answer when it did, such as `step_budget` or `repeat_stop`.
    pub concluded_by: Option<String>,
    /// How many steps the turn has taken.
    pub steps: u64,
    /// What the whole turn used, with its summaries, its sub-agents and the requests that failed.
    pub usage: Usage,
    /// The same, for each model.
    pub usage_by_model: UsageByModel,
    /// The calls that are waiting for a person, with those of sub-agents.
    pub waiting: Vec<PendingCall>,
}

impl Reply {
    /// The reply of `turn`, which is over or else `waiting` for these calls.
    pub(crate) fn of(turn: TurnView, waiting: Option<Vec<PendingCall>>) -> Self {
        let ending = turn.ending.filter(|_| waiting.is_none());
        let (text, outcome) =
            ending.map_or((String::new(), Outcome::Waiting), |it| (it.text, it.outcome));
        Self {
            text,
            citations: turn.citations,
            outcome,
            concluded_by: turn.concluding.map(|(by, _)| by),
            steps: turn.steps,
            usage: turn.usage,
            usage_by_model: turn.usage_by_model,
            waiting: waiting.unwrap_or_default(),
        }
    }

    /// What the whole turn cost. `None` if any of its requests went to a model with no known price.
    pub fn cost(&self) -> Option<Cost> {
        self.usage.cost
    }

    /// The text if the model answered, and a coded error for every other outcome.
    pub fn answer(&self) -> Result<&str> {
        let (code, what) = match self.outcome {
            Outcome::Answered => return Ok(&self.text),
            Outcome::Refused => (Code::PermissionDenied, "the model refused".into()),
            Outcome::CutOff => {
                (Code::BadResponse, "the answer was cut off at the output limit".into())
            }
            Outcome::Waiting => (Code::SessionBusy, "the turn is waiting for a person".into()),
            Outcome::OutOfBudget => {
                let by = self.concluded_by.as_deref().unwrap_or("budget");
                (
                    Code::BudgetExceeded,
                    format!("the turn was stopped after {} steps ({by})", self.steps),
                )
            }
        };
        Err(Error::new(code, what).with_retryable(false))
    }
}

/// A typed answer.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Typed<T> {
    /// The answer, validated against `T`'s schema.
    pub value: T,
    /// The turn that gave it.
    pub reply: Reply,
}
