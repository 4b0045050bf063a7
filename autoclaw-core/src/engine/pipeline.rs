//! Takes each open call from the model's text to a logged result.

use std::sync::Arc;

use futures_util::future::join_all;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;
use tracing::Instrument;

use super::{
    NextCall, SkillCall, Turn, Update, call::Trail, delegation::with_a_warning,
    interview::Interview, slots::Slots,
};
use crate::{
    error::{Code, Error, Result},
    human::Verdict,
    session::{CallResult, Event, PendingCall, Timing},
    skill::{CallScope, Context, Definition, Effect, Permissions, outcome_unknown},
    state::State,
};

pub(super) struct Finished {
    pub(super) result: CallResult,
    state: State,
    timing: Timing,
}

impl Turn {
    /// Runs the open calls, and logs their results in the model's order. Neighbouring read-only
    /// calls run side by side, and so do neighbouring sub-agents. Returns `false` if a call is left waiting for a person.
    pub(crate) async fn run_calls(&self) -> Result<bool> {
        let open: Vec<_> = self.view().pending_calls().cloned().collect();
        let both = |a: &PendingCall, b: &PendingCall, are: fn(&Definition) -> bool| {
            self.is_a(a, are) && self.is_a(b, are)
        };
        let go_together = |a: &_, b: &_| both(a, b, reads) || both(a, b, Definition::is_sub_agent);
        for batch in open.chunk_by(go_together).collect::<Vec<_>>() {
            let slots = Slots::new();
            let calls: Vec<_> = batch.iter().map(|call| self.run_and_store(call, &slots)).collect();
            // Results are logged after the batch, so that all of its calls read the same state.
            let finished = tokio::select! {
                biased;
                finished = join_all(calls) => finished,
                never = slots.widen(batch.len()) => match never {},
            };
            // Cancellation can come from another thread at any moment, and is what ended these
            // calls.
            let cancelled = self.cancellation().is_cancelled();
            let mut waiting = false;
            for mut call in finished {
                if let Some(stale) = call.as_ref().and_then(|call| self.if_stale(call)) {
                    call = self.run_and_store(&stale, &slots).await;
                }
                match call {
                    Some(call) if !cancelled || call.result.result.is_ok() => {
                        self.commit(call).await?
                    }
                    Some(_) => {}
                    None => waiting = true,
                }
            }
            if cancelled {
                return Err(Error::cancelled());
            }
            if waiting {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Gives each open call a result without running it: `error`, unless it may have taken effect.
    pub(crate) async fn abandon_calls(&self, error: &Error) -> Result<()> {
        let open: Vec<_> = self.view().pending_calls().cloned().collect();
        for call in &open {
            self.dismiss_delegates(call.handle).await;
        }
        for call in open {
            let is_in_doubt = if self.is_a(&call, Definition::is_sub_agent) {
                call.has_a_delegate_acted()
            } else {
                call.started && !self.is_a(&call, |skill| skill.effect != Effect::SideEffects)
            };
            let error =
                if is_in_doubt { interrupted(&call) } else { with_a_warning(&call, error.clone()) };
            self.append(Event::Result(CallResult::new(call.handle, &call.call.name, Err(error))))
                .await?;
        }
        Ok(())
    }

    /// The call, if it is read-only and has to run again because a call beside it changed what it
    /// read.
    fn if_stale(&self, finished: &Finished) -> Option<PendingCall> {
        if !finished.state.has_changes() {
            return None;
        }
        let view = self.view();
        let call = view.pending_call(finished.result.call).filter(|call| self.is_a(call, reads))?;
        finished.state.is_stale(self.state().committed()).then(|| call.clone())
    }

    /// Whether the skill of `call` is of a `kind`. One that is gone may have had any effect before it went.
    pub(super) fn is_a(&self, call: &PendingCall, kind: fn(&Definition) -> bool) -> bool {
        self.skills().get(&call.call.name).is_ok_and(|skill| kind(skill.definition()))
    }

    /// Runs a call, and stores its attachments at once, so that a long batch does not hold them all.
    async fn run_and_store(&self, open: &PendingCall, slots: &Slots) -> Option<Finished> {
        let _slot = slots.take().await;
        let mut finished = self.run_call(open).await?;
        if finished.result.result.as_ref().is_ok_and(|output| !output.attachments.is_empty()) {
            slots.note_an_attachment();
        }
        // After any other failure the bytes stay, and are stored with the result.
        if let Ok(output) = &mut finished.result.result
            && let Err(error) = self.journal().store_attachments(output).await
            && error.code() == Code::NotFound
        {
            finished.result.result = Err(Error::ran_but(error.message()));
        }
        Some(finished)
    }

    /// `None` if the call is waiting for a person.
    pub(super) async fn run_call(&self, open: &PendingCall) -> Option<Finished> {
        let whole = self.view().whole_call(open, &self.secrets());
        let PendingCall { handle, call, cut_off, .. } = whole.as_ref().unwrap_or(open);
        let started = Instant::now();
        let trail = Arc::<Mutex<Trail>>::default();
        let cx = self.call_context(whole.as_ref().unwrap_or(open), &trail);
        let state = cx.state().clone();
        let mut repairs = open.repairs.clone();
        let mut mended = None::<Value>;
        let run = async {
            if open.started && !self.is_a(open, Definition::can_run_again) {
                return Err(interrupted(open));
            }
            whole.as_ref().map_err(Error::clone)?;
            let skill = self.skill_called(&call.name)?;
            // The faults in its arguments would tell of a skill that was kept from the model.
            let is_a_models_call = self.view().route().is_some();
            if is_a_models_call && !self.view().has_skill(&call.name) {
                self.check_may_use(&skill)?;
            }
            let checked = skill.read(&call.arguments, *cut_off)?;
            mended = (!checked.repairs.is_empty()).then(|| checked.value.clone());
            repairs.extend(checked.repairs);
            let call = SkillCall::new(*handle, skill, checked.value, cx, trail.clone());
            NextCall::new(self).run(call).await
        };
        let span = self.call_span(open);
        let result = run.instrument(span.clone()).await;
        let Trail { edited, waiting, returned, .. } = std::mem::take(&mut *trail.lock());
        let is_an_edit = |call: &PendingCall| matches!(call.verdict, Some(Verdict::Edit { .. }));
        let result = CallResult {
            edited_by_person: edited.is_some()
                && self.view().pending_call(*handle).is_some_and(is_an_edit),
            arguments: edited.or(mended),
            replaced: returned.is_some_and(|returned| returned != result),
            repairs,
            ..CallResult::new(*handle, &call.name, result)
        };
        if waiting {
            return None;
        }
        self.record_result(&span, &result);
        Some(Finished { result, state, timing: Timing::new(started.elapsed(), None) })
    }

    async fn commit(&self, Finished { mut result, state, timing }: Finished) -> Result<()> {
        if result.result.is_ok() && state.has_changes() {
            match state.writes_over(self.state().committed()) {
                Ok(writes) => result.state = writes,
                Err(error) => {
                    let what = format!("its state was not saved: {}", error.message());
                    result.result = Err(Error::ran_but(what));
                }
            }
        }
        // While it is held, the view has to copy the whole state to change one key.
        drop(state);
        self.dismiss_delegates(result.call).await;
        if let Some(call) = self.view().pending_call(result.call) {
            result.result = result.result.map_err(|error| with_a_warning(call, error));
        }
        self.append_timed(Event::Result(result), Some(timing)).await
    }

    fn call_context(&self, open: &PendingCall, trail: &Arc<Mutex<Trail>>) -> Context {
        let running = &self.running;
        let feed = running.own.feed.clone();
        let call = open.handle;
        Context::new(CallScope {
            session: self.session().clone(),
            handle: call,
            state: self.state(),
            tenant_store: running.journal.log.store.clone(),
            secrets: self.secrets(),
            human: Arc::new(Interview::new(self.clone(), open, trail.clone())),
            cancel: running.own.cancel.clone(),
            clock: running.journal.clock.clone(),
            progress: Arc::new(move |message| {
                if let Some(feed) = &feed {
                    feed(Update::Progress { call, message });
                }
            }),
            store: Some(self.store().clone()),
            depth: running.own.depth,
            counts: Arc::default(),
            context: self.whole_context(),
            running: None,
            permissions: Permissions::Full,
            approved: None,
            is_verbatim: false,
        })
    }
}

fn reads(skill: &Definition) -> bool {
    skill.effect == Effect::ReadOnly
}

fn interrupted(call: &PendingCall) -> Error {
    outcome_unknown(&call.call.name, "was interrupted")
}
