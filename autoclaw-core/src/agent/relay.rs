//! Puts a delegate's approvals and questions to the person behind the call that it works for.

use std::sync::Arc;

use async_trait::async_trait;

use crate::{
    engine::Caller,
    error::Result,
    human::{Answer, Approval, Human, Question, Verdict, Via},
    message::{Handle, visible},
    skill::{Context, Unanswered},
    state::SessionKey,
};

pub(super) struct Relay {
    cx: Context,
    /// The delegate's name.
    name: String,
    /// Without one, an approval can only be put as a question.
    caller: Option<Arc<Caller>>,
}

impl Relay {
    pub(super) fn new(cx: &Context, name: &str, caller: Option<Arc<Caller>>) -> Self {
        Self { cx: cx.clone(), name: name.into(), caller }
    }

    async fn put(&self, question: Question) -> Result<Option<Answer>> {
        match self.cx.ask(question).await {
            Err(error) if error.is_caused_by::<Unanswered>() => Ok(None),
            answer => answer.map(Some),
        }
    }

    async fn put_as_a_question(&self, approval: &Approval) -> Result<Verdict> {
        let text = format!("Run `{}` with {:#}?", approval.skill, approval.arguments);
        let question =
            Question::new(visible(&text).into_owned() + &mark_of(approval)).options(["yes", "no"]);
        Ok(match self.put(question).await? {
            None => Verdict::Later,
            Some(answer) if answer.chosen == ["yes"] => Verdict::Allow,
            Some(answer) => Verdict::Deny { reason: format!("the user said: {answer}") },
        })
    }

    /// A session of format 1 may be waiting for this approval as a question, whose answer has to count.
    fn was_put_as_a_question(&self, caller: &Caller, approval: &Approval) -> bool {
        let ending = mark_of(approval);
        let view = caller.turn().view();
        let mut asked =
            view.pending_call(self.cx.handle()).into_iter().flat_map(|it| &it.questions);
        asked.any(|(question, _)| question.text.ends_with(&ending))
    }
}

fn mark_of(approval: &Approval) -> String {
    format!("\n(call {}: {})", approval.call, visible(&approval.reason))
}

#[async_trait]
impl Human for Relay {
    async fn approve(&self, _session: &SessionKey, approval: &Approval) -> Result<Verdict> {
        let skill = match &self.caller {
            Some(caller) if !self.was_put_as_a_question(caller, approval) => {
                caller.skill().to_owned()
            }
            _ => return self.put_as_a_question(approval).await,
        };
        let further_down = approval.via.iter().flat_map(|via| via.skills.clone());
        let via = Via {
            call: self.cx.handle(),
            skills: [skill].into_iter().chain(further_down).collect(),
            asker: (self.name.clone(), approval.call),
        };
        // The caller's log gives it a handle.
        let relayed = Approval { call: Handle::default(), via: Some(via), ..approval.clone() };
        let _paused = self.cx.pause_deadline();
        self.cx.call.human.approve(&self.cx.call.session, &relayed).await
    }

    async fn ask(&self, _session: &SessionKey, question: &Question) -> Result<Option<Answer>> {
        let mut relayed = question.clone();
        relayed.askers.push(question.call);
        self.put(relayed).await
    }

    fn can_answer(&self) -> bool {
        self.cx.call.human.can_answer()
    }
}
