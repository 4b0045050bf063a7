//! Logs a skill's questions and their answers, so that a skill which runs again is not asking anew.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;

use super::{Turn, call::Trail};
use crate::{
    error::Result,
    human::{Answer, Human, Question},
    message::Handle,
    session::{Event, PendingCall},
    state::SessionKey,
};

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
}

#[async_trait]
impl Human for Interview {
    fn can_answer(&self) -> bool {
        self.turn.human().can_answer()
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
