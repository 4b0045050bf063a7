//! Gives other libraries' errors their codes.

use std::{error::Error as StdError, fmt, io, iter};

use super::{Code, Error};

type Cause<'a> = &'a (dyn StdError + 'static);

fn causes(error: Cause<'_>) -> impl Iterator<Item = Cause<'_>> {
    iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
        // `io::Error::source` skips the error that it wraps.
        Some(io) => io.get_ref().map(|inner| inner as Cause<'_>),
        None => error.source(),
    })
}

/// The whole chain on one line, since the useful part is often the innermost.
pub(super) fn describe(error: Cause<'_>) -> String {
    let mut text = String::new();
    for cause in causes(error) {
        let words = cause
            .downcast_ref::<Error>()
            .map_or_else(|| cause.to_string(), |it| it.message().into());
        if text.is_empty() {
            text = words;
        } else if !text.contains(&words) {
            text = format!("{text}: {words}");
        }
    }
    text
}

fn io_code(error: &io::Error) -> Option<Code> {
    use io::ErrorKind as Kind;
    Some(match error.kind() {
        Kind::NotFound => Code::NotFound,
        Kind::PermissionDenied | Kind::ReadOnlyFilesystem => Code::PermissionDenied,
        Kind::TimedOut => Code::NetworkTimeout,
        Kind::ConnectionRefused
        | Kind::ConnectionReset
        | Kind::ConnectionAborted
        | Kind::NotConnected
        | Kind::HostUnreachable
        | Kind::NetworkUnreachable
        | Kind::NetworkDown => Code::NetworkUnreachable,
        Kind::InvalidInput
        | Kind::InvalidData
        | Kind::InvalidFilename
        | Kind::IsADirectory
        | Kind::NotADirectory => Code::InvalidInput,
        Kind::StorageFull | Kind::QuotaExceeded | Kind::FileTooLarge => Code::Storage,
        _ => return None,
    })
}

fn http_code(error: &reqwest::Error) -> Code {
    if let Some(status) = error.status() {
        Code::for_status(status.as_u16())
    } else if error.is_timeout() {
        Code::NetworkTimeout
    } else if error.is_builder() {
        Code::InvalidInput
    } else if error.is_redirect() || causes(error).any(|cause| cause.is::<serde_json::Error>()) {
        Code::BadResponse
    } else {
        Code::NetworkUnreachable
    }
}

fn code_of(error: Cause<'_>) -> Option<Code> {
    if causes(error).any(|cause| cause.is::<rustls::Error>()) {
        return Some(Code::SslCertificate);
    }
    causes(error).find_map(|cause| {
        None.or_else(|| cause.downcast_ref().map(|ours: &Error| ours.code().clone()))
            .or_else(|| cause.downcast_ref().map(http_code))
            .or_else(|| cause.downcast_ref().and_then(io_code))
            .or_else(|| cause.is::<serde_json::Error>().then_some(Code::InvalidInput))
    })
}

fn coded(error: impl StdError + Send + Sync + 'static) -> Error {
    Error::new(code_of(&error).unwrap_or(Code::Unknown), describe(&error)).with_source(error)
}

impl Code {
    /// The code for an HTTP error status, when the body says nothing more exact.
    pub(crate) fn for_status(status: u16) -> Self {
        match status {
            401 | 403 | 407 => Self::Auth,
            402 => Self::Quota,
            404 | 410 => Self::NotFound,
            408 | 504 | 524 => Self::NetworkTimeout,
            429 => Self::RateLimit,
            498 | 503 | 529 => Self::Overloaded,
            400..500 => Self::InvalidRequest,
            500.. => Self::Server,
            _ => Self::BadResponse,
        }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(coded)
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        if error.is_io() { io::Error::from(error).into() } else { coded(error) }
    }
}

impl From<reqwest::Error> for Error {
    fn from(mut error: reqwest::Error) -> Self {
        // Keys often travel in the query, and this text may reach a model.
        if let Some(url) = error.url_mut() {
            url.set_query(None);
        }
        match error.status() {
            Some(status) => coded(error).with_status(status.as_u16()),
            None => coded(error),
        }
    }
}

impl From<Box<dyn StdError + Send + Sync>> for Error {
    fn from(error: Box<dyn StdError + Send + Sync>) -> Self {
        let error = match error.downcast::<Self>() {
            Ok(ours) => return *ours,
            Err(other) => other,
        };
        match error.downcast::<reqwest::Error>() {
            Ok(http) => (*http).into(),
            Err(other) => Self::from_report(other),
        }
    }
}

#[cfg(feature = "anyhow")]
impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        Self::from_report(error)
    }
}

impl Error {
    /// The error that `report` lends, such as an `anyhow::Error`. It is kept as the source.
    pub(crate) fn from_report(
        report: impl AsRef<dyn StdError + Send + Sync> + Send + Sync + 'static,
    ) -> Self {
        Self::from_chain(report.as_ref()).with_source(Report(Box::new(report)))
    }

    /// An error with the words of all of `chain`, and the code of its outermost cause that has one.
    pub(crate) fn from_chain(chain: Cause<'_>) -> Self {
        let ours = causes(chain).find_map(|cause| cause.downcast_ref::<Self>().cloned());
        let mut error =
            ours.unwrap_or_else(|| Self::new(code_of(chain).unwrap_or(Code::SkillFailed), ""));
        error.0.message = describe(chain);
        for http in causes(chain).filter_map(|cause| cause.downcast_ref::<reqwest::Error>()) {
            error.0.status = error.0.status.or(http.status().map(|status| status.as_u16()));
            // Keys often travel in the query, and this text may reach a model.
            if let Some(query) = http.url().and_then(|url| url.query()) {
                error.0.message = error.0.message.replace(&format!("?{query}"), "");
            }
        }
        error
    }

    /// The first `E` among the causes.
    pub(crate) fn caused_by<E: StdError + 'static>(&self) -> Option<&E> {
        causes(self.0.source.as_deref()?).find_map(|cause| cause.downcast_ref())
    }
}

/// Stands in a chain of causes for the error that it holds.
struct Report(Box<dyn AsRef<dyn StdError + Send + Sync> + Send + Sync>);

impl Report {
    fn lent(&self) -> Cause<'_> {
        (*self.0).as_ref()
    }
}

impl StdError for Report {
    fn source(&self) -> Option<Cause<'_>> {
        Some(self.lent())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self.lent(), f)
    }
}

impl fmt::Debug for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.lent(), f)
    }
}
