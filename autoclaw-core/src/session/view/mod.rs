//! Folds events into the present state of a session.

mod apply;
mod errand;
mod meter;
mod pending;
mod tally;
mod toolbox;
mod turn;
mod undo;
mod window;
mod withheld;

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

pub(crate) use self::{errand::Earlier, pending::Delegate};
use self::{errand::Errand, pending::Pending, undo::Undo, window::Window, withheld::Withheld};
pub use self::{
    meter::TokenMeter,
    pending::PendingCall,
    tally::Count,
    turn::{Ending, TurnView},
};
use super::{Aside, Event, Fold, Folds, Numbering, Offering, Origin, Summary};
use crate::{
    error::Result,
    message::{Handle, History, Input, Message, Prompt, Route, Usage, UsageByModel},
    state::{Permissions, SessionId, State, Values},
};

/// What a session's events add up to: the next request, the state and the progress of the turn.
///
/// Its history is valid at every point. A reply that makes calls joins it only together with all of
/// their results.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct View {
    len: u64,
    last_writer: u32,
    numbering: Numbering,
    parent: Option<SessionId>,
    permissions: Option<Permissions>,
    window: Window,
    is_compacted: bool,
    pending: Option<Pending>,
    route: Option<Route>,
    /// By model, with whether each is only a guess.
    learned_windows: BTreeMap<String, (u64, bool)>,
    state: Arc<Values>,
    withheld: Withheld,
    first_request: Option<(Handle, Arc<str>)>,
    turn: Option<TurnView>,
    /// The last turn, if it failed.
    failed: Option<TurnView>,
    usage: UsageByModel,
    /// That of the latest turn.
    origin: Option<Origin>,
    undo: Undo,
    errand: Errand,
    #[serde(skip)]
    pub(super) folds: Folds,
}

impl View {
    /// The view after `events`.
    pub fn of<'a>(events: impl IntoIterator<Item = &'a Event>) -> Result<Self> {
        let mut view = Self::default();
        events.into_iter().try_for_each(|event| view.apply(event, 0))?;
        Ok(view)
    }

    pub(crate) fn with_folds(folds: Folds) -> Self {
        Self { folds, ..Self::default() }
    }

    /// The fold `F`, if the agent that read this view has middleware that keeps it.
    pub fn fold<F: Fold>(&self) -> Option<Arc<F>> {
        self.folds.get()
    }

    /// Who or what started the latest turn, if there has been one.
    pub fn origin(&self) -> Option<&Origin> {
        self.origin.as_ref()
    }

    /// How many events have been applied.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether the session has no events.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The system prompt and tools of the next request. A deferred skill is among them once it is
    /// loaded, and then comes with a [message](crate::message::Entry::tool_changes).
    pub fn prompt(&self) -> &Arc<Prompt> {
        &self.window.prompt
    }

    /// The system prompt and every tool, as they were logged.
    pub fn logged_prompt(&self) -> &Arc<Prompt> {
        &self.window.toolbox.logged
    }

    /// The part of the prompt that starts each request: all but the tools that came with a message.
    pub fn fixed_prompt(&self) -> &Arc<Prompt> {
        &self.window.toolbox.fixed
    }

    /// Which skills are sent without being loaded.
    pub fn offering(&self) -> &Offering {
        &self.window.toolbox.offering
    }

    /// Whether the model has the skill `name`, or gets it with the next message.
    pub fn has_skill(&self, name: &str) -> bool {
        self.is_loaded(name) || self.prompt().tools.iter().any(|it| it.name == name)
    }

    pub(crate) fn is_loaded(&self, name: &str) -> bool {
        self.window.toolbox.has_loaded(name)
    }

    /// The session whose call this one works for.
    pub fn parent(&self) -> Option<&SessionId> {
        self.parent.as_ref()
    }

    /// The most that the session lets a call do. Its agent may allow less.
    pub fn permissions(&self) -> Permissions {
        self.permissions.unwrap_or(Permissions::Full)
    }

    /// The handles so far, and the next one.
    pub fn numbering(&self) -> Numbering {
        self.numbering
    }

    /// The messages of the next request.
    pub fn history(&self) -> &History {
        &self.window.history
    }

    /// How many of those messages the model has been sent and has replied to.
    pub fn seen(&self) -> usize {
        self.window.seen
    }

    /// The summary at the start of the history, if there is one.
    pub fn summary(&self) -> Option<&Summary> {
        self.window.summary.as_deref()
    }

    /// The size of the next request: the provider's last count, plus an estimate of what was added.
    pub fn tokens(&self) -> u64 {
        self.window.tokens()
    }

    /// Whether any message of the next request has an image or a document.
    pub fn has_attachments(&self) -> bool {
        self.window.size.images() > 0
    }

    /// The model of the last step.
    pub fn route(&self) -> Option<&Route> {
        self.route.as_ref()
    }

    /// The window of `route`'s model, lowered to whatever overflow errors have shown.
    pub fn window_of(&self, route: &Route) -> Option<u64> {
        self.learned_windows
            .get(&route.model)
            .map(|(tokens, _)| *tokens)
            .into_iter()
            .chain(route.window)
            .min()
    }

    /// The state as the log has it, with placeholders for secrets. Writing to this copy changes
    /// nothing.
    pub fn state(&self) -> State {
        State::over(self.state.clone())
    }

    /// The state as JSON.
    pub fn values(&self) -> &Values {
        &self.state
    }

    /// The user's first message.
    pub fn first_request(&self) -> Option<(Handle, &str)> {
        self.first_request.as_ref().map(|(handle, text)| (*handle, &**text))
    }

    /// The turn that has started and not ended.
    pub fn turn(&self) -> Option<&TurnView> {
        self.turn.as_ref()
    }

    /// Whether there is a turn to resume: one that is waiting, was interrupted or has failed.
    pub fn is_resumable(&self) -> bool {
        self.turn.is_some() || self.failed.is_some()
    }

    /// The calls of the last reply that have no result yet.
    pub fn pending_calls(&self) -> impl Iterator<Item = &PendingCall> {
        self.pending.iter().flat_map(Pending::open)
    }

    /// The calls that wait for a person's decision or answer, with those of sub-agents.
    pub fn waiting(&self) -> impl Iterator<Item = &PendingCall> {
        let all = self.pending_calls().chain(self.relayed_calls());
        all.filter(|call| call.open_approval().is_some() || call.open_question().is_some())
    }

    /// The calls of sub-agents about which a person has been asked.
    pub(crate) fn relayed_calls(&self) -> impl Iterator<Item = &PendingCall> {
        self.pending.iter().flat_map(|step| &step.relayed)
    }

    /// The call with this handle, if it has no result yet. It can be a sub-agent's.
    pub fn pending_call(&self, handle: Handle) -> Option<&PendingCall> {
        self.pending.as_ref()?.get(handle)
    }

    /// What every request so far has used, with the asides, those that failed and those of delegates.
    pub fn usage(&self) -> Usage {
        self.usage.total()
    }

    /// The same, for each model.
    pub fn usage_by_model(&self) -> &UsageByModel {
        &self.usage
    }

    /// Whether the last turn failed in the middle of some words.
    pub(crate) fn broke_off(&self) -> bool {
        self.failed.as_ref().is_some_and(|turn| turn.broke_off)
    }

    /// What the last turn used, if it failed.
    pub(crate) fn failed_usage(&self) -> Option<Usage> {
        self.failed.as_ref().map(|turn| turn.usage)
    }

    /// The prompt and messages of an aside.
    pub fn aside(&self, aside: &Aside) -> (Arc<Prompt>, History) {
        let mut end = aside.keep.unwrap_or(0).min(self.history().len());
        if matches!(self.history().get(end).map(|entry| entry.message()), Some(Message::Results(_)))
        {
            end += 1;
        }
        let mut history: History = self.history()[..end].iter().cloned().collect();
        let prompt =
            aside.keep.map(|_| self.window.toolbox.prompt_with(&history)).unwrap_or_default();
        history.push(Message::User(Input::new(&aside.instruction)));
        (prompt, history)
    }

    /// Whether a snapshot is due at `len` events. Until a compaction it would be as large as the
    /// log, and until a summary it keeps growing, so it is taken ever less often.
    pub(crate) fn is_worth_saving(&self, len: u64) -> bool {
        len.is_multiple_of(512)
            && self.is_compacted
            && (len.is_power_of_two() || self.summary().is_some())
    }

    /// Whether anything has been taken out of the history, or changed in it.
    pub fn is_compacted(&self) -> bool {
        self.is_compacted
    }

    pub(crate) fn last_writer(&self) -> u32 {
        self.last_writer
    }
}
