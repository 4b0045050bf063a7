//! Gives a host's calls what the calls of one session share.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use async_trait::async_trait;

use super::Memory;
use crate::{
    error::Result,
    hook::{Middleware, NextCall, SkillCall, Turn},
    message::{Handle, Output},
    skill::Effect,
    state::{State, TenantStore},
};

/// The innermost middleware, so that no call holds the state while a person decides on it.
pub(super) struct Sharing {
    pub(super) memory: Arc<Memory>,
    pub(super) tenant_store: Arc<dyn TenantStore>,
    pub(super) last_call: AtomicU64,
}

#[async_trait]
impl Middleware for Sharing {
    async fn around_call(
        &self,
        turn: &Turn,
        mut call: SkillCall,
        next: NextCall<'_>,
    ) -> Result<Output> {
        let scope = &mut call.cx.call;
        scope.handle = Handle(self.last_call.fetch_add(1, Ordering::Relaxed) + 1);
        scope.tenant_store = self.tenant_store.clone();
        // The turn's own store is not kept, so a delegate must not use it.
        scope.store = None;
        let attempt = |state: &State| {
            let mut call = call.clone();
            call.cx.call.state = state.clone();
            next.run(call)
        };

        // Read-only calls run side by side. Any other has the session to itself, and so has one
        // that must run again because what it read has changed.
        let secrets = turn.secrets();
        let mut first = None;
        if call.skill().definition().effect == Effect::ReadOnly {
            let state = self.memory.read(&secrets).await?;
            let output = attempt(&state).await?;
            if !state.has_writes() {
                return Ok(output);
            }
            first = Some((output, state));
        }
        let held = self.memory.hold(&secrets).await?;
        let (output, state) =
            match first.filter(|(_, state)| !state.is_stale(held.state().committed())) {
                Some(first) => first,
                None => {
                    let state = held.state();
                    (attempt(&state).await?, state)
                }
            };
        held.commit(state).await.map_err(|error| {
            error.context("the skill ran, but its state was not saved").with_retryable(false)
        })?;
        Ok(output)
    }
}
