//! Guards the code of the programs that run outside the sandbox: skills and MCP servers.
//!
//! Their users name them on purpose, and often keep them in the workspace. So they are not refused.
//! What they run and import is taken out of the model's hands instead.

use std::{
    collections::BTreeSet,
    env,
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
};

use super::{Process, process::Located, protection::scripts};
use crate::trust::{self, Trail, Use};

const SHELLS: [&str; 5] = ["bash", "dash", "env", "sh", "zsh"];
const IMPORT_PATHS: [&str; 6] =
    ["CLASSPATH", "LD_LIBRARY_PATH", "NODE_PATH", "PERL5LIB", "PYTHONPATH", "RUBYLIB"];

/// What JavaScript's and Python's launchers look for in their folder, and in each one above it.
const NODE_FILES: [&str; 4] = ["bunfig.toml", "deno.json", "node_modules", "package.json"];
const PYTHON_FILES: [&str; 4] = [".python-version", ".venv", "pyproject.toml", "uv.toml"];
const NODE_LAUNCHERS: [&str; 8] = ["bun", "bunx", "deno", "npm", "npx", "pnpm", "pnpx", "yarn"];
const PYTHON_LAUNCHERS: [&str; 6] = ["pdm", "pipenv", "pipx", "poetry", "uv", "uvx"];
/// With one of these words, they build and run the project in their folder.
const BUILDERS: [&str; 10] =
    ["cargo", "dotnet", "go", "npm", "pdm", "pipenv", "pnpm", "poetry", "uv", "yarn"];
const BUILDING: [&str; 2] = ["run", "start"];
const PROJECT_FLAGS: [&str; 5] = ["--directory", "--manifest-path", "--prefix", "--project", "-C"];

/// Guards `folder`, and whatever the links in it lead to. This blocks.
pub(crate) fn guard_folder(folder: &Path) {
    trust::note(folder, Use::Code);
    let entries = walkdir::WalkDir::new(folder).into_iter().flatten();
    for link in entries.filter(|entry| entry.path_is_symlink()) {
        trust::note(link.path(), Use::Library);
    }
}

impl Process {
    /// Guards the program, its script and what they import. This blocks.
    pub(crate) fn guarding_its_code(mut self) -> Self {
        let folder = std::path::absolute(&self.0.folder).unwrap_or_default();
        if Path::new(&self.0.program).components().count() > 1 {
            trust::note(&folder.join(&self.0.program), Use::Code);
        }
        let located =
            Located::new(&self.0.program, folder.clone(), self.0.variables.clone(), false);
        // It will not start, and say why.
        let Ok(Located { program, .. }) = located else { return self };
        guard_program(&program);

        let name = program.file_stem().unwrap_or_default().to_string_lossy();
        let arguments = self.0.arguments.iter().filter_map(|word| word.to_str());
        let mut words: Vec<String> = if SHELLS.contains(&&*name) {
            arguments.flat_map(scripts::words).map(Into::into).collect()
        } else {
            arguments.map(Into::into).collect()
        };
        let named = words.iter().map(|word| folder.join(word)).chain([program.clone()]);
        let run = all_that_is_run(named.filter(|file| scripts::is_script(file)).collect(), &folder);
        // A wrapper's commands count as the program's own.
        words.extend(run.iter().flat_map(|script| scripts::commands_in(script)));
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        guard_project(&name, &words, &folder);
        if SHELLS.contains(&&*name) || program.starts_with(&folder) {
            for launcher in words.iter() {
                guard_project(launcher, &words, &folder);
            }
        }
        for list in IMPORT_PATHS.iter().filter_map(|name| self.0.variables.get(OsStr::new(name))) {
            env::split_paths(list).for_each(|entry| trust::note(&folder.join(entry), Use::Code));
        }

        let mut import_folders: Vec<_> = run.iter().filter_map(|file| guard_script(file)).collect();
        let mut needs_safe_path = false;
        // With `-m`, Python looks in its folder before it looks at what is installed.
        if let Some(pair) = words.windows(2).find(|pair| pair[0] == "-m") {
            let module = folder.join(pair[1].split('.').next().unwrap_or_default());
            if module.is_dir() || module.with_extension("py").is_file() {
                import_folders.push(folder)
            } else {
                needs_safe_path = true
            }
        }
        for folder in import_folders {
            trust::note(&folder, Use::Library);
            match trust::exposure(&folder) {
                // It is the workspace itself, which has to stay the model's.
                Some(_) => needs_safe_path = true,
                None => trust::note(&folder, Use::Code),
            }
        }
        if needs_safe_path {
            self = self.env("PYTHONSAFEPATH", "1");
        }
        self
    }
}

/// Guards `program`, its Python environment, and the folders that are installed there as editable.
fn guard_program(program: &Path) {
    trust::note(program, Use::Code);
    let Some(prefix) = program.parent().and_then(Path::parent) else { return };
    if prefix.join("pyvenv.cfg").exists() {
        trust::note(prefix, Use::Code);
    }
    let is_python = |folder: &PathBuf| {
        folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"python"))
    };
    for packages in
        entries(&prefix.join("lib")).filter(is_python).map(|lib| lib.join("site-packages"))
    {
        for list in entries(&packages).filter(|file| file.extension() == Some(OsStr::new("pth"))) {
            let text = fs::read_to_string(list).unwrap_or_default();
            let folders = text
                .lines()
                .map(|line| packages.join(line.trim()))
                .filter(|folder| folder.is_dir());
            folders.for_each(|folder| trust::note(&folder, Use::Library));
        }
    }
}

/// Guards what the launcher called `name` reads in `folder`, or in the project that `words` name.
fn guard_project(name: &str, words: &[&str], folder: &Path) {
    let is_known =
        [&BUILDERS[..], &NODE_LAUNCHERS, &PYTHON_LAUNCHERS, &["make"]].concat().contains(&name);
    if !is_known {
        return;
    }
    let named = words.windows(2).find(|pair| PROJECT_FLAGS.contains(&pair[0]));
    let project = named.map_or_else(|| folder.into(), |pair| folder.join(pair[1]));
    let project = if project.is_file() { project.with_file_name("") } else { project };
    if name == "make"
        || BUILDERS.contains(&name) && words.iter().any(|word| BUILDING.contains(word))
    {
        trust::note(&project, Use::Code);
    }
    if NODE_LAUNCHERS.contains(&name) {
        guard_upwards(&project, &NODE_FILES);
    } else if PYTHON_LAUNCHERS.contains(&name) {
        guard_upwards(&project, &PYTHON_FILES);
    }
}

/// The scripts in `open`, and those that they name when they start in `folder`.
fn all_that_is_run(mut open: Vec<PathBuf>, folder: &Path) -> BTreeSet<PathBuf> {
    let mut run = BTreeSet::new();
    let mut read = BTreeSet::new();
    while let Some(script) = open.pop() {
        let real = Trail::of(&script).end;
        // A launcher that is installed, such as npx, can be large and is out of any model's reach.
        if !real.starts_with("/usr") && read.insert(real.clone()) {
            open.extend(scripts::named_by(&real, &[folder, real.parent().unwrap_or(folder)]));
        }
        run.insert(script);
    }
    run
}

/// Guards `script`, and returns the folder from which it imports.
fn guard_script(script: &Path) -> Option<PathBuf> {
    trust::note(script, Use::Code);
    let real = script.canonicalize().ok()?;
    let folder = real.parent()?;
    if scripts::is_javascript(&real) {
        guard_upwards(folder, &NODE_FILES);
    }
    Some(folder.into())
}

fn guard_upwards(folder: &Path, names: &[&str]) {
    for outer in folder.ancestors() {
        for name in names.iter() {
            trust::note(&outer.join(name), Use::Code);
        }
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
