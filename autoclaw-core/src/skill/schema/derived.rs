//! Closes the gaps between what schemars describes and what serde accepts.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::declared;
use crate::{
    error::{Error, Result},
    message::schema::{self, Object},
};

/// The schema of `T`, and whether `T` is a unit struct.
pub(super) fn generate<T: JsonSchema + DeserializeOwned>() -> Result<(Value, bool)> {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let schema_by =
        |settings: SchemaSettings| settings.into_generator().into_root_schema_for::<T>().to_value();
    let mut root = schema_by(settings.clone());
    declared::note_order::<T>(&mut root, &schema_by(settings.for_serialize()));
    let mut shadowed = None;
    schema::visit(&mut root, &mut |object| {
        shadowed = shadowed.take().or_else(|| shadowed_field(object))
    });
    match shadowed {
        None => Ok(tighten(root)),
        Some(field) => Err(Error::config(format!(
            "serde would drop `{field}`, because an earlier untagged variant matches without it"
        ))
        .with_hint(
            "Put the larger variant first, or add `#[serde(deny_unknown_fields)]` to the enum.",
        )),
    }
}

/// serde takes the first untagged variant that fits, and skips the fields that it does not know.
fn shadowed_field(object: &Object) -> Option<String> {
    let variants: Vec<_> =
        schema::list(object, "anyOf").iter().filter_map(Value::as_object).collect();
    let hides = |earlier: &Object, later: &Object| {
        let kind = |variant: &Object, name: &str| {
            let field = variant.get("properties")?.get(name)?;
            Some(["type", "const", "enum"].map(|keyword| field[keyword].clone()))
        };
        let mut needed = schema::list(earlier, "required").iter().filter_map(Value::as_str);
        let is_open =
            earlier.contains_key("properties") && !earlier.contains_key("additionalProperties");
        let matches = is_open && needed.all(|name| kind(earlier, name) == kind(later, name));
        schema::properties(later)
            .map(|(name, _)| name)
            .find(|name| matches && kind(earlier, name).is_none())
            .cloned()
    };
    variants
        .iter()
        .enumerate()
        .find_map(|(at, later)| variants[..at].iter().find_map(|earlier| hides(earlier, later)))
}

fn tighten(mut root: Value) -> (Value, bool) {
    let unit = root["type"] == "null";
    if unit {
        root = json!({"type": "object"});
    }
    if let Value::Object(root) = &mut root {
        // The type's doc comment is the skill's description, and is sent as that.
        root.retain(|keyword, _| keyword != "title" && keyword != "description");
        if schema::has_type(root, "object") {
            root.entry("properties").or_insert(json!({}));
        }
    }
    schema::visit(&mut root, &mut |object| {
        distribute(object);
        close(object);
        bound(object);
    });
    (root, unit)
}

/// A flattened enum gives fields beside a `oneOf`. Neither half can be closed without rejecting the
/// other's fields, so each variant gets a copy of the shared ones.
fn distribute(object: &mut Object) {
    let choices = ["oneOf", "anyOf", "allOf"].iter().any(|keyword| object.contains_key(*keyword));
    if !choices || !schema::has_type(object, "object") {
        return;
    }
    let mut inner = object.clone();
    let outer: Object = ["description", "default", "$defs"]
        .into_iter()
        .filter_map(|keyword| inner.remove_entry(keyword))
        .collect();
    inner.remove("unevaluatedProperties");
    inner.insert("type".into(), json!("object"));
    let Some(shapes) = schema::shapes(&inner.into(), &Value::Null) else {
        object.insert("unevaluatedProperties".into(), json!(false));
        return;
    };
    let null = schema::has_type(object, "null").then(|| json!({"type": "null"}));
    *object = outer;
    object.insert("anyOf".into(), shapes.into_iter().map(Value::Object).chain(null).collect());
}

/// serde skips a field that it does not know, which would hide a model's misspelling.
fn close(object: &mut Object) {
    if object.contains_key("properties") && !object.contains_key("unevaluatedProperties") {
        object.entry("additionalProperties").or_insert(json!(false));
    }
}

/// The bounds that are too wide to be worth a model's attention.
pub(super) fn is_machine_limit(bound: &Value) -> bool {
    bound.as_f64().is_some_and(|bound| bound.abs() >= i64::MAX as f64)
}

/// schemars names a number's width in `format`, which no validator checks and some providers
/// reject.
fn bound(object: &mut Object) {
    let (minimum, maximum) = match object.get("format").and_then(Value::as_str) {
        Some("int32") => (json!(i32::MIN), json!(i32::MAX)),
        Some("uint32") => (json!(0), json!(u32::MAX)),
        Some("int64" | "int") => (json!(i64::MIN), json!(i64::MAX)),
        Some("int128") => (json!(i64::MIN), json!(u64::MAX)),
        Some("uint64" | "uint128" | "uint") => (json!(0), json!(u64::MAX)),
        Some("float") => (json!(f32::MIN), json!(f32::MAX)),
        Some("int8" | "uint8" | "int16" | "uint16" | "double") => {
            return drop(object.remove("format"));
        }
        _ => return,
    };
    object.remove("format");
    object.entry("minimum").or_insert(minimum);
    object.entry("maximum").or_insert(maximum);
}
