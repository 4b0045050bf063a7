//! The jobs of this process, and what a session's state says of its own.

use std::{
    collections::{BTreeMap, VecDeque},
    panic::AssertUnwindSafe,
    sync::{Arc, OnceLock, atomic::AtomicBool},
};

use futures_util::FutureExt;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::JobLog;
use crate::{
    error::{Code, Error, Result},
    skill::panic_message,
    state::SessionKey,
};

pub(super) const KEY: &str = "autoclaw:jobs";
const MAX_RUNNING: usize = 16;
/// The output of this many jobs that have ended can still be read.
const MAX_ENDED: usize = 256;

pub(super) type Records = BTreeMap<u64, Record>;

/// A job as the model was last told of it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) title: String,
    pub(super) status: Status,
}

impl Record {
    pub(super) fn running(title: &str) -> Self {
        Self { title: title.into(), status: Status::Running }
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Status {
    Running,
    Finished,
    Failed,
    Killed,
    Lost,
}

pub(super) struct Job {
    pub(super) title: String,
    pub(super) log: JobLog,
    pub(super) kill: CancellationToken,
    /// How it ended, and its last words.
    pub(super) end: OnceLock<(Status, String)>,
    pub(super) ended: CancellationToken,
    /// The end is in the session's log.
    pub(super) told: AtomicBool,
}

impl Job {
    pub(super) fn new(title: &str) -> Arc<Self> {
        let (log, kill, end, ended, told) = Default::default();
        Arc::new(Self { title: title.into(), log, kill, end, ended, told })
    }

    pub(super) fn status(&self) -> Status {
        self.end.get().map_or(Status::Running, |(status, _)| *status)
    }

    pub(super) async fn run(&self, work: impl Future<Output = Result<String>>) {
        let end = match self.kill.run_until_cancelled(AssertUnwindSafe(work).catch_unwind()).await {
            Some(Ok(Ok(words))) => (Status::Finished, words),
            Some(Ok(Err(error))) => (Status::Failed, error.to_string()),
            Some(Err(panic)) => {
                (Status::Failed, format!("It panicked: {}", panic_message(&*panic)))
            }
            None => (Status::Killed, String::new()),
        };
        self.end.get_or_init(|| end);
        self.ended.cancel();
    }
}

#[derive(Default)]
pub(super) struct Table(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    jobs: BTreeMap<(SessionKey, u64), Arc<Job>>,
    /// Those whose end has been dealt with, oldest first.
    retired: VecDeque<Arc<Job>>,
}

impl Table {
    pub(super) fn add(&self, session: &SessionKey, number: u64, job: Arc<Job>) -> Result<()> {
        let running: Vec<_> =
            self.of(session).into_iter().filter(|(_, job)| job.end.get().is_none()).collect();
        if running.len() >= MAX_RUNNING || running.iter().any(|(other, _)| *other == number) {
            let message =
                format!("a call can start one job, and a session can have {MAX_RUNNING} running");
            return Err(Error::new(Code::BudgetExceeded, message));
        }
        self.0.lock().jobs.insert((session.clone(), number), job);
        Ok(())
    }

    pub(super) fn of(&self, session: &SessionKey) -> BTreeMap<u64, Arc<Job>> {
        let entries = self.0.lock();
        let own = (session.clone(), 0)..=(session.clone(), u64::MAX);
        entries.jobs.range(own).map(|((_, number), job)| (*number, job.clone())).collect()
    }

    pub(super) fn retire(&self, job: &Arc<Job>) {
        let entries = &mut *self.0.lock();
        entries.retired.push_back(job.clone());
        if entries.retired.len() > MAX_ENDED
            && let Some(oldest) = entries.retired.pop_front()
        {
            entries.jobs.retain(|_, job| !Arc::ptr_eq(job, &oldest));
        }
    }
}
