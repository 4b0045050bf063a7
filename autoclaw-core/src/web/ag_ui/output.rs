//! Collects the events of a run, and keeps the messages that the client makes of them.
//!
//! The protocol has no event that takes words back. A restart sends all the messages again instead.

use serde_json::{Value, json};

use super::messages::{tool_call, tool_message};

pub(super) struct Output {
    pub(super) events: Vec<Value>,
    messages: Vec<Value>,
}

impl Output {
    /// `messages` are those that the client has already.
    pub(super) fn new(messages: Vec<Value>) -> Self {
        Self { events: Vec::new(), messages }
    }

    /// Sends `event`, as one of a `sub_agent`'s if there is one.
    pub(super) fn send(&mut self, sub_agent: Option<&str>, mut event: Value) {
        if let Some(sub_agent) = sub_agent {
            event["subagentRunId"] = sub_agent.into();
        }
        self.keep(&event);
        self.events.push(event);
    }

    /// Takes back the message `reply` and the message `reasoning`, as far as the client has them.
    pub(super) fn take_back(&mut self, reply: &str, reasoning: &str) {
        let before = self.messages.len();
        self.messages.retain(|message| message["id"] != reply);
        let mut has_changed = self.messages.len() < before;
        // The client keeps its own reasoning if a snapshot has none, so that is only emptied.
        if let Some(message) = self.find(&reasoning.into()) {
            message["content"] = "".into();
            has_changed = true;
        }
        if has_changed {
            self.events.push(json!({"type": "MESSAGES_SNAPSHOT", "messages": self.messages}));
        }
    }

    pub(super) fn has(&self, id: &str) -> bool {
        self.messages.iter().any(|message| message["id"] == id)
    }

    fn keep(&mut self, event: &Value) {
        let text = |key: &str| event[key].as_str().unwrap_or_default();
        match text("type") {
            "TEXT_MESSAGE_START" => {
                self.message(event, "messageId", text("role"));
            }
            "TEXT_MESSAGE_CONTENT" => {
                append(
                    &mut self.message(event, "messageId", "assistant")["content"],
                    text("delta"),
                );
            }
            "REASONING_MESSAGE_CONTENT" => {
                append(
                    &mut self.message(event, "messageId", "reasoning")["content"],
                    text("delta"),
                );
            }
            "TOOL_CALL_START" => {
                let calls = &mut self.message(event, "parentMessageId", "assistant")["toolCalls"];
                let call = tool_call(text("toolCallId"), text("toolCallName"), "");
                match calls.as_array_mut() {
                    Some(calls) => match calls.iter_mut().find(|it| it["id"] == call["id"]) {
                        Some(earlier) => *earlier = call,
                        None => calls.push(call),
                    },
                    None => *calls = json!([call]),
                }
            }
            "TOOL_CALL_ARGS" => {
                let messages = self.messages.iter_mut().rev();
                let mut calls =
                    messages.filter_map(|it| it.get_mut("toolCalls")?.as_array_mut()).flatten();
                if let Some(call) = calls.find(|call| call["id"] == event["toolCallId"])
                    && let Some(arguments) = call.pointer_mut("/function/arguments")
                {
                    append(arguments, text("delta"));
                }
            }
            "TOOL_CALL_RESULT" => {
                self.push(tool_message(text("toolCallId"), text("content")), event)
            }
            _ => {}
        }
    }

    fn find(&mut self, id: &Value) -> Option<&mut Value> {
        self.messages.iter_mut().rfind(|message| message["id"] == *id)
    }

    /// The message whose id is under `key` in `event`, which is made if there is none.
    fn message(&mut self, event: &Value, key: &str, role: &str) -> &mut Value {
        let place = self.messages.iter().rposition(|message| message["id"] == event[key]);
        let place = place.unwrap_or_else(|| {
            self.push(json!({"id": event[key], "role": role}), event);
            self.messages.len() - 1
        });
        &mut self.messages[place]
    }

    fn push(&mut self, mut message: Value, event: &Value) {
        if let Some(sub_agent) = event.get("subagentRunId") {
            message["subagentRunId"] = sub_agent.clone();
        }
        self.messages.push(message);
    }
}

fn append(text: &mut Value, more: &str) {
    match text {
        Value::String(text) => text.push_str(more),
        _ => *text = more.into(),
    }
}
