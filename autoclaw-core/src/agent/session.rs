use std::{fmt, sync::Arc};

use futures_util::FutureExt;

use super::{
    Agent, TurnBuilder,
    delegate::Delegation,
    directory,
    mail::{self, Letter},
    run::Driver,
    start::{Action, Word},
};
use crate::{
    engine::{Turn, TurnConfig},
    error::{Code, Error, Result},
    human::{Answer, Verdict},
    message::{Block, Handle, Input},
    session::{Compacted, Event, Log, Record, Transcript, View},
    state::{Permissions, SessionId, SessionKey, State},
    telemetry::Report,
};

/// One conversation. It runs one turn at a time, which any handle on it can steer or cancel.
///
/// ```
/// use autoclaw_core::prelude::*;
///
/// async fn go_on(agent: &Agent) -> Result<String> {
///     let session = agent.open("ticket-4711");
///     Ok(session.send("Where were we?").await?.answer()?.into())
/// }
/// ```
#[derive(Clone)]
pub struct Session {
    shared: Arc<Shared>,
}

struct Shared {
    agent: Agent,
    log: Arc<Log>,
    delegation: Option<Delegation>,
}

impl Session {
    pub(super) fn new(agent: Agent, id: SessionId, delegation: Option<Delegation>) -> Self {
        let key = SessionKey::new(agent.tenant(), id);
        let log = Log::new(agent.settings().store.clone(), key, agent.built.empty_view.clone());
        let shared = Shared { agent, log: Arc::new(log), delegation };
        Self { shared: Arc::new(shared) }
    }

    pub(crate) fn log(&self) -> &Arc<Log> {
        &self.shared.log
    }

    pub(super) fn delegation(&self) -> Option<&Delegation> {
        self.shared.delegation.as_ref()
    }

    /// The session's id.
    pub fn id(&self) -> &SessionId {
        &self.log().key.id
    }

    /// The agent that runs it.
    pub fn agent(&self) -> &Agent {
        &self.shared.agent
    }

    /// Starts a turn with a message. Await it, stream it, or ask it for a typed answer.
    ///
    /// A turn that was left unfinished is closed first, and its open calls get results.
    pub fn send(&self, message: impl Into<Input>) -> TurnBuilder {
        TurnBuilder::new(self.clone(), Action::Message(message.into()))
    }

    /// As [`send`](Self::send), but an unfinished turn is left alone and gives
    /// `ERROR_SESSION_BUSY`.
    pub fn send_if_idle(&self, message: impl Into<Input>) -> TurnBuilder {
        TurnBuilder::new(self.clone(), Action::IfIdle(message.into()))
    }

    /// Answers the last message afresh, in a turn that takes the place of the last.
    ///
    /// The model no longer sees the old turn, and its writes to the state are undone. The log keeps it,
    /// and its cost still counts. What its calls did to the world stands, and the model is told of those.
    /// The new turn has the old one's context, instructions and filter, unless you give others.
    ///
    /// ```
    /// use autoclaw_core::prelude::*;
    ///
    /// async fn try_again(session: &Session) -> Result<Reply> {
    ///     session.send("Name a port.").await?;
    ///     session.regenerate().await?;
    ///     session.edit("Name a port in Brittany.").await
    /// }
    /// ```
    pub fn regenerate(&self) -> TurnBuilder {
        TurnBuilder::new(self.clone(), Action::Replace(None))
    }

    /// As [`regenerate`](Self::regenerate), with `message` in the place of the last one.
    pub fn edit(&self, message: impl Into<Input>) -> TurnBuilder {
        TurnBuilder::new(self.clone(), Action::Replace(Some(message.into())))
    }

    /// Goes on with a turn that is waiting, was interrupted or has failed.
    ///
    /// Read-only and idempotent calls that were open run again. Any other that had started gets
    /// `ERROR_OUTCOME_UNKNOWN`.
    pub fn resume(&self) -> TurnBuilder {
        self.resume_with(Vec::new())
    }

    /// Logs all that a person has said on the waiting calls, and resumes.
    pub(crate) fn resume_with(&self, words: Vec<(Handle, Word)>) -> TurnBuilder {
        TurnBuilder::new(self.clone(), Action::Resume(words))
    }

    /// Logs a person's decision on a call in [`Reply::waiting`](super::Reply::waiting), and
    /// resumes.
    pub fn decide(&self, call: Handle, verdict: Verdict) -> TurnBuilder {
        self.resume_with(vec![(call, Word::Decision(verdict))])
    }

    /// Logs a person's answer to the question of a waiting call, and resumes.
    pub fn respond(&self, call: Handle, answer: Answer) -> TurnBuilder {
        self.resume_with(vec![(call, Word::Answer(answer))])
    }

    /// Adds a message to the turn that the session runs in this process. The model sees it at its
    /// next step.
    ///
    /// Returns `false` if there is none. The message is then not kept, so [`send`](Self::send) it
    /// instead. With several workers, use [`steer_anywhere`](Self::steer_anywhere).
    #[must_use = "if no turn is running, the message has to be sent"]
    pub fn steer(&self, message: impl Into<Input>) -> bool {
        self.tell_here(&Letter::Steer(message.into()))
    }

    /// Cancels the turn that the session runs in this process, which fails with `ERROR_CANCELLED`.
    /// The session stays usable.
    ///
    /// Returns `false` if there is none, as when one has been spawned but has not yet started. With
    /// several workers, use [`cancel_anywhere`](Self::cancel_anywhere).
    pub fn cancel(&self) -> bool {
        self.tell_here(&Letter::Cancel)
    }

    /// As [`steer`](Self::steer), on whichever worker runs the turn.
    ///
    /// Another worker is reached through the store, within half a second. If that worker has died,
    /// this returns `false` after five.
    pub async fn steer_anywhere(&self, message: impl Into<Input>) -> Result<bool> {
        let mut message = message.into();
        // The letter may lie in the store for a moment.
        for text in message.content.blocks_mut().iter_mut().filter_map(Block::text_mut) {
            self.agent().secrets().scrub(text);
        }
        self.tell_anywhere(&Letter::Steer(message)).await
    }

    /// As [`cancel`](Self::cancel), on whichever worker runs the turn. It takes as long as
    /// [`steer_anywhere`](Self::steer_anywhere).
    pub async fn cancel_anywhere(&self) -> Result<bool> {
        self.tell_anywhere(&Letter::Cancel).await
    }

    fn tell_here(&self, letter: &Letter) -> bool {
        let running = directory::find(&self.log().store, &self.log().key);
        running.is_some_and(|(turn, inbox)| self.may_tell(&turn.view()) && letter.put_in(&inbox))
    }

    async fn tell_anywhere(&self, letter: &Letter) -> Result<bool> {
        if self.tell_here(letter) {
            return Ok(true);
        }
        let view = self.view().await?;
        Ok(self.may_tell(&view) && mail::send(self.log(), &view, letter).await?)
    }

    /// A browser can guess the id of a sub-agent's session, so that alone gives no say in it.
    fn may_tell(&self, view: &View) -> bool {
        view.parent().is_none() || self.delegation().is_some()
    }

    /// Summarizes the history now. `None` if that would not make it smaller.
    pub async fn compact(&self) -> Result<Option<Compacted>> {
        let Some(compaction) = &self.agent().settings().compaction else {
            return Err(Error::config("compaction is turned off for this agent"));
        };
        self.between_turns(|turn| async move {
            if turn.view().pending_calls().next().is_some() {
                let message = "the session has calls that are still open";
                return Err(Error::new(Code::SessionBusy, message));
            }
            compaction.on_demand(&turn).boxed().await
        })
        .await
    }

    /// Logs the writes that `write` makes to the state. No turn may be running.
    pub async fn write_state(&self, write: impl FnOnce(&State) -> Result<()>) -> Result<()> {
        self.between_turns(|turn| async move { turn.write_state(write).await }).await
    }

    /// Limits what the session's calls may do from now on, whichever agent runs them. No turn may be
    /// running.
    ///
    /// The limit is in the log, so it outlasts a restart, and no skill or middleware can lift it. An
    /// agent's own [permissions](super::AgentBuilder::permissions) still apply, and
    /// [`Permissions::Full`] leaves only those.
    pub async fn set_permissions(&self, limit: Permissions) -> Result<()> {
        self.between_turns(|turn| async move {
            if turn.view().permissions() == limit {
                return Ok(());
            }
            turn.append(Event::Permissions { limit }).await
        })
        .await
    }

    /// Does `work` under the session's lease.
    pub(crate) async fn between_turns<T, F>(&self, work: impl FnOnce(Turn) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let driver = Driver::open(self, TurnConfig::default()).await?;
        let result = work(driver.turn().clone()).await;
        driver.close().await;
        result
    }

    /// The session as the store has it now: its history, state, token use and open calls.
    pub async fn view(&self) -> Result<Arc<View>> {
        self.log().latest().await
    }

    /// The whole log. Its attachments are references, which the agent's archive can
    /// [`load`](crate::session::Archive::load).
    pub async fn records(&self) -> Result<Vec<Arc<Record>>> {
        self.log().records().await
    }

    /// The session's timings, token use and cache behaviour.
    pub async fn report(&self) -> Result<Report> {
        self.log().wait_for_epilogue().await;
        let mut pages = self.log().pages(0);
        let mut report = Report::default();
        while let Some(page) = pages.next().await? {
            page.iter().try_for_each(|record| report.push(record))?;
        }
        Ok(report)
    }

    /// The session as a transcript, with every known secret taken out wherever it appears.
    pub async fn transcript(&self) -> Result<Transcript> {
        let agent = self.agent();
        let mut transcript = agent.archive().transcript_of(&self.records().await?).await?;
        transcript.header.policy = agent.settings().policy()?;
        transcript.scrubbed(agent.secrets())
    }

    /// A new session that starts with the first `events` events of this one, or with all of them.
    pub async fn fork(&self, events: Option<u64>) -> Result<Self> {
        let fork = self.agent().session();
        self.agent().archive().fork(self.id(), events, fork.id()).await.map(|()| fork)
    }

    /// Removes the session from the store. No turn may be running.
    pub async fn delete(&self) -> Result<()> {
        self.agent().archive().remove(&self.log().key.checked()?).await?;
        self.log().forget();
        Ok(())
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Session").field(&self.log().key).finish()
    }
}
