//! The agent loop.

use std::{sync::Arc, time::Duration};

use tracing::{Instrument, field::debug};

use super::{
    Reply, Session, Update,
    delegate::Delegation,
    directory::Listing,
    inbox::Inbox,
    start::{Action, Start},
};
use crate::{
    engine::{Turn, TurnConfig, spans},
    error::{Code, Error, Result},
    hook::{StepDecision, StopDecision},
    session::{Earlier, Ending, Event, PendingCall, epilogue},
};

/// How long middleware has to pass a cancelled request's error on, and to count what it used.
const GRACE: Duration = Duration::from_secs(2);

/// Holds a session's lease and drives its turn.
pub(super) struct Driver {
    session: Session,
    turn: Turn,
    inbox: Arc<Inbox>,
    /// What makes the turn known in this process. It ends before the lease does.
    registrations: Vec<Box<dyn Send + Sync>>,
}

impl Driver {
    pub(super) async fn open(session: &Session, mut config: TurnConfig) -> Result<Self> {
        if let Some(Delegation { cx, caller }) = session.delegation() {
            config.depth = cx.call.depth + 1;
            config.for_call = Some(cx.handle());
            config.caller.clone_from(caller);
            config.cancel = cx.cancellation().child_token();
        }
        let turn =
            Turn::open(session.log().clone(), session.agent().config().clone(), config).await?;
        let inbox = Arc::new(Inbox::new(turn.cancellation().clone()));
        Ok(Self { session: session.clone(), turn, inbox, registrations: Vec::new() })
    }

    pub(super) fn turn(&self) -> &Turn {
        &self.turn
    }

    pub(super) async fn close(mut self) {
        self.registrations.clear();
        self.turn.journal().close().await;
    }

    pub(super) async fn run(mut self, start: Start) -> Result<Reply> {
        self.register();
        let span = self.turn.span();
        let mut result = self.run_to_its_end(start).instrument(span.clone()).await;
        if self.has_worked_for_its_caller() {
            let is_open = self.turn.view().turn().is_some();
            let reported = self.turn.report_to_callers(is_open).await;
            result = result.and_then(|reply| reported.map(|()| reply));
        }
        match &mut result {
            Ok(reply) => {
                span.record("autoclaw.outcome", debug(reply.outcome));
                spans::record_usage(&span, reply.usage);
            }
            Err(error) => {
                let secrets = self.turn.secrets();
                error.rewrite(|text| secrets.scrub(text));
                spans::record_error(&span, error);
                if let Some(usage) = self.turn.view().failed_usage() {
                    spans::record_usage(&span, usage);
                }
            }
        }
        self.close().await;
        result
    }

    /// Lets other handles and other workers reach the turn.
    fn register(&mut self) {
        let turn = &self.turn;
        let listing = Listing::new(turn, self.inbox.clone());
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(listing.mailroom(runtime.id()).deliver(
                Arc::downgrade(self.session.log()),
                turn.journal().writer,
                self.inbox.clone(),
                turn.cancellation().clone(),
            ));
        }
        self.registrations.push(Box::new(listing));
        for register in &self.session.agent().settings().registrars {
            self.registrations.push(register(&self.session));
        }
    }

    fn has_worked_for_its_caller(&self) -> bool {
        self.session.delegation().is_some_and(|it| self.turn.view().works_for(it.cx.handle()))
    }

    /// What has become of this turn, if it is a delegate's whose call has run before.
    fn earlier_run(&self, start: &Start) -> Option<Earlier> {
        let cx = &self.session.delegation()?.cx;
        let index = cx.count(self.session.id().as_str());
        self.turn.view().earlier_turn(cx.handle(), index).filter(|_| start.is_new_turn())
    }

    async fn run_to_its_end(&self, mut start: Start) -> Result<Reply> {
        match self.earlier_run(&start) {
            Some(Earlier::Ended(turn)) => return Ok(Reply::of(*turn, None)),
            Some(Earlier::Failed(error)) => return Err(error),
            Some(Earlier::Unfinished) => start = Start::new(Action::Resume(Vec::new())),
            None => {}
        }
        self.begin(start).await?;
        self.inbox.open();
        let result = tokio::select! {
            biased;
            () = self.cancelled() => Err(Error::cancelled()),
            result = self.steps() => result,
        };
        if let Err(error) = &result
            && let Err(unlogged) = self.fail(error).await
        {
            tracing::warn!(code = %unlogged.code(), "the turn's failure was not logged; it can be resumed");
        }
        result
    }

    /// Ends when a cancelled turn is to be dropped. A request that is under way first ends by itself.
    async fn cancelled(&self) {
        self.turn.cancellation().cancelled().await;
        if self.turn.is_requesting() {
            futures_timer::Delay::new(GRACE).await;
        }
    }

    /// What happens next is always read from the log, so a resumed turn takes the same path.
    async fn steps(&self) -> Result<Reply> {
        let turn = &self.turn;
        loop {
            // With a store and a model that never wait, nothing else would let other tasks run.
            tokio::task::coop::consume_budget().await;
            if turn.cancellation().is_cancelled() {
                return Err(Error::cancelled());
            }
            turn.log_leftovers().await?;
            let (ending, concluded) = self.ending();
            if ending.is_some() {
                turn.abandon_calls(&not_run(concluded)).await?;
            } else if !turn.run_calls().await? {
                self.inbox.close().await;
                self.inbox.log_messages(turn).await?;
                turn.append(Event::TurnPaused).await?;
                return Ok(self.reply(Some(turn.view().waiting().cloned().collect())));
            }
            self.inbox.log_messages(turn).await?;

            let (ending, concluded) = self.ending();
            let Some(ending) = ending else {
                if let Some(prompt) = turn.renew_offer(turn.whole_context()).await {
                    turn.append(prompt).await?;
                }
                if !concluded {
                    self.before_step().await?;
                }
                turn.step().await?;
                turn.report_to_callers(true).await?;
                continue;
            };
            if (concluded || self.may_stop(&ending).await?) && self.inbox.close_if_empty().await {
                let reply =
                    Reply { text: ending.text, outcome: ending.outcome, ..self.reply(None) };
                turn.append(Event::TurnEnded { outcome: reply.outcome }).await?;
                return Ok(reply);
            }
        }
    }

    async fn before_step(&self) -> Result<()> {
        for middleware in self.turn.middleware() {
            match middleware.before_step(&self.turn).await? {
                StepDecision::Proceed => {}
                StepDecision::Add(notes) => {
                    for note in notes {
                        self.turn.note(note).await?;
                    }
                }
                StepDecision::Conclude { note, outcome } => {
                    let concluding = Event::Concluding { by: note.kind.clone(), outcome };
                    return self.turn.append_together(vec![Event::Note(note), concluding]).await;
                }
                StepDecision::Reject(error) => return Err(error),
            }
        }
        Ok(())
    }

    async fn may_stop(&self, ending: &Ending) -> Result<bool> {
        for middleware in self.turn.middleware() {
            if let StopDecision::Continue(note) = middleware.before_stop(&self.turn, ending).await?
            {
                self.turn.note(note).await?;
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn begin(&self, start: Start) -> Result<()> {
        let start = Box::pin(start.resolve_replacement(&self.turn)).await?;
        // A source can be slow. A message is still logged if the turn is cancelled meanwhile, so
        // that it can be resumed.
        let cancel = self.turn.cancellation();
        let offering = self.turn.renew_offer(start.context(&self.session, &self.turn));
        let prompt = cancel.run_until_cancelled(offering).await.flatten();
        start.check(&self.session, &self.turn)?;
        if start.is_new_turn() && self.turn.view().turn().is_some() {
            self.end_with(&Error::new(Code::Cancelled, "the turn was left unfinished")).await?;
        }
        let broke_off = !start.is_new_turn() && self.turn.view().broke_off();
        let mut events = Vec::from_iter(prompt);
        events.extend(start.into_events(&self.session, &self.turn)?);
        // The callers hear of it first, so that no crash can leave a turn open that they do not know.
        self.turn.report_to_callers(true).await?;
        self.turn.append_together(events).await?;
        self.turn.show(|| {
            let view = self.turn.view();
            Update::Started {
                turn: view.latest_turn().map_or(0, |(started, _)| started),
                steps: view.turn().map_or(0, |turn| turn.steps),
                open: view.pending_calls().chain(view.relayed_calls()).cloned().collect(),
                broke_off,
            }
        });
        Ok(())
    }

    async fn fail(&self, error: &Error) -> Result<()> {
        self.inbox.close_and_log(&self.turn).await?;
        if self.is_left_to_its_caller() {
            return Ok(());
        }
        self.end_with(error).await
    }

    /// Whether this is a delegate's turn whose call was cut off. The caller ends it with that call, or
    /// resumes it if its own turn was only dropped.
    fn is_left_to_its_caller(&self) -> bool {
        let Some(Delegation { cx, caller: Some(caller) }) = self.session.delegation() else {
            return false;
        };
        cx.cancellation().is_cancelled() && caller.turn().view().pending_call(cx.handle()).is_some()
    }

    async fn end_with(&self, error: &Error) -> Result<()> {
        let unfinished = Error::new(Code::Cancelled, "the turn ended before this call finished");
        self.turn.abandon_calls(&unfinished).await?;
        self.turn.append(Event::TurnFailed { error: error.clone() }).await
    }

    /// The model's last word if it has had it, and whether it was told to conclude.
    fn ending(&self) -> (Option<Ending>, bool) {
        let view = self.turn.view();
        view.turn().map_or((None, false), |turn| (turn.ending.clone(), turn.concluding.is_some()))
    }

    fn reply(&self, waiting: Option<Vec<PendingCall>>) -> Reply {
        Reply::of(self.turn.view().turn().cloned().unwrap_or_default(), waiting)
    }
}

fn not_run(concluded: bool) -> Error {
    if concluded {
        Error::new(Code::BudgetExceeded, "not run: the turn had to end")
    } else {
        Error::new(Code::PermissionDenied, "not run: the reply was stopped by a refusal")
    }
}

impl Drop for Driver {
    /// Frees the session, after logging what the user has said or read that is not yet in the log.
    fn drop(&mut self) {
        self.registrations.clear();
        self.turn.cancellation().cancel();
        let lease = Abandon(self.turn.clone());
        if self.inbox.try_close() && !self.turn.has_leftovers() && !self.turn.journal().is_cut_off()
        {
            return;
        }
        let inbox = self.inbox.clone();
        let last_appends = async move {
            let Abandon(turn) = &lease;
            if let Err(error) = inbox.close_and_log(turn).await {
                tracing::warn!(code = %error.code(), "the end of a dropped turn was not logged");
            }
            turn.journal().close().await;
        };
        epilogue::spawn(self.session.log(), Box::pin(last_appends));
    }
}

/// Lets go of a turn's lease when it is dropped.
struct Abandon(Turn);

impl Drop for Abandon {
    fn drop(&mut self) {
        self.0.journal().abandon();
    }
}
