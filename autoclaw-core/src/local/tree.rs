//! Finds a program's descendants in `/proc`. Where there is none, it finds nothing.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

/// The variable by which a descendant is known after it has left its parent and its group.
pub(super) const MARKER: &str = "AUTOCLAW_RUN";

/// The processes of one group, all that have their marker, and all that descend from those.
pub(super) struct Tree {
    group: u32,
    /// `NAME=VALUE`, as it stands in a process's environment.
    marker: String,
    /// When the group's leader started. No older process can belong.
    since: u64,
    members: BTreeMap<u32, Status>,
    /// Processes that were looked at once, and need not be again.
    strangers: BTreeSet<u32>,
}

#[derive(Clone, Copy)]
struct Status {
    parent: u32,
    group: u32,
    started: u64,
    threads: u64,
    has_ended: bool,
}

impl Tree {
    pub(super) fn new(group: u32, marker: &str) -> Self {
        Self {
            group,
            marker: format!("{MARKER}={marker}"),
            since: status(group).map_or(0, |leader| leader.started),
            members: BTreeMap::new(),
            strangers: BTreeSet::new(),
        }
    }

    /// Looks at the processes that exist now. This blocks.
    pub(super) fn refresh(&mut self) {
        let listing = fs::read_dir("/proc").into_iter().flatten().flatten();
        let all: BTreeSet<u32> =
            listing.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
        self.strangers.retain(|id| all.contains(id));
        let mut unknown: Vec<_> =
            all.difference(&self.strangers).filter_map(|id| Some((*id, status(*id)?))).collect();
        // A parent is older than its children, so it is judged first.
        unknown.sort_by_key(|(id, status)| (status.started, *id));

        let earlier = std::mem::take(&mut self.members);
        for (id, status) in unknown {
            let is_member = status.group == self.group
                || earlier.get(&id).is_some_and(|then| then.started == status.started)
                || self.members.contains_key(&status.parent)
                || status.started >= self.since && !status.has_ended && self.has_marker(id);
            if is_member {
                self.members.insert(id, status);
            } else if status.started < self.since || self.strangers.contains(&status.parent) {
                self.strangers.insert(id);
            }
        }
    }

    /// The members that can still run.
    pub(super) fn running(&self) -> impl Iterator<Item = u32> {
        self.members.iter().filter(|(_, status)| !status.has_ended).map(|(id, _)| *id)
    }

    pub(super) fn processes(&self) -> usize {
        self.members.len()
    }

    pub(super) fn threads(&self) -> u64 {
        self.members.values().map(|status| status.threads).sum()
    }

    /// Whether the members together hold more than `bytes`, apart from files. This blocks.
    pub(super) fn holds_more_than(&self, bytes: u64) -> bool {
        let resident = |id| kilobytes(id, "status", &["RssAnon:", "RssShmem:", "VmSwap:"]);
        // That counts a page once for each process that shares it. This does not, and is slower.
        let share = |id| kilobytes(id, "smaps_rollup", &["Pss_Anon:", "Pss_Shmem:", "SwapPss:"]);
        self.running().filter_map(resident).sum::<u64>() > bytes / 1024
            && self.running().filter_map(|id| share(id).or_else(|| resident(id))).sum::<u64>()
                > bytes / 1024
    }

    fn has_marker(&self, id: u32) -> bool {
        let read = || fs::read(format!("/proc/{id}/environ"));
        let Ok(mut variables) = read() else { return false };
        // For a moment, a process that is starting a program has none.
        if variables.is_empty() {
            std::thread::sleep(std::time::Duration::from_millis(2));
            variables = read().unwrap_or_default();
        }
        variables.split(|byte| *byte == 0).any(|variable| variable == self.marker.as_bytes())
    }
}

fn status(id: u32) -> Option<Status> {
    let bytes = fs::read(format!("/proc/{id}/stat")).ok()?;
    // The name comes first, and can hold anything.
    let after_name = &bytes[bytes.iter().rposition(|byte| *byte == b')')? + 1..];
    let fields: Vec<_> = str::from_utf8(after_name).ok()?.split_whitespace().collect();
    let threads = fields.get(17)?.parse().ok()?;
    Some(Status {
        parent: fields.get(1)?.parse().ok()?,
        group: fields.get(2)?.parse().ok()?,
        started: fields.get(19)?.parse().ok()?,
        threads,
        has_ended: matches!(*fields.first()?, "Z" | "X") && threads <= 1,
    })
}

/// The sum of some figures in a file about a process. Its first thread may have ended, and then
/// only another can tell.
fn kilobytes(id: u32, file: &str, labels: &[&str]) -> Option<u64> {
    fs::read_dir(format!("/proc/{id}/task")).ok()?.flatten().find_map(|thread| {
        let text = fs::read(thread.path().join(file)).ok()?;
        let figure = |line: &str| {
            let rest = labels.iter().find_map(|label| line.strip_prefix(label))?;
            rest.split_whitespace().next()?.parse::<u64>().ok()
        };
        String::from_utf8_lossy(&text).lines().filter_map(figure).reduce(u64::saturating_add)
    })
}
