//! Golden transcripts: record a run once, and hold every later run to it.

mod compare;
mod mask;
mod outgrown;
mod player;
mod record;
mod replay;
mod sourced;
mod stage;

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
};

use autoclaw_core::{
    Code, Error, Result, Value,
    agent::AgentBuilder,
    message::{Input, ToolCall},
    session::{Event, Transcript},
};
use futures_util::FutureExt;

use self::mask::Masks;
use crate::printable;

/// The golden transcript at `path`, or every `.jsonl` file if it is a folder.
pub fn golden(path: impl Into<PathBuf>) -> Golden {
    Golden {
        path: path.into(),
        prompts: Vec::new(),
        runs: BTreeMap::new(),
        masks: Masks::default(),
        all_stubbed: false,
    }
}

/// A golden test. See the [crate's guide](crate#golden-transcripts).
#[derive(Clone, Debug)]
#[must_use = "call `replay` to run the test"]
pub struct Golden {
    path: PathBuf,
    prompts: Vec<Input>,
    /// The skills that were named to run (`true`) or to be stubbed.
    runs: BTreeMap<String, bool>,
    masks: Masks,
    all_stubbed: bool,
}

/// What a golden test does with its file.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Check,
    Update,
    Record,
}

impl Golden {
    /// Adds a turn to record. Once the file exists, its own prompts are used if none is given.
    pub fn prompt(mut self, prompt: impl Into<Input>) -> Self {
        self.prompts.push(prompt.into());
        self
    }

    /// Really runs this skill in a replay, even if it has side effects.
    pub fn run(mut self, skill: impl Into<String>) -> Self {
        self.runs.insert(skill.into(), true);
        self
    }

    /// Takes this skill's results from the recording, even if it is read-only.
    pub fn stub(mut self, skill: impl Into<String>) -> Self {
        self.runs.insert(skill.into(), false);
        self
    }

    /// Says that it is meant for no skill to run. Otherwise such a test fails, since it would pass
    /// whatever the skills did.
    pub fn all_stubbed(self) -> Self {
        Self { all_stubbed: true, ..self }
    }

    /// Ignores the part of a skill's output at a JSON Pointer, in which `*` stands for any key or
    /// index. `"*"` as the skill means every skill.
    pub fn mask(mut self, skill: &str, pointer: &str) -> Self {
        self.masks.output(skill, pointer);
        self
    }

    /// Ignores the value that is written to a key of the state.
    pub fn mask_state(mut self, key: &str) -> Self {
        self.masks.state(key);
        self
    }

    /// Ignores whatever matches a regular expression, in outputs, errors, notes and the system
    /// prompt.
    pub fn mask_text(mut self, pattern: &str) -> Self {
        self.masks.text(pattern);
        self
    }

    /// Replays the file against `agent`, and panics at the first difference. No model is reached.
    ///
    /// With `AUTOCLAW_RECORD=1` it records the file from the agent's real model instead. With
    /// `AUTOCLAW_UPDATE=1` it keeps the model's replies and rewrites everything else. With `CI` set
    /// it does neither.
    pub async fn replay(self, agent: impl Into<AgentBuilder>) -> Replayed {
        match self.try_replay(agent).await {
            Ok(replayed) => replayed,
            Err(error) => {
                let hint = error.hint().map(|hint| format!("\n\n{hint}")).unwrap_or_default();
                panic!("{}", printable(&format!("{}{hint}", error.message())))
            }
        }
    }

    /// As [`replay`](Self::replay), with an error in place of the panic. A difference has the code
    /// `ERROR_GOLDEN_MISMATCH`.
    pub async fn try_replay(self, agent: impl Into<AgentBuilder>) -> Result<Replayed> {
        self.masks.check()?;
        let (agent, mut all, mut failures) = (agent.into(), Replayed::default(), Vec::new());
        for path in self.files().await? {
            let test = Self { path, ..self.clone() };
            let outcome = match mode() {
                Mode::Record => test.record_file(agent.clone()).boxed().await,
                mode => test.replay_file(agent.clone(), mode == Mode::Update).boxed().await,
            };
            match outcome {
                Ok(transcript) => all.transcripts.push(transcript),
                Err(error) => failures.push(error),
            }
        }
        let join = |first: Error, next: Error| {
            let joined = Error::new(
                first.code().clone(),
                format!("{}\n\n{}", first.message(), next.message()),
            );
            first.hint().or(next.hint()).into_iter().fold(joined, Error::with_hint)
        };
        failures.into_iter().reduce(join).map_or(Ok(all), Err)
    }

    /// The files that this test stands for, in order of name.
    pub async fn files(&self) -> Result<Vec<PathBuf>> {
        let (mut folders, mut files) = (vec![self.path.clone()], Vec::new());
        if !tokio::fs::metadata(&self.path).await.is_ok_and(|found| found.is_dir()) {
            return Ok(folders);
        }
        while let Some(folder) = folders.pop() {
            let mut entries = tokio::fs::read_dir(folder).await?;
            while let Some(entry) = entries.next_entry().await? {
                if entry.file_type().await?.is_dir() {
                    folders.push(entry.path());
                } else if is_transcript(&entry.path()) {
                    files.push(entry.path());
                }
            }
        }
        files.sort();
        if files.is_empty() {
            return Err(Error::new(
                Code::NotFound,
                format!("{} holds no .jsonl file", self.path.display()),
            ));
        }
        Ok(files)
    }
}

fn is_transcript(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("jsonl"))
}

fn is_set(variable: &str) -> bool {
    env::var(variable)
        .is_ok_and(|value| !["", "0", "false"].contains(&value.to_lowercase().as_str()))
}

fn mode() -> Mode {
    match (is_set("CI"), is_set("AUTOCLAW_RECORD"), is_set("AUTOCLAW_UPDATE")) {
        (false, true, _) => Mode::Record,
        (false, false, true) => Mode::Update,
        _ => Mode::Check,
    }
}

/// The command that runs the present test again with `variable` set.
fn rerun(variable: &str) -> String {
    // The test harness names each thread after its test.
    match std::thread::current().name().filter(|name| *name != "main" && !name.contains('-')) {
        Some(test) => format!("{variable}=1 cargo test {test}"),
        None => format!("run it again with {variable}=1"),
    }
}

/// What happened in a replay that passed, for further assertions.
#[derive(Clone, Debug, Default)]
pub struct Replayed {
    transcripts: Vec<Transcript>,
}

impl Replayed {
    /// The events of the run. For a folder, those of each file in turn.
    pub fn events(&self) -> impl Iterator<Item = &Event> {
        self.transcripts.iter().flat_map(|transcript| &transcript.events)
    }

    /// The model's calls, in order.
    pub fn calls(&self) -> Vec<&ToolCall> {
        let replies = self
            .events()
            .filter_map(|event| if let Event::Reply(reply) = event { Some(reply) } else { None });
        replies.flat_map(|reply| reply.calls()).collect()
    }

    /// The model's last words.
    pub fn text(&self) -> String {
        let texts = self.events().filter_map(|event| {
            if let Event::Reply(reply) = event { Some(reply.text()) } else { None }
        });
        texts.last().unwrap_or_default()
    }

    /// Asserts that exactly these skills were called, in this order.
    #[track_caller]
    pub fn assert_calls(&self, skills: &[&str]) -> &Self {
        let called: Vec<_> = self.calls().iter().map(|call| call.name.as_str()).collect();
        assert_eq!(called, skills, "the calls differ");
        self
    }

    /// Asserts that these skills were called in this order, with any others between them.
    #[track_caller]
    pub fn assert_order(&self, skills: &[&str]) -> &Self {
        let called: Vec<_> = self.calls().iter().map(|call| call.name.as_str()).collect();
        let mut rest = called.iter();
        assert!(
            skills.iter().all(|skill| rest.any(|name| name == skill)),
            "expected {skills:?} in order among {called:?}"
        );
        self
    }

    /// Asserts that `skill` was called with arguments that include `fields`.
    #[track_caller]
    pub fn assert_called_with(&self, skill: &str, fields: &Value) -> &Self {
        let calls = self.calls().into_iter().filter(|call| call.name == skill);
        let sent: Vec<Value> =
            calls.map(|call| serde_json::from_str(&call.arguments).unwrap_or_default()).collect();
        assert!(
            sent.iter().any(|sent| includes(sent, fields)),
            "no call to `{skill}` has {fields}; they had {}",
            Value::from(sent.clone())
        );
        self
    }
}

fn includes(whole: &Value, part: &Value) -> bool {
    match part {
        Value::Object(fields) => {
            fields.iter().all(|(key, part)| whole.get(key).is_some_and(|v| includes(v, part)))
        }
        other => whole == other,
    }
}
