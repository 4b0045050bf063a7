//! Plays the recorded model and the recorded person.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    future::pending,
    sync::Arc,
};

use autoclaw_core::{
    Code, Error, Result, Session, async_trait,
    human::{Answer, Approval, Human, Question, Verdict},
    message::{Handle, Input, Response, Route},
    provider::{Provider, Request, Sink},
    session::{CallResult, Event, SessionKey, Transcript},
};
use parking_lot::Mutex;

use super::{
    compare::{is_abandoned, is_given_up},
    environment::MISMATCH,
};

/// The recording, and how far the replay has got in it. Clones share both.
#[derive(Clone)]
pub(super) struct Player(Arc<Shared>);

struct Shared {
    events: Vec<Event>,
    /// Where the events of each call are.
    calls: BTreeMap<Handle, Vec<usize>>,
    progress: Mutex<Progress>,
}

#[derive(Default)]
pub(super) struct Progress {
    /// The first event that has not been played.
    next: usize,
    /// A person's word is available only if it was recorded before this event.
    horizon: usize,
    route: Route,
    pub(super) session: Option<Session>,
    /// Steering that came before the turn's first request.
    pub(super) early: VecDeque<Input>,
    answered: BTreeSet<usize>,
    pub(super) reached: BTreeSet<Handle>,
    pub(super) stubbed: BTreeSet<Handle>,
}

/// Whether it is a word of the model: a reply, or a failure to give one.
pub(super) fn is_models(event: &Event) -> bool {
    matches!(
        event,
        Event::Reply(_) | Event::Draft { .. } | Event::Aside { .. } | Event::RequestFailed { .. }
    ) && !is_given_up(event)
}

impl Player {
    pub(super) fn new(transcript: &Transcript) -> Self {
        let mut calls = BTreeMap::<_, Vec<_>>::new();
        for (index, event) in transcript.events.iter().enumerate() {
            if let Some(call) = event.call() {
                calls.entry(call).or_default().push(index);
            }
            if let Event::ApprovalAsked(Approval { via: Some(via), .. }) = event {
                calls.entry(via.call).or_default().push(index);
            }
        }
        let progress =
            Mutex::new(Progress { route: transcript.header.route.clone(), ..Progress::default() });
        Self(Arc::new(Shared { events: transcript.events.clone(), calls, progress }))
    }

    pub(super) fn progress(&self) -> parking_lot::MutexGuard<'_, Progress> {
        self.0.progress.lock()
    }

    /// Plays the events in `range` next: one run of a turn, or a compaction between turns.
    pub(super) fn cue(&self, range: std::ops::Range<usize>) {
        let mut progress = self.progress();
        progress.next = range.start;
        progress.horizon = range.end;
    }

    /// The events from here to the model's next word, that word included.
    pub(super) fn upcoming(&self) -> &[Event] {
        let rest = self.unplayed();
        rest.iter().position(is_models).map_or(rest, |at| &rest[..=at])
    }

    /// How many events come before the end of [`upcoming`](Self::upcoming).
    pub(super) fn position(&self) -> usize {
        let upcoming = self.upcoming().len();
        self.progress().next + upcoming
    }

    /// The route on which the model's next word was recorded.
    pub(super) fn route(&self) -> Route {
        let change = self.upcoming().iter().rev().find_map(|event| match event {
            Event::Route(route) => Some(route.clone()),
            _ => None,
        });
        let route = &mut self.progress().route;
        *route = change.unwrap_or_else(|| route.clone());
        route.clone()
    }

    fn of_call(&self, call: Handle) -> impl Iterator<Item = (usize, &Event)> {
        self.0.calls.get(&call).into_iter().flatten().map(|index| (*index, &self.0.events[*index]))
    }

    pub(super) fn result(&self, call: Handle) -> Option<&CallResult> {
        self.of_call(call).find_map(|(_, event)| {
            if let Event::Result(result) = event { Some(result) } else { None }
        })
    }

    /// Why the skill itself had this call approved, if it did.
    pub(super) fn concern(&self, call: Handle) -> Option<String> {
        self.of_call(call).find_map(|(_, event)| match event {
            Event::ApprovalAsked(approval) if approval.by_skill && approval.call == call => {
                Some(approval.reason.clone())
            }
            _ => None,
        })
    }

    /// Whether anything about `call` was recorded by the end of the present scene.
    pub(super) fn has_come_to(&self, call: Handle) -> bool {
        let horizon = self.progress().horizon;
        self.of_call(call).any(|(index, _)| index < horizon)
    }

    pub(super) fn was_started(&self, call: Handle) -> bool {
        self.of_call(call).any(|(_, event)| matches!(event, Event::CallStarted { .. }))
    }

    /// The events of the present scene that have not been played.
    pub(super) fn unplayed(&self) -> &[Event] {
        let progress = self.progress();
        &self.0.events[progress.next..progress.horizon]
    }

    /// Counts the next `events` as played.
    pub(super) fn skip(&self, events: usize) {
        self.progress().next += events;
    }

    /// The questions of `call`, and the approvals for which its delegates asked.
    pub(super) fn inquiries(&self, call: Handle) -> impl Iterator<Item = &Event> {
        self.of_call(call).map(|(_, event)| event).filter(move |event| match event {
            Event::ApprovalAsked(approval) => approval.call != call,
            other => matches!(other, Event::QuestionAsked(_)),
        })
    }

    /// What the delegates of `call` had reported by the end of the present scene.
    pub(super) fn reports(&self, call: Handle) -> Vec<Event> {
        let horizon = self.progress().horizon;
        let so_far = self.of_call(call).filter(|(index, _)| *index < horizon);
        let mut reports = Vec::new();
        for (_, event) in so_far {
            let mut report = event.clone();
            if let Event::Delegated { is_open, .. } = &mut report {
                // A stub has no session that would have to be closed.
                *is_open = false;
                reports.push(report);
            }
        }
        reports
    }

    /// Whether the turn was cancelled while this call was open, rather than left waiting.
    pub(super) fn was_interrupted(&self, call: Handle) -> bool {
        let horizon = self.progress().horizon;
        self.of_call(call).any(|(index, _)| index < horizon && is_abandoned(&self.0.events, index))
    }

    /// Cancels the running turn, unless the one that asks is `already_over`.
    ///
    /// A skill's thread can come late. No other turn is cued while this holds the lock.
    pub(super) async fn cancel<T>(&self, already_over: impl Fn() -> bool) -> T {
        if let Some(session) = self.progress().session.as_ref().filter(|_| !already_over()) {
            session.cancel();
        }
        pending().await
    }

    /// How many of the recorded events have been played.
    pub(super) fn played(&self) -> usize {
        self.progress().next
    }

    /// Ends a step that began at the event `start`. If middleware has made its reply, the recorded one
    /// is passed over.
    pub(super) fn end_step(&self, start: usize) {
        let is_reply = |event: &Event| matches!(event, Event::Reply(_));
        let upcoming = self.upcoming();
        if !self.0.events[start..self.played()].iter().any(is_reply)
            && upcoming.last().is_some_and(is_reply)
        {
            self.skip(upcoming.len());
            self.steer();
        }
    }

    /// Sends the messages that came before the model's next word.
    fn steer(&self) {
        let session = self.progress().session.clone();
        for event in self.upcoming() {
            if let (Event::User(input), Some(session)) = (event, &session) {
                let _running = session.steer(input.clone());
            }
        }
    }

    /// The person's next word on `call`. `Some(None)` if it comes only after a resume.
    fn word<T>(&self, call: Handle, read: impl Fn(&Event) -> Option<T>) -> Option<Option<T>> {
        let mut progress = self.progress();
        let unused = self.of_call(call).filter(|(index, _)| !progress.answered.contains(index));
        let found = unused.filter_map(|(index, event)| Some((index, read(event)?))).next();
        match found {
            Some((index, word)) if index < progress.horizon => {
                progress.answered.insert(index);
                Some(Some(word))
            }
            Some(_) => Some(None),
            // The recording ends, or the turn was given up, with the call still waiting.
            None => self
                .of_call(call)
                .all(|(index, e)| index >= progress.horizon || !matches!(e, Event::Result(_)))
                .then_some(None),
        }
    }
}

#[async_trait]
impl Provider for Player {
    async fn complete(&self, request: &Request, _sink: &mut Sink<'_>) -> Result<Response> {
        let upcoming = self.upcoming();
        let result = match upcoming.last() {
            Some(Event::Reply(response) | Event::Draft { response, .. }) if !request.aside => {
                Ok(response.clone())
            }
            Some(Event::Aside { response, .. }) if request.aside => Ok(response.clone()),
            Some(Event::RequestFailed { error, aside, .. }) if aside.is_some() == request.aside => {
                Err(error.clone().with_retryable(false))
            }
            Some(Event::TurnFailed { error, .. }) if error.code() == Code::Cancelled => {
                self.cancel(|| false).await
            }
            // The turn failed before a request went out, as when the server could not be reached.
            Some(Event::TurnFailed { error, .. }) if !request.aside => {
                return Err(error.clone().with_retryable(false));
            }
            _ => {
                return Err(Error::new(MISMATCH, "the recording has no reply to this request"));
            }
        };
        self.progress().next += upcoming.len();
        if !request.aside {
            self.steer();
        }
        result
    }
}

#[async_trait]
impl Human for Player {
    async fn approve(&self, _session: &SessionKey, approval: &Approval) -> Result<Verdict> {
        let verdict = |event: &Event| match event {
            Event::ApprovalAnswered { verdict, .. } => Some(verdict.clone()),
            _ => None,
        };
        match self.word(approval.call, verdict) {
            Some(verdict) => Ok(verdict.unwrap_or(Verdict::Later)),
            None if self.was_interrupted(approval.call) => self.cancel(|| false).await,
            None => Ok(Verdict::Deny { reason: "the recording has no decision".into() }),
        }
    }

    async fn ask(&self, _session: &SessionKey, question: &Question) -> Result<Option<Answer>> {
        let answer = |event: &Event| match event {
            Event::QuestionAnswered { answer, .. } => Some(answer.clone()),
            _ => None,
        };
        self.word(question.call, answer).ok_or_else(|| {
            Error::new(Code::PermissionDenied, "nobody is there to answer the question")
        })
    }
}
