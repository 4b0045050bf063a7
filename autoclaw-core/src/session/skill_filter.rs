use serde::{Deserialize, Serialize};

use crate::message::text;

/// The skills that one turn may use. A `*` at the end of a name stands for any ending.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SkillFilter {
    /// If it is set, no others.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub only: Option<Vec<String>>,
    /// None of these, in the turn or in its sub-agents.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub without: Vec<String>,
}

impl SkillFilter {
    /// Whether it lets every skill through.
    pub fn is_open(&self) -> bool {
        self.only.is_none() && self.without.is_empty()
    }

    pub(crate) fn includes(&self, name: &str) -> bool {
        self.only.as_ref().is_none_or(|only| only.iter().any(|it| text::fits(it, name)))
    }

    pub(crate) fn excludes(&self, name: &str) -> bool {
        self.without.iter().any(|it| text::fits(it, name))
    }
}
