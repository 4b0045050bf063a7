//! Encodes the updates of one agent in a run: the session's own, or a sub-agent.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    messages::{self, failed},
    output::Output,
};
use crate::{
    agent::Update,
    conversation::Disclosure,
    error::Code,
    human::Verdict,
    message::{Handle, Input},
    session::{Event, PendingCall},
    web::Failure,
};

#[derive(Default)]
pub(super) struct Lane {
    /// A sub-agent's id, with which all its other ids start.
    id: Option<String>,
    /// `None` until it has started.
    turn: Option<u64>,
    step: u64,
    is_writing: bool,
    is_thinking: bool,
    /// The calls that are being written, each with its skill and its arguments so far.
    drafts: BTreeMap<Handle, (String, String)>,
    /// The skill of each call that has no result yet.
    skills: BTreeMap<Handle, String>,
    /// By the call that they work for, and their name.
    sub_agents: BTreeMap<(Handle, String), Lane>,
}

/// How a sub-agent's part in a run ends.
#[derive(Clone, Copy)]
pub(super) enum End<'a> {
    Finished,
    Suspended,
    Failed(&'a Code),
}

impl Lane {
    pub(super) fn take(&mut self, update: &Update, disclosure: &Disclosure, out: &mut Output) {
        match update {
            Update::Started { turn, steps, open, broke_off } => {
                self.turn = Some(*turn);
                self.step = *steps;
                for call in open {
                    self.go_on_with(call, out);
                }
                if *broke_off {
                    self.take_back_reply(out);
                }
            }
            Update::Logged(record) if self.turn.is_some() => {
                if let Event::User(message) = &record.event {
                    self.steer(message, out);
                }
            }
            Update::Text(more) if !more.is_empty() => self.write(more, out),
            Update::Reasoning(more) if disclosure.reasoning && !more.is_empty() => {
                self.think(more, out)
            }
            Update::CallDelta { call, skill, arguments }
                if disclosure.shows_drafts() && disclosure.shows(skill) =>
            {
                self.write_call(*call, skill, arguments, self.step, out);
            }
            Update::Restart => self.take_back_reply(out),
            Update::Replied => {
                self.close_words(out);
                self.step += 1;
            }
            Update::Call { call, skill, arguments } => {
                self.complete_call(*call, skill, &disclosure.arguments(skill, arguments), out);
            }
            Update::Progress { call, message } if self.is_disclosed(*call, disclosure) => {
                let value = json!({"toolCallId": self.call_id(*call), "message": message});
                self.send(out, json!({"type": "CUSTOM", "name": "progress", "value": value}));
            }
            Update::Delegate { call, name, update } if self.is_disclosed(*call, disclosure) => {
                self.sub_agent(*call, name, out).take(update, disclosure, out);
            }
            Update::Result { call, text, is_error } => {
                let shown = if self.is_disclosed(*call, disclosure) { text } else { "null" };
                self.end_call(*call, if *is_error { Err(code_in(text)) } else { Ok(shown) }, out);
            }
            _ => {}
        }
    }

    /// Ends all that is open, as the protocol demands before a run or a sub-agent ends.
    pub(super) fn close(&mut self, end: End<'_>, out: &mut Output) {
        self.close_words(out);
        self.close_drafts(out);
        for sub_agent in std::mem::take(&mut self.sub_agents).into_values() {
            sub_agent.end(end, out);
        }
    }

    fn end(mut self, end: End<'_>, out: &mut Output) {
        self.close(end, out);
        let event = match end {
            End::Finished => json!({"type": "SUBAGENT_FINISHED"}),
            End::Suspended => {
                json!({"type": "SUBAGENT_FINISHED", "outcome": {"type": "suspended"}})
            }
            End::Failed(code) => {
                json!({"type": "SUBAGENT_ERROR", "code": code, "message": Failure::of_a_turn(code).message})
            }
        };
        self.send(out, event);
    }

    fn send(&self, out: &mut Output, event: Value) {
        out.send(self.id.as_deref(), event);
    }

    fn own_id(&self, id: &str) -> String {
        self.id.as_ref().map_or_else(|| id.into(), |own| format!("{own}/{id}"))
    }

    fn reply_id(&self, step: u64) -> String {
        self.own_id(&messages::reply_id(self.turn.unwrap_or_default(), step))
    }

    fn reasoning_id(&self) -> String {
        messages::reasoning_id(&self.reply_id(self.step))
    }

    fn call_id(&self, call: Handle) -> String {
        self.own_id(&messages::call_id(call))
    }

    fn is_disclosed(&self, call: Handle, disclosure: &Disclosure) -> bool {
        self.skills.get(&call).is_some_and(|skill| disclosure.shows(skill))
    }

    fn go_on_with(&mut self, open: &PendingCall, out: &mut Output) {
        self.skills.insert(open.handle, open.call.name.clone());
        if let (Some(Verdict::Edit { arguments }), None) = (&open.verdict, open.via()) {
            self.complete_call(open.handle, &open.call.name, arguments, out);
        }
    }

    fn steer(&mut self, message: &Input, out: &mut Output) {
        self.close_words(out);
        let mut ids = (0..).map(|index| messages::steering_id(&self.reply_id(self.step), index));
        let id = ids.find(|id| !out.has(id));
        self.send(out, json!({"type": "TEXT_MESSAGE_START", "messageId": id, "role": "user"}));
        self.send(
            out,
            json!({"type": "TEXT_MESSAGE_CONTENT", "messageId": id, "delta": message.text()}),
        );
        self.send(out, json!({"type": "TEXT_MESSAGE_END", "messageId": id}));
    }

    fn write(&mut self, more: &str, out: &mut Output) {
        self.close_thinking(out);
        let id = self.reply_id(self.step);
        if !std::mem::replace(&mut self.is_writing, true) {
            self.send(
                out,
                json!({"type": "TEXT_MESSAGE_START", "messageId": id, "role": "assistant"}),
            );
        }
        self.send(out, json!({"type": "TEXT_MESSAGE_CONTENT", "messageId": id, "delta": more}));
    }

    fn think(&mut self, more: &str, out: &mut Output) {
        let id = self.reasoning_id();
        if !std::mem::replace(&mut self.is_thinking, true) {
            self.send(out, json!({"type": "REASONING_START", "messageId": id}));
            self.send(
                out,
                json!({"type": "REASONING_MESSAGE_START", "messageId": id, "role": "reasoning"}),
            );
        }
        self.send(
            out,
            json!({"type": "REASONING_MESSAGE_CONTENT", "messageId": id, "delta": more}),
        );
    }

    fn close_thinking(&mut self, out: &mut Output) {
        if std::mem::take(&mut self.is_thinking) {
            for kind in ["REASONING_MESSAGE_END", "REASONING_END"] {
                self.send(out, json!({"type": kind, "messageId": self.reasoning_id()}));
            }
        }
    }

    fn close_words(&mut self, out: &mut Output) {
        self.close_thinking(out);
        if std::mem::take(&mut self.is_writing) {
            self.send(
                out,
                json!({"type": "TEXT_MESSAGE_END", "messageId": self.reply_id(self.step)}),
            );
        }
    }

    fn close_drafts(&mut self, out: &mut Output) {
        for call in std::mem::take(&mut self.drafts).into_keys() {
            self.send(out, json!({"type": "TOOL_CALL_END", "toolCallId": self.call_id(call)}));
        }
    }

    fn take_back_reply(&mut self, out: &mut Output) {
        self.close_words(out);
        self.close_drafts(out);
        out.take_back(&self.reply_id(self.step), &self.reasoning_id());
    }

    fn write_call(&mut self, call: Handle, skill: &str, more: &str, step: u64, out: &mut Output) {
        let id = self.call_id(call);
        if !self.drafts.contains_key(&call) {
            let start = json!({
                "type": "TOOL_CALL_START",
                "toolCallId": id,
                "toolCallName": skill,
                "parentMessageId": self.reply_id(step),
            });
            self.send(out, start);
        }
        self.drafts.entry(call).or_insert_with(|| (skill.into(), String::new())).1.push_str(more);
        if !more.is_empty() {
            self.send(out, json!({"type": "TOOL_CALL_ARGS", "toolCallId": id, "delta": more}));
        }
    }

    /// A client that is sent a call a second time takes the new one.
    fn complete_call(&mut self, call: Handle, skill: &str, arguments: &Value, out: &mut Output) {
        let end = json!({"type": "TOOL_CALL_END", "toolCallId": self.call_id(call)});
        let draft = self.drafts.remove(&call);
        let is_as_drafted = draft.as_ref().is_some_and(|(name, written)| {
            name == skill && serde_json::from_str::<Value>(written).is_ok_and(|it| it == *arguments)
        });
        if draft.is_some() {
            self.send(out, end.clone());
        }
        if !is_as_drafted {
            self.write_call(call, skill, &arguments.to_string(), self.step.saturating_sub(1), out);
            self.drafts.remove(&call);
            self.send(out, end);
        }
        self.skills.insert(call, skill.into());
    }

    fn sub_agent(&mut self, call: Handle, name: &str, out: &mut Output) -> &mut Self {
        let call_id = self.call_id(call);
        self.sub_agents.entry((call, name.into())).or_insert_with(|| {
            let id = format!("{call_id}/{name}");
            let mut started = json!({
                "type": "SUBAGENT_STARTED",
                "name": self.skills.get(&call),
                "parentToolCallId": call_id,
            });
            if let Some(parent) = &self.id {
                started["parentSubagentRunId"] = parent.clone().into();
            }
            out.send(Some(&id), started);
            Self { id: Some(id), ..Self::default() }
        })
    }

    fn end_call(&mut self, call: Handle, result: Result<&str, Code>, out: &mut Output) {
        // A call that is not known here is one of an earlier turn, which this one has ended.
        if self.skills.remove(&call).is_none() {
            return;
        }
        let end = result.as_ref().map_or_else(End::Failed, |_| End::Finished);
        for (_, sub_agent) in self.sub_agents.extract_if(.., |(owner, _), _| *owner == call) {
            sub_agent.end(end, out);
        }
        let content = result.map_or_else(|code| failed(&code), String::from);
        let id = self.call_id(call);
        let event = json!({
            "type": "TOOL_CALL_RESULT",
            "messageId": messages::result_id(&id),
            "toolCallId": id,
            "content": content,
            "role": "tool",
        });
        self.send(out, event);
    }
}

/// The code in the JSON of a failed call.
fn code_in(error: &str) -> Code {
    let error: Value = serde_json::from_str(error).unwrap_or_default();
    error["error"]["code"].as_str().map_or(Code::Unknown, Code::from)
}
