//! Which of a schema's alternatives a value can be read as.

use serde_json::{Number, Value};

use crate::message::schema::{self, Object};

/// Above this, a float no longer holds every integer.
const EXACT_FLOATS: f64 = 9_007_199_254_740_992.0;
const MAX_ALTERNATIVES: usize = 1024;

/// The plain schemas that `schemas` offer between them. `None` if any value would do.
pub(super) fn alternatives<'a>(root: &'a Value, schemas: &[&'a Value]) -> Option<Vec<&'a Object>> {
    let mut open = schemas.to_vec();
    let mut found = Vec::<&Object>::new();
    for _ in 0..MAX_ALTERNATIVES {
        let object = match open.pop() {
            None => return Some(found),
            Some(Value::Bool(false)) => continue,
            Some(schema) => schema.as_object()?,
        };
        if ["type", "properties", "const", "enum"].iter().any(|k| object.contains_key(*k)) {
            if !found.iter().any(|known| std::ptr::eq(*known, object)) {
                found.push(object);
            }
            continue;
        }
        let before = open.len();
        open.extend(schema::referent(object, root));
        open.extend(["anyOf", "oneOf", "allOf"].iter().flat_map(|k| schema::list(object, k)));
        if open.len() == before {
            return None;
        }
    }
    None
}

/// The options that are objects, and whose tags `fields` does not contradict.
pub(super) fn fitting<'a>(options: &[&'a Object], fields: &Object) -> Vec<&'a Object> {
    let tags_match = |option: &Object| {
        schema::properties(option)
            .all(|(name, form)| form.get("const").zip(fields.get(name)).is_none_or(|(a, b)| a == b))
    };
    options.iter().copied().filter(|option| takes(option, "object") && tags_match(option)).collect()
}

/// The schemas that the arrays among `options` give their item at `index`.
pub(super) fn item_schemas<'a>(options: &[&'a Object], index: usize) -> Vec<&'a Value> {
    let schema = |option: &&'a Object| {
        let placed = schema::list(option, "prefixItems").get(index);
        placed.or_else(|| option.get("items")).unwrap_or(&Value::Bool(true))
    };
    options.iter().filter(|option| takes(option, "array")).map(schema).collect()
}

/// How many times a validator may visit the most-visited part of `value`.
pub(super) fn readings(root: &Value, schemas: &[&Value], value: &Value) -> u64 {
    let Some(options) = alternatives(root, schemas) else { return 1 };
    let inner = |mut schemas: Vec<&Value>, child| {
        schemas.retain(|schema| schema.is_object());
        readings(root, &schemas, child).saturating_mul(schemas.len() as u64)
    };
    let most = match value {
        Value::Array(items) => {
            items.iter().enumerate().map(|(at, item)| inner(item_schemas(&options, at), item)).max()
        }
        Value::Object(fields) => {
            let fitting = fitting(&options, fields);
            fields
                .iter()
                .map(|(name, child)| inner(fitting.iter().map(|o| field(o, name)).collect(), child))
                .max()
        }
        _ => None,
    };
    most.unwrap_or(1).max(1)
}

/// The schema that `option` gives its field `name`.
pub(super) fn field<'a>(option: &'a Object, name: &str) -> &'a Value {
    let declared = option.get("properties").and_then(|properties| properties.get(name));
    let other =
        option.get("additionalProperties").filter(|_| !option.contains_key("patternProperties"));
    declared.or(other).unwrap_or(&Value::Bool(true))
}

pub(super) fn constants(option: &Object) -> impl Iterator<Item = &Value> {
    schema::list(option, "enum").iter().chain(option.get("const"))
}

pub(super) fn takes(option: &Object, kind: &str) -> bool {
    if option.contains_key("type") {
        schema::has_type(option, kind)
    } else {
        constants(option).any(|value| kind_of(value) == kind)
            || kind == "object" && option.contains_key("properties")
    }
}

pub(super) fn kind_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if !number.is_f64() || whole(number).is_some() => "integer",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

pub(super) fn whole(number: &Number) -> Option<i64> {
    number.as_f64().filter(|n| n.fract() == 0.0 && n.abs() < EXACT_FLOATS).map(|n| n as i64)
}
