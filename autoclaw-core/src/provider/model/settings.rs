//! The ways to set a [`Model`] up.

use std::{sync::Arc, time::Duration};

use serde::Serialize;

use super::{Inner, Model};
use crate::{
    message::{ToolMode, json},
    opaque::Opaque,
    provider::{
        Credentials, Thinking,
        options::{Key, Options},
    },
    state::SecretString,
};

impl Model {
    pub(super) fn with(mut self, change: impl FnOnce(&mut Inner)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    /// Changes how the server is reached, and so forgets what was found out about it.
    pub(super) fn with_options(self, change: impl FnOnce(&mut Options)) -> Self {
        self.with(|inner| {
            change(&mut inner.options);
            inner.live = Arc::default();
        })
    }

    /// Sends requests to `url`, written as the vendor's own SDK takes it.
    ///
    /// No key is then required, and the vendor's key from the environment is not sent there.
    #[must_use]
    pub fn base_url(self, url: impl Into<String>) -> Self {
        self.with_options(|options| options.base_url = Some(url.into()))
    }

    /// Sends this key.
    #[must_use]
    pub fn api_key(self, key: impl Into<SecretString>) -> Self {
        self.with_options(|options| options.key = Some(Key::Value(key.into())))
    }

    /// Sends the key in the environment variable `name`.
    #[must_use]
    pub fn api_key_env(self, name: impl Into<String>) -> Self {
        self.with_options(|options| options.key = Some(Key::Variable(name.into())))
    }

    /// Signs each request with `credentials` in place of a key. Use it for tokens that expire.
    #[must_use]
    pub fn credentials(self, credentials: impl Credentials) -> Self {
        self.with_options(|options| options.key = Some(Key::Credentials(Arc::new(credentials))))
    }

    /// Sets a field of the model's [`Profile`](crate::provider::Profile), over our table and over
    /// whatever the server says.
    #[must_use]
    pub fn profile_field(self, name: impl Into<String>, value: impl Serialize) -> Self {
        match json::canonical(&value) {
            Ok(value) => {
                self.with_options(|options| drop(options.profile.insert(name.into(), value)))
            }
            Err(error) => self.with(|inner| inner.source = Err(error.context("profile field"))),
        }
    }

    /// Gives it the profile of the model `name`. Use it where a deployment or a gateway has a name of
    /// its own for a well-known model.
    #[must_use]
    pub fn profile_of(self, name: impl Into<String>) -> Self {
        self.with_options(|options| options.like = Some(name.into()))
    }

    /// Whether a hosted service is asked for the model's limits before the first request. It is by
    /// default. A local server always is, since no table can know its window.
    #[must_use]
    pub fn ask_for_limits(self, asks: bool) -> Self {
        self.with_options(|options| options.asks_server = asks)
    }

    /// Adds a header to every request.
    #[must_use]
    pub fn header(self, name: impl Into<String>, value: impl Into<SecretString>) -> Self {
        self.with_options(|options| options.headers.push((name.into(), value.into())))
    }

    /// Adds a field to every request body. An object is merged into ours, and `null` removes ours.
    #[must_use]
    pub fn body_field(self, name: impl Into<String>, value: impl Serialize) -> Self {
        match json::canonical(&value) {
            Ok(value) => self.with_options(|options| drop(options.body.insert(name.into(), value))),
            Err(error) => self.with(|inner| inner.source = Err(error.context("body field"))),
        }
    }

    /// Uses your own HTTP client. Its rules for redirects, proxies and TLS then apply instead of
    /// ours.
    #[must_use]
    pub fn http_client(self, client: reqwest::Client) -> Self {
        self.with_options(|options| options.client = Some(Opaque::new(client)))
    }

    /// Whether replies are streamed. They are by default.
    #[must_use]
    pub fn streaming(self, streaming: bool) -> Self {
        self.with_options(|options| options.stream = streaming)
    }

    /// How long to wait for a connection. The default is 10 seconds.
    #[must_use]
    pub fn connect_timeout(self, timeout: Duration) -> Self {
        self.with_options(|options| options.connect_timeout = timeout)
    }

    /// How long to wait for a reply to begin. The default is 5 minutes, or 10 without streaming.
    #[must_use]
    pub fn reply_timeout(self, timeout: Duration) -> Self {
        self.with_options(|options| options.reply_timeout = Some(timeout))
    }

    /// How long a stream may stall once it has begun. The default is 60 seconds, or 5 minutes on
    /// Responses, Gemini and Ollama.
    #[must_use]
    pub fn idle_timeout(self, timeout: Duration) -> Self {
        self.with_options(|options| options.idle_timeout = Some(timeout))
    }

    /// Refuses to send anything unless the address is loopback, and uses no proxy.
    ///
    /// It also refuses the cloud models that a local Ollama passes on. An agent on such a model
    /// holds its fallbacks, and any model that middleware picks, to the same rule.
    #[must_use]
    pub fn local_only(self) -> Self {
        self.with_options(|options| _ = options.local_only.get_or_insert_default())
    }

    /// As [`local_only`](Self::local_only), and allows `host` too. It can be repeated.
    #[must_use]
    pub fn allow_host(self, host: impl Into<String>) -> Self {
        self.with_options(|options| options.local_only.get_or_insert_default().push(host.into()))
    }

    /// States the context window in tokens, instead of asking the server or looking it up.
    #[must_use]
    pub fn context_window(self, tokens: u64) -> Self {
        self.with(|inner| inner.window = Some(tokens))
    }

    /// Chooses how skills are called, instead of asking the server.
    #[must_use]
    pub fn tool_mode(self, mode: ToolMode) -> Self {
        self.with(|inner| inner.tool_mode = Some(mode))
    }

    /// Limits each reply to this many tokens.
    #[must_use]
    pub fn max_output(self, tokens: u64) -> Self {
        self.with(|inner| inner.sampling.max_output = Some(tokens))
    }

    /// Sets the temperature, from 0 to 2.
    #[must_use]
    pub fn temperature(self, temperature: f64) -> Self {
        self.with(|inner| inner.sampling.temperature = Some(temperature))
    }

    /// Sets the share of probability to sample from.
    #[must_use]
    pub fn top_p(self, top_p: f64) -> Self {
        self.with(|inner| inner.sampling.top_p = Some(top_p))
    }

    /// Makes sampling repeatable, where the protocol has a seed.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        self.with(|inner| inner.sampling.seed = Some(seed))
    }

    /// Sets how much the model reasons.
    #[must_use]
    pub fn thinking(self, thinking: Thinking) -> Self {
        self.with(|inner| inner.sampling.thinking = Some(thinking))
    }

    /// Adds a text at which replies end.
    #[must_use]
    pub fn stop(self, text: impl Into<String>) -> Self {
        self.with(|inner| inner.sampling.stop.push(text.into()))
    }
}
