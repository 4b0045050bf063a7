//! Keeps the validation of recursive enums from taking exponential time.
//!
//! A validator tries each variant in full, children first, before it looks at the tag. With three
//! variants and thirty levels that never ends. So the tag is made to choose the variant.

use serde_json::{Value, json};

use crate::message::schema::{self, Object};

/// `source`, or if it has references, an equivalent whose tagged unions are `if` and `then`.
pub(super) fn by_tag(source: &Value) -> Value {
    let mut rewritten = source.clone();
    let mut references = Vec::new();
    schema::visit(&mut rewritten, &mut |object| {
        references.extend(object.get("$ref").map(Value::to_string))
    });
    // A reference into a union would lose its target.
    if !references.is_empty() && !references.iter().any(|to| to.contains("Of/")) {
        schema::visit(&mut rewritten, &mut |object| rewrite(object, source).unwrap_or(()));
    }
    rewritten
}

fn rewrite(object: &mut Object, root: &Value) -> Option<()> {
    let keyword = ["oneOf", "anyOf"].into_iter().find(|keyword| object.contains_key(*keyword))?;
    let variants = schema::list(object, keyword);
    let resolved = |variant: &Value| {
        let variant = variant.as_object()?;
        schema::referent(variant, root).and_then(Value::as_object).or(Some(variant)).cloned()
    };
    let shapes = variants.iter().map(resolved).collect::<Option<Vec<_>>>()?;
    let (tag, values) = schema::properties(shapes.first()?).find_map(|(tag, _)| {
        let value = |shape: &Object| {
            let sure = schema::has_type(shape, "object")
                && schema::list(shape, "required").contains(&json!(tag));
            shape.get("properties")?.get(tag)?.get("const").filter(|_| sure).cloned()
        };
        let values = shapes.iter().map(value).collect::<Option<Vec<_>>>()?;
        let distinct =
            values.iter().enumerate().all(|(index, value)| !values[..index].contains(value));
        distinct.then_some((tag, values))
    })?;
    let tagged =
        |form: Value| json!({"type": "object", "required": [tag], "properties": {tag: form}});
    let cases = variants
        .iter()
        .zip(&values)
        .map(|(then, value)| json!({"if": tagged(json!({"const": value})), "then": then}));
    let all = schema::list(object, "allOf")
        .iter()
        .cloned()
        .chain([tagged(json!({"enum": values}))])
        .chain(cases)
        .collect();
    object.remove(keyword);
    object.insert("allOf".into(), all);
    Some(())
}
