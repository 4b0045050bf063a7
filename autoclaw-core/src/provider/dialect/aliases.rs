//! Sends a tool's fields under names that a provider takes, and gives them their own names back.

use std::collections::BTreeMap;

use serde_json::{Value, value::RawValue};

use super::describe;
use crate::message::{Part, Response, ToolSpec, field_order};

/// Each field of `schema` whose name Anthropic rejects, such as `$filter`, with the name that it is sent
/// under. One such field would otherwise fail every request of the agent.
pub(super) fn aliases(schema: &Value) -> Vec<(String, String)> {
    const MAX_BYTES: usize = 64;
    let is_legal = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
    let Some(fields) = schema["properties"].as_object() else { return Vec::new() };
    let is_plain =
        |name: &&String| (1..=MAX_BYTES).contains(&name.len()) && name.chars().all(is_legal);
    let mut odd: Vec<_> = fields.keys().filter(|name| !is_plain(name)).collect();
    odd.sort();
    let mut aliases = Vec::<(String, String)>::new();
    for name in odd {
        let stem: String =
            name.chars().map(|c| if is_legal(c) { c } else { '_' }).take(MAX_BYTES - 8).collect();
        let mut plain = stem.clone();
        let mut number = 1;
        while plain.is_empty()
            || fields.contains_key(&plain)
            || aliases.iter().any(|(_, other)| *other == plain)
        {
            number += 1;
            plain = format!("{stem}{number}");
        }
        aliases.push((name.clone(), plain));
    }
    aliases
}

pub(super) fn rename_field(schema: &mut Value, own: &str, plain: &str) {
    if let Some(fields) = schema["properties"].as_object_mut()
        && let Some(mut field) = fields.remove(own)
    {
        if let Some(field) = field.as_object_mut() {
            describe(field, &format!("(This is {}.)", Value::from(own)));
        }
        fields.insert(plain.into(), field);
    }
    for keyword in ["required", field_order::KEYWORD] {
        let names = schema.get_mut(keyword).and_then(Value::as_array_mut);
        for name in names.into_iter().flatten().filter(|name| *name == own) {
            *name = plain.into();
        }
    }
}

/// Gives the fields that were sent under an alias their own names back, in the calls of `response`.
pub(in crate::provider) fn restore_field_names(tools: &[ToolSpec], response: &mut Response) {
    for part in &mut response.parts {
        let Part::Call(call) = part else { continue };
        let tool = tools.iter().find(|tool| tool.name == call.name);
        let aliases = tool.map(|tool| aliases(&tool.parameters)).unwrap_or_default();
        if aliases.is_empty() {
            continue;
        }
        let read = serde_json::from_str::<BTreeMap<String, Box<RawValue>>>(&call.arguments);
        let Ok(mut fields) = read else { continue };
        for (own, plain) in aliases {
            if !fields.contains_key(&own)
                && let Some(value) = fields.remove(&plain)
            {
                fields.insert(own, value);
            }
        }
        if let Ok(restored) = serde_json::to_string(&fields) {
            call.arguments = restored;
        }
    }
}
