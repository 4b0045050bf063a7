use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    message::{Citation, Finish, Handle, Response, ToolChoice, Usage, UsageByModel},
    session::{Event, Origin, Outcome, SkillFilter},
};

/// The progress of the turn that is under way.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TurnView {
    /// How long it has run, up to its last event. Waits for a resume or a person do not count.
    pub elapsed: Duration,
    /// How many replies the model has given, asides apart.
    pub steps: u64,
    /// Who or what started it.
    pub origin: Origin,
    /// Its context as the log has it, with placeholders for secrets.
    pub context: Option<Arc<Value>>,
    /// What the application tells the model for it.
    pub instructions: Option<Arc<str>>,
    /// The skills that it may use.
    pub skills: SkillFilter,
    /// What its requests have used, with the asides, those that failed and those of its delegates.
    pub usage: Usage,
    /// The same, for each model.
    pub usage_by_model: UsageByModel,
    /// How far down the fallback chain it has gone.
    pub fallbacks: usize,
    /// The user's request, and the messages that steered it.
    pub requests: Vec<(Handle, Arc<str>)>,
    /// The schema of the typed answer that it must give.
    pub answer: Option<Arc<Value>>,
    /// Whether the next reply must be an answer rather than calls.
    pub answer_only: bool,
    /// What the next reply has to do. It is free after the first.
    #[serde(default)]
    pub tool_choice: ToolChoice,
    /// Whether a reply in the present step has gone against one of those two.
    #[serde(default)]
    pub was_disobeyed: bool,
    /// The sources that its replies have cited.
    #[serde(default)]
    pub citations: Vec<Citation>,
    /// Set when the model has had its last word, and nothing has been said since.
    pub ending: Option<Ending>,
    /// The kind of the note that announced the last step, and the outcome that an answer then has.
    pub concluding: Option<(String, Outcome)>,
    notes: BTreeMap<String, u64>,
    /// The words of the replies that the provider has paused, which the next one goes on from.
    #[serde(default)]
    unfinished: String,
    /// Whether its last request failed after some words had come.
    pub(super) broke_off: bool,
    is_paused: bool,
    last_at: u64,
}

/// How a turn is about to end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Ending {
    /// The model's last text.
    pub text: String,
    /// The outcome that the turn will have.
    pub outcome: Outcome,
}

impl TurnView {
    /// The turn with its counts of notes cleared, so that resuming it earns fresh corrections.
    pub(super) fn forgiven(self) -> Self {
        Self { notes: BTreeMap::new(), ..self }
    }

    /// How long it has run at the time `now`, if it has not been waiting since its last event.
    pub fn elapsed_at(&self, now: SystemTime) -> Duration {
        let last_event = UNIX_EPOCH + Duration::from_millis(self.last_at);
        self.elapsed + now.duration_since(last_event).unwrap_or_default()
    }

    /// Whether it has been put aside until a person replies.
    pub fn is_paused(&self) -> bool {
        self.is_paused
    }

    /// How many notes of this kind the turn has had since it started or last failed.
    pub fn notes(&self, kind: &str) -> u64 {
        self.notes.get(kind).copied().unwrap_or(0)
    }

    pub(super) fn apply(&mut self, event: &Event, handle: Handle, at: u64) {
        // A resume may log a new prompt first.
        let ends_a_wait = matches!(
            event,
            Event::TurnStarted { .. }
                | Event::Prompt(_)
                | Event::Permissions { .. }
                | Event::TurnResumed
                | Event::ApprovalAnswered { .. }
                | Event::QuestionAnswered { .. }
        );
        if !ends_a_wait && !self.is_paused {
            self.elapsed += Duration::from_millis(at.saturating_sub(self.last_at));
        }
        self.last_at = at;
        match event {
            Event::TurnStarted {
                answer,
                origin,
                context,
                tool_choice,
                instructions,
                skills,
                ..
            } => {
                self.instructions = instructions.as_deref().map(Arc::from);
                self.skills.clone_from(skills);
                self.tool_choice.clone_from(tool_choice);
                self.answer.clone_from(answer);
                self.origin.clone_from(origin);
                self.context.clone_from(context);
            }
            Event::User(input) => {
                self.requests.push((handle, input.text().into()));
                self.ending = None;
                self.concluding = None;
                self.answer_only = false;
                self.unfinished.clear();
            }
            Event::Note(note) => {
                *self.notes.entry(note.kind.clone()).or_default() += 1;
                self.answer_only |= note.answer_only;
                self.ending = None;
            }
            Event::Concluding { by, outcome } => {
                self.concluding = Some((by.clone(), *outcome));
                self.answer_only = true;
            }
            Event::Reply(response) => self.reply(response),
            Event::Draft { response, .. } => {
                self.was_disobeyed |= response.finish == Finish::WrongChoice
            }
            Event::FellBack { .. } => self.fallbacks += 1,
            Event::TurnPaused => self.is_paused = true,
            Event::RequestFailed { aside: None, partial, .. } => {
                self.broke_off = partial.as_ref().is_some_and(|it| !it.text.is_empty());
            }
            Event::TurnResumed => {
                self.fallbacks = 0;
                self.is_paused = false;
                self.broke_off = false;
            }
            _ => {}
        }
    }

    fn reply(&mut self, response: &Response) {
        self.steps += 1;
        self.was_disobeyed = false;
        self.broke_off = false;
        self.citations.extend_from_slice(&response.citations);
        let calls = response.calls().next().is_some();
        let text = std::mem::take(&mut self.unfinished)
            + &response.text()
            + response.refusal().unwrap_or_default();
        if response.finish == Finish::Paused && !calls && self.concluding.is_none() {
            self.unfinished = text;
            if self.tool_choice != ToolChoice::None {
                self.tool_choice = ToolChoice::Auto;
            }
            return;
        }
        self.tool_choice = ToolChoice::Auto;
        self.answer_only = self.concluding.is_some();
        let outcome = match (response.finish, &self.concluding) {
            (Finish::Refused, _) => Outcome::Refused,
            (_, None) if calls => return,
            (Finish::Paused, _) | (_, Some((_, Outcome::OutOfBudget))) => Outcome::OutOfBudget,
            (_, Some(_)) if calls || text.trim().is_empty() => Outcome::OutOfBudget,
            (Finish::CutOff, _) => Outcome::CutOff,
            (_, Some((_, outcome))) => *outcome,
            (_, None) => Outcome::Answered,
        };
        self.ending = Some(Ending { text, outcome });
    }
}
