//! The chain around a skill call.

use std::{fmt, sync::Arc};

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;

use super::Turn;
use crate::{
    error::{Code, Error, Result},
    hook::Middleware,
    message::{Handle, Output},
    session::Event,
    skill::{Context, DynSkill, Effect, Permissions, outcome_unknown},
    state::State,
};

/// A call on its way to a skill. Its arguments are always valid.
#[derive(Clone)]
pub struct SkillCall {
    handle: Handle,
    skill: DynSkill,
    arguments: Value,
    approval: Option<String>,
    pub(crate) cx: Context,
    trail: Arc<Mutex<Trail>>,
}

/// What became of a call inside the chain.
#[derive(Default)]
pub(super) struct Trail {
    /// The arguments as last edited.
    pub(super) edited: Option<Value>,
    pub(super) waiting: bool,
    /// What a skill with effects itself returned.
    pub(super) returned: Option<Result<Output>>,
    /// The skill has side effects and was interrupted.
    in_doubt: bool,
}

impl SkillCall {
    pub(super) fn new(
        handle: Handle,
        skill: DynSkill,
        arguments: Value,
        cx: Context,
        trail: Arc<Mutex<Trail>>,
    ) -> Self {
        Self { handle, skill, arguments, approval: None, cx, trail }
    }

    /// The handle that the result will have.
    pub fn handle(&self) -> Handle {
        self.handle
    }

    /// The skill that is about to run, whose definition says what it does to the world.
    pub fn skill(&self) -> &DynSkill {
        &self.skill
    }

    /// The skill's name.
    pub fn name(&self) -> &str {
        self.skill.name()
    }

    /// The arguments, after repairs and any edits so far.
    pub fn arguments(&self) -> &Value {
        &self.arguments
    }

    /// Replaces the arguments, if the new ones are valid.
    pub fn set_arguments(&mut self, arguments: Value) -> Result<()> {
        self.arguments = self.skill.schema().check(arguments)?.value;
        self.trail.lock().edited = Some(self.arguments.clone());
        Ok(())
    }

    /// Has a person approve the call. They are asked last, so they see what will really run.
    pub fn require_approval(&mut self, reason: impl Into<String>) {
        self.approval = Some(reason.into());
    }

    /// Why middleware has demanded approval, if any has.
    pub fn approval(&self) -> Option<&str> {
        self.approval.as_deref()
    }

    /// Lowers what this call may do, and with it any agent to which the skill delegates.
    pub fn restrict(&mut self, permissions: Permissions) {
        self.cx.call.permissions = self.permissions().min(permissions);
    }

    /// The most that the call may do, as far as middleware has restricted it.
    pub fn permissions(&self) -> Permissions {
        self.cx.call.permissions
    }

    /// Treats the call as a program's, as a workflow's steps are, and not as a model's.
    ///
    /// Its arguments may hold text that looks like a placeholder. Its output passes through
    /// middleware with any secrets in it, and is scrubbed only as it is logged.
    pub fn set_verbatim(&mut self) {
        self.cx.call.is_verbatim = true;
    }

    /// Whether middleware has [made it verbatim](Self::set_verbatim).
    pub fn is_verbatim(&self) -> bool {
        self.cx.call.is_verbatim
    }

    /// The skill's own reason to have this call approved, if it has one.
    pub async fn concern(&self) -> Result<Option<String>> {
        self.skill.concern(&self.arguments, &self.cx).await
    }

    /// Tells the skill that its [`concern`](Self::concern) has been accepted.
    #[must_use]
    pub fn approved_despite(mut self, concern: Option<String>) -> Self {
        self.cx.call.approved = concern;
        self
    }

    /// Has `run` take the place of the skill's code, for this call. Permissions, approval and the
    /// deadline still apply. This is how middleware serves a skill that needs the [`Turn`].
    pub fn set_handler<F, T>(&mut self, run: impl Fn(Value, Context) -> F + Send + Sync + 'static)
    where
        F: Future<Output = Result<T>> + Send + 'static,
        T: Serialize + 'static,
    {
        self.skill = self.skill.with_handler(run);
    }

    /// The session's state. Writes are committed with the call's result, if that is a success.
    pub fn state(&self) -> &State {
        self.cx.state()
    }

    /// Leaves the call open, and ends the turn as waiting. Return the error that this gives.
    ///
    /// When the turn is resumed, the call goes through the middleware again.
    pub fn wait(&self) -> Error {
        self.trail.lock().waiting = true;
        Error::new("WAITING", format!("call {} is waiting for a person", self.handle))
    }
}

/// The middleware further in, and then the skill. It can be run more than once.
#[derive(Clone, Copy)]
pub struct NextCall<'a> {
    pub(crate) turn: &'a Turn,
    pub(crate) rest: &'a [Arc<dyn Middleware>],
}

impl<'a> NextCall<'a> {
    pub(super) fn new(turn: &'a Turn) -> Self {
        Self { turn, rest: turn.middleware() }
    }

    /// As [`run`](Self::run), but the call fails if it writes to `key` of the state.
    pub async fn run_without_writing(self, call: SkillCall, key: &str) -> Result<Output> {
        let state = call.state().clone();
        let output = self.run(call).await?;
        if state.has_written(key) {
            Err(Error::new(Code::PermissionDenied, format!("the state `{key}` is reserved")))
        } else {
            Ok(output)
        }
    }

    /// Passes `call` on. A call whose outcome is unknown is not run again.
    pub fn run(self, call: SkillCall) -> impl Future<Output = Result<Output>> + Send + 'a {
        match self.rest.split_first() {
            Some((first, rest)) => first.around_call(self.turn, call, Self { rest, ..self }),
            // It is large, and without the box every middleware would have to keep room for it.
            None => Box::pin(self.run_skill(call)),
        }
    }

    /// The end of the chain.
    async fn run_skill(self, call: SkillCall) -> Result<Output> {
        let SkillCall { handle, skill, arguments, cx, trail, .. } = call;
        if self.turn.cancellation().is_cancelled() {
            return Err(Error::cancelled());
        }
        let effect = skill.definition().effect;
        if effect == Effect::ReadOnly {
            return skill.run(arguments, cx).await;
        }
        // It stays set if middleware drops this future, as a timeout of its own would.
        if std::mem::replace(&mut trail.lock().in_doubt, effect == Effect::SideEffects) {
            return Err(outcome_unknown(skill.name(), "was interrupted"));
        }
        let is_sub_agent = skill.definition().is_sub_agent();
        self.turn.append(Event::CallStarted { call: handle, is_sub_agent }).await?;
        // If this turn is a delegate's, its callers have to know of an effect before it can happen.
        self.turn.report_to_callers(true).await?;
        let result = skill.run(arguments, cx).await;
        trail.lock().returned = Some(result.clone());
        trail.lock().in_doubt &= matches!(&result, Err(e) if e.code() == Code::OutcomeUnknown);
        result
    }
}

impl fmt::Debug for SkillCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SkillCall({} {} {})", self.handle, self.name(), self.arguments)
    }
}
