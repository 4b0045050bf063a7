//! How the user wants a server to be reached.

use std::{sync::Arc, time::Duration};

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::{Map, Value};

use super::Credentials;
use crate::{
    error::{Error, Result},
    message::Price,
    opaque::Opaque,
    state::{ExposeSecret, SecretString},
};

/// The fields that are built from the log, or have a checked setting of their own.
const RESERVED_FIELDS: [&str; 12] = [
    "messages",
    "input",
    "contents",
    "system",
    "instructions",
    "systemInstruction",
    "tools",
    "tool_choice",
    "stream",
    "temperature",
    "top_p",
    "truncate",
];

#[derive(Clone)]
pub(super) struct Options {
    pub(super) base_url: Option<String>,
    pub(super) key: Option<Key>,
    pub(super) headers: Vec<(String, SecretString)>,
    pub(super) body: Map<String, Value>,
    /// The fields of the profile that the user has set.
    pub(super) profile: Map<String, Value>,
    /// The name to look up in the table, if not the model's own.
    pub(super) like: Option<String>,
    pub(super) price: Option<Price>,
    /// Whether a hosted service is asked about the model.
    pub(super) asks_server: bool,
    pub(super) client: Option<Opaque<reqwest::Client>>,
    /// The hosts that are allowed besides loopback, if only those are.
    pub(super) local_only: Option<Vec<String>>,
    pub(super) stream: bool,
    pub(super) connect_timeout: Duration,
    pub(super) reply_timeout: Option<Duration>,
    pub(super) idle_timeout: Option<Duration>,
}

#[derive(Clone)]
pub(super) enum Key {
    Value(SecretString),
    Variable(String),
    Credentials(Arc<dyn Credentials>),
}

impl Default for Options {
    fn default() -> Self {
        Self {
            base_url: None,
            key: None,
            headers: Vec::new(),
            body: Map::new(),
            profile: Map::new(),
            like: None,
            price: None,
            asks_server: true,
            client: None,
            local_only: None,
            stream: true,
            connect_timeout: Duration::from_secs(10),
            reply_timeout: None,
            idle_timeout: None,
        }
    }
}

impl Options {
    pub(super) fn check(&self) -> Result<()> {
        if let Some(field) = RESERVED_FIELDS.iter().find(|field| self.body.contains_key(**field)) {
            return Err(Error::config(format!("the body field `{field}` is set by the SDK")));
        }
        self.extra_headers().map(drop)
    }

    pub(super) fn extra_headers(&self) -> Result<HeaderMap> {
        self.headers.iter().map(|(name, value)| header(name, value.expose_secret())).collect()
    }

    /// Long, because a local server may still be reading the prompt, or a hosted one reasoning.
    pub(super) fn reply_timeout(&self) -> Duration {
        self.reply_timeout.unwrap_or(Duration::from_secs(if self.stream { 300 } else { 600 }))
    }
}

pub(super) fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue)> {
    let invalid =
        |part| Error::config(format!("the {part} of the header {name:?} has an illegal character"));
    let parsed = HeaderName::try_from(name).map_err(|_| invalid("name"))?;
    let mut value = HeaderValue::try_from(value).map_err(|_| invalid("value"))?;
    value.set_sensitive(true);
    Ok((parsed, value))
}
