use serde::{Deserialize, Serialize};

use crate::message::{Prompt, ToolKind, ToolSpec};

/// Which of the logged prompt's tools start each request. The default is all that are not deferred by
/// their own definition.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Offering {
    /// If it is set, every skill but these is deferred.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub only: Option<Vec<String>>,
    /// Tools that follow those, each in the place of any that has its name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<ToolSpec>,
}

impl Offering {
    /// The tools of `logged` that it offers. `None` if that is all of them, as they are.
    pub(super) fn applied_to(&self, logged: &Prompt) -> Option<Prompt> {
        let is_offered = |tool: &&ToolSpec| match tool.kind {
            ToolKind::Hosted => true,
            ToolKind::Deferred => false,
            ToolKind::Function => {
                self.only.as_ref().is_none_or(|names| names.contains(&tool.name))
                    && self.tools.iter().all(|other| other.name != tool.name)
            }
        };
        if self.tools.is_empty() && logged.tools.iter().all(|tool| is_offered(&tool)) {
            return None;
        }
        let tools = logged.tools.iter().filter(is_offered).chain(&self.tools).cloned().collect();
        Some(Prompt { system: logged.system.clone(), tools })
    }
}
