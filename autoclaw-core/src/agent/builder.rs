use std::{
    fmt,
    sync::Arc,
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Agent, Session};
use crate::{
    compaction::{Compaction, Policies},
    engine::Observer,
    error::{Error, Result},
    hook::Middleware,
    human::{Human, Nobody},
    message::{HostedTool, ToolSpec, json},
    policy::{Approvals, Budget, Deferral, Permissions, RepeatGuard, Retry},
    provider::Model,
    search::{Embedder, Ranker},
    session::{Clock, MemoryStore, Record, Store},
    skill::{DynSkill, Execute, Filtered, SkillSource, Skills},
    state::{SecretString, Secrets, SessionKey, Tenant},
};

/// Describes an [`Agent`]. Mistakes are reported by [`build`](Self::build).
#[derive(Clone)]
#[must_use = "call `build` to get the agent"]
pub struct AgentBuilder {
    pub(super) model: Model,
    pub(super) fallbacks: Vec<Model>,
    pub(super) system: String,
    pub(super) skills: Skills,
    pub(super) hosted_tools: Vec<ToolSpec>,
    pub(crate) sources: Vec<Arc<dyn SkillSource>>,
    pub(super) registrars: Vec<Registrar>,
    pub(super) middleware: Vec<Arc<dyn Middleware>>,
    pub(super) observers: Vec<Observer>,
    pub(super) store: Arc<dyn Store>,
    pub(super) human: Arc<dyn Human>,
    pub(super) secrets: Secrets,
    pub(super) clock: Clock,
    pub(super) tenant: Tenant,
    pub(super) per_tenant: Option<PerTenant>,
    /// The agent for all tenants, if this one is for a single tenant.
    pub(super) base: Option<Agent>,
    pub(super) approvals: Approvals,
    pub(super) retry: Retry,
    pub(super) budget: Budget,
    pub(super) repeat_guard: RepeatGuard,
    pub(super) compaction: Option<Compaction>,
    pub(super) deferral: Deferral,
    pub(super) ranker: Ranker,
    pub(super) trace_content: bool,
    pub(super) fault: Option<Error>,
}

/// Skills and middleware that belong together, such as a goal, plan mode or background jobs.
pub trait Extension {
    /// Adds them to `agent`.
    fn install(self, agent: AgentBuilder) -> Result<AgentBuilder>;
}

type PerTenant = Arc<dyn Fn(&Tenant, AgentBuilder) -> AgentBuilder + Send + Sync>;

type Registrar = Arc<dyn Fn(&Session) -> Box<dyn Send + Sync> + Send + Sync>;

/// The settings that decide which requests are made, as a transcript's header keeps them.
#[derive(Serialize, Deserialize)]
struct Pinned {
    budget: Budget,
    compaction: Option<Policies>,
    #[serde(default)]
    permissions: Permissions,
    repeat_guard: RepeatGuard,
}

impl AgentBuilder {
    pub(super) fn new(model: Model) -> Self {
        Self {
            model,
            fallbacks: Vec::new(),
            system: String::new(),
            skills: Skills::new(),
            hosted_tools: Vec::new(),
            sources: Vec::new(),
            registrars: Vec::new(),
            middleware: Vec::new(),
            observers: Vec::new(),
            store: Arc::new(MemoryStore::new()),
            human: Arc::new(Nobody),
            secrets: Secrets::default(),
            clock: Arc::new(SystemTime::now),
            tenant: Tenant::default(),
            per_tenant: None,
            base: None,
            approvals: Approvals::default(),
            retry: Retry::default(),
            budget: Budget::default(),
            repeat_guard: RepeatGuard::default(),
            compaction: Some(Compaction::default()),
            deferral: Deferral::default(),
            ranker: Ranker::default(),
            trace_content: false,
            fault: None,
        }
    }

    /// Replaces the model.
    pub fn model(mut self, model: impl Into<Model>) -> Self {
        // The old model's key is still a secret.
        self.model.add_keys(&mut self.secrets);
        Self { model: model.into(), ..self }
    }

    /// Adds a model to try when those before it cannot serve, after their retries. Each use is
    /// logged.
    ///
    /// If the agent's model is [local-only](Model::local_only), the same rule applies to this one.
    pub fn fallback(mut self, model: impl Into<Model>) -> Self {
        self.fallbacks.push(model.into());
        self
    }

    /// Sets the system prompt. Keep what varies, such as the time, out of it and in a note, so that
    /// the server's cache stays valid.
    pub fn system(self, prompt: impl Into<String>) -> Self {
        Self { system: prompt.into(), ..self }
    }

    /// Adds the derived skill `S`.
    pub fn skill<S: Execute>(self) -> Self {
        Self { skills: self.skills.skill::<S>(), ..self }
    }

    /// Adds the derived skill `S`, with its dependency.
    pub fn skill_with<S: Execute<D>, D: Send + Sync + 'static>(self, deps: D) -> Self {
        Self { skills: self.skills.skill_with::<S, D>(deps), ..self }
    }

    /// Adds a [`Skills`] set, or one [`DynSkill`].
    pub fn skills(self, skills: impl Into<Skills>) -> Self {
        Self { skills: self.skills.with(skills), ..self }
    }

    /// Adds skills that can change from step to step, such as the tools of MCP servers.
    pub fn source(mut self, source: impl SkillSource) -> Self {
        self.sources.push(Arc::new(source));
        self
    }

    /// Lets the model use its provider's web search or code execution, on Anthropic, Responses and
    /// Gemini. What it cites is in [`Reply::citations`](super::Reply::citations).
    ///
    /// The provider runs it, so it passes no middleware and no approval.
    pub fn hosted(mut self, tool: HostedTool) -> Self {
        self.hosted_tools.push(tool.into());
        self
    }

    /// Adds any other tool that the provider runs. `definition` goes into each request's tools as it is, so it
    /// has to suit every model of this agent.
    ///
    /// Its calls and results come back as [opaque parts](crate::message::Part::Opaque), and pass no
    /// middleware and no approval.
    pub fn hosted_tool(mut self, name: impl Into<String>, mut definition: Value) -> Self {
        definition.sort_all_objects();
        self.hosted_tools.push(ToolSpec::hosted(name, definition));
        self
    }

    /// Calls `register` as each turn starts, and drops what it returns as the turn ends.
    pub(crate) fn during_turns<G: Send + Sync + 'static>(
        mut self,
        register: impl Fn(&Session) -> G + Send + Sync + 'static,
    ) -> Self {
        self.registrars.push(Arc::new(move |session| Box::new(register(session))));
        self
    }

    /// Replaces each skill so far with what `change` makes of it.
    pub fn map_skills(mut self, change: impl FnMut(DynSkill) -> DynSkill) -> Self {
        // A variable is still a secret if the changed skill no longer declares it.
        for skill in self.skills.iter() {
            skill.add_secrets(&mut self.secrets);
        }
        Self { skills: self.skills.map(change), ..self }
    }

    /// Drops the skills so far that `keep` does not want. It also holds for whatever the sources so
    /// far come to offer, such as the tools of MCP servers.
    pub fn retain_skills(
        mut self,
        keep: impl Fn(&DynSkill) -> bool + Send + Sync + 'static,
    ) -> Self {
        self = self.map_skills(|skill| skill);
        self.skills.retain(&keep);
        let keep = Arc::new(keep);
        for source in &mut self.sources {
            *source = Arc::new(Filtered::new(source.clone(), keep.clone()));
        }
        self
    }

    /// Adds an extension.
    pub fn extend(self, extension: impl Extension) -> Self {
        extension.install(self.clone()).unwrap_or_else(|error| Self { fault: Some(error), ..self })
    }

    /// Adds middleware. It runs inside what was added before, and outside the stock middleware.
    pub fn middleware(mut self, middleware: impl Middleware) -> Self {
        self.middleware.push(Arc::new(middleware));
        self
    }

    /// Adds middleware outside all that was added before.
    pub fn outer_middleware(mut self, middleware: impl Middleware) -> Self {
        self.middleware.insert(0, Arc::new(middleware));
        self
    }

    /// Calls `observer` with each event of every session, in order, on a thread of its own.
    ///
    /// It may block or panic without harming a turn. If it falls 65,536 events behind, it misses
    /// some.
    pub fn observe(mut self, observer: impl FnMut(&SessionKey, &Record) + Send + 'static) -> Self {
        match Observer::spawn(observer) {
            Ok(observer) => self.observers.push(observer),
            Err(error) => self.fault = Some(error.context("the observer's thread did not start")),
        }
        self
    }

    /// Keeps sessions in `store`. By default they are in memory until they are deleted.
    pub fn store(self, store: impl Store) -> Self {
        self.shared_store(Arc::new(store))
    }

    /// As [`store`](Self::store), for one that was chosen at run time.
    pub fn shared_store(self, store: Arc<dyn Store>) -> Self {
        Self { store, ..self }
    }

    /// Gives each tenant skills, secrets, quotas or a model of its own, in [`Agent::for_tenant`].
    ///
    /// It is applied after every other setting, and after any that was given before it.
    pub fn per_tenant(self, adapt: impl Fn(&Tenant, Self) -> Self + Send + Sync + 'static) -> Self {
        let earlier = self.per_tenant.clone();
        let both = move |tenant: &Tenant, settings: Self| match &earlier {
            Some(earlier) => adapt(tenant, earlier(tenant, settings)),
            None => adapt(tenant, settings),
        };
        Self { per_tenant: Some(Arc::new(both)), ..self }
    }

    /// Sets what skills may do without asking. The default is [`Permissions::Workspace`].
    pub fn permissions(mut self, permissions: Permissions) -> Self {
        self.approvals.permissions = permissions;
        self
    }

    /// Sets how long a waiting call can still be approved. After that it is denied. The default is
    /// a week.
    pub fn approval_expiry(mut self, expiry: Duration) -> Self {
        self.approvals.expiry = expiry;
        self
    }

    /// Sets who approves calls and answers questions. By default nobody does, which means no.
    pub fn human(self, human: impl Human) -> Self {
        Self { human: Arc::new(human), ..self }
    }

    /// Supplies a secret to the skills that declare `name`, and keeps it out of every result.
    pub fn secret(mut self, name: impl Into<String>, value: impl Into<SecretString>) -> Self {
        self.secrets.insert(name, value);
        self
    }

    /// Replaces the source of the time of day.
    pub fn clock(self, clock: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        Self { clock: Arc::new(clock), ..self }
    }

    /// Puts the model's replies and each call's arguments and result into `tracing` spans. By
    /// default spans hold no content.
    pub fn trace_content(self, trace_content: bool) -> Self {
        Self { trace_content, ..self }
    }

    /// Replaces the default [`Retry`].
    pub fn retry(self, retry: Retry) -> Self {
        Self { retry, ..self }
    }

    /// Replaces the default [`Budget`].
    pub fn budget(self, budget: Budget) -> Self {
        Self { budget, ..self }
    }

    /// Replaces the default [`RepeatGuard`].
    pub fn repeat_guard(self, repeat_guard: RepeatGuard) -> Self {
        Self { repeat_guard, ..self }
    }

    /// Replaces the default [`Compaction`]. `None` turns it off, along with the `recall` skill.
    pub fn compaction(self, compaction: impl Into<Option<Compaction>>) -> Self {
        Self { compaction: compaction.into(), ..self }
    }

    /// Replaces the default [`Deferral`], which keeps a large set of skills out of requests.
    pub fn deferral(self, deferral: Deferral) -> Self {
        Self { deferral, ..self }
    }

    /// Has skills and recalled text found by their meaning as well as by their words. While `embedder`
    /// is down, words alone rank.
    ///
    /// If the agent's model is [local-only](Model::local_only), the same rule applies to this one.
    pub fn embedder(self, embedder: impl Embedder) -> Self {
        self.ranker(Ranker::new(embedder))
    }

    /// As [`embedder`](Self::embedder), with a ranker that has a file for its vectors, or that several
    /// agents share.
    pub fn ranker(self, ranker: Ranker) -> Self {
        Self { ranker, ..self }
    }

    /// Takes the budget, the permissions, the repeat guard and the compaction marks from a
    /// transcript's [`Header::policy`](crate::session::Header::policy).
    pub(crate) fn pinned_policy(mut self, policy: &Value) -> Self {
        match Option::<Pinned>::deserialize(policy) {
            Ok(None) => {}
            Ok(Some(Pinned { budget, compaction, permissions, repeat_guard })) => {
                self.budget = budget;
                self.approvals.permissions = permissions;
                self.repeat_guard = repeat_guard;
                let own = self.compaction.unwrap_or_default();
                self.compaction = compaction.map(|policies| own.with_policies(policies));
            }
            Err(error) => self.fault = Some(Error::from(error).context("the transcript's policy")),
        }
        self
    }

    pub(super) fn policy(&self) -> Result<Value> {
        let compaction = self.compaction.as_ref().map(|compaction| compaction.policies().clone());
        json::canonical(&Pinned {
            budget: self.budget.clone(),
            compaction,
            permissions: self.approvals.permissions,
            repeat_guard: self.repeat_guard.clone(),
        })
    }
}

impl fmt::Debug for AgentBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AgentBuilder").field("model", &self.model).finish_non_exhaustive()
    }
}
