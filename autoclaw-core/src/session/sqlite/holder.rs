//! Tells a live lease holder from a dead one, with no waiting.
//!
//! Each open store keeps a lock on a file of its own. The system drops that lock however the
//! process ends.

use std::{
    collections::BTreeSet,
    fs::{self, File, OpenOptions, TryLockError},
    io,
    path::{Path, PathBuf},
};

use parking_lot::Mutex;

use crate::state::SessionId;

pub(super) struct Holder {
    pub(super) name: String,
    folder: PathBuf,
    /// The tokens of the leases that this store holds now.
    pub(super) tokens: Mutex<BTreeSet<i64>>,
    _lock: File,
}

impl Holder {
    /// Call it inside a write transaction, so that no other store sweeps the file before it is
    /// locked.
    pub(super) fn new(database: &Path) -> io::Result<Self> {
        let mut folder = database.as_os_str().to_owned();
        folder.push("-holders");
        let folder = PathBuf::from(folder);
        let name = SessionId::random().to_string();
        private_folder(&folder)?;
        for file in fs::read_dir(&folder)?
            .flatten()
            .map(|entry| entry.path())
            .filter(|file| !is_locked(file))
        {
            let _ = fs::remove_file(file);
        }
        let lock = private_file(&folder.join(&name))?;
        lock.lock()?;
        Ok(Self { name, folder, tokens: Mutex::default(), _lock: lock })
    }

    /// Whether the lease `token`, taken by the store called `name`, is still held.
    pub(super) fn is_held(&self, name: Option<&str>, token: i64) -> bool {
        name.is_some_and(|name| {
            if name == self.name {
                self.tokens.lock().contains(&token)
            } else {
                is_locked(&self.folder.join(name))
            }
        })
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.folder.join(&self.name));
    }
}

/// In doubt, the holder is taken to be alive.
fn is_locked(file: &Path) -> bool {
    match File::open(file) {
        Ok(file) => {
            matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock | TryLockError::Error(_)))
        }
        Err(error) => error.kind() != io::ErrorKind::NotFound,
    }
}

pub(super) fn private_folder(path: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Fails if the file exists.
pub(super) fn private_file(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create_new(true).open(path)
}
