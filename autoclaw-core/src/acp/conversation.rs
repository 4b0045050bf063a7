//! Runs one session's turns for an editor.

use std::sync::Arc;

use agent_client_protocol::v1::schema::{
    RequestPermissionOutcome, RequestPermissionRequest, SessionNotification, StopReason,
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{Client, broken, typed, updates};
use crate::{
    agent::{Reply, Session, TurnBuilder, Update},
    error::{Code, Error, Result},
    human::{Approval, Question, Verdict},
    message::Input,
    session::{Outcome, PendingCall, Record, View},
    state::Permissions,
};

const MESSAGE: &str = "agent_message_chunk";

pub(super) struct Conversation {
    session: Session,
    /// The limit on permissions that the session is to have.
    limit: Option<Permissions>,
    /// What the user has yet to be told about the editor's MCP servers.
    problems: Mutex<Vec<Error>>,
    cancel: Mutex<CancellationToken>,
    /// The question that the user's next prompt answers.
    question: Mutex<Option<Question>>,
}

impl Conversation {
    pub(super) fn new(session: Session, limit: Option<Permissions>, problems: Vec<Error>) -> Self {
        Self {
            session,
            limit,
            problems: problems.into(),
            cancel: Mutex::default(),
            question: Mutex::default(),
        }
    }

    /// Fires at the editor's next cancellation.
    pub(super) fn cancellation(&self) -> CancellationToken {
        self.cancel.lock().clone()
    }

    pub(super) fn cancel(&self) {
        std::mem::take(&mut *self.cancel.lock()).cancel();
    }

    fn tell(&self, editor: &Client, update: Value) -> Result<()> {
        let notice: SessionNotification =
            typed(json!({"sessionId": self.session.id(), "update": update}))?;
        editor.send_notification(notice).map_err(broken)
    }

    fn tell_of(
        &self,
        record: &Record,
        view: &mut View,
        editor: &Client,
        streamed: bool,
    ) -> Result<()> {
        view.apply(&record.event, record.at)?;
        let updates =
            updates::of_event(&record.event, view, self.session.agent().skills(), streamed);
        updates.into_iter().try_for_each(|update| self.tell(editor, update))
    }

    pub(super) fn retell(&self, records: &[Arc<Record>], editor: &Client) -> Result<()> {
        let mut view = View::default();
        records.iter().try_for_each(|record| self.tell_of(record, &mut view, editor, false))?;
        view.waiting()
            .find_map(PendingCall::open_question)
            .map_or(Ok(()), |question| self.put(question, editor))
    }

    pub(super) async fn prompt(
        &self,
        input: Input,
        editor: &Client,
        cancel: &CancellationToken,
    ) -> Result<StopReason> {
        for problem in std::mem::take(&mut *self.problems.lock()) {
            self.tell(editor, updates::chunk(MESSAGE, &format!("{problem}\n\n")))?;
        }
        if let Some(limit) = self.limit {
            self.session.set_permissions(limit).await?;
        }
        let mut turn =
            match self.question.lock().take().filter(|_| !input.content.has_attachments()) {
                Some(question) => {
                    self.session.respond(question.call, question.read_answer(&input.text()))
                }
                None => self.session.send(input),
            };
        loop {
            let reply = match self.stream(turn, editor, cancel).await {
                Err(_) if cancel.is_cancelled() => return Ok(StopReason::Cancelled),
                reply => reply?,
            };
            let Some(approval) = reply.waiting.iter().find_map(PendingCall::open_approval) else {
                reply
                    .waiting
                    .iter()
                    .find_map(PendingCall::open_question)
                    .map_or(Ok(()), |question| self.put(question, editor))?;
                return Ok(match reply.outcome {
                    _ if cancel.is_cancelled() => StopReason::Cancelled,
                    Outcome::Answered | Outcome::Waiting => StopReason::EndTurn,
                    Outcome::Refused => StopReason::Refusal,
                    Outcome::CutOff => StopReason::MaxTokens,
                    Outcome::OutOfBudget => StopReason::MaxTurnRequests,
                });
            };
            match cancel
                .run_until_cancelled(self.ask(approval, editor))
                .await
                .transpose()?
                .flatten()
            {
                Some(verdict) => turn = self.session.decide(approval.call, verdict),
                // The next prompt gives up the call.
                None => return Ok(StopReason::Cancelled),
            }
        }
    }

    async fn stream(
        &self,
        turn: TurnBuilder,
        editor: &Client,
        cancel: &CancellationToken,
    ) -> Result<Reply> {
        let mut view = View::clone(&*self.session.view().await?);
        let mut updates = turn.stream();
        let cancelled = Error::new(Code::Cancelled, "the turn was cancelled");
        let mut is_told = false;
        loop {
            let update = tokio::select! {
                biased;
                () = cancel.cancelled(), if !is_told => {
                    is_told = self.session.cancel();
                    if is_told { continue } else { return Err(cancelled) }
                }
                update = updates.next() => update.ok_or_else(|| cancelled.clone())??,
            };
            match update {
                Update::Text(text) => self.tell(editor, updates::chunk(MESSAGE, &text))?,
                Update::Reasoning(text) => {
                    self.tell(editor, updates::chunk("agent_thought_chunk", &text))?
                }
                Update::Restart => self.tell(
                    editor,
                    updates::chunk(MESSAGE, "\n\n(The reply broke off, and starts again.)\n\n"),
                )?,
                Update::Progress { call, message } => {
                    self.tell(editor, updates::of_call(call, "in_progress", Some(&message)))?
                }
                Update::Logged(record) => self.tell_of(&record, &mut view, editor, true)?,
                // The logged events say the same.
                Update::Started { .. }
                | Update::Replied
                | Update::Delegate { .. }
                | Update::CallDelta { .. }
                | Update::Call { .. }
                | Update::Result { .. } => {}
                Update::Done(reply) => return Ok(reply),
            }
        }
    }

    fn put(&self, question: &Question, editor: &Client) -> Result<()> {
        let options: String = question
            .options
            .iter()
            .zip(1..)
            .map(|(option, n)| format!("\n{n}. {option}"))
            .collect();
        *self.question.lock() = Some(question.clone());
        self.tell(editor, updates::chunk(MESSAGE, &format!("\n\n{}{options}", question.text)))
    }

    /// `None` if the user cancelled instead.
    async fn ask(&self, approval: &Approval, editor: &Client) -> Result<Option<Verdict>> {
        let options = [
            ("allow_once", "Allow"),
            ("allow_always", "Allow in this session"),
            ("reject_once", "Deny"),
        ];
        let options =
            options.map(|(kind, name)| json!({"optionId": kind, "kind": kind, "name": name}));
        let call = json!({
            "toolCallId": approval.call.0.to_string(),
            "title": approval.skill,
            "rawInput": approval.arguments,
            "content": [{"type": "content", "content": {"type": "text", "text": fenced(approval)}}],
        });
        let request: RequestPermissionRequest =
            typed(json!({"sessionId": self.session.id(), "toolCall": call, "options": options}))?;
        let RequestPermissionOutcome::Selected(choice) =
            editor.send_request(request).block_task().await.map_err(broken)?.outcome
        else {
            return Ok(None);
        };
        Ok(Some(match &*choice.option_id.0 {
            "allow_once" => Verdict::Allow,
            "allow_always" => Verdict::AllowForSession,
            _ => Verdict::Deny { reason: "the user said no".into() },
        }))
    }
}

/// The approval as a block of Markdown, so that an editor shows it as it is.
fn fenced(approval: &Approval) -> String {
    let text = approval.to_string();
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}\n{text}\n{fence}")
}
