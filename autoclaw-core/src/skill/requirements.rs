//! The programs and secrets that a skill declares.

use std::{
    env,
    ffi::{OsStr, OsString},
    path::PathBuf,
};

use super::Definition;
use crate::{
    error::{Code, Error},
    state::Secrets,
    trust,
};

/// The `PATH` on which skills' programs are looked for: the process's own, then `~/bin` and
/// `~/.local/bin`, which a service's short `PATH` often lacks.
///
/// It leaves out any folder that a model can write. This reads the file system.
pub fn search_path() -> OsString {
    without_exposed(&whole_search_path())
}

/// `path` without the folders that a model can write. A relative one could be any folder.
pub(crate) fn without_exposed(path: &OsStr) -> OsString {
    let is_safe = |folder: &PathBuf| folder.is_absolute() && trust::exposure(folder).is_none();
    env::join_paths(env::split_paths(path).filter(is_safe)).unwrap_or_default()
}

/// The `PATH` for a program inside a sandbox, which may use the workspace's own programs.
pub(crate) fn whole_search_path() -> OsString {
    let own = env::var_os("PATH").unwrap_or_default();
    let mut folders: Vec<_> =
        env::split_paths(&own).filter(|folder| folder.is_absolute()).collect();
    for personal in
        env::home_dir().iter().flat_map(|home| [home.join("bin"), home.join(".local/bin")])
    {
        if !folders.contains(&personal) {
            folders.push(personal);
        }
    }
    env::join_paths(folders).unwrap_or(own)
}

/// Where `program` is on the [`search_path`]. This reads the file system.
pub fn find_program(program: &str) -> Option<PathBuf> {
    let mut found = which::which_in_all(program, Some(search_path()), ".").ok()?;
    // One that is named by its path is only being looked for, and is checked when it is run.
    found.find(|path| program.contains('/') || trust::exposure(path).is_none())
}

impl Definition {
    /// An `ERROR_MISSING_REQUIREMENT` for each declared program that is not on the [`search_path`],
    /// and each declared secret that is neither in `secrets` nor in the environment.
    ///
    /// This reads the file system.
    pub fn missing_requirements(&self, secrets: &Secrets) -> Vec<Error> {
        let missing = |what: String, hint: String| {
            Error::new(Code::MissingRequirement, format!("skill `{}` needs {what}", self.name))
                .with_hint(hint)
        };
        let programs =
            self.requires.iter().filter(|name| find_program(name).is_none()).map(|name| {
                let hint = if name.contains('/') {
                    "Check that the file exists and is executable.".into()
                } else {
                    format!("Install it in a folder of PATH={}", search_path().display())
                };
                missing(format!("the program `{name}`"), hint).with_paths(["/requires"])
            });
        let is_set = |name: &str| {
            secrets.get(name).is_some() || env::var(name).is_ok_and(|value| !value.is_empty())
        };
        let variables = self.env.iter().filter(|name| !is_set(name)).map(|name| {
            let hint = "Set it in the environment, or pass it to `AgentBuilder::secret`.";
            missing(format!("the variable `{name}`"), hint.into()).with_paths(["/env"])
        });
        programs.chain(variables).collect()
    }
}
