//! Action mode: skills for models without native tool calls.
//!
//! The tools are described in the system prompt, calls and results become plain messages, and the
//! reply is one JSON object. Above this layer, and in the log, it all looks like native calls.

mod reply;

use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};

use self::reply::AnswerStream;
use super::{Delta, PerPrompt, Request, Sink, reading::Reading, tool_list};
use crate::{
    error::{Code, Error, Result},
    message::{
        ContentSize, Entry, Input, Message, Part, Prompt, Response, ToolChoice, ToolKind, ToolSpec,
        schema,
    },
};

pub(crate) const FINAL_ANSWER: &str = "final_answer";
/// A small model that is held to a schema tends to fill in the optional fields too.
const HOW_TO_ACT: &str = "Reply with one JSON object and nothing else: {\"action\": NAME, \"parameters\": \
    {...}}\nGive the required parameters. Give another only if its value has been stated; never \
    make one up or repeat a default. After an action you get its result.";
/// The last line of the list of tools. Unlike theirs, its schema has no spaces: with them, a small model
/// that was not trained on tools writes gibberish for its answer.
const FINAL_ANSWER_LINE: &str = concat!(
    r#"{"type": "function", "function": {"name": "final_answer", "#,
    r#""description": "Give the user your answer, once you have it.", "parameters": "#,
    r#"{"additionalProperties":false,"properties":{"answer":{"type":"string"}},"#,
    r#""required":["answer"],"type":"object"}}}"#,
    "\n",
);

/// The size of what action mode adds to a prompt, whatever its tools are.
pub(crate) fn instructions_size() -> ContentSize {
    static SIZE: LazyLock<ContentSize> =
        LazyLock::new(|| ContentSize::of_text(&Catalogue::new(&Prompt::default()).prompt.system));
    *SIZE
}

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
        reading: &Reading<'_>,
        native: &Request,
        sink: &mut Sink<'_>,
    ) -> Result<Response> {
        if let Some(tool) = native.prompt.tools.iter().find(|tool| tool.kind == ToolKind::Hosted) {
            let message = format!("the hosted tool `{}` needs native tool calls", tool.name);
            return Err(Error::new(Code::InvalidRequest, message));
        }
        let catalogue = self.0.get(&native.prompt, Catalogue::new);
        let answer = (!native.aside).then(|| catalogue.schema_for(native));
        let as_plain = |entry: &Entry| entry.memo(0, |it| entry.with_message(plain(it))).clone();
        let history = native.history.iter().map(as_plain).collect();
        let typed = native.answer.is_some();
        let prompt = catalogue.prompt.clone();
        let tool_choice = ToolChoice::Auto;
        let request = Request { prompt, history, answer, tool_choice, ..native.clone() };

        let mut stream = AnswerStream::default();
        let mut relay = |delta: Delta<'_>| match delta {
            Delta::Text(text) if !typed => stream.push(text, sink),
            Delta::Text(text) => sink(Delta::Other(text)),
            Delta::Restart => {
                stream = AnswerStream::default();
                sink(delta);
            }
            other => sink(other),
        };
        let mut response = reading.complete(&request, &mut relay).await?;
        let text = response.text();
        if !text.trim().is_empty() && !response.finish.is_correctable() {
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
        system += if system.is_empty() { "You are a helpful assistant. " } else { "\n\n" };
        // A deferred one is described in the message that it came with.
        let listed = native.tools.iter().filter(|tool| tool.kind != ToolKind::Deferred);
        let list = tool_list::enclose(&(tool_list::lines(listed) + FINAL_ANSWER_LINE));
        system += &format!("You can call these tools:\n{list}\n\n{HOW_TO_ACT}");
        let actions: Vec<_> =
            native.tools.iter().map(|tool| action(&tool.name, parameters_of(tool))).collect();
        let prompt = Arc::new(Prompt { system, tools: Vec::new() });
        Self { prompt, any: choice(&actions, None), actions }
    }

    /// The schema of the actions that `request` allows.
    fn schema_for(&self, request: &Request) -> Arc<Value> {
        let typed = request.answer.as_deref();
        let chosen =
            |name: &String| request.prompt.tools.iter().position(|tool| tool.name == *name);
        match &request.tool_choice {
            _ if request.answer_only => choice(&[], typed),
            ToolChoice::None => choice(&[], typed),
            ToolChoice::Required => one_of(&self.actions),
            ToolChoice::Skill(name) if let Some(at) = chosen(name) => {
                one_of(&self.actions[at..=at])
            }
            _ if typed.is_some() => choice(&self.actions, typed),
            _ => self.any.clone(),
        }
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

/// Small models write `null` for an optional field that they have no value for. A grammar that
/// forbade it would force them to make one up.
fn parameters_of(tool: &ToolSpec) -> Value {
    let mut parameters = schema::inlined(&tool.parameters);
    schema::visit(&mut parameters, &mut |object| {
        schema::optional_fields(object).for_each(schema::allow_null);
    });
    parameters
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
    one_of(&[actions, &[action(FINAL_ANSWER, answer_parameters(answer))]].concat())
}

fn one_of(actions: &[Value]) -> Arc<Value> {
    let mut schema = match actions {
        [only] => only.clone(),
        _ => json!({"anyOf": actions}),
    };
    schema.sort_all_objects();
    Arc::new(schema)
}

/// `message` as a model without tools would have written or read it.
fn plain(message: &Message) -> Message {
    let written = |name: &str, parameters: &str| {
        format!("{{\"action\": {}, \"parameters\": {parameters}}}", Value::from(name))
    };
    match message {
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
    }
}
