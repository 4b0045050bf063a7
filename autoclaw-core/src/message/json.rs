//! JSON whose bytes do not depend on hash order or on serde_json's `preserve_order` feature.

use serde::Serialize;
use serde_json::Value;

use super::{numbers, text};
use crate::error::{Code, Error, Result};

/// Half of serde_json's own limit, so that a value stays readable inside an event or a request.
const MAX_DEPTH: usize = 64;

/// `value` as JSON with sorted keys. A number that would be rounded is refused.
pub(crate) fn canonical(value: &(impl Serialize + ?Sized)) -> Result<Value> {
    // Going through text keeps `0.1_f32` as 0.1, which `to_value` would widen to 0.10000000149.
    exact(&serde_json::to_string(value)?)
}

/// The value in `text`, with sorted keys. A number that would be rounded is refused.
pub(crate) fn exact(text: &str) -> Result<Value> {
    match numbers::first_inexact(text) {
        None => sorted(serde_json::from_str(text)?),
        Some(number) => {
            let message = format!("the number {} has too many digits", text::excerpt(number, 60));
            Err(Error::new(Code::InvalidInput, message).with_hint("Keep it as a string."))
        }
    }
}

pub(crate) fn sorted(value: Value) -> Result<Value> {
    let mut value = shallow(value)?;
    value.sort_all_objects();
    Ok(value)
}

/// `value`, unless it is nested too deeply.
pub(crate) fn shallow(value: Value) -> Result<Value> {
    if deeper_than(&value, MAX_DEPTH) {
        let message = format!("the JSON is nested more than {MAX_DEPTH} levels deep");
        return Err(Error::new(Code::InvalidInput, message));
    }
    Ok(value)
}

/// Whether [`sorted`] would return `value` as it is.
pub(crate) fn is_sorted(value: &Value) -> bool {
    fn in_order(value: &Value) -> bool {
        match value {
            Value::Array(items) => items.iter().all(in_order),
            Value::Object(map) => map.keys().is_sorted() && map.values().all(in_order),
            _ => true,
        }
    }
    !deeper_than(value, MAX_DEPTH) && in_order(value)
}

fn deeper_than(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => levels == 0 || items.iter().any(|v| deeper_than(v, levels - 1)),
        Value::Object(map) => levels == 0 || map.values().any(|v| deeper_than(v, levels - 1)),
        _ => false,
    }
}

/// Whether a server will take `text` as the arguments of a call.
pub(crate) fn is_object(text: &str) -> bool {
    serde_json::from_str::<Value>(text).is_ok_and(|v| v.is_object() && !deeper_than(&v, MAX_DEPTH))
}

/// The JSON Pointer of `key` inside `parent`.
pub(crate) fn pointer(parent: &str, key: &str) -> String {
    format!("{parent}/{}", key.replace('~', "~0").replace('/', "~1"))
}

/// Applies `rewrite` to every string in `value`, keys included. A number that it changes becomes a
/// string.
pub(crate) fn rewrite_strings(value: &mut Value, rewrite: &impl Fn(&mut String)) {
    match value {
        Value::String(text) => rewrite(text),
        Value::Number(number) => {
            let mut digits = number.to_string();
            rewrite(&mut digits);
            if digits != number.to_string() {
                *value = digits.into();
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| rewrite_strings(item, rewrite)),
        Value::Object(map) => {
            for (mut key, mut item) in std::mem::take(map) {
                rewrite(&mut key);
                rewrite_strings(&mut item, rewrite);
                map.insert(key, item);
            }
            map.sort_keys();
        }
        _ => {}
    }
}

/// Applies `rewrite` to every string in `value` that is not a key.
pub(crate) fn rewrite_values(value: &mut Value, rewrite: &impl Fn(&mut String)) {
    match value {
        Value::String(text) => rewrite(text),
        Value::Array(items) => items.iter_mut().for_each(|item| rewrite_values(item, rewrite)),
        Value::Object(map) => map.values_mut().for_each(|item| rewrite_values(item, rewrite)),
        _ => {}
    }
}
