//! What the model sees, and how large that is.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::{
    tally::{Count, Tally},
    toolbox::{Toolbox, added_in, measure},
};
use crate::{
    message::{
        Content, ContentSize, Entry, Handle, History, Input, Message, Part, Prompt, ToolMode,
        ToolSpec, json,
    },
    provider::action,
    session::{Compacted, Edit, Offering, Summary},
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Window {
    /// What is sent: the fixed start, and the tools that the history has added.
    pub(super) prompt: Arc<Prompt>,
    pub(super) toolbox: Toolbox,
    /// The tools have changed, and there has been no message to say so with.
    has_untold_tools: bool,
    pub(super) history: History,
    pub(super) summary: Option<Arc<Summary>>,
    pub(super) seen: usize,
    pub(super) call_ids: BTreeSet<String>,
    pub(super) tally: Tally,
    pub(super) system_size: ContentSize,
    prompt_size: ContentSize,
    #[serde(default)]
    is_in_action_mode: bool,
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

    /// The size of everything that comes before the history.
    pub(super) fn fixed_size(&self) -> ContentSize {
        if self.is_in_action_mode && !self.prompt.tools.is_empty() {
            self.prompt_size + action::instructions_size()
        } else {
            self.prompt_size
        }
    }

    pub(super) fn set_tool_mode(&mut self, mode: ToolMode) {
        let is_in_action_mode = mode == ToolMode::Action;
        if self.is_in_action_mode != is_in_action_mode {
            self.is_in_action_mode = is_in_action_mode;
            self.remeasure(0);
        }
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
        if self.has_untold_tools {
            self.tell_of_tools(&self.toolbox.offered());
            self.remeasure(self.seen);
        }
    }

    pub(super) fn set_prompt(&mut self, logged: Arc<Prompt>) {
        self.toolbox.logged = logged;
        self.update_tools();
    }

    pub(super) fn set_offering(&mut self, offering: Offering) {
        self.toolbox.offering = offering;
        self.update_tools();
    }

    pub(super) fn load_skills(&mut self, names: &[String], definitions: &[ToolSpec]) {
        self.toolbox.load(names, definitions);
        self.update_tools();
    }

    /// Appends a change of the tools if it can, and otherwise starts the request afresh.
    fn update_tools(&mut self) {
        let offered = self.toolbox.offered();
        let can_append = self.seen > 0 && self.toolbox.can_append(&offered);
        let mut intact = self.seen;
        if !can_append && (offered != self.toolbox.fixed || self.history.is_empty()) {
            self.restate_tools(offered.clone());
            intact = 0;
        }
        self.tell_of_tools(&offered);
        self.remeasure(intact);
    }

    /// Makes `offered` the fixed start, and takes out of the history whatever that has outdated.
    fn restate_tools(&mut self, offered: Arc<Prompt>) {
        self.system_size = ContentSize::of_text(&offered.system);
        self.prompt_size = measure(&offered);
        self.toolbox.fixed = offered;
        for entry in self.history.edit() {
            if let Some(changes) = entry.tool_changes() {
                *entry = entry.with_tool_changes(self.toolbox.restated(changes.added.iter()));
            }
        }
    }

    /// Has the last message tell of the tools that the model does not know, unless it has been answered.
    fn tell_of_tools(&mut self, offered: &Prompt) {
        // An earlier message that is still unanswered may tell of skills that have been deferred since.
        for entry in self.history.edit().iter_mut().skip(self.seen) {
            if let Some(mut changes) = entry.tool_changes().cloned() {
                changes.added.retain(|tool| self.toolbox.is_wanted(offered, &tool.name));
                *entry = entry.with_tool_changes(changes);
            }
        }
        let is_open = self.history.len() > self.seen;
        match self.history.split_last() {
            Some((last, earlier))
                if is_open && !matches!(last.message(), Message::Assistant(_)) =>
            {
                let told = last.with_tool_changes(self.toolbox.untold(offered, earlier));
                let index = earlier.len();
                self.history.edit()[index] = told;
                self.has_untold_tools = false;
            }
            _ => self.has_untold_tools = !self.toolbox.untold(offered, &self.history).is_empty(),
        }
        self.prompt = self.toolbox.prompt_with(&self.history);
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
            history[index] = history[index].with_message(message);
        }
        if let Some(summary) = &compacted.summary {
            let mut start =
                history.partition_point(|entry| entry.handle() < summary.before.max(Handle(1)));
            // Results never stay without their calls.
            if matches!(history.get(start).map(Entry::message), Some(Message::Results(_))) {
                start += 1;
            }
            let text = format!("{}{}", summary.carried, summary.text);
            // The skills that stay loaded come with the summary.
            let tools = self.toolbox.restated(added_in(&history[..start]));
            let opening = Entry::from(Message::User(Input::new(text))).with_tool_changes(tools);
            history.splice(..start, [opening]);
            self.seen = self.seen.saturating_sub(start) + 1;
            self.summary = Some(Arc::new(summary.clone()));
            self.call_ids = history.iter().flat_map(call_ids).collect();
            intact = 0;
        }
        if compacted.restates_tools() {
            self.toolbox.unload(&compacted.unloaded);
            let offered = self.toolbox.offered();
            let before = self.prompt.clone();
            self.restate_tools(offered.clone());
            self.tell_of_tools(&offered);
            if self.prompt != before {
                intact = 0;
            }
        }
        self.remeasure(intact);
    }

    /// Takes out the message `first` and all later ones. `earlier` is the history before them with its
    /// summary, if the present one no longer has that.
    pub(super) fn rewind(
        &mut self,
        first: Handle,
        earlier: Option<(History, Option<Arc<Summary>>)>,
    ) {
        let mut intact = self.history.partition_point(|entry| entry.handle() < first);
        self.history.edit().truncate(intact);
        self.seen = self.seen.min(intact);
        let offered = self.toolbox.offered();
        if let Some((history, summary)) = earlier {
            self.seen = history.len();
            self.history = history;
            self.summary = summary;
            self.restate_tools(offered.clone());
            intact = 0;
        }
        self.call_ids = self.history.iter().flat_map(call_ids).collect();
        self.tell_of_tools(&offered);
        self.remeasure(intact);
    }

    /// Measures again after a change that left the first `intact` messages alone.
    fn remeasure(&mut self, intact: usize) {
        self.size = self.fixed_size() + self.history.iter().map(Entry::size).sum();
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
