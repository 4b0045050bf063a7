//! Reads messages in the form of OpenAI's Chat Completions.

use std::str::FromStr;

use serde_json::Value;

use crate::{
    error::{Code, Error, Result},
    message::{Block, Content, Message, Part, ToolCall, ToolResult},
};

/// A conversation that was written for Chat Completions: a list of messages, or a request with `messages`.
///
/// ```
/// use autoclaw_core::{conversation::ChatLog, prelude::*};
///
/// async fn move_in(session: &Session, json: &str) -> Result<()> {
///     let log: ChatLog = json.parse()?;
///     session.start_from(log.messages).await
/// }
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ChatLog {
    /// The texts of its `system` and `developer` messages. They are set apart, because a session has its
    /// agent's prompt.
    pub system: Vec<String>,
    /// All the others.
    pub messages: Vec<Message>,
}

impl ChatLog {
    /// Reads it from JSON. An image or a file has to be in it, and not behind a link.
    pub fn from_json(json: &Value) -> Result<Self> {
        let messages = json.get("messages").unwrap_or(json).as_array();
        let messages = messages.ok_or_else(|| invalid("expected a list of messages"))?;
        let mut log = Self::default();
        for (index, message) in messages.iter().enumerate() {
            log.take(message).map_err(|error| error.context(format_args!("message {index}")))?;
        }
        Ok(log)
    }

    fn take(&mut self, message: &Value) -> Result<()> {
        let content = content(&message["content"])?;
        match text(message, "role")?.to_ascii_lowercase().as_str() {
            "system" | "developer" => self.system.push(content.text().into()),
            "user" => self.messages.push(Message::user(content)),
            "assistant" => self.messages.push(reply(message, &content)?),
            "tool" => {
                let call =
                    ToolCall { id: text(message, "tool_call_id")?.into(), ..ToolCall::new("", "") };
                self.messages.push(Message::Results(vec![ToolResult::new(&call, content)]));
            }
            _ => return Err(invalid("its role is not system, developer, user, assistant or tool")),
        }
        Ok(())
    }
}

impl FromStr for ChatLog {
    type Err = Error;

    fn from_str(json: &str) -> Result<Self> {
        Self::from_json(&serde_json::from_str(json.trim_prefix('\u{feff}'))?)
    }
}

fn reply(message: &Value, content: &Content) -> Result<Message> {
    if content.has_attachments() || !message["function_call"].is_null() {
        return Err(invalid("a reply can hold only text and `tool_calls`"));
    }
    let words = content.text() + message["refusal"].as_str().unwrap_or_default();
    let mut parts = Vec::from_iter((!words.is_empty()).then(|| Part::Text(words.into())));
    for call in message["tool_calls"].as_array().into_iter().flatten() {
        let function = &call["function"];
        let arguments = match &function["arguments"] {
            Value::String(written) => written.clone(),
            parsed => parsed.to_string(),
        };
        let named = ToolCall::new(text(function, "name")?, arguments);
        parts.push(Part::Call(ToolCall { id: text(call, "id")?.into(), ..named }));
    }
    Ok(Message::Assistant(parts))
}

fn content(content: &Value) -> Result<Content> {
    match content {
        Value::Null => Ok(Content::default()),
        Value::String(text) => Ok(text.as_str().into()),
        Value::Array(parts) => parts.iter().map(block).collect(),
        _ => Err(invalid("its content is neither text nor a list of parts")),
    }
}

fn block(part: &Value) -> Result<Block> {
    match text(part, "type")? {
        kind @ ("text" | "refusal") => Ok(Block::Text(text(part, kind)?.into())),
        "image_url" => Block::from_data_url(text(&part["image_url"], "url")?, None),
        "file" => {
            let file = &part["file"];
            Block::from_data_url(text(file, "file_data")?, file["filename"].as_str())
        }
        _ => Err(invalid("a part has to be text, an image or a file")),
    }
}

fn text<'a>(object: &'a Value, key: &str) -> Result<&'a str> {
    object[key].as_str().ok_or_else(|| invalid(&format!("`{key}` is missing, or is not text")))
}

fn invalid(why: &str) -> Error {
    Error::new(Code::InvalidInput, why)
}
