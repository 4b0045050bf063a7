//! Action mode: skills for models without native tool calls.
//!
//! The tools are described in the system prompt, calls and results become plain messages, and the
//! reply is one JSON object. Above this layer, and in the log, it all looks like native calls.

mod reply;

use std::{fmt::Write, sync::Arc};

use serde_json::{Value, json};

use self::reply::AnswerStream;
use super::{Delta, PerPrompt, Provider, Request, Sink};
use crate::{
    error::{Code, Error, Result},
    message::{Entry, Input, Message, Part, Prompt, Response, ToolKind, schema},
};

pub(crate) const FINAL_ANSWER: &str = "final_answer";

#[derive(Default)]
pub(super) struct ActionMode(PerPrompt<Catalogue>);

struct Catalogue {
    prompt: Arc<Prompt>,
    /// One schema for each tool's action.
    actions: Vec<Value>,
    /// The schema of any action, with an answer in words.
    any: Arc<Value>,
}

impl ActionMode {
    pub(super) async fn complete(
        &self,
        provider: &dyn Provider,
        native: Request,
        sink: &mut Sink<'_>,
    ) -> Result<Response> {
        if let Some(tool) = native.prompt.tools.iter().find(|tool| tool.kind == ToolKind::Hosted) {
            let message = format!("the hosted tool `{}` needs native tool calls", tool.name);
            return Err(Error::new(Code::InvalidRequest, message));
        }
        let catalogue = self.0.get(&native.prompt, Catalogue::new);
        let answer = match (&native.answer, native.answer_only) {
            _ if native.aside => None,
            (None, false) => Some(catalogue.any.clone()),
            (typed, false) => Some(choice(&catalogue.actions, typed.as_deref())),
            (typed, true) => Some(choice(&[], typed.as_deref())),
        };
        let history = native.history.iter().map(|entry| entry.memo(0, plain).clone()).collect();
        let typed = native.answer.is_some();
        let request = Request { prompt: catalogue.prompt.clone(), history, answer, ..native };

        let mut stream = AnswerStream::default();
        let mut relay = |delta: Delta<'_>| match delta {
            Delta::Text(text) if !typed => stream.push(text, sink),
            Delta::Text(text) => sink(Delta::Other(text)),
            other => sink(other),
        };
        let mut response = provider.complete(&request, &mut relay).await?;
        let text = response.text();
        if !text.trim().is_empty() {
            response.parts.retain(|part| part.as_text().is_none());
            response.parts.extend(reply::read(&text, typed));
            stream.finish(&response.text(), sink);
        }
        Ok(response)
    }
}

impl Catalogue {
    fn new(native: &Prompt) -> Self {
        let mut system = native.system.clone();
        if !system.is_empty() {
            system.push_str("\n\n");
        }
        system.push_str(
            "Reply with one JSON object and nothing else: {\"action\": NAME, \"parameters\": \
             {...}}\nAfter an action you get its result. The actions are:\n",
        );
        for tool in &native.tools {
            let _ = writeln!(
                system,
                "- {}: {} Parameters: {}",
                tool.name, tool.description, tool.parameters
            );
        }
        // Small models answer far better when this reads just like the tools above it.
        let parameters = answer_parameters(json!({"type": "string"}));
        let _ = write!(
            system,
            "- {FINAL_ANSWER}: Give the user your answer, once you have it. Parameters: \
             {parameters}"
        );
        let actions: Vec<_> = native
            .tools
            .iter()
            .map(|tool| action(&tool.name, schema::inlined(&tool.parameters)))
            .collect();
        let prompt = Arc::new(Prompt { system, tools: Vec::new() });
        Self { prompt, any: choice(&actions, None), actions }
    }
}

fn action(name: &str, parameters: Value) -> Value {
    json!({
        "type": "object",
        "properties": {"action": {"type": "string", "enum": [name]}, "parameters": parameters},
        "required": ["action", "parameters"],
        "additionalProperties": false,
    })
}

fn answer_parameters(answer: Value) -> Value {
    json!({
        "additionalProperties": false,
        "properties": {"answer": answer},
        "required": ["answer"],
        "type": "object",
    })
}

/// The schema of one of `actions` or a final answer.
fn choice(actions: &[Value], typed: Option<&Value>) -> Arc<Value> {
    let answer = typed.map_or_else(|| json!({"type": "string", "minLength": 1}), schema::inlined);
    let last = action(FINAL_ANSWER, answer_parameters(answer));
    let mut schema = match actions {
        [] => last,
        _ => json!({"anyOf": actions.iter().chain([&last]).collect::<Vec<_>>()}),
    };
    schema.sort_all_objects();
    Arc::new(schema)
}

/// `message` as a model without tools would have written or read it.
fn plain(message: &Message) -> Entry {
    let written = |name: &str, parameters: &str| {
        format!("{{\"action\": {}, \"parameters\": {parameters}}}", Value::from(name))
    };
    Entry::from(match message {
        Message::User(_) => message.clone(),
        Message::Assistant(parts) => {
            let calls = parts.iter().filter_map(Part::as_call);
            let mut actions: Vec<_> =
                calls.map(|call| written(&call.name, &call.arguments)).collect();
            if actions.is_empty() {
                let answer: String = parts.iter().filter_map(Part::as_words).collect();
                actions.push(written(
                    FINAL_ANSWER,
                    &format!("{{\"answer\": {}}}", Value::from(answer)),
                ));
            }
            Message::Assistant(vec![Part::Text(actions.join("\n"))])
        }
        Message::Results(results) => {
            let texts = results
                .iter()
                .map(|result| format!("Result of {}: {}", result.name, result.text()));
            let text = Input::new(texts.collect::<Vec<_>>().join("\n\n"));
            let attachments = results.iter().flat_map(|result| result.content.attachments());
            Message::User(attachments.cloned().fold(text, Input::with))
        }
    })
}
