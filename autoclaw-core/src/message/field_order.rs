//! Keeps a schema's fields in the order in which their author wrote them.
//!
//! A model writes fields in the order in which it is shown them, and a server's grammar makes it. But a
//! `Value` keeps the order of its keys only under serde_json's `preserve_order`, and switching that on
//! would change the application's own JSON. So the order travels as a keyword of the schema, and is
//! applied as the schema becomes text.

use std::{collections::BTreeMap, fmt};

use serde::{Serialize, Serializer, ser::SerializeMap};
use serde_json::{Value, json, value::RawValue};

use super::{
    json,
    schema::{self, Object},
};

pub(crate) const KEYWORD: &str = "x-field-order";

/// These keys come first, as they do in the tools that models were trained on. The rest are sorted.
const LEADING_KEYS: [&str; 5] = ["type", "name", "description", "properties", "required"];

/// A schema as a model should read it. Serialize or display it to get the fields in their author's order.
///
/// The order is taken from the keyword `x-field-order`, which is itself left out.
///
/// ```
/// use autoclaw_core::{json, message::InOrder};
///
/// let schema = json!({
///     "properties": {"answer": {}, "reasoning": {}},
///     "x-field-order": ["reasoning", "answer"],
/// });
/// assert_eq!(InOrder(&schema).to_string(), r#"{"properties":{"reasoning":{},"answer":{}}}"#);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct InOrder<'a>(pub &'a Value);

impl Serialize for InOrder<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let object = match self.0 {
            Value::Array(items) => return serializer.collect_seq(items.iter().map(InOrder)),
            Value::Object(object) => object,
            plain => return plain.serialize(serializer),
        };
        let place = |key: &str| LEADING_KEYS.iter().position(|it| *it == key).unwrap_or(usize::MAX);
        let mut entries: Vec<_> = object.iter().filter(|(key, _)| *key != KEYWORD).collect();
        entries.sort_by_key(|(key, _)| (place(key), *key));

        let mut map = serializer.serialize_map(Some(entries.len()))?;
        for (key, value) in entries {
            if key == "properties" && value.is_object() {
                map.serialize_entry(key, &Fields(object))?;
            } else {
                map.serialize_entry(key, &InOrder(value))?;
            }
        }
        map.end()
    }
}

impl fmt::Display for InOrder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

/// The `properties` of a schema.
struct Fields<'a>(&'a Object);

impl Serialize for Fields<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(fields(self.0).into_iter().map(|(name, form)| (name, InOrder(form))))
    }
}

/// The fields of `schema` in order. Any that the keyword does not list come last, by name.
pub(crate) fn fields(schema: &Object) -> Vec<(&String, &Value)> {
    by_list(schema, schema::list(schema, KEYWORD))
}

fn by_list<'a>(schema: &'a Object, list: &[Value]) -> Vec<(&'a String, &'a Value)> {
    let listed = list.iter().enumerate().rev().filter_map(|(at, name)| Some((name.as_str()?, at)));
    let places: BTreeMap<_, _> = listed.collect();
    let mut fields: Vec<_> = schema::properties(schema).collect();
    fields.sort_by_key(|(name, _)| (places.get(name.as_str()).unwrap_or(&usize::MAX), *name));
    fields
}

/// Gives each object in `schema` the order that `written` knows for the one at that JSON Pointer.
pub(crate) fn note(schema: &mut Value, written: &impl Fn(&str) -> Option<Vec<String>>) {
    let mut open = vec![(String::new(), schema)];
    while let Some((path, schema)) = open.pop() {
        let Value::Object(object) = schema else { continue };
        if object.contains_key("properties")
            && !object.contains_key(KEYWORD)
            && let Some(names) = written(&path)
        {
            object.insert(KEYWORD.into(), names.into());
        }
        for (keyword, key, child) in schema::placed_children(object) {
            let path = json::pointer(&path, keyword);
            open.push((key.map_or(path.clone(), |key| json::pointer(&path, &key)), child));
        }
    }
}

/// Reads a JSON Schema from its text, and keeps the order of its fields whatever serde_json's features.
///
/// ```
/// use autoclaw_core::message::{InOrder, parse_schema};
///
/// let text = r#"{"properties":{"reasoning":{},"answer":{}}}"#;
/// assert_eq!(InOrder(&parse_schema(text)?).to_string(), text);
/// # Ok::<(), autoclaw_core::Error>(())
/// ```
pub fn parse_schema(text: &str) -> crate::Result<Value> {
    let text = text.trim_start_matches('\u{feff}');
    let mut schema = serde_json::from_str(text)?;
    note_from_text(&mut schema, text);
    Ok(schema)
}

fn note_from_text(schema: &mut Value, text: &str) {
    let Value::Object(object) = schema else { return };
    let keywords = members(text);
    let inside: BTreeMap<_, _> =
        keywords.iter().map(|(key, text)| (&**key, members(text))).collect();
    if let Some(fields) = inside.get("properties") {
        let mut fields: Vec<_> = fields.iter().collect();
        fields.sort_by_key(|(_, text)| text.as_ptr());
        object.entry(KEYWORD).or_insert(fields.into_iter().map(|(name, _)| name.clone()).collect());
    }
    for (keyword, key, child) in schema::placed_children(object) {
        let text = key.map_or(keywords.get(keyword), |key| inside.get(keyword)?.get(&*key));
        note_from_text(child, text.copied().unwrap_or_default());
    }
}

/// The parts of `text` that are the values of its object, or the items of its array by their number.
fn members(text: &str) -> BTreeMap<String, &str> {
    if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(text) {
        return items.iter().enumerate().map(|(at, item)| (at.to_string(), item.get())).collect();
    }
    let fields: BTreeMap<String, &RawValue> = serde_json::from_str(text).unwrap_or_default();
    fields.into_iter().map(|(name, value)| (name, value.get())).collect()
}

/// Gives an order to each object that has none: that of its keys, if this build keeps it. Otherwise
/// the list of required fields is all that is left of it.
pub(crate) fn note_as_given(schema: &mut Value) {
    let keeps_keys = json!({"b": 0, "a": 0}).as_object().is_some_and(|map| !map.keys().is_sorted());
    schema::visit(schema, &mut |object| {
        if !object.contains_key("properties") || object.contains_key(KEYWORD) {
            return;
        }
        let fields = if keeps_keys {
            schema::properties(object).collect()
        } else {
            by_list(object, schema::list(object, "required"))
        };
        let names: Value = fields.into_iter().map(|(name, _)| name.clone()).collect();
        object.insert(KEYWORD.into(), names);
    });
}

/// Leaves the keyword of `object` with exactly its fields, or takes it out if it would change nothing.
pub(crate) fn tidy(object: &mut Object) {
    let names: Vec<_> = fields(object).into_iter().map(|(name, _)| name.clone()).collect();
    if names.is_sorted() {
        object.remove(KEYWORD);
    } else {
        object.insert(KEYWORD.into(), names.into());
    }
}

/// `schema` without the keyword. Its fields stay in order if this build keeps the order of keys.
pub(crate) fn plain(schema: &Value) -> Value {
    json!(InOrder(schema))
}

/// `schema` with no word on the order of its fields.
pub(crate) fn forgotten(mut schema: Value) -> Value {
    schema::visit(&mut schema, &mut |object| drop(object.remove(KEYWORD)));
    schema.sort_all_objects();
    schema
}
