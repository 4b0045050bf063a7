use std::{fmt, sync::Arc, time::SystemTime};

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{AgentConfig, TurnConfig, Update, exchange::Attempt, offer::Offer, update};
use crate::{
    error::{Code, Error, Result},
    hook::Middleware,
    human::Human,
    message::Handle,
    opaque::Opaque,
    search::Ranker,
    session::{Fold, Journal, Log, PendingCall, Record, Store, View},
    skill::{Schema, Skills, read_context},
    state::{Secrets, SessionKey, State},
};

/// A turn that is under way, as middleware sees it. Clones refer to the same turn.
///
/// ```
/// use autoclaw_core::{hook::{self, StepDecision}, message::Note};
///
/// let hurry = hook::before_step(|turn| async move {
///     if turn.view().turn().is_some_and(|so_far| so_far.steps == 20) {
///         turn.note(Note::new("hurry", "Twenty steps are gone. Come to an end.")).await?;
///     }
///     Ok(StepDecision::Proceed)
/// });
/// ```
#[derive(Clone)]
pub struct Turn {
    pub(super) running: Opaque<Running>,
}

pub(super) struct Running {
    pub(super) journal: Journal,
    pub(super) agent: Arc<AgentConfig>,
    pub(super) own: TurnConfig,
    pub(super) attempt: Mutex<Attempt>,
    pub(super) offer: Mutex<Offer>,
}

impl Turn {
    /// Takes the session's lease, and reads its log.
    pub(crate) async fn open(
        log: Arc<Log>,
        agent: Arc<AgentConfig>,
        mut own: TurnConfig,
    ) -> Result<Self> {
        if let Some(caller) = &own.caller {
            own.feed = caller.passing_on(own.feed.take());
        }
        let observers = agent.observers.clone();
        let key = log.key.clone();
        let feed = own.feed.clone();
        let listener = move |record: &Arc<Record>| {
            for observer in &observers {
                observer.post(&key, record);
            }
            if let Some(feed) = &feed {
                update::announce(feed, record);
            }
        };
        let journal =
            Journal::open(log, agent.clock.clone(), own.for_call, Box::new(listener)).await?;
        let offer = Mutex::new(Offer::new(&agent));
        let running = Running { journal, agent, own, attempt: Mutex::default(), offer };
        Ok(Self { running: Opaque::new(running) })
    }

    /// The tenant and the session.
    pub fn session(&self) -> &SessionKey {
        &self.running.journal.log.key
    }

    /// The session as it stands now.
    ///
    /// It is a snapshot. Drop it before anything more is logged, or the session has to be copied.
    pub fn view(&self) -> Arc<View> {
        self.running.journal.log.view()
    }

    /// The skills of the present step: the agent's own, and those of its sources.
    pub fn skills(&self) -> Arc<Skills> {
        self.running.offer.lock().skills.clone()
    }

    /// The agent's ranker, which has its [embedder](crate::agent::AgentBuilder::embedder) if it has one.
    pub fn ranker(&self) -> &Ranker {
        &self.running.agent.ranker
    }

    /// The store that holds the session.
    pub fn store(&self) -> &Arc<dyn Store> {
        &self.running.journal.log.store
    }

    /// The time of day by the agent's clock.
    pub fn now(&self) -> SystemTime {
        (self.running.journal.clock)()
    }

    /// The person behind the session.
    pub fn human(&self) -> &dyn Human {
        &*self.running.agent.human
    }

    /// The schema of the value that the caller is waiting for, if it asked for a typed answer.
    pub fn answer_schema(&self) -> Option<Schema> {
        self.running.own.answer.clone()
    }

    /// Fires when the turn is cancelled, dropped or over.
    pub fn cancellation(&self) -> &CancellationToken {
        &self.running.own.cancel
    }

    /// The turn's [context](crate::agent::TurnBuilder::context). It is an error if there is none, or
    /// if it is not a `T`.
    pub fn context<T: DeserializeOwned>(&self) -> Result<T> {
        read_context(self.whole_context()?.as_deref())
    }

    pub(crate) fn whole_context(&self) -> Result<Option<Arc<Value>>> {
        self.view().whole_context(&self.secrets())
    }

    /// The [`Fold`] of the log so far that [`Middleware::folds`] has asked for.
    ///
    /// It is a snapshot. Drop it before anything more is logged, or it has to be copied.
    pub fn fold<F: Fold>(&self) -> Result<Arc<F>> {
        self.view().fold().ok_or_else(|| {
            Error::new(Code::Config, format!("no middleware has added the fold `{}`", F::NAME))
                .with_hint("Add it in `Middleware::folds`.")
        })
    }

    /// The call with this handle, if it is open, with any secrets back in it.
    pub fn open_call(&self, handle: Handle) -> Result<Option<PendingCall>> {
        let view = self.view();
        view.pending_call(handle).map(|call| view.whole_call(call, &self.secrets())).transpose()
    }

    /// The placeholder of one of the agent's secrets, such as `[secret API_KEY]`, if `text` holds any.
    pub fn placeholder_in(&self, text: &str) -> Option<String> {
        self.secrets().placeholder_in(text)
    }

    pub(crate) fn journal(&self) -> &Journal {
        &self.running.journal
    }

    pub(crate) fn middleware(&self) -> &[Arc<dyn Middleware>] {
        &self.running.agent.middleware
    }

    /// Every secret that the agent knows, and those of its sources' skills.
    pub(crate) fn secrets(&self) -> Arc<Secrets> {
        self.running.offer.lock().secrets.clone()
    }

    /// The state as skills wrote it, with any secrets back in it.
    pub(super) fn state(&self) -> State {
        self.view().whole_state(&self.secrets())
    }

    pub(crate) fn show(&self, update: impl FnOnce() -> Update) {
        if let Some(feed) = &self.running.own.feed {
            feed(update());
        }
    }
}

impl fmt::Debug for Turn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Turn").field(self.session()).finish()
    }
}
