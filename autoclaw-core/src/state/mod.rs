//! What a session keeps beside its messages: state, secrets, and who it belongs to.

mod id;
mod patch;
mod permissions;
mod secrets;
mod tenant;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

#[cfg(any(feature = "postgres", feature = "sqlite"))]
pub(crate) use id::DELEGATED;
pub(crate) use id::check_name;
pub use id::{SessionId, SessionKey, Tenant};
pub use patch::{Patch, Patches};
pub use permissions::Permissions;
pub use secrecy::{ExposeSecret, SecretString};
pub use secrets::{Redactions, Secrets};
pub(crate) use tenant::InMemory;
pub use tenant::{TenantState, TenantStore};

use crate::{
    error::{Error, Result},
    message::json,
};

/// Keys and their JSON values. In a set of writes, `null` removes its key.
pub type Values = BTreeMap<String, Value>;

/// How the keys start under which [`State::pin`] keeps its texts.
pub const PINNED: &str = "pinned:";

type Change = Arc<dyn Fn(&Value) -> Result<Value> + Send + Sync>;

/// A session's key-value state, as one call sees it.
///
/// Writes are visible to the call at once, and are committed in the same event as its result.
/// A call that fails, panics or times out commits nothing. If a read-only call reads a key and then
/// writes, and a call beside it has changed that key meanwhile, it runs again, so no update is
/// lost.
#[derive(Clone, Default)]
pub struct State {
    committed: Arc<Values>,
    /// Why each of these keys cannot be read: its value held a secret that is gone.
    lost: Arc<BTreeMap<String, Error>>,
    draft: Arc<Mutex<Draft>>,
}

#[derive(Clone, Default)]
pub(crate) struct Draft {
    values: Values,
    changes: Vec<(String, Change)>,
    /// The keys whose committed values the call has relied on.
    read: BTreeSet<String>,
}

impl State {
    pub(crate) fn over(committed: Arc<Values>) -> Self {
        Self { committed, ..Self::default() }
    }

    /// The state as skills wrote it, from its `scrubbed` copy and the redactions of each key.
    pub(crate) fn restored(
        scrubbed: &Arc<Values>,
        redactions: &BTreeMap<String, Redactions>,
        secrets: &Secrets,
    ) -> Self {
        let mut committed = scrubbed.clone();
        let mut lost = BTreeMap::new();
        for (key, redactions) in redactions {
            let values = Arc::make_mut(&mut committed);
            let entry = Values::from_iter(values.remove_entry(key));
            match redactions.restore(&entry, secrets) {
                Ok(whole) => values.extend(whole),
                Err(error) => {
                    lost.insert(key.clone(), error.context(format_args!("state `{key}`")));
                }
            }
        }
        Self { committed, lost: Arc::new(lost), ..Self::default() }
    }

    /// The value at `key`, or `None`. It is an error if the value is not a `T`.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        self.draft.lock().read.insert(key.to_owned());
        decode(key, &self.current(key)?)
    }

    /// Every key and value, pinned text apart.
    pub fn all(&self) -> Values {
        let mut all = Values::clone(&self.committed);
        all.extend(self.draft.lock().values.clone());
        all.retain(|key, value| !value.is_null() && !key.starts_with(PINNED));
        all
    }

    /// Stores `value` at `key`. A value that serializes as `null` removes the key.
    pub fn set(&self, key: &str, value: &(impl Serialize + ?Sized)) -> Result<()> {
        self.put(key, json::canonical(value)?);
        Ok(())
    }

    /// Removes `key`.
    pub fn remove(&self, key: &str) {
        self.put(key, Value::Null);
    }

    /// Changes the value at `key` atomically, starting from `T::default()` if there is none.
    ///
    /// Unlike `get` and `set`, this never makes a call run again: `change` is applied once now and
    /// once more at commit, to the value that earlier calls left. So it should do nothing else.
    pub fn update<T>(
        &self,
        key: &str,
        change: impl Fn(&mut T) + Send + Sync + 'static,
    ) -> Result<()>
    where
        T: Serialize + DeserializeOwned + Default,
    {
        let name = key.to_owned();
        let change = move |old: &Value| {
            let mut value = decode(&name, old)?.unwrap_or_default();
            change(&mut value);
            json::canonical(&value)
        };
        self.record(key, change(&self.current(key)?)?, Arc::new(change));
        Ok(())
    }

    /// Keeps `text` in front of the model, word for word, through every compaction.
    ///
    /// Use it for instructions, a plan or a goal that the model has already been shown. Pinning
    /// under the same name replaces the text.
    pub fn pin(&self, name: &str, text: impl Into<String>) {
        self.put(&format!("{PINNED}{name}"), Value::String(text.into()));
    }

    /// Undoes [`pin`](Self::pin).
    pub fn unpin(&self, name: &str) {
        self.remove(&format!("{PINNED}{name}"));
    }

    /// The values that this call started from.
    pub(crate) fn committed(&self) -> &Values {
        &self.committed
    }

    /// Whether this call has written anything.
    #[cfg(feature = "mcp")]
    pub(crate) fn has_writes(&self) -> bool {
        !self.draft.lock().changes.is_empty()
    }

    /// Whether this call has written to `key`.
    pub(crate) fn has_written(&self, key: &str) -> bool {
        self.draft.lock().values.contains_key(key)
    }

    pub(crate) fn has_changes(&self) -> bool {
        !self.draft.lock().changes.is_empty()
    }

    /// Whether the call has written anything on the strength of a value that is no longer in
    /// `base`.
    pub(crate) fn is_stale(&self, base: &Values) -> bool {
        let draft = self.draft.lock();
        !draft.changes.is_empty()
            && draft.read.iter().any(|key| self.committed.get(key) != base.get(key))
    }

    /// The writes so far, as they come out on top of `base`.
    pub(crate) fn writes_over(&self, base: &Values) -> Result<Values> {
        let mut writes = Values::new();
        for (key, change) in &self.draft.lock().changes {
            let old = writes.get(key).or_else(|| base.get(key));
            // The change is the skill's own code, and here it runs outside the skill's isolation.
            let changed = catch_unwind(AssertUnwindSafe(|| change(old.unwrap_or(&Value::Null))));
            let panicked = |_| Error::failed(format!("the update of state `{key}` panicked"));
            writes.insert(key.clone(), changed.map_err(panicked)??);
        }
        Ok(writes)
    }

    pub(crate) fn checkpoint(&self) -> Draft {
        self.draft.lock().clone()
    }

    /// Forgets the writes since `checkpoint`.
    pub(crate) fn roll_back(&self, checkpoint: Draft) {
        *self.draft.lock() = checkpoint;
    }

    fn current(&self, key: &str) -> Result<Value> {
        let draft = self.draft.lock();
        match (draft.values.get(key), self.lost.get(key)) {
            (Some(written), _) => Ok(written.clone()),
            (None, Some(error)) => Err(error.clone()),
            (None, None) => Ok(self.committed.get(key).cloned().unwrap_or_default()),
        }
    }

    fn put(&self, key: &str, value: Value) {
        self.record(key, value.clone(), Arc::new(move |_| Ok(value.clone())));
    }

    fn record(&self, key: &str, value: Value, change: Change) {
        let mut draft = self.draft.lock();
        draft.values.insert(key.to_owned(), value);
        draft.changes.push((key.to_owned(), change));
    }
}

fn decode<T: DeserializeOwned>(key: &str, value: &Value) -> Result<Option<T>> {
    serde::Deserialize::deserialize(value)
        .map_err(|error| Error::from(error).context(format_args!("state `{key}`")))
}

impl fmt::Debug for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The values may hold secrets.
        f.debug_struct("State")
            .field("committed", &self.committed.keys())
            .field("written", &self.draft.lock().values.keys())
            .finish()
    }
}
