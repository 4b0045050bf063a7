//! The agent loop.

use std::sync::Arc;

use tracing::{Instrument, field::debug};

use super::{Reply, Session};
use crate::{
    error::{Code, Error, Result},
    hook::{Feed, Live, StepDecision, StopDecision, Turn, spans},
    human::{Answer, Verdict},
    message::{Handle, Input, Note},
    session::{Ending, Event, Journal, Outcome, PendingCall, Record},
    skill::{RESERVED_NAMES, Schema, WORKFLOW_RECOVER},
};

pub(super) enum Start {
    Message(Input),
    IfIdle(Input),
    Resume,
    Decision(Handle, Verdict),
    Answer(Handle, Answer),
}

/// Holds a session's lease and drives its turn. Dropping it frees the session at once.
pub(super) struct Driver {
    session: Session,
    turn: Turn,
}

impl Driver {
    pub(super) async fn open(
        session: &Session,
        feed: Option<Feed>,
        answer: Option<Schema>,
    ) -> Result<Self> {
        let (agent, log) = (&session.0.agent.0, session.0.log.clone());
        let (observers, key, live) =
            (agent.settings.observers.clone(), log.key.clone(), feed.clone());
        let listener = Box::new(move |record: &Arc<Record>| {
            observers.iter().for_each(|observer| observer.post(&key, record));
            live.iter().for_each(|feed| feed(Live::Logged(record.clone())));
        });
        let journal = Journal::open(log, agent.settings.clock.clone(), listener).await?;
        let turn = Turn::new(journal, agent.equipment.clone(), session.0.clone(), feed, answer);
        Ok(Self { session: session.clone(), turn })
    }

    pub(super) fn turn(&self) -> &Turn {
        &self.turn
    }

    pub(super) async fn close(self) {
        self.turn.journal().close().await;
    }

    pub(super) async fn run(self, start: Start) -> Result<Reply> {
        self.session.0.inbox.lock().running = Some(self.turn.cancellation().clone());
        let turn = async {
            self.begin(start).await?;
            let result = tokio::select! {
                biased;
                () = self.turn.cancellation().cancelled() => Err(Error::cancelled()),
                result = self.steps() => result,
            };
            if let Err(error) = &result
                && let Err(unlogged) = self.fail(error).await
            {
                tracing::warn!(code = %unlogged.code(), "the turn's failure was not logged; it can be resumed");
            }
            result
        };
        let span = self.turn.span();
        let mut result = turn.instrument(span.clone()).await;
        if let Err(error) = &mut result {
            let secrets = self.turn.secrets();
            error.rewrite(|text| secrets.scrub(text));
        }
        match &result {
            Ok(reply) => spans::record_usage(
                span.record("autoclaw.outcome", debug(reply.outcome)),
                reply.usage,
            ),
            Err(error) => spans::record_error(&span, error),
        }
        self.close().await;
        result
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
            let (ending, concluded) = self.ending();
            if ending.is_some() {
                turn.abandon_calls(&not_run(concluded)).await?;
            } else if !turn.run_calls().await? {
                self.session.0.inbox.lock().running = None;
                self.take_steering().await?;
                turn.log(Event::TurnPaused).await?;
                return Ok(self.reply(String::new(), Outcome::Waiting));
            }
            self.take_steering().await?;

            let (ending, concluded) = self.ending();
            let Some(ending) = ending else {
                if let Some(prompt) = turn.renew_offer().await {
                    turn.log(prompt).await?;
                }
                if !concluded {
                    self.before_step().await?;
                }
                turn.step().await?;
                continue;
            };
            if (concluded || self.may_stop(&ending).await?) && self.close_inbox() {
                let reply = self.reply(ending.text, ending.outcome);
                turn.log(Event::TurnEnded { outcome: reply.outcome }).await?;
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
                    return self.turn.log_together(vec![Event::Note(note), concluding]).await;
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
        // A source can be slow. A message is still logged if the turn is cancelled meanwhile, so
        // that it can be resumed.
        let cancel = self.turn.cancellation();
        let prompt = cancel.run_until_cancelled(self.turn.renew_offer()).await.flatten();
        self.refuse_a_workflows_run()?;
        let events = match start {
            Start::IfIdle(_) if self.turn.view().turn().is_some() => {
                return Err(Error::new(Code::SessionBusy, "the session has an unfinished turn"));
            }
            Start::Message(input) | Start::IfIdle(input) => self.new_turn(input).await?,
            _ if cancel.is_cancelled() => return Err(Error::cancelled()),
            resume => self.resumed_turn(resume)?,
        };
        self.turn.log_together(prompt.into_iter().chain(events).collect()).await
    }

    /// Without its workflow, a model would improvise the rest of a run.
    fn refuse_a_workflows_run(&self) -> Result<()> {
        let view = self.turn.view();
        let is_a_run = view.prompt().tools.iter().any(|tool| tool.name == WORKFLOW_RECOVER);
        if !is_a_run || self.turn.skills().contains(WORKFLOW_RECOVER) {
            return Ok(());
        }
        let message = format!("session `{}` is a run of a workflow", self.session.id());
        Err(Error::new(Code::InvalidInput, message)
            .with_hint("Go on with it through `Workflow::run`, or `autoclaw workflow`."))
    }

    async fn new_turn(&self, input: Input) -> Result<Vec<Event>> {
        if input.is_blank() {
            return Err(Error::new(Code::InvalidInput, "the message is empty"));
        }
        if self.turn.view().turn().is_some() {
            self.end_with(&Error::new(Code::Cancelled, "the turn was left unfinished")).await?;
        }
        let answer = self.turn.answer_schema().map(|schema| Arc::new(schema.advertised().clone()));
        let note = answer.as_ref().map(|schema| {
            let text =
                format!("Give your final answer as JSON alone. It must fit this schema: {schema}");
            // With nothing to call, the server can hold the very first reply to the schema.
            let answer_only = self.turn.skills().iter().all(|s| RESERVED_NAMES.contains(&s.name()));
            Event::Note(Note { answer_only, ..Note::stock("answer_schema", text) })
        });
        // Steering that a dropped turn never read comes first, so nothing that the user said is
        // lost.
        let unread = std::mem::take(&mut self.session.0.inbox.lock().messages);
        let messages = unread.into_iter().chain([input]).map(Event::User);
        Ok([Event::TurnStarted { answer, origin: Default::default(), context: None, parent: None }]
            .into_iter()
            .chain(messages)
            .chain(note)
            .collect())
    }

    fn resumed_turn(&self, start: Start) -> Result<Vec<Event>> {
        let view = self.turn.view();
        if !view.is_resumable() {
            return Err(Error::new(
                Code::NotFound,
                format!("session `{}` has no unfinished turn", self.session.id()),
            ));
        }
        let not_waiting = |call, what| {
            Error::new(Code::NotFound, format!("call {call} is not waiting for {what}"))
        };
        let input = match start {
            Start::Decision(call, verdict) if verdict != Verdict::Later => {
                let open = view.pending_call(call).and_then(PendingCall::open_approval);
                let approval = open.ok_or_else(|| not_waiting(call, "a decision"))?;
                let verdict = self
                    .session
                    .0
                    .agent
                    .0
                    .settings
                    .approvals
                    .expired(&self.turn, call)
                    .unwrap_or(verdict);
                // A slip in an edit, or an agent without the skill, can be put right, so the call
                // keeps waiting.
                let skill = self.turn.skills().get(&approval.skill).cloned();
                match &verdict {
                    Verdict::Edit { arguments } => drop(skill?.schema().check(arguments.clone())?),
                    Verdict::Deny { .. } => {}
                    _ => drop(skill?),
                }
                Some(Event::ApprovalAnswered { call, verdict })
            }
            Start::Answer(call, answer) => {
                let open = view.pending_call(call).and_then(PendingCall::open_question);
                // The logged question's options are scrubbed.
                let mut as_logged = answer.clone();
                let secrets = self.turn.secrets();
                as_logged.chosen.iter_mut().for_each(|choice| secrets.scrub(choice));
                open.ok_or_else(|| not_waiting(call, "an answer"))?.check(&as_logged)?;
                Some(Event::QuestionAnswered { call, answer })
            }
            _ => None,
        };
        Ok([Event::TurnResumed].into_iter().chain(input).collect())
    }

    async fn fail(&self, error: &Error) -> Result<()> {
        self.session.0.inbox.lock().running = None;
        // Steering that was stored just as the turn was cancelled is still in the inbox.
        for record in self.turn.journal().settle().await? {
            let is_stored = |message: &mut Input| {
                self.turn.scrubbed(Event::User(message.clone())) == record.event
            };
            self.session.0.inbox.lock().messages.pop_front_if(is_stored);
        }
        self.take_steering().await?;
        self.end_with(error).await
    }

    async fn end_with(&self, error: &Error) -> Result<()> {
        let unfinished = Error::new(Code::Cancelled, "the turn ended before this call finished");
        self.turn.abandon_calls(&unfinished).await?;
        self.turn.log(Event::TurnFailed { error: error.clone() }).await
    }

    /// A message leaves the inbox only once it is in the log.
    async fn take_steering(&self) -> Result<()> {
        let inbox = &self.session.0.inbox;
        while let Some(message) = { inbox.lock().messages.front().cloned() } {
            self.turn.log(Event::User(message)).await?;
            inbox.lock().messages.pop_front();
        }
        Ok(())
    }

    /// Stops taking steering, unless a message has just come.
    fn close_inbox(&self) -> bool {
        let mut inbox = self.session.0.inbox.lock();
        let empty = inbox.messages.is_empty();
        inbox.running.take_if(|_| empty);
        empty
    }

    /// The model's last word if it has had it, and whether it was told to conclude.
    fn ending(&self) -> (Option<Ending>, bool) {
        let view = self.turn.view();
        view.turn().map_or((None, false), |turn| (turn.ending.clone(), turn.concluding.is_some()))
    }

    fn reply(&self, text: String, outcome: Outcome) -> Reply {
        let view = self.turn.view();
        let turn = view.turn().cloned().unwrap_or_default();
        let asked = view
            .pending_calls()
            .filter(|call| call.open_approval().is_some() || call.open_question().is_some());
        let concluded_by = turn.concluding.map(|(by, _)| by);
        Reply {
            text,
            outcome,
            concluded_by,
            steps: turn.steps,
            usage: turn.usage,
            waiting: asked.cloned().collect(),
        }
    }
}

fn not_run(concluded: bool) -> Error {
    match concluded {
        true => Error::new(Code::BudgetExceeded, "not run: the turn had to end"),
        false => Error::new(Code::PermissionDenied, "not run: the reply was stopped by a refusal"),
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        let cancel = self.turn.cancellation();
        cancel.cancel();
        // The next turn may already have the lease, and its own token here.
        self.session.0.inbox.lock().running.take_if(|running| running.is_cancelled());
        self.turn.journal().abandon();
    }
}
