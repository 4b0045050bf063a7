//! Keeps the skills that a model is offered in step with the agent's sources.

use std::sync::Arc;

use futures_util::future::join_all;
use serde_json::Value;

use super::{AgentConfig, Turn};
use crate::{
    error::Result,
    message::{Prompt, ToolKind, ToolSpec},
    session::Event,
    skill::{DynSkill, RESERVED_NAMES, Requester, Skills},
    state::Secrets,
};

pub(super) struct Offer {
    pub(super) skills: Arc<Skills>,
    /// The agent's, and those of every skill that a source has given in this turn.
    pub(super) secrets: Arc<Secrets>,
    prompt: Arc<Prompt>,
    /// What each source gave last.
    given: Vec<Arc<Skills>>,
}

impl Offer {
    pub(super) fn new(agent: &AgentConfig) -> Self {
        Self {
            skills: agent.skills.clone(),
            secrets: agent.secrets.clone(),
            prompt: agent.prompt.clone(),
            given: Vec::new(),
        }
    }

    fn with(&self, agent: &AgentConfig, given: Vec<Arc<Skills>>) -> Self {
        if given.iter().all(|skills| skills.iter().len() == 0) {
            return Self { secrets: self.secrets.clone(), given, ..Self::new(agent) };
        }
        let mut skills = Skills::clone(&agent.skills);
        let mut secrets = Secrets::clone(&self.secrets);
        for skill in given.iter().flat_map(|skills| skills.iter()) {
            skill.add_secrets(&mut secrets);
            let taken = skills.contains(skill.name()) || RESERVED_NAMES.contains(&skill.name());
            if taken || !skill.definition().has_legal_name() {
                tracing::warn!(skill = skill.name(), "a source's skill cannot have this name");
            } else {
                skills = skills.with(skill.clone());
            }
        }
        let hosted = agent.prompt.tools.iter().filter(|tool| tool.kind == ToolKind::Hosted);
        let prompt = prompt_of(&agent.prompt.system, &skills, hosted);
        Self { skills: Arc::new(skills), secrets: Arc::new(secrets), prompt, given }
    }
}

/// The prompt to log for an agent with these skills and `hosted` tools.
pub(crate) fn prompt_of<'a>(
    system: &str,
    skills: &Skills,
    hosted: impl IntoIterator<Item = &'a ToolSpec>,
) -> Arc<Prompt> {
    let listed = skills.iter().filter(|skill| skill.is_listed()).map(DynSkill::spec);
    Arc::new(Prompt {
        system: system.into(),
        tools: listed.chain(hosted.into_iter().cloned()).collect(),
    })
}

impl Turn {
    /// Whether the agent has a source whose skills [may change](crate::skill::SkillSource::may_change).
    pub fn skills_may_change(&self) -> bool {
        self.running.agent.sources.iter().any(|source| source.may_change())
    }

    /// Asks the sources for their skills, and returns the event to log if the prompt has changed.
    pub(crate) async fn renew_offer(&self, context: Result<Option<Arc<Value>>>) -> Option<Event> {
        let agent = &self.running.agent;
        let requester = Requester { session: self.session().clone(), context };
        let given =
            join_all(agent.sources.iter().map(|source| source.skills_for(&requester))).await;
        let mut offer = self.running.offer.lock();
        let view = self.view();
        if !given.iter().map(Arc::as_ptr).eq(offer.given.iter().map(Arc::as_ptr)) {
            *offer = offer.with(agent, given);
        }
        let logged = view.logged_prompt();
        if !Arc::ptr_eq(logged, &offer.prompt) && *logged != offer.prompt {
            return Some(Event::Prompt(offer.prompt.clone()));
        }
        // From here on, comparing them takes no time.
        offer.prompt = logged.clone();
        None
    }
}
