//! One turn as its person saw it.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::Disclosure;
use crate::{
    error::Code,
    human::{Answer, Approval, Question, Verdict},
    message::{Citation, Handle, Input, Response},
    session::{Event, Numbering, Origin, Outcome, Record},
};

/// A message and all that answered it. It holds only what a [`Disclosure`] shows.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Exchange {
    /// The turn's place in the log, as in [`Update::Started`](crate::Update::Started).
    pub turn: u64,
    /// When it began, in milliseconds since 1970. It is 0 if it was imported.
    pub at: u64,
    /// The person's message. There is none if a goal, a job or a workflow began the turn.
    pub message: Option<Input>,
    /// The [id](crate::agent::TurnBuilder::message_id) that the application gave the message.
    pub message_id: Option<String>,
    /// The model's replies, in order.
    pub steps: Vec<Step>,
    /// Where the turn stands.
    pub status: Status,
}

/// One reply of the model's. The last can be one that broke off.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Step {
    /// The messages with which the person steered the turn just before it.
    pub steering: Vec<Input>,
    /// The model's thinking, if that is shown.
    pub reasoning: String,
    /// Its words.
    pub text: String,
    /// The sources that it cited.
    pub citations: Vec<Citation>,
    /// Its calls, and then those of sub-agents about which the person was asked.
    pub calls: Vec<Call>,
}

/// A call with what came of it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Call {
    /// Its number in the session.
    pub handle: Handle,
    /// The skill's name.
    pub skill: String,
    /// The arguments, as an object. If the person has edited them, they are theirs.
    pub arguments: Value,
    /// What the person was asked to approve.
    pub approval: Option<Approval>,
    /// Whether they did.
    pub is_approved: Option<bool>,
    /// What the skill has asked them, and their answers.
    pub questions: Vec<(Question, Option<Answer>)>,
    /// The output, or the error's code. A sub-agent's own call never has one here.
    pub result: Option<Result<Value, Code>>,
}

/// Where a turn stands.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// It is under way, or was cut off and has yet to be resumed.
    Running,
    /// It is over, or waits for the person.
    Ended(Outcome),
    /// It failed. One that was stopped has the code `ERROR_CANCELLED`.
    Failed(Code),
}

impl Exchange {
    /// All the model's words.
    pub fn text(&self) -> String {
        let texts = self.steps.iter().map(|step| step.text.as_str());
        texts.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n\n")
    }

    /// The turn whose events are `records`, and whose first message has the handle `first`.
    pub(super) fn of(records: &[Arc<Record>], first: Handle, disclosure: &Disclosure) -> Self {
        let mut reader = Reader {
            exchange: Self {
                turn: records.first().map_or(0, |start| start.seq),
                at: records.first().map_or(0, |start| start.at),
                message: None,
                message_id: None,
                steps: Vec::new(),
                status: Status::Running,
            },
            next: Step::default(),
            is_a_persons: true,
            has_request: false,
            disclosure,
        };
        let mut numbering = Numbering::starting_at(first);
        for record in records {
            reader.take(&record.event, numbering.take(&record.event).unwrap_or_default());
        }
        let Reader { mut exchange, mut next, .. } = reader;
        if !matches!(exchange.status, Status::Failed(_)) {
            next.text.clear();
        }
        if !next.text.is_empty() || !next.steering.is_empty() {
            exchange.steps.push(next);
        }
        exchange
    }
}

impl Call {
    fn new(handle: Handle, skill: &str, arguments: Value) -> Self {
        Self {
            handle,
            skill: skill.into(),
            arguments,
            approval: None,
            is_approved: None,
            questions: Vec::new(),
            result: None,
        }
    }

    fn take(&mut self, event: &Event, disclosure: &Disclosure) {
        match event {
            Event::ApprovalAsked(approval) => {
                self.arguments = approval.arguments.clone();
                self.approval = Some(approval.clone());
                self.is_approved = None;
            }
            Event::ApprovalAnswered { verdict, .. } => {
                self.is_approved = Some(!matches!(verdict, Verdict::Deny { .. }));
                if let Verdict::Edit { arguments } = verdict {
                    self.arguments = arguments.clone();
                }
            }
            Event::QuestionAsked(question) => {
                self.questions.retain(|(_, answer)| answer.is_some());
                self.questions.push((question.clone(), None));
            }
            Event::QuestionAnswered { answer, .. } => {
                if let Some((_, slot)) = self.questions.last_mut() {
                    *slot = Some(answer.clone());
                }
            }
            Event::Result(result) => self.result = Some(disclosure.result(result)),
            _ => {}
        }
    }
}

struct Reader<'a> {
    exchange: Exchange,
    /// What has come since the last reply.
    next: Step,
    /// Whether a person wrote the turn's request.
    is_a_persons: bool,
    has_request: bool,
    disclosure: &'a Disclosure,
}

impl Reader<'_> {
    fn take(&mut self, event: &Event, handle: Handle) {
        let exchange = &mut self.exchange;
        match event {
            Event::TurnStarted { origin, message_id, .. } => {
                self.is_a_persons =
                    matches!(origin, Origin::User | Origin::Delegate | Origin::Custom(_));
                exchange.message_id.clone_from(message_id);
            }
            Event::User(input) if self.has_request => self.next.steering.push(input.clone()),
            Event::User(input) => {
                self.has_request = true;
                exchange.message = self.is_a_persons.then(|| input.clone());
            }
            Event::Reply(reply) => self.reply(reply, handle),
            Event::RequestFailed { aside: None, partial, .. } => {
                self.next.text = partial.as_ref().map(|it| it.text.clone()).unwrap_or_default();
            }
            Event::TurnResumed => {
                exchange.status = Status::Running;
                self.next.text.clear();
            }
            Event::TurnPaused => exchange.status = Status::Ended(Outcome::Waiting),
            Event::TurnEnded { outcome } => exchange.status = Status::Ended(*outcome),
            Event::TurnFailed { error } => exchange.status = Status::Failed(error.code().clone()),
            _ => {}
        }
        let Some((handle, step)) = event.call().zip(self.exchange.steps.last_mut()) else { return };
        if let Event::ApprovalAsked(approval @ Approval { via: Some(_), .. }) = event {
            step.calls.push(Call::new(handle, &approval.skill, Value::Null));
        }
        if let Ok(index) = step.calls.binary_search_by_key(&handle, |call| call.handle) {
            step.calls[index].take(event, self.disclosure);
        }
    }

    fn reply(&mut self, reply: &Response, handle: Handle) {
        let calls = reply.calls().enumerate().map(|(index, call)| {
            let arguments = self.disclosure.arguments(&call.name, &call.arguments);
            Call::new(Numbering::of_call(handle, index), &call.name, arguments)
        });
        let step = Step {
            steering: std::mem::take(&mut self.next).steering,
            reasoning: if self.disclosure.reasoning { reply.reasoning() } else { String::new() },
            text: reply.text() + reply.refusal().unwrap_or_default(),
            citations: reply.citations.clone(),
            calls: calls.collect(),
        };
        self.exchange.steps.push(step);
    }
}
