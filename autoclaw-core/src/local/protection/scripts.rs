//! Finds the scripts that a script runs, as far as its text names them.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    path::{Path, PathBuf},
};

use super::names;

const ENDINGS: [&str; 13] =
    ["bash", "cjs", "jar", "js", "lua", "mjs", "php", "pl", "py", "rb", "sh", "ts", "zsh"];
const SHELL_ENDINGS: [&str; 3] = ["bash", "sh", "zsh"];
const JAVASCRIPT_ENDINGS: [&str; 4] = ["cjs", "js", "mjs", "ts"];
/// Lists of the commands that Git's hooks run.
const HOOK_LISTS: [&str; 3] = [".lefthook.yml", ".pre-commit-config.yaml", "lefthook.yml"];

fn ends_in(file: &Path, endings: &[&str]) -> bool {
    file.extension().and_then(OsStr::to_str).is_some_and(|ending| endings.contains(&ending))
}

/// A file that does not exist may still be meant as one, if a model were to make it.
pub(crate) fn is_script(file: &Path) -> bool {
    ends_in(file, &ENDINGS)
        || file.extension().is_none() && names::start_of(file).starts_with(b"#!")
}

pub(crate) fn is_javascript(file: &Path) -> bool {
    ends_in(file, &JAVASCRIPT_ENDINGS)
}

/// The words of a shell's command line. Of `$HERE/check.sh` that leaves `check.sh`.
pub(crate) fn words(line: &str) -> impl Iterator<Item = &str> {
    let is_break = |c: char| c.is_whitespace() || "\"'`;&|<>(){}[]=,".contains(c);
    line.split(is_break).filter_map(|word| match word.strip_prefix('$') {
        Some(variable) => Some(variable.split_once('/')?.1),
        None => Some(word).filter(|word| !word.is_empty()),
    })
}

/// The words of `file`, if it holds shell commands.
pub(crate) fn commands_in(file: &Path) -> Vec<String> {
    let name = names::lower(file);
    let is_list = HOOK_LISTS.contains(&&*name);
    let may_be_run = || {
        name.starts_with('.') || file.with_file_name("").ends_with(".husky") || is_executable(file)
    };
    if !(is_list || ends_in(file, &SHELL_ENDINGS) || file.extension().is_none() && may_be_run()) {
        return Vec::new();
    }
    let Ok(text) = String::from_utf8(names::start_of(file)) else { return Vec::new() };
    let first_line = text.lines().next().unwrap_or_default();
    if first_line.starts_with("#!") && !first_line.contains("sh") {
        return Vec::new();
    }
    let is_command = |line: &&str| {
        !line.trim_start().starts_with('#')
            && (!is_list || line.contains("entry:") || line.contains("run:"))
    };
    text.lines().filter(is_command).flat_map(words).map(String::from).collect()
}

fn is_executable(file: &Path) -> bool {
    #[cfg(unix)]
    return file
        .metadata()
        .is_ok_and(|file| std::os::unix::fs::MetadataExt::mode(&file) & 0o111 != 0);
    #[cfg(not(unix))]
    file.is_file()
}

/// The scripts that `file` runs or imports by a path. A command may start in any of `folders`.
pub(crate) fn named_by(file: &Path, folders: &[&Path]) -> Vec<PathBuf> {
    let mut named = Vec::new();
    for word in BTreeSet::from_iter(commands_in(file)) {
        // After `$(dirname "$0")`, a path starts with a slash and is still relative.
        let forms = [&*word, word.trim_start_matches('/')];
        named.extend(folders.iter().flat_map(|folder| forms.map(|form| folder.join(form))));
    }
    if is_javascript(file) {
        let text = String::from_utf8_lossy_owned(names::start_of(file));
        for module in words(&text).filter(|word| word.starts_with("./") || word.starts_with("../"))
        {
            let forms = ["", ".js", ".ts", "/index.js", "/index.ts"];
            named.extend(forms.map(|ending| file.with_file_name(format!("{module}{ending}"))));
        }
    }
    named.dedup();
    named.retain(|path| path.is_file() && is_script(path));
    named
}
