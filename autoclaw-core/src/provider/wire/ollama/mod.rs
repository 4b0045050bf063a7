//! Ollama's own `/api/chat`. Its OpenAI-style endpoint has no way to set the window.

mod decode;

use bytes::Bytes;
use reqwest::Url;
use serde_json::{Value, json};

use super::{
    Decoder, Target, Wire, arguments,
    body::{Encoded, present},
    joined, root,
};
use crate::{
    error::Result,
    message::{Content, Message, Part, ToolKind, ToolResult},
    provider::{PerPrompt, Request, Thinking, dialect},
};

/// The window to ask for if nobody has chosen one. Memory grows with it, so it is not the model's
/// maximum.
pub(in crate::provider) const DEFAULT_WINDOW: u64 = 16_384;

pub(super) struct Ollama {
    target: Target,
    /// The system prompt and the tools.
    prompts: PerPrompt<Result<[Encoded; 2]>>,
}

impl Ollama {
    pub(super) fn new(target: Target) -> Self {
        Self { target, prompts: PerPrompt::default() }
    }

    fn settings(&self, request: &Request) -> Result<Value> {
        let sampling = &request.sampling;
        self.target.refuse(
            matches!(sampling.thinking, Some(Thinking::Budget(_))),
            "a thinking budget; give an effort",
        )?;
        let has_hosted = request.prompt.tools.iter().any(|tool| tool.kind == ToolKind::Hosted);
        self.target.refuse(has_hosted, "hosted tools")?;
        Ok(json!({
            "model": self.target.name,
            "stream": self.target.stream,
            // By default the server drops old messages that do not fit, and still answers 200.
            "truncate": false,
            "shift": false,
            "think": sampling.thinking.map(|thinking| thinking.effort().map_or(json!(false), Into::into)),
            "format": request.format().map(|format| dialect::for_grammar(dialect::portable(format))),
            "options": present(json!({
                "num_ctx": request.window.unwrap_or(DEFAULT_WINDOW),
                "num_predict": sampling.max_output,
                "temperature": sampling.temperature,
                "top_p": sampling.top_p,
                "seed": sampling.seed,
                "stop": (!sampling.stop.is_empty()).then_some(&sampling.stop),
            })),
        }))
    }

    fn messages(&self, message: &Message) -> Vec<Value> {
        let images = |content: &Content| {
            let images = content.images().map(|image| image.blob().base64());
            content.has_attachments().then(|| images.collect::<Value>())
        };
        let result = |result: &ToolResult| {
            let ToolResult { id, name, content, .. } = result;
            present(json!({
                "role": "tool",
                "tool_call_id": id,
                "tool_name": name,
                "content": content.text(),
                "images": images(content),
            }))
        };
        match message {
            Message::User(input) => vec![present(
                json!({"role": "user", "content": input.text(), "images": images(&input.content)}),
            )],
            Message::Results(results) => results.iter().map(result).collect(),
            Message::Assistant(parts) => {
                let calls = parts.iter().filter_map(Part::as_call);
                let calls: Vec<_> = calls
                    .map(|call| {
                        json!({
                            "id": call.id,
                            "function": {"name": call.name, "arguments": arguments(call)},
                        })
                    })
                    .collect();
                let mut thoughts = parts.iter().filter_map(Part::as_reasoning);
                let own = thoughts.find(|thought| {
                    thought.seal.as_ref().is_some_and(|seal| seal.open(&self.target.id).is_some())
                });
                vec![present(json!({
                    "role": "assistant",
                    "content": parts.iter().filter_map(Part::as_words).collect::<String>(),
                    "thinking": own.map(|thought| &thought.text),
                    "tool_calls": (!calls.is_empty()).then_some(calls),
                }))]
            }
        }
    }
}

impl Wire for Ollama {
    fn url(&self, base: &Url) -> Url {
        joined(&root(base), "api/chat")
    }

    fn models_url(&self, base: &Url) -> Url {
        joined(&root(base), "api/tags")
    }

    fn encode(&self, request: &Request) -> Result<Bytes> {
        let target = &self.target;
        let history = &request.history;
        let head = || {
            let head =
                self.prompts.get(&request.prompt, |prompt| super::chat::head(&self.target, prompt));
            let [system, tools] = head.as_ref().as_ref().map_err(Clone::clone)?;
            Ok(target.head(self.settings(request)?, &[("tools", tools), ("messages", system)]))
        };
        target.body(request, head, history.len(), |index| self.messages(history[index].message()))
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::new(decode::Reply::new(&self.target.id))
    }
}
