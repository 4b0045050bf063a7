//! Builds the command line of `bwrap`.

use std::{
    collections::BTreeSet,
    ffi::{OsStr, OsString},
    fs,
    path::{Path, PathBuf},
};

use super::{Confinement, prepared::Prepared, syscalls, unavailable};
use crate::{
    background::unblock,
    error::Result,
    local::{Exit, Finished, Process, Scratch, group::MAX_THREADS, protection::write_mask},
    skill::find_program,
    trust::Class,
};

const ISOLATION: &str = "--unshare-all --new-session --cap-drop ALL --as-pid-1 --seccomp 3 --proc \
                         /proc --remount-ro /proc --dev /dev --size 67108864 --tmpfs /dev/shm";
/// Hands `bwrap` its filter of system calls, which it takes only as an open file.
const WITH_FILTER: &str = r#"exec "$@" 3<"$0""#;
/// The first process of the sandbox. Unlike bwrap's own, it is waited for, and it ends only after
/// all the others have. Shells differ in what they call the limit on threads.
const FIRST_PROCESS: &str = r#"{ ulimit -u "$0" || ulimit -p "$0"; } 2>/dev/null; "$@"; exit"#;
/// Where the folders that must not move are mounted a second time.
const PINS: &str = "/dev/.pins";

pub(super) async fn run(process: Process, confinement: &Confinement) -> Result<Finished> {
    let Prepared { process, paths, home: _home } = Prepared::new(process, confinement).await?;
    let confinement = confinement.clone();
    let folder = process.0.folder.clone();
    let (arguments, _files) = unblock(move || {
        let bwrap = find_program("bwrap");
        let bwrap = bwrap.ok_or_else(|| unavailable("bubblewrap", "`bwrap` is not on PATH"))?;
        let files = Scratch::new()?;
        let filter = files.path().join("filter");
        let program = syscalls::for_bubblewrap(confinement.memory_limit());
        fs::write(&filter, program.map_err(|why| unavailable("bubblewrap", why))?)?;

        let mut line = Line(vec!["-c".into(), WITH_FILTER.into(), filter.into(), bwrap.into()]);
        line.add(ISOLATION.split(' '));
        line.pin(&confinement);
        line.add(["--remount-ro", "/dev"]);
        line.mount(&paths, &confinement, files.path())?;
        line.add(["--remount-ro", "/", "--die-with-parent", "--chdir"]).add([folder]);
        line.add(["--", "/bin/sh", "-c", FIRST_PROCESS, &(2 * MAX_THREADS).to_string()]);
        Ok((line.0, files))
    })
    .await?;

    let finished = process.through("/bin/sh", arguments).run().await?;
    match finished.stderr.text.strip_prefix("bwrap: ") {
        Some(why) if finished.exit == Exit::Code(1) => Err(unavailable("bubblewrap", why.trim())),
        _ => Ok(finished),
    }
}

struct Line(Vec<OsString>);

impl Line {
    fn add(&mut self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> &mut Self {
        self.0.extend(words.into_iter().map(|word| word.as_ref().into()));
        self
    }

    /// Keeps the folders that hold protected paths from being renamed or removed.
    ///
    /// Linux refuses both for a folder on which anything is mounted, through whichever path. Mounted
    /// in place, they would be file systems of their own, and no file could be renamed into them. So
    /// it is done in a second view of the workspace, which is then covered up.
    fn pin(&mut self, confinement: &Confinement) {
        for (number, survey) in
            confinement.surveys().iter().enumerate().filter(|(_, survey)| survey.is_writable())
        {
            let inner_folders = confinement.folders().map(|(folder, _)| folder);
            let held = survey.found.keys().map(PathBuf::as_path).chain(inner_folders);
            let holders: BTreeSet<_> = held
                .filter_map(|path| path.strip_prefix(survey.root()).ok())
                .flat_map(|inside| inside.ancestors().skip(1))
                .filter(|holder| *holder != Path::new(""))
                .collect();
            if holders.is_empty() {
                continue;
            }
            let view = Path::new(PINS).join(number.to_string());
            self.add(["--ro-bind"]).add([survey.root(), &view]);
            // The deepest first, since a mount covers what is under it.
            for holder in holders.into_iter().rev() {
                self.add(["--tmpfs"]).add([view.join(holder)]);
            }
        }
        self.add(["--tmpfs", PINS, "--remount-ro", PINS]);
    }

    fn mount(
        &mut self,
        paths: &[(PathBuf, bool)],
        confinement: &Confinement,
        masks: &Path,
    ) -> Result<()> {
        let class = |writable: bool| if writable { Class::Ordinary } else { Class::Guarded };
        let mut mounts: Vec<_> =
            paths.iter().map(|(path, writable)| (path.as_path(), class(*writable))).collect();
        mounts.extend(confinement.protected());
        mounts.sort();

        let mut masked_folders = Vec::new();
        for (index, &(path, class)) in mounts.iter().enumerate() {
            match class {
                Class::Ordinary => self.add(["--bind"]).add([path, path]),
                Class::Guarded => self.add(["--ro-bind"]).add([path, path]),
                Class::Hidden if path.is_dir() => {
                    let holds_more =
                        mounts.get(index + 1).is_some_and(|(next, _)| next.starts_with(path));
                    masked_folders.push(path);
                    self.add(["--perms", if holds_more { "0111" } else { "0000" }, "--tmpfs"])
                        .add([path])
                }
                Class::Hidden => {
                    let mask = masks.join(index.to_string());
                    write_mask(path, &mask)?;
                    self.add(["--ro-bind"]).add([&*mask, path])
                }
            };
        }
        for folder in masked_folders {
            self.add(["--remount-ro"]).add([folder]);
        }
        Ok(())
    }
}
