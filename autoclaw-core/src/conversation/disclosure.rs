use serde_json::Value;

use crate::{
    error::Code,
    message::{CALL_SKILL, SEARCH_SKILLS, loose, text},
    session::CallResult,
};

/// Their results are the application's own prompts: its skills, its instructions and its notes.
const ALWAYS_HIDDEN: [&str; 3] = ["recall", "load_skill", SEARCH_SKILLS];

/// How much of a session a person is shown.
///
/// They never see the system prompt, a turn's context or instructions, notes, the state, or the words of
/// a skill's error. By default they see each call with its result, and none of the model's thinking,
/// which often quotes its prompt.
///
/// ```
/// use autoclaw_core::conversation::Disclosure;
///
/// let disclosure = Disclosure::default().reasoning().hide("payroll_*");
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Disclosure {
    pub(crate) reasoning: bool,
    pub(super) delegates: bool,
    hidden: Vec<String>,
}

impl Disclosure {
    /// Shows the model's thinking too.
    pub fn reasoning(self) -> Self {
        Self { reasoning: true, ..self }
    }

    /// Lets the session of a sub-agent be read too. Otherwise it has no turns, since a browser could guess
    /// its id.
    pub fn delegates(self) -> Self {
        Self { delegates: true, ..self }
    }

    /// Shows only that `skill` was called, and not its arguments, its result or what it does as a
    /// sub-agent. A `*` at the end stands for any ending. A call that needs approval still shows its
    /// arguments.
    pub fn hide(mut self, skill: impl Into<String>) -> Self {
        self.hidden.push(skill.into());
        self
    }

    pub(crate) fn shows(&self, skill: &str) -> bool {
        // A model can get the case wrong, or wrap its call in another.
        let is_meant = |hidden: &String| {
            skill == CALL_SKILL || text::fits(&hidden.to_lowercase(), &skill.to_lowercase())
        };
        !ALWAYS_HIDDEN.contains(&skill) && !self.hidden.iter().any(is_meant)
    }

    /// Whether a call may be shown while it is written, before its skill is known for sure.
    pub(crate) fn shows_drafts(&self) -> bool {
        self.hidden.is_empty()
    }

    /// What is shown of the arguments that a model has `written`.
    pub(crate) fn arguments(&self, skill: &str, written: &str) -> Value {
        let read = || {
            let strict = serde_json::from_str(written).ok();
            strict.or_else(|| serde_json::from_str(&loose::whole(written)?).ok())
        };
        let shown = self.shows(skill).then(read).flatten();
        Value::Object(shown.unwrap_or_default())
    }

    pub(crate) fn result(&self, result: &CallResult) -> Result<Value, Code> {
        match &result.result {
            Ok(output) if self.shows(&result.skill) => Ok(output.value().clone()),
            Ok(_) => Ok(Value::Null),
            Err(error) => Err(error.code().clone()),
        }
    }
}
