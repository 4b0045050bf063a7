use serde::Serialize;
use serde_json::{Map, Value};

use super::{
    Step, Workflow, driver,
    progress::{Mark, Progress, Request},
    template,
};
use crate::{
    agent::{Agent, Session, TurnBuilder},
    error::{Code, Error, Result},
    session::PendingCall,
    state::SessionId,
};

/// One run of a [`Workflow`], new or taken up again. [`finish`](Self::finish) drives it.
#[derive(Clone, Debug)]
#[must_use = "call `finish` to run it"]
pub struct Run {
    workflow: Workflow,
    session: Session,
    inputs: Map<String, Value>,
    from: Option<String>,
}

/// Where a run stands. Its values are whole, so they may hold secrets.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use = "the run may not have finished"]
pub struct Report {
    /// The result of each finished step, by its name.
    pub steps: Map<String, Value>,
    /// Each step or item that failed, and that the run went on without.
    pub failures: Vec<Failure>,
    /// Whether there is more to do.
    pub status: Status,
}

/// A failure that a run passed over, by `on_failure: continue` or because a person said so.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Failure {
    /// The step's name.
    pub step: String,
    /// In a loop, the item's place in the step's result, from 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub index: Option<usize>,
    /// In a loop, the item.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub item: Option<Value>,
    /// Why it failed.
    pub error: Error,
}

/// Whether a run has finished, and if not why.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Status {
    /// Every step is done, and this is the workflow's output.
    Finished(Value),
    /// These calls wait for a person. Reply through [`Run::session`].
    Waiting(Vec<PendingCall>),
    /// A step with `save_draft` failed. Finishing the run again makes the very same call.
    Draft {
        /// The step.
        step: String,
        /// What it was called with.
        arguments: Value,
        /// Why it failed.
        error: Error,
    },
    /// It has not started, has failed or was interrupted, or a finished step has been edited.
    Unfinished,
}

impl Workflow {
    /// The run that is kept as session `id`, with the skills, store and person of `agent`.
    pub fn run(&self, agent: &Agent, id: impl Into<SessionId>) -> Result<Run> {
        Ok(self.run_in(agent.to_builder().extend(self.clone()).build()?.open(id)))
    }

    pub(super) fn run_in(&self, session: Session) -> Run {
        Run { workflow: self.clone(), session, inputs: Map::new(), from: None }
    }

    /// The message that starts a run with these inputs, for `golden(…).prompt(…)`.
    pub fn prompt(&self, inputs: Value) -> String {
        let mut request = serde_json::json!({"workflow": self.name, "inputs": inputs});
        request.sort_all_objects();
        request.to_string()
    }
}

impl Run {
    /// Sets an input. A run that is taken up again remembers the others.
    pub fn input(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.inputs.insert(name.into(), value.into());
        self
    }

    /// Runs `step` and all after it again, and keeps the results of those before.
    pub fn from(self, step: impl Into<String>) -> Self {
        Self { from: Some(step.into()), ..self }
    }

    /// The session, through which the run is cancelled, answered or exported.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// Runs the steps that are not finished. A step that fails is an error, unless it saves a
    /// draft.
    pub async fn finish(&self) -> Result<Report> {
        let ran = match self.turn().await? {
            Some(turn) => turn.await.map(drop),
            None => Ok(()),
        };
        self.report_after(ran).await
    }

    /// The report, given how a [`turn`](Self::turn) ended.
    pub async fn report_after(&self, ran: Result<()>) -> Result<Report> {
        let report = self.report().await;
        let is_drafted = |failure: &Error| match report.as_ref().map(|report| &report.status) {
            Ok(Status::Draft { error, .. }) => {
                failure.is_caused_by::<driver::Stopped>() && failure.code() == error.code()
            }
            _ => false,
        };
        match ran {
            Err(failure) if !is_drafted(&failure) => Err(failure),
            _ => report,
        }
    }

    /// What [`finish`](Self::finish) would run, for streaming it. `None` if nothing is left.
    pub async fn turn(&self) -> Result<Option<TurnBuilder>> {
        let workflow = &self.workflow;
        let progress = self.progress().await?;
        let mut all = progress.request.inputs.clone();
        all.extend(self.inputs.clone());
        // The defaults are logged too, so that a later edit of them does not change this run
        // unseen.
        let mut inputs = workflow.read_inputs(all)?;
        let changed: Vec<_> = self
            .inputs
            .keys()
            .filter(|name| progress.request.inputs.get(*name) != inputs.get(*name))
            .collect();
        let keep = self.kept(&progress, &changed)?;

        let view = self.session.view().await?;
        let is_new = progress.request.now.is_none();
        if !is_new && changed.is_empty() && self.from.is_none() {
            if view.is_resumable() {
                return Ok(Some(self.session.resume()));
            } else if progress.unfinished(workflow).is_none() {
                return Ok(None);
            }
        }
        let templates =
            workflow.steps.iter().flat_map(|step| step.templates().map(|(_, value)| value));
        let uses_now =
            templates.chain(workflow.output.clone()).any(|value| template::uses(&value, "now"));
        let now = self.session.agent().now();
        let now = if is_new && uses_now {
            Some(crate::background::unblock(move || Ok(template::local_time(now))).await?)
        } else {
            None
        };
        // Logged again, the placeholder in an input whose secret is gone would pass for its value.
        inputs.retain(|name, _| {
            self.inputs.contains_key(name) || !progress.lost.contains_key(&format!("inputs.{name}"))
        });
        let request = Request { workflow: workflow.name.clone(), inputs, keep, now };
        Ok(Some(self.session.send(crate::message::json::canonical(&request)?.to_string())))
    }

    /// The steps whose work stands, if not all does. None of them may have used an input that has
    /// changed.
    fn kept(&self, progress: &Progress, changed: &[&String]) -> Result<Option<Vec<String>>> {
        let steps = &self.workflow.steps;
        let unknown = |from| Error::new(Code::NotFound, format!("there is no step `{from}`"));
        let from = self
            .from
            .as_ref()
            .map(|from| self.workflow.position(from).ok_or_else(|| unknown(from)))
            .transpose()?;
        let is_under_way = |step: &Step| progress.current.step.as_ref() == Some(&step.name);
        let changed_for = |step: &Step| {
            changed.iter().find(|name| {
                step.templates().any(|(_, value)| template::uses(&value, &format!("inputs.{name}")))
            })
        };
        let earlier = &steps[..from.unwrap_or(steps.len())];
        progress.refuse_edits(earlier)?;
        for step in earlier {
            let is_finished = progress.finished.contains_key(&step.name);
            if from.is_some() && !is_finished {
                return Err(Error::new(
                    Code::InvalidInput,
                    format!("the earlier step `{}` has not finished", step.name),
                ));
            }
            if let Some(name) = changed_for(step)
                .filter(|_| is_finished || is_under_way(step) && !progress.current.items.is_empty())
            {
                let message = format!(
                    "step `{}` has run with another value of the input `{name}`",
                    step.name
                );
                return Err(Error::new(Code::InvalidInput, message)
                    .with_hint(format!("Resume from `{}`, or start a new run.", step.name)));
            }
        }
        // A loop that stopped part way goes on with the item that stopped it.
        let stopped = from
            .map(|from| &steps[from])
            .filter(|step| is_under_way(step) && changed_for(step).is_none());
        Ok(from.map(|_| earlier.iter().chain(stopped).map(|step| step.name.clone()).collect()))
    }

    /// Where the run stands now.
    pub async fn report(&self) -> Result<Report> {
        let workflow = &self.workflow;
        let progress = self.progress().await?;
        let view = self.session.view().await?;
        let result =
            |name: &String| Some((name.clone(), progress.finished.get(name)?.result.clone()));
        let steps: Map<_, _> =
            workflow.steps.iter().filter_map(|step| result(&step.name)).collect();
        let waiting = Vec::from_iter(view.waiting().cloned());
        let attempt = &progress.current.attempt;
        let status = match (&attempt.stop, &attempt.arguments, &attempt.failure) {
            _ if !waiting.is_empty() => Status::Waiting(waiting),
            _ if progress.refuse_edits(&workflow.steps).is_err() => Status::Unfinished,
            _ if progress.is_complete && progress.unfinished(workflow).is_none() => {
                let last = workflow.steps.last().map(|last| format!("{{{{ {} }}}}", last.name));
                progress.refuse_lost(&workflow.output.clone().unwrap_or(last.into()))?;
                Status::Finished(match &workflow.output {
                    Some(output) => template::render(output, &progress.names(workflow, None)?)?,
                    None => workflow
                        .steps
                        .last()
                        .and_then(|last| steps.get(&last.name))
                        .cloned()
                        .unwrap_or_default(),
                })
            }
            (Some(Mark::Drafted(step)), Some(arguments), Some(error))
                if error.code() != Code::OutcomeUnknown =>
            {
                Status::Draft {
                    step: step.clone(),
                    arguments: arguments.parse()?,
                    error: error.clone(),
                }
            }
            _ => Status::Unfinished,
        };
        Ok(Report { steps, failures: progress.failures(workflow), status })
    }

    async fn progress(&self) -> Result<Progress> {
        let mut progress = Progress::default();
        let secrets = self.session.agent().secrets_with_sources().await;
        let trail = self.session.view().await?.fold().unwrap_or_default();
        progress.catch_up(&self.workflow, &trail, &secrets)?;
        if progress.is_foreign { Err(driver::foreign(&self.workflow)) } else { Ok(progress) }
    }
}
