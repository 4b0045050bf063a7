//! OpenAI Chat Completions.

mod calls;
mod decode;
mod encode;

use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use reqwest::Url;
use serde_json::{Value, json};

pub(super) use self::encode::head;
use super::{Decoder, Target, Wire, body::Encoded, joined};
use crate::{
    error::{Error, Result},
    message::{Entry, Message},
    provider::{PerPrompt, Request, Thinking, dialect},
};

pub(super) struct Chat {
    target: Target,
    /// The system prompt and the tools.
    prompts: PerPrompt<Result<[Encoded; 2]>>,
    /// The same target, under which bodies with fillers are kept apart from those without.
    alternating: Target,
    /// The model's chat template has said that roles must alternate, as Gemma's and Mistral's do.
    must_alternate: AtomicBool,
}

impl Chat {
    pub(super) fn new(target: Target) -> Self {
        Self {
            alternating: Target { memo_key: !target.memo_key, ..target.clone() },
            target,
            prompts: PerPrompt::default(),
            must_alternate: false.into(),
        }
    }

    fn settings(&self, request: &Request) -> Result<Value> {
        let Target { name, quirks, stream, .. } = &self.target;
        let sampling = &request.sampling;
        self.target.refuse(
            matches!(sampling.thinking, Some(Thinking::Budget(_))),
            "a thinking budget; give an effort",
        )?;
        // OpenAI's reasoning models reject the old name, and many other servers ignore the new one.
        let reasons =
            ["gpt-5", "gpt-6", "o1", "o3", "o4"].iter().any(|family| name.starts_with(family));
        let openai = self.target.vendor.name == "openai" && (self.target.is_vendors_own || reasons);
        let limit = if openai { "max_completion_tokens" } else { "max_tokens" };
        let seed = if quirks.mistral { "random_seed" } else { "seed" };
        let (switch, effort) = match sampling.thinking {
            Some(Thinking::Off) if quirks.thinking_switch => (Some("disabled"), None),
            // These vendors have no level between low and high.
            Some(level) if quirks.thinking_switch => {
                (Some("enabled"), Some(if level == Thinking::Low { "low" } else { "high" }))
            }
            level => (None, level.map(|level| level.effort().unwrap_or("none"))),
        };
        let vendor = self.target.vendor.name.as_str();
        // Without this, Zhipu holds a call back until it is whole, which looks like a stall.
        let streams_calls = vendor == "zhipu" && *stream && !request.prompt.tools.is_empty();
        let needs_mark = vendor == "openrouter" && name.starts_with("anthropic/");
        Ok(json!({
            "model": name,
            "stream": stream,
            "stream_options": (*stream && !quirks.no_stream_options).then(|| json!({
                "include_usage": true,
            })),
            limit: sampling.max_output,
            "temperature": sampling.temperature,
            "top_p": sampling.top_p,
            seed: sampling.seed,
            "stop": (!sampling.stop.is_empty()).then_some(&sampling.stop),
            "tool_stream": streams_calls.then_some(true),
            "cache_control": needs_mark.then(|| json!({"type": "ephemeral"})),
            "reasoning_effort": effort,
            "thinking": switch.map(|switch| json!({"type": switch})),
            "tool_choice": (request.forbids_calls() && !quirks.no_tool_choice).then_some("none"),
            "response_format": request.format().and_then(|format| self.response_format(request, format, openai)),
        }))
    }

    fn response_format(&self, request: &Request, format: &Value, openai: bool) -> Option<Value> {
        let Target { quirks, is_vendors_own, .. } = &self.target;
        let hosted = quirks.server.is_none() && (openai || *is_vendors_own);
        let is_object = format["type"] == "object";
        if hosted && !openai && !request.prompt.tools.is_empty() {
            // Groq and Mistral reject a format beside tools.
            return None;
        }
        if quirks.no_json_schema || hosted && !is_object {
            // Hosted services take a schema only if its root is one object.
            return (is_object || format["anyOf"][0]["type"] == "object")
                .then(|| json!({"type": "json_object"}));
        }
        let schema = match dialect::strict(format, true).filter(|_| openai) {
            Some(schema) => json!({"name": "answer", "schema": schema, "strict": true}),
            None => {
                json!({"name": "answer", "schema": dialect::for_grammar(dialect::portable(format))})
            }
        };
        Some(json!({"type": "json_schema", "json_schema": schema}))
    }
}

impl Wire for Chat {
    fn url(&self, base: &Url) -> Url {
        joined(base, "chat/completions")
    }

    fn adapt(&self, error: &Error) -> bool {
        error.message().contains("roles must alternate")
            && !self.must_alternate.swap(true, Ordering::Relaxed)
    }

    fn encode(&self, request: &Request) -> Result<Bytes> {
        let target = &self.target;
        let history = &request.history;
        let head = || {
            let head = self.prompts.get(&request.prompt, |prompt| encode::head(target, prompt));
            let [system, tools] = head.as_ref().as_ref().map_err(Clone::clone)?;
            Ok(target.head(self.settings(request)?, &[("tools", tools), ("messages", system)]))
        };
        encode::refuse_images(target, request)?;
        let must_alternate = self.must_alternate.load(Ordering::Relaxed);
        let is_strict = must_alternate || target.quirks.mistral;
        let messages = |index: usize| {
            let needs_filler =
                match (history[..index].last().map(Entry::message), history[index].message()) {
                    (Some(Message::Results(results)), Message::User(_)) => {
                        // Their attachments come last, as a message of the user's.
                        must_alternate
                            || is_strict
                                && results.iter().all(|result| !result.content.has_attachments())
                    }
                    (Some(Message::User(_)), Message::User(_)) => must_alternate,
                    _ => false,
                };
            needs_filler
                .then(encode::filler)
                .into_iter()
                .chain(encode::message(target, history[index].message(), is_strict))
                .collect()
        };
        let target = if must_alternate { &self.alternating } else { target };
        target.body(request, head, history.len(), messages)
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::new(decode::Reply::new(&self.target.id))
    }
}
