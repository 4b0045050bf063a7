//! The files that are known by their names. Every name here is in lower case.

use std::{fs::File, io::Read, path::Path};

use super::mask;
use crate::trust::Class;

/// What is added to the name of a file that is set aside, before a random number.
pub(super) const SET_ASIDE: &str = ".set-aside-";

/// Credentials, and settings that hold them.
pub(super) const HIDDEN: &[&str] = &[
    ".aws",
    ".azure",
    ".boto",
    ".dev.vars",
    ".flaskenv",
    ".git-credentials",
    ".gnupg",
    ".htpasswd",
    ".kube",
    ".my.cnf",
    ".netrc",
    ".password-store",
    ".pgpass",
    ".pypirc",
    ".s3cfg",
    ".ssh",
    ".vault-token",
    "_netrc",
    "credentials.json",
    "credentials.toml",
    "kubeconfig",
    "secrets.json",
    "secrets.toml",
    "secrets.yaml",
    "secrets.yml",
];
/// What shells, editors, other agents and the hooks of Git run or obey without being asked.
pub(super) const GUARDED: &[&str] = &[
    ".bash_aliases",
    ".bash_login",
    ".bash_logout",
    ".bash_profile",
    ".bashrc",
    ".claude",
    ".codex",
    ".cursor",
    ".devcontainer",
    ".dir-locals.el",
    ".direnv",
    ".emacs",
    ".envrc",
    ".exrc",
    ".gdbinit",
    ".gemini",
    ".gitconfig",
    ".githooks",
    ".helix",
    ".husky",
    ".idea",
    ".lefthook.yml",
    ".mcp.json",
    ".mise.toml",
    ".npmrc",
    ".nvim.lua",
    ".nvimrc",
    ".pre-commit-config.yaml",
    ".profile",
    ".rprofile",
    ".tool-versions",
    ".vimrc",
    ".vscode",
    ".yarnrc.yml",
    ".zed",
    ".zlogin",
    ".zlogout",
    ".zprofile",
    ".zshenv",
    ".zshrc",
    "lefthook.yml",
    "mise.local.toml",
    "mise.toml",
    "rust-toolchain",
    "rust-toolchain.toml",
];
/// Names that count only inside a certain folder.
const INSIDE: &[(&str, &[&str], Class)] = &[
    (".cargo", &["credentials"], Class::Hidden),
    (".cargo", &["bin", "config", "config.toml", "env"], Class::Guarded),
    (".config", &["gcloud", "gh", "rclone"], Class::Hidden),
    (".config", &["autostart", "fish", "git", "mise", "nvim", "systemd"], Class::Guarded),
    (".docker", &["config.json"], Class::Hidden),
    (".local", &["bin", "lib"], Class::Guarded),
];
pub(super) const SKILL_FILES: &[&str] = &["skill.md", "skill.yaml", "skill.yml"];

/// They hold other people's packages, whose test keys and editor settings are nobody's concern.
const PACKAGES: [&str; 2] = ["node_modules", "site-packages"];
const SAMPLES: [&str; 6] = ["defaults", "dist", "example", "sample", "schema", "template"];
const KEY_ENDINGS: [&str; 9] =
    [".jks", ".kdbx", ".key", ".keystore", ".p12", ".pfx", ".ppk", ".tfstate", ".tfstate.backup"];
const KEY_STARTS: [&str; 4] = ["id_dsa", "id_ecdsa", "id_ed25519", "id_rsa"];
pub(super) const SNIFFED_BYTES: u64 = 64 << 10;

/// The class that the file at `path` has by its `name`, and by that of the `folder` that holds it.
pub(super) fn class(path: &Path, folder: &str, name: &str, is_folder: bool) -> Class {
    // What was hidden stays hidden once it is set aside.
    let original = name.split(SET_ASIDE).next().unwrap_or(name);
    let holds_a_token = || {
        let marks: [&[u8]; 3] = [b"_auth", b"_password", b"npmAuth"];
        [".npmrc", ".yarnrc.yml"].contains(&name) && marks.iter().any(|mark| holds(path, mark))
    };
    let is_key = !is_folder && is_key(path, name);
    if is_key
        || HIDDEN.contains(&original)
        || is_dotenv(path, original, is_folder)
        || holds_a_token()
    {
        // Otherwise code could not remove a folder that it has copied.
        let is_inert = is_key || original != name;
        return if is_inert && mask::is_copy(path) { Class::Ordinary } else { Class::Hidden };
    }
    if GUARDED.contains(&name) {
        return Class::Guarded;
    }
    let is_listed =
        |(outer, names, _): &&(&str, &[&str], Class)| *outer == folder && names.contains(&name);
    INSIDE.iter().find(is_listed).map_or(Class::Ordinary, |(.., class)| *class)
}

/// Whether the file at `path` is hidden by its name alone.
pub(crate) fn is_secret(path: &Path) -> bool {
    class(path, "", &lower(path), false) == Class::Hidden
}

/// The last part of `path`, as the tables have it. Some file systems ignore letter case.
pub(super) fn lower(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

pub(super) fn holds_packages(name: &str) -> bool {
    PACKAGES.contains(&name)
}

/// Whether a folder of this name can hold protected files, so that a link can stand in for it.
pub(super) fn holds_protected(name: &str) -> bool {
    INSIDE.iter().any(|(outer, ..)| *outer == name)
}

fn is_dotenv(path: &Path, name: &str, is_folder: bool) -> bool {
    let is_kin = match name.strip_prefix(".env") {
        Some(rest) if rest.is_empty() || rest.starts_with(['.', '-', '_', '~']) => true,
        Some(rest) if rest.starts_with("rc.") => true,
        _ => name.ends_with(".env") && !is_folder,
    };
    let is_sample = || {
        name.ends_with(".d.ts") || name.split(['.', '-', '_']).any(|part| SAMPLES.contains(&part))
    };
    // It is also a usual name for a Python environment.
    is_kin && !is_sample() && !(is_folder && path.join("pyvenv.cfg").exists())
}

/// Whether it is a private key or a file of such secrets, which nothing runs.
pub(super) fn is_key(path: &Path, name: &str) -> bool {
    let ending =
        name.rsplit_once('.').filter(|(stem, _)| !stem.is_empty()).map(|(_, ending)| ending);
    let hints = |words: &[&str]| words.iter().any(|word| name.contains(word));
    let may_be_one = match ending {
        Some("pem" | "p8" | "asc") => true,
        Some("json" | "txt") => hints(&["account", "adminsdk", "cred", "key", "secret"]),
        None => hints(&["key", "id_", "rsa", "ed25519"]),
        Some(_) => false,
    };
    KEY_ENDINGS.iter().any(|ending| name.ends_with(ending))
        || ending.is_none() && KEY_STARTS.iter().any(|start| name.starts_with(start))
        || name.starts_with("client_secret") && ending == Some("json")
        || may_be_one
            && (holds(path, b"PRIVATE KEY-----") || holds(path, b"PRIVATE KEY BLOCK-----"))
}

/// The start of the regular file at `path`, or nothing.
pub(super) fn start_of(path: &Path) -> Vec<u8> {
    let mut start = Vec::new();
    if let Ok(file) = open_regular(path) {
        let _unreadable = file.take(SNIFFED_BYTES).read_to_end(&mut start);
    }
    start
}

fn open_regular(path: &Path) -> std::io::Result<File> {
    if !path.metadata()?.is_file() {
        return Err(std::io::ErrorKind::InvalidInput.into());
    }
    let mut options = File::options();
    // Running code can put a pipe in its place, and opening that would wait for ever.
    #[cfg(target_os = "linux")]
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NONBLOCK);
    options.read(true).open(path)
}

fn holds(path: &Path, bytes: &[u8]) -> bool {
    memchr::memmem::find(&start_of(path), bytes).is_some()
}
