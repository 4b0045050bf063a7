//! Which files this process relies on, and where a model can write.
//!
//! Stores, loaders and workspaces are made apart from each other and in any order, and one agent's
//! store needs protecting from another agent's model too. So what they know meets here, once for
//! the whole process.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Component, Path, PathBuf},
    sync::{Arc, Weak},
};

use parking_lot::Mutex;

/// As many links as Linux follows in one path.
const MAX_LINKS: usize = 40;
/// What SQLite and our store put after the name of a database, for the files beside it.
pub(crate) const STORE_ENDINGS: [&str; 5] = ["", "-wal", "-shm", "-journal", "-holders"];

/// A path stays here until the process ends, since the next process will rely on it too.
static IN_USE: Mutex<BTreeMap<PathBuf, BTreeSet<Use>>> = Mutex::new(BTreeMap::new());
static WRITABLE: Mutex<BTreeMap<PathBuf, Vec<Weak<Area>>>> = Mutex::new(BTreeMap::new());

/// What this process does with a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Use {
    /// It is a part of a store.
    Store,
    /// Something outside the sandbox runs it, or does what it says.
    Code,
    /// As `Code`, for a folder that only holds some. That does not go for a workspace itself.
    Library,
    /// Any skill that is put under it will be loaded.
    SkillSearch,
    /// It is a link on the way to one of the others.
    Link,
}

/// How far a model is trusted with a path. Each class allows less than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
#[cfg_attr(not(feature = "local"), allow(unreachable_pub))]
pub enum Class {
    /// It can be read and changed.
    Ordinary,
    /// It can be read, and a change needs a person's approval.
    Guarded,
    /// It cannot be read, searched or changed.
    Hidden,
}

/// A folder that a model can reach. If it is writable, that is known for as long as this exists.
#[derive(Debug)]
pub(crate) struct Area {
    /// With links resolved.
    pub(crate) root: PathBuf,
    pub(crate) is_writable: bool,
    /// The application's own word on some paths, which overrides every rule.
    pub(crate) marks: BTreeMap<PathBuf, Class>,
}

impl Area {
    pub(crate) fn new(
        root: PathBuf,
        is_writable: bool,
        marks: BTreeMap<PathBuf, Class>,
    ) -> Arc<Self> {
        let area = Arc::new(Self { root, is_writable, marks });
        if is_writable {
            WRITABLE.lock().entry(area.root.clone()).or_default().push(Arc::downgrade(&area));
        }
        area
    }

    /// The paths at or under the root that have a class by name of the application or by their use.
    pub(crate) fn known_classes(&self) -> BTreeMap<PathBuf, Class> {
        let in_use = IN_USE.lock();
        let inside =
            in_use.range(self.root.clone()..).take_while(|(path, _)| path.starts_with(&self.root));
        let class = |path: &Path, usage: &Use| match usage {
            Use::Store => Some(Class::Hidden),
            Use::Code | Use::Link => Some(Class::Guarded),
            Use::Library => (path != self.root).then_some(Class::Guarded),
            Use::SkillSearch => None,
        };
        let mut classes: BTreeMap<_, _> = inside
            .filter_map(|(path, uses)| {
                Some((path.clone(), uses.iter().filter_map(|usage| class(path, usage)).max()?))
            })
            .collect();
        if let Some(above) = self.root.ancestors().find_map(|outer| self.marks.get(outer)) {
            classes.insert(self.root.clone(), *above);
        }
        let marks = self.marks.iter().filter(|(path, _)| path.starts_with(&self.root));
        classes.extend(marks.map(|(path, class)| (path.clone(), *class)));
        classes
    }

    /// Whether a loader will take any skill that is put anywhere in this area.
    pub(crate) fn is_searched_for_skills(&self) -> bool {
        let in_use = IN_USE.lock();
        let is_searched =
            |outer| in_use.get(outer).is_some_and(|uses| uses.contains(&Use::SkillSearch));
        self.root.ancestors().any(is_searched)
    }

    fn lets_a_model_write(&self, real: &Path) -> bool {
        let classes = self.known_classes();
        real.ancestors()
            .find_map(|outer| classes.get(outer))
            .is_none_or(|class| *class == Class::Ordinary)
    }
}

impl Drop for Area {
    fn drop(&mut self) {
        let mut writable = WRITABLE.lock();
        let Some(areas) = writable.get_mut(&self.root) else { return };
        areas.retain(|area| area.strong_count() > 0);
        if areas.is_empty() {
            writable.remove(&self.root);
        }
    }
}

/// Notes what this process does with `path`, which need not exist. This blocks.
pub(crate) fn note(path: &Path, usage: Use) {
    let Trail { links, end } = Trail::of(path);
    let mut in_use = IN_USE.lock();
    for link in links {
        in_use.entry(link).or_default().insert(Use::Link);
    }
    in_use.entry(end).or_default().insert(usage);
}

/// The files of the store whose database is at `path`.
pub(crate) fn store_files(path: &Path) -> [PathBuf; STORE_ENDINGS.len()] {
    STORE_ENDINGS.map(|ending| {
        let mut name = path.as_os_str().to_owned();
        name.push(ending);
        name.into()
    })
}

/// Whether this process has opened the store whose database is at the real path `database`.
pub(crate) fn is_open_store(database: &Path) -> bool {
    IN_USE.lock().get(database).is_some_and(|uses| uses.contains(&Use::Store))
}

/// Every area that a model can write.
pub(crate) fn writable_areas() -> Vec<Arc<Area>> {
    WRITABLE.lock().values().flatten().filter_map(Weak::upgrade).collect()
}

/// The innermost area in which a model can change what `path` leads to. This blocks.
pub(crate) fn exposure(path: &Path) -> Option<Arc<Area>> {
    if WRITABLE.lock().is_empty() {
        return None;
    }
    let Trail { links, end } = Trail::of(path);
    [end].into_iter().chain(links).find_map(|real| {
        let around: Vec<_> = {
            let writable = WRITABLE.lock();
            real.ancestors()
                .filter_map(|outer| writable.get(outer))
                .flatten()
                .filter_map(Weak::upgrade)
                .collect()
        };
        around.into_iter().find(|area| area.lets_a_model_write(&real))
    })
}

/// The way that the system takes along a path. Whoever can change any part of it decides where the
/// path leads.
pub(crate) struct Trail {
    /// Each link on the way, by its own real path.
    pub(crate) links: Vec<PathBuf>,
    /// Where it ends, whether or not anything is there.
    pub(crate) end: PathBuf,
}

impl Trail {
    /// This blocks.
    pub(crate) fn of(path: &Path) -> Self {
        let mut trail = Self { links: Vec::new(), end: PathBuf::new() };
        trail.follow(&std::path::absolute(path).unwrap_or_else(|_| path.into()));
        trail
    }

    /// Each link, and then the end.
    pub(crate) fn into_paths(self) -> impl Iterator<Item = PathBuf> {
        self.links.into_iter().chain([self.end])
    }

    fn follow(&mut self, path: &Path) {
        for part in path.components() {
            match part {
                Component::CurDir => {}
                Component::ParentDir => _ = self.end.pop(),
                part => self.end.push(part),
            }
            if self.links.len() < MAX_LINKS
                && let Ok(target) = fs::read_link(&self.end)
            {
                self.links.push(self.end.clone());
                self.end.pop();
                self.follow(&target);
            }
        }
    }
}
