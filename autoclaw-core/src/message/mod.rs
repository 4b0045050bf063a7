//! What models, skills and sessions say to each other.

mod gauge;
mod history;
mod image;
pub(crate) mod json;
pub(crate) mod numbers;
mod output;
mod printable;
mod response;
pub(crate) mod schema;
pub(crate) mod text;
mod tool;
mod units;
mod usage;

use serde::{Deserialize, Serialize};

pub use gauge::{Bulk, Gauge};
pub use history::{Entry, Handle, History};
pub use image::Image;
pub use numbers::parse_json;
pub use output::Output;
pub use printable::{is_invisible, printable, visible};
pub use response::{Finish, Part, Reasoning, Response, Seal};
pub use tool::{Prompt, Route, ToolCall, ToolKind, ToolMode, ToolResult, ToolSpec};
pub use usage::{Cost, Usage};

/// One message of a conversation, as a model sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    /// From the user, or a note from the application in the user's role.
    User(Input),
    /// From the model.
    Assistant(Vec<Part>),
    /// One result for each call of the message before, in the same order.
    Results(Vec<ToolResult>),
}

/// What a user sends: text, and perhaps images. Strings convert into it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Input {
    /// The words.
    pub text: String,
    /// The pictures that go with them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
}

impl Input {
    /// A message of text.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), images: Vec::new() }
    }

    /// Attaches an image.
    #[must_use]
    pub fn image(mut self, image: Image) -> Self {
        self.images.push(image);
        self
    }

    pub(crate) fn is_blank(&self) -> bool {
        self.text.trim().is_empty() && self.images.is_empty()
    }
}

impl From<&str> for Input {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<String> for Input {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}

impl From<&String> for Input {
    fn from(text: &String) -> Self {
        Self::new(text)
    }
}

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
    /// Whether the SDK wrote it. Golden transcripts compare such notes by `kind` alone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stock: bool,
}

impl Note {
    /// A note of the given kind.
    pub fn new(kind: impl Into<String>, text: impl Into<String>) -> Self {
        Self { kind: kind.into(), text: text.into(), answer_only: false, stock: false }
    }

    pub(crate) fn stock(kind: impl Into<String>, text: impl Into<String>) -> Self {
        Self { stock: true, ..Self::new(kind, text) }
    }

    /// Forbids calls in the model's next reply.
    #[must_use]
    pub fn answer_only(mut self) -> Self {
        self.answer_only = true;
        self
    }
}
