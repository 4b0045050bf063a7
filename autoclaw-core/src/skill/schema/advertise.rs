//! The form of a schema that a model is shown.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::derived::is_machine_limit;
use crate::message::{
    field_order,
    schema::{self, Object},
};

pub(super) fn for_model(source: &Value) -> Value {
    let mut shown = source.clone();
    let shapes = schema::shapes(source, source).unwrap_or_default();
    let is_object =
        |shape: &Object| schema::has_type(shape, "object") || !shape.contains_key("type");
    if !shapes.is_empty() && shapes.iter().all(|shape| is_object(shape) && !is_constant(shape)) {
        let mut root = match <[Object; 1]>::try_from(shapes) {
            Ok([only]) => only,
            Err(several) => union(&several),
        };
        root.insert("type".into(), json!("object"));
        root.entry("properties").or_insert(json!({}));
        for keyword in ["$defs", "definitions"] {
            root.extend(source.get(keyword).map(|defs| (keyword.into(), defs.clone())));
        }
        shown = root.into();
    }
    schema::visit(&mut shown, &mut |object| {
        object.retain(|keyword, value| match keyword.as_str() {
            "minimum" | "maximum" => !is_machine_limit(value),
            keyword => keyword != "$schema",
        });
        field_order::tidy(object);
    });
    shown.sort_all_objects();
    shown
}

fn is_constant(shape: &Object) -> bool {
    shape.contains_key("const") || shape.contains_key("enum")
}

/// One object that admits each of `shapes`, and says in words which fields go together.
fn union(shapes: &[Object]) -> Object {
    let mut forms = BTreeMap::<&String, Vec<&Value>>::new();
    for (name, form) in shapes.iter().flat_map(schema::properties) {
        let known = forms.entry(name).or_default();
        if !known.contains(&form) {
            known.push(form);
        }
    }
    let everywhere =
        |name: &&Value| shapes.iter().all(|s| schema::list(s, "required").contains(name));
    let required: Vec<_> = schema::list(&shapes[0], "required").iter().filter(everywhere).collect();
    let order: Vec<_> = shapes.iter().flat_map(field_order::fields).map(|(name, _)| name).collect();
    let lines: Vec<_> = shapes.iter().map(describe).collect();
    let properties: Object =
        forms.into_iter().map(|(name, all)| (name.clone(), either(&all))).collect();
    let mut root = Object::from_iter([
        (
            "description".into(),
            json!(format!("Use one of these sets of fields.\n{}", lines.join("\n"))),
        ),
        ("properties".into(), properties.into()),
        ("required".into(), json!(required)),
        (field_order::KEYWORD.into(), json!(order)),
    ]);
    if shapes.iter().all(|shape| shape.get("additionalProperties") == Some(&Value::Bool(false))) {
        root.insert("additionalProperties".into(), json!(false));
    }
    root
}

fn either(forms: &[&Value]) -> Value {
    let tags: Option<Vec<_>> = forms.iter().map(|form| form["const"].as_str()).collect();
    match (forms, tags) {
        ([only], _) => (*only).clone(),
        (_, Some(tags)) => json!({"type": "string", "enum": tags}),
        (_, None) => json!({"anyOf": forms}),
    }
}

fn describe(shape: &Object) -> String {
    let required = schema::list(shape, "required");
    let mut fields: Vec<_> = schema::properties(shape)
        .map(|(name, form)| match form.get("const") {
            Some(tag) => (0, format!("{name}={tag}")),
            None if required.iter().any(|other| other == name) => (1, name.clone()),
            None => (2, format!("{name} (optional)")),
        })
        .collect();
    fields.sort();
    let fields: Vec<_> = fields.into_iter().map(|(_, field)| field).collect();
    match shape.get("description").and_then(Value::as_str) {
        Some(purpose) => format!("- {}: {purpose}", fields.join(", ")),
        None => format!("- {}", fields.join(", ")),
    }
}
