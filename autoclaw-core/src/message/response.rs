use serde::{Deserialize, Serialize};

use super::{ToolCall, Usage};
use crate::error::{Code, Error};

/// A model's whole reply to one request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Response {
    /// Text, reasoning and calls, in the order in which the model wrote them.
    pub parts: Vec<Part>,
    /// Why the model stopped.
    #[serde(default, skip_serializing_if = "is_default")]
    pub finish: Finish,
    /// The provider's own word for why, if it gave one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub raw_finish: Option<String>,
    /// The provider's token counts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub usage: Usage,
    /// Whether the provider says how much came from its cache, so that 0 means a miss.
    #[serde(default, skip_serializing_if = "is_default")]
    pub counts_cache: bool,
    /// The provider's id for this reply, by which its support and its invoices know it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
}

impl Response {
    /// A complete reply made of `parts`, with no token counts.
    pub fn new(parts: impl IntoIterator<Item = Part>) -> Self {
        Self { parts: parts.into_iter().collect(), ..Self::default() }
    }

    /// Fails if a reply may not have `count` calls.
    pub(crate) fn admit_calls(count: usize) -> crate::Result<()> {
        const MAX_CALLS: usize = 1024;
        match count {
            ..=MAX_CALLS => Ok(()),
            _ => {
                Err(Error::new(Code::BadResponse, format!("the reply has over {MAX_CALLS} calls")))
            }
        }
    }

    /// All text parts, joined.
    pub fn text(&self) -> String {
        self.parts.iter().filter_map(Part::as_text).collect()
    }

    /// All readable reasoning, joined.
    pub fn reasoning(&self) -> String {
        self.parts.iter().filter_map(Part::as_reasoning).map(|r| r.text.as_str()).collect()
    }

    /// The words with which the model declined, if it did.
    pub fn refusal(&self) -> Option<&str> {
        self.parts.iter().find_map(|part| match part {
            Part::Refusal(text) => Some(text.as_str()),
            _ => None,
        })
    }

    /// The calls, in order.
    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.parts.iter().filter_map(Part::as_call)
    }
}

/// One piece of a model's reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Part {
    /// Words for the user.
    Text(String),
    /// The model's thinking.
    Reasoning(Reasoning),
    /// A request to run a skill.
    Call(ToolCall),
    /// The model's explanation of why it declines.
    Refusal(String),
    /// A block that only its provider understands, such as a hosted tool's call, its result or a
    /// citation. It goes back to the model that made it, and to no other.
    Opaque(Seal),
}

impl Part {
    /// The text, if this is text.
    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// The text of an answer or of a refusal.
    pub fn as_words(&self) -> Option<&str> {
        if let Self::Text(text) | Self::Refusal(text) = self { Some(text) } else { None }
    }

    /// The reasoning, if this is reasoning.
    pub fn as_reasoning(&self) -> Option<&Reasoning> {
        if let Self::Reasoning(reasoning) = self { Some(reasoning) } else { None }
    }

    /// Whether it is reasoning or an opaque block, which a history can do without.
    pub fn is_dispensable(&self) -> bool {
        matches!(self, Self::Reasoning(_) | Self::Opaque(_))
    }

    /// The call, if this is one.
    pub fn as_call(&self) -> Option<&ToolCall> {
        if let Self::Call(call) = self { Some(call) } else { None }
    }
}

/// A block of a model's thinking.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reasoning {
    /// The readable part, which may be empty.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub text: String,
    /// What the provider needs in order to take the block back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seal: Option<Seal>,
}

/// A signature, an encrypted block or some other data of a provider's own. It is kept exactly, and
/// goes back only to the model that made it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seal {
    by: String,
    kind: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    data: String,
    /// The length of `data`. It outlives the data in a transcript, so estimates stay the same.
    pub(super) size: u64,
}

impl Seal {
    /// `data` as it came from the model `by` (`PROVIDER/NAME`), in the field or block `kind`.
    pub fn new(by: impl Into<String>, kind: impl Into<String>, data: impl Into<String>) -> Self {
        let data = data.into();
        Self { by: by.into(), kind: kind.into(), size: data.len() as u64, data }
    }

    /// The kind and the data, if `model` made this seal and the data is whole.
    pub fn open(&self, model: &str) -> Option<(&str, &str)> {
        (self.by == model && self.data.len() as u64 == self.size)
            .then_some((&self.kind, &self.data))
    }

    /// The field or the type of block that it came in, such as `web_search_tool_result`.
    pub fn kind(&self) -> &str {
        &self.kind
    }

    /// The data. That of an opaque part is the provider's JSON.
    pub fn data(&self) -> &str {
        &self.data
    }

    pub(crate) fn erase(&mut self) {
        self.data.clear();
    }
}

/// Why a model stopped writing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Finish {
    /// It had finished its answer or its calls.
    #[default]
    Complete,
    /// It reached the output limit or the end of the window.
    CutOff,
    /// It declined, or a content filter stopped it.
    Refused,
    /// The provider says that what the model wrote is unusable, such as a malformed call. An agent
    /// asks again.
    Failed,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
