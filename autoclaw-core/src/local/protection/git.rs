//! The files through which Git can be made to run a program.

use std::{
    borrow::Cow,
    fs,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::Regex;

use super::{Kind, names};

/// The parts of a repository that name programs, or that say where those parts are.
pub(super) const PARTS: [&str; 4] = ["commondir", "config", "config.worktree", "hooks"];
/// Settings whose value is a command line.
const COMMANDS: [&str; 13] = [
    "clean",
    "command",
    "driver",
    "editor",
    "external",
    "fsmonitor",
    "helper",
    "pager",
    "process",
    "program",
    "smudge",
    "sshcommand",
    "textconv",
];
/// Settings that `git init` and a first commit need, none of which runs anything.
const INERT: [&str; 12] = [
    "autocrlf",
    "bare",
    "defaultbranch",
    "email",
    "filemode",
    "gpgsign",
    "ignorecase",
    "logallrefupdates",
    "name",
    "objectformat",
    "repositoryformatversion",
    "symlinks",
];

/// Those that `git clone` adds.
const OF_A_CLONE: [&str; 4] = ["fetch", "merge", "remote", "url"];

/// A password in a URL, or a line that holds one, as the checkout of a CI job leaves.
static CREDENTIAL: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"(?im)(?<scheme>https?://)[^/\s]+@|^\s*(extraheader|\w*pass(word)?|\w*token)\s*=.*")
        .ok()
});

/// The settings at `path` with their credentials left out, if it is a repository's and holds any.
pub(super) fn without_credentials(path: &Path) -> Option<String> {
    if !names::lower(path).starts_with("config") || !path.iter().any(|part| part == ".git") {
        return None;
    }
    let text = String::from_utf8_lossy_owned(names::start_of(path));
    match CREDENTIAL.as_ref()?.replace_all(&text, "$scheme") {
        Cow::Borrowed(_) => None,
        Cow::Owned(cleaned) => Some(cleaned),
    }
}

/// Whether the entry at `path`, called `name`, is a part of a repository that has to be guarded.
pub(super) fn is_guarded(path: &Path, name: &str, is_folder: bool) -> bool {
    match name {
        // As a file or a link, it says where the repository is.
        ".git" => !is_folder,
        // Git takes any folder with a HEAD for a repository, so making one activates the others.
        "head" => {
            let is_there = |part: &&str| path.with_file_name(part).symlink_metadata().is_ok();
            path.symlink_metadata().is_err() && PARTS.iter().any(is_there)
        }
        _ => {
            PARTS.contains(&name)
                && (name == "hooks" || !is_folder)
                && path.parent().is_some_and(is_repository)
        }
    }
}

fn is_repository(folder: &Path) -> bool {
    names::lower(folder) == ".git" || folder.join("HEAD").symlink_metadata().is_ok()
}

/// Whether a new part of a repository is no more than what `git init` or `git clone` makes.
pub(super) fn is_harmless(path: &Path, kind: &Kind) -> bool {
    match (&*names::lower(path), kind) {
        ("hooks", Kind::Folder) => fs::read_dir(path).is_ok_and(|mut hooks| {
            hooks.all(|hook| hook.is_ok_and(|hook| names::lower(&hook.path()).ends_with(".sample")))
        }),
        ("config", Kind::File) => {
            let text = names::start_of(path);
            let is_whole = path.metadata().is_ok_and(|file| file.len() == text.len() as u64);
            is_whole && String::from_utf8_lossy(&text).split(['\n', '\r']).all(is_inert)
        }
        _ => false,
    }
}

fn is_inert(line: &str) -> bool {
    let is_named = |section: &str| {
        let name = line.strip_circumfix(section, "\"]");
        name.is_some_and(|name| !name.contains(['"', '\\']))
    };
    let is_of_a_clone = |key: &str, value: &str| {
        // With two colons, a URL names a helper to run.
        OF_A_CLONE.contains(&key) && !value.contains("::") && !value.contains(['\\', '"'])
    };
    ["", "[core]", "[user]", "[init]", "[commit]", "[extensions]"].contains(&line.trim())
        || is_named("[remote \"")
        || is_named("[branch \"")
        || setting(line)
            .is_some_and(|(key, value)| INERT.contains(&&*key) || is_of_a_clone(&key, value))
}

/// The files that the settings in `config` include or run, and its folder of hooks.
pub(super) fn named_by(config: &Path) -> Vec<PathBuf> {
    let repository = config.parent().unwrap_or(config);
    let work_tree = repository.parent().unwrap_or(repository);
    let mut named = Vec::new();
    for (key, value) in
        String::from_utf8_lossy(&names::start_of(config)).lines().filter_map(setting)
    {
        match &*key {
            "hookspath" => named.push(work_tree.join(value)),
            "path" => named.push(repository.join(value)),
            key if COMMANDS.contains(&key) => {
                let words = value
                    .split_whitespace()
                    .map(|word| work_tree.join(word.trim_matches(['!', '"', '\''])));
                named.extend(words.filter(|file| file.is_file()));
            }
            _ => {}
        }
    }
    named
}

fn setting(line: &str) -> Option<(String, &str)> {
    let (key, value) = line.split_once('=')?;
    Some((key.trim().to_ascii_lowercase(), value.trim().trim_matches('"')))
}
