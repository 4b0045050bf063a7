//! Turns a manifest's `parameters` into a JSON Schema.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::{
    RemarkKind,
    fields::{Field, Notes, Others},
};
use crate::message::{field_order, json::pointer};

/// The first five have a meaning of their own here. The rest are JSON Schema's.
const KEYS: [&str; 27] = [
    "name",
    "type",
    "required",
    "properties",
    "items",
    "description",
    "default",
    "enum",
    "const",
    "examples",
    "format",
    "pattern",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "uniqueItems",
    "additionalProperties",
    "anyOf",
    "oneOf",
    "allOf",
    "title",
];

/// The line of each field, by the path of the value that it describes.
pub(crate) type Lines = BTreeMap<String, u64>;

pub(crate) fn schema(
    notes: &mut Notes<'_>,
    parameters: Option<&Field<'_>>,
    lines: &mut Lines,
) -> Value {
    let Some(parameters) = parameters else { return object(Map::new(), Vec::new()) };
    let is_schema = parameters.value["type"] == "object"
        || parameters.value["properties"].is_object()
            && parameters.value["properties"]["type"].as_str().is_none();
    if !is_schema {
        return fields(notes, parameters, None, "", lines);
    }
    for (name, field) in parameters.get("properties").iter().flat_map(Field::children) {
        lines.extend(notes.yaml.line(&field.path).map(|line| (pointer("", &name), line)));
    }
    as_written(notes, parameters)
}

/// The JSON Schema at `field`, with a note of the order of its fields.
fn as_written(notes: &Notes<'_>, field: &Field<'_>) -> Value {
    let mut schema = field.value.clone();
    field_order::note(&mut schema, &|inside| {
        let path = format!("{inside}/properties");
        let fields = Field { value: field.value.pointer(&path)?, path: field.path.clone() + &path };
        Some(in_file_order(notes, &fields).into_iter().map(|(name, _)| name).collect())
    });
    schema
}

fn in_file_order<'a>(notes: &Notes<'_>, all: &Field<'a>) -> Vec<(String, Field<'a>)> {
    let mut children = all.children();
    children.sort_by_key(|(_, child)| notes.yaml.position(&child.path));
    children
}

fn object(properties: Map<String, Value>, mut required: Vec<String>) -> Value {
    required.sort();
    json!({
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": false,
    })
}

/// An object from a list of fields, or from a map of them by name. `listed` names the required
/// ones, if that was written in JSON Schema's way.
fn fields(
    notes: &mut Notes<'_>,
    all: &Field<'_>,
    listed: Option<Vec<String>>,
    path: &str,
    lines: &mut Lines,
) -> Value {
    if !all.value.is_array() && !all.value.is_object() {
        notes.invalid(all, "a list of fields", "- {name: query, type: string, description: …}");
    }
    let mut properties = Map::new();
    let mut required = Vec::new();
    let mut order = Vec::new();
    for (key, field) in in_file_order(notes, all) {
        let named = field.children().into_iter().find(|(key, _)| key.eq_ignore_ascii_case("name"));
        let (name, is_bare) = match (all.value.is_object(), field.value.as_str(), named) {
            (true, ..) => (key, field.value.is_null()),
            (false, Some(name), _) => (name.trim().to_owned(), true),
            (false, None, Some((_, name))) => (notes.text(&name), false),
            (false, None, None) => {
                notes.add(
                    RemarkKind::Invalid,
                    &field,
                    "this field has no `name`",
                    "Start it with `- name: …`.",
                );
                continue;
            }
        };
        let path = pointer(path, &name);
        lines.extend(notes.yaml.line(&field.path).map(|line| (path.clone(), line)));
        let (form, is_required) =
            if is_bare { (json!({}), true) } else { one(notes, &field, &path, lines) };
        if listed.as_ref().map_or(is_required, |listed| listed.contains(&name)) {
            required.push(name.clone());
        }
        order.push(name.clone());
        if properties.insert(name.clone(), form).is_some() {
            notes.add(
                RemarkKind::Invalid,
                &field,
                format!("two fields are called `{name}`"),
                "Rename one.",
            );
        }
    }
    let mut schema = object(properties, required);
    schema[field_order::KEYWORD] = order.into();
    schema
}

/// The schema of one field, and whether it is required.
fn one(notes: &mut Notes<'_>, field: &Field<'_>, path: &str, lines: &mut Lines) -> (Value, bool) {
    if !field.value.is_object() {
        return (json!({"type": kind(notes, field)}), true);
    }
    let mut keys = notes.keys(field, &KEYS, Others::Note(&["example"]));
    let mut is_required = !keys.contains_key("default");
    let mut listed = None;
    match keys.remove("required") {
        Some(names) if names.value.is_array() => listed = Some(notes.names(&names)),
        Some(flag) => is_required = notes.flag(&flag),
        None => {}
    }
    let mut form = match keys.remove("properties") {
        Some(inner) => fields(notes, &inner, listed, path, lines),
        None => json!({}),
    };
    for (key, field) in keys {
        form[key] = match key {
            "name" => continue,
            "type" => kind(notes, &field),
            "items" => one(notes, &field, &format!("{path}/*"), lines).0,
            "description" => notes.text(&field).into(),
            "anyOf" | "oneOf" | "allOf" if field.value.is_array() => {
                field.children().iter().map(|(_, option)| as_written(notes, option)).collect()
            }
            _ => field.value.clone(),
        };
    }
    (form, is_required)
}

fn kind(notes: &mut Notes<'_>, field: &Field<'_>) -> Value {
    if field.value.is_array() {
        return field.children().iter().map(|(_, one)| kind(notes, one)).collect();
    }
    let written = field.value.as_str().unwrap_or(if field.value.is_null() { "null" } else { "" });
    let standard = match written.trim().to_lowercase().as_str() {
        "string" | "str" | "text" => "string",
        "integer" | "int" => "integer",
        "number" | "float" => "number",
        "boolean" | "bool" => "boolean",
        "array" | "list" => "array",
        "object" | "dict" | "map" => "object",
        "null" => "null",
        _ => {
            let fix = "Use string, integer, number, boolean, array or object.";
            notes.add(RemarkKind::Invalid, field, format!("{} is not a type", field.value), fix);
            return "string".into();
        }
    };
    if standard != written {
        notes.add(
            RemarkKind::Nonstandard,
            field,
            format!("the type `{written}` is read as `{standard}`"),
            format!("Write `{standard}`."),
        );
    }
    standard.into()
}

/// Puts in the default of each field that was left out, at every depth.
pub(crate) fn fill_defaults(schema: &Value, value: &mut Value) {
    match value {
        Value::Array(items) => {
            for item in items {
                fill_defaults(&schema["items"], item);
            }
        }
        Value::Object(given) => {
            for (name, form) in schema["properties"].as_object().into_iter().flatten() {
                match (given.get_mut(name), form.get("default")) {
                    (Some(inner), _) => fill_defaults(form, inner),
                    (None, Some(default)) => drop(given.insert(name.clone(), default.clone())),
                    (None, None) => {}
                }
            }
        }
        _ => {}
    }
}
