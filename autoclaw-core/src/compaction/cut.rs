//! Cuts oversized texts to their head and tail.

use std::{borrow::Cow, collections::BTreeMap};

use serde_json::Value;

use super::meter::{Meter, fair_share};
use crate::{
    message::{Content, Entry, Handle, Message, Part, parse_json, text},
    session::Edit,
};

/// A message or result whose text can be replaced.
pub(super) struct Piece {
    handle: Handle,
    text: String,
    attachments: usize,
    pub(super) tokens: u64,
}

/// The results in `entries`, and the words of each message that `may_cut` accepts.
pub(super) fn pieces(
    meter: Meter<'_>,
    entries: &[Entry],
    may_cut: impl Fn(&Entry) -> bool,
) -> Vec<Piece> {
    let piece = |handle, content: &Content| Piece {
        handle,
        text: content.text().into(),
        attachments: content.attachments().count(),
        tokens: meter.content(content),
    };
    let mut pieces = Vec::new();
    for entry in entries {
        let is_results = matches!(entry.message(), Message::Results(_));
        // A summary has no handle, and was made to fit.
        if !is_results && (entry.handle() == Handle::default() || !may_cut(entry)) {
            continue;
        }
        pieces.extend(entry.contents().map(|(handle, content)| piece(handle, content)));
        if let Message::Assistant(parts) = entry.message() {
            let words: String = parts.iter().filter_map(Part::as_words).collect();
            pieces.push(piece(entry.handle(), &words.into()));
        }
    }
    pieces
}

/// Edits that bring the arguments of the calls in `entries` within `budget` together. Small ones
/// stay whole, and the others stay valid JSON.
pub(super) fn calls_within(meter: Meter<'_>, entries: &[Entry], budget: u64) -> Vec<Edit> {
    let mut calls = Vec::new();
    for entry in entries {
        let Message::Assistant(parts) = entry.message() else { continue };
        for (index, call) in parts.iter().filter_map(Part::as_call).enumerate() {
            calls.push((entry.handle(), index, &call.arguments, meter.text(&call.arguments)));
        }
    }
    let share = fair_share(calls.iter().map(|(.., tokens)| *tokens), budget);
    let mut edits = Vec::new();
    for (handle, call, whole, tokens) in calls.into_iter().filter(|(.., tokens)| *tokens > share) {
        let arguments = shortened(meter, whole, handle, share);
        if meter.text(&arguments) < tokens {
            edits.push(Edit::ShortenCall { handle, call, arguments });
        }
    }
    edits
}

/// `arguments` within `tokens`, with each long field cut to its start.
fn shortened(meter: Meter<'_>, arguments: &str, handle: Handle, tokens: u64) -> String {
    let mark = format!("… [cut: recall(handle={})]", handle.0);
    let whole = parse_json(arguments).and_then(serde_json::from_value::<BTreeMap<String, Value>>);
    let whole = whole.unwrap_or_default();
    meter.fitted(tokens, arguments.len(), |bytes| {
        let start_of = |value: &Value| {
            let text = value.as_str().map_or_else(|| value.to_string().into(), Cow::from);
            if text.len() > bytes + mark.len() {
                format!("{}{mark}", text::head(&text, bytes)).into()
            } else {
                value.clone()
            }
        };
        let mut fields: Value = whole.iter().map(|(name, value)| (name, start_of(value))).collect();
        fields.sort_all_objects();
        fields.to_string()
    })
}

/// Edits that bring `pieces` within `budget` together, and each within `cap`. Small ones stay
/// whole.
pub(super) fn within(meter: Meter<'_>, pieces: &[Piece], budget: u64, cap: u64) -> Vec<Edit> {
    let share = fair_share(pieces.iter().map(|piece| piece.tokens), budget).min(cap);
    let cut = |piece: &Piece| {
        let dropped = match piece.attachments {
            0 => String::new(),
            count => format!("\n[{count} attachment(s) did not fit in the context window.]"),
        };
        let tokens = share.saturating_sub(meter.message(&dropped));
        let text = head_and_tail(meter, &piece.text, Some(piece.handle), tokens) + &dropped;
        (meter.message(&text) < piece.tokens)
            .then_some(Edit::Replace { handle: piece.handle, text })
    };
    pieces.iter().filter(|piece| piece.tokens > share).filter_map(cut).collect()
}

/// `text` within `tokens`, with a marker where its middle was.
pub(super) fn head_and_tail(
    meter: Meter<'_>,
    text: &str,
    handle: Option<Handle>,
    tokens: u64,
) -> String {
    meter.fitted(tokens, text.len(), |bytes| {
        if bytes >= text.len() {
            return text.into();
        }
        let head = text::head(text, bytes - bytes / 3);
        let tail = text::tail(text, bytes / 3);
        match handle {
            Some(Handle(handle)) => {
                format!(
                    "{head}\n[… cut here. Read on with recall(handle={handle}, offset={}) \
                     …]\n{tail}",
                    head.len()
                )
            }
            None => format!("{head} […] {tail}"),
        }
    })
}
