use crate::message::text;

/// The Agent Skills specification's limit on a description, in bytes of its widest characters.
const MAX_DESCRIPTION_BYTES: usize = 4096;

/// One of the skills that a catalogue lists: a `SKILL.md`, which a model gets through `load_skill`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// The name by which it is loaded.
    pub name: String,
    /// When to use it.
    pub description: String,
}

impl Entry {
    /// A line break, and then its item in a list. That is one line, so it cannot pass for another item.
    pub fn line(&self) -> String {
        let description = text::excerpt(&self.description, MAX_DESCRIPTION_BYTES);
        let words = format!("{}: {description}", self.name);
        format!("\n- {}", words.split_whitespace().collect::<Vec<_>>().join(" "))
    }
}
