use serde::{Deserialize, Serialize};

use super::{Edit, Event, Numbering, Record, View, fold::Fold};
use crate::message::{Entry, Handle};

/// The notes in which the model has been given a turn's instructions, for middleware that compacts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct InstructionNotes {
    numbering: Numbering,
    notes: Vec<Handle>,
    is_in_a_summary: bool,
}

impl InstructionNotes {
    /// The kind of such a note.
    pub const KIND: &str = "instructions";

    /// Whether a summary has taken in any, and so may still repeat them.
    pub fn is_in_a_summary(&self) -> bool {
        self.is_in_a_summary
    }

    /// The places in the history of those that are still whole there.
    pub fn places(&self, view: &View) -> Vec<usize> {
        let place = |note| view.history().binary_search_by_key(note, Entry::handle).ok();
        self.notes.iter().filter_map(place).collect()
    }
}

impl Fold for InstructionNotes {
    const NAME: &str = "autoclaw/instructions 1";

    fn apply(&mut self, record: &Record) {
        let handle = self.numbering.take(&record.event);
        match &record.event {
            Event::Note(note) if note.kind == Self::KIND => self.notes.extend(handle),
            Event::Compacted(compacted) if !self.notes.is_empty() => {
                let kept_from = compacted.summary.as_ref().map(|it| it.before).unwrap_or_default();
                self.is_in_a_summary |= self.notes[0] < kept_from;
                let is_edited =
                    |note| compacted.edits.iter().map(Edit::handle).any(|it| it == note);
                self.notes.retain(|note| *note >= kept_from && !is_edited(*note));
            }
            _ => {}
        }
    }
}
