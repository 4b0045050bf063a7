//! Gives a page of a conversation the form in which the client keeps it.

use serde_json::{Value, json};

use crate::{
    conversation::{Call, Exchange, Page, Status, Step},
    error::Code,
    human::{Approval, Question},
    message::{Block, Citation, Input},
    session::Outcome,
    web::{inquiry::Inquiry, intent::message_id},
};

/// The tool that a question appears as. The client answers by giving it an output.
pub(super) const QUESTION: &str = "question";

/// The `UIMessage`s with which `useChat` starts after a reload.
pub fn messages(page: &Page) -> Vec<Value> {
    let mut messages = Vec::new();
    for turn in &page.turns {
        if let Some(message) = &turn.message {
            messages.push(
                json!({"id": message_id(turn), "role": "user", "parts": user_parts(message)}),
            );
        }
        messages.push(json!({
            "id": reply_id(turn.turn),
            "role": "assistant",
            "metadata": metadata(&turn.status),
            "parts": reply_parts(turn),
        }));
    }
    messages
}

pub(super) fn reply_id(turn: u64) -> String {
    format!("a{turn}")
}

pub(super) fn metadata(status: &Status) -> Value {
    let status = match status {
        Status::Running => json!("running"),
        Status::Ended(outcome) => json!(outcome),
        Status::Failed(Code::Cancelled) => json!("stopped"),
        Status::Failed(_) => json!("failed"),
    };
    json!({"status": status})
}

pub(super) fn question_input(question: &Question) -> Value {
    json!({"text": question.text, "options": question.options, "multiple": question.multiple})
}

/// It has the same form as a chunk and as a part.
pub(super) fn source(citation: &Citation) -> Option<Value> {
    let url = citation.url.as_ref()?;
    let title = citation.title.as_ref().unwrap_or(url);
    Some(json!({"type": "source-url", "sourceId": url, "url": url, "title": title}))
}

/// It has the same form as a chunk and as a part.
pub(super) fn steering(id: &str, message: &Input) -> Value {
    json!({"type": "steering-message", "id": id, "parts": user_parts(message)})
}

/// What stands as the output of a sub-agent's call that was approved. Its result is the sub-agent's.
pub(super) fn approved() -> Value {
    json!({"approved": true})
}

fn user_parts(message: &Input) -> Vec<Value> {
    let file = |media_type: &str, url: Option<String>| match url {
        Some(url) => json!({"type": "file", "mediaType": media_type, "url": url}),
        None => json!({"type": "text", "text": "[An attachment.]"}),
    };
    let part = |block: &Block| match block {
        Block::Text(text) => match block.as_text_file() {
            Some((name, data)) => {
                let mut part = file("text/plain", Some(format!("data:text/plain;base64,{data}")));
                part["filename"] = name.into();
                part
            }
            None => json!({"type": "text", "text": text}),
        },
        Block::Image(image) => file(image.media_type(), image.data_url()),
        Block::Document(document) => {
            let mut part = file(document.media_type(), document.data_url());
            part["filename"] = document.name().into();
            part
        }
    };
    message.content.iter().map(part).collect()
}

fn reply_parts(turn: &Exchange) -> Vec<Value> {
    let is_waiting = turn.status == Status::Ended(Outcome::Waiting);
    let mut parts = Vec::new();
    for (number, step) in turn.steps.iter().enumerate() {
        for (index, message) in step.steering.iter().enumerate() {
            parts.push(steering(&format!("s{}-{number}-{index}", turn.turn), message));
        }
        // A step with nothing in it would hide the open approvals before it from the client.
        if step.reasoning.is_empty() && step.text.is_empty() && step.calls.is_empty() {
            continue;
        }
        parts.push(json!({"type": "step-start"}));
        for (kind, text) in [("reasoning", &step.reasoning), ("text", &step.text)] {
            if !text.is_empty() {
                parts.push(json!({"type": kind, "text": text, "state": "done"}));
            }
        }
        parts.extend(call_parts(step, is_waiting));
    }
    parts.extend(turn.steps.iter().flat_map(|step| &step.citations).filter_map(source));
    parts
}

/// The client sends its replies only when all else in its last step is done. So a call that waits for its
/// turn is left out, and what is asked on behalf of a call that is under way has a step of its own.
fn call_parts(step: &Step, is_waiting: bool) -> Vec<Value> {
    let works_for = |call: &Call| call.approval.as_ref().and_then(|it| Some(it.via.as_ref()?.call));
    let mut parts = Vec::new();
    let mut answered = Vec::new();
    let mut open = Vec::new();
    for call in &step.calls {
        if let Some(owner) = works_for(call) {
            let has_ended = step.calls.iter().any(|it| it.handle == owner && it.result.is_some());
            let result = match call.is_approved {
                Some(true) => Some(Ok(approved())),
                Some(false) => Some(Err(Code::PermissionDenied)),
                None => has_ended.then_some(Err(Code::Cancelled)),
            };
            let list = if result.is_some() { &mut answered } else { &mut open };
            list.push(tool_part(call, result.as_ref()));
            continue;
        }
        let has_begun = call.result.is_some()
            || call.approval.is_some()
            || !call.questions.is_empty()
            || step.calls.iter().any(|other| works_for(other) == Some(call.handle));
        if has_begun || !is_waiting {
            parts.push(tool_part(call, call.result.as_ref()));
        }
        for ((question, answer), number) in call.questions.iter().zip(1..) {
            let mut part = json!({
                "type": format!("tool-{QUESTION}"),
                "toolCallId": Inquiry::Question(question, number).id(),
                "input": question_input(question),
                "state": "input-available",
            });
            match answer {
                Some(answer) => {
                    set_result(&mut part, &Ok(answer.to_string().into()));
                    answered.push(part);
                }
                None if call.result.is_none() => open.push(part),
                None => {}
            }
        }
    }
    for asked in [answered, open].into_iter().filter(|asked| !asked.is_empty()) {
        parts.push(json!({"type": "step-start"}));
        parts.extend(asked);
    }
    parts
}

fn tool_part(call: &Call, result: Option<&Result<Value, Code>>) -> Value {
    let mut part = json!({
        "type": format!("tool-{}", call.skill),
        "toolCallId": call.handle.0.to_string(),
        "input": call.arguments,
        "state": "input-available",
    });
    let decided = |approval: &Approval, is_approved: bool| json!({"id": Inquiry::Approval(approval).id(), "approved": is_approved});
    match (&call.approval, call.is_approved, result) {
        (Some(approval), Some(false), _) => {
            part["state"] = "output-denied".into();
            part["approval"] = decided(approval, false);
        }
        (Some(approval), None, None) => {
            part["state"] = "approval-requested".into();
            let id = Inquiry::Approval(approval).id();
            part["approval"] = json!({"id": id, "requestReason": approval.reason});
        }
        (approval, is_approved, Some(result)) => {
            set_result(&mut part, result);
            if let (Some(approval), Some(true)) = (approval, is_approved) {
                part["approval"] = decided(approval, true);
            }
        }
        (_, _, None) => {}
    }
    part
}

fn set_result(part: &mut Value, result: &Result<Value, Code>) {
    match result {
        Ok(output) => {
            part["state"] = "output-available".into();
            part["output"] = output.clone();
        }
        Err(code) => {
            part["state"] = "output-error".into();
            part["errorText"] = code.as_str().into();
        }
    }
}
