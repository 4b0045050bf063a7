use std::{
    ffi::OsStr,
    fmt,
    fs::{File, TryLockError},
    io::{ErrorKind, Read, Write},
    path::{Component, Path, PathBuf},
    sync::{Arc, OnceLock},
    time::Duration,
};

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
#[cfg(unix)]
use cap_std::fs::MetadataExt;
use cap_std::fs::{Dir, OpenOptions};
use tokio_util::sync::CancellationToken;

use super::{protection::Rules, workspace::Root};
use crate::{
    error::{Code, Error, Result},
    skill::Context,
    state::SessionId,
    trust::Class,
};

/// A path inside a [`Workspace`](super::Workspace).
///
/// One that is hidden cannot be opened, listed or written, and one that is guarded cannot be written
/// without [approval](Self::approved_by).
#[derive(Clone)]
pub struct Resolved {
    root: Arc<Root>,
    inside: PathBuf,
    full: PathBuf,
    /// The read-only folders within the root, relative to it.
    read_only: Arc<[PathBuf]>,
    /// Found when first needed, and shared with the entries of a folder.
    rules: Arc<OnceLock<Result<Arc<Rules>>>>,
    /// The concern that a person has approved.
    approved: Option<String>,
}

impl Resolved {
    pub(super) fn new(root: Arc<Root>, inside: &Path, read_only: Arc<[PathBuf]>) -> Self {
        Self {
            full: root.area.root.components().chain(inside.components()).collect(),
            inside: Path::new(".").join(inside),
            root,
            read_only,
            rules: Arc::default(),
            approved: None,
        }
    }

    /// The absolute path, for showing. Opening it directly would bypass the workspace.
    pub fn path(&self) -> &Path {
        &self.full
    }

    /// Whether it is a folder.
    pub fn is_folder(&self) -> bool {
        self.root.dir.is_dir(&self.inside)
    }

    /// Why a person has to approve a change to it, if it is guarded. Give this to
    /// [`DynSkill::approval_when`](crate::skill::DynSkill::approval_when).
    pub fn concern(&self) -> Option<String> {
        self.concern_at(&self.reach().ok()?).ok()?
    }

    /// Lets it be written although it is guarded, if the call that was given `cx` has been approved
    /// for its [`concern`](Self::concern).
    #[must_use]
    pub fn approved_by<D>(self, cx: &Context<D>) -> Self {
        Self { approved: cx.call.approved.clone(), ..self }
    }

    /// Opens a regular file for reading.
    pub fn open(&self) -> Result<File> {
        self.named(|| {
            let real = self.reach()?;
            let mut options = OpenOptions::new();
            // Opening a pipe would wait for ever.
            options.read(true).follow(FollowSymlinks::No).nonblock(true);
            let name = real.file_name().unwrap_or(OsStr::new("."));
            let file = self.folder_of(&real, false)?.open_with(name, &options)?;
            if !file.metadata()?.is_file() {
                return Err(Error::new(Code::InvalidInput, "it is not a regular file"));
            }
            Ok(file.into_std())
        })
    }

    /// The whole file, if it has at most `limit` bytes.
    pub fn read(&self, limit: u64) -> Result<Vec<u8>> {
        let file = self.open()?;
        let mut bytes = Vec::new();
        self.named(|| match file.take(limit.saturating_add(1)).read_to_end(&mut bytes)? as u64 {
            size if size > limit => Err(Error::new(
                Code::InvalidInput,
                format!("it is over the limit of {limit} bytes"),
            )),
            _ => Ok(bytes),
        })
    }

    /// Replaces the file whole or not at all, and makes its folders. It keeps its owner and
    /// permissions. A link stays a link, and the file behind it changes.
    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        self.named(|| {
            let real = self.reach_to_write()?;
            let folder = self.folder_of(&real, true)?;
            let name = real.file_name().unwrap_or(OsStr::new("."));
            let draft = format!(".autoclaw-{}", SessionId::random());
            let finish = || {
                let mut file =
                    folder.open_with(&draft, OpenOptions::new().write(true).create_new(true))?;
                if let Ok(old) = folder.metadata(name) {
                    // Only root can give a file away, and only root would otherwise lock its owner
                    // out.
                    #[cfg(unix)]
                    let _ = std::os::unix::fs::fchown(&file, Some(old.uid()), Some(old.gid()));
                    file.set_permissions(old.permissions())?;
                }
                file.write_all(bytes).and_then(|()| file.sync_all())?;
                folder.rename(&draft, &folder, name)
            };
            Ok(finish().inspect_err(|_| drop(folder.remove_file(&draft)))?)
        })
    }

    /// Keeps every other caller, in any process, from changing the file until the result is dropped.
    ///
    /// The lock is on its folder, since a write puts another file in its place. If there is no such
    /// folder, there is nothing to lose either.
    pub(crate) fn lock(&self, cancel: &CancellationToken) -> Result<Option<File>> {
        self.named(|| {
            let folder = match self.folder_of(&self.reach_to_write()?, false) {
                Err(error) if error.code() == Code::NotFound => return Ok(None),
                folder => lockable(&folder?)?,
            };
            loop {
                match folder.try_lock() {
                    Ok(()) => return Ok(Some(folder)),
                    Err(TryLockError::Error(error)) => return Err(error.into()),
                    Err(TryLockError::WouldBlock) if cancel.is_cancelled() => {
                        return Err(Error::cancelled());
                    }
                    Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(1)),
                }
            }
        })
    }

    /// The entries of a folder in order of name, each with whether it is a folder. A link never is.
    /// Those that are hidden are left out.
    pub fn entries(&self) -> Result<Vec<(Self, bool)>> {
        self.named(|| {
            let real = self.reach()?;
            let class_of = self.rules()?.classes_in(&self.root.area.root.join(&real));
            let mut entries = Vec::new();
            for entry in self.open_folder(&real, false)?.entries()? {
                let entry = entry?;
                let name = entry.file_name();
                let is_folder = entry.file_type()?.is_dir();
                if class_of(&name, is_folder) != Class::Hidden {
                    let mut child = self.clone();
                    child.inside.push(&name);
                    child.full.push(&name);
                    entries.push((child, is_folder));
                }
            }
            entries.sort_by(|a, b| a.0.full.cmp(&b.0.full));
            Ok(entries)
        })
    }

    fn rules(&self) -> Result<&Rules> {
        self.rules.get_or_init(|| self.root.rules()).as_deref().map_err(Error::clone)
    }

    /// Where it really is, relative to the root and free of links. It is an error if it is hidden.
    fn reach(&self) -> Result<PathBuf> {
        let real = self.without_links()?;
        if self.class_at(&real)? == Class::Hidden {
            return Err(Error::new(
                Code::PermissionDenied,
                "it is hidden, since it may hold secrets",
            )
            .with_hint("It cannot be read or changed. Ask the user for what you need."));
        }
        Ok(real)
    }

    fn reach_to_write(&self) -> Result<PathBuf> {
        let real = self.reach()?;
        let is_read_only = self.read_only.iter().any(|part| real.starts_with(part));
        let refusal = if !self.root.area.is_writable || is_read_only {
            "this part of the workspace is read-only"
        } else if self.root.dir.metadata(&real).is_ok_and(|old| old.permissions().readonly()) {
            "the file is read-only"
        } else if self.concern_at(&real)?.is_some_and(|concern| Some(concern) != self.approved) {
            "it is guarded, and a change needs a person's approval"
        } else {
            return Ok(real);
        };
        Err(Error::new(Code::PermissionDenied, refusal))
    }

    fn without_links(&self) -> Result<PathBuf> {
        let dir = &self.root.dir;
        for known in self.inside.ancestors() {
            match dir.canonicalize(known) {
                // A link that leads nowhere is there all the same, and is not written through.
                Err(error)
                    if error.kind() == ErrorKind::NotFound
                        && dir.symlink_metadata(known).is_err() => {}
                real => {
                    let real = real?.join(self.inside.strip_prefix(known).unwrap_or(Path::new("")));
                    return Ok(real
                        .components()
                        .filter(|part| *part != Component::CurDir)
                        .collect());
                }
            }
        }
        Err(Error::new(Code::NotFound, "the workspace's folder is gone"))
    }

    /// The stricter of the classes that it has as it was named, and where it `real`ly is.
    fn class_at(&self, real: &Path) -> Result<Class> {
        let rules = self.rules()?;
        let real = self.root.area.root.join(real);
        let class = rules.class_of(&real);
        Ok(if real == self.full { class } else { class.max(rules.class_of(&self.full)) })
    }

    fn concern_at(&self, real: &Path) -> Result<Option<String>> {
        let is_guarded = self.root.area.is_writable && self.class_at(real)? == Class::Guarded;
        let real = self.root.area.root.join(real);
        Ok(is_guarded.then(|| format!("programs outside the sandbox act on {}", real.display())))
    }

    fn folder_of(&self, real: &Path, may_create: bool) -> Result<Dir> {
        self.open_folder(real.parent().unwrap_or(real), may_create)
    }

    /// Follows no link, so that running code cannot redirect a path after it has been judged.
    fn open_folder(&self, real: &Path, may_create: bool) -> Result<Dir> {
        let mut folder = self.root.dir.try_clone()?;
        for part in real {
            if may_create && folder.symlink_metadata(part).is_err() {
                match folder.create_dir(part) {
                    Err(error) if error.kind() != ErrorKind::AlreadyExists => {
                        return Err(error.into());
                    }
                    _ => {}
                }
            }
            folder = folder.open_dir_nofollow(part)?;
        }
        Ok(folder)
    }

    fn named<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        work().map_err(|error| error.context(self.full.display()))
    }
}

#[cfg(unix)]
fn lockable(folder: &Dir) -> Result<File> {
    Ok(folder.open(".")?.into_std())
}

/// Folders cannot be locked here, so one file stands for them all.
#[cfg(not(unix))]
fn lockable(_folder: &Dir) -> Result<File> {
    Ok(File::create(std::env::temp_dir().join("autoclaw.lock"))?)
}

impl fmt::Debug for Resolved {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Resolved").field(&self.full).finish()
    }
}
