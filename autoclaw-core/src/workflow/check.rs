//! Finds a workflow's faults before any of it runs.

use serde_json::{Map, Value};

use super::{Step, Workflow, skills, template};
use crate::{
    error::Result,
    folder::{Reading, Remark, RemarkKind},
    message::text,
    skill::{Schema, Skills},
};

/// Names that mean something else in a template.
const TAKEN: [&str; 17] = [
    "inputs", "item", "now", "and", "or", "not", "in", "is", "if", "else", "true", "false", "none",
    "range", "dict", "loop", "self",
];
const STEP_FIELDS: [&str; 4] = ["result", "error", "failures", "skipped"];

impl Workflow {
    /// Unknown skills, bad parameters, forward references and template errors, if it were run with
    /// `skills`.
    pub fn check(&self, skills: &Skills) -> Vec<Remark> {
        let mut checker = Checker { workflow: self, remarks: Vec::new() };
        if let Err(error) = Schema::new(self.inputs.clone()) {
            checker.add(RemarkKind::Invalid, "/inputs", error.message(), "Correct `inputs`.");
        }
        for (index, step) in self.steps.iter().enumerate() {
            let at = format!("/steps/{index}");
            checker.name(index, &at);
            checker.call(step, skills, &at);
            for (key, value) in step.templates() {
                if key != "parameters"
                    && value.as_str().is_some_and(|text| template::whole(text).is_none())
                {
                    let fix = "Write one expression, such as `inputs.mode == 'live'`.";
                    checker.add(
                        RemarkKind::BadTemplate,
                        &format!("{at}/{key}"),
                        format!("this `{key}` would give text"),
                        fix,
                    );
                }
                checker.templates(
                    &value,
                    &format!("{at}/{key}"),
                    index,
                    step.items.is_some() && key != "for_each",
                );
            }
        }
        self.output
            .iter()
            .for_each(|output| checker.templates(output, "/output", self.steps.len(), false));
        checker.remarks
    }

    /// The first fault as an error.
    pub(super) fn checked(&self, skills: &Skills) -> Result<()> {
        let path = self
            .source
            .as_ref()
            .map_or_else(|| self.name.clone().into(), |source| source.0.clone());
        Reading::new(path, Some(()), self.check(skills)).into_result()
    }

    /// `given`, mended and validated, with the defaults.
    pub(super) fn read_inputs(&self, given: Map<String, Value>) -> Result<Map<String, Value>> {
        let checked = Schema::new(self.inputs.clone())?.check(given.into());
        let mut inputs = checked.map_err(|error| error.context("the inputs"))?.value;
        crate::folder::parameters::fill_defaults(&self.inputs, &mut inputs);
        Ok(serde_json::from_value(inputs)?)
    }
}

struct Checker<'a> {
    workflow: &'a Workflow,
    remarks: Vec<Remark>,
}

impl Checker<'_> {
    fn add(
        &mut self,
        kind: RemarkKind,
        at: &str,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) {
        let line = self.workflow.source.as_ref().and_then(|source| source.1.line(at));
        let step = at
            .strip_prefix("/steps/")
            .and_then(|rest| rest.split('/').next()?.parse::<usize>().ok());
        let step = step
            .and_then(|index| self.workflow.steps.get(index))
            .map(|step| format!("step `{}`: ", step.name));
        self.remarks.push(Remark::new(kind, line, step.unwrap_or_default() + &message.into(), fix));
    }

    fn name(&mut self, index: usize, at: &str) {
        let name = &self.workflow.steps[index].name;
        let is_word = name.starts_with(|c: char| !c.is_numeric())
            && name.chars().all(|c| c.is_alphanumeric() || c == '_');
        if !is_word || TAKEN.contains(&name.as_str()) {
            self.add(
                RemarkKind::Invalid,
                at,
                "a template could not use this name",
                if is_word {
                    "Rename it, since templates reserve this word."
                } else {
                    "Give it a `name` of letters, digits and `_`."
                },
            );
        } else if self.workflow.position(name) != Some(index) {
            self.add(RemarkKind::Invalid, at, "an earlier step has this name", "Rename one.");
        }
    }

    fn call(&mut self, step: &Step, skills: &Skills, at: &str) {
        let schema = skills::own_schema(&step.skill)
            .unwrap_or_else(|| Ok(skills.get(&step.skill)?.schema().clone()));
        let error = match schema.map(|schema| schema.check(step.parameters.clone())) {
            Err(error) => {
                let message = format!("there is no skill `{}`", step.skill);
                return self.add(
                    RemarkKind::UnknownSkill,
                    &format!("{at}/skill"),
                    message,
                    error.hint().unwrap_or_default(),
                );
            }
            Ok(Err(error)) => error,
            Ok(Ok(_)) => return,
        };
        let templates = template::each(&step.parameters, "");
        for line in error.message().lines() {
            let (path, what) =
                line.split_once(": ").filter(|_| line.starts_with('/')).unwrap_or(("", line));
            // What a template will give is known only when it runs.
            let unknown_yet =
                templates.iter().any(|(at, _)| at == path || at.starts_with(&format!("{path}/")));
            if !unknown_yet || what.starts_with("unknown field") {
                self.add(
                    RemarkKind::BadParameters,
                    &format!("{at}/parameters{path}"),
                    line,
                    "Correct the step's parameters.",
                );
            }
        }
    }

    /// Checks the templates in `value`, which run after the first `done` steps.
    fn templates(&mut self, value: &Value, at: &str, done: usize, has_item: bool) {
        for (at, text) in template::each(value, at) {
            match template::names(text) {
                Err(error) => {
                    self.add(RemarkKind::BadTemplate, &at, error.message(), "Correct the template.")
                }
                Ok(names) => {
                    for (message, fix) in names
                        .iter()
                        .filter_map(|name| self.reference(name, done, has_item))
                        .collect::<Vec<_>>()
                    {
                        self.add(RemarkKind::BadReference, &at, message, fix);
                    }
                }
            }
        }
    }

    /// What is wrong with using the dotted `name`, and the fix.
    fn reference(&self, name: &str, done: usize, has_item: bool) -> Option<(String, String)> {
        let mut parts = name.split('.');
        let workflow = self.workflow;
        let first = parts.next()?;
        let second = parts.next();
        let inputs =
            || workflow.inputs["properties"].as_object().into_iter().flat_map(|all| all.keys());
        let fix = match (first, workflow.position(first)) {
            ("now", _) => return None,
            ("item", _) if has_item => return None,
            ("inputs", _) if second.is_none_or(|input| inputs().any(|known| known == input)) => {
                return None;
            }
            ("inputs", _) => "Declare it under `inputs`.".into(),
            ("item", _) => "Only a step with `for_each` has an item.".into(),
            (_, Some(index)) if index >= done => {
                return Some((
                    format!("`{first}` has not run yet"),
                    "Move this step after it.".into(),
                ));
            }
            (_, Some(_)) if second.is_none_or(|field| STEP_FIELDS.contains(&field)) => return None,
            (_, Some(_)) => format!("What it gave is `{first}.result`."),
            _ if inputs().any(|known| known == first) => format!("Write `inputs.{first}`."),
            _ => match text::nearest(first, workflow.steps.iter().map(|step| step.name.as_str())) {
                Some(near) => format!("Did you mean `{near}`?"),
                None => "A template can use `inputs`, `now` and the earlier steps.".into(),
            },
        };
        Some((format!("`{name}` stands for nothing"), fix))
    }
}
