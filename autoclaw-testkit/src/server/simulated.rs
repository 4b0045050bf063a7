use std::{
    collections::HashSet,
    hash::{DefaultHasher, Hash, Hasher},
};

use autoclaw_core::{Model, Result, Value, json, message::Response};

use super::{HttpReply, MockServer, Received, prefix};

/// A scripted Chat Completions server with a context window and a prefix cache.
///
/// It counts four bytes of the request's JSON as one token. It rejects a request that overflows, in
/// the words of vLLM, and reports as cached the longest run of whole messages that it has had
/// before.
#[derive(Debug)]
pub struct SimulatedServer {
    server: MockServer,
    window: u64,
}

impl SimulatedServer {
    /// Serves a window of `window` tokens. `model` gets the body of each request that fits.
    pub async fn start(
        window: u64,
        mut model: impl FnMut(&Value) -> Response + Send + 'static,
    ) -> Result<Self> {
        let mut cache = HashSet::new();
        let answer = move |request: &Received| {
            let Some(parts) = prefix::parts(request) else { return HttpReply::text(404, "") };
            let mut hasher = DefaultHasher::new();
            let mut prefixes = Vec::new();
            let mut input = 0;
            for (_, bytes) in parts {
                bytes.hash(&mut hasher);
                input += Self::tokens(&bytes);
                prefixes.push((hasher.finish(), input));
            }
            let body = request.json();
            if input + body["max_tokens"].as_u64().unwrap_or(1) > window {
                let message = format!(
                    "This model's maximum context length is {window} tokens. However, your \
                     request has {input} input tokens."
                );
                return HttpReply::json(400, &json!({"error": {"message": message}}));
            }
            let known = prefixes.iter().take_while(|(hash, _)| cache.contains(hash)).last();
            let cached = known.map_or(0, |(_, tokens)| *tokens);
            cache.extend(prefixes.into_iter().map(|(hash, _)| hash));
            stream(&model(&body), input, cached)
        };
        Ok(Self { server: MockServer::start(answer).await?, window })
    }

    /// The tokens that the server counts in `text`.
    pub fn tokens(text: &str) -> u64 {
        text.len().div_ceil(4) as u64
    }

    /// A model that is told the window.
    pub fn model(&self) -> Model {
        self.unmeasured_model().context_window(self.window)
    }

    /// A model that has to learn the window from an overflow.
    pub fn unmeasured_model(&self) -> Model {
        self.server.model("openai/simulated")
    }

    /// Every request so far.
    pub fn received(&self) -> Vec<Received> {
        self.server.received()
    }
}

fn stream(response: &Response, input: u64, cached: u64) -> HttpReply {
    let calls = response.calls().enumerate();
    let calls: Vec<_> =
        calls.map(|(index, call)| json!({"index": index, "function": call})).collect();
    let finish = if calls.is_empty() { "stop" } else { "tool_calls" };
    let delta = json!({"content": response.text(), "tool_calls": calls});
    let output = SimulatedServer::tokens(&delta.to_string());
    let usage = json!({
        "prompt_tokens": input,
        "completion_tokens": output,
        "prompt_tokens_details": {"cached_tokens": cached},
    });
    let chunk = json!({"choices": [{"delta": delta, "finish_reason": finish}], "usage": usage});
    HttpReply::events([chunk.to_string(), "[DONE]".into()])
}
