//! Rewrites schemas into the forms that providers take. Validation always uses the original, so a
//! constraint that is dropped here is still enforced.

mod aliases;

use serde_json::{Value, json};

pub(super) use self::aliases::restore_field_names;
use self::aliases::{aliases, rename_field};
use super::{Protocol, Vendor};
use crate::message::{
    ToolSpec, field_order,
    schema::{self, Object},
};

/// llama.cpp writes a grammar rule for each repetition, and gives up at about 2,000.
const MAX_REPETITION: u64 = 1000;
const STRICT_FORMATS: [&str; 9] =
    ["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"];
const CONSTRAINTS: [&str; 10] = [
    "default",
    "exclusiveMaximum",
    "exclusiveMinimum",
    "format",
    "maxItems",
    "maxLength",
    "maximum",
    "minItems",
    "minLength",
    "minimum",
];

impl Vendor {
    /// The schema of `tool` as this vendor is sent it.
    pub fn tool_schema(&self, tool: &ToolSpec) -> Value {
        field_order::plain(&tool_schema(self, self.protocol == Protocol::Anthropic, tool))
    }
}

pub(super) fn tool_schema(vendor: &Vendor, plain_field_names: bool, tool: &ToolSpec) -> Value {
    let mut rewritten = portable(&tool.parameters);
    if vendor.protocol == Protocol::Ollama {
        schema::visit(&mut rewritten, &mut spell_out);
    }
    if plain_field_names {
        for (own, plain) in aliases(&rewritten) {
            rename_field(&mut rewritten, &own, &plain);
        }
    }
    if vendor.is_self_hosted() { for_grammar(rewritten) } else { rewritten }
}

/// The form that every provider reads: no references, no boolean schemas, no `oneOf`, no `const`.
pub(super) fn portable(original: &Value) -> Value {
    let mut rewritten = schema::inlined(original);
    schema::visit(&mut rewritten, &mut |object| {
        if let Some(tuple) = object.get("items").filter(|items| items.is_array()).cloned() {
            object.insert("prefixItems".into(), tuple);
        }
        if schema::has_type(object, "array") && !object.get("items").is_some_and(Value::is_object) {
            object.insert("items".into(), json!({}));
        }
        for field in object
            .get_mut("properties")
            .and_then(Value::as_object_mut)
            .into_iter()
            .flat_map(Object::values_mut)
        {
            if field.is_boolean() {
                *field = json!({});
            }
        }
        if !object.contains_key("anyOf")
            && let Some(options) = object.remove("oneOf")
        {
            object.insert("anyOf".into(), options);
        }
        if let Some(only) = object.remove("const") {
            object.insert("enum".into(), json!([only]));
        }
        join_enums(object);
    });
    rewritten.sort_all_objects();
    rewritten
}

/// An enum with documented variants comes as one schema for each. As one list it costs fewer
/// tokens, and chat templates that know only `enum` show it.
fn join_enums(object: &mut Object) {
    let options = schema::list(object, "anyOf");
    let names = |option: &Value| match (option.get("const"), option["enum"].as_array()) {
        (Some(name), _) => Some(vec![name.clone()]),
        (None, names) => names.cloned(),
    };
    let Some(lists) = options.iter().map(names).collect::<Option<Vec<_>>>() else { return };
    if lists.is_empty() || !lists.iter().flatten().all(Value::is_string) {
        return;
    }
    let notes = options.iter().zip(&lists).filter_map(|(option, names)| {
        Some(format!("{}: {}", names.first()?, option["description"].as_str()?))
    });
    let notes: Vec<_> = notes.collect();
    describe(object, &notes.join(" "));
    object.remove("anyOf");
    object.extend([("type".into(), json!("string")), ("enum".into(), lists.concat().into())]);
}

fn describe(object: &mut Object, more: &str) {
    if !more.is_empty() {
        let so_far = object.get("description").and_then(Value::as_str).unwrap_or_default();
        object.insert("description".into(), format!("{so_far} {more}").trim().into());
    }
}

/// Ollama passes on only a field's type, enum and description, so the rest is put into words.
fn spell_out(object: &mut Object) {
    if let [Value::Object(inner), null] = schema::list(object, "anyOf")
        && null["type"] == "null"
    {
        let mut inner = inner.clone();
        join_enums(&mut inner);
        let notes = inner.remove("description");
        object.remove("anyOf");
        object.extend(inner);
        describe(object, notes.as_ref().and_then(Value::as_str).unwrap_or_default());
    }
    let stated = CONSTRAINTS
        .iter()
        .chain(&["pattern"])
        .filter_map(|keyword| Some(format!("{keyword} {}", object.get(*keyword)?)));
    let stated = stated.collect::<Vec<_>>().join(", ");
    if !stated.is_empty() {
        describe(object, &format!("({stated})"));
    }
}

/// The keywords of `schema` itself from which llama.cpp cannot build a grammar.
pub fn beyond_grammar(schema: &Value) -> Vec<&'static str> {
    let huge =
        |keyword: &&str| schema[*keyword].as_u64().is_some_and(|count| count > MAX_REPETITION);
    let complex = schema["pattern"].as_str().is_some_and(|pattern| {
        let anchored = pattern.starts_with('^') && pattern.ends_with('$');
        let mut escapes = pattern.split('\\').skip(1).filter_map(|rest| rest.chars().next());
        let mut counts = pattern.split('{').skip(1).flat_map(|rest| rest.split(['}', ',']).take(2));
        !anchored
            || ["(?", "*?", "+?"].iter().any(|construct| pattern.contains(construct))
            || escapes.any(|c| c.is_ascii_alphanumeric())
            || counts.any(|count| count.parse::<u64>().is_ok_and(|count| count > MAX_REPETITION))
    });
    ["maxLength", "minLength", "maxItems", "minItems"]
        .into_iter()
        .filter(huge)
        .chain(complex.then_some("pattern"))
        .collect()
}

/// `schema` without what would break a local server's grammar.
pub(super) fn for_grammar(mut schema: Value) -> Value {
    schema::visit(&mut schema, &mut |object| {
        let own = object.iter().filter(|(_, value)| !value.is_object() && !value.is_array());
        for keyword in
            beyond_grammar(&own.map(|(key, value)| (key.clone(), value.clone())).collect())
        {
            object.remove(keyword);
        }
    });
    schema
}

/// The subset that OpenAI's and Anthropic's strict modes share: closed objects, no constraints.
///
/// With `all_required`, an optional field becomes a required one that may be null, which the
/// pipeline reads as left out. `None` if the schema has no such form.
pub(super) fn strict(original: &Value, all_required: bool) -> Option<Value> {
    let mut rewritten = portable(original);
    let mut possible = rewritten["type"] == "object";
    let mut optional = 0;
    let mut unions = 0;
    schema::visit(&mut rewritten, &mut |object| {
        let is_open = object.get("additionalProperties").is_some_and(|more| more != false)
            || !object.contains_key("properties");
        let is_union = object.contains_key("anyOf");
        possible &= is_union != (object.contains_key("type") || object.contains_key("enum"))
            && !["allOf", "prefixItems"].iter().any(|keyword| object.contains_key(*keyword))
            && !(schema::has_type(object, "object") && is_open);
        unions += usize::from(is_union || !schema::list(object, "type").is_empty());
        object.retain(|keyword, value| match keyword.as_str() {
            "format" => STRICT_FORMATS.iter().any(|format| value == format),
            field_order::KEYWORD => true,
            keyword => ["type", "description", "properties", "required", "items", "enum", "anyOf"]
                .contains(&keyword),
        });
        if !schema::has_type(object, "object") {
            return;
        }
        for field in schema::optional_fields(object) {
            optional += 1;
            if all_required {
                schema::allow_null(field);
            }
        }
        let required = if all_required {
            field_order::fields(object).into_iter().map(|(name, _)| name.clone()).collect()
        } else {
            json!(schema::list(object, "required"))
        };
        object
            .extend([("required".into(), required), ("additionalProperties".into(), json!(false))]);
    });
    // Anthropic compiles at most 24 optional fields, and has rejected 16 unions as too complex.
    (possible && (all_required || optional <= 24 && unions <= 8)).then_some(rewritten)
}
