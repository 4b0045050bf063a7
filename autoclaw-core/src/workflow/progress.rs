//! Folds a run's log into how far it has got.

use std::{collections::BTreeMap, sync::OnceLock};

use minijinja::{Value as Jinja, value::Serde};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Failure, Workflow, edits::Edits, template, trail::Trail};
use crate::{
    error::{Code, Error, Result},
    session::{Event, Record},
    state::Secrets,
};

pub(super) const MARK: &str = "workflow";

/// The user's message that starts a run, or takes it up again with changes.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Request {
    pub(super) workflow: String,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub(super) inputs: Map<String, Value>,
    /// If there is a list, every other step is to run again. It can name the step that stopped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) keep: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) now: Option<String>,
}

/// A decision about a step. With the calls and results between them, marks are the whole of a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Mark {
    /// The calls from here on are this step's.
    Begun(String),
    /// These are the items of the step that has begun.
    List(Vec<Value>),
    /// The last result is the step's.
    Done(String),
    /// The last result is that of the step's next item.
    Item(String),
    /// The step's items are all done.
    Collected(String),
    Skipped(String),
    /// The last call is to be made again.
    Again(String),
    /// A person is to be asked about the last failure.
    Asking(String),
    Stopped(String),
    /// It stopped, and the last call's arguments are kept.
    Drafted(String),
}

/// What a step left for later templates.
#[derive(Clone, Default)]
pub(super) struct Finished {
    pub(super) result: Value,
    /// The failures that the run passed over.
    pub(super) failures: Vec<Failure>,
    /// Whether the workflow now would not have done what the step did.
    pub(super) is_edited: bool,
    jinja: Jinja,
}

#[derive(Default)]
pub(super) struct Progress {
    seen: usize,
    /// Every request so far, as one.
    pub(super) request: Request,
    /// Its inputs as templates see them, so that each item of a loop need not read them again.
    inputs: OnceLock<Result<Jinja>>,
    pub(super) finished: BTreeMap<String, Finished>,
    pub(super) current: Current,
    /// How many steps and items have begun. It tells a new call from another try at the last one.
    pub(super) begun: u64,
    /// Whether the last turn ran to the workflow's end.
    pub(super) is_complete: bool,
    /// The names that no template may use, because their values held a secret that is gone.
    pub(super) lost: BTreeMap<String, Error>,
    /// The session holds something else.
    pub(super) is_foreign: bool,
}

/// The step that has begun and not finished.
#[derive(Default)]
pub(super) struct Current {
    pub(super) step: Option<String>,
    /// The results of its items so far, and the failures that were passed over.
    pub(super) items: Vec<Value>,
    failures: Vec<Failure>,
    pub(super) edits: Edits,
    /// Its list, which is worked out once.
    pub(super) list: Option<Vec<Value>>,
    pub(super) attempt: Attempt,
}

/// The tries at one call.
#[derive(Default)]
pub(super) struct Attempt {
    /// The result on which no decision has been made.
    pub(super) undecided: Option<Result<Value>>,
    pub(super) failure: Option<Error>,
    pub(super) arguments: Option<String>,
    /// Whether they held a secret that is gone.
    pub(super) are_arguments_lost: bool,
    pub(super) retries: u32,
    pub(super) is_asking: bool,
    pub(super) stop: Option<Mark>,
    /// Whether the run has been resumed since it stopped.
    pub(super) is_resumed: bool,
}

impl Progress {
    /// Takes in the part of `trail` that it has not seen.
    pub(super) fn catch_up(
        &mut self,
        workflow: &Workflow,
        trail: &Trail,
        secrets: &Secrets,
    ) -> Result<()> {
        let unseen = trail.records.get(self.seen..).unwrap_or_default();
        unseen.iter().try_for_each(|record| self.apply(workflow, record, secrets))
    }

    fn apply(&mut self, workflow: &Workflow, record: &Record, secrets: &Secrets) -> Result<()> {
        self.seen += 1;
        let event = self.restored(record, secrets);
        self.look_for_edits(workflow, &event, secrets);
        let attempt = &mut self.current.attempt;
        match &*event {
            Event::User(input) => self.begin(workflow, &input.text(), record.at),
            Event::Reply(reply) if !attempt.is_asking => {
                attempt.arguments = reply.calls().next().map(|call| call.arguments.clone());
                attempt.stop = None;
            }
            Event::Result(call) => {
                attempt.undecided = Some(call.result.clone().map(|output| output.value))
            }
            // A call that the end of the turn cut off before it did anything has not failed.
            Event::TurnFailed { .. } => {
                attempt
                    .undecided
                    .take_if(|result| result.as_ref().is_err_and(|e| e.code() == Code::Cancelled));
            }
            Event::TurnResumed => attempt.is_resumed = true,
            Event::TurnEnded { .. } => self.is_complete = true,
            Event::Custom { name, data } if name == MARK => self.mark(Mark::deserialize(data)?),
            _ => {}
        }
        Ok(())
    }

    fn begin(&mut self, workflow: &Workflow, text: &str, at: u64) {
        let request = serde_json::from_str::<Request>(text).ok();
        let Some(request) = request.filter(|request| request.workflow == workflow.name) else {
            return self.is_foreign = true;
        };
        if let Some(keep) = request.keep {
            self.finished.retain(|name, _| keep.contains(name));
            if self.current.step.as_ref().is_some_and(|step| keep.contains(step)) {
                self.current.attempt = Attempt::default()
            } else {
                self.current = Current::default()
            }
        }
        let attempt = &mut self.current.attempt;
        // New inputs replace a draft, and a question about the old ones.
        attempt.arguments = None;
        attempt.is_asking = false;
        attempt.is_resumed = true;
        self.is_complete = false;
        self.current.list.take_if(|_| self.current.items.is_empty());
        self.request.inputs.extend(request.inputs);
        self.inputs.take();
        let logged =
            || template::local_time(std::time::UNIX_EPOCH + std::time::Duration::from_millis(at));
        self.request.now = request.now.or(self.request.now.take()).or_else(|| Some(logged()));
    }

    fn mark(&mut self, mark: Mark) {
        let attempt = &mut self.current.attempt;
        let (result, error) = match attempt.undecided.take() {
            Some(Ok(answer)) if attempt.is_asking && answer.get("own").is_some() => {
                (answer["own"].clone(), None)
            }
            Some(_) if attempt.is_asking => (Value::Null, attempt.failure.clone()),
            Some(Ok(result)) => (result, None),
            Some(Err(error)) => (Value::Null, Some(attempt.failure.insert(error).clone())),
            None => (Value::Null, None),
        };
        attempt.is_asking = matches!(mark, Mark::Asking(_));
        match mark {
            Mark::Begun(step) => (self.current.step, self.begun) = (Some(step), self.begun + 1),
            Mark::List(list) => self.current.list = Some(list),
            Mark::Done(step) => {
                self.pass_over(&step, error);
                self.finish(step, result, false);
            }
            Mark::Skipped(step) => self.finish(step, Value::Null, true),
            Mark::Collected(step) => {
                let items = std::mem::take(&mut self.current.items);
                self.finish(step, items.into(), false);
            }
            Mark::Item(step) => {
                self.pass_over(&step, error);
                self.current.items.push(result);
                self.current.attempt = Attempt::default();
                self.begun += 1;
            }
            Mark::Again(_) => (attempt.retries, attempt.failure) = (attempt.retries + 1, None),
            Mark::Asking(_) => {}
            Mark::Stopped(_) | Mark::Drafted(_) => {
                attempt.stop = Some(mark);
                attempt.retries = 0;
                attempt.is_resumed = false;
            }
        }
    }

    /// Notes that the run goes on in spite of `error`, if there is one.
    fn pass_over(&mut self, step: &str, error: Option<Error>) {
        let Some(error) = error else { return };
        let index = self.current.items.len();
        let item = self.current.list.as_ref().and_then(|list| list.get(index)).cloned();
        let index = item.is_some().then_some(index);
        self.current.failures.push(Failure { step: step.into(), index, item, error });
    }

    fn finish(&mut self, step: String, result: Value, skipped: bool) {
        let Current { failures, edits, .. } = std::mem::take(&mut self.current);
        let error = failures.first().map(|failure| &failure.error);
        let mut record =
            json!({"result": result, "error": error, "failures": failures, "skipped": skipped});
        let jinja = Jinja::from(Serde(&record));
        let result = record["result"].take();
        self.finished.insert(step, Finished { result, failures, is_edited: edits.any(), jinja });
    }

    /// The failures that the run has passed over, in the order of its steps.
    pub(super) fn failures(&self, workflow: &Workflow) -> Vec<Failure> {
        let finished = workflow.steps.iter().filter_map(|step| self.finished.get(&step.name));
        finished.flat_map(|step| &step.failures).chain(&self.current.failures).cloned().collect()
    }

    /// What a template can use.
    pub(super) fn names(&self, workflow: &Workflow, item: Option<&Value>) -> Result<Jinja> {
        let steps = self.finished.iter().map(|(name, step)| (name.clone(), step.jinja.clone()));
        let inputs = self.inputs.get_or_init(|| {
            let mut inputs = workflow.read_inputs(self.request.inputs.clone())?;
            for optional in
                workflow.inputs["properties"].as_object().into_iter().flat_map(Map::keys)
            {
                inputs.entry(optional).or_insert(Value::Null);
            }
            Ok(Jinja::from(Serde(inputs)))
        });
        let own = [("inputs", inputs.clone()?), ("now", Jinja::from(Serde(&self.request.now)))];
        let own = own.into_iter().chain(item.map(|item| ("item", Jinja::from(Serde(item)))));
        let own = own.map(|(name, value)| (name.to_owned(), value));
        Ok(steps.chain(own).collect::<BTreeMap<_, _>>().into())
    }
}
