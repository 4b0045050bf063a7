use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;

use super::{DynSkill, Skills};

/// Skills that can change while an agent runs, such as the tools of MCP servers.
///
/// It is asked when a turn starts and before each step. A change is logged, and the model is told of it
/// with the next message, so the server's cache holds. A skill whose name is illegal or already taken is left out.
#[async_trait]
pub trait SkillSource: Send + Sync + 'static {
    /// The skills as they are now. Return the same `Arc` for as long as they stay the same.
    async fn skills(&self) -> Arc<Skills>;

    /// Whether they are expected to change. If not, requests go without `call_skill`, and a change costs
    /// one miss of the cache.
    fn may_change(&self) -> bool {
        true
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
}

#[async_trait]
impl SkillSource for Filtered {
    async fn skills(&self) -> Arc<Skills> {
        let all = self.source.skills().await;
        let (given, kept) = &mut *self.last.lock();
        if !Arc::ptr_eq(given, &all) {
            *kept = Arc::new(all.iter().filter(|skill| (self.keep)(skill)).cloned().collect());
            *given = all;
        }
        kept.clone()
    }

    fn may_change(&self) -> bool {
        self.source.may_change()
    }
}
