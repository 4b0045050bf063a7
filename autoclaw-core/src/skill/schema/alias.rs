//! Finds `#[serde(alias)]` names, which schemars leaves out, by asking the type's own parser.
//!
//! `#[derive(Skill)]` sees only its own struct. What serde derives knows the aliases at every depth.

use std::{
    collections::{BTreeMap, BTreeSet},
    panic::{AssertUnwindSafe, catch_unwind},
};

use serde_json::{Value, json};

use super::Schema;
use crate::message::schema::{self, Object};

/// A name that goes unprobed is reported as unknown, with the names that are known.
const MAX_PROBES: usize = 1000;

pub(super) struct Prober<'a> {
    schema: &'a Schema,
    document: Value,
    /// The fields that choose an enum's variant.
    tags: BTreeSet<String>,
    probes: usize,
    /// Answers by the address of an object's schema and the name that was sent.
    fields: BTreeMap<(usize, String), Option<String>>,
}

impl<'a> Prober<'a> {
    pub(super) fn new(schema: &'a Schema, document: Value) -> Self {
        let mut tags = BTreeSet::new();
        schema::visit(&mut schema.source().clone(), &mut |object| {
            let constant =
                schema::properties(object).filter(|(_, form)| form.get("const").is_some());
            tags.extend(constant.map(|(name, _)| name.clone()));
        });
        Self { schema, document, tags, probes: 0, fields: BTreeMap::new() }
    }

    /// The field that is given twice in a document that holds `leaf` at `path`, and otherwise only
    /// the tags on the way there. The parser stops at the first fault, so any other would hide it.
    fn given_twice(&mut self, path: &str, leaf: Value) -> Option<&'static str> {
        self.probes += 1;
        if self.probes > MAX_PROBES {
            return None;
        }
        let mut probe = leaf;
        let mut path = path;
        loop {
            if let (Value::Object(probe), Some(real)) = (&mut probe, self.document.pointer(path)) {
                for (tag, value) in self.tags.iter().filter_map(|tag| Some((tag, real.get(tag)?))) {
                    probe.entry(tag).or_insert_with(|| value.clone());
                }
            }
            let Some((parent, key)) = path.rsplit_once('/') else { break };
            probe = match self.document.pointer(parent) {
                Some(Value::Array(_)) => json!([probe]),
                _ => json!({key.replace("~1", "/").replace("~0", "~"): probe}),
            };
            path = parent;
        }
        let given_twice = self.schema.0.parser?.given_twice;
        catch_unwind(|| given_twice(&probe)).ok()?
    }

    /// The field that `name` is an alias of: given both, serde reports a duplicate.
    pub(super) fn field(
        &mut self,
        options: &[&Object],
        fields: &Object,
        path: &str,
        name: &str,
    ) -> Option<String> {
        let key = (std::ptr::from_ref(*options.first()?).addr(), name.to_owned());
        if let Some(known) = self.fields.get(&key) {
            return known.clone();
        }
        let declared = options.iter().flat_map(|option| schema::properties(option));
        let real =
            declared.filter(|(real, _)| !fields.contains_key(*real)).find_map(|(real, form)| {
                // The first of the two is parsed before the second is noticed, so it has to be
                // valid.
                let value = super::mend::plainly(self.schema.source(), form, fields[name].clone());
                let twice = self.given_twice(path, json!({name: value, real: value}))?;
                (twice == real).then(|| real.clone())
            });
        self.fields.insert(key, real.clone());
        real
    }

    /// Keeps the document in step with the mended value.
    pub(super) fn rename(&mut self, path: &str, real: &str, value: &Value) {
        if let Some(Value::Object(object)) = self.document.pointer_mut(path) {
            object.insert(real.to_owned(), value.clone());
        }
    }

    /// The one of `listed` that `name` at `path` is an alias of.
    pub(super) fn variant<'v>(
        &self,
        path: &str,
        name: &str,
        listed: &[&'v str],
    ) -> Option<&'v str> {
        let mut at = String::new();
        let step = |key: &str| {
            let in_array = self.document.pointer(&at).is_some_and(Value::is_array);
            at = format!("{at}/{key}");
            (!in_array).then(|| key.replace("~1", "/").replace("~0", "~"))
        };
        let steps: Vec<_> = path.split('/').skip(1).map(step).collect();
        let identify = |name| {
            catch_unwind(AssertUnwindSafe(|| (self.schema.0.parser?.identify)(&steps, name)))
                .ok()?
        };
        // `#[serde(other)]` takes any name at all, which is no alias.
        let wanted = identify(name).filter(|variant| identify("\u{1}") != Some(*variant))?;
        let mut same = listed.iter().filter(|listed| identify(listed) == Some(wanted));
        same.next().filter(|_| same.next().is_none()).copied()
    }
}
