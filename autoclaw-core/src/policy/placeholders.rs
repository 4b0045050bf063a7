//! Keeps the SDK's stand-ins for text from being written out as if they were the text.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::{
    error::{Code, Error, Result},
    hook::{SkillCall, Turn},
    skill::Effect,
};

/// What compaction, `recall`, `file_read` and the capture of a program's output leave for text that
/// they do not show.
static OMISSION: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let marks = [
        r"\[[^\[\]\n]*recall\(handle=[0-9]+[^\[\]\n]*\]",
        r"\[… [0-9]+ bytes dropped …\]",
        r"\[There is more\. Read on with offset=[0-9]+[^\[\]\n]*\]",
    ];
    Regex::new(&marks.join("|")).ok()
});

/// Fails if `call` has effects, and its arguments hold a placeholder.
pub(super) fn refuse(turn: &Turn, call: &SkillCall) -> Result<()> {
    if call.skill().definition().effect == Effect::ReadOnly {
        return Ok(());
    }
    find(call.arguments(), turn).map_or(Ok(()), Err)
}

fn find(value: &Value, turn: &Turn) -> Option<Error> {
    match value {
        Value::String(text) => find_in_text(text, turn),
        Value::Array(items) => items.iter().find_map(|item| find(item, turn)),
        Value::Object(fields) => fields
            .iter()
            .find_map(|(key, item)| find_in_text(key, turn).or_else(|| find(item, turn))),
        _ => None,
    }
}

fn find_in_text(text: &str, turn: &Turn) -> Option<Error> {
    if !text.contains('[') {
        return None;
    }
    let refusal = |placeholder: &str, meaning: &str| {
        let message = format!("not run: the arguments hold `{placeholder}`, which {meaning}");
        Error::new(Code::InvalidInput, message)
    };
    if let Some(placeholder) = turn.placeholder_in(text) {
        return Some(
            refusal(&placeholder, "stands for a secret that you are not shown").with_hint(
                "Leave that text where it is, and change only what is around it, as with an edit.",
            ),
        );
    }
    let mark = OMISSION.as_ref()?.find(text)?;
    let hint = "Read the missing text first and send all of it, or change only the part you have.";
    Some(refusal(mark.as_str(), "stands for text that was left out").with_hint(hint))
}
