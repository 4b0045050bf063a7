//! `SKILL.md`, the Agent Skills format.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{
    Reading, Remark, RemarkKind,
    fields::{self, Field, Notes, Others},
    front_matter::{self, Split},
    scan::folder_of,
};
use crate::{
    error::{Code, Error},
    message::text,
    skill::{Definition, find_program},
    state::Secrets,
    yaml::{self, Yaml},
};

const KEYS: [&str; 7] = [
    "name",
    "description",
    "license",
    "compatibility",
    "metadata",
    "allowed-tools",
    "disable-model-invocation",
];
/// OpenClaw's key under `metadata`, and then its earlier names.
const HOSTS: [&str; 4] = ["openclaw", "clawdbot", "clawdis", "moltbot"];

/// Instructions that a model loads when it needs them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Instructions {
    /// The skill's folder, as an absolute path.
    pub folder: PathBuf,
    /// Its name, which need not be one that a tool could have.
    pub name: String,
    /// When to use it. If the file does not say, this is the start of the body.
    pub description: String,
    /// The instructions, as they stand in the file.
    pub body: String,
    /// The line of the file on which they start.
    pub body_line: u64,
    /// Whether the model is told of it. If not, only the application can use it.
    pub model_invocable: bool,
    /// The front matter, with its keys in their standard spelling.
    pub front_matter: Value,
    gate: Value,
    yaml: Yaml,
}

impl Instructions {
    /// Reads a `SKILL.md`. This blocks.
    pub fn read(path: &Path) -> Reading<Self> {
        let text = match yaml::read_text(path) {
            Ok(text) => text,
            Err(error) => return Reading::new(path.into(), None, vec![Remark::unreadable(&error)]),
        };
        let Split { front, body, body_line } = front_matter::split(&text);
        let mut remarks = Vec::new();
        let yaml = front
            .map(|(front, line)| front_matter::parse(front, line, &mut remarks))
            .unwrap_or_default();
        let mut notes = Notes { yaml: &yaml, remarks };
        let root = Field::root(&yaml);
        let keys = notes.keys(&root, &KEYS, Others::Ignore);
        let (folder, folder_name) = folder_of(path);
        let stated = |key| {
            keys.get(key).and_then(|field| words(field.value)).filter(|text| !text.is_empty())
        };

        if path.file_name().is_some_and(|name| name != "SKILL.md") {
            notes.add(
                RemarkKind::Nonstandard,
                &root,
                "other hosts look only for SKILL.md",
                "Rename the file to `SKILL.md`.",
            );
        }
        if text.trim().is_empty() {
            notes.add(
                RemarkKind::Invalid,
                &root,
                "the file is empty",
                "Write the skill, or remove the file.",
            );
        }
        let name = stated("name").unwrap_or_else(|| {
            notes.add(
                RemarkKind::Nonstandard,
                &root,
                "there is no `name`, so the folder's is used",
                format!("Add `name: {folder_name}`."),
            );
            folder_name
        });
        let opening = body
            .lines()
            .map(|line| line.trim_start_matches(['#', ' ']))
            .find(|line| !line.is_empty());
        let instructions = Self {
            description: stated("description")
                .unwrap_or_else(|| text::excerpt(opening.unwrap_or(&name), 300).into()),
            model_invocable: !keys
                .get("disable-model-invocation")
                .is_some_and(|field| notes.flag(field)),
            gate: keys
                .get("metadata")
                .map(|metadata| gate(&mut notes, metadata))
                .unwrap_or_default(),
            front_matter: keys.iter().map(|(key, field)| (*key, field.value.clone())).collect(),
            body: body.into(),
            yaml: yaml.clone(),
            folder,
            name,
            body_line,
        };
        Reading::new(path.into(), Some(instructions), notes.remarks)
    }

    /// The instructions as the model gets them, with `{baseDir}` filled in.
    pub fn text(&self) -> String {
        self.body.trim().replace("{baseDir}", &self.folder.to_string_lossy())
    }

    /// The line of a key of the front matter.
    pub fn line_of_key(&self, key: &str) -> Option<u64> {
        self.yaml.line(&format!("/{key}"))
    }

    /// Whether `metadata.openclaw.os` allows this system.
    pub fn suits_this_system(&self) -> bool {
        let this = match std::env::consts::OS {
            "macos" => ["darwin", "macos"],
            "windows" => ["win32", "windows"],
            other => [other; 2],
        };
        let systems = fields::names(&self.gate["os"]).unwrap_or_default();
        systems.is_empty()
            || systems.iter().any(|system| this.contains(&system.to_lowercase().as_str()))
    }

    /// An error for each program or variable of `metadata.openclaw.requires` that is absent, unless
    /// `always` is set. This blocks.
    pub fn missing_requirements(&self, secrets: &Secrets) -> Vec<Error> {
        if fields::flag(&self.gate["always"]) == Some(true) {
            return Vec::new();
        }
        let [requires, env, any] = ["bins", "env", "anyBins"]
            .map(|key| fields::names(&self.gate["requires"][key]).unwrap_or_default());
        let mut missing = Definition { requires, env, ..Definition::new(&self.name, "") }
            .missing_requirements(secrets);
        if !any.is_empty() && !any.iter().any(|program| find_program(program).is_some()) {
            let message =
                format!("skill `{}` needs one of the programs {}", self.name, any.join(", "));
            missing.push(
                Error::new(Code::MissingRequirement, message).with_hint("Install one of them."),
            );
        }
        missing
    }
}

/// Text, even where YAML made a list of it, as it does of `[draft]`.
fn words(value: &Value) -> Option<String> {
    match value {
        Value::Array(items) => Some(items.iter().filter_map(words).collect::<Vec<_>>().join(", ")),
        Value::Object(map) => Some(
            map.iter()
                .map(|(key, value)| format!("{key}: {}", words(value).unwrap_or_default()))
                .collect::<Vec<_>>()
                .join(" "),
        ),
        scalar => fields::text(scalar),
    }
}

fn gate(notes: &mut Notes<'_>, metadata: &Field<'_>) -> Value {
    // Either level may be JSON in a string, since the specification allows only strings.
    let opened = |value: &Value| {
        value
            .as_str()
            .and_then(|text| Yaml::parse(text, 1).ok())
            .map_or_else(|| value.clone(), |yaml| yaml.value)
    };
    let all = opened(metadata.value);
    let Some(host) = HOSTS.into_iter().find(|host| all.get(host).is_some()) else {
        return Value::Null;
    };
    if host != HOSTS[0] {
        notes.add(
            RemarkKind::Nonstandard,
            metadata,
            format!("`metadata.{host}` is an old name"),
            "Write `metadata.openclaw`.",
        );
    }
    opened(&all[host])
}
