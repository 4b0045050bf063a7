use std::{any::Any, fmt, sync::Arc, time::SystemTime};

use parking_lot::Mutex;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::{Middleware, ModelCall, NextRequest, offer::Offer};
use crate::{
    error::{Code, Error, Result},
    human::Human,
    message::{Handle, Note, Prompt, Response, Route, json},
    provider::Model,
    session::{
        Compacted, Event, Journal, PendingCall, Record, Scrubbed, Store, Timing, View, scrubbed,
    },
    skill::{Context, Schema, SkillSource, Skills},
    state::{Secrets, SessionKey, State},
};

/// What an agent's turns work with.
pub(crate) struct Equipment {
    pub(crate) model: Model,
    pub(crate) prompt: Arc<Prompt>,
    pub(crate) skills: Arc<Skills>,
    pub(crate) sources: Vec<Arc<dyn SkillSource>>,
    /// Outermost first.
    pub(crate) middleware: Vec<Arc<dyn Middleware>>,
    pub(crate) human: Arc<dyn Human>,
    pub(crate) secrets: Arc<Secrets>,
    pub(crate) trace_content: bool,
}

/// What happens during a turn, for whoever streams it.
pub(crate) enum Live {
    Text(String),
    Reasoning(String),
    Restart,
    Progress { call: Handle, message: String },
    Logged(Arc<Record>),
}

pub(crate) type Feed = Arc<dyn Fn(Live) + Send + Sync>;

/// A turn that is under way, as middleware sees it. Clones refer to the same turn.
#[derive(Clone)]
pub struct Turn(pub(super) Arc<Running>);

pub(super) struct Running {
    pub(super) journal: Journal,
    pub(super) equipment: Arc<Equipment>,
    pub(super) cancel: CancellationToken,
    pub(super) feed: Option<Feed>,
    pub(super) attempt: Mutex<Attempt>,
    pub(super) offer: Mutex<Offer>,
    answer: Option<Schema>,
    /// The session, which lives on a higher floor than this module.
    owner: Arc<dyn Any + Send + Sync>,
}

/// The latest try at the present step's request.
#[derive(Default)]
pub(super) struct Attempt {
    pub(super) shown: bool,
    pub(super) timing: Option<Timing>,
}

impl Turn {
    pub(crate) fn new(
        journal: Journal,
        equipment: Arc<Equipment>,
        owner: Arc<dyn Any + Send + Sync>,
        feed: Option<Feed>,
        answer: Option<Schema>,
    ) -> Self {
        Self(Arc::new(Running {
            journal,
            offer: Mutex::new(Offer::new(&equipment)),
            equipment,
            owner,
            cancel: CancellationToken::new(),
            feed,
            attempt: Mutex::default(),
            answer,
        }))
    }

    /// The turn that is running the skill which was given `cx`.
    pub fn of<D>(cx: &Context<D>) -> Option<Self> {
        cx.call.host.clone()?.downcast().ok().map(Self)
    }

    /// The tenant and the session.
    pub fn session(&self) -> &SessionKey {
        &self.0.journal.log.key
    }

    /// The session as it stands now.
    ///
    /// It is a snapshot. Drop it before anything more is logged, or the session has to be copied.
    pub fn view(&self) -> Arc<View> {
        self.0.journal.log.view()
    }

    /// The skills of the present step: the agent's own, and those of its sources.
    pub fn skills(&self) -> Arc<Skills> {
        self.0.offer.lock().skills.clone()
    }

    /// The store that holds the session.
    pub fn store(&self) -> &Arc<dyn Store> {
        &self.0.journal.log.store
    }

    /// The time of day by the agent's clock.
    pub fn now(&self) -> SystemTime {
        (self.0.journal.clock)()
    }

    /// The person behind the session.
    pub fn human(&self) -> &dyn Human {
        &*self.0.equipment.human
    }

    /// The schema of the value that the caller is waiting for, if it asked for a typed answer.
    pub fn answer_schema(&self) -> Option<Schema> {
        self.0.answer.clone()
    }

    /// Fires when the turn is cancelled, dropped or over.
    pub fn cancellation(&self) -> &CancellationToken {
        &self.0.cancel
    }

    /// Logs a message for the model. While calls are open, it follows their results.
    pub async fn note(&self, note: Note) -> Result<()> {
        self.log(Event::Note(note)).await
    }

    /// Logs a change to the history that the model sees. No call may be open.
    pub async fn compact(&self, compacted: Compacted) -> Result<()> {
        self.log(Event::Compacted(compacted)).await
    }

    /// Logs the writes that `write` makes to the session's state.
    pub async fn write_state(&self, write: impl FnOnce(&State) -> Result<()>) -> Result<()> {
        let writes = {
            let state = self.state();
            write(&state)?;
            state.writes_over(self.state().committed())?
        };
        self.log(Event::state(writes)).await
    }

    /// Logs an event of your own, which no model sees.
    pub async fn record(&self, name: impl Into<String>, data: impl Serialize) -> Result<()> {
        self.log(Event::Custom { name: name.into(), data: json::canonical(&data)? }).await
    }

    /// Logs any event that fits the log so far.
    pub async fn log(&self, event: Event) -> Result<()> {
        self.log_timed(event, None).await
    }

    /// The window and tool mode of `model`, which are logged if they differ from the last step's.
    pub async fn route(&self, model: &Model) -> Result<Route> {
        let route = self.admit(model)?.route().await?;
        if self.view().route() != Some(&route) {
            self.log(Event::Route(route.clone())).await?;
        }
        Ok(route)
    }

    /// A request for the next step, to the agent's own model.
    pub fn model_call(&self) -> ModelCall {
        ModelCall::new(self.0.equipment.model.clone())
    }

    /// Sends `call` through every middleware. Use it with [`ModelCall::into_aside`].
    pub async fn request(&self, call: ModelCall) -> Result<Response> {
        NextRequest::new(self).run(call).await
    }

    /// Keeps middleware from routing a local-only agent to a model that is not.
    pub(super) fn admit<'a>(&self, model: &'a Model) -> Result<&'a Model> {
        if self.0.equipment.model.is_local_only()
            && !model.is_local_only()
            && model.address()?.is_some()
        {
            return Err(Error::new(
                Code::PermissionDenied,
                format!("the agent is local-only, and {} is not", model.id()),
            )
            .with_hint("Call `local_only` on that model too."));
        }
        Ok(model)
    }

    pub(crate) fn owner(&self) -> &Arc<dyn Any + Send + Sync> {
        &self.0.owner
    }

    pub(crate) fn journal(&self) -> &Journal {
        &self.0.journal
    }

    pub(crate) fn middleware(&self) -> &[Arc<dyn Middleware>] {
        &self.0.equipment.middleware
    }

    /// Every secret that the agent knows, and those of its sources' skills.
    #[doc(hidden)]
    pub fn secrets(&self) -> Arc<Secrets> {
        self.0.offer.lock().secrets.clone()
    }

    /// The state as skills wrote it, with any secrets back in it.
    pub(super) fn state(&self) -> State {
        self.view().whole_state(&self.secrets())
    }

    /// The call with this handle, if it is open, with any secrets back in it.
    pub(crate) fn open_call(&self, handle: Handle) -> Result<Option<PendingCall>> {
        let view = self.view();
        view.pending_call(handle).map(|call| view.whole_call(call, &self.secrets())).transpose()
    }

    pub(super) async fn log_timed(&self, event: Event, timing: Option<Timing>) -> Result<()> {
        self.0.journal.append([Scrubbed::new(event, &self.secrets())?], timing).await
    }

    /// Logs all of `events`, or none.
    pub(crate) async fn log_together(&self, events: Vec<Event>) -> Result<()> {
        let secrets = self.secrets();
        let events = events.into_iter().map(|event| Scrubbed::new(event, &secrets));
        self.0.journal.append(events.collect::<Result<Vec<_>>>()?, None).await
    }

    /// `event` as it would be logged: with every known secret taken out.
    pub fn scrubbed(&self, mut event: Event) -> Event {
        let secrets = self.secrets();
        scrubbed::rewrite(&mut event, &|text| secrets.scrub(text));
        event
    }

    pub(super) fn show(&self, live: impl FnOnce() -> Live) {
        if let Some(feed) = &self.0.feed {
            feed(live());
        }
    }
}

impl fmt::Debug for Turn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Turn").field(self.session()).finish()
    }
}
