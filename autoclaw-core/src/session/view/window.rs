//! What the model sees, and how large that is.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::tally::{Count, Tally};
use crate::{
    message::{Bulk, Entry, Handle, History, Image, Input, Message, Part, Prompt, json},
    session::{Compacted, Edit, Summary},
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Window {
    pub(super) prompt: Arc<Prompt>,
    pub(super) history: History,
    pub(super) summary: Option<Arc<Summary>>,
    pub(super) seen: usize,
    pub(super) call_ids: BTreeSet<String>,
    pub(super) tally: Tally,
    pub(super) system_bulk: Bulk,
    pub(super) prompt_bulk: Bulk,
    /// Of the prompt and the history together.
    pub(super) bulk: Bulk,
    /// The text and images of each message or result from which images were just left out.
    left_out: Originals,
}

type Originals = BTreeMap<Handle, (String, Vec<Image>)>;

impl Window {
    pub(super) fn tokens(&self) -> u64 {
        self.tally.tokens(self.bulk)
    }

    /// Takes in that the whole window came to `tokens`. Returns whether that was believed.
    pub(super) fn count(&mut self, tokens: u64) -> bool {
        self.tally.count(self.bulk, Count { messages: self.history.len(), tokens })
    }

    /// Takes in that the model has replied to the whole window.
    pub(super) fn mark_seen(&mut self) {
        self.seen = self.history.len();
        self.left_out.clear();
    }

    pub(super) fn push(&mut self, handle: Handle, message: Message) {
        let entry = Entry::new(handle, message);
        self.bulk = self.bulk + entry.bulk();
        self.call_ids.extend(call_ids(&entry));
        self.history.push(entry);
    }

    pub(super) fn set_prompt(&mut self, prompt: Arc<Prompt>) {
        self.system_bulk = Bulk::of_text(&prompt.system);
        (self.prompt_bulk, self.prompt) = (Bulk::of_prompt(&prompt), prompt);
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
            let (handle, mut message) = (history[index].handle(), history[index].message().clone());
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
        self.bulk = self.prompt_bulk + self.history.iter().map(Entry::bulk).sum();
        self.tally.remeasure(self.bulk, intact);
    }
}

fn call_ids(entry: &Entry) -> impl Iterator<Item = String> {
    let parts = if let Message::Assistant(parts) = entry.message() { &parts[..] } else { &[] };
    parts.iter().filter_map(Part::as_call).map(|call| call.id.clone())
}

/// Applies `edit` to `message`, whose own handle is `handle`.
fn apply(edit: &Edit, handle: Handle, message: &mut Message, originals: &mut Originals) {
    let (text, images) = match message {
        Message::User(input) if edit.handle() == handle => (&mut input.text, &mut input.images),
        Message::Assistant(parts) if edit.handle() == handle => return apply_to_reply(edit, parts),
        Message::Results(results) => {
            let Some(result) = results.iter_mut().find(|result| result.handle == edit.handle())
            else {
                return;
            };
            (&mut result.text, &mut result.images)
        }
        _ => return,
    };
    match edit {
        // Providers reject empty content.
        Edit::Replace { text: new, .. } if !new.trim().is_empty() => {
            text.clone_from(new);
            images.clear();
        }
        Edit::LeaveOutImages { handle, positions, note } => {
            originals.insert(*handle, (text.clone(), images.clone()));
            let kept = images.iter().zip(0..).filter(|(_, at)| !positions.contains(at));
            *images = kept.map(|(image, _)| image.clone()).collect();
            text.push_str(note);
        }
        Edit::RestoreImages { handle } => {
            if let Some(original) = originals.remove(handle) {
                (*text, *images) = original;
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
