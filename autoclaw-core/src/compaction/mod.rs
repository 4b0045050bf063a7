//! Keeps every request inside the model's window, and the bill as low as the cache allows.
//!
#![cfg_attr(doc, doc = include_str!("../../docs/compaction.md"))]

mod by_price;
mod carried;
mod cut;
mod digest;
mod engine;
mod in_use;
mod last_resorts;
mod ledger;
mod limits;
mod meter;
mod outage;
mod outdated;
mod pace;
mod policy;
mod prune;
mod quotes;
mod recall;
mod render;
mod stale;
mod stubs;
mod summarizer;
mod worth;

use std::{collections::BTreeMap, fmt, sync::Arc};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use self::{engine::Engine, in_use::InUse, meter::Counter, outage::Outage, pace::Pace};
pub use self::{
    limits::Limits,
    meter::Estimator,
    policy::Policy,
    summarizer::{Summarizer, SummaryJob, WarmSummarizer},
};
use crate::{
    error::{Code, Result},
    hook::{Folds, Middleware, ModelCall, NextCall, NextRequest, SkillCall, Turn},
    message::{Entry, Handle, Output, Response, Route},
    session::{Compacted, View},
    skill::{DynSkill, Skills},
};

/// How often one step may overflow. Each time, the next try is at least a quarter smaller.
const MAX_OVERFLOWS: usize = 8;

/// The middleware that compacts a session, and its settings. Every agent has one by default.
#[derive(Clone)]
pub struct Compaction {
    policies: Policies,
    summarizer: Arc<dyn Summarizer>,
    counter: Option<Counter>,
    indexes: Arc<recall::Indexes>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Policies {
    #[serde(flatten)]
    usual: Policy,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    models: BTreeMap<String, Policy>,
}

impl Default for Compaction {
    fn default() -> Self {
        Self {
            policies: Policies::default(),
            summarizer: Arc::new(WarmSummarizer),
            counter: None,
            indexes: Arc::default(),
        }
    }
}

impl Compaction {
    /// Sets the policy for every model that has none of its own.
    #[must_use]
    pub fn policy(mut self, policy: Policy) -> Self {
        self.policies.usual = policy;
        self
    }

    /// Sets the policy for one `PROVIDER/NAME`.
    #[must_use]
    pub fn policy_for(mut self, model: impl Into<String>, policy: Policy) -> Self {
        self.policies.models.insert(model.into(), policy);
        self
    }

    /// Replaces [`WarmSummarizer`].
    #[must_use]
    pub fn summarizer(self, summarizer: impl Summarizer) -> Self {
        Self { summarizer: Arc::new(summarizer), ..self }
    }

    /// Replaces the built-in estimate, for example with the model's real tokenizer.
    #[must_use]
    pub fn estimator(self, estimator: impl Estimator) -> Self {
        Self { counter: Some(Counter::new(estimator)), ..self }
    }

    /// The marks in tokens for the next request of `view` on `route`. `None` if the window is
    /// unknown.
    pub fn limits(&self, view: &View, route: &Route) -> Result<Option<Limits>> {
        let fixed = || self.meter(view, route).fixed();
        let limits = |window| Limits::new(self.policy_of(route), window, fixed(), route.max_output);
        view.window_of(route).map(limits).transpose()
    }

    fn policy_of(&self, route: &Route) -> &Policy {
        self.policies.models.get(&route.model).unwrap_or(&self.policies.usual)
    }

    pub(crate) fn policies(&self) -> &Policies {
        &self.policies
    }

    pub(crate) fn with_policies(self, policies: Policies) -> Self {
        Self { policies, ..self }
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.policies.models.values().chain([&self.policies.usual]).try_for_each(Policy::check)
    }

    /// The `recall` skill, which this middleware serves, and loads when there is something to recall.
    pub(crate) fn skills(&self) -> Skills {
        Skills::new().skill::<recall::Recall>().map(DynSkill::deferred)
    }

    /// Summarizes now. `None` if that would not make the history smaller.
    pub(crate) async fn on_demand(&self, turn: &Turn) -> Result<Option<Compacted>> {
        let call = turn.model_call();
        Engine::new(self, turn, &call).await?.on_demand().await
    }
}

#[async_trait]
impl Middleware for Compaction {
    fn folds(&self, folds: &mut Folds) {
        folds.add::<Outage>();
        folds.add::<InUse>();
        folds.add::<Pace>();
        folds.add::<crate::session::InstructionNotes>();
    }

    async fn around_call(
        &self,
        turn: &Turn,
        mut call: SkillCall,
        next: NextCall<'_>,
    ) -> Result<Output> {
        if call.name() == recall::NAME {
            let turn = turn.clone();
            let settings = self.clone();
            call.set_handler(move |arguments, _| {
                recall::serve(arguments, turn.clone(), settings.clone())
            });
        }
        next.run(call).await
    }

    async fn around_request(
        &self,
        turn: &Turn,
        call: ModelCall,
        next: NextRequest<'_>,
    ) -> Result<Response> {
        if call.aside().is_some() {
            return next.run(call).await;
        }
        let engine = Engine::new(self, turn, &call).await?;
        let mut overflows = 0;
        loop {
            engine.fit().await?;
            match next.run(engine.planned_call()?).await {
                Err(error)
                    if error.code() == Code::ContextOverflow && overflows < MAX_OVERFLOWS =>
                {
                    overflows += 1;
                    engine.learn_from(error).await?;
                }
                response => return response,
            }
        }
    }
}

/// The place in the history at which the current turn starts.
fn turn_start(view: &View) -> usize {
    let first = view.turn().and_then(|turn| turn.requests.first()).map(|(handle, _)| *handle);
    view.history().partition_point(|entry| first.is_none_or(|first| entry.handle() < first))
}

/// The handle of the message at `index`, or one past every handle.
fn handle_at(view: &View, index: usize) -> Handle {
    view.history().get(index).map_or_else(|| view.numbering().next(), Entry::handle)
}

impl fmt::Debug for Compaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compaction").field("policies", &self.policies).finish_non_exhaustive()
    }
}
