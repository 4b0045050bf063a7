//! Reads the text files that people write, and YAML with the line of every value. Needs the `local` feature.

use std::{collections::BTreeMap, fmt, path::Path};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;
use serde_saphyr::Spanned;

use crate::{
    error::{Code, Error, Result},
    message::{json, numbers},
};

const MAX_FILE_BYTES: u64 = 1 << 20;
/// Aliases count each time that they are used, so this also stops a file that expands without end.
const MAX_VALUES: usize = 50_000;
const MAX_DEPTH: usize = 48;

/// A parsed document.
#[derive(Clone, Debug, Default)]
pub(crate) struct Yaml {
    /// Its content.
    pub(crate) value: Value,
    lines: BTreeMap<String, u64>,
    /// How each number or boolean in a list was written.
    spellings: BTreeMap<String, String>,
    /// How many values come before each one in the file.
    positions: BTreeMap<String, usize>,
}

/// Why a text is not a document.
#[derive(Clone, Debug)]
pub(crate) struct Malformed {
    /// Where.
    pub(crate) line: Option<u64>,
    /// What is wrong.
    pub(crate) message: String,
    /// It is too large or too deep, rather than wrongly written.
    pub(crate) over_limit: bool,
}

impl Yaml {
    /// Parses `text`, whose first line is line `first_line` of its file.
    pub(crate) fn parse(text: &str, first_line: u64) -> Result<Self, Malformed> {
        let options = serde_saphyr::options! {
            // Otherwise a field called `on` or a country called `NO` would be a boolean.
            strict_booleans: true,
            // A postcode such as 02134 is no number.
            leading_zero_numbers_as_strings: true,
            with_snippet: false,
            budget: serde_saphyr::budget! {
                max_depth: MAX_DEPTH,
                max_nodes: MAX_VALUES,
                max_events: 3 * MAX_VALUES,
            },
        };
        let node: Node = serde_saphyr::from_str_with_options(text, options).map_err(|error| {
            let message = error.to_string();
            let over_limit = is_over_limit(&error);
            let message = if over_limit {
                format!("it is over the limit of {MAX_VALUES} values or {MAX_DEPTH} levels")
            } else {
                message.rsplit_once(" at line ").map_or(&*message, |(what, _)| what).into()
            };
            Malformed {
                line: error.location().map(|at| (at.line() + first_line).saturating_sub(1)),
                message,
                over_limit,
            }
        })?;
        let mut yaml = Self::default();
        yaml.lines.insert(String::new(), first_line);
        yaml.value = node.into_json(text, "", &mut |path, line, spelling| {
            yaml.spellings.extend(spelling.map(|spelling| (path.clone(), spelling.into())));
            yaml.positions.insert(path.clone(), yaml.positions.len());
            yaml.lines.insert(path, (line + first_line).saturating_sub(1));
        });
        Ok(yaml)
    }

    /// The list's item at a JSON Pointer as it was written, if it is a number or a boolean.
    pub(crate) fn spelling(&self, pointer: &str) -> Option<&str> {
        self.spellings.get(pointer).map(String::as_str)
    }

    /// A number by which the values at JSON Pointers sort as they stand in the file.
    pub(crate) fn position(&self, pointer: &str) -> Option<usize> {
        self.positions.get(pointer).copied()
    }

    /// The line of the value at a JSON Pointer, or else of the nearest value that holds it.
    pub(crate) fn line(&self, mut pointer: &str) -> Option<u64> {
        loop {
            let in_any_case =
                || self.lines.iter().find(|(known, _)| known.eq_ignore_ascii_case(pointer));
            match self.lines.get(pointer).or_else(|| Some(in_any_case()?.1)) {
                Some(line) => return Some(*line),
                None => pointer = pointer.rsplit_once('/')?.0,
            }
        }
    }

    /// Adds the top-level keys of `other`.
    pub(crate) fn absorb(&mut self, other: Self) {
        self.lines.extend(other.lines.into_iter().filter(|(path, _)| !path.is_empty()));
        for (key, value) in other.value.as_object().into_iter().flatten() {
            self.value[key] = value.clone();
        }
    }
}

fn is_over_limit(error: &serde_saphyr::Error) -> bool {
    use serde_saphyr::{Error::*, ExternalMessageSource::Parser, granit_parser::ErrorKind};
    match error {
        ExternalMessage { source, .. } => {
            matches!(&**source, Parser(error) if matches!(error.kind(), ErrorKind::RecursionLimitExceeded))
        }
        AliasError { error, .. } => is_over_limit(error),
        other => matches!(
            other,
            Budget { .. }
                | AliasReplayCounterOverflow { .. }
                | AliasReplayLimitExceeded { .. }
                | AliasExpansionLimitExceeded { .. }
                | AliasReplayStackDepthExceeded { .. }
        ),
    }
}

/// A UTF-8 file of at most 1 MiB, with no byte order mark and with Unix line ends. This blocks.
pub fn read_text(path: &Path) -> Result<String> {
    // A pipe or a device would never end.
    let metadata = std::fs::metadata(path)?;
    if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES {
        return Err(Error::new(Code::InvalidInput, "it is not a regular file of at most 1 MiB"));
    }
    let text = std::fs::read_to_string(path).map_err(|error| match Error::from(error) {
        error if error.code() == Code::InvalidInput => error.with_hint("Save the file as UTF-8."),
        error => error,
    })?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

enum Node {
    Scalar(Value),
    List(Vec<Spanned<Node>>),
    Map(Vec<(Spanned<Node>, Spanned<Node>)>),
}

impl Node {
    /// The value, read from `text`. `place` is told the path and the line of each value inside, and
    /// how a list's numbers and booleans were written.
    fn into_json(
        self,
        text: &str,
        path: &str,
        place: &mut impl FnMut(String, u64, Option<&str>),
    ) -> Value {
        match self {
            Self::Scalar(value) => value,
            Self::List(items) => {
                let items = items.into_iter().enumerate().map(|(index, item)| {
                    let path = format!("{path}/{index}");
                    place(path.clone(), item.referenced.line(), bare_spelling(&item, text));
                    unrounded(item, text).into_json(text, &path, place)
                });
                items.collect()
            }
            Self::Map(entries) => {
                let entries = entries.into_iter().map(|(key, node)| {
                    let line = key.referenced.line();
                    let key = unrounded(key, text).into_json(text, path, &mut ignore);
                    let key = key.as_str().map_or_else(|| key.to_string(), Into::into);
                    let path = json::pointer(path, &key);
                    place(path.clone(), line, None);
                    (key, unrounded(node, text).into_json(text, &path, place))
                });
                entries.collect()
            }
        }
    }
}

/// How `node` is written in `text`, if it is a number or a boolean.
fn bare_spelling<'a>(node: &Spanned<Node>, text: &'a str) -> Option<&'a str> {
    let Node::Scalar(Value::Number(_) | Value::Bool(_)) = node.value else { return None };
    let span = node.defined.span();
    let start = usize::try_from(span.byte_offset()?).ok()?;
    text.get(start..)?.get(..usize::try_from(span.byte_len()?).ok()?)
}

/// `node`, or its exact digits as a string if it is a number that has been rounded.
fn unrounded(node: Spanned<Node>, text: &str) -> Node {
    match bare_spelling(&node, text) {
        Some(digits) if !numbers::is_exact(digits) => Node::Scalar(digits.into()),
        _ => node.value,
    }
}

fn ignore(_path: String, _line: u64, _spelling: Option<&str>) {}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

macro_rules! scalars {
    ($($method:ident($kind:ty)),+) => {$(
        fn $method<E>(self, value: $kind) -> Result<Node, E> {
            Ok(Node::Scalar(value.into()))
        }
    )+};
}

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YAML value")
    }

    scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_i128<E>(self, value: i128) -> Result<Node, E> {
        Ok(Node::Scalar(value.to_string().into()))
    }

    fn visit_u128<E>(self, value: u128) -> Result<Node, E> {
        Ok(Node::Scalar(value.to_string().into()))
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Scalar(Value::Null))
    }

    fn visit_none<E>(self) -> Result<Node, E> {
        Ok(Node::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Node::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose())
            .collect::<Result<_, _>>()
            .map(Node::Map)
    }
}
