//! Plans the compaction that needs no model: old results become stubs.

use super::meter::Meter;
use crate::{
    message::{Entry, Handle, Message, Part, text},
    session::Edit,
};

/// Enough of a result to remind the model what it was.
const PREVIEW_BYTES: usize = 48;

/// The edits that prune `entries`, and the tokens that they would save.
pub(super) fn plan(meter: Meter<'_>, entries: &[Entry]) -> (Vec<Edit>, u64) {
    let (mut edits, mut saved) = (Vec::new(), 0);
    let mut replace = |handle, before: u64, text: String, edits: &mut Vec<Edit>| {
        let after = meter.message(&text, 0);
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
                    let before = meter.message(&result.text, result.images.len());
                    replace(result.handle, before, stub(result.handle, &result.text), &mut edits);
                }
            }
            Message::User(input) if !input.images.is_empty() => {
                let text =
                    format!("{}\n[Images pruned. See recall(handle={})]", input.text, handle.0);
                replace(handle, meter.message(&input.text, input.images.len()), text, &mut edits);
            }
            Message::Assistant(parts) if parts.iter().any(Part::is_dispensable) => {
                let thoughts = parts.iter().filter(|part| part.is_dispensable());
                reasoning += thoughts.map(|part| meter.part(part)).sum::<u64>();
                edits.push(Edit::DropReasoning { handle });
            }
            Message::User(_) | Message::Assistant(_) => {}
        }
    }
    (edits, saved + reasoning)
}

fn stub(handle: Handle, text: &str) -> String {
    format!("{} [pruned: recall(handle={})]", text::excerpt(text, PREVIEW_BYTES), handle.0)
}
