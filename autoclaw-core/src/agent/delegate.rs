//! Lets a skill hand its work to another agent, in a session of its own.

use async_trait::async_trait;

use super::{Agent, AgentBuilder, Session, session::Caller};
use crate::{
    error::{Error, Result},
    human::{Answer, Approval, Human, Question, Verdict},
    message::visible,
    skill::{Context, Unanswered},
    state::{SessionId, SessionKey},
};

const MAX_DEPTH: usize = 8;

impl Agent {
    /// The session `name` in which this agent, after `adjust`, works for the call that was given
    /// `cx`.
    ///
    /// It has the caller's tenant, store and context, and at most the caller's permissions, it scrubs the
    /// caller's secrets, and what it asks goes to the caller's person. Within the caller's session
    /// one name is always the same session, so a later call can resume it.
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
        let own =
            if self.tenant() == cx.tenant() { self.clone() } else { self.for_tenant(cx.tenant())? };
        let agent = own.to_builder().human(Relay(cx.clone().with_deps(())));
        let (agent, id) = match &cx.call.store {
            Some(store) => (agent.shared_store(store.clone()), cx.session_id().child(name)),
            // Outside a turn there is no session for the name to belong to.
            None => (agent, SessionId::random()),
        };
        let mut agent = adjust(agent);
        agent.approvals.permissions = agent.approvals.permissions.min(cx.call.permissions);
        agent.secrets.also_scrub(&cx.call.secrets);
        let caller = Caller {
            session: cx.session_id().clone(),
            call: cx.handle(),
            depth: cx.call.depth,
            context: cx.call.context.clone()?,
        };
        Ok(Session::new(agent.build()?, id, Some(caller)))
    }
}

/// Puts a delegate's approvals and questions to the person behind the call.
struct Relay(Context);

impl Relay {
    /// The mark keeps the logged answer to one question from being taken for a later one just like
    /// it.
    async fn put(&self, mut question: Question, mark: String) -> Result<Option<Answer>> {
        question.text += &format!("\n({mark})");
        match self.0.ask(question).await {
            Err(error) if error.is_caused_by::<Unanswered>() => Ok(None),
            answer => answer.map(Some),
        }
    }
}

#[async_trait]
impl Human for Relay {
    async fn approve(&self, _session: &SessionKey, approval: &Approval) -> Result<Verdict> {
        let text = format!("Run `{}` with {:#}?", approval.skill, approval.arguments);
        let question = Question::new(visible(&text)).options(["yes", "no"]);
        let mark = format!("call {}: {}", approval.call, visible(&approval.reason));
        Ok(match self.put(question, mark).await? {
            None => Verdict::Later,
            Some(answer) if answer.chosen == ["yes"] => Verdict::Allow,
            Some(answer) => Verdict::Deny { reason: format!("the user said: {answer}") },
        })
    }

    async fn ask(&self, _session: &SessionKey, question: &Question) -> Result<Option<Answer>> {
        self.put(question.clone(), format!("call {}", question.call)).await
    }

    fn can_answer(&self) -> bool {
        self.0.call.human.can_answer()
    }
}
