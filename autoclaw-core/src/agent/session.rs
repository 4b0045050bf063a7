use std::{collections::VecDeque, fmt, sync::Arc};

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{
    Agent, Sending,
    run::{Driver, Start},
};
use crate::{
    error::{Code, Error, Result},
    hook::Turn,
    human::{Answer, Verdict},
    message::{Handle, Input},
    session::{Compacted, Log, Record, Transcript, View},
    skill::Context,
    state::{SessionId, SessionKey, State},
    telemetry::Report,
};

/// One conversation. It runs one turn at a time; a clone can steer or cancel that turn.
#[derive(Clone)]
pub struct Session(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub(super) agent: Agent,
    pub(super) log: Arc<Log>,
    pub(super) inbox: Mutex<Inbox>,
}

#[derive(Default)]
pub(super) struct Inbox {
    /// Steering messages that are not yet in the log.
    pub(super) messages: VecDeque<Input>,
    /// Cancels the turn that will read them.
    pub(super) running: Option<CancellationToken>,
}

impl Session {
    pub(super) fn new(agent: Agent, key: SessionKey) -> Self {
        let log = Arc::new(Log::new(agent.0.settings.store.clone(), key));
        Self(Arc::new(Shared { agent, log, inbox: Mutex::default() }))
    }

    /// The session whose turn is running the skill which was given `cx`.
    pub fn of<D>(cx: &Context<D>) -> Option<Self> {
        Turn::of(cx)?.owner().clone().downcast().ok().map(Self)
    }

    /// The session's id.
    pub fn id(&self) -> &SessionId {
        &self.0.log.key.id
    }

    /// The agent that runs it.
    pub fn agent(&self) -> &Agent {
        &self.0.agent
    }

    /// Starts a turn with a message. Await it, stream it, or ask it for a typed answer.
    ///
    /// A turn that was left unfinished is closed first, and its open calls get results.
    pub fn send(&self, message: impl Into<Input>) -> Sending {
        Sending::new(self.clone(), Start::Message(message.into()))
    }

    /// As [`send`](Self::send), but an unfinished turn is left alone and gives
    /// `ERROR_SESSION_BUSY`.
    pub fn send_if_idle(&self, message: impl Into<Input>) -> Sending {
        Sending::new(self.clone(), Start::IfIdle(message.into()))
    }

    /// Goes on with a turn that is waiting, was interrupted or has failed.
    ///
    /// Read-only and idempotent calls that were open run again. Any other that had started gets
    /// `ERROR_OUTCOME_UNKNOWN`.
    pub fn resume(&self) -> Sending {
        Sending::new(self.clone(), Start::Resume)
    }

    /// Logs a person's decision on a call in [`Reply::waiting`](super::Reply::waiting), and
    /// resumes.
    pub fn decide(&self, call: Handle, verdict: Verdict) -> Sending {
        Sending::new(self.clone(), Start::Decision(call, verdict))
    }

    /// Logs a person's answer to the question of a waiting call, and resumes.
    pub fn respond(&self, call: Handle, answer: Answer) -> Sending {
        Sending::new(self.clone(), Start::Answer(call, answer))
    }

    /// Adds a message to the running turn. The model sees it at its next step.
    ///
    /// Returns `false` if this session and its clones run no turn. The message is then not kept, so
    /// [`send`](Self::send) it instead.
    #[must_use = "if no turn is running, the message has to be sent"]
    pub fn steer(&self, message: impl Into<Input>) -> bool {
        let (mut inbox, message) = (self.0.inbox.lock(), message.into());
        let running = inbox.running.is_some();
        if running && !message.is_blank() {
            inbox.messages.push_back(message);
        }
        running
    }

    /// Cancels the running turn, which fails with `ERROR_CANCELLED`. The session stays usable.
    ///
    /// Returns `false` if no turn is running, as when one has been spawned but has not yet started.
    pub fn cancel(&self) -> bool {
        self.0.inbox.lock().running.as_ref().map(CancellationToken::cancel).is_some()
    }

    /// Summarizes the history now. `None` if that would not make it smaller.
    pub async fn compact(&self) -> Result<Option<Compacted>> {
        let Some(compaction) = &self.0.agent.0.settings.compaction else {
            return Err(Error::config("compaction is turned off for this agent"));
        };
        let driver = Driver::open(self, None, None).await?;
        let has_open_calls = driver.turn().view().pending_calls().next().is_some();
        let compacted = match has_open_calls {
            true => Err(Error::new(Code::SessionBusy, "the session has calls that are still open")),
            false => compaction.on_demand(driver.turn()).boxed().await,
        };
        driver.close().await;
        compacted
    }

    /// Logs the writes that `write` makes to the state. No turn may be running.
    pub async fn write_state(&self, write: impl FnOnce(&State) -> Result<()>) -> Result<()> {
        let driver = Driver::open(self, None, None).await?;
        let written = driver.turn().write_state(write).await;
        driver.close().await;
        written
    }

    /// The session as the store has it now: its history, state, token use and open calls.
    pub async fn view(&self) -> Result<Arc<View>> {
        self.0.log.latest().await
    }

    /// The whole log. Its attachments are references, which the agent's archive can
    /// [`load`](crate::session::Archive::load).
    pub async fn records(&self) -> Result<Vec<Arc<Record>>> {
        self.0.log.records().await
    }

    /// The session's timings, token use and cache behaviour.
    pub async fn report(&self) -> Result<Report> {
        let (mut pages, mut report) = (self.0.log.pages(0), Report::default());
        while let Some(page) = pages.next().await? {
            page.iter().try_for_each(|record| report.push(record))?;
        }
        Ok(report)
    }

    /// The session as a transcript, with every known secret taken out wherever it appears.
    pub async fn transcript(&self) -> Result<Transcript> {
        let agent = self.agent();
        let mut transcript = agent.archive().transcript_of(&self.records().await?).await?;
        transcript.header.policy = agent.0.settings.policy()?;
        transcript.scrubbed(agent.secrets())
    }

    /// A new session that starts with the first `events` events of this one, or with all of them.
    pub async fn fork(&self, events: Option<u64>) -> Result<Self> {
        let fork = self.agent().session();
        self.agent().archive().fork(self.id(), events, fork.id()).await.map(|()| fork)
    }

    /// Removes the session from the store. No turn may be running.
    pub async fn delete(&self) -> Result<()> {
        self.agent().archive().remove(&self.0.log.key.checked()?).await?;
        self.0.log.forget();
        Ok(())
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Session").field(&self.0.log.key).finish()
    }
}
