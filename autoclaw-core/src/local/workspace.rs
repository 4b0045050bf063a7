use std::{
    collections::BTreeMap,
    fmt,
    path::{Component, Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use cap_std::{ambient_authority, fs::Dir};
use parking_lot::Mutex;

use super::{
    Resolved,
    protection::{Rules, Survey},
};
use crate::{
    error::{Code, Error, Result},
    home::expand_home,
    trust::{self, Area, Class, Trail, Use},
};

/// The folders that a skill may touch. No path can lead out of them, by `..` or by a link.
///
/// A relative path starts at the first folder, never at the process's own. `~` and absolute paths
/// work if they land inside one. Errors name the resolved path. The methods block, as skills may.
///
/// Some paths inside are [hidden or guarded](super#trust). While a workspace exists, no program
/// that runs outside a sandbox is taken from it.
///
/// ```
/// use autoclaw_core::local::Workspace;
///
/// let workspace = Workspace::new(".")?.hide("payroll")?.guard("deploy.sh")?.lift(".env.test")?;
/// assert!(workspace.resolve("payroll/2026.csv")?.write(b"").is_err());
/// # Ok::<(), autoclaw_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Workspace(Arc<[Arc<Root>]>);

pub(super) struct Root {
    pub(super) area: Arc<Area>,
    /// As the application wrote it.
    given: PathBuf,
    pub(super) dir: Arc<Dir>,
    /// The last rules that took long to find, and until when they are used.
    recent: Mutex<Option<(Arc<Rules>, Instant)>>,
}

impl Workspace {
    /// A workspace of one folder, which must exist.
    pub fn new(folder: impl AsRef<Path>) -> Result<Self> {
        // Whoever can replace this program decides what its next run does.
        if let Ok(program) = std::env::current_exe() {
            trust::note(&program, Use::Code);
        }
        Self(Arc::default()).with(folder.as_ref(), true)
    }

    /// Adds a folder.
    pub fn and(self, folder: impl AsRef<Path>) -> Result<Self> {
        self.with(folder.as_ref(), true)
    }

    /// Adds a folder that can be read but not written.
    pub fn and_read_only(self, folder: impl AsRef<Path>) -> Result<Self> {
        self.with(folder.as_ref(), false)
    }

    /// Keeps `path`, and all under it, from being read, searched or changed. It need not exist.
    pub fn hide(self, path: impl AsRef<Path>) -> Result<Self> {
        self.mark(path.as_ref(), Class::Hidden)
    }

    /// Lets `path`, and all under it, be changed only with a person's approval. It need not exist.
    pub fn guard(self, path: impl AsRef<Path>) -> Result<Self> {
        self.mark(path.as_ref(), Class::Guarded)
    }

    /// Makes `path` an ordinary one, and all under it but a store or a skill that is in use.
    pub fn lift(self, path: impl AsRef<Path>) -> Result<Self> {
        self.mark(path.as_ref(), Class::Ordinary)
    }

    fn with(self, folder: &Path, writable: bool) -> Result<Self> {
        let open = || {
            let given = std::path::absolute(expand_home(folder))?;
            let real = given.canonicalize()?;
            let dir = Arc::new(Dir::open_ambient_dir(&real, ambient_authority())?);
            Ok(Root::new(Area::new(real, writable, self.marks()), given, dir))
        };
        let root = open().map_err(|error: Error| error.context(folder.display()))?;
        Ok(Self(self.0.iter().cloned().chain([root]).collect()))
    }

    fn marks(&self) -> BTreeMap<PathBuf, Class> {
        self.0.first().map(|root| root.area.marks.clone()).unwrap_or_default()
    }

    fn mark(self, path: &Path, class: Class) -> Result<Self> {
        let trail = Trail::of(self.resolve(path)?.path());
        if path.to_string_lossy().contains(['*', '?']) && !trail.end.exists() {
            let message = format!("{} is a pattern, and not a path", path.display());
            return Err(Error::config(message).with_hint("Name each file, or their folder."));
        }
        let mut marks = self.marks();
        for path in trail.into_paths() {
            // Only lifting ever loosens a rule.
            let mark = marks.entry(path).or_insert(class);
            *mark = if class == Class::Ordinary { class } else { class.max(*mark) };
        }
        let marked = |root: &Arc<Root>| {
            let area = Area::new(root.area.root.clone(), root.area.is_writable, marks.clone());
            Root::new(area, root.given.clone(), root.dir.clone())
        };
        Ok(Self(self.0.iter().map(marked).collect()))
    }

    /// Each folder, and whether it can be written. The first is where relative paths start.
    pub fn roots(&self) -> impl Iterator<Item = (&Path, bool)> {
        self.areas().map(|area| (area.root.as_path(), area.is_writable))
    }

    pub(super) fn areas(&self) -> impl Iterator<Item = &Arc<Area>> {
        self.0.iter().map(|root| &root.area)
    }

    /// Where `path` leads. Links are followed only when the file is opened, and only inside its
    /// folder.
    pub fn resolve(&self, path: impl AsRef<Path>) -> Result<Resolved> {
        let mut full = self.roots().next().map(|(first, _)| first.to_owned()).unwrap_or_default();
        for part in expand_home(path.as_ref()).components() {
            match part {
                Component::ParentDir => _ = full.pop(),
                Component::CurDir => {}
                part => full.push(part),
            }
        }
        let holders = self.0.iter().filter_map(|root| {
            let names = [&root.area.root, &root.given];
            Some((root, names.into_iter().find_map(|name| full.strip_prefix(name).ok())?))
        });
        // Where one folder is inside another, the inner one's rule applies.
        let Some((root, inside)) = holders.min_by_key(|(_, inside)| inside.components().count())
        else {
            let roots: Vec<_> = self.roots().map(|(root, _)| root.display().to_string()).collect();
            return Err(Error::new(
                Code::PermissionDenied,
                format!("{} is outside the workspace", full.display()),
            )
            .with_hint(format!("The workspace is {}.", roots.join(" and "))));
        };
        let read_only = self
            .roots()
            .filter(|(_, writable)| !writable)
            .filter_map(|(other, _)| Some(other.strip_prefix(&root.area.root).ok()?.into()));
        Ok(Resolved::new(root.clone(), inside, read_only.collect()))
    }
}

impl Root {
    fn new(area: Arc<Area>, given: PathBuf, dir: Arc<Dir>) -> Arc<Self> {
        Arc::new(Self { area, given, dir, recent: Mutex::default() })
    }

    /// The rules as they are now. Only a walk can tell which files the protected links lead to.
    ///
    /// No model can make such a link, so the walk of a large folder is used for a while.
    pub(super) fn rules(&self) -> Result<Arc<Rules>> {
        const WORTH_KEEPING: Duration = Duration::from_millis(20);
        let mut recent = self.recent.lock();
        let is_good =
            |(rules, until): &&(Arc<Rules>, Instant)| Instant::now() < *until && rules.is_current();
        if let Some((rules, _)) = recent.as_ref().filter(is_good) {
            return Ok(rules.clone());
        }
        let started = Instant::now();
        let rules = Arc::new(Survey::rules_of(&self.area)?);
        let took = started.elapsed();
        *recent = (took > WORTH_KEEPING).then(|| (rules.clone(), Instant::now() + took * 100));
        Ok(rules)
    }
}

impl fmt::Debug for Workspace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.roots()).finish()
    }
}
