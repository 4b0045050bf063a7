//! Shows what a turn is waiting for, and takes the reply in a later run.
//!
//! A reply names what it is for. Otherwise a command that is given twice would decide the next
//! call, which nobody has seen.

use autoclaw_core::{
    Code, Error, Session, Value,
    agent::TurnBuilder,
    human::Verdict,
    json,
    message::visible,
    session::{Event, PendingCall},
};
use clap::Args;

use crate::console::{Console, Failure};

#[derive(Args)]
#[group(multiple = true, requires = "session")]
#[command(next_help_heading = "Replying to a waiting session")]
pub(crate) struct Response {
    /// Let the waiting call run.
    #[arg(long, group = "reply")]
    approve: bool,
    /// Refuse the waiting call.
    #[arg(long, group = "reply")]
    deny: bool,
    /// Answer the waiting question: an option, its number, or your own words.
    #[arg(long, value_name = "TEXT", group = "reply")]
    answer: Option<String>,
    /// The call that this is for, as it was shown. Only a turn's first can do without.
    #[arg(long, value_name = "CALL", requires = "reply")]
    call: Option<String>,
}

impl Response {
    /// The turn that goes on with this reply, if one was given.
    pub(crate) async fn send(&self, session: &Session) -> Result<Option<TurnBuilder>, Failure> {
        if !self.approve && !self.deny && self.answer.is_none() {
            return Ok(None);
        }
        let view = session.view().await?;
        let is_answer = self.answer.is_some();
        let waiting: Vec<_> = view
            .waiting()
            .filter(|call| {
                if is_answer {
                    call.open_question().is_some()
                } else {
                    call.open_approval().is_some()
                }
            })
            .collect();
        let call = self.meant(session, &waiting).await?;
        Ok(Some(match (&self.answer, call.open_question()) {
            (Some(text), Some(question)) => {
                session.respond(call.handle, question.read_answer(text))
            }
            _ if self.approve => session.decide(call.handle, Verdict::Allow),
            _ => session.decide(call.handle, Verdict::Deny { reason: "the user said no".into() }),
        }))
    }

    /// Which of the `waiting` calls the reply is for.
    async fn meant<'a>(
        &self,
        session: &Session,
        waiting: &[&'a PendingCall],
    ) -> Result<&'a PendingCall, Error> {
        let what = if self.answer.is_some() { "an answer" } else { "an approval" };
        let Some(first) = waiting.first() else {
            let message = format!("session `{}` is not waiting for {what}", session.id());
            return Err(Error::new(Code::NotFound, message));
        };
        let refusal = match &self.call {
            Some(named) => {
                match waiting.iter().find(|call| label(call) == named.trim_start_matches('#')) {
                    Some(call) => return Ok(call),
                    None => Error::new(
                        Code::NotFound,
                        format!("call {named} is not waiting for {what}"),
                    ),
                }
            }
            None if !self.has_been_given(session).await? => return Ok(first),
            None => Error::new(
                Code::InvalidInput,
                format!("this turn has had {what} already, so this one has to name its call"),
            ),
        };
        Err(refusal.with_hint(format!("This is waiting:\n{}", describe(session, first))))
    }

    /// Whether the present turn has had a reply of this kind.
    async fn has_been_given(&self, session: &Session) -> Result<bool, Error> {
        let records = session.records().await?;
        let newest_first = records.iter().rev().map(|record| &record.event);
        let mut of_this_turn =
            newest_first.take_while(|event| !matches!(event, Event::TurnStarted { .. }));
        Ok(of_this_turn.any(|event| match event {
            Event::QuestionAnswered { .. } => self.answer.is_some(),
            Event::ApprovalAnswered { .. } => self.answer.is_none(),
            _ => false,
        }))
    }
}

/// What `--call` takes. One call can ask several questions, so a later one has its number too.
fn label(call: &PendingCall) -> String {
    match call.questions.len() {
        number @ 2.. if call.open_question().is_some() => format!("{}.{number}", call.handle.0),
        _ => call.handle.0.to_string(),
    }
}

/// What a person has to know about a waiting call, and how to reply to it.
fn describe(session: &Session, call: &PendingCall) -> String {
    let flags = format!("repeat the flags with --session {} --call {}", session.id(), label(call));
    match (call.open_approval(), call.open_question()) {
        (Some(approval), _) => format!("{approval}\nTo decide, {flags} and --approve or --deny."),
        (None, Some(question)) => {
            let options = question.options.iter().zip(1..);
            let options: String = options
                .map(|(option, number)| format!("  {number}. {}\n", visible(option)))
                .collect();
            format!("{}\n{options}To reply, {flags} --answer TEXT.", question.text)
        }
        (None, None) => String::new(),
    }
}

/// Prints `result` with what the turn is waiting for, and gives the exit status for that.
pub(crate) fn report(
    session: &Session,
    calls: &[PendingCall],
    mut result: Value,
    console: Console,
) -> Failure {
    let mut waiting = Vec::new();
    for call in calls {
        console.progress(&describe(session, call));
        waiting.push(match call.open_approval() {
            Some(approval) => json!({"call": label(call), "approval": approval}),
            None => json!({"call": label(call), "question": call.open_question()}),
        });
    }
    result["waiting"] = waiting.into();
    console.result(&result, "");
    Failure::Status(3)
}
