//! An agent, its sessions and their turns.
//!
#![cfg_attr(doc, doc = include_str!("../../docs/sub-agents.md"))]

mod answers;
mod ask;
mod assembly;
mod builder;
mod delegate;
mod directory;
mod inbox;
mod mail;
mod relay;
mod replacement;
mod run;
mod session;
mod settings;
mod start;
mod turn_builder;
mod updates;

use std::{fmt, sync::Arc};

use tokio::sync::OnceCell;

pub use self::{
    answers::{AnswerUpdate, Answers},
    builder::{AgentBuilder, Extension},
    session::Session,
    turn_builder::TurnBuilder,
    updates::Updates,
};
pub(crate) use self::{directory::turn_of, start::Word};
pub use crate::engine::{Reply, Typed, Update};
use crate::{
    engine::AgentConfig,
    error::{Error, Result},
    provider::Model,
    search::Ranker,
    session::{Archive, Store, View, epilogue},
    skill::Skills,
    state::{Secrets, SessionId, SessionKey, Tenant, TenantState},
};

/// A model, a system prompt, skills and policy. Build one, and clone it freely: clones share it
/// all.
///
/// ```
/// use autoclaw_core::prelude::*;
///
/// async fn greet() -> Result<String> {
///     let agent = Agent::builder("ollama/qwen3").system("Be brief.").build()?;
///     Ok(agent.session().send("Hello.").await?.answer()?.into())
/// }
/// ```
#[derive(Clone)]
pub struct Agent {
    built: Arc<Built>,
}

struct Built {
    settings: AgentBuilder,
    config: Arc<AgentConfig>,
    /// The view of a session with no events, which has the folds of all the middleware.
    empty_view: Arc<View>,
    requirements_met: OnceCell<()>,
    /// It was made from one tenant's agent, with changes that another's would not have.
    is_variant: bool,
}

impl Agent {
    /// Starts to describe an agent on `model`: a [`Model`], or a string such as `"openai/gpt-5.6"`.
    pub fn builder(model: impl Into<Model>) -> AgentBuilder {
        AgentBuilder::new(model.into())
    }

    /// A builder with this agent's settings, for making a variant of it.
    pub fn to_builder(&self) -> AgentBuilder {
        self.built.settings.clone()
    }

    /// A new session with a random id.
    pub fn session(&self) -> Session {
        self.open(SessionId::random())
    }

    /// The session `id`, which goes on from whatever the store holds for it.
    pub fn open(&self, id: impl Into<SessionId>) -> Session {
        Session::new(self.clone(), id.into(), None)
    }

    /// This agent for one tenant, through which no other's sessions, state or secrets can be
    /// reached.
    ///
    /// It has whatever [`per_tenant`](AgentBuilder::per_tenant) gives that tenant, and is cheap
    /// enough to make for each request. If that gives it a model or a key of its own, it also has
    /// connections of its own, so it is worth keeping.
    ///
    /// An agent that is already for `tenant` gives itself. One that was changed after it became a
    /// tenant's cannot move to another, since its restrictions would be lost.
    pub fn for_tenant(&self, tenant: impl Into<Tenant>) -> Result<Self> {
        let tenant = tenant.into();
        let base = match &self.built.settings.base {
            None => self,
            Some(_) if *self.tenant() == tenant => return Ok(self.clone()),
            Some(base) if !self.built.is_variant => base,
            Some(_) => {
                let message = format!("this agent was made for the tenant `{}`", self.tenant());
                let hint = "Call `for_tenant` on the agent for all tenants, and change the result.";
                return Err(Error::config(message).with_hint(hint));
            }
        };
        let mut settings = base.to_builder();
        if let Some(adapt) = settings.per_tenant.clone() {
            settings = adapt(&tenant, settings);
        }
        settings.tenant = tenant;
        settings.base = Some(base.clone());
        Ok(Self { built: Arc::new(Built { is_variant: false, ..settings.into_built()? }) })
    }

    /// The tenant's stored sessions, to list, fork, export, import or delete.
    pub fn archive(&self) -> Archive {
        Archive::new(self.built.settings.store.clone(), &self.built.settings.tenant)
    }

    /// The state that the tenant's sessions share.
    pub fn tenant_state(&self) -> TenantState {
        TenantState::new(self.built.settings.store.clone(), self.built.settings.tenant.clone())
    }

    /// Up to `limit` sessions whose turn was cut off by a crash or a shutdown. [`Session::resume`]
    /// finishes each. An agent for one tenant finds only that tenant's among them.
    pub async fn interrupted(&self, limit: usize) -> Result<Vec<Session>> {
        let settings = &self.built.settings;
        let is_ours = |key: &SessionKey| settings.base.is_none() || key.tenant == settings.tenant;
        epilogue::wait_for_all(&settings.store).await;
        let mut wanted = limit;
        let keys = loop {
            let mut keys = settings.store.interrupted(wanted).await?;
            let is_all = keys.len() < wanted;
            keys.retain(is_ours);
            if is_all || keys.len() >= limit {
                break keys.into_iter().take(limit);
            }
            wanted = wanted.saturating_mul(2);
        };
        keys.map(|key| Ok(self.for_tenant(key.tenant)?.open(key.id))).collect()
    }

    /// Whose sessions it runs.
    pub fn tenant(&self) -> &Tenant {
        &self.built.settings.tenant
    }

    /// The time of day by its clock.
    pub fn now(&self) -> std::time::SystemTime {
        (self.built.settings.clock)()
    }

    /// The model that each turn starts on, before any middleware or fallback picks another.
    pub fn model(&self) -> &Model {
        &self.built.config.model
    }

    /// The skills that were registered.
    pub fn skills(&self) -> &Skills {
        &self.built.settings.skills
    }

    /// Every secret that the agent knows: those it was given, those that its skills declare, and
    /// keys.
    pub fn secrets(&self) -> &Secrets {
        &self.built.config.secrets
    }

    /// The same, with those that the skills of its sources hold now.
    pub async fn secrets_with_sources(&self) -> Secrets {
        let mut secrets = self.secrets().clone();
        for source in &self.built.config.sources {
            for skill in source.skills().await.iter() {
                skill.add_secrets(&mut secrets);
            }
        }
        secrets
    }

    /// Fails with `ERROR_MISSING_REQUIREMENT` if a program or secret that a skill declares is
    /// absent.
    ///
    /// The first turn checks this before it contacts a model. [`build`](AgentBuilder::build) does
    /// not, so that a machine without them can still replay transcripts.
    pub async fn check_requirements(&self) -> Result<()> {
        let config = self.built.config.clone();
        let declares = |skills: &Skills| {
            skills
                .iter()
                .map(|skill| skill.definition())
                .any(|d| !d.requires.is_empty() || !d.env.is_empty())
        };
        let check = || async {
            if !declares(&config.skills) {
                return Ok(());
            }
            crate::background::unblock(move || {
                let definitions = config.skills.iter().map(|skill| skill.definition());
                definitions
                    .flat_map(|skill| skill.missing_requirements(&config.secrets))
                    .next()
                    .map_or(Ok(()), Err)
            })
            .await
        };
        self.built.requirements_met.get_or_try_init(check).await.copied()
    }

    pub(crate) fn store(&self) -> &Arc<dyn Store> {
        &self.built.settings.store
    }

    pub(crate) fn ranker(&self) -> &Ranker {
        &self.built.config.ranker
    }

    fn settings(&self) -> &AgentBuilder {
        &self.built.settings
    }

    fn config(&self) -> &Arc<AgentConfig> {
        &self.built.config
    }

    fn has_hosted_tools(&self) -> bool {
        !self.settings().hosted_tools.is_empty()
    }

    /// Waits until dropped turns have logged their last, and every observer has had every event so
    /// far. Call it before the process exits.
    pub async fn flush(&self) {
        epilogue::wait_for_all(&self.built.settings.store).await;
        for observer in &self.built.settings.observers {
            observer.flush().await;
        }
    }
}

impl From<Agent> for AgentBuilder {
    fn from(agent: Agent) -> Self {
        agent.to_builder()
    }
}

impl From<&Agent> for AgentBuilder {
    fn from(agent: &Agent) -> Self {
        agent.to_builder()
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Agent").field("model", self.model()).field("skills", self.skills()).finish()
    }
}
