//! Values that skills may use, and that neither a model nor the log may have.

mod redactions;
mod spelling;

use std::{collections::BTreeMap, sync::Arc};

use secrecy::{ExposeSecret, SecretString};

pub use self::redactions::Redactions;
use self::spelling::{Found, Spelling};

/// Shorter values, such as `true` or a port, would match ordinary text.
const MIN_SCRUBBED_BYTES: usize = 6;

/// Named values that skills may use and that must stay out of the log.
#[derive(Clone, Debug, Default)]
pub struct Secrets {
    values: BTreeMap<String, SecretString>,
    spellings: Vec<Arc<Spelling>>,
}

impl Secrets {
    /// Adds or replaces a secret. A value that is replaced is still scrubbed.
    pub fn insert(&mut self, name: impl Into<String>, value: impl Into<SecretString>) {
        let name = name.into();
        let value = value.into();
        let plain = value.expose_secret().trim();
        if plain.len() >= MIN_SCRUBBED_BYTES {
            Spelling::all(&name, plain).for_each(|spelling| self.add(Arc::new(spelling)));
        }
        self.values.insert(name, value);
    }

    /// The secret called `name`.
    pub fn get(&self, name: &str) -> Option<&SecretString> {
        self.values.get(name)
    }

    /// Replaces every secret of six bytes or more in `text` with `[secret NAME]`.
    ///
    /// It also finds one that is escaped for JSON, HTML or a URL, that is in Base64, or that was
    /// cut in two where the cut is marked with `…`.
    pub fn scrub(&self, text: &mut String) {
        let found = self.find(text.as_bytes());
        if found.is_empty() {
            return;
        }
        let mut scrubbed = String::new();
        let mut copied = 0;
        for Found { at, spelling, .. } in found {
            scrubbed += &text[copied..at.start];
            scrubbed += &placeholder(&spelling.name);
            copied = at.end;
        }
        *text = scrubbed + &text[copied..];
    }

    /// Scrubs every string, key and number in `value`.
    pub fn scrub_json(&self, value: &mut serde_json::Value) {
        if !self.is_empty() {
            crate::message::json::rewrite_strings(value, &|text| self.scrub(text));
        }
    }

    /// Adds a value that is only to be scrubbed, under a name like `label` that no skill can
    /// declare.
    pub(crate) fn add_unnamed(&mut self, label: &str, value: &SecretString) {
        if !self.values.values().any(|known| known.expose_secret() == value.expose_secret()) {
            let count =
                self.values.keys().filter(|name| name.starts_with(&format!("{label} "))).count();
            self.insert(format!("{label} {}", count + 1), value.clone());
        }
    }

    /// Adds the environment variable `name`, if it is set and no secret has that name yet.
    pub(crate) fn adopt_variable(&mut self, name: &str) {
        if !self.values.contains_key(name)
            && let Ok(value) = std::env::var(name)
            && !value.is_empty()
        {
            self.insert(name, value);
        }
    }

    /// Scrubs whatever `other` scrubs, without making its values available.
    pub(crate) fn also_scrub(&mut self, other: &Self) {
        for spelling in other.spellings.iter() {
            self.add(spelling.clone());
        }
    }

    /// What this scrubs and `other` does not.
    #[cfg(feature = "workflow")]
    pub(crate) fn unknown_to(mut self, other: &Self) -> Self {
        self.spellings.retain(|spelling| !other.spellings.contains(spelling));
        self
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.spellings.is_empty()
    }

    pub(crate) fn occur_in(&self, text: &str) -> bool {
        !self.find(text.as_bytes()).is_empty()
    }

    /// The placeholder of one of these secrets, if `text` holds any.
    pub(crate) fn placeholder_in(&self, text: &str) -> Option<String> {
        let mut all = self.spellings.iter().map(|spelling| placeholder(&spelling.name));
        text.contains("[secret ").then(|| all.find(|placeholder| text.contains(placeholder)))?
    }

    /// How far before or after a cut a secret can reach.
    pub(crate) fn longest(&self) -> usize {
        self.spellings.iter().map(|spelling| spelling.len()).max().unwrap_or(0)
    }

    /// `part` of `bytes`, widened so that neither end of it lies inside a secret.
    ///
    /// Whoever can choose where a text is cut could otherwise read a secret in pieces.
    pub(crate) fn widen(
        &self,
        bytes: &[u8],
        mut part: std::ops::Range<usize>,
    ) -> std::ops::Range<usize> {
        let from = part.start.saturating_sub(self.longest());
        let to = bytes.len().min(part.end + self.longest());
        for Found { at, .. } in self.find(&bytes[from..to]) {
            let secret = from + at.start..from + at.end;
            if secret.start < part.end && part.start < secret.end {
                part = part.start.min(secret.start)..part.end.max(secret.end);
            }
        }
        part
    }

    fn add(&mut self, spelling: Arc<Spelling>) {
        if !self.spellings.contains(&spelling) {
            self.spellings.push(spelling);
        }
    }

    /// Every secret in `bytes`, in order and without overlaps.
    fn find(&self, bytes: &[u8]) -> Vec<Found<'_>> {
        if self.is_empty() {
            return Vec::new();
        }
        let is_cut = spelling::has_cut(bytes);
        let mut found = Vec::new();
        for spelling in self.spellings.iter() {
            spelling.find(bytes, is_cut, &mut found);
        }
        // One secret may contain another, as a database URL contains its password.
        found.sort_by_key(|one| (one.at.start, std::cmp::Reverse(one.at.end)));
        let mut covered = 0;
        found.retain_mut(|one| {
            let overlap = covered.max(one.at.start) - one.at.start;
            one.at.start += overlap;
            one.offset += overlap;
            covered = covered.max(one.at.end);
            !one.at.is_empty()
        });
        found
    }
}

fn placeholder(name: &str) -> String {
    format!("[secret {name}]")
}
