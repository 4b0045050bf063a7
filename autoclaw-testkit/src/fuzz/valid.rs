//! Values that fit a schema, with its edges well represented.

use autoclaw_core::{Value, json};
use proptest::{
    collection::vec, prelude::*, sample::select, strategy::Union, string::string_regex,
};

const MAX_REFERENCES: usize = 3;
const FORMATS: [(&str, &str); 9] = [
    ("date", "2024-02-29"),
    ("date-time", "2024-02-29T23:59:59Z"),
    ("email", "a@example.com"),
    ("ip", "::1"),
    ("ipv4", "192.0.2.1"),
    ("ipv6", "::1"),
    ("time", "23:59:59Z"),
    ("uri", "https://example.invalid/a?b=c"),
    ("uuid", "00000000-0000-4000-8000-000000000000"),
];

pub(super) fn values(root: &Value) -> BoxedStrategy<Value> {
    of(root, root, MAX_REFERENCES)
}

fn of(schema: &Value, root: &Value, references: usize) -> BoxedStrategy<Value> {
    if let Some(target) = schema["$ref"].as_str().and_then(|to| root.pointer(to.strip_prefix('#')?))
    {
        // A recursive type has to end somewhere. Where null does not fit, the value is discarded.
        return references
            .checked_sub(1)
            .map_or_else(|| Just(Value::Null).boxed(), |left| of(target, root, left));
    }
    let list = |keyword: &str| schema[keyword].as_array().cloned().unwrap_or_default();
    let mut choices: Vec<_> = [list("anyOf"), list("oneOf"), list("allOf")]
        .concat()
        .iter()
        .map(|one| of(one, root, references))
        .collect();
    let listed: Vec<_> = list("enum").into_iter().chain(schema.get("const").cloned()).collect();
    if !listed.is_empty() {
        return select(listed).boxed();
    }
    if choices.is_empty() {
        let kinds: Vec<_> = list("type")
            .iter()
            .chain([&schema["type"]])
            .filter_map(|kind| Some(kind.as_str()?.to_owned()))
            .collect();
        let kinds = if kinds.is_empty() {
            ["null", "string", "integer", "object"].map(String::from).to_vec()
        } else {
            kinds
        };
        choices = kinds.iter().map(|kind| of_kind(kind, schema, root, references)).collect();
    }
    choices.extend(list("examples").into_iter().map(|example| Just(example).boxed()));
    Union::new(choices).boxed()
}

fn of_kind(kind: &str, schema: &Value, root: &Value, references: usize) -> BoxedStrategy<Value> {
    let sizes = |least: &str, most: &str, spread: u64| {
        let least = schema[least].as_u64().unwrap_or(0).min(10_000);
        least as usize
            ..=schema[most].as_u64().unwrap_or(u64::MAX).clamp(least, least + spread) as usize
    };
    match kind {
        "boolean" => any::<bool>().prop_map(Value::from).boxed(),
        "integer" => integers(schema),
        "number" => {
            let low = schema["minimum"].as_f64().unwrap_or(-1e300);
            let high = schema["maximum"].as_f64().unwrap_or(1e300);
            let clamped = move |number: f64| json!(number.max(low).min(high));
            prop_oneof![
                select(vec![0.0, low, high]),
                -100.0..100.0,
                (0.0..1.0).prop_map(move |t| low + (high - low) * t)
            ]
            .prop_map(clamped)
            .boxed()
        }
        "string" => {
            let pattern = schema["pattern"]
                .as_str()
                .and_then(|p| string_regex(p.trim_start_matches('^').trim_end_matches('$')).ok());
            match (FORMATS.iter().find(|(format, _)| schema["format"] == *format), pattern) {
                (Some((_, sample)), _) => Just(json!(sample)).boxed(),
                (None, Some(pattern)) => pattern.prop_map(Value::from).boxed(),
                (None, None) => vec(any::<char>(), sizes("minLength", "maxLength", 24))
                    .prop_map(|text| json!(String::from_iter(text)))
                    .boxed(),
            }
        }
        "array" => match schema["prefixItems"].as_array() {
            Some(tuple) => tuple
                .iter()
                .map(|item| of(item, root, references))
                .collect::<Vec<_>>()
                .prop_map(Value::from)
                .boxed(),
            None => vec(of(&schema["items"], root, references), sizes("minItems", "maxItems", 3))
                .prop_map(Value::from)
                .boxed(),
        },
        "object" => objects(schema, root, references),
        _ => Just(Value::Null).boxed(),
    }
}

fn integers(schema: &Value) -> BoxedStrategy<Value> {
    let bound = |keyword: &str| {
        schema[keyword]
            .as_number()
            .and_then(|number| number.as_i128().or(number.as_f64().map(|n| n as i128)))
    };
    let low = bound("minimum")
        .or(bound("exclusiveMinimum").map(|n| n.saturating_add(1)))
        .unwrap_or(i64::MIN.into());
    let high = bound("maximum")
        .or(bound("exclusiveMaximum").map(|n| n.saturating_sub(1)))
        .unwrap_or(i64::MAX.into());
    let low = low.clamp(i64::MIN.into(), u64::MAX.into());
    let high = high.clamp(i64::MIN.into(), u64::MAX.into());
    let high = high.max(low);
    prop_oneof![-3..=12_i128, select(vec![low, high]), low..=high]
        .prop_map(move |number| json!(number.clamp(low, high)))
        .boxed()
}

fn objects(schema: &Value, root: &Value, references: usize) -> BoxedStrategy<Value> {
    let field = |(name, form): (&String, &Value)| {
        let name = name.clone();
        let value = of(form, root, references);
        let required = schema["required"].as_array().is_some_and(|all| all.contains(&json!(name)));
        let value = if required {
            value.prop_map(Some).boxed()
        } else {
            proptest::option::of(value).boxed()
        };
        value.prop_map(move |value| Some((name.clone(), value?)))
    };
    let mut declared: Vec<_> = schema["properties"].as_object().into_iter().flatten().collect();
    declared.sort_by_key(|(name, _)| *name);
    let others = match schema.get("additionalProperties").filter(|form| form.is_object()) {
        Some(form) => vec(("\\PC{0,6}", of(form, root, references)), 0..3).boxed(),
        None => Just(Vec::new()).boxed(),
    };
    let fields: Vec<_> = declared.into_iter().map(field).collect();
    (fields, others)
        .prop_map(|(fields, others)| {
            others.into_iter().chain(fields.into_iter().flatten()).collect()
        })
        .boxed()
}
