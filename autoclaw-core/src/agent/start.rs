//! Works out the events with which a turn begins, or goes on.

use std::sync::Arc;

use serde_json::Value;

use super::Session;
use crate::{
    engine::Turn,
    error::{Code, Error, Result},
    human::{Answer, Verdict},
    message::{Blob, Block, Handle, InOrder, Input, Note, ToolChoice},
    session::{Event, Origin, PendingCall},
    skill::DynSkill,
};

/// No provider takes a request with more than this.
const MAX_ATTACHED_BYTES: u64 = 64 << 20;

pub(super) struct Start {
    pub(super) action: Action,
    pub(super) origin: Option<Origin>,
    pub(super) context: Option<Arc<Value>>,
    pub(super) tool_choice: ToolChoice,
}

pub(super) enum Action {
    Message(Input),
    IfIdle(Input),
    Resume,
    Decision(Handle, Verdict),
    Answer(Handle, Answer),
}

impl Start {
    /// Refuses what cannot start, before anything is logged.
    pub(super) fn check(&self, session: &Session, turn: &Turn) -> Result<()> {
        let view = turn.view();
        let invalid = |message: String| Error::new(Code::InvalidInput, message);
        // Without its workflow, a model would improvise the rest of a run.
        if view.origin() == Some(&Origin::Workflow)
            && claim(turn, &Input::default()) != Some(Origin::Workflow)
        {
            return Err(invalid(format!("session `{}` is a run of a workflow", session.id()))
                .with_hint(
                    "Use `Workflow::run`, `autoclaw workflow` or `autoclaw replay --workflow`.",
                ));
        }
        if let Some(caller) = session.caller()
            && view.origin().is_some()
            && view.parent() != Some(&caller.session)
        {
            return Err(invalid(format!("session `{}` exists, and is no delegate", session.id())));
        }
        match &self.action {
            Action::IfIdle(_) if view.turn().is_some() => {
                Err(Error::new(Code::SessionBusy, "the session has an unfinished turn"))
            }
            Action::Message(input) | Action::IfIdle(input) => {
                check_message(input)?;
                check_choice(&self.tool_choice, session, turn)
            }
            _ if turn.cancellation().is_cancelled() => Err(Error::cancelled()),
            _ if self.context.is_some() => {
                Err(invalid("a turn that is resumed keeps the context that it began with".into()))
            }
            _ if !self.tool_choice.is_auto() => Err(invalid(
                "a tool choice is for a new turn, and not for one that is resumed".into(),
            )),
            _ if !view.is_resumable() => {
                let message = format!("session `{}` has no unfinished turn", session.id());
                Err(Error::new(Code::NotFound, message))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn is_new_turn(&self) -> bool {
        matches!(self.action, Action::Message(_) | Action::IfIdle(_))
    }

    pub(super) fn into_events(self, session: &Session, turn: &Turn) -> Result<Vec<Event>> {
        let reply = match self.action {
            Action::Message(input) | Action::IfIdle(input) => {
                let choosing = choice_note(&self.tool_choice);
                let mut events =
                    new_turn(session, turn, input, self.origin, self.context, self.tool_choice);
                events.extend(choosing);
                return Ok(events);
            }
            Action::Resume | Action::Decision(_, Verdict::Later) => None,
            Action::Decision(call, verdict) => Some(decision(session, turn, call, verdict)?),
            Action::Answer(call, given) => Some(answer(turn, call, given)?),
        };
        Ok([Event::TurnResumed].into_iter().chain(reply).collect())
    }
}

fn check_message(input: &Input) -> Result<()> {
    let attached: u64 = input.content.iter().filter_map(Block::blob).map(Blob::size).sum();
    let fault = if input.is_blank() {
        "the message is empty"
    } else if attached > MAX_ATTACHED_BYTES {
        "the message's attachments are over the limit of 64 MiB"
    } else {
        return Ok(());
    };
    Err(Error::new(Code::InvalidInput, fault))
}

fn check_choice(choice: &ToolChoice, session: &Session, turn: &Turn) -> Result<()> {
    match choice {
        ToolChoice::Skill(name) => turn.skill_called(name).map(drop),
        ToolChoice::Required if !has_tools(session, turn) => {
            Err(Error::new(Code::InvalidInput, "a call is required, and the agent has no skills"))
        }
        _ => Ok(()),
    }
}

/// Whether the model has anything to call but what every agent has.
fn has_tools(session: &Session, turn: &Turn) -> bool {
    session.agent().has_hosted_tools() || turn.skills().iter().any(DynSkill::is_listed)
}

/// The choice is always put into words too, since the model that gets the step may not be one that can
/// be forced.
fn choice_note(choice: &ToolChoice) -> Option<Event> {
    choice.instruction().map(|text| Event::Note(Note::stock("tool_choice", text)))
}

fn claim(turn: &Turn, input: &Input) -> Option<Origin> {
    turn.middleware().iter().find_map(|middleware| middleware.origin(input))
}

fn new_turn(
    session: &Session,
    turn: &Turn,
    input: Input,
    origin: Option<Origin>,
    context: Option<Arc<Value>>,
    tool_choice: ToolChoice,
) -> Vec<Event> {
    let caller = session.caller();
    let usual = if caller.is_some() { Origin::Delegate } else { Origin::User };
    let answer = turn.answer_schema().map(|schema| Arc::new(schema.advertised().clone()));
    let note = answer.as_ref().map(|schema| {
        let schema = InOrder(schema);
        let text =
            format!("Give your final answer as JSON alone. It must fit this schema: {schema}");
        // With nothing to call, the server can hold the very first reply to the schema.
        let answer_only = match tool_choice {
            ToolChoice::Auto => !has_tools(session, turn),
            _ => tool_choice == ToolChoice::None,
        };
        Event::Note(Note { answer_only, ..Note::stock("answer_schema", text) })
    });
    let started = Event::TurnStarted {
        answer,
        origin: origin.or_else(|| claim(turn, &input)).unwrap_or(usual),
        context: context.or_else(|| caller?.context.clone()),
        parent: caller.map(|caller| caller.session.clone()),
        tool_choice,
    };
    [started, Event::User(input)].into_iter().chain(note).collect()
}

fn decision(session: &Session, turn: &Turn, call: Handle, verdict: Verdict) -> Result<Event> {
    let view = turn.view();
    let open = view.pending_call(call).and_then(PendingCall::open_approval);
    let approval = open.ok_or_else(|| not_waiting(call, "a decision"))?;
    let verdict = session.agent().settings().approvals.expired(turn, call).unwrap_or(verdict);
    // A slip in an edit, or an agent without the skill, can be put right, so the call keeps waiting.
    if !matches!(verdict, Verdict::Deny { .. }) {
        let skills = turn.skills();
        let skill = skills.get(&approval.skill)?;
        if let Verdict::Edit { arguments } = &verdict {
            skill.schema().check(arguments.clone())?;
        }
    }
    Ok(Event::ApprovalAnswered { call, verdict })
}

fn answer(turn: &Turn, call: Handle, answer: Answer) -> Result<Event> {
    let view = turn.view();
    let open = view.pending_call(call).and_then(PendingCall::open_question);
    let question = open.ok_or_else(|| not_waiting(call, "an answer"))?;
    // The logged question's options are scrubbed.
    let mut as_logged = answer.clone();
    for choice in &mut as_logged.chosen {
        turn.secrets().scrub(choice);
    }
    question.check(&as_logged)?;
    Ok(Event::QuestionAnswered { call, answer })
}

fn not_waiting(call: Handle, what: &str) -> Error {
    Error::new(Code::NotFound, format!("call {call} is not waiting for {what}"))
}
