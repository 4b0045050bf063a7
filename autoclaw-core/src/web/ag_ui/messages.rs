//! Gives a page of a conversation the form in which the client keeps it.

use serde_json::{Value, json};

use crate::{
    conversation::{Call, Page, Status},
    error::Code,
    message::{Block, Handle, Input, visible},
    session::Outcome,
    web::{inquiry::Inquiry, intent::message_id},
};

const STEERING: &str = "-steering-";

/// The messages with which a client starts after a reload.
pub fn messages(page: &Page) -> Vec<Value> {
    let mut messages = Vec::new();
    for turn in &page.turns {
        messages.extend(turn.message.iter().map(|message| user(&message_id(turn), message)));
        for (step, number) in turn.steps.iter().zip(0..) {
            let id = reply_id(turn.turn, number);
            let steering = step.steering.iter().enumerate();
            messages
                .extend(steering.map(|(index, message)| user(&steering_id(&id, index), message)));
            if !step.reasoning.is_empty() {
                messages.push(json!({"id": reasoning_id(&id), "role": "reasoning", "content": step.reasoning}));
            }
            let is_own = |call: &&Call| call.approval.as_ref().is_none_or(|it| it.via.is_none());
            let calls: Vec<_> = step.calls.iter().filter(is_own).collect();
            let mut reply = json!({"id": id, "role": "assistant"});
            if !step.text.is_empty() {
                reply["content"] = step.text.clone().into();
            }
            if !calls.is_empty() {
                let written = |it: &&Call| {
                    tool_call(&call_id(it.handle), &it.skill, &it.arguments.to_string())
                };
                reply["toolCalls"] = calls.iter().map(written).collect();
            }
            if !step.text.is_empty() || !calls.is_empty() {
                messages.push(reply);
            }
            messages.extend(calls.iter().filter_map(|call| result(call)));
        }
    }
    messages
}

/// What the page's last turn is waiting for, as the client's `pendingInterrupts`.
pub fn interrupts(page: &Page) -> Vec<Value> {
    let waiting = page.turns.last().filter(|turn| turn.status == Status::Ended(Outcome::Waiting));
    let calls =
        waiting.into_iter().flat_map(|turn| &turn.steps).rev().find(|it| !it.calls.is_empty());
    calls
        .into_iter()
        .flat_map(|step| &step.calls)
        .filter_map(Inquiry::of_shown)
        .map(interrupt)
        .collect()
}

pub(super) fn interrupt(inquiry: Inquiry<'_>) -> Value {
    let form = |field: &str, schema: Value| json!({"type": "object", "properties": {field: schema}, "required": [field]});
    match inquiry {
        Inquiry::Approval(approval) => {
            let mut interrupt = json!({
                "id": inquiry.id(),
                "reason": "confirmation",
                "message": approval.to_string(),
                "responseSchema": form("approved", json!({"type": "boolean"})),
                "metadata": {"skill": approval.skill, "arguments": approval.arguments},
            });
            // After a reload, the client does not have a sub-agent's calls.
            if approval.via.is_none() {
                interrupt["reason"] = "tool_call".into();
                interrupt["toolCallId"] = call_id(approval.call).into();
            }
            interrupt
        }
        Inquiry::Question(question, _) => json!({
            "id": inquiry.id(),
            "reason": "input_required",
            "message": visible(&question.text),
            "responseSchema": form("answer", json!({"type": ["string", "array"]})),
            "metadata": {"options": question.options, "multiple": question.multiple},
        }),
    }
}

pub(super) fn reply_id(turn: u64, step: u64) -> String {
    format!("a{turn}-{step}")
}

/// The id of a message that steered the turn just before `reply`.
pub(super) fn steering_id(reply: &str, index: usize) -> String {
    format!("{reply}{STEERING}{index}")
}

/// Whether `message` is one with which the person began a turn, or wants to.
pub(super) fn is_a_request(message: &Value) -> bool {
    message["role"] == "user" && !message["id"].as_str().is_some_and(|id| id.contains(STEERING))
}

pub(super) fn reasoning_id(reply: &str) -> String {
    format!("{reply}-reasoning")
}

pub(super) fn call_id(call: Handle) -> String {
    call.0.to_string()
}

pub(super) fn result_id(call: &str) -> String {
    format!("{call}-result")
}

pub(super) fn tool_call(id: &str, skill: &str, arguments: &str) -> Value {
    json!({"id": id, "type": "function", "function": {"name": skill, "arguments": arguments}})
}

pub(super) fn tool_message(call: &str, content: &str) -> Value {
    json!({"id": result_id(call), "role": "tool", "toolCallId": call, "content": content})
}

pub(super) fn failed(code: &Code) -> String {
    json!({"error": {"code": code}}).to_string()
}

fn result(call: &Call) -> Option<Value> {
    let content = match call.result.as_ref()? {
        Ok(Value::String(text)) => text.clone(),
        Ok(other) => other.to_string(),
        Err(code) => failed(code),
    };
    Some(tool_message(&call_id(call.handle), &content))
}

fn user(id: &str, message: &Input) -> Value {
    let file = |kind: &str, media_type: &str, base64: Option<String>| match base64 {
        Some(data) => {
            json!({"type": kind, "source": {"type": "data", "value": data, "mimeType": media_type}})
        }
        None => json!({"type": "text", "text": "[An attachment.]"}),
    };
    let document = |name: &str, media_type: &str, base64: Option<String>| {
        let mut part = file("document", media_type, base64);
        part["metadata"] = json!({"filename": name});
        part
    };
    let part = |block: &Block| match block {
        Block::Text(text) => match block.as_text_file() {
            Some((name, data)) => document(&name, "text/plain", Some(data)),
            None => json!({"type": "text", "text": text}),
        },
        Block::Image(image) => file("image", image.media_type(), image.blob().base64()),
        Block::Document(it) => document(it.name(), it.media_type(), it.blob().base64()),
    };
    let mut parts: Vec<_> = message.content.iter().map(part).collect();
    let content = match &mut parts[..] {
        [only] if only["type"] == "text" => only["text"].take(),
        _ => parts.into(),
    };
    json!({"id": id, "role": "user", "content": content})
}
