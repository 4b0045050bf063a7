use std::{fmt, sync::Arc};

use async_trait::async_trait;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{DynSkill, Skills, read_context};
use crate::{error::Result, state::SessionKey};

/// Skills that can change while an agent runs, such as the tools of MCP servers.
///
/// It is asked when a turn starts and before each step. A change is logged, and the model is told of it
/// with the next message, so the server's cache holds. A skill whose name is illegal or already taken is left out.
#[async_trait]
pub trait SkillSource: Send + Sync + 'static {
    /// The skills as they are now. Return the same `Arc` for as long as they stay the same.
    async fn skills(&self) -> Arc<Skills>;

    /// The skills for one turn. Override it to go by who is asking.
    ///
    /// ```
    /// use std::sync::Arc;
    ///
    /// use autoclaw_core::{async_trait, prelude::*, skill::{Requester, SkillSource}};
    ///
    /// struct ForAdmins(Arc<Skills>, Arc<Skills>);
    ///
    /// #[async_trait]
    /// impl SkillSource for ForAdmins {
    ///     async fn skills(&self) -> Arc<Skills> {
    ///         self.0.clone()
    ///     }
    ///
    ///     async fn skills_for(&self, requester: &Requester) -> Arc<Skills> {
    ///         let is_admin = requester.context::<String>().is_ok_and(|role| role == "admin");
    ///         if is_admin { self.1.clone() } else { self.0.clone() }
    ///     }
    /// }
    /// ```
    async fn skills_for(&self, _requester: &Requester) -> Arc<Skills> {
        self.skills().await
    }

    /// Whether they are expected to change. If not, requests go without `call_skill`, and a change costs
    /// one miss of the cache.
    fn may_change(&self) -> bool {
        true
    }
}

/// The turn for which a [`SkillSource`] is asked.
#[derive(Clone)]
pub struct Requester {
    pub(crate) session: SessionKey,
    pub(crate) context: Result<Option<Arc<Value>>>,
}

impl Requester {
    /// The tenant and the session.
    pub fn session(&self) -> &SessionKey {
        &self.session
    }

    /// The turn's [context](crate::agent::TurnBuilder::context). It is an error if there is none, or if it
    /// is not a `T`.
    pub fn context<T: DeserializeOwned>(&self) -> Result<T> {
        read_context(self.context.clone()?.as_deref())
    }
}

impl fmt::Debug for Requester {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Requester").field(&self.session).finish()
    }
}

type Keep = Arc<dyn Fn(&DynSkill) -> bool + Send + Sync>;

/// A source with only some of another's skills.
pub(crate) struct Filtered {
    source: Arc<dyn SkillSource>,
    keep: Keep,
    /// What the source gave last, and what was kept of it.
    last: Mutex<(Arc<Skills>, Arc<Skills>)>,
}

impl Filtered {
    pub(crate) fn new(source: Arc<dyn SkillSource>, keep: Keep) -> Self {
        Self { source, keep, last: Mutex::default() }
    }

    fn kept_of(&self, all: Arc<Skills>) -> Arc<Skills> {
        let (given, kept) = &mut *self.last.lock();
        if !Arc::ptr_eq(given, &all) {
            *kept = Arc::new(all.iter().filter(|skill| (self.keep)(skill)).cloned().collect());
            *given = all;
        }
        kept.clone()
    }
}

#[async_trait]
impl SkillSource for Filtered {
    async fn skills(&self) -> Arc<Skills> {
        self.kept_of(self.source.skills().await)
    }

    async fn skills_for(&self, requester: &Requester) -> Arc<Skills> {
        self.kept_of(self.source.skills_for(requester).await)
    }

    fn may_change(&self) -> bool {
        self.source.may_change()
    }
}
