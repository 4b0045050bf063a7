//! Fills in templates. Only a workflow's own text is one: what is put in is never read again.

use std::{collections::BTreeSet, sync::LazyLock};

use jiff::{
    Timestamp, civil,
    fmt::{strtime, temporal::Pieces},
    tz::TimeZone,
};
use minijinja::{
    Environment, ErrorKind, UndefinedBehavior, Value as Jinja, syntax::SyntaxConfig,
    value::ValueKind,
};
use regex::Regex;
use serde_json::Value;

use crate::{
    error::{Code, Error, Result},
    message::json,
};

/// The most instructions that one template may take, so that none runs for ever.
const FUEL: u64 = 5_000_000;
const MAX_ITEMS: usize = 1_000_000;

static JINJA: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut jinja = Environment::new();
    jinja.set_undefined_behavior(UndefinedBehavior::Strict);
    jinja.set_debug(true);
    jinja.set_fuel(Some(FUEL));
    jinja.set_syntax(
        SyntaxConfig::builder().keep_trailing_newline(true).build().unwrap_or_default(),
    );
    jinja.add_filter("date", date);
    jinja
});

/// Formats a time or a date in its own offset, as `strftime` does.
fn date(time: &str, format: Option<&str>) -> Result<String, minijinja::Error> {
    let format = || {
        let pieces = Pieces::parse(time)?;
        let zone = pieces.to_numeric_offset().map_or(TimeZone::UTC, TimeZone::fixed);
        let local = pieces.date().to_datetime(pieces.time().unwrap_or(civil::Time::midnight()));
        strtime::format(format.unwrap_or("%Y-%m-%d"), &local.to_zoned_datetime(zone)?)
    };
    format().map_err(|why| minijinja::Error::new(ErrorKind::InvalidOperation, why.to_string()))
}

/// `time` with this machine's offset, which is then kept wherever the run goes on.
pub(super) fn local_time(time: std::time::SystemTime) -> String {
    let time = Timestamp::try_from(time).unwrap_or_default().to_zoned_datetime(TimeZone::system());
    time.strftime("%Y-%m-%dT%H:%M:%S%:z").to_string()
}

pub(super) fn is_template(text: &str) -> bool {
    ["{{", "{%", "{#"].iter().any(|opening| text.contains(opening))
}

/// The expression, if it is all that `text` holds.
pub(super) fn whole(text: &str) -> Option<&str> {
    let inside = text.trim().strip_circumfix("{{", "}}")?;
    // Beside a brace, these control white space and are no operators.
    let inside = inside.trim_prefix(['-', '+']).trim_suffix(['-', '+']);
    let balanced = inside.split_inclusive('}').scan(0, |open, part| {
        *open += part.matches('{').count().cast_signed() - isize::from(part.ends_with('}'));
        Some(*open)
    });
    balanced.min().is_none_or(|open| open >= 0).then_some(inside)
}

fn fault(text: &str, error: &minijinja::Error) -> Error {
    let detail = error.detail().map(|detail| format!(": {detail}")).unwrap_or_default();
    Error::new(
        Code::InvalidInput,
        format!(
            "in `{}`: {}{detail}",
            crate::message::text::excerpt(text.trim(), 200),
            error.kind()
        ),
    )
}

pub(super) fn render(template: &Value, names: &Jinja) -> Result<Value> {
    Ok(match template {
        Value::String(text) if is_template(text) => {
            let filled = match whole(text).and_then(|inside| JINJA.compile_expression(inside).ok())
            {
                Some(expression) => expression.eval(names.clone()),
                None => JINJA.render_str(text, names.clone()).map(Jinja::from),
            };
            let filled =
                filled.and_then(|value| defined(&value, 64, &mut { MAX_ITEMS }).map(|()| value));
            json::canonical(&filled.map_err(|error| fault(text, &error))?)?
        }
        Value::Array(items) => {
            items.iter().map(|item| render(item, names)).collect::<Result<_>>()?
        }
        Value::Object(fields) => fields
            .iter()
            .map(|(key, item)| Ok((key.clone(), render(item, names)?)))
            .collect::<Result<_>>()?,
        plain => plain.clone(),
    })
}

/// JSON would turn a misspelt name into null.
fn defined(value: &Jinja, levels: usize, items: &mut usize) -> Result<(), minijinja::Error> {
    let too_large =
        || minijinja::Error::new(ErrorKind::InvalidOperation, "the value is too large or too deep");
    *items = items.checked_sub(1).filter(|_| levels > 0).ok_or_else(too_large)?;
    match value.kind() {
        ValueKind::Undefined => Err(ErrorKind::UndefinedError.into()),
        ValueKind::Seq | ValueKind::Iterable => {
            value.try_iter()?.try_for_each(|item| defined(&item, levels - 1, items))
        }
        ValueKind::Map => {
            value.try_iter()?.try_for_each(|key| defined(&value.get_item(&key)?, levels - 1, items))
        }
        _ => Ok(()),
    }
}

/// Each template in `value`, with its JSON Pointer.
pub(super) fn each<'a>(value: &'a Value, at: &str) -> Vec<(String, &'a str)> {
    match value {
        Value::String(text) if is_template(text) => vec![(at.into(), text)],
        Value::Array(items) => items
            .iter()
            .enumerate()
            .flat_map(|(n, item)| each(item, &format!("{at}/{n}")))
            .collect(),
        Value::Object(map) => {
            map.iter().flat_map(|(key, item)| each(item, &json::pointer(at, key))).collect()
        }
        _ => Vec::new(),
    }
}

/// The dotted names that `text` uses, or why it cannot be compiled.
pub(super) fn names(text: &str) -> Result<BTreeSet<String>> {
    static FILTER: LazyLock<Option<[Regex; 2]>> = LazyLock::new(|| {
        let pieces = r#"(?s)"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\|\s*(\w+)"#;
        Some([Regex::new(r"(?s)\{[{%].*?[%}]\}").ok()?, Regex::new(pieces).ok()?])
    });
    let template = JINJA.template_from_str(text).map_err(|error| fault(text, &error))?;
    // The engine itself looks a filter up only when it gets there.
    let code = FILTER.iter().filter(|_| !text.contains("endraw")).flat_map(|[tags, pieces]| {
        tags.find_iter(text).flat_map(|tag| pieces.captures_iter(tag.as_str()))
    });
    for filter in code.filter_map(|piece| piece.get(1)).map(|name| name.as_str()) {
        if JINJA
            .empty_state()
            .apply_filter(filter, &[])
            .is_err_and(|e| e.kind() == ErrorKind::UnknownFilter)
        {
            return Err(fault(
                text,
                &minijinja::Error::new(ErrorKind::UnknownFilter, filter.to_owned()),
            ));
        }
    }
    let is_global = |name: &str| JINJA.globals().any(|(global, _)| global == name);
    Ok(template.undeclared_variables(true).into_iter().filter(|name| !is_global(name)).collect())
}

/// Whether any template in `value` uses `name`, a part of it, or the whole that it is part of.
pub(super) fn uses(value: &Value, name: &str) -> bool {
    let within = |part: &str, whole: &str| {
        part.strip_prefix(whole).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    let mut used =
        each(value, "").into_iter().flat_map(|(_, text)| names(text).unwrap_or_default());
    used.any(|used| within(&used, name) || within(name, &used))
}
