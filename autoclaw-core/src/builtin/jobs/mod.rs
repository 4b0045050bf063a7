//! Work that goes on in the background, while a turn does and after it.

mod log;
mod sessions;
mod skills;
mod table;
mod wake;

use std::{fmt, sync::Arc};

use futures_util::{FutureExt, future::BoxFuture};

pub use self::log::JobLog;
use self::{
    sessions::RunningSessions,
    table::{Job, Records, Table},
};
use crate::{
    agent::{AgentBuilder, Extension, Session, TurnBuilder},
    error::{Error, Result},
    skill::{Context, Skills},
};

type Waker = Arc<dyn Fn(Session, TurnBuilder) -> BoxFuture<'static, Result<()>> + Send + Sync>;

/// An [`Extension`] with `job_list`, `job_output` and `job_kill`. A session sees only its own jobs.
///
/// When a job ends, the model is told at its next step. If no turn is running, one is started. Jobs
/// live in this process, so after a restart they are reported as lost.
#[derive(Clone)]
#[must_use]
pub struct Jobs {
    table: Arc<Table>,
    sessions: RunningSessions,
    waker: Waker,
    #[cfg(feature = "local")]
    code: Option<super::CodeRunner>,
}

impl Default for Jobs {
    fn default() -> Self {
        Self {
            table: Arc::default(),
            sessions: RunningSessions::default(),
            waker: Arc::new(|_, turn| async { turn.await.map(drop) }.boxed()),
            #[cfg(feature = "local")]
            code: None,
        }
    }
}

impl Jobs {
    /// No jobs yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds `job_start`, with which the model runs a script as a job.
    #[cfg(feature = "local")]
    pub fn code(self, runner: super::CodeRunner) -> Self {
        Self { code: Some(runner), ..self }
    }

    /// Sets what runs the turn that a finished job starts, as to stream it to the user. Pass on its
    /// error: after `ERROR_SESSION_BUSY` it is tried again. By default the reply is only in the
    /// log.
    pub fn on_wake<F>(self, run: impl Fn(Session, TurnBuilder) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        Self { waker: Arc::new(move |session, turn| run(session, turn).boxed()), ..self }
    }

    /// Starts `work` as a job of the session that runs the skill which was given `cx`, and returns
    /// the job's number. Its last words go to the model. A session can have 16 running.
    ///
    /// The work is a tokio task, so unlike a skill it must not block.
    pub fn start<D, F>(
        &self,
        cx: &Context<D>,
        title: &str,
        work: impl FnOnce(JobLog) -> F,
    ) -> Result<u64>
    where
        F: Future<Output = Result<String>> + Send + 'static,
    {
        let session = self.sessions.get(&cx.call.session).ok_or_else(|| {
            Error::config("a job needs a session of an agent that has these jobs")
                .with_hint("Build the agent with `.extend(jobs.clone())`.")
        })?;
        let number = cx.handle().0;
        let job = Job::new(title);
        self.table.add(&cx.call.session, number, job.clone())?;
        let record = table::Record::running(title);
        cx.state().update(table::KEY, move |records: &mut Records| {
            drop(records.insert(number, record.clone()))
        })?;
        let work = work(job.log.clone());
        let jobs = self.clone();
        tokio::spawn(async move {
            job.run(work).await;
            wake::wake(&jobs, session, number, &job).await;
        });
        Ok(number)
    }
}

impl Extension for Jobs {
    fn install(self, agent: AgentBuilder) -> Result<AgentBuilder> {
        let skills: Skills = skills::all(&self)?.into_iter().collect();
        let Self { table, sessions, .. } = self;
        let agent = agent.during_turns(move |session| sessions.register(session));
        Ok(agent.skills(skills).middleware(wake::Herald(table)))
    }
}

impl fmt::Debug for Jobs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Jobs").finish_non_exhaustive()
    }
}
