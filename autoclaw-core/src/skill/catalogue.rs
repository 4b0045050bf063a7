//! A skill that stands for others: `load_skill`, through which a model gets each `SKILL.md`.

use super::DynSkill;
use crate::message::text;

/// The Agent Skills specification's limit on a description, in bytes of its widest characters.
const MAX_DESCRIPTION_BYTES: usize = 4096;

impl DynSkill {
    /// The same skill, as the catalogue of `entries`. Its argument `name` says which one is meant.
    #[cfg(feature = "local")]
    pub(crate) fn listing(mut self, entries: Vec<Self>) -> Self {
        self.entries = entries.into();
        self
    }

    /// The `SKILL.md` skills that it lists, if it is `load_skill`. No model calls them by their own names.
    pub fn entries(&self) -> &[Self] {
        &self.entries
    }

    /// A line break, and then its item in a catalogue. That is one line, so it cannot pass for another.
    pub fn as_list_item(&self) -> String {
        let description = text::excerpt(&self.definition().description, MAX_DESCRIPTION_BYTES);
        let words = format!("{}: {description}", self.name());
        format!("\n- {}", words.split_whitespace().collect::<Vec<_>>().join(" "))
    }
}
