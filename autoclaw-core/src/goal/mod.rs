//! Goals, which only an independent check can complete.
//!
#![cfg_attr(doc, doc = include_str!("../../docs/work.md"))]

mod auditor;
mod claim;
#[cfg(feature = "local")]
mod command;
mod pursuit;
mod verifier;

use std::{fmt, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

#[cfg(feature = "local")]
pub(crate) use self::command::Check;
pub use self::{
    auditor::Auditor,
    verifier::{Claim, Finding, Verifier},
};
use crate::{
    agent::{AgentBuilder, Extension, Reply, Session},
    error::{Code, Error, Result},
    session::{Event, Outcome},
};

/// The key of the session's state under which [`GoalProgress`] is kept.
const KEY: &str = "autoclaw:goal";

/// An objective and its acceptance checks. Add it to an agent with `extend`, then
/// [`pursue`](Self::pursue) it.
#[derive(Clone)]
#[must_use]
pub struct Goal {
    objective: String,
    checks: Vec<(String, Arc<dyn Verifier>)>,
    rounds: u64,
    check_timeout: Duration,
}

/// How far a session has got with its goal.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GoalProgress {
    /// What is to be achieved.
    pub objective: String,
    /// What has to hold.
    pub checks: Vec<String>,
    /// Whether it has been.
    pub status: Status,
    /// How many claims of this turn were rejected.
    pub rejections: u64,
    /// What each check found when it last ran.
    pub findings: Vec<Finding>,
    /// The model's own account, from its last claim.
    pub summary: String,
}

/// Where a goal stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// It is not complete. The reply says why the work stopped.
    #[default]
    Open,
    /// Every check passed.
    Complete,
    /// The model says that it cannot go on.
    Blocked,
}

/// How a pursuit ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use = "the goal may not be complete"]
pub struct GoalReport {
    /// The goal.
    pub progress: GoalProgress,
    /// The turn, or `None` if the goal was complete already.
    pub reply: Option<Reply>,
}

impl GoalReport {
    /// The model's account if the goal is complete, and a coded error if it is not.
    pub fn completed(&self) -> Result<&str> {
        let GoalProgress { status, summary, .. } = &self.progress;
        match (status, &self.reply) {
            (Status::Complete, _) => Ok(summary),
            (Status::Open, Some(reply)) if reply.outcome != Outcome::Answered => reply.answer(),
            (Status::Open, _) => Err(Error::new(Code::BudgetExceeded, "the goal is not complete")),
            (Status::Blocked, _) => Err(Error::new("ERROR_GOAL_BLOCKED", summary)),
        }
    }
}

/// A point in the log at which checks passed. `session.fork(Some(checkpoint.events))` starts from
/// it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Checkpoint {
    /// How many events the session had.
    pub events: u64,
    /// The checks that passed.
    pub passed: Vec<String>,
}

impl Goal {
    /// A goal with no checks yet. It needs at least one.
    pub fn new(objective: impl Into<String>) -> Self {
        Self {
            objective: objective.into(),
            checks: Vec::new(),
            rounds: 10,
            check_timeout: Duration::from_secs(600),
        }
    }

    /// Adds something that has to hold, in words that the model sees, and what decides whether it
    /// does.
    pub fn check(mut self, criterion: impl Into<String>, verifier: impl Verifier) -> Self {
        self.checks.push((criterion.into(), Arc::new(verifier)));
        self
    }

    /// Sets how often the model may stop without having completed the goal. The default is 10.
    ///
    /// The agent's [`Budget`](crate::policy::Budget) limits the steps, tokens and time of all
    /// rounds together.
    pub fn rounds(self, rounds: u64) -> Self {
        Self { rounds, ..self }
    }

    /// Sets how long each check may take before it counts as failed. The default is ten minutes.
    pub fn check_timeout(self, check_timeout: Duration) -> Self {
        Self { check_timeout, ..self }
    }

    /// Works on the goal in `session`, whose agent has to have been extended with it.
    ///
    /// An unfinished turn is resumed. After a goal was blocked or ran out of budget, it starts a
    /// new one.
    pub async fn pursue(&self, session: &Session) -> Result<GoalReport> {
        let another = || {
            Error::config("the session's agent does not have this goal")
                .with_hint("Build it with `.extend(goal.clone())`.")
        };
        if !session.agent().skills().contains(claim::NAME) {
            return Err(another());
        }
        let own = async || {
            Ok::<_, Error>(Self::progress(session).await?.filter(|progress| self.is(progress)))
        };
        let reply = match own().await? {
            Some(_) if session.view().await?.is_resumable() => Some(session.resume().await?),
            Some(progress) if progress.status == Status::Complete => None,
            _ => Some(session.send(&self.objective).await?),
        };
        Ok(GoalReport { progress: own().await?.ok_or_else(another)?, reply })
    }

    /// Where the goal of `session` stands, if it has one.
    pub async fn progress(session: &Session) -> Result<Option<GoalProgress>> {
        session.view().await?.state().get(KEY)
    }

    /// Each point of `session` at which a claim had at least one check pass, in order.
    pub async fn checkpoints(session: &Session) -> Result<Vec<Checkpoint>> {
        let mut checkpoints = Vec::new();
        for record in session.records().await? {
            if let Event::Custom { name, data } = &record.event
                && name == pursuit::CHECKPOINT
            {
                checkpoints
                    .push(Checkpoint { events: record.seq + 1, passed: Vec::deserialize(data)? });
            }
        }
        Ok(checkpoints)
    }

    fn opening(&self) -> GoalProgress {
        let checks = self.checks.iter().map(|(criterion, _)| criterion.clone()).collect();
        GoalProgress { objective: self.objective.clone(), checks, ..GoalProgress::default() }
    }

    fn is(&self, progress: &GoalProgress) -> bool {
        progress.objective == self.objective
            && progress.checks.iter().eq(self.checks.iter().map(|check| &check.0))
    }
}

impl Extension for Goal {
    fn install(self, agent: AgentBuilder) -> Result<AgentBuilder> {
        if self.checks.is_empty() {
            return Err(Error::config("a goal with no check could never be verified")
                .with_hint("Add one with `check`."));
        }
        Ok(agent.skills(claim::skill(self.clone())?).middleware(pursuit::Pursuit(self)))
    }
}

impl fmt::Debug for Goal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Goal").field("objective", &self.objective).finish_non_exhaustive()
    }
}
