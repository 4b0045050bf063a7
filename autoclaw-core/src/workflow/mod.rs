//! Fixed sequences of skills, which can branch, fail, wait and resume. Needs the `workflow`
//! feature.
//!
#![cfg_attr(doc, doc = include_str!("../../docs/workflows.md"))]

mod check;
mod driver;
mod edits;
mod file;
mod next;
mod progress;
mod run;
mod secrets;
mod skills;
mod step;
mod template;
mod trail;

use std::{path::PathBuf, sync::Arc};

use serde_json::{Value, json};

pub(crate) use self::driver::ScriptFailed;
pub use self::{
    run::{Failure, Report, Run, Status},
    step::{OnFailure, Step},
};
use crate::{
    agent::{AgentBuilder, Extension},
    error::Result,
    policy::{Budget, RepeatGuard},
    yaml::Yaml,
};

/// Steps that run in order. A run is a session: each step is a call, logged as any other is.
#[derive(Clone, Debug)]
#[must_use]
pub struct Workflow {
    name: String,
    description: String,
    inputs: Value,
    steps: Vec<Step>,
    output: Option<Value>,
    /// The file that it was read from, for the lines of its faults.
    source: Option<Arc<(PathBuf, Yaml)>>,
}

impl Workflow {
    /// A workflow with no inputs and no steps yet.
    pub fn new(name: impl Into<String>, description: impl Into<String>) -> Self {
        let inputs = json!({"type": "object", "properties": {}, "additionalProperties": false});
        Self {
            name: name.into(),
            description: description.into(),
            inputs,
            steps: Vec::new(),
            output: None,
            source: None,
        }
    }

    /// Adds an input with this JSON Schema. It is required unless that has a `default`.
    pub fn input(mut self, name: &str, schema: Value) -> Self {
        let earlier = self.inputs["required"].as_array().into_iter().flatten().cloned();
        self.inputs["required"] =
            earlier.chain(schema.get("default").is_none().then(|| name.into())).collect();
        self.inputs["properties"][name] = schema;
        self
    }

    /// Adds a step.
    pub fn step(mut self, step: Step) -> Self {
        self.steps.push(step);
        self
    }

    /// Sets what the workflow returns as a skill. The default is the last step's result.
    pub fn output(self, template: impl Into<Value>) -> Self {
        Self { output: Some(template.into()), ..self }
    }

    /// The name under which its runs are logged, and by which a model calls it as a skill.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether any step runs an agent, and so needs a model.
    pub fn needs_model(&self) -> bool {
        self.steps.iter().any(|step| step.skill == skills::AGENT)
    }

    /// The file that it was read from.
    pub fn path(&self) -> Option<&std::path::Path> {
        self.source.as_ref().map(|source| source.0.as_path())
    }

    fn position(&self, step: &str) -> Option<usize> {
        self.steps.iter().position(|other| other.name == step)
    }
}

/// Makes an agent whose sessions are runs of this workflow, as a golden test needs.
impl Extension for Workflow {
    fn install(self, agent: AgentBuilder) -> Result<AgentBuilder> {
        let own = skills::own(agent.clone().build()?)?;
        // No model reads this history, and the steps are finite.
        let agent =
            agent.budget(Budget::unlimited()).repeat_guard(RepeatGuard::off()).compaction(None);
        Ok(agent.skills(own).outer_middleware(driver::Driver::new(self)))
    }
}
