use std::time::Duration;

use crate::{
    error::{Code, Error, Result},
    message::{Blob, text},
    search::spaced,
    state::Permissions,
};

const MAX_NAME_BYTES: usize = 64;

/// A skill's name and rules: everything about it but its schema and its code.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Definition {
    /// What the model calls: 1 to 64 ASCII letters, digits, `_` or `-`, starting with a letter or
    /// `_`.
    pub name: String,
    /// What the skill does, and when to use it.
    pub description: String,
    /// What running it does to the world.
    pub effect: Effect,
    /// Whether a person has to approve each call.
    pub approval: bool,
    /// Whether an approval holds for one call only, even if the person gives it for the session.
    pub approval_each_time: bool,
    /// Whether a golden test takes its results from the recording even though it is read-only.
    pub stub_in_replay: bool,
    /// Whether it is left out of requests until it is loaded, however few skills there are.
    pub deferred: bool,
    /// Whether the SDK wrote it.
    pub(crate) stock: bool,
    /// Whether it only hands its task to another agent.
    pub(crate) delegates: bool,
    /// If so, the names of that agent's skills at any depth. `*` stands for those that are not yet known.
    pub(crate) reaches: Vec<String>,
    /// The name without the arguments of its type, if that is generic.
    pub(crate) family: Option<String>,
    /// How long a call may take. Time spent waiting for a person does not count.
    pub timeout: Duration,
    /// Programs that must be on `PATH`.
    pub requires: Vec<String>,
    /// The secrets that the skill may read, each from the agent or else from the environment.
    pub env: Vec<String>,
    /// Sample arguments as JSON, which the model sees after the description.
    pub examples: Vec<String>,
}

/// What running a skill does to the world. It decides how calls are ordered, mended and repeated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Effect {
    /// It changes nothing but the session's state. Such calls run side by side.
    ReadOnly,
    /// Running it twice does the same as running it once.
    Idempotent,
    /// Anything else. It never runs twice for one call.
    #[default]
    SideEffects,
}

impl Definition {
    /// A skill with side effects, no approval and a timeout of 60 seconds.
    pub fn new(name: impl Into<String>, description: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            effect: Effect::default(),
            approval: false,
            approval_each_time: false,
            stub_in_replay: false,
            deferred: false,
            stock: false,
            delegates: false,
            reaches: Vec::new(),
            family: None,
            timeout: Duration::from_secs(60),
            requires: Vec::new(),
            env: Vec::new(),
            examples: Vec::new(),
        }
    }

    /// Marks the skill [`Effect::ReadOnly`].
    #[must_use]
    pub fn read_only(self) -> Self {
        Self { effect: Effect::ReadOnly, ..self }
    }

    /// Marks the skill [`Effect::Idempotent`].
    #[must_use]
    pub fn idempotent(self) -> Self {
        Self { effect: Effect::Idempotent, ..self }
    }

    /// Makes each call wait for a person's approval.
    #[must_use]
    pub fn approval(self) -> Self {
        Self { approval: true, ..self }
    }

    /// Keeps the skill out of requests until it is loaded.
    #[must_use]
    pub fn deferred(self) -> Self {
        Self { deferred: true, ..self }
    }

    /// Marks one of the SDK's own skills. It is public for the derive.
    #[doc(hidden)]
    #[must_use]
    pub fn stock(self) -> Self {
        Self { stock: true, ..self }
    }

    /// Adds an argument of a generic type to the name, so that `Create<Ticket>` is `create_ticket`. It is
    /// public for the derive.
    #[doc(hidden)]
    #[must_use]
    pub fn instance(mut self, argument: &str) -> Self {
        self.family.get_or_insert_with(|| self.name.clone());
        let paths = argument.split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != ':');
        for path in paths.filter(|path| !path.is_empty()) {
            let unqualified = path.rsplit(':').next().unwrap_or(path);
            self.name += &format!("_{}", spaced(unqualified).replace(' ', "_").to_lowercase());
        }
        if self.name.len() > MAX_NAME_BYTES {
            let hash = Blob::new(self.name.clone());
            self.name = format!("{}_{}", text::head(&self.name, 55), &hash.id().as_str()[..8]);
        }
        self
    }

    /// Whether the SDK wrote it.
    pub fn is_stock(&self) -> bool {
        self.stock
    }

    /// Whether it is a [sub-agent](crate::Agent::as_skill). All its effects are then those of calls that
    /// are checked and logged one by one.
    pub fn is_sub_agent(&self) -> bool {
        self.delegates
    }

    /// Whether it may run where nothing may be changed. A sub-agent may, and is then held to that.
    pub fn may_run_read_only(&self) -> bool {
        self.effect == Effect::ReadOnly || self.delegates
    }

    /// Whether a call that was cut off, or that waits for a person, can be run again.
    pub(crate) fn can_run_again(&self) -> bool {
        self.effect != Effect::SideEffects || self.delegates
    }

    /// Sets the deadline of each call.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Adds a program that must be on `PATH`.
    #[must_use]
    pub fn requires(mut self, program: impl Into<String>) -> Self {
        self.requires.push(program.into());
        self
    }

    /// Adds a secret that the skill may read.
    #[must_use]
    pub fn env(mut self, name: impl Into<String>) -> Self {
        self.env.push(name.into());
        self
    }

    /// Adds sample arguments, as JSON.
    #[must_use]
    pub fn example(mut self, json: impl Into<String>) -> Self {
        self.examples.push(json.into());
        self
    }

    /// Whether a person has to approve each call under `permissions`. It is an error if the skill
    /// may not run at all.
    pub fn needs_approval(&self, permissions: Permissions) -> Result<bool> {
        if permissions == Permissions::ReadOnly && !self.may_run_read_only() {
            let message = format!("`{}` is not read-only, and this session is", self.name);
            return Err(Error::new(Code::PermissionDenied, message));
        }
        Ok(self.approval && permissions != Permissions::Full)
    }

    /// Whether every provider accepts the name.
    pub fn has_legal_name(&self) -> bool {
        self.name.len() <= MAX_NAME_BYTES
            && self.name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && self.name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
    }
}
