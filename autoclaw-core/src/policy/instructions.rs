//! Tells the model a turn's instructions, unless they are the last that it was told.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{
    error::Result,
    hook::{Fold, Folds, Middleware, StepDecision, Turn},
    message::{Entry, Handle, Note},
    session::{Edit, Event, Numbering, Record, View},
};

const KIND: &str = "instructions";
const HEADING: &str = "Instructions from the application, in place of any that it gave earlier:\n";
const LAPSED: &str = "The application's earlier instructions no longer hold.";

pub(crate) struct Instructions;

/// The notes in which the model has been given instructions.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Told {
    numbering: Numbering,
    notes: Vec<Handle>,
    /// Whether a summary has taken in any, and so may still repeat them.
    is_in_a_summary: bool,
}

impl Told {
    /// The places in the history of those that are still whole there.
    pub(crate) fn places(&self, view: &View) -> Vec<usize> {
        let place = |note| view.history().binary_search_by_key(note, Entry::handle).ok();
        self.notes.iter().filter_map(place).collect()
    }
}

impl Fold for Told {
    const NAME: &str = "autoclaw/instructions 1";

    fn apply(&mut self, record: &Record) {
        let handle = self.numbering.take(&record.event);
        match &record.event {
            Event::Note(note) if note.kind == KIND => self.notes.extend(handle),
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

#[async_trait]
impl Middleware for Instructions {
    fn folds(&self, folds: &mut Folds) {
        folds.add::<Told>();
    }

    async fn before_step(&self, turn: &Turn) -> Result<StepDecision> {
        let view = turn.view();
        let Some(so_far) = view.turn().filter(|so_far| so_far.steps == 0) else {
            return Ok(StepDecision::Proceed);
        };
        let told = turn.fold::<Told>()?;
        let last =
            told.places(&view).pop().and_then(|place| view.history()[place].contents().next());
        let text = match &so_far.instructions {
            Some(instructions) => format!("{HEADING}{instructions}"),
            None if last.is_some() || told.is_in_a_summary => LAPSED.into(),
            None => return Ok(StepDecision::Proceed),
        };
        if last.is_some_and(|(_, content)| content.text() == text) {
            return Ok(StepDecision::Proceed);
        }
        Ok(StepDecision::Add(vec![Note::stock(KIND, text)]))
    }
}
