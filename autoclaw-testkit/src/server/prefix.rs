//! Checks on the bytes of real requests that each one extends the one before.

use std::{collections::BTreeMap, fmt};

use serde_json::{Value, value::RawValue};

use super::Received;

/// The fields that a server reads first, and those that hold the messages, in all five protocols.
const FIXED: [&str; 5] = ["model", "tools", "system", "instructions", "systemInstruction"];
const LISTS: [&str; 3] = ["messages", "input", "contents"];
const CACHE_MARK: &str = r#""cache_control":{"type":"ephemeral"},"#;

/// A request that does not start with the whole of the one before.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PrefixBreak {
    /// Which request to a model, counted from 1.
    pub request: usize,
    /// The first part that changed, such as `tools` or `messages[3]`.
    pub part: String,
}

/// The parts of a request's prompt in order, each with its exact bytes less any cache mark.
/// `None` if it is not a request to a model.
pub(super) fn parts(request: &Received) -> Option<Vec<(String, String)>> {
    let fields: BTreeMap<&str, &RawValue> = serde_json::from_slice(&request.body).ok()?;
    let list = LISTS.into_iter().find(|list| fields.contains_key(list))?;
    let messages: Vec<&RawValue> = serde_json::from_str(fields[list].get()).ok()?;
    let tools = fields.get("tools").map(|tools| without_deferred(tools)).unwrap_or_default();
    let fixed = FIXED.map(|name| match name {
        "tools" => (name.to_owned(), tools.as_str()),
        _ => (name.to_owned(), fields.get(name).map_or("", |raw| raw.get())),
    });
    let messages =
        messages.into_iter().enumerate().map(|(at, raw)| (format!("{list}[{at}]"), raw.get()));
    Some(
        fixed
            .into_iter()
            .chain(messages)
            .map(|(name, raw)| (name, raw.replace(CACHE_MARK, "")))
            .collect(),
    )
}

/// Anthropic keeps a tool with `defer_loading` out of the prompt until the history refers to it.
fn without_deferred(tools: &RawValue) -> String {
    let all: Vec<&RawValue> = serde_json::from_str(tools.get()).unwrap_or_else(|_| vec![tools]);
    let is_deferred = |tool: &str| tool.parse().is_ok_and(|it: Value| it["defer_loading"] == true);
    let read: Vec<_> =
        all.iter().map(|tool| tool.get()).filter(|tool| !is_deferred(tool)).collect();
    format!("[{}]", read.join(","))
}

/// Every request in `received` that would make a server compute part of its prompt again.
pub fn prefix_breaks(received: &[Received]) -> Vec<PrefixBreak> {
    let mut previous = Vec::new();
    let mut breaks = Vec::new();
    for (now, request) in received.iter().filter_map(parts).zip(1..) {
        let changed =
            previous.into_iter().enumerate().find(|(at, part)| now.get(*at) != Some(part));
        breaks.extend(changed.map(|(_, (part, _))| PrefixBreak { request, part }));
        previous = now;
    }
    breaks
}

/// Panics unless there are at least two requests to a model, and each extends the one before.
#[track_caller]
pub fn assert_stable_prefix(received: &[Received]) {
    assert!(
        received.iter().filter_map(parts).nth(1).is_some(),
        "it takes two requests to show a stable prefix"
    );
    if let Some(first) = prefix_breaks(received).first() {
        panic!("{first}");
    }
}

impl fmt::Display for PrefixBreak {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "request {} breaks the prefix at {}", self.request, self.part)
    }
}
