//! Walks an area, and lists the protected paths that exist in it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, DirEntry, Metadata},
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{Rules, git, names, rules::GoalProgress, scripts};
use crate::{
    error::{Code, Error, Result},
    trust::{self, Area, Class, Trail},
};

const MAX_ENTRIES: usize = 2_000_000;
/// A longer path could not be opened with a name after it, or given to a sandbox.
const MAX_PATH_BYTES: usize = 3500;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    File,
    Folder,
    /// With what it points at.
    Link(PathBuf),
    /// A socket or a pipe, through which another program could be reached.
    Channel,
    /// A folder that cannot be listed, and so could hold anything.
    Opaque,
}

/// A path whose class differs from that of the folder around it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub(crate) class: Class,
    pub(crate) kind: Kind,
    pub(super) id: FileId,
}

/// The device and the inode.
pub(super) type FileId = (u64, u64);

#[derive(Clone, Debug)]
pub(crate) struct Survey {
    pub(crate) rules: Rules,
    pub(crate) found: BTreeMap<PathBuf, Entry>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    /// To list all that a sandbox has to protect.
    Sandbox,
    /// To find the rules, for which installed packages need not be entered.
    Rules,
    /// To list what given rules protect, for which no link is followed and no script is read.
    Sweep,
}

/// One walk, and what it has come across that makes other paths protected too.
struct Walk<'a> {
    rules: &'a Rules,
    found: BTreeMap<PathBuf, Entry>,
    purpose: Purpose,
    entries: usize,
    implied: Vec<(PathBuf, Class)>,
    /// The protected files that have other names as well.
    linked: BTreeMap<FileId, Class>,
}

impl Survey {
    /// Everything that a sandbox has to protect. This blocks.
    pub(crate) fn of(area: &Arc<Area>) -> Result<Self> {
        Self::complete(area, Purpose::Sandbox)
    }

    /// Enough to tell the class of any one path. This blocks.
    pub(crate) fn rules_of(area: &Arc<Area>) -> Result<Rules> {
        Ok(Self::complete(area, Purpose::Rules)?.rules)
    }

    /// The paths that the same rules find now. What those lead to is left alone, or code could have
    /// any file set aside by pointing a link at it. This blocks.
    pub(super) fn again(&self) -> Result<BTreeMap<PathBuf, Entry>> {
        let mut walk = Walk::new(&self.rules, Purpose::Sweep);
        walk.run().map(|()| walk.found)
    }

    pub(crate) fn root(&self) -> &Path {
        &self.rules.area.root
    }

    pub(crate) fn is_writable(&self) -> bool {
        self.rules.area.is_writable
    }

    fn complete(area: &Arc<Area>, purpose: Purpose) -> Result<Self> {
        let mut rules = Rules::new(area);
        let mut sought = BTreeSet::new();
        loop {
            let mut walk = Walk::new(&rules, purpose);
            walk.run()?;
            let Walk { found, mut implied, mut linked, .. } = walk;
            linked.retain(|id, class| sought.insert((*id, *class)));
            implied.extend(other_names(&area.root, &linked));
            // A link's target can hold links of its own, so news means another walk.
            let news =
                implied.into_iter().filter(|(path, class)| rules.raise(path, *class)).count();
            if news == 0 {
                return Ok(Self { rules, found });
            }
        }
    }
}

impl<'a> Walk<'a> {
    fn new(rules: &'a Rules, purpose: Purpose) -> Self {
        Self {
            rules,
            purpose,
            found: BTreeMap::new(),
            entries: 0,
            implied: Vec::new(),
            linked: BTreeMap::new(),
        }
    }

    fn run(&mut self) -> Result<()> {
        let root = &self.rules.area.root;
        let standing = self.rules.standing_of(root);
        if standing.class > Class::Ordinary {
            self.record(root, standing.class, Kind::Folder);
        }
        let mut open = vec![(root.clone(), standing)];
        while let Some((folder, standing)) = open.pop() {
            let entries = match list(&folder) {
                Ok(entries) => entries,
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                Err(_) if standing.class == Class::Hidden => continue,
                Err(_) => {
                    self.record(&folder, Class::Hidden, Kind::Opaque);
                    continue;
                }
            };
            self.entries += entries.len();
            if self.entries > MAX_ENTRIES {
                let message = format!("{} holds over {MAX_ENTRIES} files", root.display());
                return Err(Error::new(Code::InvalidInput, message)
                    .with_hint("Make a smaller folder the workspace."));
            }
            open.extend(entries.into_iter().filter_map(|entry| self.visit(&entry, &standing)));
        }
        Ok(())
    }

    /// Takes in one entry of a folder, and returns it if it is a folder to go into.
    fn visit(&mut self, entry: &DirEntry, outer: &GoalProgress) -> Option<(PathBuf, GoalProgress)> {
        let path = entry.path();
        let kind = kind_of(entry, &path)?;
        let mut standing = self.rules.step(outer, &path, &kind);
        if kind == Kind::Channel {
            standing.class = Class::Hidden;
        }
        if standing.class != outer.class {
            self.record(&path, standing.class, kind.clone());
        }
        match kind {
            Kind::Folder => {
                self.implied.extend(store_of(&path).into_iter().map(|file| (file, Class::Hidden)));
                let is_skipped = self.purpose == Purpose::Rules && standing.is_among_packages;
                return (!is_skipped).then_some((path, standing));
            }
            _ if standing.class == Class::Ordinary => {}
            _ if self.purpose == Purpose::Sweep => {}
            Kind::Link(_) => self.imply(&path, standing.class),
            _ => self.visit_protected_file(entry, &path, &standing),
        }
        None
    }

    fn visit_protected_file(&mut self, entry: &DirEntry, path: &Path, standing: &GoalProgress) {
        if let Some(file) = entry.metadata().ok().filter(has_other_names) {
            self.linked.insert(file_id(&file), standing.class);
        }
        let name = names::lower(path);
        let named = if name.starts_with("config") && git::is_guarded(path, &name, false) {
            git::named_by(path)
        } else if standing.class == Class::Guarded && !standing.is_among_packages {
            let root = &self.rules.area.root;
            let around = path.ancestors().skip(1).take_while(|folder| folder.starts_with(root));
            scripts::named_by(path, &Vec::from_iter(around))
        } else {
            Vec::new()
        };
        for path in named {
            self.imply(&path, Class::Guarded);
        }
    }

    /// Gives `class` to what `path` leads to, and to each link on the way.
    fn imply(&mut self, path: &Path, class: Class) {
        self.implied.extend(Trail::of(path).into_paths().map(|path| (path, class)));
    }

    fn record(&mut self, path: &Path, class: Class, kind: Kind) {
        let id = path.symlink_metadata().as_ref().map(file_id).unwrap_or_default();
        self.found.insert(path.into(), Entry { class, kind, id });
    }
}

pub(super) fn is_too_deep(folder: &Path) -> bool {
    folder.as_os_str().len() > MAX_PATH_BYTES
}

fn list(folder: &Path) -> io::Result<Vec<DirEntry>> {
    if is_too_deep(folder) {
        return Err(io::ErrorKind::InvalidFilename.into());
    }
    // With the dot it fails if the folder's names can be read but its files cannot be looked at.
    folder.join(".").symlink_metadata()?;
    fs::read_dir(folder)?.collect()
}

fn kind_of(entry: &DirEntry, path: &Path) -> Option<Kind> {
    Some(match entry.file_type().ok()? {
        kind if kind.is_dir() => Kind::Folder,
        kind if kind.is_file() => Kind::File,
        kind if kind.is_symlink() => Kind::Link(fs::read_link(path).ok()?),
        _ => Kind::Channel,
    })
}

/// The files of the store whose folder of holders is at `path`, if that is what it is. It may be a
/// store that this process has not opened.
fn store_of(path: &Path) -> Vec<PathBuf> {
    let database = path.to_str().and_then(|path| path.strip_suffix("-holders")).map(Path::new);
    database
        .filter(|database| is_a_store(database))
        .map(trust::store_files)
        .into_iter()
        .flatten()
        .collect()
}

fn is_a_store(database: &Path) -> bool {
    // Closing a database's file drops the locks that SQLite holds on it in this process.
    trust::is_open_store(database) || names::start_of(database).get(68..72) == Some(b"ACLW")
}

/// Every name under `root` of the files in `linked`.
fn other_names(root: &Path, linked: &BTreeMap<FileId, Class>) -> Vec<(PathBuf, Class)> {
    if linked.is_empty() {
        return Vec::new();
    }
    let files =
        walkdir::WalkDir::new(root).into_iter().flatten().filter(|file| file.file_type().is_file());
    #[cfg(unix)]
    let files = {
        // A listing gives the inode for nothing, and few files need a closer look.
        let inodes: BTreeSet<_> = linked.keys().map(|(_, inode)| *inode).collect();
        files.filter(move |file| inodes.contains(&walkdir::os::unix::DirEntryExt::ino(file)))
    };
    let with_class = |file: walkdir::DirEntry| {
        let class = *linked.get(&file_id(&fs::symlink_metadata(file.path()).ok()?))?;
        Some((file.into_path(), class))
    };
    files.filter_map(with_class).collect()
}

#[cfg(unix)]
pub(super) fn file_id(file: &Metadata) -> FileId {
    use std::os::unix::fs::MetadataExt;
    (file.dev(), file.ino())
}

#[cfg(unix)]
fn has_other_names(file: &Metadata) -> bool {
    std::os::unix::fs::MetadataExt::nlink(file) > 1
}

#[cfg(not(unix))]
pub(super) fn file_id(_file: &Metadata) -> FileId {
    FileId::default()
}

#[cfg(not(unix))]
fn has_other_names(_file: &Metadata) -> bool {
    false
}
