//! What the code of `#[derive(Skill)]` and `#[skill]` calls. It is no part of the API.

use std::{error::Error as StdError, marker::PhantomData};

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

pub use {schemars, serde};

use crate::error::{Error, Result};

/// The bounds of [`Skill`](super::Skill).
pub trait Arguments: DeserializeOwned + JsonSchema + Send + 'static {}

impl<T: DeserializeOwned + JsonSchema + Send + 'static> Arguments for T {}

/// The text of a doc comment.
pub fn join_doc_lines(lines: &[&str]) -> String {
    let lines: Vec<_> = lines.iter().map(|line| line.trim_prefix(' ')).collect();
    lines.join("\n").trim().to_owned()
}

/// Finds the value in any alias of `Result`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is named like a `Result`, and is none",
    note = "return `Result<{Self}>`"
)]
pub trait Fallible {
    type Value;
}

impl<T, E> Fallible for Result<T, E> {
    type Value = T;
}

pub struct Value;
pub struct HiddenResult;

#[diagnostic::on_unimplemented(
    message = "this type is a `Result` under another name",
    note = "write it as `Result<T, E>`, so that its error is not taken for a value"
)]
pub trait IsValue {}

impl IsValue for Value {}

/// The result of a function that cannot fail.
pub fn plain_value<T>(_shape: impl IsValue, value: T) -> Result<T> {
    Ok(value)
}

/// Stands for the type of an error.
pub struct Probe<E>(PhantomData<E>);

pub fn probe<E>(_error: &E) -> Probe<E> {
    Probe(PhantomData)
}

/// For `anyhow`, `eyre` and a box, which are no errors themselves but lend one.
pub struct Lent;
/// For any error, and for a message.
pub struct Boxed;
/// For a box that cannot be sent to another thread.
pub struct Unsendable;

impl Lent {
    pub fn convert(self, error: impl Report) -> Error {
        Error::from_report(error)
    }
}

impl Boxed {
    pub fn convert(self, error: impl Into<Box<dyn StdError + Send + Sync>>) -> Error {
        Error::failed(error)
    }
}

impl Unsendable {
    pub fn convert(self, error: impl Into<Box<dyn StdError>>) -> Error {
        Error::from_chain(&*error.into())
    }
}

pub trait Report: AsRef<dyn StdError + Send + Sync> + Send + Sync + 'static {}

impl<R: AsRef<dyn StdError + Send + Sync> + Send + Sync + 'static> Report for R {}

/// Each method is in several traits. The compiler takes the first impl that fits, trying the one with
/// the most references first, and so chooses by type where impls of one trait would overlap.
pub mod methods {
    use super::*;

    pub trait ByReport {
        fn __conversion(self) -> Lent;
    }

    impl<E: Report> ByReport for &&&Probe<E> {
        fn __conversion(self) -> Lent {
            Lent
        }
    }

    pub trait ByBox {
        fn __conversion(self) -> Boxed;
    }

    impl<E: Into<Box<dyn StdError + Send + Sync>>> ByBox for &&Probe<E> {
        fn __conversion(self) -> Boxed {
            Boxed
        }
    }

    pub trait ByText {
        fn __conversion(self) -> Unsendable;
    }

    impl<E> ByText for &Probe<E> {
        fn __conversion(self) -> Unsendable {
            Unsendable
        }
    }

    pub trait OfResult {
        fn __shape(&self) -> HiddenResult {
            HiddenResult
        }
    }

    impl<T, E> OfResult for Result<T, E> {}

    pub trait OfValue {
        fn __shape(&self) -> Value {
            Value
        }
    }

    impl<T> OfValue for &T {}
}
