//! Keeps numbers from being rounded on their way into a JSON value, which holds only 64 bits.

use std::{borrow::Cow, ops::Range};

use serde_json::Value;

/// Every number of this many digits survives a trip through `f64`.
const SAFE_DIGITS: usize = 15;
/// No `f64` needs more digits than this to be told from its neighbours.
const FLOAT_DIGITS: usize = 17;

/// Reads JSON. A number that would be rounded, such as an id of 20 digits, becomes a string of its
/// exact digits.
///
/// ```
/// let value = autoclaw_core::message::parse_json("[7, 89014103211118510720]")?;
/// assert_eq!(value, serde_json::json!([7, "89014103211118510720"]));
/// # Ok::<(), serde_json::Error>(())
/// ```
pub fn parse_json(text: &str) -> serde_json::Result<Value> {
    serde_json::from_str(&quote_inexact(text))
}

/// `json` with quotes around each number that would be rounded.
pub(crate) fn quote_inexact(json: &str) -> Cow<'_, str> {
    let mut quoted = String::new();
    let mut copied = 0;
    while let Some(number) = next_inexact(json, copied) {
        quoted.extend([&json[copied..number.start], "\"", &json[number.clone()], "\""]);
        copied = number.end;
    }
    if copied == 0 { json.into() } else { (quoted + &json[copied..]).into() }
}

/// The first number in `json` that would be rounded.
pub(crate) fn first_inexact(json: &str) -> Option<&str> {
    next_inexact(json, 0).map(|number| &json[number])
}

fn next_inexact(json: &str, mut at: usize) -> Option<Range<usize>> {
    let bytes = json.as_bytes();
    loop {
        at = match bytes.get(at)? {
            b'"' => end_of_string(bytes, at + 1)?,
            b'-' | b'0'..=b'9' => {
                let in_number = |byte: &&u8| byte.is_ascii_digit() || b"+-.eE".contains(byte);
                let end = at + bytes[at..].iter().take_while(in_number).count();
                if !is_exact(&json[at..end]) {
                    return Some(at..end);
                }
                end
            }
            _ => at + 1,
        };
    }
}

fn end_of_string(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += memchr::memchr2(b'"', b'\\', bytes.get(at..)?)?;
        if bytes[at] == b'"' {
            return Some(at + 1);
        }
        at += 2;
    }
}

/// Whether a JSON value keeps every digit of `number`. What is no number at all loses nothing.
pub(crate) fn is_exact(number: &str) -> bool {
    if number.len() <= SAFE_DIGITS {
        return true;
    }
    let Ok(float) = number.parse::<f64>() else { return true };
    if !number.contains(['.', 'e', 'E']) {
        return number.parse::<i64>().is_ok() || number.parse::<u64>().is_ok();
    }
    let digits = significant_digits(number);
    let as_many = digits.len().clamp(1, FLOAT_DIGITS) - 1;
    digits == significant_digits(&format!("{float:e}"))
        || digits == significant_digits(&format!("{float:.as_many$e}"))
}

/// The nearest `f64` to a fraction such as π with twenty digits, where only digits far behind the
/// point are lost. Whoever asks for a float expects that.
pub(crate) fn long_fraction(text: &str) -> Option<f64> {
    const LARGEST: f64 = 1e9;
    text.parse().ok().filter(|float: &f64| text.contains('.') && float.abs() < LARGEST)
}

fn significant_digits(number: &str) -> String {
    let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
    let digits: String = mantissa.chars().filter(char::is_ascii_digit).collect();
    digits.trim_matches('0').into()
}

/// A number that another library has parsed, and that must have been an integer too long for it.
///
/// A measurement such as 6.022e23 has far fewer digits than the rounding of an id leaves.
#[cfg(feature = "mcp")]
pub(crate) fn first_rounded(value: &Value) -> Option<f64> {
    match value {
        Value::Number(number) if number.is_f64() => number.as_f64().filter(|float| {
            float.abs() >= i64::MAX as f64 && significant_digits(&format!("{float:e}")).len() > 12
        }),
        Value::Array(items) => items.iter().find_map(first_rounded),
        Value::Object(fields) => fields.values().find_map(first_rounded),
        _ => None,
    }
}
