//! OpenAI Responses. Nothing is stored on the server, so reasoning travels back encrypted.

mod decode;
mod encode;

use bytes::Bytes;
use reqwest::Url;
use serde_json::{Value, json};

use super::{Decoder, Target, Wire, body::Encoded, joined};
use crate::{
    error::Result,
    message::ToolSpec,
    provider::{PerPrompt, Request, Thinking, dialect},
};

pub(super) struct Responses {
    target: Target,
    tools: PerPrompt<Result<Encoded>>,
}

impl Responses {
    pub(super) fn new(target: Target) -> Self {
        Self { target, tools: PerPrompt::default() }
    }

    fn settings(&self, request: &Request) -> Result<Value> {
        let target = &self.target;
        let sampling = &request.sampling;
        target.refuse(sampling.seed.is_some(), "a seed")?;
        target.refuse(!sampling.stop.is_empty(), "stop texts")?;
        target.refuse(
            matches!(sampling.thinking, Some(Thinking::Budget(_))),
            "a thinking budget; give an effort",
        )?;
        let reasoning = sampling.thinking.map(|thinking| match thinking.effort() {
            Some(effort) => json!({"effort": effort, "summary": "auto"}),
            None => json!({"effort": "none"}),
        });
        let format = request.format().and_then(|format| {
            let strict = dialect::strict(format, true).filter(|_| target.is_vendors_own);
            let is_strict = strict.is_some();
            let schema = strict.unwrap_or_else(|| dialect::portable(format));
            let format = json!({
                "type": "json_schema",
                "name": "answer",
                "schema": schema,
                "strict": is_strict,
            });
            (schema["type"] == "object" || !target.is_vendors_own).then(|| {
                json!({
                    "format": format,
                })
            })
        });
        Ok(json!({
            "model": target.name,
            "stream": target.stream,
            "store": false,
            "include": ["reasoning.encrypted_content"],
            "instructions": Some(&request.prompt.system).filter(|system| !system.is_empty()),
            "max_output_tokens": sampling.max_output,
            "temperature": sampling.temperature,
            "top_p": sampling.top_p,
            "reasoning": reasoning,
            "text": format,
            "tool_choice": request.forbids_calls().then_some("none"),
        }))
    }
}

impl Wire for Responses {
    fn url(&self, base: &Url) -> Url {
        joined(base, "responses")
    }

    fn encode(&self, request: &Request) -> Result<Bytes> {
        let target = &self.target;
        let history = &request.history;
        // Strict is the default here, and it would make every optional field required.
        let tool = |tool: &ToolSpec| {
            let ToolSpec { name, description, .. } = tool;
            let parameters = target.vendor.tool_schema(tool)?;
            Ok(json!({
                "type": "function",
                "name": name,
                "description": description,
                "parameters": parameters,
                "strict": false,
            }))
        };
        let head = || {
            let tools = self
                .tools
                .get(&request.prompt, |prompt| super::tools(prompt, tool).map(Encoded::of));
            let tools = tools.as_ref().as_ref().map_err(Clone::clone)?;
            Ok(target
                .head(self.settings(request)?, &[("tools", tools), ("input", &Encoded::default())]))
        };
        target.body(request, head, history.len(), |index| {
            encode::items(target, history[index].message())
        })
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::new(decode::Reply::new(&self.target.id))
    }
}
