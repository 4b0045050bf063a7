use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use crate::error::{Code, Error, Result};

const MAX_FOLDERS: usize = 100_000;
const SKIPPED: [&str; 7] =
    [".git", ".venv", "__pycache__", "node_modules", "site-packages", "target", "venv"];

/// A file that defines a skill.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SkillFile {
    /// A `skill.yaml`.
    Manifest(PathBuf),
    /// A `SKILL.md`.
    Instructions(PathBuf),
}

/// Every `skill.yaml` and `SKILL.md` at or under `paths`, in any letter case, in order. This blocks.
///
/// A file that is reached twice counts once. A path that holds none is an error.
pub fn scan(paths: &[impl AsRef<Path>]) -> Result<Vec<SkillFile>> {
    let mut files = Vec::new();
    let mut seen = BTreeSet::new();
    for path in paths.iter().map(AsRef::as_ref) {
        let mut found = scan_for(path, is_skill_file)?;
        if found.is_empty() {
            let message = format!("{} holds no skill.yaml or SKILL.md", path.display());
            return Err(Error::new(Code::NotFound, message));
        }
        found.retain(|file| seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())));
        files.extend(found.into_iter().map(|file| match file.extension() {
            Some(ending) if ending.eq_ignore_ascii_case("md") => SkillFile::Instructions(file),
            _ => SkillFile::Manifest(file),
        }));
    }
    Ok(files)
}

/// The files at or under `path` that are `wanted`, in order. This blocks.
///
/// It stays out of the folders of Git, of builds and of installed packages.
pub fn scan_for(path: &Path, wanted: impl Fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    let mut visited = BTreeSet::new();
    let mut open = vec![path.to_owned()];
    if !fs::metadata(path).map_err(|error| Error::from(error).context(path.display()))?.is_dir() {
        return Ok(open.into_iter().filter(|file| wanted(file)).collect());
    }
    while let Some(folder) = open.pop() {
        if visited.len() == MAX_FOLDERS {
            let message = format!("{} holds over {MAX_FOLDERS} folders", path.display());
            return Err(Error::new(Code::InvalidInput, message)
                .with_hint("Name the folder that holds the skills."));
        }
        if !visited.insert(fs::canonicalize(&folder)?) {
            continue;
        }
        let listing = fs::read_dir(&folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let mut entries = listing.map_err(|error| Error::from(error).context(folder.display()))?;
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.file_name()));
        for entry in entries {
            match entry.path() {
                file if wanted(&file) => found.push(file),
                inner if inner.is_dir() && !is_skipped(&inner) => open.push(inner),
                _ => {}
            }
        }
    }
    found.sort();
    Ok(found)
}

/// A skill may happen to have the name of such a folder.
fn is_skipped(folder: &Path) -> bool {
    SKIPPED.iter().any(|name| folder.ends_with(name))
        && !fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .any(|entry| is_skill_file(&entry.path()))
}

fn is_skill_file(path: &Path) -> bool {
    ["skill.yaml", "skill.yml", "skill.md"]
        .iter()
        .any(|name| path.file_name().is_some_and(|own| own.eq_ignore_ascii_case(name)))
}

/// The absolute folder of a skill's file, and that folder's name.
pub(super) fn folder_of(file: &Path) -> (PathBuf, String) {
    let given = file.parent().filter(|parent| !parent.is_empty()).unwrap_or(Path::new("."));
    let folder = fs::canonicalize(given).unwrap_or_else(|_| given.to_owned());
    let name =
        given.file_name().or(folder.file_name()).unwrap_or_default().to_string_lossy().into();
    (folder, name)
}
