//! Temporary folders that are removed however this process ends.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use parking_lot::Mutex;

use super::watchdog::Watchdog;
use crate::{error::Result, state::SessionId};

/// The pause lets the programs that write there die first. They may have locked their folders.
const AFTER_OUR_DEATH: &str =
    r#"rm -rf -- "$1"*; sleep 0.2; chmod -R u+rwX -- "$1"*; rm -rf -- "$1"*"#;

static ALL: Mutex<Option<All>> = Mutex::new(None);

struct All {
    /// How the path of each of this process's folders starts.
    prefix: PathBuf,
    live: BTreeSet<PathBuf>,
    _watchdog: Watchdog,
}

/// A folder for this user alone. Dropping it removes it.
pub(crate) struct Scratch(PathBuf);

impl Scratch {
    /// This blocks.
    pub(crate) fn new() -> Result<Self> {
        let all = &mut *ALL.lock();
        let all = match all {
            Some(all) => all,
            None => all.insert(All::new()?),
        };
        let mut path = all.prefix.clone().into_os_string();
        path.push(&SessionId::random().as_str()[..12]);
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.create(&path)?;
        all.live.insert(path.clone().into());
        Ok(Self(path.into()))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }
}

impl All {
    fn new() -> Result<Self> {
        let name = format!("autoclaw-{}-", &SessionId::random().as_str()[..12]);
        let prefix = std::env::temp_dir().canonicalize()?.join(name);
        let _watchdog = Watchdog::spawn(AFTER_OUR_DEATH, [&prefix])?;
        Ok(Self { prefix, live: BTreeSet::new(), _watchdog })
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        remove(&self.0);
        if let Some(all) = &mut *ALL.lock() {
            all.live.remove(&self.0);
        }
    }
}

/// Removes every one of them. This blocks.
pub(super) fn remove_all() {
    let all = ALL.lock().take();
    all.iter().flat_map(|all| &all.live).for_each(|folder| remove(folder));
}

fn remove(folder: &Path) {
    if fs::remove_dir_all(folder).is_ok() {
        return;
    }
    // Go's cache and some test suites leave folders that are read-only.
    let mut open = vec![folder.to_owned()];
    while let Some(locked) = open.pop() {
        #[cfg(unix)]
        let _ = fs::set_permissions(&locked, std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let entries = fs::read_dir(&locked).into_iter().flatten().flatten();
        let inner = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        open.extend(inner.map(|entry| entry.path()));
    }
    let _ = fs::remove_dir_all(folder);
}
