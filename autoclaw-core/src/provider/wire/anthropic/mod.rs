//! Anthropic Messages.

mod decode;
mod encode;

use bytes::Bytes;
use reqwest::Url;
use serde_json::{Value, json};

use super::{
    Decoder, Target, Wire,
    body::{Encoded, present},
    versioned,
};
use crate::{
    error::{Code, Error, Result},
    message::Message,
    provider::{PerPrompt, Request, Thinking, dialect},
};

/// The protocol demands a limit. This one leaves room to think, and every current model takes it.
const DEFAULT_MAX_TOKENS: u64 = 16_384;
const MIN_BUDGET: u64 = 1024;

pub(super) struct Anthropic {
    target: Target,
    /// The system prompt and the tools.
    prompts: PerPrompt<Result<[Encoded; 2]>>,
}

impl Anthropic {
    pub(super) fn new(target: Target) -> Self {
        Self { target, prompts: PerPrompt::default() }
    }

    fn settings(&self, request: &Request) -> Result<Value> {
        let sampling = &request.sampling;
        self.target.refuse(sampling.seed.is_some(), "a seed")?;
        self.target.refuse(sampling.temperature > Some(1.0), "a temperature above 1")?;
        let level = sampling
            .thinking
            .map(|level| if self.target.name.contains("-4-5") { level.as_budget() } else { level });
        let (thinking, budget) = match level {
            None => (Value::Null, 0),
            Some(Thinking::Off) => (json!({"type": "disabled"}), 0),
            Some(Thinking::Budget(tokens)) => {
                (json!({"type": "enabled", "budget_tokens": tokens}), tokens)
            }
            Some(_) => (json!({"type": "adaptive"}), 0),
        };
        let max_tokens = match sampling.max_output {
            Some(limit) if request.aside => limit.saturating_add(budget),
            limit => limit.unwrap_or(DEFAULT_MAX_TOKENS.saturating_add(budget)),
        };
        if thinking["type"] == "enabled" && !(MIN_BUDGET..max_tokens).contains(&budget) {
            let message = format!(
                "the thinking budget must be at least {MIN_BUDGET}, and below the output limit"
            );
            return Err(Error::new(Code::InvalidRequest, message));
        }
        let format = request.format().and_then(|format| dialect::strict(format, false));
        let output = present(json!({
            "effort": level.and_then(Thinking::effort),
            "format": format.map(|schema| json!({"type": "json_schema", "schema": schema})),
        }));
        Ok(json!({
            "model": self.target.name,
            "stream": self.target.stream,
            "max_tokens": max_tokens,
            "temperature": sampling.temperature,
            "top_p": sampling.top_p,
            "stop_sequences": (!sampling.stop.is_empty()).then_some(&sampling.stop),
            "thinking": thinking,
            "output_config": (output != json!({})).then_some(output),
            "tool_choice": request.forbids_calls().then(|| json!({"type": "none"})),
        }))
    }
}

impl Wire for Anthropic {
    fn url(&self, base: &Url) -> Url {
        versioned(base, "v1", "messages")
    }

    fn models_url(&self, base: &Url) -> Url {
        let mut url = versioned(base, "v1", "models");
        url.query_pairs_mut().append_pair("limit", "1000");
        url
    }

    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        let key = key.map(|key| ("x-api-key", key.into()));
        key.into_iter().chain([("anthropic-version", "2023-06-01".into())]).collect()
    }

    /// There are three cache marks: after the fixed part, at the end, and where the request before
    /// ended. The server looks back only 20 blocks from a mark, so after a step with many calls it
    /// would not find the last entry from the end alone.
    fn encode(&self, request: &Request) -> Result<Bytes> {
        let target = &self.target;
        let history = &request.history;
        let head = || {
            let head = self.prompts.get(&request.prompt, |prompt| encode::head(target, prompt));
            let [system, tools] = head.as_ref().as_ref().map_err(Clone::clone)?;
            let lists = [("tools", tools), ("system", system), ("messages", &Encoded::default())];
            Ok(target.head(self.settings(request)?, &lists))
        };
        // The cache marks go where the last request ended, and at the end.
        let last_reply =
            history.iter().rposition(|entry| matches!(entry.message(), Message::Assistant(_)));
        let marks = [last_reply, Some(history.len())].map(|next| next?.checked_sub(1));
        let settled = marks.into_iter().flatten().min().unwrap_or(0);
        target.body(request, head, settled, |index| {
            encode::message(target, history[index].message(), marks.contains(&Some(index)))
        })
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::new(decode::Reply::new(&self.target.id))
    }
}
