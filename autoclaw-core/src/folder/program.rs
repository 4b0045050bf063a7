//! Runs a manifest's program as a skill.

use std::{
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use cap_std::{ambient_authority, fs::Dir};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Manifest, Program, parameters::fill_defaults};
use crate::{
    error::{Code, Error, Result},
    local::{Cell, Confinement, Exit, Finished, Process, Scratch},
    message::{Output, json, parse_json, text},
    skill::{Context, DynSkill, Effect},
    state::{ExposeSecret, Values},
    trust::{self, Class},
};

const RUNNER: &str = include_str!("runner.py");
/// The files through which a call talks to its program.
const STATE: &str = "state.json";
const CONTEXT: &str = "context.json";
const TENANT_STATE: &str = "tenant_state.json";
const OUTCOME: &str = "outcome.json";
const EXPOSURE: &str = "exposure.json";
const MAX_OUTPUT_BYTES: usize = 64 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Result(Value),
    Error(Error),
    /// The skill returned, and this is what was wrong with its result.
    Unusable(String),
}

impl Manifest {
    /// The parameters that a Python skill is given without declaring them.
    pub const SUPPLIED: [&str; 3] = ["state", "context", "tenant_state"];

    /// The skill's Python: that of the folder's `.venv` if it has one, and otherwise `python3`.
    pub fn interpreter(&self) -> PathBuf {
        let own = self.folder.join(if cfg!(windows) {
            ".venv/Scripts/python.exe"
        } else {
            ".venv/bin/python"
        });
        // A broken link counts, so that a damaged environment is reported rather than bypassed.
        if own.symlink_metadata().is_ok() { own } else { "python3".into() }
    }

    /// The program that is started for each call.
    pub fn executable(&self) -> PathBuf {
        match &self.program {
            Program::Python => self.interpreter(),
            Program::Command(words) => words.first().map(PathBuf::from).unwrap_or_default(),
        }
    }

    /// The skill, with no check that its requirements are met. This blocks.
    pub fn into_skill(self) -> Result<DynSkill> {
        self.into_skill_in(&Cell::default())
    }

    /// `cell` is where it runs if it says `sandbox: true`.
    pub(super) fn into_skill_in(self, cell: &Cell) -> Result<DynSkill> {
        // The call's own deadline ends the process, by dropping its future.
        let mut process = Process::new(self.executable(), &self.folder).timeout(Duration::MAX);
        if let Program::Command(words) = &self.program {
            process = process.args(words.iter().skip(1));
        }
        for name in &self.plain_env {
            process = std::env::var_os(name)
                .into_iter()
                .fold(process, |process, value| process.env(name, value));
        }
        let (cell, process) = if self.sandboxed {
            (self.widen(cell.clone()), process)
        } else {
            (Cell::open(), process.guarding_its_code())
        };
        let definition = self.definition.clone();
        let schema = self.schema.clone();
        let runner = Arc::new(Runner { manifest: self, process, cell });
        let shared = runner.clone();
        let skill = DynSkill::new(definition, schema, move |arguments, cx| {
            let runner = shared.clone();
            async move { runner.call(arguments, &cx).await }
        })?;
        Ok(if runner.manifest.sandboxed { runner.cell.asking_first(skill) } else { skill })
    }

    /// `cell`, widened to read the skill's folder and the Python that its `.venv` was made from.
    fn widen(&self, cell: Cell) -> Cell {
        let python = Some(self.interpreter())
            .filter(|python| python.is_absolute() && self.program == Program::Python)
            .and_then(|python| python.canonicalize().ok());
        let prefix = python.as_deref().and_then(Path::parent).and_then(Path::parent);
        let python = prefix.into_iter().flat_map(|prefix| [prefix.join("bin"), prefix.join("lib")]);
        let folders = python.chain([self.folder.clone()]);
        Cell { confinement: folders.fold(cell.confinement, Confinement::at_least_readable), ..cell }
    }
}

/// What every call to one skill starts from.
struct Runner {
    manifest: Manifest,
    process: Process,
    cell: Cell,
}

impl Runner {
    /// Skills run on their own threads, so the small reads and writes here may block.
    async fn call(&self, mut arguments: Value, cx: &Context) -> Result<Output> {
        fill_defaults(&self.manifest.schema, &mut arguments);
        let scratch = Scratch::new()?;
        // It is opened first, since a sandboxed program can leave links there to what it cannot read.
        let files = Dir::open_ambient_dir(scratch.path(), ambient_authority())?;
        let before = cx.state().all();
        files.write(STATE, serde_json::to_vec(&before)?)?;
        files.write(CONTEXT, scrubbed_context(cx)?.to_string())?;

        let mut process = self.process.clone().env("AUTOCLAW_STATE", scratch.path().join(STATE));
        process = process.env("AUTOCLAW_CONTEXT", scratch.path().join(CONTEXT));
        if !self.manifest.tenant_state.is_empty() {
            files.write(TENANT_STATE, serde_json::to_vec(&self.tenant_values(cx).await?)?)?;
            process = process.env("AUTOCLAW_TENANT_STATE", scratch.path().join(TENANT_STATE));
        }
        for name in &self.manifest.definition.env {
            process = process.env(name, cx.secret(name)?.expose_secret());
        }
        process = process.stdin(arguments.to_string() + "\n");
        let is_python = self.manifest.program == Program::Python;
        process = if is_python {
            self.with_python_runner(process, &arguments, scratch.path())?
        } else {
            process.max_output(MAX_OUTPUT_BYTES)
        };
        let mut cell = self.cell.clone();
        cell.confinement = cell.confinement.with_scratch(scratch.path());
        let mut finished = cell.run(process, cx.call.approved.as_deref()).await?;
        let set_aside = std::mem::take(&mut finished.set_aside);

        let result = if is_python { from_outcome(&files, finished) } else { from_stdout(finished) };
        let result = match result.map_err(|error| self.doubted(error)) {
            result if set_aside.is_empty() => result?,
            Ok(result) => json!({"result": result, "set_aside": set_aside}),
            Err(error) => return Err(error.with_hint(set_aside.join(" "))),
        };
        let output = Output::json(&result)?;
        save_state(&files, &before, cx).map_err(|error| {
            Error::ran_but(format_args!("its state was not saved: {}", error.message()))
        })?;
        Ok(output)
    }

    /// The part of the tenant's state that the manifest names.
    async fn tenant_values(&self, cx: &Context) -> Result<Values> {
        let state = cx.tenant_state();
        let is_named =
            |key: &String| self.manifest.tenant_state.iter().any(|it| text::fits(it, key));
        let mut values = Values::new();
        for key in state.keys().await?.into_iter().filter(is_named) {
            let value = state.get(&key).await?;
            values.extend(value.map(|value| (key, value)));
        }
        Ok(values)
    }

    fn with_python_runner(
        &self,
        process: Process,
        arguments: &Value,
        scratch: &Path,
    ) -> Result<Process> {
        let is_declared = |name: &&str| self.manifest.schema["properties"].get(name).is_some();
        // A model's argument may stand in the place of the state, and never in that of the other two.
        let is_taken =
            |name: &&str| is_declared(name) || *name == "state" && arguments.get(name).is_some();
        let supplied: Vec<_> =
            Manifest::SUPPLIED.into_iter().filter(|name| !is_taken(name)).collect();
        let exposure = if self.manifest.sandboxed { Vec::new() } else { exposure() };
        std::fs::write(scratch.join(EXPOSURE), serde_json::to_vec(&exposure)?)?;
        // The runner loads the installed packages itself, once it can tell where they are from.
        let process = process.args((!exposure.is_empty()).then_some("-S"));
        let process = process.args(["-B", "-X", "utf8", "-c", RUNNER]).arg(scratch);
        Ok(process.arg(supplied.join(",")).max_output(16 << 10))
    }

    /// Something inside a skill with side effects timed out, so they may have happened.
    fn doubted(&self, error: Error) -> Error {
        let timed_out = matches!(error.code(), Code::SkillTimeout | Code::NetworkTimeout);
        if timed_out && self.manifest.definition.effect == Effect::SideEffects {
            error.with_retryable(false)
        } else {
            error
        }
    }
}

/// A program gets only the secrets that it declares.
fn scrubbed_context(cx: &Context) -> Result<Value> {
    let mut context = cx.call.context.clone()?.as_deref().cloned().unwrap_or_default();
    json::rewrite_strings(&mut context, &|text| cx.call.secrets.scrub(text));
    Ok(context)
}

/// Some paths, each with whether a model can write what is under it. The longest that fits counts.
fn exposure() -> Vec<(String, bool)> {
    let mut paths = Vec::new();
    for area in trust::writable_areas() {
        let known =
            area.known_classes().into_iter().map(|(path, class)| (path, class == Class::Ordinary));
        paths.extend([(area.root.clone(), true)].into_iter().chain(known));
    }
    paths
        .into_iter()
        .map(|(path, is_exposed)| (path.to_string_lossy().into(), is_exposed))
        .collect()
}

fn read_text(files: &Dir, name: &str) -> Result<String> {
    let file = files.metadata(name)?;
    if !file.is_file() || file.len() > MAX_OUTPUT_BYTES as u64 {
        return Err(Error::failed("it is not a file of at most 64 MiB"));
    }
    let mut text = String::new();
    files.open(name)?.read_to_string(&mut text)?;
    Ok(text)
}

/// Commits the changes that the program has made to its file of state.
fn save_state(files: &Dir, before: &Values, cx: &Context) -> Result<()> {
    let after: Values = serde_json::from_value(json::exact(&read_text(files, STATE)?)?)?;
    for key in before.keys().chain(after.keys()).filter(|key| before.get(*key) != after.get(*key)) {
        // The program may have built on the old value, so the write counts as a read too. It may
        // also replace a value that can no longer be read.
        let _old = cx.state().get::<Value>(key);
        cx.state().set(key, &after.get(key))?;
    }
    Ok(())
}

/// A Python skill's result is in a file that the runner writes.
fn from_outcome(files: &Dir, finished: Finished) -> Result<Value> {
    let read = |text: String| Ok(serde_json::from_value(parse_json(&text)?)?);
    match read_text(files, OUTCOME).and_then(read) {
        Ok(Outcome::Result(result)) => Ok(result),
        Ok(Outcome::Error(error)) => Err(Error::new(error.code().clone(), error.message())),
        Ok(Outcome::Unusable(why)) => Err(Error::ran_but(why)),
        Err(error) if error.code() == Code::NotFound => {
            finished.success().and(Err(Error::failed("the program exited without a result")))
        }
        Err(error) => {
            Err(Error::ran_but(format_args!("its result cannot be read: {}", error.message())))
        }
    }
}

/// A command's result is its standard output, as JSON if it is that. After a failure, an error
/// object there keeps its code.
fn from_stdout(finished: Finished) -> Result<Value> {
    if finished.stdout.dropped > 0 && finished.exit == Exit::Code(0) {
        return Err(Error::ran_but("its output is over the limit of 64 MiB"));
    }
    let own = serde_json::from_str(&finished.stdout.text).ok().and_then(|outcome| match outcome {
        Outcome::Error(error) => Some(error),
        Outcome::Result(_) | Outcome::Unusable(_) => None,
    });
    let text = finished.success().map_err(|error| own.unwrap_or(error))?;
    let text = text.trim_start_matches('\u{feff}').trim_end_matches(['\n', '\r']);
    // Reading `1.10` or a long id as a number would change it.
    let exact = |json: &Value| !json.is_number() || json.to_string().as_str() == text;
    Ok(parse_json(text).ok().filter(exact).unwrap_or_else(|| text.into()))
}
