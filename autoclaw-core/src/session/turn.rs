//! Where a turn comes from, and how it ends.

use serde::{Deserialize, Serialize};

/// Who or what started a turn. Middleware goes by this, and never by the turn's words.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Origin {
    /// A person, or the application on their behalf.
    #[default]
    User,
    /// A call in the session's parent.
    Delegate,
    /// The pursuit of a goal.
    Goal,
    /// The end of a background job.
    Job,
    /// A run of a workflow.
    Workflow,
    /// Something of the application's own, such as a schedule.
    Custom(String),
}

impl Origin {
    pub(super) fn is_user(&self) -> bool {
        *self == Self::User
    }
}

/// Why a turn ended. Only `Answered` is a success.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// The model gave its answer.
    Answered,
    /// The model declined, or a content filter stopped it.
    Refused,
    /// The answer reached the output limit, and is incomplete.
    CutOff,
    /// A budget or guard stopped the turn. The text is the model's last word.
    OutOfBudget,
    /// A call waits for a person. The turn can be resumed.
    Waiting,
}
