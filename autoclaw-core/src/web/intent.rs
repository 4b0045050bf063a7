//! Turns what a browser asks for into a turn.
//!
//! A client sends its whole copy of the conversation. Only its last message or its replies are taken,
//! so it cannot forge what the model or a skill has said.

use std::collections::BTreeMap;

use serde_json::Value;

use super::inquiry::Inquiry;
use crate::{
    agent::{Session, TurnBuilder, Word},
    conversation::Exchange,
    error::{Code, Error, Result},
    human::{Answer, Question, Verdict},
    message::Input,
};

/// How many turns back a message is looked for, to see whether it is an old one.
const LOOKED_BACK: usize = 50;

pub(super) enum Intent {
    Say(Said),
    /// Go on with the turn, given these replies by the ids of their inquiries.
    Resume(BTreeMap<String, Reply>),
}

pub(super) struct Said {
    pub(super) message: Input,
    pub(super) id: Option<String>,
    /// The id of the client's message before this one.
    pub(super) previous: Option<String>,
    /// Whether the client edits or regenerates, if it says.
    pub(super) is_again: Option<bool>,
}

pub(super) enum Reply {
    Verdict(Verdict),
    /// A line as a person would type it, or a list of options.
    Answer(Value),
}

impl Intent {
    /// `adjust` is applied only to a new turn, since one that is resumed keeps its settings.
    pub(super) async fn into_turn(
        self,
        session: &Session,
        adjust: impl FnOnce(TurnBuilder) -> TurnBuilder,
    ) -> Result<TurnBuilder> {
        match self {
            Self::Say(said) => said.into_turn(session).await.map(adjust),
            Self::Resume(replies) => resume(session, replies).await,
        }
    }
}

impl Said {
    async fn into_turn(self, session: &Session) -> Result<TurnBuilder> {
        let turn = if self.replaces_the_last(session).await? {
            session.edit(self.message)
        } else {
            session.send(self.message)
        };
        Ok(self.id.into_iter().fold(turn, TurnBuilder::message_id))
    }

    /// A client asks again with an id that the session does not know, if its first request never arrived.
    async fn replaces_the_last(&self, session: &Session) -> Result<bool> {
        let has = |id: &Option<String>, turn: &Exchange| id.as_ref() == Some(&message_id(turn));
        let conversation = session.conversation();
        let Some(last) = conversation.without_bytes(1).await?.turns.pop() else { return Ok(false) };
        // A proxy can send a request twice, and the turn's effects must not follow suit.
        if has(&self.id, &last) && self.is_again == Some(false) {
            return Err(invalid("the message has arrived already"));
        }
        if has(&self.id, &last) || has(&self.previous, &last) {
            return Ok(has(&self.id, &last));
        }
        let recent = conversation.without_bytes(LOOKED_BACK).await?;
        let may_be_older = self.is_again == Some(true) && recent.earlier.is_some();
        if may_be_older || recent.turns.iter().any(|turn| has(&self.id, turn)) {
            return Err(invalid("only the last message can be edited or answered again"));
        }
        Ok(false)
    }
}

/// The id by which a client knows the person's message in `turn`.
pub(super) fn message_id(turn: &Exchange) -> String {
    turn.message_id.clone().unwrap_or_else(|| format!("u{}", turn.turn))
}

async fn resume(session: &Session, mut replies: BTreeMap<String, Reply>) -> Result<TurnBuilder> {
    let view = session.view().await?;
    if !view.is_resumable() {
        return Err(Error::new(Code::NotFound, "the chat has no unfinished turn"));
    }
    let mut words = Vec::new();
    for call in view.waiting() {
        let Some(inquiry) = Inquiry::of_pending(call) else { continue };
        let word = match (inquiry, replies.remove(&inquiry.id())) {
            (Inquiry::Approval(_), Some(Reply::Verdict(verdict))) => Word::Decision(verdict),
            (Inquiry::Question(question, _), Some(Reply::Answer(given))) => {
                Word::Answer(answer(question, given)?)
            }
            _ => continue,
        };
        words.push((call.handle, word));
    }
    if words.is_empty() && view.waiting().next().is_some() {
        return Err(Error::new(Code::NotFound, "the request replies to nothing that is waiting"));
    }
    Ok(session.resume_with(words))
}

fn answer(question: &Question, given: Value) -> Result<Answer> {
    match given {
        Value::String(line) => Ok(question.read_answer(&line)),
        other => serde_json::from_value::<Vec<String>>(other)
            .map(Answer::choose)
            .map_err(|_| invalid("an answer is text, or a list of options")),
    }
}

pub(super) fn denial(reason: Option<&str>) -> Verdict {
    Verdict::Deny { reason: reason.unwrap_or("the user said no").into() }
}

pub(super) fn invalid(why: &str) -> Error {
    Error::new(Code::InvalidInput, why)
}
