//! Calls and arguments that are written as JSON.

use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;

use crate::{
    message::{ToolCall, loose, text},
    provider::reading::tokens::{self, Lexed, Token},
};

/// The keys with which the object of a call can start.
const FIRST_KEYS: [&str; 9] = [
    "name",
    "tool_name",
    "tool",
    "arguments",
    "parameters",
    "type",
    "id",
    "function",
    "tool_calls",
];
const ARGUMENT_KEYS: [&str; 3] = ["arguments", "parameters", "args"];
/// One of those comes within this many bytes.
const OPENING_BYTES: usize = 200;

/// Any other field may be a misplaced argument, or show that this is no call at all.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written<'a> {
    #[serde(alias = "tool_name", alias = "tool")]
    name: Option<String>,
    #[serde(borrow, alias = "parameters", alias = "args")]
    arguments: Option<&'a RawValue>,
    /// A call in OpenAI's own shape.
    #[serde(borrow, alias = "tool_calls")]
    function: Option<&'a RawValue>,
    #[serde(rename = "type")]
    _kind: Option<IgnoredAny>,
    #[serde(rename = "id", alias = "tool_call_id")]
    _id: Option<IgnoredAny>,
}

/// The calls in a JSON object or array, if all of it is calls.
pub(super) fn calls(json: &str) -> Option<Vec<ToolCall>> {
    if json.starts_with('[') {
        let items: Vec<&RawValue> = serde_json::from_str(json).ok()?;
        let lists = items.iter().map(|item| calls(item.get())).collect::<Option<Vec<_>>>()?;
        return Some(lists.concat()).filter(|calls| !calls.is_empty());
    }
    match serde_json::from_str(json).ok()? {
        Written { name: None, arguments: None, function: Some(inner), .. } => calls(inner.get()),
        Written { name: Some(name), arguments, function: None, .. } => {
            let arguments = arguments.map_or("{}", RawValue::get);
            let arguments =
                serde_json::from_str(arguments).unwrap_or_else(|_| arguments.to_owned());
            Some(vec![ToolCall::new(name, arguments)])
        }
        _ => None,
    }
}

/// The object of arguments that follows a tool's name, and the text after it.
pub(super) fn arguments(text: &str) -> Option<(String, &str)> {
    let text = without_separator(text).trim_start();
    let fenced = text.strip_prefix("```");
    let text = fenced.unwrap_or(text);
    let text = text.trim_prefix("json").trim_start();
    let (json, rest) = loose::first(text).filter(|(json, _)| json.starts_with('{'))?;
    let rest = if fenced.is_some() { rest.trim_start().strip_prefix("```")? } else { rest };
    Some((json, without_separator(rest)))
}

pub(super) fn without_separator(text: &str) -> &str {
    match tokens::next(text) {
        Some((Token::Separator, rest)) => rest,
        _ => text,
    }
}

/// Whether `text` starts like a call in JSON with no markup around it.
pub(in crate::provider::reading) fn opens_a_call(text: &str) -> Lexed<()> {
    let near = text::head(text, OPENING_BYTES);
    let undecided = if near.len() == text.len() { Lexed::Incomplete } else { Lexed::Nothing };
    let mut rest = near.trim_prefix('[');
    for expected in [&['{'][..], &['"', '\'']] {
        rest = match rest.trim_start().strip_prefix(expected) {
            Some(after) => after,
            None if rest.trim().is_empty() => return undecided,
            None => return Lexed::Nothing,
        };
    }
    let has_arguments = near.split(['"', '\'']).any(|word| ARGUMENT_KEYS.contains(&word));
    match rest.split_once(['"', '\'']) {
        Some((key, _)) if FIRST_KEYS.contains(&key) && has_arguments => Lexed::Found(()),
        Some((key, _)) if FIRST_KEYS.contains(&key) => undecided,
        None if FIRST_KEYS.iter().any(|key| key.starts_with(rest)) => undecided,
        _ => Lexed::Nothing,
    }
}
