//! Keeps instructions that change from turn to turn from piling up.

use super::engine::Engine;
use crate::{
    error::Result,
    session::{Compacted, Edit, InstructionNotes, Method},
};

/// They go several at a time, since each change costs the cache from there on.
const AT_ONCE: usize = 8;
/// They go once they are one part in this many of what would be computed again.
const PARTS: u64 = 4;

impl Engine<'_> {
    pub(super) async fn drop_outdated_instructions(&self) -> Result<()> {
        let plan = self.outdated_instructions()?;
        self.commit(plan).await
    }

    fn outdated_instructions(&self) -> Result<Option<Compacted>> {
        let view = self.turn.view();
        if view.turn().is_none_or(|so_far| so_far.steps > 0) {
            return Ok(None);
        }
        let mut places = self.turn.fold::<InstructionNotes>()?.places(&view);
        let _in_force = places.pop();
        if places.len() < AT_ONCE {
            return Ok(None);
        }
        let notes: Vec<_> = places.iter().map(|place| view.history()[*place].clone()).collect();
        let meter = self.meter(&view);
        if meter.entries(&notes) * PARTS < meter.entries(&view.history()[places[0]..]) {
            return Ok(None);
        }
        let stubs =
            notes.iter().map(|note| Edit::Replace { handle: note.handle(), text: "[…]".into() });
        Ok(Some(Compacted::edits(Method::Cut, stubs.collect())))
    }
}
