//! Walking and reshaping JSON Schemas, for skills and providers alike.

use std::borrow::Cow;

use serde_json::{Map, Value, json};

use super::field_order;

pub(crate) type Object = Map<String, Value>;

/// More shapes than this in one object, and no model could choose among them.
const MAX_SHAPES: usize = 256;
/// How many references in a row are followed before they are taken for a loop.
const MAX_HOPS: usize = 16;
/// How many references one schema may have replaced, since each can double its size.
const MAX_INLINED: usize = 512;

/// The schemas directly inside `schema`. Values such as `default` and `enum` are data, and left
/// out.
pub(crate) fn children(schema: &mut Object) -> Vec<&mut Value> {
    placed_children(schema).into_iter().map(|(_, _, child)| child).collect()
}

/// The same, each with its keyword, and with its name or number if that holds several.
pub(super) fn placed_children(
    schema: &mut Object,
) -> Vec<(&str, Option<Cow<'_, str>>, &mut Value)> {
    let mut found = Vec::new();
    for (keyword, value) in schema {
        let keyword = keyword.as_str();
        match (keyword, value) {
            ("properties" | "patternProperties" | "$defs" | "definitions", Value::Object(map)) => {
                found.extend(map.iter_mut().map(|(name, one)| (keyword, Some(name.into()), one)));
            }
            ("anyOf" | "oneOf" | "allOf" | "prefixItems" | "items", Value::Array(list)) => {
                let numbered = list.iter_mut().enumerate();
                found.extend(numbered.map(|(at, one)| (keyword, Some(at.to_string().into()), one)));
            }
            (
                "items"
                | "additionalProperties"
                | "unevaluatedProperties"
                | "propertyNames"
                | "contains"
                | "not"
                | "if"
                | "then"
                | "else",
                value,
            ) => found.push((keyword, None, value)),
            _ => {}
        }
    }
    found
}

/// Applies `change` to `schema` and then to every schema inside it.
pub(crate) fn visit(schema: &mut Value, change: &mut impl FnMut(&mut Object)) {
    if let Value::Object(object) = schema {
        change(object);
        for child in children(object) {
            visit(child, change);
        }
    }
}

/// What the `$ref` of `schema` points to, if it points into `root`.
pub(crate) fn referent<'a>(schema: &Object, root: &'a Value) -> Option<&'a Value> {
    root.pointer(schema.get("$ref")?.as_str()?.strip_prefix('#')?)
}

/// The items of a keyword whose value is a list.
pub(crate) fn list<'a>(schema: &'a Object, keyword: &str) -> &'a [Value] {
    schema.get(keyword).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// The declared properties of `schema`.
pub(crate) fn properties(schema: &Object) -> impl Iterator<Item = (&String, &Value)> {
    schema.get("properties").and_then(Value::as_object).into_iter().flatten()
}

/// Whether the `type` keyword of `schema` names `kind`.
pub(crate) fn has_type(schema: &Object, kind: &str) -> bool {
    schema.get("type").is_some_and(|one| one == kind)
        || list(schema, "type").iter().any(|t| t == kind)
}

/// The fields of `schema` that may be left out.
pub(crate) fn optional_fields(schema: &mut Object) -> impl Iterator<Item = &mut Value> {
    let required = list(schema, "required").to_vec();
    let fields = schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten();
    fields.filter(move |(name, _)| !required.contains(&json!(name))).map(|(_, field)| field)
}

/// Lets `field` be null too. For an optional field the pipeline reads that as left out.
pub(crate) fn allow_null(field: &mut Value) {
    if field.as_object().is_some_and(|field| !has_type(field, "null")) {
        *field = json!({"anyOf": [field.take(), {"type": "null"}]});
    }
}

/// Multiplies out `$ref`, `allOf`, `anyOf` and `oneOf` at the top of `schema` into plain shapes.
///
/// `None` if there would be too many.
pub(crate) fn shapes(schema: &Value, root: &Value) -> Option<Vec<Object>> {
    expand(schema, root, 0, &mut (MAX_SHAPES * 16))
}

fn expand(schema: &Value, root: &Value, hops: usize, fuel: &mut usize) -> Option<Vec<Object>> {
    *fuel = fuel.checked_sub(1).filter(|_| hops <= MAX_HOPS)?;
    let Value::Object(schema) = schema else { return Some(vec![Object::new()]) };
    let mut base = schema.clone();
    base.retain(|key, _| !matches!(key.as_str(), "$ref" | "allOf" | "anyOf" | "oneOf"));
    let each = referent(schema, root).into_iter().chain(list(schema, "allOf"));
    let choices = [list(schema, "anyOf"), list(schema, "oneOf")];
    let mut found = vec![base];
    for choice in each.map(std::slice::from_ref).chain(choices).filter(|choice| !choice.is_empty())
    {
        let mut options = Vec::new();
        for option in choice {
            options.extend(expand(option, root, hops + 1, fuel)?);
        }
        if found.len() * options.len() > MAX_SHAPES {
            return None;
        }
        found = found.iter().flat_map(|a| options.iter().map(|b| merged(a, b))).collect();
    }
    Some(found)
}

fn merged(base: &Object, more: &Object) -> Object {
    let mut merged = base.clone();
    for (keyword, value) in more {
        match (keyword.as_str(), merged.get_mut(keyword), value) {
            ("properties", Some(Value::Object(have)), Value::Object(new)) => {
                have.extend(new.clone())
            }
            ("required" | field_order::KEYWORD, Some(Value::Array(have)), Value::Array(new)) => {
                let new: Vec<_> = new.iter().filter(|name| !have.contains(name)).cloned().collect();
                have.extend(new);
            }
            _ => drop(merged.insert(keyword.clone(), value.clone())),
        }
    }
    merged
}

/// `schema` with no references. A recursive type is unrolled once, and then takes any object.
pub(crate) fn inlined(schema: &Value) -> Value {
    let mut result = schema.clone();
    inline(&mut result, schema, &mut Vec::new(), &mut { MAX_INLINED });
    result.sort_all_objects();
    result
}

fn inline(schema: &mut Value, root: &Value, open: &mut Vec<Value>, fuel: &mut usize) {
    let Value::Object(object) = schema else { return };
    object.retain(|key, _| key != "$defs" && key != "definitions");
    let target = referent(object, root).and_then(Value::as_object);
    let Some(reference) = object.remove("$ref") else {
        return children(object).into_iter().for_each(|child| inline(child, root, open, fuel));
    };
    let Some(target) = target else { return };
    if open.contains(&reference) || open.len() >= MAX_HOPS || *fuel == 0 {
        if has_type(target, "object") {
            object.extend([
                ("type".into(), json!("object")),
                ("additionalProperties".into(), json!(true)),
            ]);
        }
        return;
    }
    *fuel -= 1;
    *object = merged(target, object);
    open.push(reference);
    inline(schema, root, open, fuel);
    open.pop();
}
