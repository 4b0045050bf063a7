//! The middleware that replies in the model's place, with one call for each step.
//!
//! So a run has validation, approval, waiting, crash recovery and replay exactly as an agent has
//! them.

use std::collections::HashMap;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{
    Workflow,
    next::Next,
    progress::{MARK, Progress},
    template,
    trail::Trail,
};
use crate::{
    error::{Code, Error, Result},
    hook::{Folds, Middleware, ModelCall, NextCall, NextRequest, SkillCall, StepDecision, Turn},
    message::{Input, Note, Output, Part, Response, ToolCall, text},
    session::{Origin, Outcome},
    state::SessionKey,
};

/// The cause of the error with which a run stops at a step.
#[derive(Debug, thiserror::Error)]
#[error("the workflow stopped at this step")]
pub(super) struct Stopped;

/// The cause of a step's error, where its script ran to an end.
#[derive(Debug, thiserror::Error)]
#[error("the script exited with status {exit_code}")]
pub(crate) struct ScriptFailed {
    pub(crate) exit_code: i64,
}

pub(super) struct Driver {
    workflow: Workflow,
    turns: Mutex<HashMap<SessionKey, Running>>,
}

struct Running {
    ended: CancellationToken,
    /// How far the turn has read its log.
    progress: Progress,
    /// The call that it is about to make.
    call: Option<ToolCall>,
}

impl Driver {
    pub(super) fn new(workflow: Workflow) -> Self {
        Self { workflow, turns: Mutex::default() }
    }

    fn progress(&self, turn: &Turn) -> Result<Progress> {
        let known = {
            let mut turns = self.turns.lock();
            turns.retain(|_, running| !running.ended.is_cancelled());
            turns.remove(turn.session())
        };
        known.map_or_else(
            || self.workflow.checked(&turn.skills()).map(|()| Progress::default()),
            |known| Ok(known.progress),
        )
    }

    /// Whether a template decides for itself what the present step's exit code means.
    fn looks_at_the_exit_code(&self, turn: &Turn) -> Result<bool> {
        let mut progress = self.progress(turn)?;
        progress.catch_up(&self.workflow, &*turn.fold()?, &turn.secrets())?;
        let result = format!("{}.result", progress.current.step.as_deref().unwrap_or_default());
        let running = Running { ended: turn.cancellation().clone(), progress, call: None };
        self.turns.lock().insert(turn.session().clone(), running);

        let templates = || {
            let steps = self.workflow.steps.iter();
            steps
                .flat_map(|step| step.templates().map(|(_, value)| value))
                .chain(self.workflow.output.clone())
        };
        // A loop over the results names the code apart from the step.
        Ok(templates().any(|value| template::uses(&value, &result))
            && templates().any(|value| value.to_string().contains("exit_code")))
    }
}

/// A model would read the exit code in a script's `result`, but a next step would just go on.
fn script_failure(result: &Value) -> Option<Error> {
    let code = result["exit_code"].as_i64().filter(|code| *code != 0)?;
    let end = |stream: &str| text::ending(result[stream].as_str().unwrap_or_default(), 2000);
    let message =
        format!("the script exited with status {code}: {}\n{}", end("stdout"), end("stderr"));
    let hint = "If that is expected, have a later template look at the result's `exit_code`.";
    Some(
        Error::failed(message.trim_end())
            .with_hint(hint)
            .with_source(ScriptFailed { exit_code: code }),
    )
}

pub(super) fn foreign(workflow: &Workflow) -> Error {
    Error::new(
        Code::InvalidInput,
        format!("the session is not a run of the workflow `{}`", workflow.name),
    )
}

#[async_trait]
impl Middleware for Driver {
    fn folds(&self, folds: &mut Folds) {
        folds.add::<Trail>();
    }

    fn origin(&self, _message: &Input) -> Option<Origin> {
        Some(Origin::Workflow)
    }

    async fn before_step(&self, turn: &Turn) -> Result<StepDecision> {
        let mut progress = self.progress(turn)?;
        let (skill, arguments) = loop {
            progress.catch_up(&self.workflow, &*turn.fold()?, &turn.secrets())?;
            if progress.is_foreign {
                return Err(foreign(&self.workflow));
            }
            match progress.next(&self.workflow) {
                Next::Call { skill, arguments } => break (skill, arguments),
                Next::Mark(mark, wait) => {
                    if !wait.is_zero() {
                        tokio::time::sleep(wait).await;
                    }
                    turn.record(MARK, mark).await?;
                }
                Next::Fail(error) => return Ok(StepDecision::Reject(error.with_source(Stopped))),
                Next::End => {
                    let note = Note::stock("workflow_finished", "The workflow has finished.");
                    return Ok(StepDecision::Conclude { note, outcome: Outcome::Answered });
                }
            }
        };
        let call = ToolCall::new(skill, arguments);
        let running = Running { ended: turn.cancellation().clone(), progress, call: Some(call) };
        self.turns.lock().insert(turn.session().clone(), running);
        Ok(StepDecision::Proceed)
    }

    /// No model reads a step's result, and the next step needs it whole.
    async fn around_call(
        &self,
        turn: &Turn,
        mut call: SkillCall,
        next: NextCall<'_>,
    ) -> Result<Output> {
        call.set_verbatim();
        let is_code = call.name() == "code_execute";
        let output = next.run(call).await?;
        match script_failure(output.value()).filter(|_| is_code) {
            Some(failure) if !self.looks_at_the_exit_code(turn)? => Err(failure),
            _ => Ok(output),
        }
    }

    async fn around_request(
        &self,
        turn: &Turn,
        call: ModelCall,
        next: NextRequest<'_>,
    ) -> Result<Response> {
        if call.aside().is_some() {
            return next.run(call).await;
        }
        let call = self.turns.lock().get_mut(turn.session()).and_then(|known| known.call.take());
        Ok(Response::new([call.map_or_else(|| Part::Text("Finished.".into()), Part::Call)]))
    }
}
