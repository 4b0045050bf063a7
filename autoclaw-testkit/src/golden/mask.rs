//! Blanks the values that differ from run to run.

use autoclaw_core::{Code, Error, Result, Value};
use regex::Regex;

const MASKED: &str = "[masked]";

#[derive(Clone, Debug, Default)]
pub(super) struct Masks {
    outputs: Vec<(String, Vec<String>)>,
    keys: Vec<String>,
    patterns: Vec<Regex>,
    fault: Option<String>,
}

impl Masks {
    pub(super) fn output(&mut self, skill: &str, pointer: &str) {
        if !pointer.is_empty() && !pointer.starts_with('/') {
            self.fault =
                Some(format!("the mask `{pointer}` is not a JSON Pointer; write `/{pointer}`"));
        }
        let segments =
            pointer.split('/').skip(1).map(|part| part.replace("~1", "/").replace("~0", "~"));
        self.outputs.push((skill.into(), segments.collect()));
    }

    pub(super) fn state(&mut self, key: &str) {
        self.keys.push(key.into());
    }

    pub(super) fn text(&mut self, pattern: &str) {
        match Regex::new(pattern) {
            Ok(pattern) => self.patterns.push(pattern),
            Err(error) => {
                self.fault = Some(format!("the mask is not a regular expression: {error}"))
            }
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        self.fault.as_ref().map_or(Ok(()), |fault| Err(Error::new(Code::Config, fault)))
    }

    /// The skills that masks name.
    pub(super) fn skills(&self) -> impl Iterator<Item = &String> {
        self.outputs.iter().map(|(skill, _)| skill).filter(|skill| *skill != "*")
    }

    pub(super) fn hides_state(&self, key: &str) -> bool {
        self.keys.iter().any(|masked| masked == key)
    }

    pub(super) fn over_output(&self, skill: &str, output: &Value) -> Value {
        let mut output = self.over(output);
        for (_, path) in self.outputs.iter().filter(|(masked, _)| masked == skill || masked == "*")
        {
            blank(&mut output, path);
        }
        output
    }

    pub(super) fn over_state(&self, key: &str, value: &Value) -> Value {
        if self.hides_state(key) { MASKED.into() } else { self.over(value) }
    }

    pub(super) fn over_text(&self, text: &str) -> String {
        self.patterns
            .iter()
            .fold(text.into(), |text: String, pattern| pattern.replace_all(&text, MASKED).into())
    }

    pub(super) fn over(&self, value: &Value) -> Value {
        match value {
            Value::String(text) => self.over_text(text).into(),
            Value::Array(items) => items.iter().map(|item| self.over(item)).collect(),
            Value::Object(fields) => {
                fields.iter().map(|(key, item)| (key.clone(), self.over(item))).collect()
            }
            other => other.clone(),
        }
    }
}

fn blank(value: &mut Value, path: &[String]) {
    let Some((first, rest)) = path.split_first() else { return *value = MASKED.into() };
    let children: Vec<(String, &mut Value)> = match value {
        Value::Array(items) => {
            items.iter_mut().enumerate().map(|(index, item)| (index.to_string(), item)).collect()
        }
        Value::Object(fields) => fields.iter_mut().map(|(key, item)| (key.clone(), item)).collect(),
        _ => return,
    };
    children
        .into_iter()
        .filter(|(key, _)| first == "*" || key == first)
        .for_each(|(_, child)| blank(child, rest));
}
