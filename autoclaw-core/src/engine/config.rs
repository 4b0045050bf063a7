//! What a turn is given to work with.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::{Caller, Feed, Observer};
use crate::{
    error::Result,
    hook::Middleware,
    human::Human,
    message::{Handle, Prompt},
    provider::Model,
    search::Ranker,
    session::{Clock, Folds, View},
    skill::{Schema, SkillSource, Skills},
    state::Secrets,
};

/// What all of an agent's turns share.
pub(crate) struct AgentConfig {
    pub(crate) model: Model,
    pub(crate) prompt: Arc<Prompt>,
    pub(crate) skills: Arc<Skills>,
    pub(crate) sources: Vec<Arc<dyn SkillSource>>,
    /// Outermost first.
    pub(crate) middleware: Vec<Arc<dyn Middleware>>,
    pub(crate) ranker: Ranker,
    pub(crate) observers: Vec<Observer>,
    pub(crate) human: Arc<dyn Human>,
    pub(crate) secrets: Arc<Secrets>,
    pub(crate) clock: Clock,
    pub(crate) trace_content: bool,
}

impl AgentConfig {
    /// The view of a session with no events, which has the folds of all the middleware.
    pub(crate) fn empty_view(&self) -> Result<Arc<View>> {
        let mut folds = Folds::default();
        for middleware in &self.middleware {
            middleware.folds(&mut folds);
        }
        Ok(Arc::new(View::with_folds(folds.checked()?)))
    }
}

/// What is particular to one turn.
#[derive(Default)]
pub(crate) struct TurnConfig {
    /// Where its updates go, if it is streamed.
    pub(crate) feed: Option<Feed>,
    /// The schema of the typed answer that the caller waits for.
    pub(crate) answer: Option<Schema>,
    /// How many calls lie between its session and the one that the application opened.
    pub(crate) depth: usize,
    /// The last of those calls.
    pub(crate) for_call: Option<Handle>,
    /// That call with its turn, if that is running.
    pub(crate) caller: Option<Arc<Caller>>,
    pub(crate) cancel: CancellationToken,
}
