//! The version of the events, and the way up from each earlier one.

mod origins;
mod upgrade;

use serde_json::Value;

pub(super) use self::origins::Origins;
use super::Event;

/// The version of the format in which events are stored and exported. A store's tables have a
/// version of their own.
pub const FORMAT: u32 = 2;

/// Refuses a `what`, such as a transcript, that a later release wrote.
pub(super) fn admit(format: u64, what: &str) -> Result<(), String> {
    if format <= FORMAT.into() {
        return Ok(());
    }
    Err(format!(
        "the {what} has format {format}, and this version of AutoClaw reads up to format {FORMAT}"
    ))
}

/// The event that was written as `json` in `format`.
pub(super) fn read_event(format: u32, mut json: Value) -> serde_json::Result<Event> {
    if format < 2 {
        upgrade::from_1(&mut json);
    }
    serde_json::from_value(json)
}
