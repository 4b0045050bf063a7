//! The one error type, and its codes.
//!
#![cfg_attr(doc, doc = include_str!("../../docs/errors.md"))]

mod code;
mod convert;

use std::{fmt, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

pub use code::Code;

/// A result whose error is an AutoClaw [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure with a stable [`Code`], a message, and what is known about how to recover.
///
/// `?` turns io, reqwest and serde_json errors into one with the right code.
///
/// ```
/// use autoclaw_core::{Code, Error};
///
/// let error = Error::new(Code::NotFound, "no order 17").with_hint("Search by customer first.");
/// assert_eq!(error.to_json()["error"]["code"], "ERROR_NOT_FOUND");
///
/// let own = Error::new("ERROR_CARD_DECLINED", "the bank said no");
/// assert_eq!(own.code().as_str(), "ERROR_CARD_DECLINED");
/// ```
#[derive(Clone, Serialize, Deserialize, thiserror::Error)]
#[serde(transparent)]
#[error(transparent)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{code}: {message}{}", hint.as_ref().map(|hint| format!("\nhint: {hint}")).unwrap_or_default())]
struct Details {
    code: Code,
    message: String,
    #[serde(default)]
    retryable: bool,
    /// Seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    retry_after: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hint: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    paths: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    overflow: Option<Overflow>,
    #[serde(skip)]
    #[source]
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

/// The figures that a provider gave with an [`ERROR_CONTEXT_OVERFLOW`](Code::ContextOverflow).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Overflow {
    /// The context window, in tokens.
    pub window: Option<u64>,
    /// The size of the rejected prompt, in tokens.
    pub prompt: Option<u64>,
}

impl Error {
    /// An error that is retryable if its code is a transient one.
    pub fn new(code: impl Into<Code>, message: impl Into<String>) -> Self {
        let code = code.into();
        Self(Box::new(Details {
            retryable: code.is_transient(),
            code,
            message: message.into(),
            retry_after: None,
            hint: None,
            paths: Vec::new(),
            status: None,
            overflow: None,
            source: None,
        }))
    }

    /// An `ERROR_SKILL_FAILED` from any error or message: `.map_err(Error::failed)?`.
    pub fn failed(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        cause.into().into()
    }

    pub(crate) fn config(message: impl Into<String>) -> Self {
        Self::new(Code::Config, message)
    }

    /// A skill did its work, and then something went wrong with its result. A model that heard only
    /// of a failure would have the work done again.
    pub(crate) fn ran_but(what: impl fmt::Display) -> Self {
        Self::new(Code::SkillFailed, format!("the skill ran, but {what}"))
            .with_hint("Whatever it does has been done, so do not call it again for that.")
    }

    pub(crate) fn cancelled() -> Self {
        Self::new(Code::Cancelled, "the turn was cancelled")
    }

    /// Says what to do about the failure.
    #[must_use]
    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Overrides whether trying again can help.
    #[must_use]
    pub fn with_retryable(mut self, retryable: bool) -> Self {
        self.0.retryable = retryable;
        self
    }

    /// Says how long to wait before trying again.
    #[must_use]
    pub fn with_retry_after(mut self, wait: Duration) -> Self {
        self.0.retry_after = Some(wait.as_secs_f64());
        self
    }

    /// Names the failing fields, as JSON Pointers.
    #[must_use]
    pub fn with_paths(mut self, paths: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.paths = paths.into_iter().map(Into::into).collect();
        self
    }

    /// Records the HTTP status.
    #[must_use]
    pub fn with_status(mut self, status: u16) -> Self {
        self.0.status = Some(status);
        self
    }

    /// Records the figures of a context overflow.
    #[must_use]
    pub fn with_overflow(mut self, overflow: Overflow) -> Self {
        self.0.overflow = Some(overflow);
        self
    }

    /// Records the underlying error. It is not serialized, so a model never sees it.
    #[must_use]
    pub fn with_source(mut self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.0.source = Some(Arc::new(source));
        self
    }

    /// Puts what was being done in front of the message.
    #[must_use]
    pub fn context(mut self, doing: impl fmt::Display) -> Self {
        self.0.message = format!("{doing}: {}", self.0.message);
        self
    }

    /// The kind of failure.
    pub fn code(&self) -> &Code {
        &self.0.code
    }

    /// What went wrong.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Whether the same request may succeed later.
    pub fn is_retryable(&self) -> bool {
        self.0.retryable
    }

    /// How long the other side asked us to wait.
    pub fn retry_after(&self) -> Option<Duration> {
        let seconds = self.0.retry_after?;
        Some(Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX))
    }

    /// What to do about it.
    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    /// The failing fields, as JSON Pointers.
    pub fn paths(&self) -> &[String] {
        &self.0.paths
    }

    /// The HTTP status.
    pub fn status(&self) -> Option<u16> {
        self.0.status
    }

    /// The figures of a context overflow.
    pub fn overflow(&self) -> Overflow {
        self.0.overflow.unwrap_or_default()
    }

    /// `{"error": {"code": …, "message": …, …}}`.
    pub fn to_json(&self) -> serde_json::Value {
        let mut json = serde_json::json!({ "error": self });
        json.sort_all_objects();
        json
    }

    /// Whether an `E` is among its causes. Go by this or by the code, and
    /// never by the message.
    pub fn is_caused_by<E: std::error::Error + 'static>(&self) -> bool {
        self.caused_by::<E>().is_some()
    }

    /// Rewrites every text of the error. A source that `rewrite` would change is dropped.
    pub(crate) fn rewrite(&mut self, rewrite: impl Fn(&mut String)) {
        let details = &mut *self.0;
        rewrite(&mut details.message);
        details.hint.iter_mut().chain(&mut details.paths).for_each(&rewrite);
        details.source.take_if(|source| {
            let before = format!("{source:?} {}", convert::describe(&**source));
            let mut after = before.clone();
            rewrite(&mut after);
            after != before
        });
    }
}

/// Errors are equal when their JSON is.
impl PartialEq for Error {
    fn eq(&self, other: &Self) -> bool {
        self.to_json() == other.to_json()
    }
}

/// `main` and `unwrap` print this form, so it reads like `Display`.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if f.alternate() { fmt::Debug::fmt(&self.0, f) } else { fmt::Display::fmt(self, f) }
    }
}
