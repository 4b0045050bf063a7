//! Notes on a user that outlast a session.
//!
#![cfg_attr(doc, doc = include_str!("../../docs/memory.md"))]

mod index;
mod notes;
mod reminder;
mod shelf;
mod skills;

use std::{fmt, sync::Arc};

use serde::de::DeserializeOwned;

use self::{index::Indexes, reminder::Reminder, shelf::Shelf};
pub use self::{
    notes::{Note, Notes},
    reminder::REMINDER,
};
use crate::{
    agent::{Agent, AgentBuilder, Extension},
    error::{Error, Result},
    hook::Turn,
};

type Identify = Arc<dyn Fn(&Turn) -> Result<String> + Send + Sync>;

/// Lets the model remember, search and forget, and reminds it of what suits each message.
///
/// ```
/// use autoclaw_core::{memory::Memory, prelude::*};
///
/// #[derive(Serialize, Deserialize)]
/// struct User {
///     id: String,
/// }
///
/// let memory = Memory::per_user(|user: User| user.id);
/// let agent = Agent::builder("ollama/qwen3").extend(memory.clone());
/// ```
#[derive(Clone)]
#[must_use]
pub struct Memory {
    /// `None` if the tenant is one person.
    identify: Option<Identify>,
    matches: usize,
    indexes: Arc<Indexes>,
}

impl Memory {
    /// Notes for each user of each tenant. `user` reads who that is from the turn's
    /// [context](crate::agent::TurnBuilder::context), so a turn without one reaches no notes.
    pub fn per_user<T: DeserializeOwned>(
        user: impl Fn(T) -> String + Send + Sync + 'static,
    ) -> Self {
        let identify = move |turn: &Turn| turn.context().map(&user);
        Self { identify: Some(Arc::new(identify)), ..Self::per_tenant() }
    }

    /// Notes that all of a tenant's sessions share, for an assistant that serves one person.
    pub fn per_tenant() -> Self {
        Self { identify: None, matches: 5, indexes: Arc::default() }
    }

    /// Sets how many notes follow a message at most. The default is 5.
    pub fn matches(self, matches: usize) -> Self {
        Self { matches, ..self }
    }

    /// The notes of `user` in the store and the tenant of `agent`. With
    /// [`per_tenant`](Self::per_tenant), any name gives the tenant's.
    pub fn notes(&self, agent: &Agent, user: &str) -> Notes {
        let clock = agent.clone();
        let user = if self.identify.is_some() { user } else { "" };
        Notes {
            shelf: Shelf::new(agent.store().clone(), agent.tenant(), user),
            indexes: self.indexes.clone(),
            ranker: agent.ranker().clone(),
            secrets: Arc::new(agent.secrets().clone()),
            clock: Arc::new(move || clock.now()),
        }
    }

    fn notes_in(&self, turn: &Turn) -> Result<Notes> {
        let user = self.identify.as_ref().map(|identify| identify(turn)).transpose()?;
        // All callers whose id is missing would share their notes.
        if user.as_ref().is_some_and(|user| user.trim().is_empty()) {
            return Err(Error::config("the turn's context gives memory an empty user"));
        }
        Ok(Notes {
            shelf: Shelf::new(
                turn.store().clone(),
                &turn.session().tenant,
                &user.unwrap_or_default(),
            ),
            indexes: self.indexes.clone(),
            ranker: turn.ranker().clone(),
            secrets: turn.secrets(),
            clock: turn.journal().clock.clone(),
        })
    }
}

impl Extension for Memory {
    fn install(self, agent: AgentBuilder) -> Result<AgentBuilder> {
        Ok(agent.skills(skills::all(&self)).middleware(Reminder(self)))
    }
}

impl fmt::Debug for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Memory").field("matches", &self.matches).finish_non_exhaustive()
    }
}
