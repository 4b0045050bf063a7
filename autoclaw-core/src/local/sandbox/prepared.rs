//! What both of our sandboxes do before they start a program.

use std::{
    env,
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
};

use super::Confinement;
use crate::{
    background::unblock,
    error::{Code, Error, Result},
    local::{Process, Scratch, process::Located, protection},
};

/// Where programs, libraries and their harmless settings are. The rest of `/etc` can hold secrets.
const SYSTEM: [&str; 17] = [
    "/bin",
    "/etc/alternatives",
    "/etc/fonts",
    "/etc/group",
    "/etc/ld.so.cache",
    "/etc/localtime",
    "/etc/mime.types",
    "/etc/passwd",
    "/etc/python3",
    "/etc/ssl/certs",
    "/etc/ssl/openssl.cnf",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    "/sbin",
    "/usr",
];

/// The shell sets the limits of each process, and never reads the command line that follows them.
const LIMITS: &str = r#"ulimit -c 0 && ulimit -d "$1" && ulimit -f "$2" && shift 2 && exec "$@""#;
/// 1 GiB, in the 512-byte blocks that `ulimit` counts.
const MAX_FILE_BLOCKS: u64 = 2 << 20;

const LET_IN: &str = "A sandbox has only the system's programs. Let in another folder with \
                      `Confinement::readable`, or `--readable`.";

/// A program that is ready for a sandbox on this machine.
pub(super) struct Prepared {
    pub(super) process: Process,
    /// Each with whether it can be written, outer ones first.
    pub(super) paths: Vec<(PathBuf, bool)>,
    pub(super) home: Scratch,
}

impl Prepared {
    /// Gives `process` its limits, a home of its own, and a `PATH` of what it can reach.
    pub(super) async fn new(process: Process, confinement: &Confinement) -> Result<Self> {
        let own: Vec<_> =
            confinement.folders().map(|(path, writable)| (path.into(), writable)).collect();
        let git_settings = protection::settings_for_home(confinement.surveys()).await;
        let (home, paths) = unblock(move || {
            let home = home_with(&git_settings)?;
            let system = SYSTEM.map(|path| (PathBuf::from(path), false));
            let mut paths = Vec::new();
            for (path, writable) in
                system.into_iter().chain(own).chain([(home.path().into(), true)])
            {
                if path.exists() {
                    paths.push((std::path::absolute(path)?, writable));
                }
            }
            paths.sort();
            Ok((home, paths))
        })
        .await?;

        let reached = |path: &Path| paths.iter().any(|(outer, _)| path.starts_with(outer));
        let path = process.0.variables.get(OsStr::new("PATH")).cloned().unwrap_or_default();
        let path = env::split_paths(&path).chain(["/usr/bin", "/bin"].map(PathBuf::from));
        let path = env::join_paths(path.filter(|folder| reached(folder))).map_err(Error::failed)?;
        let mut process =
            process.env("PATH", path).env("HOME", home.path()).env("TMPDIR", home.path());
        process.0.allowance = Some(confinement.allowance);
        let Located { program, folder, .. } = process.locate().await.map_err(|error| {
            if error.code() == Code::MissingRequirement { error.with_hint(LET_IN) } else { error }
        })?;
        if !reached(&program) {
            let message = format!("{} is outside what the sandbox can read", program.display());
            return Err(Error::new(Code::MissingRequirement, message).with_hint(LET_IN));
        }
        process.0.program = program.into();
        process.0.folder = folder;
        let limits =
            [confinement.memory_limit() / 1024, MAX_FILE_BLOCKS].map(|limit| limit.to_string());
        let process = process.through("/bin/sh", ["-c", LIMITS, "sh", &limits[0], &limits[1]]);
        Ok(Self { process, paths, home })
    }
}

fn home_with(git_settings: &[(&str, String)]) -> Result<Scratch> {
    let home = Scratch::new()?;
    let folder = home.path().join(".config/git");
    for (name, text) in git_settings {
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(name), text)?;
    }
    Ok(home)
}
