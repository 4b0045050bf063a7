//! History as plain lines, for a digest or for a summary that cannot use the warm prefix.

use serde_json::Value;

use crate::message::{Content, Entry, Handle, Message, Part, ToolCall, text};

/// One message, or one call with its result.
pub(super) struct Line {
    pub(super) handle: Handle,
    /// Who spoke, or what was called.
    pub(super) label: String,
    pub(super) text: String,
    pub(super) is_result: bool,
    pub(super) has_attachments: bool,
}

impl Line {
    /// On one line, with at most `bytes` of the text.
    pub(super) fn brief(&self, bytes: usize) -> String {
        let text = text::excerpt(&self.text, bytes);
        let label = text::excerpt(&self.label, 120);
        let line = format!("{} {label}: {}", self.handle, self.marked(&one_line(&text)));
        one_line(&line)
    }

    /// `part` of the text, in the form in which it may stand in a message of the user's.
    pub(super) fn marked(&self, part: &str) -> String {
        if self.is_result { as_data(part) } else { part.into() }
    }
}

/// A result's text, quoted so that it cannot pass for the user's words or for another line.
pub(super) fn as_data(text: &str) -> String {
    format!("data {}", Value::from(text))
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The words of `content`, and the names of its documents.
pub(super) fn words(content: &Content) -> String {
    let mut words = content.text().into_owned();
    for document in content.documents() {
        words += &format!("\n[Attached: {}]", document.name());
    }
    words
}

/// The lines of `entries`, without any earlier summary.
pub(super) fn lines(entries: &[Entry]) -> Vec<Line> {
    let line = |handle, label: &str, content: &Content| Line {
        handle,
        label: label.into(),
        text: words(content),
        is_result: false,
        has_attachments: content.has_attachments(),
    };
    let mut lines = Vec::new();
    let mut calls = Vec::<&ToolCall>::new();
    for entry in entries.iter().filter(|entry| entry.handle() != Handle::default()) {
        match entry.message() {
            Message::Assistant(parts) => {
                let words: String = parts.iter().filter_map(Part::as_words).collect();
                if !words.trim().is_empty() {
                    lines.push(line(entry.handle(), "assistant", &words.into()));
                }
                calls = parts.iter().filter_map(Part::as_call).collect();
            }
            Message::Results(results) => {
                for (result, call) in results.iter().zip(&calls) {
                    let label = format!("{}({})", call.name, text::excerpt(&call.arguments, 400));
                    let plain = line(result.handle, &label, &result.content);
                    lines.push(Line { is_result: true, ..plain });
                }
            }
            _ => lines.extend(entry.contents().map(|(handle, said)| line(handle, "user", said))),
        }
    }
    lines
}
