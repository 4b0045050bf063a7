use serde::Deserialize;
use serde_json::Value;

use super::{Encoder, parts::QUESTION};
use crate::{
    agent::{Session, TurnBuilder},
    conversation::Disclosure,
    error::Result,
    human::Verdict,
    message::{Block, Content},
    web::{
        EventStream,
        event_stream::Protocol,
        intent::{Intent, Reply, Said, denial, invalid},
    },
};

/// The body that `useChat` posts: a message, an edit, a request to regenerate, or replies to approvals
/// and questions.
///
/// ```
/// use autoclaw_core::{prelude::*, web::{EventStream, ai_sdk}};
///
/// async fn chat(agent: &Agent, user: &str, request: ai_sdk::Request) -> Result<EventStream> {
///     let session = agent.open(format!("{user}/{}", request.id));
///     request.run(&session, |turn| turn.context(user)).await
/// }
/// ```
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    /// The chat's id. The browser chose it, so put the user's name before it to make a session's.
    pub id: String,
    #[serde(default)]
    messages: Vec<Value>,
    /// A client can be set up to send only its last message.
    message: Option<Value>,
    trigger: Option<String>,
    message_id: Option<String>,
    #[serde(skip)]
    disclosure: Disclosure,
}

impl Request {
    /// Shows the browser more or less than the default.
    #[must_use]
    pub fn disclosing(self, disclosure: Disclosure) -> Self {
        Self { disclosure, ..self }
    }

    /// Does what it asks in `session`. If that is a new turn, `adjust` gives it its context, instructions
    /// and the like. It is an error if the turn cannot start.
    pub async fn run(
        self,
        session: &Session,
        adjust: impl FnOnce(TurnBuilder) -> TurnBuilder,
    ) -> Result<EventStream> {
        let turn = self.intent()?.into_turn(session, adjust).await?;
        let mut encoder = Encoder::new(self.disclosure);
        EventStream::of(turn, Protocol::AiSdk, move |update| encoder.encode(update)).await
    }

    /// A client that is set up to send less may not say.
    fn is_again(&self) -> Option<bool> {
        if self.message_id.is_some() {
            return Some(true);
        }
        self.trigger.as_ref().map(|trigger| trigger == "regenerate-message")
    }

    fn intent(&self) -> Result<Intent> {
        let mut latest_first = self.messages.iter().chain(&self.message).rev();
        let last = latest_first.next().ok_or_else(|| invalid("the request has no message"))?;
        let parts =
            last["parts"].as_array().ok_or_else(|| invalid("the message has no `parts`"))?;
        let id_of = |message: &Value| message["id"].as_str().map(String::from);
        match last["role"].as_str() {
            Some("assistant") => Ok(Intent::Resume(parts.iter().filter_map(reply).collect())),
            Some("user") => Ok(Intent::Say(Said {
                message: parts.iter().filter_map(block).collect::<Result<Content>>()?.into(),
                id: id_of(last),
                previous: latest_first.find(|message| message["role"] == "user").and_then(id_of),
                is_again: self.is_again(),
            })),
            _ => Err(invalid("the last message is neither the user's nor the assistant's")),
        }
    }
}

/// `None` for a part that is only the client's own data.
fn block(part: &Value) -> Option<Result<Block>> {
    match part["type"].as_str()? {
        "text" => {
            part["text"].as_str().filter(|it| !it.is_empty()).map(|it| Ok(Block::Text(it.into())))
        }
        "file" => {
            let url = part["url"].as_str().unwrap_or_default();
            Some(Block::from_data_url(url, part["filename"].as_str()))
        }
        _ => None,
    }
}

fn reply(part: &Value) -> Option<(String, Reply)> {
    match part["state"].as_str()? {
        "approval-responded" => {
            let approval = &part["approval"];
            let is_approved = approval["approved"].as_bool()?;
            let verdict =
                if is_approved { Verdict::Allow } else { denial(approval["reason"].as_str()) };
            Some((approval["id"].as_str()?.into(), Reply::Verdict(verdict)))
        }
        "output-available" if part["type"].as_str()?.strip_prefix("tool-") == Some(QUESTION) => {
            Some((part["toolCallId"].as_str()?.into(), Reply::Answer(part["output"].clone())))
        }
        _ => None,
    }
}
