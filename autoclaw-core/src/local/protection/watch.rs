//! Sets aside the protected paths that appear while code runs.
//!
//! A sandbox can protect only what exists. So the area is walked before and after, and now and then
//! in between.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
    sync::{Arc, Weak},
};

use parking_lot::Mutex;

use super::{
    Kind, Survey, git,
    names::{self, SET_ASIDE},
    survey::{Entry, file_id, is_too_deep},
};
use crate::{
    error::{Code, Error, Result},
    local::watchdog::Watchdog,
    message::text,
    trust::{Area, Class, STORE_ENDINGS},
};

/// Code that is still running could keep a sweep going for ever.
const MAX_ROUNDS: usize = 100;

static LIVE: Mutex<Vec<Weak<Watch>>> = Mutex::new(Vec::new());

/// For when this process is killed in the middle of a run. It goes over the area twice, since the
/// code takes a moment to die.
const AFTER_OUR_DEATH: &str = r#"
for _ in 1 2; do
    find "$@" -prune -exec sh -c 'for p; do mv -- "$p" "$p.set-aside-$$"; done' sh {} +
    sleep 0.3
done"#;

/// One area, for as long as one run of code can write it.
pub(crate) struct Watch {
    pub(crate) survey: Survey,
    /// What has been done, in words for the model.
    notes: Mutex<Vec<String>>,
    watchdog: Mutex<Option<Watchdog>>,
}

/// Sweeps every area in which code has been running. This blocks.
pub(crate) fn finish_all() {
    let live: Vec<_> = LIVE.lock().iter().filter_map(Weak::upgrade).collect();
    for watch in live.iter() {
        drop(watch.finish());
    }
}

impl Watch {
    /// This blocks.
    pub(crate) fn start(area: &Arc<Area>) -> Result<Arc<Self>> {
        let others: Vec<_> = LIVE.lock().iter().filter_map(Weak::upgrade).collect();
        // What other code has just made is no part of the area, and can be swapped at any moment.
        let others = others.iter().filter(|other| other.overlaps(area));
        others.clone().try_for_each(|other| other.sweep())?;
        let mut survey = Survey::of(area)?;
        for other in others {
            survey.found.retain(|path, entry| entry.class != Class::Guarded || !other.is_new(path));
        }

        let watchdog =
            area.is_writable.then(|| Watchdog::spawn(AFTER_OUR_DEATH, find_arguments(&survey)));
        let watchdog = Mutex::new(watchdog.transpose()?);
        let watch = Arc::new(Self { survey, notes: Mutex::default(), watchdog });
        let mut live = LIVE.lock();
        live.retain(|watch| watch.strong_count() > 0);
        live.push(Arc::downgrade(&watch));
        Ok(watch)
    }

    /// Sweeps for the last time, and says what was set aside. The code must have ended. This blocks.
    pub(crate) fn finish(&self) -> Result<Vec<String>> {
        self.sweep()?;
        self.watchdog.lock().take();
        Ok(self.notes.lock().clone())
    }

    /// A protected path that is another file now. A sandbox protects only the one that it was given.
    pub(crate) fn replaced(&self) -> Option<&Path> {
        let is_replaced = |(path, entry): &(&PathBuf, &Entry)| {
            matches!(entry.kind, Kind::File | Kind::Folder)
                && path.symlink_metadata().is_ok_and(|now| file_id(&now) != entry.id)
        };
        self.survey.found.iter().find(is_replaced).map(|(path, _)| &**path)
    }

    /// Sets aside what is new, and puts back the links that have changed. This blocks.
    pub(crate) fn sweep(&self) -> Result<()> {
        if !self.survey.is_writable() {
            return Ok(());
        }
        let mut notes = self.notes.lock();
        // Under its new name, a folder can show protected paths that the old one covered.
        for _ in 0..MAX_ROUNDS {
            let noted = notes.len();
            self.sweep_once(&mut notes)?;
            if notes.len() == noted {
                return Ok(());
            }
        }
        Err(Error::new(
            Code::PermissionDenied,
            "the code made more protected paths than could be set aside",
        ))
    }

    fn sweep_once(&self, notes: &mut Vec<String>) -> Result<()> {
        let mut failure = None;
        for (path, entry) in self.found_now()? {
            let Some(culprit) = self.culprit(&path, &entry) else { continue };
            // What lies too deep to be looked into comes up to where it can be.
            let place = if entry.kind == Kind::Opaque {
                Some(self.survey.root())
            } else {
                culprit.parent()
            };
            match set_aside(&culprit, place.unwrap_or(&culprit)) {
                Ok(new) => notes.push(format!(
                    "Code may not make {}, so it has been renamed to {}.",
                    self.shown(&culprit),
                    self.shown(&new)
                )),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => failure = Some(Error::from(error).context(culprit.display())),
            }
        }
        for (path, entry) in &self.survey.found {
            let Kind::Link(target) = &entry.kind else { continue };
            if fs::read_link(path).ok().as_ref() != Some(target) {
                match put_back(path, target) {
                    Ok(()) => notes.push(format!(
                        "The link {} is protected, and has been put back.",
                        self.shown(path)
                    )),
                    Err(error) => failure = Some(Error::from(error).context(path.display())),
                }
            }
        }
        failure
            .map_or(Ok(()), |error| Err(error.context("a protected path could not be set aside")))
    }

    /// The protected paths as they are now. A folder that code has locked is opened first.
    fn found_now(&self) -> Result<BTreeMap<PathBuf, Entry>> {
        loop {
            let found = self.survey.again()?;
            let was_opaque =
                |path| self.survey.found.get(path).is_some_and(|old| old.kind == Kind::Opaque);
            let locked = found
                .iter()
                .filter(|(path, entry)| entry.kind == Kind::Opaque && !was_opaque(*path));
            if locked.filter(|(path, _)| unlock(path)).count() == 0 {
                return Ok(found);
            }
        }
    }

    /// What has to be set aside because of the entry at `path`, if anything.
    fn culprit(&self, path: &Path, entry: &Entry) -> Option<PathBuf> {
        let name = names::lower(path);
        let is_part_of_git = git::PARTS.contains(&&*name)
            && git::is_guarded(path, &name, entry.kind == Kind::Folder);
        let is_left_alone = !self.is_new(path)
            || entry.class == Class::Ordinary
            || is_part_of_git && git::is_harmless(path, &entry.kind)
            || self.is_inert(path, &name, entry);
        let folder = path.parent().filter(|_| !is_left_alone)?;
        // These may be the user's own files, which a new HEAD has made into a repository's.
        let was_a_repository = names::lower(folder) == ".git"
            || git::PARTS.iter().any(|part| !self.is_new(&folder.join(part)));
        Some(if is_part_of_git && !was_a_repository { folder.join("HEAD") } else { path.into() })
    }

    /// Whether it is hidden only so that it is not read, and is no way to have something run.
    fn is_inert(&self, path: &Path, name: &str, entry: &Entry) -> bool {
        let is_known = self.survey.rules.known_paths().any(|known| known == path);
        let by_name = self.survey.rules.class_of(path);
        match entry.kind {
            _ if is_known && entry.class == Class::Hidden && is_in_an_open_store(path) => true,
            // Code can unlock whatever it has locked, so this one is somebody else's.
            Kind::Opaque => !is_too_deep(path),
            _ if name.contains(SET_ASIDE) && entry.class == Class::Hidden => true,
            Kind::Channel => by_name == Class::Ordinary,
            Kind::File => !is_known && names::is_key(path, name),
            _ => false,
        }
    }

    /// Whether this watch's code may have made the protected `path`.
    fn is_new(&self, path: &Path) -> bool {
        let known = path.ancestors().find_map(|outer| self.survey.found.get(outer));
        path.starts_with(self.survey.root())
            && known.is_none_or(|entry| entry.class == Class::Ordinary)
    }

    fn overlaps(&self, area: &Area) -> bool {
        let root = self.survey.root();
        self.watchdog.lock().is_some()
            && (root.starts_with(&area.root) || area.root.starts_with(root))
    }

    fn shown(&self, path: &Path) -> String {
        let inside = path.strip_prefix(self.survey.root()).unwrap_or(path);
        text::excerpt(&inside.to_string_lossy(), 300).into()
    }
}

/// Another process may open its store at any time, and makes files beside it then.
fn is_in_an_open_store(path: &Path) -> bool {
    let path = path.to_string_lossy();
    let database = STORE_ENDINGS[1..].iter().find_map(|ending| path.strip_suffix(ending));
    let holders = format!("{}-holders", database.unwrap_or(&path));
    // No store has a rollback journal, and SQLite would write one's content into it.
    !path.ends_with("-journal") && fs::read_dir(holders).is_ok_and(|mut all| all.next().is_some())
}

/// Gives `path` a new name in the folder `place`.
fn set_aside(path: &Path, place: &Path) -> io::Result<PathBuf> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    // A name can have 255 bytes, and code can choose one that leaves no room for the ending.
    let name = text::head(&name, 200);
    let new = place.join(format!("{name}{SET_ASIDE}{:08x}", fastrand::u32(..)));
    path.parent().map(unlock);
    fs::rename(path, &new).map(|()| new)
}

fn put_back(link: &Path, target: &Path) -> io::Result<()> {
    if link.symlink_metadata().is_ok() {
        set_aside(link, link.parent().unwrap_or(link))?;
    }
    link.parent().map(unlock);
    #[cfg(unix)]
    return std::os::unix::fs::symlink(target, link);
    #[cfg(not(unix))]
    Err(io::Error::other(format!("it pointed at {}", target.display())))
}

/// Gives the owner back the right to list and change `folder`. Returns whether it was lacking.
fn unlock(folder: &Path) -> bool {
    #[cfg(unix)]
    if let Some(found) = folder.symlink_metadata().ok().filter(fs::Metadata::is_dir) {
        use std::os::unix::fs::PermissionsExt;
        let mode = found.permissions().mode();
        return mode & 0o700 != 0o700
            && fs::set_permissions(folder, PermissionsExt::from_mode(mode | 0o700)).is_ok();
    }
    false
}

/// What makes `find` list the new paths that some program would run. It is cruder than the rules.
fn find_arguments(survey: &Survey) -> Vec<OsString> {
    let mut arguments: Vec<OsString> = vec![survey.root().into(), "-mindepth".into(), "1".into()];
    let mut add = |words: &[&str]| arguments.extend(words.iter().map(Into::into));
    for (_, entry) in survey.found.iter().filter(|(_, entry)| entry.class > Class::Ordinary) {
        add(&["-inum", &entry.id.1.to_string(), "-prune", "-o"]);
    }
    for lifted in survey.rules.area.marks.iter().filter(|(_, class)| **class == Class::Ordinary) {
        add(&["-path", &lifted.0.to_string_lossy(), "-prune", "-o"]);
    }
    add(&["(", "-name", ".git", "!", "-type", "d"]);
    for part in git::PARTS {
        add(&["-o", "-path", &format!("*/.git/{part}")]);
    }
    for name in names::SKILL_FILES.iter().filter(|_| survey.rules.is_searched_for_skills) {
        add(&["-o", "-iname", name]);
    }
    for known in survey.rules.known_paths().filter(|known| !is_beside_a_store(known)) {
        add(&["-o", "-path", &known.to_string_lossy()]);
    }
    add(&["-o", "!", "-path", "*/node_modules/*", "!", "-path", "*/site-packages/*"]);
    add(&["(", "-iname", ".env", "!", "-type", "d"]);
    for name in names::GUARDED.iter().chain(names::HIDDEN) {
        add(&["-o", "-iname", name]);
    }
    add(&[")", ")"]);
    arguments
}

fn is_beside_a_store(path: &Path) -> bool {
    ["-wal", "-shm"].iter().any(|ending| path.to_string_lossy().ends_with(ending))
}
