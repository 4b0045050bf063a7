use std::{collections::BTreeMap, path::PathBuf};

use autoclaw_core::{Value, message::Input};

use super::mask::Masks;

/// The golden transcript at `path`, or every `.jsonl` file if it is a folder.
pub fn golden(path: impl Into<PathBuf>) -> Golden {
    Golden {
        path: path.into(),
        prompts: Vec::new(),
        runs: BTreeMap::new(),
        masks: Masks::default(),
        all_stubbed: false,
        recomputes: false,
        context: None,
    }
}

/// A golden test. See the [crate's guide](crate#golden-transcripts).
#[derive(Clone, Debug)]
#[must_use = "call `replay` to run the test"]
pub struct Golden {
    pub(super) path: PathBuf,
    pub(super) prompts: Vec<Input>,
    /// The skills that were named to run (`true`) or to be stubbed.
    pub(super) runs: BTreeMap<String, bool>,
    pub(super) masks: Masks,
    pub(super) all_stubbed: bool,
    pub(super) recomputes: bool,
    pub(super) context: Option<Value>,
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

    /// Gives each turn this context. Once the file exists, its own are used if none is given.
    pub fn context(self, context: Value) -> Self {
        Self { context: Some(context), ..self }
    }

    /// Has the agent compact afresh, and compares that with the recording. By default the recorded
    /// compactions are applied, so that a better policy in a later release breaks no file.
    ///
    /// Use it to test a summarizer or an estimator of your own.
    pub fn recompute_compactions(self) -> Self {
        Self { recomputes: true, ..self }
    }
}
