//! Mends the slips that lose nothing, where the schema leaves one reading.

use serde_json::Value;

use super::{
    Checked, Schema,
    alias::Prober,
    options::{alternatives, constants, field, fitting, item_schemas, kind_of, takes, whole},
};
use crate::message::{
    json, loose, numbers, parse_json,
    schema::{self, Object},
};

const MAX_LISTED_REPAIRS: usize = 50;

/// A valid value needs no mending unless this holds.
pub(super) fn has_floats(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_floats),
        Value::Object(fields) => fields.values().any(has_floats),
        other => other.is_f64(),
    }
}

/// `value`, which may be `valid` already, mended as far as it can be.
pub(super) fn mend(
    schema: &Schema,
    mut value: Value,
    valid: bool,
    repairs: Vec<String>,
) -> Checked {
    let root = schema.source();
    let mut mender = Mender { root, valid, repairs, prober: None };
    mender.value(&[root], &mut value, "");
    let is_mended = || schema.validator().is_ok_and(|validator| validator.accepts(&value));
    if !valid && schema.0.parser.is_some() && !is_mended() {
        mender.prober = Some(Prober::new(schema, value.clone()));
        mender.value(&[root], &mut value, "");
    }
    Checked { value, repairs: mender.repairs }
}

/// `value` mended against `schema`, a part of `root`, with no search for aliases.
pub(super) fn plainly(root: &Value, schema: &Value, mut value: Value) -> Value {
    Mender { root, valid: false, repairs: Vec::new(), prober: None }.value(
        &[schema],
        &mut value,
        "/",
    );
    value
}

struct Mender<'a> {
    root: &'a Value,
    /// The value already fits, so the only thing to mend is `5.0`, which serde would refuse.
    valid: bool,
    repairs: Vec<String>,
    prober: Option<Prober<'a>>,
}

impl<'a> Mender<'a> {
    fn note(&mut self, path: &str, what: &str) {
        if self.repairs.len() < MAX_LISTED_REPAIRS {
            self.repairs.push(if path.is_empty() {
                what.into()
            } else {
                format!("{path}: {what}")
            });
        }
    }

    fn value(&mut self, schemas: &[&'a Value], value: &mut Value, path: &str) {
        let Some(options) = alternatives(self.root, schemas) else { return };
        let takes = |kind| options.iter().any(|option| takes(option, kind));
        if let Value::String(text) = value
            && !self.valid
            && !takes("string")
            && let Some(meant) = unquoted(text)
            && (takes(kind_of(&meant)) || meant.is_number() && takes("number"))
        {
            self.note(path, &format!("read the string as the {} in it", kind_of(&meant)));
            *value = meant;
        }
        if let Value::String(text) = value
            && !self.valid
            && !takes("string")
            && takes("number")
            && let Some(nearest) = numbers::long_fraction(text)
        {
            self.note(path, &format!("read {text} as {nearest}"));
            *value = nearest.into();
        }
        match value {
            Value::Number(number) if number.is_f64() && takes("integer") && !takes("number") => {
                if let Some(integer) = whole(number) {
                    self.note(path, &format!("read {number} as {integer}"));
                    *number = integer.into();
                } else if number.as_f64().is_some_and(|float| float.fract() == 0.0) {
                    // Its last digits are lost. As a string it fails validation, as it should.
                    *value = number.to_string().into();
                }
            }
            Value::Null if path.is_empty() && !self.valid && takes("object") => {
                self.note(path, "read null as no arguments");
                *value = Object::new().into();
            }
            Value::String(name) => self.variant(&options, name, path),
            Value::Array(items) => self.array(&options, items, path),
            Value::Object(fields) => self.object(&options, fields, path),
            _ => {}
        }
    }

    fn array(&mut self, options: &[&'a Object], items: &mut [Value], path: &str) {
        for (index, item) in items.iter_mut().enumerate() {
            self.value(&item_schemas(options, index), item, &format!("{path}/{index}"));
        }
    }

    fn object(&mut self, options: &[&'a Object], fields: &mut Object, path: &str) {
        let fitting = fitting(options, fields);
        let mut renames = Vec::new();
        let names: Vec<_> = fields.keys().cloned().collect();
        for name in names {
            let here = json::pointer(path, &name);
            let schemas: Vec<_> = fitting.iter().map(|option| field(option, &name)).collect();
            let declared =
                |option: &&Object| schema::properties(option).any(|(key, _)| *key == name);
            let required =
                |option: &&Object| schema::list(option, "required").iter().any(|r| *r == *name);
            let is_null_in_words = matches!(fields[&name].as_str(), Some("None" | "null"))
                && alternatives(self.root, &schemas)
                    .is_some_and(|all| !all.iter().any(|option| takes(option, "string")));
            // Strict mode makes a model send every field, with null for those that it would omit.
            let omitted = !self.valid
                && (fields[&name].is_null() || is_null_in_words)
                && options.iter().any(declared)
                && !fitting.iter().all(required)
                && alternatives(self.root, &schemas)
                    .is_some_and(|all| !all.iter().any(|o| takes(o, "null")));
            if omitted {
                self.note(&here, "read null as a field left out");
                fields.remove(&name);
            } else if !fitting.iter().any(declared)
                && schemas.iter().all(|schema| **schema == false)
                && let Some(prober) = &mut self.prober
                && let Some(real) = prober.field(&fitting, fields, path, &name)
            {
                renames.push((name, real));
            } else {
                self.value(&schemas, &mut fields[&name], &here);
            }
        }
        for (alias, real) in renames {
            if !fields.contains_key(&real)
                && let Some(mut value) = fields.remove(&alias)
            {
                let here = json::pointer(path, &real);
                self.note(&here, &format!("was sent under its alias `{alias}`"));
                self.prober.iter_mut().for_each(|prober| prober.rename(path, &real, &value));
                let schemas: Vec<_> = fitting.iter().map(|option| field(option, &real)).collect();
                self.value(&schemas, &mut value, &here);
                fields.insert(real, value);
            }
        }
    }

    /// Middleware and people judge a call by its arguments, so they must see the variant's own
    /// name.
    fn variant(&mut self, options: &[&'a Object], name: &mut String, path: &str) {
        let Some(prober) = &self.prober else { return };
        let listed: Vec<_> =
            options.iter().flat_map(|option| constants(option)).filter_map(Value::as_str).collect();
        if !listed.is_empty()
            && !listed.contains(&name.as_str())
            && let Some(real) = prober.variant(path, name, &listed)
        {
            self.note(path, &format!("read the alias `{name}` as `{real}`"));
            *name = real.into();
        }
    }
}

/// The JSON or the Python inside a string, unless reading it so would lose digits.
fn unquoted(text: &str) -> Option<Value> {
    let meant = parse_json(text).ok().or_else(|| parse_json(&loose::whole(text)?).ok());
    meant.filter(|meant| !meant.is_string())
}
