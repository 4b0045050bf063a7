//! Judges arguments by the rules of the Berkeley Function Calling Leaderboard.

use autoclaw_core::Value;

/// `allowed` has the right values of each argument, among which `""` means that it may be left out.
pub(crate) fn fits(arguments: &Value, allowed: &Value) -> bool {
    let (Some(arguments), Some(allowed)) = (arguments.as_object(), allowed.as_object()) else {
        return false;
    };
    let is_right = |(name, values): (&String, &Value)| {
        let mut values = values.as_array().into_iter().flatten();
        match arguments.get(name) {
            Some(given) => values.any(|value| is_same(given, value)),
            None => values.any(|value| value == ""),
        }
    };
    arguments.keys().all(|name| allowed.contains_key(name)) && allowed.iter().all(is_right)
}

fn is_same(given: &Value, right: &Value) -> bool {
    let plain = |text: &str| text.to_lowercase().replace(|c| " ,./-_*^".contains(c), "");
    match (given, right) {
        (_, Value::Object(_)) => fits(given, right),
        (Value::Array(given), Value::Array(right)) => {
            given.len() == right.len() && given.iter().zip(right).all(|(a, b)| is_same(a, b))
        }
        (Value::String(given), Value::String(right)) => plain(given) == plain(right),
        (Value::Number(given), Value::Number(right)) => given.as_f64() == right.as_f64(),
        _ => given == right,
    }
}
