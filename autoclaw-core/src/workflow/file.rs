//! Reads a workflow from YAML.

use std::{
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
};

use serde_json::{Value, json};

use super::{
    OnFailure, Step, Workflow,
    skills::{AGENT, ASK},
};
use crate::{
    error::{Error, Result},
    folder::{
        Reading, Remark, RemarkKind,
        fields::{Field, Notes, Others},
        parameters,
    },
    trust::{self, Use},
    yaml::{self, Yaml},
};

const KEYS: [&str; 5] = ["name", "description", "inputs", "steps", "output"];
const STEP_KEYS: [&str; 12] = [
    "name",
    "skill",
    "parameters",
    "ask",
    "options",
    "multiple",
    "agent",
    "answer",
    "if",
    "for_each",
    "on_failure",
    "retries",
];

impl Workflow {
    /// Reads a YAML file of at most 1 MiB, which is guarded from then on.
    pub async fn load(path: impl Into<PathBuf>) -> Result<Self> {
        let path = path.into();
        crate::background::unblock(move || {
            trust::note(&path, Use::Code);
            Self::read(&path).into_result()
        })
        .await
    }

    /// As [`load`](Self::load), with every remark on the file. This blocks.
    pub fn read(path: &Path) -> Reading<Self> {
        match yaml::read_text(path) {
            Ok(text) => parse(path, &text),
            Err(error) => Reading::new(path.into(), None, vec![Remark::unreadable(&error)]),
        }
    }
}

impl FromStr for Workflow {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        parse(Path::new("the workflow"), text.trim_start_matches('\u{feff}')).into_result()
    }
}

fn parse(path: &Path, text: &str) -> Reading<Workflow> {
    let yaml = match Yaml::parse(text, 1) {
        Ok(yaml) => yaml,
        Err(bad) => {
            let fix = "Correct the YAML. Indent with spaces, and quote any text that holds `: ` \
                       or starts with `{{`.";
            return Reading::new(
                path.into(),
                None,
                vec![Remark::new(RemarkKind::Invalid, bad.line, bad.message, fix)],
            );
        }
    };
    let mut notes = Notes { yaml: &yaml, remarks: Vec::new() };
    let root = Field::root(&yaml);
    let keys = notes.keys(&root, &KEYS, Others::Note(&["author", "version"]));
    let mut text = |key| keys.get(key).map(|field| notes.text(field));
    let name = text("name")
        .unwrap_or_else(|| path.file_stem().unwrap_or_default().to_string_lossy().into());
    let mut workflow = Workflow::new(name, text("description").unwrap_or_default());
    workflow.inputs = parameters::schema(&mut notes, keys.get("inputs"), &mut Default::default());
    workflow.output = keys.get("output").map(|field| field.value.clone());
    match keys.get("steps").filter(|steps| steps.value.get(0).is_some()) {
        Some(steps) => {
            workflow.steps = steps.children().iter().map(|(_, one)| step(&mut notes, one)).collect()
        }
        None => notes.add(
            RemarkKind::Invalid,
            &root,
            "there is no list of `steps`",
            "Add `steps:`, and then `- name: …`.",
        ),
    }
    let mut remarks = notes.remarks;
    // In a workflow, a key that is ignored may be a condition that is not applied.
    let ignored = remarks.iter_mut().filter(|remark| remark.kind == RemarkKind::UnknownKey);
    ignored.for_each(|remark| {
        remark.kind = RemarkKind::Invalid;
        remark.message = remark.message.replace("is ignored", "is not known");
    });
    workflow.source = Some(Arc::new((path.into(), yaml)));
    Reading::new(path.into(), Some(workflow), remarks)
}

fn step(notes: &mut Notes<'_>, field: &Field<'_>) -> Step {
    let keys = notes.keys(field, &STEP_KEYS, Others::Note(&["description"]));
    let value = |key| keys.get(key).map(|field| field.value.clone());
    let kinds: Vec<_> =
        ["skill", "ask", "agent"].into_iter().filter(|key| keys.contains_key(key)).collect();
    let (skill, parameters, own) = match kinds[..] {
        ["skill"] => (
            notes.text(&keys["skill"]),
            value("parameters").unwrap_or(json!({})),
            &["parameters"][..],
        ),
        ["ask"] => {
            let multiple = keys.get("multiple").is_some_and(|field| notes.flag(field));
            let question = json!({
                "question": value("ask"),
                "options": value("options"),
                "multiple": multiple,
            });
            (ASK.into(), question, &["options", "multiple"][..])
        }
        ["agent"] => (
            AGENT.into(),
            json!({"prompt": value("agent"), "answer": value("answer")}),
            &["answer"][..],
        ),
        _ => {
            notes.add(
                RemarkKind::Invalid,
                field,
                "a step needs exactly one of `skill`, `ask` and `agent`",
                "Add or remove one.",
            );
            (ASK.into(), json!({"question": "?"}), &STEP_KEYS[..])
        }
    };
    for key in
        ["parameters", "options", "multiple", "answer"].into_iter().filter(|key| !own.contains(key))
    {
        if let Some(stray) = keys.get(key) {
            notes.add(
                RemarkKind::Invalid,
                stray,
                format!("this kind of step takes no `{key}`"),
                "Remove it.",
            );
        }
    }
    let name = keys.get("name").map(|field| notes.text(field)).unwrap_or_default();
    let mut step = Step {
        condition: value("if"),
        items: value("for_each"),
        ..Step::skill(name, skill, parameters)
    };
    if let Some(field) = keys.get("on_failure") {
        let word = Value::from(notes.text(field).trim().to_lowercase().replace(['-', ' '], "_"));
        step.on_failure = serde_json::from_value(word).unwrap_or_else(|_| {
            notes.invalid(
                field,
                "fail, continue, retry, ask_user or save_draft",
                "on_failure: retry",
            );
            OnFailure::Fail
        });
    }
    if let Some(field) = keys.get("retries") {
        step.retries =
            notes.text(field).parse().ok().filter(|retries| *retries <= 100).unwrap_or_else(|| {
                notes.invalid(field, "a number up to 100", "retries: 3");
                0
            });
    }
    step
}
