//! Gemini generateContent.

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
    error::Result,
    provider::{PerPrompt, Request, Thinking, dialect},
};

pub(super) struct Gemini {
    target: Target,
    tools: PerPrompt<Result<Encoded>>,
}

impl Gemini {
    pub(super) fn new(target: Target) -> Self {
        Self { target, tools: PerPrompt::default() }
    }
}

fn settings(model: &str, request: &Request) -> Value {
    let sampling = &request.sampling;
    let system = &request.prompt.system;
    let level = sampling
        .thinking
        .map(|level| if model.contains("gemini-2") { level.as_budget() } else { level });
    let thinking = level.map(|thinking| match thinking {
        Thinking::Off => json!({"thinkingBudget": 0}),
        Thinking::Budget(tokens) => json!({"thinkingBudget": tokens, "includeThoughts": true}),
        effort => json!({"thinkingLevel": effort.effort(), "includeThoughts": true}),
    });
    // Models before Gemini 3 reject a schema beside tools, even if no call is allowed.
    let format = request.format().filter(|_| request.prompt.tools.is_empty());
    let generation = present(json!({
        "maxOutputTokens": sampling.max_output,
        "temperature": sampling.temperature,
        "topP": sampling.top_p,
        "seed": sampling.seed,
        "stopSequences": (!sampling.stop.is_empty()).then_some(&sampling.stop),
        "thinkingConfig": thinking,
        "responseMimeType": format.map(|_| "application/json"),
        "responseJsonSchema": format.map(dialect::portable),
    }));
    json!({
        "generationConfig": (generation != json!({})).then_some(generation),
        "systemInstruction": (!system.is_empty()).then(|| json!({"parts": [{"text": system}]})),
        "toolConfig": request.forbids_calls().then(|| json!({
            "functionCallingConfig": {"mode": "NONE"},
        })),
    })
}

impl Wire for Gemini {
    fn url(&self, base: &Url) -> Url {
        let method = if self.target.stream { "streamGenerateContent" } else { "generateContent" };
        let mut url = self.models_url(base);
        url.set_query(base.query());
        if let Ok(mut path) = url.path_segments_mut() {
            path.push(&format!("{}:{method}", self.target.name.trim_start_matches("models/")));
        }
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
        let history = &request.history;
        let head = || {
            let tools = self.tools.get(&request.prompt, |prompt| encode::tools(target, prompt));
            let tools = tools.as_ref().as_ref().map_err(Clone::clone)?;
            Ok(target.head(
                settings(&target.name, request),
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
