//! The middleware that replies in the model's place, with one call for each step.
//!
//! So a run has validation, approval, waiting, crash recovery and replay exactly as an agent has
//! them.

use std::collections::HashMap;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{
    Workflow,
    next::Next,
    progress::{MARK, Progress},
};
use crate::{
    error::{Code, Error, Result},
    hook::{Middleware, ModelCall, NextCall, NextRequest, SkillCall, StepDecision, Turn},
    message::{Note, Output, Part, Response, ToolCall},
    session::Outcome,
    state::SessionKey,
};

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
}

pub(super) fn foreign(workflow: &Workflow) -> Error {
    Error::new(
        Code::InvalidInput,
        format!("the session is not a run of the workflow `{}`", workflow.name),
    )
}

#[async_trait]
impl Middleware for Driver {
    async fn before_step(&self, turn: &Turn) -> Result<StepDecision> {
        let mut progress = self.progress(turn)?;
        let (skill, arguments) = loop {
            progress
                .catch_up(&self.workflow, &**turn.store(), turn.session(), &turn.secrets())
                .await?;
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
                Next::Fail(error) => return Ok(StepDecision::Reject(error)),
                Next::End => {
                    let note = Note::stock("workflow_finished", "The workflow has finished.");
                    return Ok(StepDecision::Conclude { note, outcome: Outcome::Answered });
                }
            }
        };
        let call = ToolCall { id: String::new(), name: skill, arguments };
        let running = Running { ended: turn.cancellation().clone(), progress, call: Some(call) };
        self.turns.lock().insert(turn.session().clone(), running);
        Ok(StepDecision::Proceed)
    }

    /// No model reads a step's result, and the next step needs it whole.
    async fn around_call(
        &self,
        _turn: &Turn,
        mut call: SkillCall,
        next: NextCall<'_>,
    ) -> Result<Output> {
        call.set_verbatim();
        next.run(call).await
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
