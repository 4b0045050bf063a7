//! Lets a skill hand its work to another agent, in a session of its own.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};

use super::{Agent, AgentBuilder, Session, relay::Relay, turn_of};
use crate::{
    engine::Caller,
    error::{Error, Result},
    session::Outcome,
    skill::{Context, Definition, DynSkill, Effect, unanswered},
    state::SessionId,
};

const MAX_DEPTH: usize = 8;

/// The call that a delegate's session works for.
pub(super) struct Delegation {
    pub(super) cx: Context,
    /// The same call with its turn, unless no agent's turn made it.
    pub(super) caller: Option<Arc<Caller>>,
}

impl Agent {
    /// This agent as a skill for another, which takes `{"task": …}` and gives the answer.
    ///
    /// Each call starts from nothing but its task, and is part of the caller's turn, as
    /// [`delegate`](Self::delegate) describes. Several calls in one reply run side by side.
    ///
    /// ```
    /// use autoclaw_core::prelude::*;
    ///
    /// let hr = Agent::builder("ollama/qwen3").system("You know the rules on leave.").build()?;
    /// let agent = Agent::builder("ollama/qwen3").skills(hr.as_skill("hr", "Answers questions on leave.")?);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn as_skill(&self, name: &str, description: &str) -> Result<DynSkill> {
        let mut rules = Definition::new(name, description).timeout(Duration::MAX);
        rules.delegates = true;
        rules.reaches = self.skill_names();
        rules.stub_in_replay = true;
        if self.only_reads() {
            rules = rules.read_only();
        }
        let task = json!({
            "type": "string",
            "minLength": 1,
            "description": "The whole task, with all that it takes to do it.",
        });
        let schema = json!({
            "type": "object",
            "properties": {"task": task},
            "required": ["task"],
            "additionalProperties": false,
        });
        let agent = self.clone();
        let name = name.to_owned();
        DynSkill::new(rules, schema, move |arguments, cx| {
            agent.clone().do_task(name.clone(), arguments, cx)
        })
    }

    /// Whether it has the same skills in every turn, for every tenant.
    fn has_fixed_skills(&self) -> bool {
        self.settings().sources.is_empty() && self.settings().per_tenant.is_none()
    }

    fn only_reads(&self) -> bool {
        let reads = |skill: &DynSkill| skill.definition().effect == Effect::ReadOnly;
        self.has_fixed_skills() && self.skills().iter().all(reads)
    }

    fn skill_names(&self) -> Vec<String> {
        let mut names = Vec::from_iter((!self.has_fixed_skills()).then(|| "*".into()));
        for skill in self.skills() {
            names.extend(skill.entries().iter().chain([skill]).map(|it| it.name().to_owned()));
            names.extend_from_slice(&skill.definition().reaches);
        }
        names
    }

    async fn do_task(self, skill: String, arguments: Value, cx: Context) -> Result<String> {
        let name = format!("{skill}-{}", cx.handle().0);
        let session = self.delegate(&cx, &name, |agent| agent)?;
        let task = arguments["task"].as_str().unwrap_or_default();
        let answer = session.send(task).await.and_then(|reply| match reply.answer() {
            Ok(answer) => Ok(answer.to_owned()),
            Err(_) if reply.outcome == Outcome::Waiting => Err(unanswered()),
            Err(error) if reply.text.trim().is_empty() => Err(error),
            Err(error) => Err(error.with_hint(format!("It had said: {}", reply.text))),
        });
        answer.map_err(|error| {
            let has_acted = session.log().view().report_for(cx.handle(), false).has_acted;
            let doubt = if has_acted { ", and may have done a part" } else { "" };
            error.context(format_args!("`{skill}` did not finish{doubt}"))
        })
    }

    /// The session `name` in which this agent, after `adjust`, works for the call that was given `cx`.
    ///
    /// Its turns are part of the caller's. They have its tenant, store, clock and context, at most its
    /// permissions, and they end with the call. What they use counts in the caller's reply, budget and
    /// quota, and their updates, approvals and questions go where the caller's do.
    ///
    /// If the call runs again, after a crash or a wait for a person, each `send` goes on with the turn
    /// that it began before, or gives that turn's reply. Within the caller's session one name is always
    /// the same session, so a later call can go on with it too.
    pub fn delegate<D>(
        &self,
        cx: &Context<D>,
        name: &str,
        adjust: impl FnOnce(AgentBuilder) -> AgentBuilder,
    ) -> Result<Session> {
        if cx.call.depth >= MAX_DEPTH {
            return Err(Error::failed(format!(
                "work was delegated more than {MAX_DEPTH} levels deep"
            )));
        }
        let cx = cx.clone().with_deps(());
        let caller =
            turn_of(&cx).and_then(|turn| Caller::new(turn, cx.handle(), name)).map(Arc::new);
        let own =
            if self.tenant() == cx.tenant() { self.clone() } else { self.for_tenant(cx.tenant())? };
        let mut agent = own.to_builder().human(Relay::new(&cx, name, caller.clone()));
        let id = match &cx.call.store {
            Some(store) => {
                agent = agent.shared_store(store.clone());
                cx.session_id().child(name)
            }
            // Outside a turn there is no session for the name to belong to.
            None => SessionId::random(),
        };

        let mut agent = adjust(agent);
        agent.approvals.permissions = agent.approvals.permissions.min(cx.call.permissions);
        agent.secrets.also_scrub(&cx.call.secrets);
        if let Some(turn) = caller.as_deref().map(Caller::turn) {
            agent.clock = cx.call.clock.clone();
            agent.model = agent.model.confined_like(&turn.model_call().model);
            // The caller's own limit decides, when the verdict comes.
            agent.approvals.expiry = Duration::MAX;
            agent
                .middleware
                .extend(turn.middleware().iter().filter_map(|it| it.for_delegate(turn)));
        }
        Ok(Session::new(agent.build()?, id, Some(Delegation { cx, caller })))
    }
}
