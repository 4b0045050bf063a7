use serde::{Deserialize, Serialize};

/// A message to the model from middleware rather than from the user.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Note {
    /// A short stable name for this sort of note, such as `repeat_reminder`.
    pub kind: String,
    /// What the model reads.
    pub text: String,
    /// Whether the model's next reply must be an answer rather than calls.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub answer_only: bool,
    /// Whether the SDK or another library wrote it. Golden transcripts compare such notes by `kind` alone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stock: bool,
}

impl Note {
    /// A note of the given kind.
    pub fn new(kind: impl Into<String>, text: impl Into<String>) -> Self {
        Self { kind: kind.into(), text: text.into(), answer_only: false, stock: false }
    }

    /// A note whose wording golden transcripts do not compare.
    pub fn stock(kind: impl Into<String>, text: impl Into<String>) -> Self {
        Self { stock: true, ..Self::new(kind, text) }
    }

    /// Forbids calls in the model's next reply.
    #[must_use]
    pub fn answer_only(mut self) -> Self {
        self.answer_only = true;
        self
    }
}
