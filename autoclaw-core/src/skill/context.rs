use std::{collections::BTreeMap, fmt, sync::Arc, time::SystemTime};

use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{
    Definition, Effect, Permissions,
    isolate::{Deadline, Paused},
};
use crate::{
    error::{Code, Error, Result},
    human::{Answer, Human, Nobody, Question},
    message::{Handle, json},
    session::Store,
    state::{
        InMemory, SecretString, Secrets, SessionId, SessionKey, State, Tenant, TenantState,
        TenantStore,
    },
};

/// What a running skill can reach. `D` is the dependency that was handed over at registration.
///
/// `Context::default()` belongs to no agent, and suits a unit test.
pub struct Context<D = ()> {
    pub(crate) call: CallScope,
    deps: Arc<D>,
}

#[derive(Clone)]
pub(crate) struct CallScope {
    pub(crate) session: SessionKey,
    pub(crate) handle: Handle,
    pub(crate) state: State,
    pub(crate) tenant_store: Arc<dyn TenantStore>,
    pub(crate) secrets: Arc<Secrets>,
    pub(crate) human: Arc<dyn Human>,
    pub(crate) cancel: CancellationToken,
    pub(crate) clock: Arc<dyn Fn() -> SystemTime + Send + Sync>,
    pub(crate) progress: Arc<dyn Fn(String) + Send + Sync>,
    /// The store that holds the session, if the call is part of a turn.
    pub(crate) store: Option<Arc<dyn Store>>,
    /// How many calls lie between the session and the one that the application opened.
    pub(crate) depth: usize,
    /// What this run of the call has numbered, such as the turns of each delegate.
    pub(crate) counts: Arc<Mutex<BTreeMap<String, usize>>>,
    /// The turn's context. It is an error if that held a secret which is gone.
    pub(crate) context: Result<Option<Arc<Value>>>,
    /// The skill that runs, and its deadline.
    pub(crate) running: Option<(Arc<Definition>, Deadline)>,
    /// The most that the call, and any agent to which it delegates, may do.
    pub(crate) permissions: Permissions,
    /// The skill's own concern about this call, if that has been approved.
    pub(crate) approved: Option<String>,
    /// Whether no model reads the result as it is returned, so that only the log's copy is scrubbed.
    pub(crate) is_verbatim: bool,
}

impl<D> Context<D> {
    /// The skill's dependency.
    pub fn deps(&self) -> &D {
        &self.deps
    }

    /// The session's state. Writes are committed together with this call's result.
    pub fn state(&self) -> &State {
        &self.call.state
    }

    /// The state that all of the tenant's sessions share. For notes on one user, see [`memory`](crate::memory).
    pub fn tenant_state(&self) -> TenantState {
        TenantState::new(self.call.tenant_store.clone(), self.tenant().clone())
    }

    /// What the application gave the turn as its [context](crate::agent::TurnBuilder::context), such
    /// as who is asking. It is an error if there is none, or if it is not a `T`.
    pub fn context<T: DeserializeOwned>(&self) -> Result<T> {
        read_context(self.call.context.clone()?.as_deref())
    }

    /// Whose session this is.
    pub fn tenant(&self) -> &Tenant {
        &self.call.session.tenant
    }

    /// Which session this is.
    pub fn session_id(&self) -> &SessionId {
        &self.call.session.id
    }

    /// This call's number in the session. It stays the same if the call is run again, so together
    /// with the tenant and the session's id it makes an idempotency key.
    pub fn handle(&self) -> Handle {
        self.call.handle
    }

    /// The time of day by the agent's clock, which a golden test holds still.
    pub fn now(&self) -> SystemTime {
        (self.call.clock)()
    }

    /// Fires when the call is over for any reason: a result, the deadline or cancellation.
    ///
    /// The skill's own future is simply dropped. This is for blocking loops and spawned tasks.
    pub fn cancellation(&self) -> &CancellationToken {
        &self.call.cancel
    }

    /// Tells whoever streams the turn how the call is going. The model does not see it.
    pub fn progress(&self, message: impl Into<String>) {
        let mut message = message.into();
        self.call.secrets.scrub(&mut message);
        (self.call.progress)(message);
    }

    /// A secret that the skill declared with `env`.
    pub fn secret(&self, name: &str) -> Result<SecretString> {
        if let Some((skill, _)) = &self.call.running
            && !skill.env.iter().any(|declared| declared == name)
        {
            let message = format!("`{}` does not declare the secret `{name}`", skill.name);
            let hint = format!("Add `env = [\"{name}\"]` to its `#[skill]` attribute.");
            return Err(Error::new(Code::PermissionDenied, message).with_hint(hint));
        }
        let missing = || Error::new(Code::MissingRequirement, format!("`{name}` is not set"));
        self.call.secrets.get(name).cloned().ok_or_else(missing)
    }

    /// Asks the person. The call's deadline stands still until they answer.
    ///
    /// If the answer is to come later, this returns an error. Pass it on with `?`: a read-only or
    /// idempotent skill then runs again once the answer is in, and gets it here.
    pub async fn ask(&self, question: impl Into<Question>) -> Result<Answer> {
        let _paused = self.pause_deadline();
        // Outside a turn that is kept, a sub-agent would start again from nothing.
        let can_wait = self.call.running.as_ref().is_some_and(|(skill, _)| {
            skill.effect != Effect::SideEffects || skill.can_run_again() && self.is_in_a_turn()
        });
        let question = Question { call: self.call.handle, can_wait, ..question.into() };
        let answer = self.call.human.ask(&self.call.session, &question).await?;
        answer.ok_or_else(unanswered)
    }

    /// Stops the call's deadline until the result is dropped.
    pub(crate) fn pause_deadline(&self) -> Option<Paused> {
        self.call.running.as_ref().map(|(_, deadline)| deadline.pause())
    }

    /// How often this run of the call has asked for `what` before. Another run counts from 0 again.
    pub(crate) fn count(&self, what: &str) -> usize {
        let mut counts = self.call.counts.lock();
        let count = counts.entry(what.into()).or_default();
        *count += 1;
        *count - 1
    }

    fn is_in_a_turn(&self) -> bool {
        self.call.store.is_some()
    }

    /// Whether the call has been approved for `reason`, which the skill gave through
    /// [`DynSkill::approval_when`](super::DynSkill::approval_when).
    ///
    /// The world can change while a person decides. So work the reason out again just before
    /// acting, and check it here.
    pub fn is_approved(&self, reason: &str) -> bool {
        self.call.approved.as_deref() == Some(reason)
    }

    /// Replaces the dependency, for calling `execute` directly in a test.
    pub fn with_deps<E>(self, deps: impl Into<Arc<E>>) -> Context<E> {
        Context { call: self.call, deps: deps.into() }
    }

    /// Supplies a secret, for a call outside an agent.
    #[must_use]
    pub fn with_secret(mut self, name: impl Into<String>, value: impl Into<SecretString>) -> Self {
        Arc::make_mut(&mut self.call.secrets).insert(name, value);
        self
    }

    /// Supplies the person to ask, for a call outside an agent.
    #[must_use]
    pub fn with_human(mut self, human: impl Human) -> Self {
        self.call.human = Arc::new(human);
        self
    }

    /// Supplies the turn's context, for a call outside an agent. In a turn it changes nothing.
    #[must_use]
    pub fn with_context(mut self, context: impl Serialize) -> Self {
        if !self.is_in_a_turn() {
            self.call.context = json::canonical(&context).map(|value| Some(Arc::new(value)));
        }
        self
    }

    /// Names the tenant and the session, for a call outside an agent. In a turn it changes nothing.
    #[must_use]
    pub fn with_session(mut self, session: SessionKey) -> Self {
        if !self.is_in_a_turn() {
            self.call.session = session;
        }
        self
    }
}

pub(crate) fn read_context<T: DeserializeOwned>(context: Option<&Value>) -> Result<T> {
    let Some(context) = context else {
        return Err(Error::new(Code::Config, "the turn has no context")
            .with_hint("The application has to give one, with `send(…).context(…)`."));
    };
    // serde's own message can quote a value, and a model reads a skill's errors.
    T::deserialize(context).map_err(|why| {
        let message = format!("the turn's context is not a `{}`", std::any::type_name::<T>());
        Error::new(Code::Config, message).with_source(why)
    })
}

/// The cause of the error with which a call waits for an answer.
#[derive(Debug, thiserror::Error)]
#[error("the question has not been answered")]
pub(crate) struct Unanswered;

pub(crate) fn unanswered() -> Error {
    Error::new(Code::PermissionDenied, Unanswered.to_string()).with_source(Unanswered)
}

impl Context {
    pub(crate) fn new(call: CallScope) -> Self {
        Self { call, deps: Arc::new(()) }
    }
}

impl Default for Context {
    fn default() -> Self {
        Self::new(CallScope {
            session: SessionKey::new(Tenant::default(), "detached"),
            handle: Handle::default(),
            state: State::default(),
            tenant_store: Arc::new(InMemory::default()),
            secrets: Arc::default(),
            human: Arc::new(Nobody),
            cancel: CancellationToken::new(),
            clock: Arc::new(SystemTime::now),
            progress: Arc::new(drop),
            store: None,
            depth: 0,
            counts: Arc::default(),
            context: Ok(None),
            running: None,
            permissions: Permissions::Full,
            approved: None,
            is_verbatim: false,
        })
    }
}

impl<D> Clone for Context<D> {
    fn clone(&self) -> Self {
        Self { call: self.call.clone(), deps: self.deps.clone() }
    }
}

impl<D> fmt::Debug for Context<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context").field("session", &self.call.session).finish_non_exhaustive()
    }
}
