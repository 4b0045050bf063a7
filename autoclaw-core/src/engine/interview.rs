//! Logs a skill's questions and its delegates' requests for approval, with the replies, so that a skill
//! which runs again is not asking anew.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;

use super::{Turn, call::Trail};
use crate::{
    error::{Error, Result},
    human::{Answer, Approval, Human, Question, Verdict},
    message::Handle,
    session::{Event, PendingCall},
    skill::Definition,
    state::SessionKey,
};

const CANNOT_WAIT: &str = "the skill that delegated has side effects, so it cannot wait for a person; \
                           mark it `idempotent`, or use `Agent::as_skill`";

/// The [`Human`] that one run of one call is given.
pub(super) struct Interview {
    turn: Turn,
    call: Handle,
    trail: Arc<Mutex<Trail>>,
    /// What earlier runs asked, less what this one has used. The lock keeps one question open at a
    /// time.
    earlier: tokio::sync::Mutex<Vec<(Question, Option<Answer>)>>,
}

impl Interview {
    pub(super) fn new(turn: Turn, call: &PendingCall, trail: Arc<Mutex<Trail>>) -> Self {
        Self { turn, call: call.handle, trail, earlier: call.questions.clone().into() }
    }

    /// A logged answer chooses among scrubbed options, and the skill has to get its own back.
    fn with_own_options(&self, mut answer: Answer, question: &Question) -> Answer {
        let secrets = self.turn.secrets();
        for option in &question.options {
            let mut logged = option.clone();
            secrets.scrub(&mut logged);
            if let Some(choice) = answer.chosen.iter_mut().find(|choice| **choice == logged) {
                choice.clone_from(option);
            }
        }
        answer
    }

    /// The call that this session has for a delegate's `approval`, if that has been logged.
    fn relayed(&self, approval: &Approval) -> Result<Option<PendingCall>> {
        let view = self.turn.view();
        let asked = self.turn.scrubbed(Event::ApprovalAsked(approval.clone()));
        // A logged permission holds only for the very arguments that the person was shown.
        let is_it = |logged: &Approval| {
            asked == Event::ApprovalAsked(Approval { call: approval.call, ..logged.clone() })
        };
        let found = view.relayed_calls().find(|call| call.approval.as_ref().is_some_and(is_it));
        found.map(|call| view.whole_call(call, &self.turn.secrets())).transpose()
    }

    fn can_wait(&self) -> bool {
        let view = self.turn.view();
        view.pending_call(self.call).is_some_and(|it| self.turn.is_a(it, Definition::can_run_again))
    }
}

#[async_trait]
impl Human for Interview {
    fn can_answer(&self) -> bool {
        self.turn.human().can_answer()
    }

    async fn approve(&self, session: &SessionKey, approval: &Approval) -> Result<Verdict> {
        if self.relayed(approval)?.is_none() {
            self.turn.append(Event::ApprovalAsked(approval.clone())).await?;
        }
        let relayed = self.relayed(approval)?.ok_or_else(Error::cancelled)?;
        if let Some(verdict) = relayed.verdict {
            return Ok(verdict);
        }
        let shown = Approval { call: relayed.handle, ..approval.clone() };
        let verdict = match self.turn.human().approve(session, &shown).await {
            Ok(Verdict::Later) if self.can_wait() => {
                self.trail.lock().waiting = true;
                return Ok(Verdict::Later);
            }
            Ok(Verdict::Later) => Verdict::Deny { reason: CANNOT_WAIT.into() },
            Ok(verdict) => verdict,
            Err(error) => Verdict::Deny { reason: error.message().into() },
        };
        self.turn.append(Event::approval_answered(relayed.handle, verdict.clone())).await?;
        Ok(verdict)
    }

    async fn ask(&self, session: &SessionKey, question: &Question) -> Result<Option<Answer>> {
        let question = &Question { call: self.call, ..question.clone() };
        let mut earlier = self.earlier.lock().await;
        if self.trail.lock().waiting {
            return Ok(None);
        }
        let asked = self.turn.scrubbed(Event::QuestionAsked(question.clone()));
        let same =
            earlier.iter().position(|(other, _)| asked == Event::QuestionAsked(other.clone()));
        match same.map(|index| earlier.remove(index).1) {
            Some(Some(answer)) => return Ok(Some(self.with_own_options(answer, question))),
            Some(None) => {}
            None => self.turn.append(Event::QuestionAsked(question.clone())).await?,
        }
        let Some(answer) = self.turn.human().ask(session, question).await? else {
            self.trail.lock().waiting = question.can_wait;
            return Ok(None);
        };
        question.check(&answer)?;
        self.turn
            .append(Event::QuestionAnswered { call: question.call, answer: answer.clone() })
            .await?;
        Ok(Some(answer))
    }
}
