//! Finds the images and documents anywhere inside a skill's output, as that is serialized.

use std::cell::RefCell;

use super::Block;

thread_local! {
    /// The attachments that have been met so far, while an output is being serialized.
    static COLLECTED: RefCell<Option<Vec<Block>>> = const { RefCell::new(None) };
}

/// Runs `serialize`, during which each attachment writes a short note in place of its bytes.
/// Returns those attachments too.
pub(super) fn attachments<T>(serialize: impl FnOnce() -> T) -> (T, Vec<Block>) {
    /// Puts back what was there, even after a panic in a skill's own `Serialize`.
    struct Outer(Option<Vec<Block>>);

    impl Drop for Outer {
        fn drop(&mut self) {
            COLLECTED.set(self.0.take());
        }
    }

    let _outer = Outer(COLLECTED.replace(Some(Vec::new())));
    let serialized = serialize();
    (serialized, COLLECTED.take().unwrap_or_default())
}

/// The note to write in place of an attachment, if attachments are being collected.
pub(super) fn note(noun: &str, attachment: impl FnOnce() -> Block) -> Option<String> {
    COLLECTED.with_borrow_mut(|collected| {
        let attachments = collected.as_mut()?;
        attachments.push(attachment());
        Some(format!("[{noun} {} is attached.]", attachments.len()))
    })
}
