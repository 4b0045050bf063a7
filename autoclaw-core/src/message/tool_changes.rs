use serde::{Deserialize, Serialize};

use super::ToolSpec;

/// The tool through which a model calls those that it has only been told of in a message. A prompt that
/// has it can keep its tools however the skills change.
pub const CALL_SKILL: &str = "call_skill";
/// The skill that finds and loads deferred skills.
pub const SEARCH_SKILLS: &str = "search_skills";

/// What a model is told about its tools along with one message, so that the start of the request can stay
/// as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolChanges {
    /// Tools that it has from here on. The request's prompt lists them too, as
    /// [deferred](super::ToolKind::Deferred).
    pub added: Vec<ToolSpec>,
    /// The new definitions of tools that it had been given.
    pub changed: Vec<ToolSpec>,
    /// The names of tools that are gone.
    pub removed: Vec<String>,
    /// All of that in words, once a request has been fitted to a model that takes it as a system message.
    #[serde(skip)]
    pub(crate) as_system_message: String,
}

impl ToolChanges {
    /// Whether there is nothing to tell.
    pub fn is_empty(&self) -> bool {
        self.added.is_empty()
            && self.changed.is_empty()
            && self.removed.is_empty()
            && self.as_system_message.is_empty()
    }
}
