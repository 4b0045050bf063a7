use std::{sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    background::unblock,
    error::{Code, Error, Result},
    goal::{Check, Verifier},
    local::{Automatic, Cell, Confinement, Exit, Finished, Process, Sandbox, Scratch, Workspace},
    message::text,
    skill::{Context, DynSkill, Execute, Skill},
};

/// What a program says when it meets a protected path.
const REFUSALS: [&str; 2] = ["Read-only file system", "Device or resource busy"];
const PROTECTED: &str = "Code cannot change, move or delete a hidden or guarded path, or a folder \
                         that holds one. If Git could not update such a file, it now looks \
                         modified: do not commit that. `file_write` can ask to change a guarded file.";

/// Run a script in the workspace folder, and get its output.
#[derive(Debug, Deserialize, JsonSchema, Skill)]
#[skill(__stock, timeout = "11m")]
pub struct CodeExecute {
    /// The script's language.
    language: Language,
    /// The script.
    code: String,
    /// How long it may run. The default is 60.
    #[schemars(range(min = 1, max = 600))]
    timeout_seconds: Option<u64>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Language {
    Python,
    #[serde(alias = "sh", alias = "shell")]
    Bash,
}

/// Makes the `code_execute` skill.
#[derive(Clone, Debug)]
#[must_use]
pub struct CodeRunner {
    workspace: Workspace,
    cell: Cell,
}

impl CodeRunner {
    /// Runs code in the [`Automatic`] sandbox, where it can write only `workspace`.
    pub fn new(workspace: &Workspace) -> Self {
        let cell = Cell { sandbox: Arc::new(Automatic), confinement: workspace.into() };
        Self { workspace: workspace.clone(), cell }
    }

    /// Replaces the sandbox. With one that does not confine, a person approves each call.
    pub fn sandbox(self, sandbox: Arc<dyn Sandbox>) -> Self {
        Self { cell: Cell { sandbox, ..self.cell }, ..self }
    }

    /// Changes what the code may reach, or its limits.
    pub fn confinement(self, change: impl FnOnce(Confinement) -> Confinement) -> Self {
        Self { cell: Cell { confinement: change(self.cell.confinement), ..self.cell }, ..self }
    }

    /// Makes the `code_execute` skill, for an agent to be given.
    pub fn skill(self) -> Result<DynSkill> {
        Ok(self.guard(DynSkill::of_with::<CodeExecute, _>(self.clone())?))
    }

    /// A goal's check that runs `command` in this runner's sandbox, and passes if it exits with
    /// status 0.
    pub fn check(&self, command: Process) -> impl Verifier + use<> {
        Check { cell: self.cell.clone(), command }
    }

    /// Gives a skill that runs code the rules that this sandbox calls for.
    pub(super) fn guard(&self, skill: DynSkill) -> DynSkill {
        let described = self.cell.asking_first(skill).with_definition(|skill| {
            if self.cell.sandbox.confines() {
                skill.description += " It has no network, and can write only there.";
            }
        });
        // The new description is still the SDK's own.
        described.with_definition(|skill| skill.stock = true)
    }

    /// `approved` is the sandbox's concern, if a person has accepted it.
    pub(super) async fn run(
        &self,
        language: Language,
        code: String,
        approved: Option<String>,
        adjust: impl FnOnce(Process) -> Process,
    ) -> Result<Finished> {
        let folder = self.workspace.resolve(".")?;
        let (script, scratch) = unblock(|| {
            let scratch = Scratch::new()?;
            let script = scratch.path().join("script");
            std::fs::write(&script, code)?;
            Ok((script, scratch))
        })
        .await?;
        let process = match language {
            // Unbuffered, so that what it printed is not lost if it is killed.
            Language::Python => Process::new("python3", folder.path())
                .args(["-B", "-u", "-X", "utf8"])
                .env("PYTHONPATH", folder.path()),
            Language::Bash => Process::new("bash", folder.path()),
        };
        let mut cell = self.cell.clone();
        cell.confinement = cell.confinement.at_least_readable(scratch.path().into());
        cell.run(adjust(process.arg(script)), approved.as_deref()).await
    }
}

impl Execute<CodeRunner> for CodeExecute {
    type Output = Value;

    async fn execute(self, cx: &Context<CodeRunner>) -> Result<Value> {
        let seconds = self.timeout_seconds.unwrap_or(60);
        let limit = |process: Process| process.timeout(Duration::from_secs(seconds));
        let approved = cx.call.approved.clone();
        let Finished { exit, stdout, stderr, set_aside } =
            cx.deps().run(self.language, self.code, approved, limit).await?;
        let with_notes = |mut result: Value| {
            if !set_aside.is_empty() {
                result["set_aside"] = json!(set_aside);
            }
            if REFUSALS.iter().any(|words| stderr.text.contains(words)) {
                result["hint"] = PROTECTED.into();
            }
            result
        };
        let killed = |how: String| {
            let end = with_notes(json!({
                "stdout": text::ending(&stdout.text, 2000),
                "stderr": text::ending(&stderr.text, 2000),
            }));
            Err(Error::new(Code::OutcomeUnknown, format!("the script {how}, having written {end}"))
                .with_hint("Check what it has done before running it again."))
        };
        let exit_code = match exit {
            Exit::Code(code) => code,
            // As shells and bubblewrap report it.
            Exit::Signal(signal) => 128 + signal,
            Exit::TimedOut => return killed(format!("was killed after {seconds} s")),
            Exit::OverLimit(_) => return killed(exit.to_string()),
        };
        Ok(with_notes(
            json!({"exit_code": exit_code, "stdout": stdout.text, "stderr": stderr.text}),
        ))
    }
}
