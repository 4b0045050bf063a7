//! Sums up what a sub-agent is doing, as the preliminary output of its call.

use serde_json::{Value, json};

use crate::agent::Update;

const MAX_CALLS: usize = 20;

#[derive(Default)]
pub(super) struct SubAgent {
    /// The words of its latest reply.
    text: String,
    is_reply_whole: bool,
    /// How much of them the client has.
    sent: usize,
    /// The skills that it and its own sub-agents have last called.
    calls: Vec<String>,
}

impl SubAgent {
    /// Takes in one of its updates, and returns the output if that is worth sending again.
    pub(super) fn take(&mut self, update: &Update) -> Option<Value> {
        match update {
            Update::Text(more) => {
                if std::mem::take(&mut self.is_reply_whole) {
                    self.text.clear();
                    self.sent = 0;
                }
                self.text.push_str(more);
                // Each output holds all the text, so a long one is sent ever less often.
                if self.text.len() - self.sent <= self.sent / 8 {
                    return None;
                }
            }
            Update::Restart if !self.is_reply_whole => self.text.clear(),
            Update::Replied => self.is_reply_whole = true,
            Update::Started { .. } => {}
            other => {
                self.calls.push(skill_called(other)?.into());
                if self.calls.len() > MAX_CALLS {
                    self.calls.remove(0);
                }
            }
        }
        self.sent = self.text.len();
        Some(json!({"text": self.text, "calls": self.calls}))
    }
}

fn skill_called(update: &Update) -> Option<&str> {
    match update {
        Update::Call { skill, .. } => Some(skill),
        Update::Delegate { update, .. } => skill_called(update),
        _ => None,
    }
}
