use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    skills::{AGENT, ASK},
    template,
};

/// One step of a [`Workflow`](super::Workflow). Every text in it but its name and skill is a
/// template.
#[derive(Clone, Debug)]
#[must_use]
pub struct Step {
    pub(super) name: String,
    pub(super) skill: String,
    pub(super) parameters: Value,
    pub(super) condition: Option<Value>,
    pub(super) items: Option<Value>,
    pub(super) on_failure: OnFailure,
    pub(super) retries: u32,
}

/// What a run does when a step fails.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OnFailure {
    /// Stop with the error. The run can be resumed at this step.
    #[default]
    Fail,
    /// Go on. The step's `result` is none, its `error` is set, and the report lists it.
    Continue,
    /// Try again after a wait if the error is retryable, and otherwise fail.
    Retry,
    /// Ask a person whether to retry, skip or stop, or for the result itself.
    AskUser,
    /// Stop, and keep the step's arguments exactly as they were for when the run is resumed.
    SaveDraft,
}

impl Step {
    /// Calls `skill` with `parameters`.
    pub fn skill(name: impl Into<String>, skill: impl Into<String>, parameters: Value) -> Self {
        let name = name.into();
        let skill = skill.into();
        let on_failure = OnFailure::default();
        Self { name, skill, parameters, condition: None, items: None, on_failure, retries: 3 }
    }

    /// Asks a person. `options` is a list, a template that gives one, or null. The result is their
    /// text.
    pub fn ask(name: impl Into<String>, question: &str, options: Value) -> Self {
        Self::skill(name, ASK, json!({"question": question, "options": options}))
    }

    /// Runs a turn of the agent in a fresh session. The result is its answer.
    pub fn agent(name: impl Into<String>, prompt: &str) -> Self {
        Self::skill(name, AGENT, json!({"prompt": prompt}))
    }

    /// Runs the step only if `expression` is true. If that uses `item`, it picks among the items.
    pub fn when(self, expression: &str) -> Self {
        Self { condition: Some(expression.into()), ..self }
    }

    /// Runs the step once for each `item` of the list that `expression` gives. The result is a
    /// list.
    pub fn for_each(self, expression: impl Into<Value>) -> Self {
        Self { items: Some(expression.into()), ..self }
    }

    /// Sets what happens if the step fails.
    pub fn on_failure(self, on_failure: OnFailure) -> Self {
        Self { on_failure, ..self }
    }

    /// Sets how often [`OnFailure::Retry`] tries again. The default is 3.
    pub fn retries(self, retries: u32) -> Self {
        Self { retries, ..self }
    }

    /// Whether its condition is about each item, and not about the step as a whole.
    pub(super) fn picks_items(&self) -> bool {
        self.condition.as_ref().is_some_and(|condition| template::uses(&braced(condition), "item"))
    }

    /// Its `if` and `for_each` as templates, and its parameters, each with its key in a file.
    pub(super) fn templates(&self) -> impl Iterator<Item = (&'static str, Value)> {
        let expressions = [("if", &self.condition), ("for_each", &self.items)];
        let expressions =
            expressions.into_iter().filter_map(|(key, given)| Some((key, braced(given.as_ref()?))));
        expressions.chain([("parameters", self.parameters.clone())])
    }
}

/// An `if` or `for_each` can be written without its braces.
pub(super) fn braced(expression: &Value) -> Value {
    match expression.as_str() {
        Some(bare) if !bare.contains("{{") => format!("{{{{ {bare} }}}}").into(),
        _ => expression.clone(),
    }
}
