//! Gemini generateContent.

mod decode;
mod encode;

use bytes::Bytes;
use reqwest::Url;
use serde_json::{Map, Value, json};

use super::{
    Decoder, Target, Wire,
    body::{Encoded, present, with_field},
    versioned, with_segment,
};
use crate::{
    error::{Code, Error, Result},
    message::{ToolChoice, ToolKind},
    provider::{PerPrompt, Request, dialect, profile::Effort},
};

const SHOW_HOSTED_CALLS: &str = "includeServerSideToolInvocations";

pub(super) struct Gemini {
    target: Target,
    tools: PerPrompt<Result<Encoded>>,
}

impl Gemini {
    pub(super) fn new(target: Target) -> Self {
        Self { target, tools: PerPrompt::default() }
    }

    fn settings(&self, request: &Request) -> Result<Map<String, Value>> {
        let target = &self.target;
        let sampling = &request.sampling;
        let system = &request.prompt.system;
        let effort = target.checked_effort(request)?;
        let thinking = match effort {
            Effort::Unset => Value::Null,
            Effort::Off => json!({"thinkingBudget": 0}),
            Effort::On => json!({"includeThoughts": true}),
            Effort::Budget(tokens) => json!({"thinkingBudget": tokens, "includeThoughts": true}),
            Effort::Level(level) => json!({"thinkingLevel": level, "includeThoughts": true}),
        };
        let format = target.format(request);
        let generation = present(json!({
            "maxOutputTokens": target.profile.output_limit(sampling),
            "temperature": sampling.temperature,
            "topP": sampling.top_p,
            "seed": sampling.seed,
            "stopSequences": (!sampling.stop.is_empty()).then_some(&sampling.stop),
            "thinkingConfig": thinking,
            "responseMimeType": format.map(|_| "application/json"),
            "responseJsonSchema": format.map(dialect::portable),
        }));
        let tool_config = self.tool_config(request, effort)?;
        let settings = json!({
            "generationConfig": (generation != json!({})).then_some(generation),
            "systemInstruction": (!system.is_empty()).then(|| json!({"parts": [{"text": system}]})),
            "toolConfig": (tool_config != json!({})).then_some(tool_config),
        });
        Ok(target.completed(settings, request, effort))
    }

    fn tool_config(&self, request: &Request, effort: Effort) -> Result<Value> {
        let profile = &self.target.profile;
        let has_functions = request.prompt.tools.iter().any(|tool| tool.kind != ToolKind::Hosted);
        let is_mixed = has_functions && request.has_hosted_tools();
        if is_mixed && !profile.mixes_hosted_tools {
            return Err(Error::new(
                Code::InvalidRequest,
                "this model takes no hosted tool beside skills",
            )
            .with_hint("Use Gemini 3 or later, or an agent with no skills."));
        }
        let calling = match profile.enforced(request, effort) {
            _ if !has_functions => Value::Null,
            ToolChoice::Auto => Value::Null,
            ToolChoice::None => json!({"mode": "NONE"}),
            ToolChoice::Required => json!({"mode": "ANY"}),
            ToolChoice::Skill(name) => json!({"mode": "ANY", "allowedFunctionNames": [name]}),
        };
        let shows = is_mixed && !profile.left_out.iter().any(|field| field == SHOW_HOSTED_CALLS);
        Ok(present(
            json!({"functionCallingConfig": calling, SHOW_HOSTED_CALLS: shows.then_some(true)}),
        ))
    }
}

impl Wire for Gemini {
    fn url(&self, base: &Url) -> Url {
        let method = if self.target.stream { "streamGenerateContent" } else { "generateContent" };
        let name = self.target.name.trim_start_matches("models/");
        let mut url =
            with_segment(&versioned(base, "v1beta", "models"), &format!("{name}:{method}"));
        if self.target.stream {
            url.query_pairs_mut().append_pair("alt", "sse");
        }
        url
    }

    fn models_url(&self, base: &Url) -> Url {
        let mut url = versioned(base, "v1beta", "models");
        url.query_pairs_mut().append_pair("pageSize", "1000");
        url
    }

    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        key.map(|key| ("x-goog-api-key", key.into())).into_iter().collect()
    }

    fn encode(&self, request: &Request) -> Result<Bytes> {
        let target = &self.target;
        if let Some((earlier, token)) = encode::continuation(target, request) {
            return Ok(with_field(&self.encode(&earlier)?, encode::CONTINUATION, &token));
        }
        let history = &request.history;
        let head = || {
            let tools = self.tools.get(&request.prompt, |prompt| encode::tools(target, prompt));
            let tools = tools.as_ref().as_ref().map_err(Clone::clone)?;
            Ok(target.head(
                self.settings(request)?,
                &[("tools", tools), ("contents", &Encoded::default())],
            ))
        };
        target.body(request, head, history.len(), |index| {
            encode::contents(target, history[index].message())
        })
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::new(decode::Reply::new(&self.target.id))
    }
}
