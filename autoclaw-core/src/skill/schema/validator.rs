//! Compiles a schema's validator when it is first needed. Most of hundreds of skills are never called.

use std::{fmt, sync::OnceLock};

use serde_json::Value;

use super::{dispatch, faults};
use crate::error::{Error, Result};

/// What can be wrong with these shows only as they are compiled.
const CHECKED_BY_COMPILING: [&str; 4] =
    ["\"$ref\":", "\"$dynamicRef\":", "\"pattern\":\"", "\"patternProperties\":"];

pub(super) struct LazyValidator(OnceLock<Result<Validator>>);

pub(super) struct Validator {
    compiled: jsonschema::Validator,
    /// What that was compiled from.
    schema: Value,
}

impl LazyValidator {
    /// Refuses an invalid `schema` now, so that it never reaches a provider. `text` is its JSON.
    pub(super) fn new(schema: &Value, text: &str) -> Result<Self> {
        let lazy = Self(OnceLock::new());
        let is_plain = !CHECKED_BY_COMPILING.iter().any(|keyword| text.contains(keyword));
        if !is_plain || !fits_its_draft(schema) {
            lazy.get(schema)?;
        }
        Ok(lazy)
    }

    pub(super) fn get(&self, schema: &Value) -> Result<&Validator> {
        self.0.get_or_init(|| Validator::compile(schema)).as_ref().map_err(Clone::clone)
    }
}

/// Whether `schema` is valid in one of the two drafts that tools are written in.
fn fits_its_draft(schema: &Value) -> bool {
    match schema["$schema"].as_str() {
        None | Some("https://json-schema.org/draft/2020-12/schema") => {
            jsonschema::draft202012::meta::is_valid(schema)
        }
        Some("http://json-schema.org/draft-07/schema#") => {
            jsonschema::draft7::meta::is_valid(schema)
        }
        Some(_) => false,
    }
}

impl Validator {
    fn compile(source: &Value) -> Result<Self> {
        let schema = dispatch::by_tag(source);
        match jsonschema::options().offline().should_validate_formats(true).build(&schema) {
            Ok(compiled) => Ok(Self { compiled, schema }),
            Err(error) => Err(invalid(format_args!("at `{}`: {error}", error.instance_path()))),
        }
    }

    pub(super) fn accepts(&self, value: &Value) -> bool {
        self.compiled.is_valid(value)
    }

    /// The error that tells of every fault in `value`.
    pub(super) fn faults(&self, value: &Value) -> Error {
        faults::report(self.compiled.iter_errors(value), &self.schema)
    }
}

pub(super) fn invalid(why: impl fmt::Display) -> Error {
    Error::config(format!("the schema is invalid: {why}"))
}
