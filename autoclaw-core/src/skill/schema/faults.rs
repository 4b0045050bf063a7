//! Tells a model everything that is wrong with its arguments, and what was expected.

use jsonschema::{ValidationError, error::ValidationErrorKind as Kind};
use serde_json::Value;

use super::derived::is_machine_limit;
use crate::{
    error::{Code, Error},
    message::{
        json,
        schema::{self, Object},
        text,
    },
};

const MAX_LISTED: usize = 40;

/// A JSON Pointer, and what is wrong there.
type Fault = (String, String);

pub(super) fn report<'a>(errors: impl Iterator<Item = ValidationError<'a>>, root: &Value) -> Error {
    error(errors.flat_map(|error| explain(&error, root)).collect())
}

pub(super) fn error(mut faults: Vec<Fault>) -> Error {
    faults.sort();
    faults.dedup();
    let unlisted = faults.len().saturating_sub(MAX_LISTED);
    faults.truncate(MAX_LISTED);
    let line = |(path, what): &Fault| match path.as_str() {
        "" => what.clone(),
        path => format!("{}: {what}", text::excerpt(path, 200)),
    };
    let mut lines: Vec<_> = faults.iter().map(line).collect();
    lines.extend((unlisted > 0).then(|| format!("and {unlisted} more")));
    faults.dedup_by(|a, b| a.0 == b.0);
    Error::new(Code::InvalidInput, lines.join("\n"))
        .with_paths(faults.into_iter().map(|(path, _)| path))
}

fn explain(error: &ValidationError<'_>, root: &Value) -> Vec<Fault> {
    let path = error.instance_path().as_str();
    let owner = error.schema_path().as_str().rsplit_once('/').and_then(|(at, _)| root.pointer(at));
    let owner = owner.and_then(Value::as_object);
    let declared = || owner.into_iter().flat_map(schema::properties);
    let got = |expected: String| {
        let instance = error.instance().to_string();
        format!("expected {expected}, got {}", text::excerpt(&instance, 80))
    };
    let unknown = |name: &String| {
        let known: Vec<_> = declared().map(|(name, _)| name.as_str()).collect();
        let help = match text::nearest(name, known.iter().copied()) {
            Some(near) => format!("did you mean `{near}`?"),
            None if known.is_empty() => "leave it out".into(),
            None => format!("the fields are {}", text::excerpt(&known.join(", "), 300)),
        };
        (json::pointer(path, name), format!("unknown field; {help}"))
    };
    let what = match error.kind() {
        Kind::Required { property } => {
            let name = property.as_str().unwrap_or_default();
            let form =
                declared().find(|(key, _)| *key == name).and_then(|(_, form)| form.as_object());
            let what = match form.and_then(expectation) {
                Some(expected) => format!("missing; expected {expected}"),
                None => "missing".into(),
            };
            return vec![(json::pointer(path, name), what)];
        }
        Kind::AdditionalProperties { unexpected } | Kind::UnevaluatedProperties { unexpected } => {
            return unexpected.iter().map(unknown).collect();
        }
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => {
            return closest(error, context, root);
        }
        Kind::Type { .. }
        | Kind::Enum { .. }
        | Kind::Constant { .. }
        | Kind::Minimum { .. }
        | Kind::Maximum { .. } => match (owner.and_then(expectation), error.kind()) {
            (_, Kind::Minimum { limit } | Kind::Maximum { limit }) if is_machine_limit(limit) => {
                got(format!("a number no further from 0 than {limit}"))
            }
            (Some(expected), _) => got(expected),
            (None, _) => error.masked_with("the value").to_string(),
        },
        _ => text::excerpt(&error.masked_with("the value").to_string(), 300).into(),
    };
    vec![(path.to_owned(), what)]
}

/// The faults of the alternative that the model most likely meant.
fn closest(
    error: &ValidationError<'_>,
    branches: &[Vec<ValidationError<'_>>],
    root: &Value,
) -> Vec<Fault> {
    let path = error.instance_path().as_str();
    // A wrong type here, or a wrong tag one level down, shows that the branch was not meant.
    let mismatch = |fault: &&ValidationError<'_>| {
        let below = fault.instance_path().as_str().strip_prefix(path).unwrap_or_default();
        match fault.kind() {
            Kind::Type { .. } | Kind::Enum { .. } => below.is_empty(),
            Kind::Constant { .. } => below.matches('/').count() <= 1,
            _ => false,
        }
    };
    let meant = branches.iter().filter(|branch| !branch.iter().any(|fault| mismatch(&fault)));
    let explained =
        meant.map(|branch| branch.iter().flat_map(|fault| explain(fault, root)).collect());
    // Among equals, a fault deep inside a branch shows that its outside fitted.
    let rank = |faults: &Vec<Fault>| {
        let shallow = faults.iter().filter(|(at, _)| at[path.len()..].matches('/').count() <= 1);
        (shallow.count(), faults.len())
    };
    if let Some(faults) = explained.min_by_key(rank) {
        return faults;
    }
    let mismatches: Vec<_> =
        branches.iter().filter_map(|branch| branch.iter().find(mismatch)).collect();
    let Some(deepest) = mismatches.iter().max_by_key(|fault| fault.instance_path().as_str().len())
    else {
        return vec![(path.to_owned(), "no value is allowed here".into())];
    };
    let mut expected = Vec::new();
    for fault in mismatches.iter().filter(|fault| fault.instance_path() == deepest.instance_path())
    {
        let owner =
            fault.schema_path().as_str().rsplit_once('/').and_then(|(at, _)| root.pointer(at));
        let option = owner.and_then(Value::as_object).and_then(expectation);
        expected.extend(option.filter(|option| !expected.contains(option)));
    }
    let expected = expected.join(" or ");
    let got = deepest.instance().to_string();
    let what =
        format!("expected {}, got {}", text::excerpt(&expected, 600), text::excerpt(&got, 80));
    vec![(deepest.instance_path().as_str().to_owned(), what)]
}

/// Such as `an integer from 1 to 50`.
fn expectation(form: &Object) -> Option<String> {
    let listed: Vec<_> = schema::list(form, "enum").iter().chain(form.get("const")).collect();
    if !listed.is_empty() {
        let listed: Vec<_> = listed.iter().map(ToString::to_string).collect();
        return Some(text::excerpt(&listed.join(" or "), 600).into());
    }
    let bound = |keyword| form.get(keyword).filter(|bound| !is_machine_limit(bound));
    let range = match (bound("minimum"), bound("maximum")) {
        (Some(low), Some(high)) => format!(" from {low} to {high}"),
        (Some(low), None) => format!(" of at least {low}"),
        (None, Some(high)) => format!(" of at most {high}"),
        (None, None) => String::new(),
    };
    let kinds = schema::list(form, "type").iter().chain(form.get("type")).filter_map(Value::as_str);
    let kinds: Vec<_> = kinds
        .map(|kind| match kind {
            "integer" => format!("an integer{range}"),
            "number" => format!("a number{range}"),
            "array" | "object" => format!("an {kind}"),
            "null" => kind.into(),
            _ => format!("a {kind}"),
        })
        .collect();
    (!kinds.is_empty()).then(|| kinds.join(" or "))
}
