//! Plans the compaction that needs no model: old results become stubs.

use super::meter::Meter;
use crate::{
    message::{Entry, Handle, Message, Part, text},
    session::{Compacted, Edit, View},
};

/// Enough of a result to remind the model what it was.
const PREVIEW_BYTES: usize = 48;

/// The edits that prune `entries`, and the tokens that they would save.
pub(super) fn plan(meter: Meter<'_>, entries: &[Entry]) -> (Vec<Edit>, u64) {
    let mut edits = Vec::new();
    let mut saved = 0;
    let mut replace = |handle, before: u64, text: String, edits: &mut Vec<Edit>| {
        let after = meter.message(&text);
        // A stub that saves little is not worth what it hides. This also leaves earlier stubs
        // alone.
        if before > after + after / 2 {
            saved += before - after;
            edits.push(Edit::Replace { handle, text });
        }
    };
    let mut reasoning = 0;
    for entry in entries {
        let handle = entry.handle();
        match entry.message() {
            Message::Results(results) => {
                for result in results {
                    let before = meter.content(&result.content);
                    replace(result.handle, before, stub(result.handle, &result.text()), &mut edits);
                }
            }
            Message::User(input) if input.content.has_attachments() => {
                let mark = format!("[Attachments pruned. See recall(handle={})]", handle.0);
                let text = format!("{}\n{mark}", input.text());
                replace(handle, meter.content(&input.content), text, &mut edits);
            }
            Message::Assistant(parts) if parts.iter().any(Part::is_dispensable) => {
                let thoughts = parts.iter().filter(|part| part.is_dispensable());
                reasoning += thoughts.map(|part| meter.part(part)).sum::<u64>();
                edits.push(Edit::DropReasoning { handle });
            }
            _ => {}
        }
    }
    (edits, saved + reasoning)
}

fn stub(handle: Handle, text: &str) -> String {
    format!("{} [pruned: recall(handle={})]", text::excerpt(text, PREVIEW_BYTES), handle.0)
}

/// Drops the signed thinking that comes after the first change in `compacted`. Some models take it back
/// only behind the very history that it was written after.
pub(super) fn voided_thinking(view: &View, compacted: &Compacted) -> Vec<Edit> {
    let summarized = compacted.summary.as_ref().map(|summary| summary.before);
    let edited = compacted.edits.iter().map(Edit::handle).min();
    let has_added_tools = view.history().iter().any(|entry| entry.tool_changes().is_some());
    let restated = (has_added_tools && compacted.restates_tools()).then_some(Handle::default());
    let Some(first_change) = restated.or(summarized).or(edited) else { return Vec::new() };
    let is_signed = |part: &Part| part.as_reasoning().is_some_and(|thought| thought.seal.is_some());
    let later = view.history().iter().filter(|entry| entry.handle() >= first_change);
    let voided = later.filter(|entry| match entry.message() {
        Message::Assistant(parts) => parts.iter().any(is_signed),
        _ => false,
    });
    let edits = voided.map(|entry| Edit::DropReasoning { handle: entry.handle() });
    edits.filter(|edit| !compacted.edits.contains(edit)).collect()
}
