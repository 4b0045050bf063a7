//! Keeps a large set of skills out of requests, and loads each one when it is wanted.

mod census;
mod indexes;
mod loading;
mod offer;
mod search;
mod topics;
mod wanted;

use std::sync::Arc;

use async_trait::async_trait;

use self::{indexes::Indexes, wanted::Wanted};
use crate::{
    error::Result,
    hook::{Folds, Middleware, ModelCall, NextCall, NextRequest, SkillCall, Turn},
    message::{Output, Response, SEARCH_SKILLS, text},
    session::Event,
    skill::{DynSkill, Skills},
};

/// The kind of the note that lists the `SKILL.md` skills which suit a message.
pub const SUGGESTIONS: &str = "suggested_skills";

/// When an agent's skills are left out of its requests, to be found and loaded as they are needed. Every
/// agent has one.
///
/// By default that is with more than 20 skills whose definitions pass 10,000 tokens or a fifth of the
/// window, or with more than the model takes.
///
/// ```
/// use autoclaw_core::{policy::Deferral, prelude::*};
///
/// let deferral = Deferral::default().keep("hand_over_to_a_person").matches(8);
/// let agent = Agent::builder("ollama/qwen3").deferral(deferral);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Deferral {
    when: When,
    kept: Vec<String>,
    matches: usize,
    indexes: Arc<Indexes>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum When {
    Never,
    PastThreshold,
    Always,
}

impl Default for Deferral {
    fn default() -> Self {
        Self { when: When::PastThreshold, kept: Vec::new(), matches: 5, indexes: Arc::default() }
    }
}

impl Deferral {
    /// Sends every skill in every request, however many there are.
    pub fn off() -> Self {
        Self { when: When::Never, ..Self::default() }
    }

    /// Defers the skills however few they are.
    pub fn always() -> Self {
        Self { when: When::Always, ..Self::default() }
    }

    /// Keeps the skill `name` in every request. A `*` at the end stands for any ending, as in
    /// `mcp__github__*`. The SDK's own skills are always kept.
    pub fn keep(mut self, name: impl Into<String>) -> Self {
        self.kept.push(name.into());
        self
    }

    /// Sets how many skills are loaded for a message or a search, and how many `SKILL.md` are suggested.
    /// The default is 5. With 0, a message
    /// loads none and a search five.
    pub fn matches(self, matches: usize) -> Self {
        Self { matches, ..self }
    }

    /// Whether it keeps the skill `name`.
    pub fn keeps(&self, name: &str) -> bool {
        self.kept.iter().any(|kept| text::fits(kept, name))
    }

    /// The `search_skills` skill, which this middleware serves.
    pub(crate) fn skills(&self) -> Skills {
        Skills::new().skill::<search::SearchSkills>().map(DynSkill::deferred)
    }

    /// Logs which skills start the request of `call`, and loads the others that it should have.
    async fn prepare(&self, turn: &Turn, call: &ModelCall) -> Result<()> {
        let route = turn.route(&call.model).await?;
        let window = turn.view().window_of(&route);
        let offering = offer::decide(self, turn, window, call.model.profile()?.max_tools)?;
        if *turn.view().offering() != offering {
            turn.log(Event::Offering(offering)).await?;
        }
        loading::load_what_is_wanted(self, turn).await
    }
}

#[async_trait]
impl Middleware for Deferral {
    fn folds(&self, folds: &mut Folds) {
        folds.add::<Wanted>();
    }

    async fn around_request(
        &self,
        turn: &Turn,
        call: ModelCall,
        next: NextRequest<'_>,
    ) -> Result<Response> {
        if call.aside().is_none() {
            // It is large, and without the box every request would have to keep room for it.
            Box::pin(self.prepare(turn, &call)).await?;
        }
        next.run(call).await
    }

    async fn around_call(
        &self,
        turn: &Turn,
        mut call: SkillCall,
        next: NextCall<'_>,
    ) -> Result<Output> {
        if call.name() == SEARCH_SKILLS {
            let turn = turn.clone();
            let settings = self.clone();
            call.set_handler(move |arguments, _| {
                search::serve(arguments, turn.clone(), settings.clone())
            });
        }
        next.run(call).await
    }
}
