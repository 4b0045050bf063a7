//! What the model sees, and how large that is.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::tally::{Count, Tally};
use crate::{
    message::{
        Content, ContentSize, Entry, Handle, History, Input, Message, Part, Prompt, ToolKind,
        ToolSpec, json,
    },
    session::{Compacted, Edit, Summary},
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Window {
    /// What is sent: the logged prompt without the deferred skills that are not loaded.
    pub(super) prompt: Arc<Prompt>,
    pub(super) logged_prompt: Arc<Prompt>,
    /// In the order in which they were loaded.
    loaded_skills: Vec<String>,
    pub(super) history: History,
    pub(super) summary: Option<Arc<Summary>>,
    pub(super) seen: usize,
    pub(super) call_ids: BTreeSet<String>,
    pub(super) tally: Tally,
    pub(super) system_size: ContentSize,
    pub(super) prompt_size: ContentSize,
    /// Of the prompt and the history together.
    pub(super) size: ContentSize,
    /// The content of each message or result from which attachments were just left out.
    left_out: Originals,
}

type Originals = BTreeMap<Handle, Content>;

impl Window {
    pub(super) fn tokens(&self) -> u64 {
        self.tally.tokens(self.size)
    }

    /// Takes in that the whole window came to `tokens`. Returns whether that was believed.
    pub(super) fn count(&mut self, tokens: u64) -> bool {
        self.tally.count(self.size, Count { messages: self.history.len(), tokens })
    }

    /// Takes in that the model has replied to the whole window.
    pub(super) fn mark_seen(&mut self) {
        self.seen = self.history.len();
        self.left_out.clear();
    }

    pub(super) fn push(&mut self, handle: Handle, message: Message) {
        let entry = Entry::new(handle, message);
        self.size = self.size + entry.size();
        self.call_ids.extend(call_ids(&entry));
        self.history.push(entry);
    }

    pub(super) fn set_prompt(&mut self, logged: Arc<Prompt>) {
        self.logged_prompt = logged;
        self.offer_tools();
    }

    pub(super) fn load_skills(&mut self, names: &[String]) {
        for name in names {
            if !self.loaded_skills.contains(name) {
                self.loaded_skills.push(name.clone());
            }
        }
        self.offer_tools();
    }

    fn offer_tools(&mut self) {
        let all = &self.logged_prompt;
        let is_deferred = |tool: &&ToolSpec| tool.kind == ToolKind::Deferred;
        let prompt = if all.tools.iter().any(|tool| is_deferred(&tool)) {
            let named = |name| all.tools.iter().filter(is_deferred).find(|tool| tool.name == name);
            let loaded = self.loaded_skills.iter().map(String::as_str).filter_map(named);
            let tools = all.tools.iter().filter(|tool| !is_deferred(tool)).chain(loaded);
            Arc::new(Prompt { system: all.system.clone(), tools: tools.cloned().collect() })
        } else {
            all.clone()
        };
        self.system_size = ContentSize::of_text(&prompt.system);
        self.prompt_size = ContentSize::of_prompt(&prompt);
        self.prompt = prompt;
        self.remeasure(0);
    }

    pub(super) fn compact(&mut self, compacted: &Compacted) {
        let mut edits = BTreeMap::<_, Vec<_>>::new();
        for edit in &compacted.edits {
            let after = self.history.partition_point(|entry| entry.handle() <= edit.handle());
            if let Some(index) = after.checked_sub(1) {
                edits.entry(index).or_default().push(edit);
            }
        }
        let mut intact = edits.keys().next().copied().unwrap_or(usize::MAX);
        let history = self.history.edit();
        for (index, edits) in edits {
            let handle = history[index].handle();
            let mut message = history[index].message().clone();
            for edit in edits {
                apply(edit, handle, &mut message, &mut self.left_out);
            }
            history[index] = Entry::new(handle, message);
        }
        if let Some(summary) = &compacted.summary {
            let mut start =
                history.partition_point(|entry| entry.handle() < summary.before.max(Handle(1)));
            // Results never stay without their calls.
            if matches!(history.get(start).map(Entry::message), Some(Message::Results(_))) {
                start += 1;
            }
            let text = format!("{}{}", summary.carried, summary.text);
            history.splice(..start, [Entry::from(Message::User(Input::new(text)))]);
            self.seen = self.seen.saturating_sub(start) + 1;
            self.summary = Some(Arc::new(summary.clone()));
            self.call_ids = history.iter().flat_map(call_ids).collect();
            intact = 0;
        }
        self.remeasure(intact);
    }

    /// Measures again after a change that left the first `intact` messages alone.
    fn remeasure(&mut self, intact: usize) {
        self.size = self.prompt_size + self.history.iter().map(Entry::size).sum();
        self.tally.remeasure(self.size, intact);
    }
}

fn call_ids(entry: &Entry) -> impl Iterator<Item = String> {
    let parts = if let Message::Assistant(parts) = entry.message() { &parts[..] } else { &[] };
    parts.iter().filter_map(Part::as_call).map(|call| call.id.clone())
}

/// Applies `edit` to `message`, whose own handle is `handle`.
fn apply(edit: &Edit, handle: Handle, message: &mut Message, originals: &mut Originals) {
    let content = match message {
        Message::User(input) if edit.handle() == handle => &mut input.content,
        Message::Assistant(parts) if edit.handle() == handle => return apply_to_reply(edit, parts),
        Message::Results(results) => {
            let Some(result) = results.iter_mut().find(|result| result.handle == edit.handle())
            else {
                return;
            };
            &mut result.content
        }
        _ => return,
    };
    match edit {
        // Providers reject empty content.
        Edit::Replace { text, .. } if !text.trim().is_empty() => *content = text.as_str().into(),
        Edit::LeaveOut { handle, positions, note } => {
            originals.insert(*handle, content.clone());
            let mut places = 0..;
            content.blocks_mut().retain(|block| {
                !block.is_attachment() || places.next().is_some_and(|at| !positions.contains(&at))
            });
            content.append_text(note);
        }
        Edit::Restore { handle } => {
            if let Some(original) = originals.remove(handle) {
                *content = original;
            }
        }
        _ => {}
    }
}

fn apply_to_reply(edit: &Edit, parts: &mut Vec<Part>) {
    match edit {
        Edit::Replace { text, .. } if !text.trim().is_empty() => {
            parts.retain(|part| part.as_call().is_some());
            parts.insert(0, Part::Text(text.clone()));
        }
        Edit::DropReasoning { .. } => parts.retain(|part| !part.is_dispensable()),
        Edit::ShortenCall { call, arguments, .. } if json::is_object(arguments) => {
            let mut calls = parts.iter_mut().filter(|part| part.as_call().is_some());
            if let Some(Part::Call(call)) = calls.nth(*call) {
                call.arguments.clone_from(arguments);
            }
        }
        _ => {}
    }
}
