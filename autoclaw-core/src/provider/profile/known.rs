//! Keeps a model's profile as more becomes known about it.

use std::sync::Arc;

use parking_lot::RwLock;
use serde_json::{Map, Value, json};

use super::{Profile, Subject};
use crate::{
    error::{Error, Result},
    message::text,
    provider::Abilities,
};

pub(in crate::provider) struct Known {
    table: Map<String, Value>,
    users: Map<String, Value>,
    current: RwLock<Arc<Profile>>,
}

impl Known {
    /// There is no `subject` for a provider of the user's own.
    pub(in crate::provider) fn new(
        subject: Option<Subject<'_>>,
        users: &Map<String, Value>,
    ) -> Result<Self> {
        let table = match subject {
            Some(subject) => subject.fields(users.get("protocol"))?,
            None => Map::new(),
        };
        let current = RwLock::new(Arc::new(layered([&table, users])?));
        Ok(Self { table, users: users.clone(), current })
    }

    pub(in crate::provider) fn profile(&self) -> Arc<Profile> {
        self.current.read().clone()
    }

    /// Takes in what the server says of its model.
    pub(in crate::provider) fn hear(&self, abilities: &Abilities) -> Result<()> {
        let mut said = Map::new();
        for (name, value) in [
            ("window", json!(abilities.window)),
            ("max_output", json!(abilities.max_output)),
            ("tools", json!(abilities.tools)),
            ("images", json!(abilities.images)),
            ("max_images", json!(abilities.max_images)),
            ("documents", json!(abilities.documents)),
            ("thinking_levels", json!(abilities.thinking_levels)),
            ("loading", json!(abilities.loading)),
            ("thinking_form", json!(abilities.thinking_form)),
        ] {
            if !value.is_null() {
                said.insert(name.into(), value);
            }
        }
        if !said.is_empty() {
            self.adopt(Arc::new(layered([&self.table, &said, &self.users])?));
        }
        Ok(())
    }

    pub(in crate::provider) fn adopt(&self, profile: Arc<Profile>) {
        *self.current.write() = profile;
    }
}

fn layered<const N: usize>(layers: [&Map<String, Value>; N]) -> Result<Profile> {
    let fields: Map<_, _> = layers.into_iter().flat_map(Map::clone).collect();
    serde_path_to_error::deserialize(Value::Object(fields)).map_err(|error| {
        let field = error.path().to_string();
        let all = json!(Profile::default());
        let names = all.as_object().into_iter().flat_map(Map::keys).map(String::as_str);
        if all.get(field.split(['.', '[']).next().unwrap_or_default()).is_some() {
            return Error::config(format!("the profile's `{field}`: {}", error.inner()));
        }
        let hint = match text::nearest(&field, names) {
            Some(near) => format!("Did you mean `{near}`?"),
            None => "`autoclaw doctor --json` shows them all.".into(),
        };
        Error::config(format!("a profile has no field `{field}`")).with_hint(hint)
    })
}
