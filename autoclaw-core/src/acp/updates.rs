//! Tells an editor what an event means.

use serde_json::{Value, json};

use crate::{
    message::Handle,
    session::{Event, View},
    skill::{Effect, Skills},
};

pub(super) fn chunk(kind: &str, text: &str) -> Value {
    json!({"sessionUpdate": kind, "content": {"type": "text", "text": text}})
}

pub(super) fn of_call(call: Handle, status: &str, text: Option<&str>) -> Value {
    let content =
        text.map(|text| json!([{"type": "content", "content": {"type": "text", "text": text}}]));
    json!({
        "sessionUpdate": "tool_call_update",
        "toolCallId": call.0.to_string(),
        "status": status,
        "content": content,
    })
}

/// The updates for `event`, which `view` has taken in. Words that were `streamed` are not told
/// again.
pub(super) fn of_event(event: &Event, view: &View, skills: &Skills, streamed: bool) -> Vec<Value> {
    match event {
        Event::User(input) if !streamed => vec![chunk("user_message_chunk", &input.text())],
        Event::Reply(reply) => {
            let words = Some(reply.text()).filter(|text| !streamed && !text.is_empty());
            let calls = view.pending_calls().map(|open| {
                let name = &open.call.name;
                let arguments = open.call.arguments.parse::<Value>().ok();
                let id = open.handle.0.to_string();
                let kind = kind(name, skills);
                json!({
                    "sessionUpdate": "tool_call",
                    "toolCallId": id,
                    "title": name,
                    "kind": kind,
                    "rawInput": arguments,
                })
            });
            words.map(|text| chunk("agent_message_chunk", &text)).into_iter().chain(calls).collect()
        }
        Event::CallStarted { call, .. } => vec![of_call(*call, "in_progress", None)],
        Event::Result(result) => {
            let status = if result.result.is_ok() { "completed" } else { "failed" };
            let todos = view.values().get("todos").and_then(Value::as_array);
            let todos = todos.filter(|_| result.skill == "todo_write" && result.result.is_ok());
            let entry = |todo: &Value| {
                json!({
                    "content": todo["content"],
                    "status": todo["status"],
                    "priority": "medium",
                })
            };
            let plan = todos.map(|todos| {
                json!({
                    "sessionUpdate": "plan",
                    "entries": Value::from_iter(todos.iter().map(entry)),
                })
            });
            let text = result.text();
            [of_call(result.call, status, Some(&crate::message::text::excerpt(&text, 64 << 10)))]
                .into_iter()
                .chain(plan)
                .collect()
        }
        _ => Vec::new(),
    }
}

fn kind(skill: &str, skills: &Skills) -> &'static str {
    match skill {
        "file_write" | "file_edit" => "edit",
        "file_find" | "web_search" | "recall" => "search",
        "code_execute" | "job_start" => "execute",
        "web_fetch" => "fetch",
        _ if skills.get(skill).is_ok_and(|skill| skill.definition().effect == Effect::ReadOnly) => {
            "read"
        }
        _ => "other",
    }
}
