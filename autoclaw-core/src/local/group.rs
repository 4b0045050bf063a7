//! Keeps a program's descendants within their limits, and makes sure that they end with it.

use std::{
    collections::BTreeMap,
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{Limit, protection, scratch, tree::Tree, watchdog::Watchdog};
use crate::error::Result;

static LIVE: Mutex<BTreeMap<u32, Arc<Mutex<Tree>>>> = Mutex::new(BTreeMap::new());

/// Kills whatever has the marker `$1`, and then the group `$2` or else its own.
const AFTER_OUR_DEATH: &str = r#"
for file in $(grep -lzxF "AUTOCLAW_RUN=$1" /proc/[0-9]*/environ); do
    file=${file#/proc/}
    kill -s KILL "${file%/environ}"
done
kill -s KILL -- "-${2:-$$}""#;

/// Each thread takes memory in the kernel, and an id of which the machine has only so many.
pub(super) const MAX_THREADS: u64 = 4096;

/// What all the processes of a group may take together.
#[derive(Clone, Copy, Debug)]
pub(super) struct Allowance {
    pub(super) memory: u64,
    pub(super) processes: usize,
}

/// A program and its descendants. Dropping this kills them all, and waits until they are gone.
pub(crate) struct Group {
    pub(super) id: u32,
    tree: Arc<Mutex<Tree>>,
    /// The limit for which the group was killed.
    breach: Arc<Mutex<Option<Limit>>>,
    /// Dropping it ends the thread that holds the group to its limits.
    supervisor: Option<mpsc::Sender<()>>,
    _watchdog: Watchdog,
}

impl Group {
    /// The group that `leader` leads, or else an empty one for a program to join. Its programs have
    /// `marker` in their environment. This blocks.
    pub(super) fn new(leader: Option<u32>, marker: &str) -> Result<Self> {
        let arguments = [marker.to_owned()].into_iter().chain(leader.map(|id| id.to_string()));
        let watchdog = Watchdog::spawn(AFTER_OUR_DEATH, arguments)?;
        let id = leader.or(watchdog.id()).unwrap_or_default();
        let tree = Arc::new(Mutex::new(Tree::new(id, marker)));
        LIVE.lock().insert(id, tree.clone());
        Ok(Self { id, tree, breach: Arc::default(), supervisor: None, _watchdog: watchdog })
    }

    /// Kills the group as soon as it is seen to take more than `allowance`.
    ///
    /// The kernel can hold a whole tree to a limit only in a cgroup, which few processes may make.
    pub(super) fn supervise(&mut self, allowance: Allowance) -> Result<()> {
        let id = self.id;
        let tree = self.tree.clone();
        let breach = self.breach.clone();
        let (supervisor, ended) = mpsc::channel();
        thread::Builder::new().name("autoclaw-limits".into()).spawn(move || {
            let mut pause = Duration::from_millis(5);
            while ended.recv_timeout(pause) == Err(mpsc::RecvTimeoutError::Timeout) {
                let tree = &mut *tree.lock();
                let started = Instant::now();
                tree.refresh();
                if let Some(limit) = allowance.broken_by(tree) {
                    *breach.lock() = Some(limit);
                    return kill(id, tree);
                }
                // A large tree is dear to look at, and must not be left alone for long either.
                pause = (started.elapsed() * 10)
                    .clamp(Duration::from_millis(10), Duration::from_millis(50));
            }
        })?;
        self.supervisor = Some(supervisor);
        Ok(())
    }

    /// Kills what is left, and says whether a limit was the end of the group. This blocks.
    pub(super) fn end(self) -> Option<Limit> {
        let breach = self.breach.clone();
        drop(self);
        *breach.lock()
    }
}

impl Allowance {
    fn broken_by(&self, tree: &Tree) -> Option<Limit> {
        if tree.processes() > self.processes {
            Some(Limit::Processes(self.processes))
        } else if tree.threads() > MAX_THREADS {
            Some(Limit::Threads(MAX_THREADS))
        } else {
            tree.holds_more_than(self.memory).then_some(Limit::Memory(self.memory))
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.supervisor.take();
        kill(self.id, &mut self.tree.lock());
        LIVE.lock().remove(&self.id);
    }
}

/// Kills every program that is still running, with its descendants. Then it sets aside the
/// protected files that they made, and removes their temporary folders. This blocks.
///
/// Call it last before the process exits. Without it, the same happens a moment afterwards.
pub fn kill_all() {
    let live = LIVE.lock().clone();
    for (id, tree) in live {
        kill(id, &mut tree.lock());
    }
    protection::finish_all();
    scratch::remove_all();
}

#[cfg(unix)]
fn kill(group: u32, tree: &mut Tree) {
    use rustix::process::{Pid, Signal, kill_process, kill_process_group};
    /// A process that waits for a disk cannot be killed until that answers.
    const PATIENCE: Duration = Duration::from_secs(2);

    let pid = |id: u32| Pid::from_raw(id.try_into().ok()?);
    let started = Instant::now();
    loop {
        // First, while parents still lead to their children.
        tree.refresh();
        // These fail for whatever has ended already.
        let _ = pid(group).map(|group| kill_process_group(group, Signal::KILL));
        let running = tree.running().filter_map(pid);
        let killed = running.filter(|one| kill_process(*one, Signal::KILL).is_ok()).count();
        if killed == 0 || started.elapsed() > PATIENCE {
            return;
        }
        thread::sleep(Duration::from_micros(500));
    }
}

/// Without process groups, only the child itself is killed, when it is dropped.
#[cfg(not(unix))]
fn kill(_group: u32, _tree: &mut Tree) {}
