//! Rewrites what older drafts of JSON Schema said in another way. Real MCP servers still send it, under
//! no `$schema` or a later one, and providers refuse it.

use serde_json::Value;

use crate::message::schema::{self, Object};

pub(super) fn update(root: &mut Value) {
    let names_draft = |number| root["$schema"].as_str().is_some_and(|it| it.contains(number));
    let is_draft_4 = names_draft("draft-04");
    // Drafts 6 to 2019-09 are validated as they are, and have that form of tuple.
    let needs_new_tuples = is_draft_4 || root["$schema"].is_null() || names_draft("2020-12");
    if is_draft_4 && let Value::Object(object) = root {
        object.remove("$schema");
    }
    schema::visit(root, &mut |object| {
        update_bound(object, "minimum", "exclusiveMinimum");
        update_bound(object, "maximum", "exclusiveMaximum");
        if needs_new_tuples {
            update_tuple(object);
        }
    });
}

/// `exclusiveMinimum: true` was a remark on `minimum`, and is now the bound itself.
fn update_bound(object: &mut Object, inclusive: &str, exclusive: &str) {
    let Some(&Value::Bool(is_exclusive)) = object.get(exclusive) else { return };
    object.remove(exclusive);
    if is_exclusive && let Some(bound) = object.remove(inclusive) {
        object.insert(exclusive.into(), bound);
    }
}

fn update_tuple(object: &mut Object) {
    if object.get("items").is_some_and(Value::is_array)
        && let Some(items) = object.remove("items")
    {
        object.insert("prefixItems".into(), items);
        if let Some(rest) = object.remove("additionalItems") {
            object.insert("items".into(), rest);
        }
    }
}
