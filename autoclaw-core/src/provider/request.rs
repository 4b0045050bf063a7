use std::sync::Arc;

use serde_json::Value;

use crate::{
    error::{Code, Error, Result},
    message::{History, Input, Message, Part, Prompt, ToolKind, ToolSpec, Usage},
};

/// Everything that is sent to a model in one request.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Request {
    /// The system prompt and tools.
    pub prompt: Arc<Prompt>,
    /// The messages.
    pub history: History,
    /// The JSON Schema that an answer has to fit.
    pub answer: Option<Arc<Value>>,
    /// Whether the reply has to be an answer rather than calls.
    pub answer_only: bool,
    /// Whether this is a request beside the conversation, whose reply is free text.
    pub aside: bool,
    /// How the reply is sampled.
    pub sampling: Sampling,
    /// The context window to ask for, from a server that lets the client choose.
    pub window: Option<u64>,
}

impl Request {
    /// A request of one user message.
    pub fn new(input: impl Into<Input>) -> Self {
        Self { history: History::from_iter([Message::User(input.into())]), ..Self::default() }
    }

    pub(super) fn forbids_calls(&self) -> bool {
        self.answer_only && !self.prompt.tools.is_empty()
    }

    /// Refuses a history that every protocol would. One that is built from a log always passes.
    pub(super) fn check(&self) -> Result<()> {
        let invalid = |fault: &str| Err(Error::new(Code::InvalidRequest, fault));
        let is_unusable =
            |tool: &ToolSpec| tool.kind != ToolKind::Hosted && tool.parameters["type"] != "object";
        if self.prompt.tools.iter().any(is_unusable) {
            return invalid("a tool's parameters must be a schema with `\"type\": \"object\"`");
        }
        // A session's own messages have handles, and were checked as they were logged.
        if self.history.last().is_some_and(|last| last.handle().0 > 0) {
            return Ok(());
        }
        let mut open = Vec::new();
        for entry in self.history.iter() {
            let answered = match entry.message() {
                Message::Results(results) => results.iter().map(|result| &result.id).collect(),
                _ => Vec::new(),
            };
            if answered != std::mem::take(&mut open) {
                return invalid(
                    "each call must be followed by its result, and each result must follow its \
                     call",
                );
            }
            if let Message::Assistant(parts) = entry.message() {
                open = parts.iter().filter_map(Part::as_call).map(|call| &call.id).collect();
            }
        }
        match self.history.last().map(|last| last.message()) {
            _ if !open.is_empty() => invalid("the last calls have no results"),
            None => invalid("the request has no message"),
            Some(Message::User(input)) if input.is_blank() => invalid("the message is empty"),
            Some(_) => Ok(()),
        }
    }

    /// The schema to which the server should hold the reply. While the model may still call tools
    /// there is none, since most servers cannot do both and the rest would lose their cache.
    pub fn format(&self) -> Option<&Value> {
        self.answer.as_deref().filter(|_| self.answer_only || self.prompt.tools.is_empty())
    }
}

/// Settings for one reply. `None` leaves the choice to the server.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Sampling {
    /// The most tokens that the reply may have.
    pub max_output: Option<u64>,
    /// 0 is the most predictable.
    pub temperature: Option<f64>,
    /// The share of probability to sample from.
    pub top_p: Option<f64>,
    /// Makes sampling repeatable, where the protocol has a seed.
    pub seed: Option<u64>,
    /// Texts at which the reply ends.
    pub stop: Vec<String>,
    /// How much the model reasons before it replies.
    pub thinking: Option<Thinking>,
}

/// How much a model reasons. A protocol that has no budget in tokens refuses one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Thinking {
    /// Not at all.
    Off,
    /// A little.
    Low,
    /// Moderately.
    Medium,
    /// A lot.
    High,
    /// Up to this many tokens.
    Budget(u64),
}

impl Thinking {
    /// The same as a budget, for a model that knows no levels.
    pub(super) fn as_budget(self) -> Self {
        match self {
            Self::Low => Self::Budget(2048),
            Self::Medium => Self::Budget(8192),
            Self::High => Self::Budget(24_576),
            Self::Off | Self::Budget(_) => self,
        }
    }

    pub(super) fn effort(self) -> Option<&'static str> {
        match self {
            Self::Low => Some("low"),
            Self::Medium => Some("medium"),
            Self::High => Some("high"),
            Self::Off | Self::Budget(_) => None,
        }
    }
}

impl std::str::FromStr for Thinking {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let level = [Self::Off, Self::Low, Self::Medium, Self::High]
            .into_iter()
            .find(|level| level.effort().unwrap_or("off") == text);
        let wrong = || {
            Error::config(format!("thinking is off, low, medium, high or a number, not `{text}`"))
        };
        level.or_else(|| text.parse().ok().map(Self::Budget)).ok_or_else(wrong)
    }
}

impl Sampling {
    pub(super) fn fill_from(&mut self, defaults: &Self) {
        self.max_output = self.max_output.or(defaults.max_output);
        self.temperature = self.temperature.or(defaults.temperature);
        self.top_p = self.top_p.or(defaults.top_p);
        self.seed = self.seed.or(defaults.seed);
        self.thinking = self.thinking.or(defaults.thinking);
        if self.stop.is_empty() {
            self.stop.clone_from(&defaults.stop);
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        let fault = if self.temperature.is_some_and(|t| !(0.0..=2.0).contains(&t)) {
            "the temperature must be from 0 to 2"
        } else if self.top_p.is_some_and(|p| !(0.0..=1.0).contains(&p)) {
            "top_p must be from 0 to 1"
        } else if self.max_output == Some(0) {
            "the output limit cannot be 0"
        } else {
            return Ok(());
        };
        Err(Error::config(fault))
    }
}

/// A piece of a reply that is still being written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Delta<'a> {
    /// Words for the user.
    Text(&'a str),
    /// The model's thinking.
    Reasoning(&'a str),
    /// Part of a call. Nothing runs until the whole reply has come.
    Call {
        /// Which of the reply's calls, from 0.
        index: usize,
        /// The skill's name, as far as it has come.
        name: &'a str,
        /// More of the arguments.
        arguments: &'a str,
    },
    /// Output that is not for showing, such as the input of a hosted tool.
    Other(&'a str),
    /// The provider's counts so far. They stand if the reply then breaks off.
    Usage(Usage),
}
