//! `skill.yaml`.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use serde_json::Value;

use super::{
    Reading, Remark, RemarkKind,
    fields::{Field, Notes, Others},
    parameters::{self, Lines},
    scan::folder_of,
};
use crate::{
    message::json,
    skill::{Definition, Effect},
    yaml::{self, Yaml},
};

const KEYS: [&str; 15] = [
    "name",
    "description",
    "parameters",
    "command",
    "requires",
    "env",
    "plain_env",
    "tenant_state",
    "read_only",
    "idempotent",
    "approval",
    "sandbox",
    "timeout",
    "example",
    "examples",
];
const HARMLESS: [&str; 7] =
    ["author", "homepage", "keywords", "license", "metadata", "tags", "version"];

/// A skill that `skill.yaml` describes and a program runs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Manifest {
    /// The skill's folder, as an absolute path.
    pub folder: PathBuf,
    /// Its name and rules.
    pub definition: Definition,
    /// The JSON Schema of its arguments.
    pub schema: Value,
    /// What runs it.
    pub program: Program,
    /// Whether it runs in a sandbox.
    pub sandboxed: bool,
    /// The variables that it gets which are no secrets, and so are not scrubbed.
    pub plain_env: Vec<String>,
    /// The keys of the tenant's state that it may read. A `*` at the end stands for any ending.
    pub tenant_state: Vec<String>,
    keys: Lines,
    fields: Lines,
}

/// What runs a [`Manifest`]'s skill.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Program {
    /// `execute` in `skill.py`.
    Python,
    /// A program and its arguments.
    Command(Vec<String>),
}

impl Manifest {
    /// Reads a `skill.yaml`. This blocks, and runs nothing.
    pub fn read(path: &Path) -> Reading<Self> {
        let parsed =
            yaml::read_text(path).map_err(|error| Remark::unreadable(&error)).and_then(|text| {
                let fix =
                    "Correct the YAML. Indent with spaces, and quote any text that holds `: `.";
                Yaml::parse(&text, 1)
                    .map_err(|bad| Remark::new(RemarkKind::Invalid, bad.line, bad.message, fix))
            });
        match parsed {
            Err(remark) => Reading::new(path.into(), None, vec![remark]),
            Ok(yaml) => {
                let mut notes = Notes { yaml: &yaml, remarks: Vec::new() };
                let manifest = Self::from_yaml(path, &mut notes);
                Reading::new(path.into(), manifest, notes.remarks)
            }
        }
    }

    fn from_yaml(path: &Path, notes: &mut Notes<'_>) -> Option<Self> {
        let root = Field::root(notes.yaml);
        let (folder, folder_name) = folder_of(path);
        if !root.value.is_object() {
            notes.invalid(&root, "a map of keys", "name: my_skill");
            return None;
        }
        let keys = notes.keys(&root, &KEYS, Others::Note(&HARMLESS));
        let mut definition = Definition::new(folder_name, "");
        let mut program = Program::Python;
        let mut sandboxed = false;
        let mut plain_env = Vec::new();
        let mut tenant_state = Vec::new();
        for (key, field) in &keys {
            match *key {
                "name" => definition.name = notes.text(field),
                "description" => definition.description = notes.text(field),
                "requires" => definition.requires = notes.names(field),
                "env" => definition.env = notes.names(field),
                "plain_env" => plain_env = notes.names(field),
                "tenant_state" => tenant_state = notes.names(field),
                "approval" => definition.approval = notes.flag(field),
                // The keys come in alphabetical order, so the stronger claim stands.
                "idempotent" if notes.flag(field) => definition.effect = Effect::Idempotent,
                "read_only" if notes.flag(field) => definition.effect = Effect::ReadOnly,
                "sandbox" => sandboxed = notes.flag(field),
                "timeout" => definition.timeout = timeout(notes, field),
                "example" | "examples" => definition.examples.extend(examples(field.value)),
                "command" => program = Program::Command(command(notes, field)),
                _ => {}
            }
        }
        if !keys.contains_key("name") {
            let name = &definition.name;
            notes.add(
                RemarkKind::Nonstandard,
                &root,
                "there is no `name`, so the folder's is used",
                format!("Add `name: {name}`."),
            );
        }
        for (key, names) in [("env", &definition.env), ("plain_env", &plain_env)] {
            if names.iter().any(|name| name.is_empty() || name.contains(['=', '\0'])) {
                let sample = format!("{key}: [NAME]");
                notes.invalid(&keys[key], "a list of variables' names, without values", &sample);
            }
        }
        if program == Program::Python && !folder.join("skill.py").is_file() {
            notes.add(
                RemarkKind::Invalid,
                &root,
                "there is nothing to run",
                "Add skill.py beside this file, or a `command`.",
            );
        }
        let mut fields = Lines::new();
        let schema = parameters::schema(notes, keys.get("parameters"), &mut fields);
        let keys = keys
            .iter()
            .filter_map(|(key, field)| Some(((*key).into(), notes.yaml.line(&field.path)?)))
            .collect();
        Some(Self {
            folder,
            definition,
            schema,
            program,
            sandboxed,
            plain_env,
            tenant_state,
            keys,
            fields,
        })
    }

    /// The line of a top-level key.
    pub fn line_of_key(&self, key: &str) -> Option<u64> {
        self.keys.get(key).copied()
    }

    /// The line of the field at a path such as `/filters/years`.
    pub fn line_of_field(&self, path: &str) -> Option<u64> {
        self.fields.get(path).copied()
    }
}

fn timeout(notes: &mut Notes<'_>, field: &Field<'_>) -> Duration {
    let text = notes.text(field).to_lowercase();
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds
        .or_else(|| humantime::parse_duration(&text).ok())
        .filter(|time| !time.is_zero())
        .unwrap_or_else(|| {
            notes.invalid(field, "a time above zero", "timeout: 30s");
            Duration::MAX
        })
}

fn examples(value: &Value) -> Vec<String> {
    let one = |example: &Value| match example {
        Value::String(text) => text.trim().into(),
        other => json::sorted(other.clone()).unwrap_or_default().to_string(),
    };
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().map(one).collect()
}

fn command(notes: &mut Notes<'_>, field: &Field<'_>) -> Vec<String> {
    let words = match field.value {
        Value::String(line) => shlex::split(line),
        // As a number, `3.10` would become `3.1`.
        Value::Array(_) => field
            .children()
            .iter()
            .map(|(_, word)| {
                word.value.as_str().or(notes.yaml.spelling(&word.path)).map(Into::into)
            })
            .collect(),
        _ => None,
    };
    let words = words.unwrap_or_default();
    if words.is_empty() {
        notes.invalid(field, "a program and its arguments", "command: [node, main.js]");
        return vec!["false".into()];
    } else if field.value.is_string()
        && words.iter().any(|word| ["|", "&&", "||", ">", ">>", "<", ";"].contains(&word.as_str()))
    {
        notes.add(
            RemarkKind::Invalid,
            field,
            "no shell reads `command`",
            "Put the line in a script, or write `[sh, -c, \"…\"]`.",
        );
    }
    words
}
