//! What the stores that use SQL have in common.

pub(super) mod migration;
pub(super) mod rows;

use crate::error::{Code, Error, Result};

/// The version of the tables. The script at index `n` of a store's list leads to version `n + 1`.
pub(super) const SCHEMA: usize = 2;

/// The scripts that tables of version `schema` still need.
pub(super) fn pending_scripts<'a>(
    all: &'a [&'a str; SCHEMA],
    schema: i64,
) -> Result<&'a [&'a str]> {
    usize::try_from(schema).ok().and_then(|done| all.get(done..)).ok_or_else(|| {
        let message = format!(
            "the store's tables have version {schema}, and this version of AutoClaw reads up to \
             version {SCHEMA}"
        );
        Error::new(Code::Storage, message).with_hint("Upgrade AutoClaw.")
    })
}

/// An [`Error`] into which `?` turns a driver's own, without that showing in the public API.
pub(super) struct Fault(pub(super) Error);

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        fault.0
    }
}
