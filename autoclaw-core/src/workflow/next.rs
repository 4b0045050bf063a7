//! Decides what a run does next, from its progress alone.

use std::time::Duration;

use minijinja::{Value as Jinja, value::Serde};
use serde_json::{Value, json};

use super::{
    OnFailure, Step, Workflow,
    progress::{Mark, Progress},
    skills::{AGENT, RECOVER},
    step::braced,
    template,
};
use crate::backoff::Backoff;
use crate::error::{Code, Error, Result};

const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(60);

const MAX_ITEMS: usize = 10_000;

pub(super) enum Next {
    /// Log this after a wait, and decide again.
    Mark(Mark, Duration),
    Call {
        skill: String,
        arguments: String,
    },
    Fail(Error),
    End,
}

fn mark(mark: fn(String) -> Mark, step: &Step) -> Next {
    Next::Mark(mark(step.name.clone()), Duration::ZERO)
}

impl Progress {
    pub(super) fn unfinished<'a>(&self, workflow: &'a Workflow) -> Option<&'a Step> {
        workflow.steps.iter().find(|step| !self.finished.contains_key(&step.name))
    }

    pub(super) fn next(&self, workflow: &Workflow) -> Next {
        let begun = self
            .current
            .step
            .as_ref()
            .and_then(|name| workflow.steps.get(workflow.position(name)?));
        if let (Some(step), Some(result)) = (begun, &self.current.attempt.undecided) {
            return self.judge(step, result);
        }
        if let Err(edited) = self.refuse_edits(&workflow.steps) {
            return Next::Fail(edited);
        }
        let Some(step) = self.unfinished(workflow) else { return Next::End };
        let next = self.in_order(workflow, step).and_then(|()| self.within(workflow, step));
        next.unwrap_or_else(|error| Next::Fail(error.context(format_args!("step `{}`", step.name))))
    }

    /// Refuses to go on if the workflow has been edited so that a later step has run before `step`.
    fn in_order(&self, workflow: &Workflow, step: &Step) -> Result<()> {
        let later = workflow
            .steps
            .iter()
            .skip_while(|other| other.name != step.name)
            .map(|other| &other.name);
        let mut ran =
            later.filter(|name| self.finished.contains_key(*name)).chain(&self.current.step);
        ran.find(|name| **name != step.name).map_or(Ok(()), |name| {
            Err(Error::new(
                Code::Config,
                format!("the workflow has changed, and `{name}` was run without this step"),
            )
            .with_hint(format!(
                "Resume from `{}`, which runs the later steps again, or start a new run.",
                step.name
            )))
        })
    }

    fn within(&self, workflow: &Workflow, step: &Step) -> Result<Next> {
        let attempt = &self.current.attempt;
        match (&attempt.stop, &attempt.failure, &attempt.arguments) {
            (None, Some(error), _) if attempt.is_asking => {
                let arguments = json!({"error": error.message(), "step": step.name}).to_string();
                return Ok(Next::Call { skill: RECOVER.into(), arguments });
            }
            (Some(_), Some(error), _) if error.code() == Code::OutcomeUnknown => {
                let hint = format!(
                    "Check whether it happened. To run it again, resume from `{}`.",
                    step.name
                );
                return Err(error.clone().with_hint(hint));
            }
            (Some(_), Some(error), _) if !attempt.is_resumed => return Err(error.clone()),
            (Some(Mark::Drafted(_)), _, Some(arguments)) if !attempt.are_arguments_lost => {
                return Ok(Next::Call { skill: step.skill.clone(), arguments: arguments.clone() });
            }
            _ => {}
        }
        for (_, template) in step.templates().filter(|_| !self.lost.is_empty()) {
            self.refuse_lost(&template)?;
        }
        if self.current.list.is_none() && !self.starts(workflow, step)? {
            return Ok(mark(Mark::Skipped, step));
        }
        if self.current.step.is_none() {
            return Ok(mark(Mark::Begun, step));
        }
        if step.items.is_some() && self.current.list.is_none() {
            return Ok(Next::Mark(Mark::List(self.items(workflow, step)?), Duration::ZERO));
        }
        self.call(workflow, step)
    }

    /// Whether `step` is to run, rather than to be skipped.
    pub(super) fn starts(&self, workflow: &Workflow, step: &Step) -> Result<bool> {
        Ok(step.picks_items() || self.holds(workflow, step, None)?)
    }

    /// The items for which `step` is to run.
    pub(super) fn items(&self, workflow: &Workflow, step: &Step) -> Result<Vec<Value>> {
        let all = self.list(workflow, step.items.as_ref().unwrap_or(&Value::Null))?;
        if !step.picks_items() {
            return Ok(all);
        }
        let mut picked = Vec::new();
        for item in all {
            if self.holds(workflow, step, Some(&item))? {
                picked.push(item);
            }
        }
        Ok(picked)
    }

    /// The next call of `step`, which has begun, or the end of its loop.
    pub(super) fn call(&self, workflow: &Workflow, step: &Step) -> Result<Next> {
        let item = self.current.list.as_ref().map(|list| list.get(self.current.items.len()));
        if item == Some(None) {
            return Ok(mark(Mark::Collected, step));
        }
        let mut arguments =
            template::render(&step.parameters, &self.names(workflow, item.flatten())?)?;
        if let (AGENT, Some(arguments)) = (step.skill.as_str(), arguments.as_object_mut()) {
            arguments.insert("number".into(), self.begun.into());
        }
        Ok(Next::Call {
            skill: step.skill.clone(),
            arguments: crate::message::json::sorted(arguments)?.to_string(),
        })
    }

    fn judge(&self, step: &Step, result: &Result<Value>) -> Next {
        let attempt = &self.current.attempt;
        let done = if step.items.is_some() { Mark::Item } else { Mark::Done };
        match (result, step.on_failure) {
            (Ok(answer), _) if attempt.is_asking && answer == "retry" => mark(Mark::Again, step),
            (Ok(answer), _) if attempt.is_asking && answer == "stop" => mark(Mark::Stopped, step),
            (Err(_), _) if attempt.is_asking => mark(Mark::Stopped, step),
            (Ok(_), _) | (Err(_), OnFailure::Continue) => mark(done, step),
            (Err(error), OnFailure::Retry)
                if error.is_retryable() && attempt.retries < step.retries =>
            {
                let backoff = Backoff::new(FIRST_WAIT, LONGEST_WAIT).wait(attempt.retries + 1);
                let wait = error.retry_after().unwrap_or(backoff).min(LONGEST_WAIT);
                Next::Mark(Mark::Again(step.name.clone()), wait)
            }
            (Err(_), OnFailure::AskUser) => mark(Mark::Asking, step),
            (Err(_), OnFailure::SaveDraft) => mark(Mark::Drafted, step),
            (Err(_), OnFailure::Fail | OnFailure::Retry) => mark(Mark::Stopped, step),
        }
    }

    fn holds(&self, workflow: &Workflow, step: &Step, item: Option<&Value>) -> Result<bool> {
        let Some(condition) = &step.condition else { return Ok(true) };
        match template::render(&braced(condition), &self.names(workflow, item)?)? {
            // As text it would be true, which nobody means.
            Value::String(text) if text.trim().eq_ignore_ascii_case("false") => Ok(false),
            value => Ok(Jinja::from(Serde(value)).is_true()),
        }
    }

    fn list(&self, workflow: &Workflow, items: &Value) -> Result<Vec<Value>> {
        match template::render(&braced(items), &self.names(workflow, None)?)? {
            Value::Array(list) if list.len() <= MAX_ITEMS => Ok(list),
            _ => Err(Error::new(
                Code::InvalidInput,
                format!("`for_each` needs a list of at most {MAX_ITEMS} items"),
            )
            .with_hint("The `lines` filter makes a list of a text.")),
        }
    }
}
