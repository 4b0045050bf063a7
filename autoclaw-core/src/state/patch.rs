//! Small changes to large values, so that the log need not hold each value whole again.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    error::{Code, Error, Result},
    message::json,
};

/// A value of fewer bytes than this is logged whole, which is easier to read.
const MIN_PATCHED_BYTES: usize = 256;

/// Keys of the state, and the changes to each one's value, in order.
pub type Patches = BTreeMap<String, Vec<Patch>>;

/// One change inside a value of the state. [`View::values`](crate::session::View::values) has the
/// outcome.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Patch {
    /// A JSON Pointer into the value.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    at: String,
    #[serde(flatten)]
    change: Change,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
enum Change {
    Replace {
        value: Value,
    },
    /// Adds a field to an object.
    Insert {
        key: String,
        value: Value,
    },
    /// Takes a field out of an object.
    Remove {
        key: String,
    },
    /// Adds to the end of a string. It names no offset, since a transcript may rewrite the text.
    Append {
        text: Value,
    },
    /// Replaces `remove` items of a list, from `start` on.
    Splice {
        start: usize,
        remove: usize,
        items: Vec<Value>,
    },
}

impl Patch {
    /// What turns `old` into `new`, if that is much shorter than `new`.
    pub(crate) fn between(old: &Value, new: &Value) -> Option<Vec<Self>> {
        let whole = new.to_string().len();
        if whole < MIN_PATCHED_BYTES {
            return None;
        }
        let mut patches = Vec::new();
        compare(old, new, "", &mut patches);
        (serde_json::to_string(&patches).ok()?.len() < whole / 2).then_some(patches)
    }

    pub(crate) fn apply(&self, root: &mut Value) -> Result<()> {
        let misfit = || Error::new(Code::Storage, "a change to the state does not fit its value");
        match (&self.change, root.pointer_mut(&self.at).ok_or_else(misfit)?) {
            (Change::Replace { value }, target) => target.clone_from(value),
            (Change::Insert { key, value }, Value::Object(fields)) => {
                fields.insert(key.clone(), value.clone());
                fields.sort_keys();
            }
            (Change::Remove { key }, Value::Object(fields)) => fields.retain(|own, _| own != key),
            (Change::Append { text: Value::String(more) }, Value::String(text)) => {
                text.push_str(more);
            }
            (Change::Splice { start, remove, items }, Value::Array(list)) => {
                let end = start.checked_add(*remove).filter(|end| *end <= list.len());
                list.splice(*start..end.ok_or_else(misfit)?, items.iter().cloned());
            }
            _ => return Err(misfit()),
        }
        Ok(())
    }

    /// The values that it brings.
    pub(crate) fn values_mut(&mut self) -> &mut [Value] {
        match &mut self.change {
            Change::Replace { value } | Change::Insert { value, .. } => std::slice::from_mut(value),
            Change::Append { text } => std::slice::from_mut(text),
            Change::Splice { items, .. } => items,
            Change::Remove { .. } => &mut [],
        }
    }
}

fn compare(old: &Value, new: &Value, at: &str, patches: &mut Vec<Patch>) {
    let change = match (old, new) {
        _ if is_same(old, new) => return,
        (Value::Object(old), Value::Object(new)) => return compare_objects(old, new, at, patches),
        (Value::Array(old), Value::Array(new)) => return compare_lists(old, new, at, patches),
        (Value::String(old), Value::String(new)) if new.starts_with(old) => {
            Change::Append { text: new[old.len()..].into() }
        }
        _ => Change::Replace { value: new.clone() },
    };
    patches.push(Patch { at: at.into(), change });
}

/// Like `==`, except that `-0.0` differs from `0.0`.
fn is_same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => {
            a == b && a.as_f64().map(f64::to_bits) == b.as_f64().map(f64::to_bits)
        }
        (Value::Array(a), Value::Array(b)) => are_same(a, b),
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| is_same(a, b)))
        }
        _ => a == b,
    }
}

fn are_same(a: &[Value], b: &[Value]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b))
}

fn compare_objects(
    old: &Map<String, Value>,
    new: &Map<String, Value>,
    at: &str,
    patches: &mut Vec<Patch>,
) {
    for key in old.keys().filter(|key| !new.contains_key(*key)) {
        patches.push(Patch { at: at.into(), change: Change::Remove { key: key.clone() } });
    }
    for (key, value) in new {
        match old.get(key) {
            Some(before) if is_same(before, value) => {}
            Some(before) => compare(before, value, &json::pointer(at, key), patches),
            None => {
                let change = Change::Insert { key: key.clone(), value: value.clone() };
                patches.push(Patch { at: at.into(), change });
            }
        }
    }
}

fn compare_lists(old: &[Value], new: &[Value], at: &str, patches: &mut Vec<Patch>) {
    let start = old.iter().zip(new).take_while(|(a, b)| is_same(a, b)).count();
    let ends = old[start..].iter().rev().zip(new[start..].iter().rev());
    let same_end = ends.take_while(|(a, b)| is_same(a, b)).count();
    let removed = &old[start..old.len() - same_end];
    let added = &new[start..new.len() - same_end];

    let mut splice = |start, remove, items: &[Value]| {
        let change = Change::Splice { start, remove, items: items.to_vec() };
        patches.push(Patch { at: at.into(), change });
    };
    // A list of the latest few loses its first items as it gains new ones.
    let dropped = added.first().and_then(|first| removed.iter().position(|item| item == first));
    if let Some(dropped) = dropped
        && let Some((kept, gained)) = added.split_at_checked(removed.len() - dropped)
        && are_same(kept, &removed[dropped..])
    {
        splice(start + removed.len(), 0, gained);
        splice(start, dropped, &[]);
    } else if removed.len() == added.len() {
        for (index, (before, after)) in (start..).zip(removed.iter().zip(added)) {
            compare(before, after, &format!("{at}/{index}"), patches);
        }
    } else {
        splice(start, removed.len(), added);
    }
}
