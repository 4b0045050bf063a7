//! Checks a builder's settings, and puts the agent together.

use std::sync::Arc;

use super::{Agent, AgentBuilder, Built};
use crate::{
    compaction::Compaction,
    engine::{AgentConfig, prompt_of},
    error::{Error, Result},
    hook::Middleware,
    message::{CALL_SKILL, HostedTool, ToolSpec},
    policy::{AnswerCheck, AskAgain, AttachmentLimits, Fallback, Instructions, Repair},
    provider::{FINAL_ANSWER, Model},
    skill::{DynSkill, Skills},
};

const QUESTION_SKILL: &str = "ask_user_question";

impl AgentBuilder {
    /// Checks the settings, and makes the agent. It needs no network, no key and no runtime.
    pub fn build(self) -> Result<Agent> {
        self.into_built().map(|built| Agent { built: Arc::new(built) })
    }

    pub(super) fn into_built(self) -> Result<Built> {
        if let Some(fault) = self.fault {
            return Err(fault);
        }
        let fallbacks: Vec<_> =
            self.fallbacks.iter().map(|model| model.clone().confined_like(&self.model)).collect();
        for model in [&self.model].into_iter().chain(&fallbacks) {
            model.check()?;
            self.budget.check(model)?;
        }
        let ranker = self.ranker.confined_like(&self.model)?;
        self.compaction.iter().try_for_each(Compaction::check)?;
        let skills = self.skills_with_stock()?;
        check_hosted(&self.hosted_tools, &skills)?;

        let mut secrets = self.secrets.clone();
        for model in [&self.model].into_iter().chain(&fallbacks).chain(ranker.model()) {
            model.add_keys(&mut secrets);
        }
        for skill in skills.iter() {
            skill.add_secrets(&mut secrets);
        }
        let config = AgentConfig {
            model: self.model.clone(),
            prompt: prompt_of(&self.system, &skills, &self.hosted_tools),
            skills: Arc::new(skills),
            sources: self.sources.clone(),
            middleware: self.chain(fallbacks),
            ranker,
            observers: self.observers.clone(),
            human: self.human.clone(),
            clock: self.clock.clone(),
            secrets: Arc::new(secrets),
            trace_content: self.trace_content,
        };
        Ok(Built {
            is_variant: self.base.is_some(),
            settings: self,
            empty_view: config.empty_view()?,
            config: Arc::new(config),
            requirements_met: Default::default(),
        })
    }

    /// The application's skills, and those that the stock middleware serves.
    fn skills_with_stock(&self) -> Result<Skills> {
        let stock = self.compaction.as_ref().map(Compaction::skills).unwrap_or_default();
        let stock = stock.with(self.deferral.skills());
        let taken = |name: &&str| self.skills.contains(name);
        if let Some(name) =
            stock.iter().map(DynSkill::name).chain([FINAL_ANSWER, CALL_SKILL]).find(taken)
        {
            return Err(Error::config(format!("the skill name `{name}` is reserved"))
                .with_hint("Rename the skill, for example with `#[skill(name = \"…\")]`."));
        }
        let is_of_no_use = |skill: &DynSkill| {
            skill.name() == QUESTION_SKILL && skill.definition().stock && !self.human.can_answer()
        };
        let own = self.skills.clone();
        let skills = own.map(|it| if is_of_no_use(&it) { it.deferred() } else { it }).with(stock);
        skills.check()?;
        Ok(skills)
    }

    /// All the middleware, outermost first.
    fn chain(&self, fallbacks: Vec<Model>) -> Vec<Arc<dyn Middleware>> {
        let mut chain = Vec::<Arc<dyn Middleware>>::new();
        if !fallbacks.is_empty() {
            chain.push(Arc::new(Fallback(fallbacks)));
        }
        chain.extend(self.middleware.iter().cloned());
        chain.push(Arc::new(Instructions));
        chain.push(Arc::new(self.budget.clone()));
        chain.push(Arc::new(self.repeat_guard.clone()));
        chain.push(Arc::new(AnswerCheck));
        chain.push(Arc::new(AskAgain));
        chain.push(Arc::new(self.retry.clone()));
        chain.push(Arc::new(AttachmentLimits));
        chain.push(Arc::new(self.deferral.clone()));
        if let Some(compaction) = &self.compaction {
            chain.push(Arc::new(compaction.clone()));
        }
        chain.push(Arc::new(Repair));
        chain.push(Arc::new(self.approvals));
        chain
    }
}

fn check_hosted(tools: &[ToolSpec], skills: &Skills) -> Result<()> {
    for (index, ToolSpec { name, parameters, .. }) in tools.iter().enumerate() {
        if skills.contains(name) || tools[..index].iter().any(|earlier| earlier.name == *name) {
            return Err(Error::config(format!("two tools are called `{name}`")));
        }
        let is_stock = parameters.is_null() && name.parse::<HostedTool>().is_ok();
        if !parameters.is_object() && !is_stock {
            return Err(Error::config(format!("the definition of `{name}` is not a JSON object")));
        }
    }
    Ok(())
}
