//! Works out the events with which a turn begins, or goes on.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Session,
    settings::{Settings, has_tools},
};
use crate::{
    engine::Turn,
    error::{Code, Error, Result},
    human::{Answer, Verdict},
    message::{Blob, Block, Handle, InOrder, Input, Note, ToolChoice},
    session::{Event, Origin, PendingCall, View},
};

/// No provider takes a request with more than this.
const MAX_ATTACHED_BYTES: u64 = 64 << 20;

pub(super) struct Start {
    pub(super) action: Action,
    pub(super) settings: Settings,
    /// Whether the turn takes the place of the latest.
    pub(super) replaces: bool,
    /// What the model has to know of that one.
    pub(super) standing_effects: Option<Note>,
}

pub(super) enum Action {
    Message(Input),
    IfIdle(Input),
    /// The last message again, or another in its place.
    Replace(Option<Input>),
    Resume(Vec<(Handle, Word)>),
}

/// What a person says on a waiting call.
pub(crate) enum Word {
    Decision(Verdict),
    Answer(Answer),
}

fn invalid(message: String) -> Error {
    Error::new(Code::InvalidInput, message)
}

impl Start {
    pub(super) fn new(action: Action) -> Self {
        Self { action, settings: Settings::default(), replaces: false, standing_effects: None }
    }

    /// The context that the turn is going to have.
    pub(super) fn context(&self, session: &Session, turn: &Turn) -> Result<Option<Arc<Value>>> {
        match session.delegation() {
            _ if !self.is_new_turn() => turn.whole_context(),
            Some(delegation) => delegation.cx.call.context.clone(),
            None => Ok(self.settings.context.clone()),
        }
    }

    /// Refuses what cannot start, before anything is logged.
    pub(super) fn check(&self, session: &Session, turn: &Turn) -> Result<()> {
        let view = turn.view();
        // Without its workflow, a model would improvise the rest of a run.
        if view.origin() == Some(&Origin::Workflow)
            && claim(turn, &Input::default()) != Some(Origin::Workflow)
        {
            return Err(invalid(format!("session `{}` is a run of a workflow", session.id()))
                .with_hint(
                    "Use `Workflow::run`, `autoclaw workflow` or `autoclaw replay --workflow`.",
                ));
        }
        self.check_parent(session, &view)?;
        match &self.action {
            Action::IfIdle(_) if view.turn().is_some() => {
                Err(Error::new(Code::SessionBusy, "the session has an unfinished turn"))
            }
            Action::Message(input) | Action::IfIdle(input) => {
                check_message(input)?;
                self.settings.check(session, turn)
            }
            _ if turn.cancellation().is_cancelled() => Err(Error::cancelled()),
            _ => {
                self.settings.check_for_resuming()?;
                if view.is_resumable() {
                    return Ok(());
                }
                let message = format!("session `{}` has no unfinished turn", session.id());
                Err(Error::new(Code::NotFound, message))
            }
        }
    }

    fn check_parent(&self, session: &Session, view: &View) -> Result<()> {
        let id = session.id();
        match (session.delegation().map(|it| it.cx.session_id()), view.parent()) {
            (Some(_), _) if self.settings.context.is_some() && !self.replaces => Err(Error::new(
                Code::PermissionDenied,
                "a delegate has the context of its caller, and takes no other",
            )),
            (Some(caller), parent) if view.origin().is_some() && parent != Some(caller) => {
                Err(invalid(format!("session `{id}` exists, and is no delegate")))
            }
            // It would run past its parent's limits, and its parent would never hear of it.
            (None, Some(parent)) => {
                Err(invalid(format!("session `{id}` works for a call in `{parent}`"))
                    .with_hint("Go on with that session, or fork this one."))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn is_new_turn(&self) -> bool {
        !matches!(self.action, Action::Resume(_))
    }

    pub(super) fn into_events(self, session: &Session, turn: &Turn) -> Result<Vec<Event>> {
        let context = if self.is_new_turn() { self.context(session, turn)? } else { None };
        let settings = Settings { context, ..self.settings };
        match self.action {
            Action::Message(input) | Action::IfIdle(input) => {
                let mut events = new_turn(session, turn, input, settings, self.replaces);
                events.extend(self.standing_effects.map(Event::Note));
                Ok(events)
            }
            Action::Replace(_) => Err(Error::new(Code::NotFound, "there is no turn to replace")),
            Action::Resume(words) => {
                let mut events = vec![Event::TurnResumed];
                for (call, word) in words {
                    match word {
                        Word::Decision(Verdict::Later) => {}
                        Word::Decision(verdict) => {
                            events.push(decision(session, turn, call, verdict)?);
                        }
                        Word::Answer(given) => events.push(answer(turn, call, given)?),
                    }
                }
                Ok(events)
            }
        }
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
    settings: Settings,
    replaces: bool,
) -> Vec<Event> {
    let tool_choice = settings.tool_choice.unwrap_or_default();
    let choosing = choice_note(&tool_choice);
    let parent = session.delegation().map(|delegation| delegation.cx.session_id().clone());
    let usual = if parent.is_some() { Origin::Delegate } else { Origin::User };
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
        origin: settings.origin.or_else(|| claim(turn, &input)).unwrap_or(usual),
        context: settings.context,
        parent,
        tool_choice,
        instructions: settings.instructions.filter(|text| !text.trim().is_empty()),
        skills: settings.skills.unwrap_or_default(),
        message_id: settings.message_id,
        replaces,
    };
    [started, Event::User(input)].into_iter().chain(note).chain(choosing).collect()
}

fn decision(session: &Session, turn: &Turn, call: Handle, verdict: Verdict) -> Result<Event> {
    let view = turn.view();
    let open = view.pending_call(call).and_then(PendingCall::open_approval);
    let approval = open.ok_or_else(|| not_waiting(call, "a decision"))?;
    let verdict = session.agent().settings().approvals.expired(turn, call).unwrap_or(verdict);
    // A slip in an edit, or an agent without the skill, can be put right, so the call keeps waiting.
    if !matches!(verdict, Verdict::Deny { .. }) && approval.via.is_none() {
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
