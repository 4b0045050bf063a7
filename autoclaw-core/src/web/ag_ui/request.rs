use serde::Deserialize;
use serde_json::Value;

use super::{Encoder, messages::is_a_request};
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

/// The `RunAgentInput` that a client posts: a message, the last message again, or replies to interrupts.
///
/// Its `tools`, `context` and `state` are not used, since they come from the browser.
///
/// ```
/// use autoclaw_core::{prelude::*, web::{EventStream, ag_ui}};
///
/// async fn chat(agent: &Agent, user: &str, request: ag_ui::Request) -> Result<EventStream> {
///     let session = agent.open(format!("{user}/{}", request.thread_id));
///     request.run(&session, |turn| turn.context(user)).await
/// }
/// ```
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    /// The thread's id. The browser chose it, so put the user's name before it to make a session's.
    pub thread_id: String,
    run_id: String,
    #[serde(default)]
    messages: Vec<Value>,
    resume: Option<Vec<Resume>>,
    #[serde(skip)]
    disclosure: Disclosure,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Resume {
    interrupt_id: String,
    status: Resolution,
    #[serde(default)]
    payload: Value,
}

#[derive(Debug, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
enum Resolution {
    Resolved,
    Cancelled,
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
        let mut encoder =
            Encoder::new(self.thread_id, self.run_id, self.messages).disclosing(self.disclosure);
        EventStream::of(turn, Protocol::AgUi, move |update| encoder.encode(update)).await
    }

    fn intent(&self) -> Result<Intent> {
        let resumes = self.resume.as_deref().unwrap_or_default();
        let mut latest_first = self.messages.iter().rev();
        let Some(last) = latest_first.next().filter(|last| is_a_request(last)) else {
            return resumes.iter().map(Resume::reply).collect::<Result<_>>().map(Intent::Resume);
        };
        if resumes.iter().any(|resume| resume.status == Resolution::Resolved) {
            return Err(invalid(
                "a new message gives up what is waiting, so it cannot come with a reply",
            ));
        }
        let id_of = |message: &Value| message["id"].as_str().map(String::from);
        let content = match &last["content"] {
            Value::Array(parts) => parts.iter().map(block).collect::<Result<_>>()?,
            text => Content::from(text.as_str().unwrap_or_default()),
        };
        Ok(Intent::Say(Said {
            message: content.into(),
            id: id_of(last),
            previous: latest_first.find(|message| is_a_request(message)).and_then(id_of),
            is_again: None,
        }))
    }
}

impl Resume {
    fn reply(&self) -> Result<(String, Reply)> {
        let is_a_question = self.interrupt_id.contains('.');
        let payload = &self.payload;
        let reply = match (&self.status, payload["approved"].as_bool()) {
            (Resolution::Cancelled, _) if is_a_question => Reply::Answer("(no answer)".into()),
            (Resolution::Resolved, _) if is_a_question => Reply::Answer(payload["answer"].clone()),
            (Resolution::Cancelled, _) | (_, Some(false)) => {
                Reply::Verdict(denial(payload["reason"].as_str()))
            }
            (_, Some(true)) => Reply::Verdict(match &payload["editedArgs"] {
                Value::Null => Verdict::Allow,
                edited => Verdict::Edit { arguments: edited.clone() },
            }),
            (_, None) => return Err(invalid("a decision has `approved`, which is true or false")),
        };
        Ok((self.interrupt_id.clone(), reply))
    }
}

fn block(part: &Value) -> Result<Block> {
    if let Some(text) = part["text"].as_str() {
        return Ok(Block::Text(text.into()));
    }
    let source = &part["source"];
    let name = part["metadata"]["filename"].as_str();
    let value = source["value"].as_str().unwrap_or_default();
    match (source["type"].as_str(), source["mimeType"].as_str()) {
        (Some("data"), Some(media_type)) => Block::from_base64(media_type, value, name),
        _ => Block::from_data_url(value, name),
    }
}
