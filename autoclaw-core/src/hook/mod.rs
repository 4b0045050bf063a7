//! The points at which middleware joins a turn.
//!
#![cfg_attr(doc, doc = include_str!("../../docs/hooks.md"))]

mod closures;

use std::sync::Arc;

use async_trait::async_trait;

pub use self::closures::{
    OwnedNextCall, OwnedNextRequest, around_call, around_request, before_step, before_stop, permits,
};
pub use crate::{
    engine::{Caller, ModelCall, NextCall, NextRequest, SkillCall, Turn},
    session::{Fold, Folds},
};
use crate::{
    error::{Error, Result},
    message::{Input, Note, Output, Response},
    session::{Ending, Origin, Outcome},
    skill::DynSkill,
};

/// Policy for an agent's turns. Every method has a default that changes nothing.
///
/// One value serves all of an agent's sessions at once. Whatever it has to remember about one
/// belongs in that session's log, where it also survives a restart. A [`Fold`] reads it from there.
///
/// For a single hook, a closure will do: see [`around_call`] and its kin.
#[async_trait]
pub trait Middleware: Send + Sync + 'static {
    /// Adds the folds that this middleware reads with [`Turn::fold`]. It runs when an agent is built.
    fn folds(&self, _folds: &mut Folds) {}

    /// Claims a turn whose sender gave it no origin. The first middleware to claim it decides.
    fn origin(&self, _message: &Input) -> Option<Origin> {
        None
    }

    /// Whether this turn's caller may use `skill`. One that any middleware refuses is never found by a
    /// search or loaded, and a call to it is denied.
    ///
    /// It is asked about `load_skill`, and also about each `SKILL.md` under its own name. It is asked about
    /// every skill before each request, so it has to be quick.
    fn permits(&self, _turn: &Turn, _skill: &DynSkill) -> bool {
        true
    }

    /// The middleware that sub-agents and other delegates of `turn` are to have as well, inside their own.
    ///
    /// Give it for a rule that has to hold at any depth, as budgets and quotas do. What you give is
    /// asked in its turn about the next level.
    fn for_delegate(&self, _turn: &Turn) -> Option<Arc<dyn Middleware>> {
        None
    }

    /// Runs before the latest turn is regenerated or edited. After an error nothing is logged, so the
    /// person keeps the answer that they have.
    async fn before_replacing(&self, _turn: &Turn) -> Result<()> {
        Ok(())
    }

    /// Runs before each step. Notes that earlier middleware added are already in the log.
    async fn before_step(&self, _turn: &Turn) -> Result<StepDecision> {
        Ok(StepDecision::Proceed)
    }

    /// Wraps each request to a model. Change the route or sampling in `call`, watch the stream,
    /// run `next` again to retry, or return an error to fail the turn.
    async fn around_request(
        &self,
        _turn: &Turn,
        call: ModelCall,
        next: NextRequest<'_>,
    ) -> Result<Response> {
        next.run(call).await
    }

    /// Wraps each call whose arguments are valid. Run `next` to allow it, return an error to deny
    /// it, or return another output to replace its result. `call` can edit the arguments and ask
    /// for approval.
    async fn around_call(
        &self,
        _turn: &Turn,
        call: SkillCall,
        next: NextCall<'_>,
    ) -> Result<Output> {
        next.run(call).await
    }

    /// Runs when the model has had its last word. The first middleware to continue decides.
    ///
    /// It does not run after [`StepDecision::Conclude`], which is final.
    async fn before_stop(&self, _turn: &Turn, _ending: &Ending) -> Result<StopDecision> {
        Ok(StopDecision::Stop)
    }
}

/// What [`Middleware::before_step`] decides.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum StepDecision {
    /// Go on.
    Proceed,
    /// Log these messages, then go on.
    Add(Vec<Note>),
    /// Make this step the last: log the note, and let the model answer but not call.
    Conclude {
        /// Tells the model to answer now.
        note: Note,
        /// How the turn ends if it does. If it calls instead, the turn is out of budget.
        outcome: Outcome,
    },
    /// Fail the turn without asking the model.
    Reject(Error),
}

/// What [`Middleware::before_stop`] decides.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum StopDecision {
    /// Let the turn end.
    Stop,
    /// Log this message, and take another step.
    Continue(Note),
}
