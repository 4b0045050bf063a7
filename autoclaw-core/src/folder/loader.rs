use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{Instructions, Manifest, SkillFile, catalogue, scan, scan::folder_of};
use crate::{
    error::{Code, Error, Result},
    local::{Cell, Confinement, Sandbox, guard_folder},
    provider::Vendor,
    skill::{Definition, DynSkill, RESERVED_NAMES, Skills},
    state::{SecretString, Secrets},
    trust::{self, Use},
};

/// Finds and loads the skills under some folders, which are guarded from then on.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Loader {
    paths: Vec<PathBuf>,
    secrets: Secrets,
    granted: BTreeSet<String>,
    withheld: BTreeSet<String>,
    unchecked: bool,
    cell: Cell,
}

/// What a [`Loader`] found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[must_use = "look at `problems`, or call `all`"]
pub struct Loaded {
    /// The programs, and `load_skill` if there are instructions for the model.
    pub skills: Skills,
    /// The `skill.yaml` of each program.
    pub manifests: Vec<Manifest>,
    /// Every `SKILL.md`, those that are hidden from the model too.
    pub instructions: Vec<Instructions>,
    /// Why each of the other skills was left out.
    pub problems: Vec<Error>,
}

impl Loaded {
    /// The skills if every one loaded, and otherwise the first problem.
    pub fn all(self) -> Result<Skills> {
        self.problems.into_iter().next().map_or(Ok(self.skills), Err)
    }
}

impl Loader {
    /// A loader for the skills at or under `path`.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self::default().and(path)
    }

    /// Adds another folder.
    pub fn and(mut self, path: impl Into<PathBuf>) -> Self {
        self.paths.push(path.into());
        self
    }

    /// Counts `name` as set. Give the agent the same secret.
    pub fn secret(mut self, name: impl Into<String>, value: impl Into<SecretString>) -> Self {
        self.secrets.insert(name, value);
        self
    }

    /// Lets skills that declare a provider's key, such as `OPENAI_API_KEY`, have it.
    pub fn grant(mut self, variable: impl Into<String>) -> Self {
        self.granted.insert(variable.into());
        self
    }

    /// Treats one more variable as a provider's key.
    pub fn withhold(mut self, variable: impl Into<String>) -> Self {
        self.withheld.insert(variable.into());
        self
    }

    /// Sets where the skills that say `sandbox: true` run. By default that is in the
    /// [`Automatic`](crate::local::Automatic) sandbox, with no folder to write but a temporary one.
    pub fn sandbox(self, sandbox: Arc<dyn Sandbox>, confinement: Confinement) -> Self {
        Self { cell: Cell { sandbox, confinement }, ..self }
    }

    /// Loads skills even if their programs or variables are missing, as they may be where
    /// transcripts are only replayed.
    pub fn skip_requirements(self) -> Self {
        Self { unchecked: true, ..self }
    }

    /// Loads the skills. One that is broken or lacks a requirement is reported, and the rest load.
    ///
    /// It is an error only if a folder cannot be read or holds no skill at all.
    pub async fn load(self) -> Result<Loaded> {
        crate::background::unblock(move || self.load_blocking()).await
    }

    /// As [`load`](Self::load), outside a runtime.
    pub fn load_blocking(&self) -> Result<Loaded> {
        let mut loaded = Loaded::default();
        for path in &self.paths {
            trust::note(path, Use::Library);
            trust::note(path, Use::SkillSearch);
        }
        for file in scan(&self.paths)? {
            let (SkillFile::Instructions(path) | SkillFile::Manifest(path)) = &file;
            trust::note(path, Use::Code);
            guard_folder(&folder_of(path).0);
            let added = match file {
                SkillFile::Instructions(file) => self.instructions(&file, &mut loaded),
                SkillFile::Manifest(file) => self.program(&file, &mut loaded),
            };
            loaded.problems.extend(added.err());
        }
        loaded.instructions.sort_by(|a, b| a.name.cmp(&b.name));
        loaded.skills =
            loaded.skills.with(Skills::from_iter(catalogue::skill(&loaded.instructions)?));
        Ok(loaded)
    }

    fn instructions(&self, file: &Path, loaded: &mut Loaded) -> Result<()> {
        let skill = Instructions::read(file).into_result()?;
        if !self.unchecked {
            if !skill.suits_this_system() {
                let message = format!(
                    "{}: skill `{}` is for another operating system",
                    file.display(),
                    skill.name
                );
                return Err(Error::new(Code::MissingRequirement, message));
            }
            first(skill.missing_requirements(&self.secrets), file)?;
        }
        if loaded.instructions.iter().any(|other| other.name == skill.name) {
            return Err(taken(file, &skill.name));
        }
        loaded.instructions.push(skill);
        Ok(())
    }

    fn program(&self, file: &Path, loaded: &mut Loaded) -> Result<()> {
        let manifest = Manifest::read(file).into_result()?;
        let definition = &manifest.definition;
        let name = &manifest.definition.name;
        if name == catalogue::NAME
            || RESERVED_NAMES.contains(&name.as_str())
            || loaded.skills.contains(name)
        {
            return Err(taken(file, name));
        }
        let is_key = |variable: &&String| {
            let vendors =
                Vendor::built_in().iter().any(|vendor| vendor.key_variables().contains(variable));
            (vendors || self.withheld.contains(*variable)) && !self.granted.contains(*variable)
        };
        if let Some(key) = definition.env.iter().chain(&manifest.plain_env).find(is_key) {
            return Err(Error::new(
                Code::PermissionDenied,
                format!("{}: skill `{name}` asks for the key in {key}", file.display()),
            )
            .with_hint(format!("If you trust it, use `Loader::grant` or `--grant {key}`.")));
        }
        if !self.unchecked {
            first(manifest.missing_requirements(&self.secrets), file)?;
        }
        let skill: DynSkill = manifest
            .clone()
            .into_skill_in(&self.cell)
            .map_err(|error| error.context(file.display()))?;
        Skills::from(skill.clone()).check().map_err(|error| error.context(file.display()))?;
        loaded.skills = std::mem::take(&mut loaded.skills).with(skill);
        loaded.manifests.push(manifest);
        Ok(())
    }
}

impl Manifest {
    /// An error for each program or variable that is absent, the skill's own program included.
    ///
    /// This blocks.
    pub fn missing_requirements(&self, secrets: &Secrets) -> Vec<Error> {
        let executable = self.executable();
        let own = if executable.components().count() > 1 {
            self.folder.join(executable)
        } else {
            executable
        };
        let mut missing = self.definition.missing_requirements(secrets);
        let command = Definition::new(&self.definition.name, "").requires(own.to_string_lossy());
        let absent = command.missing_requirements(secrets).into_iter();
        missing.extend(absent.map(|error| error.with_paths(["/command"])));
        let plain = Definition {
            env: self.plain_env.clone(),
            ..Definition::new(&self.definition.name, "")
        };
        let unset = plain.missing_requirements(&Secrets::default()).into_iter();
        missing.extend(unset.map(|error| error.with_hint("Set it in the environment.")));
        missing
    }
}

fn first(missing: Vec<Error>, file: &Path) -> Result<()> {
    missing.into_iter().next().map_or(Ok(()), |error| Err(error.context(file.display())))
}

fn taken(file: &Path, name: &str) -> Error {
    Error::config(format!("{}: the name `{name}` is taken", file.display()))
        .with_hint("Rename the skill.")
}
