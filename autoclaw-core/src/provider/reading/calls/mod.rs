//! Reads the calls in a piece of markup.
//!
//! Families differ in their tokens far more than in their grammar. Inside any frame, a call is a JSON
//! object, a name with JSON, a name with tagged arguments, or Python.

mod arguments;
mod json;
mod tagged;

pub(super) use self::json::opens_a_call;
use super::tokens::{self, Token};
use crate::message::{Response, ToolCall, ToolKind, ToolSpec, loose};

/// The calls at the start of `markup`, and the text after them. `None` if any is malformed, or may
/// have lost its end.
pub(super) fn read<'a>(markup: &'a str, tools: &[ToolSpec]) -> Option<(Vec<ToolCall>, &'a str)> {
    let mut calls = Vec::new();
    let mut rest = markup;
    // Whether a frame has been opened, in which something has to come.
    let mut expects_a_call = true;
    loop {
        Response::admit_calls(calls.len()).ok()?;
        let text = rest.trim_start_matches(|c: char| c.is_whitespace() || ";,".contains(c));
        rest = match tokens::next(text) {
            Some((Token::Calls, after)) => {
                expects_a_call = true;
                after
            }
            Some((Token::CallsEnd | Token::InvokeEnd | Token::End | Token::Answer, after)) => after,
            // Step 3 says what kind of call comes.
            None if text.starts_with("function<｜tool_sep｜>") => &text["function".len()..],
            Some((Token::Separator, after)) => after,
            // Inkling names the tool before the frame, and again inside it.
            None if let Some((Token::Calls, _)) = tokens::next(split_name(text).1)
                && find(split_name(text).0, tools).is_some() =>
            {
                split_name(text).1
            }
            _ => match one(text, tools, expects_a_call) {
                Some((more, after)) => {
                    calls.extend(more);
                    expects_a_call = false;
                    after
                }
                None => {
                    let is_broken = expects_a_call
                        || text.starts_with('{')
                        || matches!(tokens::next(text), Some((Token::Invoke(_), _)));
                    return (!is_broken).then_some((calls, rest));
                }
            },
        };
    }
}

/// One call, or one list of them.
fn one<'a>(text: &'a str, tools: &[ToolSpec], is_due: bool) -> Option<(Vec<ToolCall>, &'a str)> {
    let text = text.strip_prefix("functools[").map_or(text, |_| &text["functools".len()..]);
    if let Some((Token::Invoke(name), rest)) = tokens::next(text).or_else(|| recipient(text)) {
        let name = tool_name(name, tools);
        let (arguments, rest) = tagged::invocation(rest, schema_of(name, tools))?;
        return Some((vec![ToolCall::new(name, arguments)], rest));
    }
    if text.starts_with(['{', '['])
        && let Some((json, rest)) = loose::first(text)
    {
        let mut calls = json::calls(&json)?;
        for call in &mut calls {
            call.name = tool_name(&call.name, tools).into();
        }
        return Some((calls, rest));
    }
    if let Some(list) = text.strip_prefix('[') {
        return python_list(list, tools);
    }
    let (call, rest) = named(text, tools)?;
    // After a call, a word with a bracket behind it is more likely prose than another one.
    (is_due || find(&call.name, tools).is_some()).then_some((vec![call], rest))
}

/// gpt-oss's `commentary to=functions.tide`, where the prompt or the server has taken its first tokens.
fn recipient(text: &str) -> Option<(Token<'_>, &str)> {
    let channels = ["commentary to=", "analysis to=", "to="];
    let (name, rest) = split_name(channels.iter().find_map(|start| text.strip_prefix(start))?);
    let rest = match tokens::next(rest) {
        Some((Token::Answer | Token::Think(_), after)) => after,
        _ => rest,
    };
    Some((Token::Invoke(name), rest))
}

/// A call that starts with the tool's name.
fn named<'a>(text: &'a str, tools: &[ToolSpec]) -> Option<(ToolCall, &'a str)> {
    let (mut name, mut rest) = split_name(text);
    // DeepSeek V3 has the kind of call where others have its name.
    if let ("function", Some((Token::Separator, after))) = (name, tokens::next(rest))
        && !after.trim_start().starts_with('{')
    {
        (name, rest) = split_name(after);
    }
    if let Some((Token::CallId, after)) = tokens::next(rest) {
        rest = split_name(after).1;
    }
    let name = Some(tool_name(name, tools)).filter(|name| !name.is_empty())?;
    let (arguments, rest) = match rest.strip_prefix('(') {
        Some(inside) => arguments::keywords(inside)?,
        None => json::arguments(rest).or_else(|| tagged::pairs(rest, schema_of(name, tools)))?,
    };
    Some((ToolCall::new(name, arguments), rest))
}

/// `tide(port="Brest"), moon()]`.
fn python_list<'a>(mut rest: &'a str, tools: &[ToolSpec]) -> Option<(Vec<ToolCall>, &'a str)> {
    let mut calls = Vec::new();
    loop {
        let (call, after) = named(rest, tools)?;
        calls.push(call);
        let after = after.trim_start();
        rest = after.trim_prefix(',').trim_start();
        if let Some(after) = rest.strip_prefix(']') {
            return Some((calls, after));
        }
    }
}

/// The name at the start of `text`, with whatever a template puts around it, and the text after.
pub(super) fn split_name(text: &str) -> (&str, &str) {
    let text = text.trim_start();
    let rest = text.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "_-.:".contains(c));
    (&text[..text.len() - rest.len()], rest)
}

/// `written` without what a template has stuck to it, as in `functions.tide:0` or
/// `tide<|channel|>commentary`. A name that is a tool's stays as it is.
pub(super) fn tool_name<'a>(written: &'a str, tools: &[ToolSpec]) -> &'a str {
    if find(written, tools).is_some() {
        return written;
    }
    let mut name = written.trim();
    while let Some((Token::Calls, rest)) = tokens::next(name) {
        name = rest.trim_start();
    }
    let prefixes = ["functions.", "functions/", "call:", ":"];
    name = prefixes.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
    let token_start = name.find(['<', '[']).unwrap_or(name.len());
    name = name[..token_start].trim_end();
    match name.rsplit_once(':') {
        Some((name, index)) if index.bytes().all(|byte| byte.is_ascii_digit()) => name,
        _ => name,
    }
}

pub(super) fn find<'a>(name: &str, tools: &'a [ToolSpec]) -> Option<&'a ToolSpec> {
    tools.iter().find(|tool| tool.name == name && tool.kind != ToolKind::Hosted)
}

fn schema_of(name: &str, tools: &[ToolSpec]) -> serde_json::Value {
    let schema = find(name, tools).map(|tool| crate::message::schema::inlined(&tool.parameters));
    schema.unwrap_or_default()
}
