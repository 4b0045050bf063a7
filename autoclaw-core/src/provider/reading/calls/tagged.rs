//! Arguments that stand between tags, one by one.
//!
//! Nothing marks their end but a closing tag. So without one, the call may have lost an argument, and
//! is not read.

use serde_json::Value;

use super::{
    arguments::{Arguments, allows, typed},
    json,
};
use crate::provider::reading::tokens::{self, Token};

const MAX_DEPTH: usize = 32;

/// The arguments after `<function=NAME>` or `<invoke name="NAME">`, and the text after them.
pub(super) fn invocation(mut rest: &str, schema: Value) -> Option<(String, &str)> {
    if let Some(found) = json::arguments(rest) {
        return Some(found);
    }
    if let Some((Token::Element(_), _)) = tokens::next(rest) {
        let (arguments, rest) = elements(rest, &schema, 0)?;
        return matches!(tokens::next(rest)?.0, Token::InvokeEnd).then_some((arguments, rest));
    }
    let mut arguments = Arguments::default();
    loop {
        let (name, is_string, after) = match tokens::next(rest)? {
            (Token::InvokeEnd | Token::CallsEnd, _) => return Some((arguments.into_json(), rest)),
            (Token::Parameter { name, is_string }, after) => (name, is_string, after),
            _ => return None,
        };
        let (text, after) = value(after, Token::ParameterEnd)?;
        let json = match is_string {
            Some(true) => Value::from(text).to_string(),
            Some(false) => typed(text, &Value::Null),
            None => typed(without_framing(text), &schema["properties"][name]),
        };
        arguments.add(name, &json)?;
        rest = after;
    }
}

/// GLM's `<arg_key>` and `<arg_value>` pairs, and the text after them.
pub(super) fn pairs(text: &str, schema: Value) -> Option<(String, &str)> {
    let mut arguments = Arguments::default();
    let mut rest = json::without_separator(text);
    loop {
        let after = match tokens::next(rest)? {
            (Token::CallsEnd, _) => return Some((arguments.into_json(), rest)),
            (Token::Key, after) => after,
            _ => return None,
        };
        let (name, Token::KeyEnd, after) = tokens::find(after)? else { return None };
        let (Token::Value, after) = tokens::next(after)? else { return None };
        let (text, after) = value(after, Token::ValueEnd)?;
        arguments.add(name.trim(), &typed(text, &schema["properties"][name.trim()]))?;
        rest = after;
    }
}

/// The text up to `closer`. If another argument opens first, this one has lost its closer.
fn value<'a>(text: &'a str, closer: Token<'_>) -> Option<(&'a str, &'a str)> {
    let mut rest = text;
    loop {
        let (before, token, after) = tokens::find(rest)?;
        match token {
            Token::Parameter { .. } | Token::Key => return None,
            _ if token == closer => {
                return Some((&text[..text.len() - rest.len() + before.len()], after));
            }
            _ => rest = after,
        }
    }
}

/// Qwen puts a value on lines of its own. Any further white space belongs to the value.
fn without_framing(text: &str) -> &str {
    match text.strip_prefix('\n') {
        Some(inside) => inside.trim_suffix('\n'),
        None => text,
    }
}

/// MiniMax M3's nested elements as an object, or as a list if they are its `item`s.
fn elements<'a>(mut rest: &'a str, schema: &Value, depth: usize) -> Option<(String, &'a str)> {
    let mut fields = Arguments::default();
    let mut items = Vec::new();
    while let Some((Token::Element(name), inside)) = tokens::next(rest) {
        let is_item = depth > 0 && name == "item" && !allows(schema, "object");
        let own = if is_item { &schema["items"] } else { &schema["properties"][name] };
        let (json, after) = match tokens::next(inside) {
            Some((Token::Element(_), _)) if depth == MAX_DEPTH => return None,
            Some((Token::Element(_), _)) => elements(inside, own, depth + 1)?,
            _ => {
                let (text, ..) = tokens::find(inside)?;
                (typed(text, own), &inside[text.len()..])
            }
        };
        let (Token::ElementEnd, after) = tokens::next(after)? else { return None };
        if is_item {
            items.push(json);
        } else {
            fields.add(name, &json)?;
        }
        rest = after;
    }
    match (fields.is_empty(), items.is_empty()) {
        (_, true) => Some((fields.into_json(), rest)),
        (true, false) => Some((format!("[{}]", items.join(",")), rest)),
        (false, false) => None,
    }
}
