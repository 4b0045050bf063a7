//! Keeps a session read-only from one run of the command to the next.

use autoclaw_core::{
    Result, async_trait,
    hook::{Middleware, NextCall, SkillCall, StepDecision, Turn},
    message::Output,
    policy::Permissions,
    session::View,
    state::State,
};

const KEY: &str = "autoclaw:read-only";

/// What `--permissions` says, if it is given.
///
/// As middleware it serves where the client picks the sessions, so that one agent has them all.
#[derive(Clone, Copy)]
pub(crate) struct ReadOnlyMark(pub(crate) Option<Permissions>);

impl ReadOnlyMark {
    pub(crate) fn holds(self, view: &View) -> bool {
        self.0.map_or(view.values().contains_key(KEY), |given| given == Permissions::ReadOnly)
    }

    /// The write that brings the session's mark up to date, if it needs one.
    pub(crate) fn change(self, view: &View) -> Option<impl FnOnce(&State) -> Result<()> + use<>> {
        let holds = self.holds(view);
        (holds != view.values().contains_key(KEY))
            .then_some(move |state: &State| state.set(KEY, &holds.then_some(true)))
    }
}

#[async_trait]
impl Middleware for ReadOnlyMark {
    async fn before_step(&self, turn: &Turn) -> Result<StepDecision> {
        if let Some(change) = self.change(&turn.view()) {
            turn.write_state(change).await?;
        }
        Ok(StepDecision::Proceed)
    }

    async fn around_call(
        &self,
        turn: &Turn,
        mut call: SkillCall,
        next: NextCall<'_>,
    ) -> Result<Output> {
        if self.holds(&turn.view()) {
            call.restrict(Permissions::ReadOnly);
        }
        next.run(call).await
    }
}
