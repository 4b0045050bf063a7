use serde::Serialize;

use crate::error::{Code, Error};

/// An error as a browser may see it. It serializes as `{"code", "message"}`.
///
/// Only a fault in the request keeps its own words. Those of any other error can name a host, a path or an
/// account, so log the error itself before you make this of it.
///
/// ```
/// use autoclaw_core::{Code, Error, web::Failure};
///
/// let failure = Failure::from(&Error::new(Code::Storage, "db.internal:5432 is down"));
/// assert_eq!((failure.status(), failure.message.as_str()), (500, "Something went wrong."));
/// ```
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Failure {
    /// The error's code.
    pub code: Code,
    /// What to tell the person.
    pub message: String,
}

impl Failure {
    /// The HTTP status for a request that has failed so.
    pub fn status(&self) -> u16 {
        match self.code {
            Code::InvalidInput => 400,
            Code::PermissionDenied => 403,
            Code::NotFound => 404,
            Code::SessionBusy => 409,
            Code::Quota | Code::RateLimit => 429,
            _ => 500,
        }
    }

    /// For a turn that had started, whose errors are never the request's.
    pub(super) fn of_a_turn(code: &Code) -> Self {
        let message = match code {
            Code::Cancelled => "It was stopped.",
            Code::SessionBusy => "An answer is still being written.",
            Code::Quota => "The spending limit has been reached.",
            Code::BudgetExceeded => "It took too much work, and was stopped.",
            Code::ContextOverflow => "There is too much text for the model.",
            Code::PermissionDenied => "That is not allowed.",
            Code::RateLimit | Code::Overloaded => "The model is busy. Try again soon.",
            _ => "Something went wrong.",
        };
        Self { code: code.clone(), message: message.into() }
    }
}

impl From<&Error> for Failure {
    fn from(error: &Error) -> Self {
        match error.code() {
            code @ (Code::InvalidInput | Code::NotFound) => {
                Self { code: code.clone(), message: error.message().into() }
            }
            code => Self::of_a_turn(code),
        }
    }
}
