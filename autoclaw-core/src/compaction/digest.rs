//! Accounts of a history that are made without a model.

use super::{
    cut,
    meter::Meter,
    render::{Line, as_data},
};
use crate::message::{Entry, Message, text};

/// Stands in for a summary: what is left of the earlier one, and the start of the latest lines.
pub(super) fn digest(
    meter: Meter<'_>,
    earlier: Option<&str>,
    lines: &[Line],
    budget: u64,
) -> String {
    let earlier = earlier.filter(|text| !text.is_empty());
    let earlier = earlier
        .map(|text| cut::head_and_tail(meter, text, None, budget / 2) + "\n")
        .unwrap_or_default();
    let budget = budget.saturating_sub(meter.text(&earlier));
    // As much of each line as lets a good many of them fit.
    let bytes = (budget as usize * 2 / lines.len().clamp(1, 40)).clamp(60, 400);
    earlier + &latest(meter, lines.iter().map(|line| line.brief(bytes)), budget)
}

/// The handles of the latest results and attachments, which a model's summary cannot know.
pub(super) fn index(meter: Meter<'_>, lines: &[Line], budget: u64) -> String {
    let results = lines.iter().filter(|line| line.is_result || line.has_attachments);
    let listed = results.map(|line| {
        let label = if line.is_result { &line.label } else { "the user's attachments" };
        format!("{} {}", line.handle, text::excerpt(label, 80))
    });
    match latest(meter, listed, budget) {
        listed if listed.is_empty() => listed,
        listed => format!("Handles of the latest results:\n{listed}\n\n"),
    }
}

/// Says which calls among `unseen` failed, since a digest has room for only the latest lines.
pub(super) fn failures(meter: Meter<'_>, unseen: &[Entry], budget: u64) -> String {
    let results = unseen.iter().flat_map(|entry| match entry.message() {
        Message::Results(results) => &results[..],
        _ => &[],
    });
    let failed: Vec<_> = results.filter(|result| result.is_error).collect();
    if failed.is_empty() {
        return String::new();
    }
    let lines = failed.iter().map(|one| {
        format!("{} {}: {}", one.handle, one.name, as_data(&text::excerpt(&one.text(), 200)))
    });
    format!("{} of your last calls failed:\n{}\n\n", failed.len(), latest(meter, lines, budget))
}

/// As many of the last of `lines` as fit in `budget`.
fn latest(
    meter: Meter<'_>,
    lines: impl DoubleEndedIterator<Item = String>,
    mut budget: u64,
) -> String {
    let fits = |line: &String| {
        budget.checked_sub(meter.text(line) + 1).map(|left| budget = left).is_some()
    };
    let mut kept: Vec<_> = lines.rev().take_while(fits).collect();
    kept.reverse();
    kept.join("\n")
}
