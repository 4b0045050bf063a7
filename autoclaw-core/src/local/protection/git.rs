//! The files through which Git can be made to run a program.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use super::{Kind, Survey, names};
use crate::{local::Process, trust::Class};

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

/// Whether a new part of a repository is no more than what `git init` makes.
pub(super) fn is_harmless(path: &Path, kind: &Kind) -> bool {
    match (&*names::lower(path), kind) {
        ("hooks", Kind::Folder) => fs::read_dir(path).is_ok_and(|mut hooks| {
            hooks.all(|hook| hook.is_ok_and(|hook| names::lower(&hook.path()).ends_with(".sample")))
        }),
        ("config", Kind::File) => {
            let text = names::start_of(path);
            let is_whole = path.metadata().is_ok_and(|file| file.len() == text.len() as u64);
            let is_inert = |line: &str| {
                ["", "[core]", "[user]", "[init]", "[commit]", "[extensions]"]
                    .contains(&line.trim())
                    || setting(line).is_some_and(|(key, _)| INERT.contains(&&*key))
            };
            is_whole && String::from_utf8_lossy(&text).split(['\n', '\r']).all(is_inert)
        }
        _ => false,
    }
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

/// The files that let Git commit in a sandbox, by their paths under `.config/git`.
///
/// It has none of the user's own settings there, and sees each hidden file with other content. So
/// it is given the user's name, is told to ignore hidden files, and keeps those that are tracked as
/// they are.
pub(crate) async fn settings_for_home(surveys: &[Survey]) -> Vec<(&'static str, String)> {
    let found = || surveys.iter().flat_map(|survey| &survey.found);
    let work_trees: Vec<_> = found()
        .filter_map(|(path, _)| path.ancestors().find(|outer| outer.ends_with(".git"))?.parent())
        .collect();
    if work_trees.is_empty() {
        return Vec::new();
    }
    let (mut ignore, mut attributes) = (String::new(), String::new());
    for (path, _) in found().filter(|(_, entry)| entry.class == Class::Hidden) {
        for inside in work_trees.iter().filter_map(|tree| path.strip_prefix(tree).ok()) {
            let plain = |c: char| if c.is_whitespace() || "*[\\\"".contains(c) { '?' } else { c };
            let pattern: String = inside.to_string_lossy().chars().map(plain).collect();
            ignore += &format!("/{pattern}\n");
            attributes += &format!("/{pattern} filter=hidden\n");
        }
    }
    let config =
        format!("[filter \"hidden\"]\nclean = git show :%f\nrequired = true\n{}", identity().await);
    vec![("config", config), ("ignore", ignore), ("attributes", attributes)]
}

/// The user's name and address, as a section of settings.
async fn identity() -> &'static str {
    static IDENTITY: tokio::sync::OnceCell<String> = tokio::sync::OnceCell::const_new();
    let look_up = async || {
        let git =
            Process::new("git", "/").args(["config", "--get-regexp", r"^user\.(name|email)$"]);
        let listed = git.timeout(Duration::from_secs(5)).run().await.map(|ran| ran.stdout.text);
        let mut section = String::from("[user]\n");
        for (key, value) in
            listed.unwrap_or_default().lines().filter_map(|line| line.split_once(' '))
        {
            section += &format!(
                "{} = {}\n",
                key.trim_start_matches("user."),
                serde_json::Value::from(value)
            );
        }
        section
    };
    IDENTITY.get_or_init(look_up).await
}
