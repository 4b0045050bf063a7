//! Keeps a delegate's turn part of its parent's: what it streams and uses is passed up, and it ends with
//! the call that it works for.

use std::sync::Arc;

use super::{Feed, Turn, Update};
use crate::{
    error::{Code, Error, Result},
    message::Handle,
    session::{CallResult, Delegate, Event, Journal, Log, PendingCall, Scrubbed},
    skill::outcome_unknown,
    state::SessionKey,
};

/// The call for which a delegate's turn works.
#[derive(Debug)]
pub struct Caller {
    turn: Turn,
    call: Handle,
    skill: String,
    /// The delegate's name.
    name: String,
    /// Keeps an earlier report from overtaking a later one.
    reporting: tokio::sync::Mutex<()>,
}

impl Caller {
    /// `None` unless `call` is open in `turn`.
    pub(crate) fn new(turn: Turn, call: Handle, name: &str) -> Option<Self> {
        let skill = turn.view().pending_call(call)?.call.name.clone();
        Some(Self { turn, call, skill, name: name.into(), reporting: Default::default() })
    }

    /// The turn that made the call.
    pub fn turn(&self) -> &Turn {
        &self.turn
    }

    /// The skill that was called.
    pub fn skill(&self) -> &str {
        &self.skill
    }

    /// A feed that serves the delegate's `own`, and the parent's too.
    pub(super) fn passing_on(&self, own: Option<Feed>) -> Option<Feed> {
        let Some(parents) = self.turn.running.own.feed.clone() else { return own };
        let call = self.call;
        let name = self.name.clone();
        Some(Arc::new(move |update: Update| {
            if !matches!(update, Update::Logged(_)) {
                let update = Box::new(update.clone());
                parents(Update::Delegate { call, name: name.clone(), update });
            }
            if let Some(own) = &own {
                own(update);
            }
        }))
    }
}

impl Turn {
    /// The call that this turn works for, if it is a sub-agent's or another delegate's.
    pub fn caller(&self) -> Option<&Caller> {
        self.running.own.caller.as_deref()
    }

    /// Logs in each turn above this one what has been used and done below it, and whether this one `is_open`.
    pub(crate) async fn report_to_callers(&self, mut is_open: bool) -> Result<()> {
        let mut turn = self;
        while let Some(caller) = turn.caller() {
            let _in_order = caller.reporting.lock().await;
            let news = turn.view().report_for(caller.call, is_open);
            report(caller.turn.journal(), caller.call, &caller.name, news).await?;
            turn = &caller.turn;
            is_open = true;
        }
        Ok(())
    }

    /// Ends whatever turns the delegates of `call` have left open, and counts what they had used.
    pub(super) async fn dismiss_delegates(&self, call: Handle) {
        // Few calls delegate, and the box spares the others the room that this takes.
        if self.view().pending_call(call).is_some_and(|open| !open.delegates.is_empty())
            && let Err(error) = Box::pin(dismiss_all(self.journal(), call)).await
        {
            tracing::warn!(code = %error.code(), "the turn of a delegate was not closed");
        }
    }
}

/// `error`, which must not say that it is safe to repeat `call` if that was cut off after a delegate had
/// acted.
pub(super) fn with_a_warning(call: &PendingCall, error: Error) -> Error {
    if call.has_a_delegate_acted() && matches!(error.code(), Code::Cancelled | Code::SkillTimeout) {
        error.with_hint("A part of its work may have taken effect. Check before calling it again.")
    } else {
        error
    }
}

async fn report(parent: &Journal, call: Handle, name: &str, report: Delegate) -> Result<()> {
    let is_news = |open: &PendingCall| open.delegates.get(name) != Some(&report);
    if !parent.log.view().pending_call(call).is_some_and(is_news) {
        return Ok(());
    }
    let Delegate { usage, is_open, has_acted } = report;
    append(parent, Event::Delegated { call, name: name.into(), usage, is_open, has_acted }).await
}

async fn dismiss_all(parent: &Journal, call: Handle) -> Result<()> {
    let delegates = parent.log.view().pending_call(call).map(|open| open.delegates.clone());
    for (name, _) in delegates.into_iter().flatten().filter(|(_, it)| it.is_open) {
        let SessionKey { tenant, id } = &parent.log.key;
        let key = SessionKey::new(tenant, id.child(&name));
        let log = Arc::new(Log::new(parent.log.store.clone(), key, Arc::default()));
        let child = Journal::open(log, parent.clock.clone(), Some(call), Box::new(|_| {})).await?;
        let ended = Box::pin(end_turn(&child, call)).await;
        child.close().await;
        ended?;
        report(parent, call, &name, child.log.view().report_for(call, false)).await?;
    }
    Ok(())
}

async fn end_turn(child: &Journal, parents_call: Handle) -> Result<()> {
    let view = child.log.view();
    if view.turn().is_none() || !view.works_for(parents_call) {
        return Ok(());
    }
    let error = Error::new(Code::Cancelled, "the call that it worked for has ended");
    for open in view.pending_calls() {
        dismiss_all(child, open.handle).await?;
    }
    for open in view.pending_calls() {
        let skill = &open.call.name;
        let why =
            if open.started { outcome_unknown(skill, "was interrupted") } else { error.clone() };
        append(child, Event::Result(CallResult::new(open.handle, skill, Err(why)))).await?;
    }
    append(child, Event::TurnFailed { error }).await
}

/// These events hold no text but ours.
async fn append(journal: &Journal, event: Event) -> Result<()> {
    journal.append([Scrubbed::as_it_is(event)], None).await
}
