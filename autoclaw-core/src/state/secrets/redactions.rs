//! Undoes scrubbing, for whoever has the secrets.
//!
//! Placeholders are put back by their logged positions, and never by their text. A page can hold
//! `[secret API_KEY]` too, and that must not turn into the key.

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{Secrets, placeholder};
use crate::{
    error::{Code, Error, Result},
    message::json,
};

/// Where secrets were taken out of a logged event. It holds their names, and never their values.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Redactions(Vec<Redaction>);

/// One text from which secrets were taken. A key comes before anything under it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Redaction {
    /// A JSON Pointer into the scrubbed value.
    pointer: String,
    was: Original,
    gaps: Vec<Gap>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Original {
    String,
    Number,
    Key,
}

/// One placeholder, and the piece of a spelling that it stands for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Gap {
    /// Where the piece started in the whole text.
    at: usize,
    secret: String,
    check: u16,
    offset: usize,
    len: usize,
}

impl Redactions {
    /// What scrubbing took out of `whole` to make `scrubbed`.
    pub(crate) fn between<T: Serialize>(
        whole: &T,
        scrubbed: &T,
        secrets: &Secrets,
    ) -> Result<Self> {
        let mut redactions = Self::default();
        let [whole, scrubbed] = [whole, scrubbed].map(serde_json::to_value);
        redactions.compare(&whole?, &scrubbed?, "", secrets);
        Ok(redactions)
    }

    fn compare(&mut self, whole: &Value, scrubbed: &Value, pointer: &str, secrets: &Secrets) {
        match (whole, scrubbed) {
            (Value::String(text), _) if whole != scrubbed => {
                self.add(pointer, Original::String, text, secrets);
            }
            (Value::Number(number), Value::String(_)) => {
                self.add(pointer, Original::Number, &number.to_string(), secrets);
            }
            (Value::Array(items), _) => {
                for (index, item) in items.iter().enumerate() {
                    self.compare(item, &scrubbed[index], &format!("{pointer}/{index}"), secrets);
                }
            }
            (Value::Object(fields), _) => {
                for (key, field) in fields {
                    let mut logged = key.clone();
                    if scrubbed.get(key).is_none() {
                        secrets.scrub(&mut logged);
                    }
                    let pointer = json::pointer(pointer, &logged);
                    if logged != *key {
                        self.add(&pointer, Original::Key, key, secrets);
                    }
                    self.compare(field, &scrubbed[&logged], &pointer, secrets);
                }
            }
            _ => {}
        }
    }

    fn add(&mut self, pointer: &str, was: Original, text: &str, secrets: &Secrets) {
        let gaps = secrets.find(text.as_bytes()).into_iter().map(|found| Gap {
            at: found.at.start,
            secret: found.spelling.name.clone(),
            check: found.spelling.check(),
            offset: found.offset,
            len: found.at.len(),
        });
        self.0.push(Redaction { pointer: pointer.into(), was, gaps: gaps.collect() });
    }

    /// Whether nothing was taken out.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Those at or under the pointer `from`, as they would be if that part stood at `to`.
    pub(crate) fn moved(&self, from: &str, to: &str) -> Self {
        let moved = |redaction: &Redaction| {
            let rest = redaction.pointer.strip_prefix(from)?;
            let pointer = (rest.is_empty() || rest.starts_with('/')).then(|| format!("{to}{rest}"));
            Some(Redaction { pointer: pointer?, ..redaction.clone() })
        };
        Self(self.0.iter().filter_map(moved).collect())
    }

    pub(crate) fn extend(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    /// `scrubbed` with the secrets back in it. It is an error if one is absent or has changed.
    pub(crate) fn restore<T>(&self, scrubbed: &T, secrets: &Secrets) -> Result<T>
    where
        T: Clone + Serialize + DeserializeOwned,
    {
        if self.is_empty() {
            return Ok(scrubbed.clone());
        }
        let mut value = serde_json::to_value(scrubbed)?;
        for redaction in self.0.iter().rev() {
            redaction.undo(&mut value, secrets)?;
        }
        value.sort_all_objects();
        Ok(serde_json::from_value(value)?)
    }
}

impl Redaction {
    fn undo(&self, root: &mut Value, secrets: &Secrets) -> Result<()> {
        if self.was == Original::Key {
            let (parent, key) = self.pointer.rsplit_once('/').ok_or_else(damaged)?;
            let key = key.replace("~1", "/").replace("~0", "~");
            let fields = root.pointer_mut(parent).and_then(Value::as_object_mut);
            let fields = fields.ok_or_else(damaged)?;
            let field = fields.remove(&key).ok_or_else(damaged)?;
            fields.insert(self.fill(&key, secrets)?, field);
            return Ok(());
        }
        let value = root.pointer_mut(&self.pointer).ok_or_else(damaged)?;
        let text = self.fill(value.as_str().ok_or_else(damaged)?, secrets)?;
        *value = if self.was == Original::Number { text.parse()? } else { text.into() };
        Ok(())
    }

    fn fill(&self, mut scrubbed: &str, secrets: &Secrets) -> Result<String> {
        let mut whole = String::new();
        for gap in &self.gaps {
            let before = gap.at.checked_sub(whole.len()).and_then(|n| scrubbed.split_at_checked(n));
            let (before, rest) = before.ok_or_else(damaged)?;
            scrubbed = rest.strip_prefix(&placeholder(&gap.secret)).ok_or_else(damaged)?;
            whole.extend([before, gap.piece(secrets)?]);
        }
        Ok(whole + scrubbed)
    }
}

impl Gap {
    fn piece<'a>(&self, secrets: &'a Secrets) -> Result<&'a str> {
        let mut spellings = secrets.spellings.iter();
        let spelling = spellings.find(|one| one.name == self.secret && one.check() == self.check);
        let bytes = self.offset..self.offset.saturating_add(self.len);
        spelling.and_then(|spelling| spelling.piece(bytes)).ok_or_else(|| {
            let message =
                format!("it holds the secret `{}`, which is not set or has changed", self.secret);
            Error::new(Code::MissingRequirement, message)
        })
    }
}

fn damaged() -> Error {
    Error::new(Code::Storage, "the log's note of where a secret stood does not fit the event")
}
