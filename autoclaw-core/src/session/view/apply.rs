//! How each event changes a view.

use std::sync::Arc;

use super::{Delegate, PendingCall, TurnView, View, pending::Pending};
use crate::{
    error::{Code, Error, Result},
    human::Approval,
    message::{Handle, Input, Message, Response, Route, Usage, UsageByModel},
    session::{CallResult, Event, Record},
    state::{Patches, Values},
};

impl View {
    pub(crate) fn take(&mut self, record: &Record) -> Result<()> {
        self.last_writer = record.writer;
        self.note_errand(record);
        self.apply(&record.event, record.at)?;
        self.note_redactions(record);
        self.folds.apply(record);
        Ok(())
    }

    /// Refuses an event that cannot come next.
    pub(crate) fn check(&self, event: &Event) -> Result<()> {
        let about = match event {
            Event::ApprovalAsked(Approval { via: Some(via), .. }) => Some(via.call),
            other => other.call(),
        };
        let closed = about.filter(|call| self.pending_call(*call).is_none());
        let fault = match event {
            _ if closed.is_some() => {
                format!("call {} is not waiting for a result", closed.unwrap_or_default())
            }
            Event::Reply(_)
            | Event::Compacted(_)
            | Event::TurnStarted { .. }
            | Event::TurnEnded { .. }
            | Event::TurnFailed { .. } => match self.pending_calls().next() {
                Some(call) => format!("call {} has no result", call.handle),
                None => return Ok(()),
            },
            Event::User(input) if input.is_blank() => "the message is empty".into(),
            Event::Note(note) if note.text.trim().is_empty() => "the note is empty".into(),
            _ => return Ok(()),
        };
        Err(Error::new(Code::Storage, format!("the event does not fit the log: {fault}")))
    }

    /// Takes in the next event, logged `at` milliseconds since 1970.
    pub fn apply(&mut self, event: &Event, at: u64) -> Result<()> {
        self.check(event)?;
        self.len += 1;
        let handle = self.numbering.take(event).unwrap_or_default();
        match event {
            Event::Prompt(prompt) => self.window.set_prompt(prompt.clone()),
            Event::Route(route) => self.set_route(route),
            Event::Offering(offering) => self.window.set_offering(offering.clone()),
            Event::SkillsLoaded { names, definitions, .. } => {
                self.window.load_skills(names, definitions)
            }
            Event::Permissions { limit } => self.permissions = Some(*limit),
            Event::TurnStarted { origin, parent, replaces, .. } => {
                if *replaces && self.origin.is_some() {
                    self.undo_turn();
                }
                self.begin_undo();
                self.origin = Some(origin.clone());
                self.parent = self.parent.take().or_else(|| parent.clone());
                self.turn = Some(TurnView::default());
                self.failed = None;
            }
            Event::TurnResumed => self.turn = self.turn.take().or(self.failed.take()),
            Event::TurnEnded { .. } => {
                self.turn = None;
                self.learned_windows.retain(|_, (_, guessed)| !*guessed);
            }
            Event::TurnFailed { error } => {
                self.failed = self.turn.take().map(TurnView::forgiven);
                // A window in which nothing fits is asked about afresh: the server may have a
                // larger one by then.
                self.learned_windows
                    .retain(|_, (_, guessed)| !*guessed && error.code() != Code::ContextOverflow);
            }
            Event::User(input) => {
                self.say(handle, input.clone());
                self.first_request.get_or_insert_with(|| (handle, input.text().into()));
            }
            Event::Note(note) => self.say(handle, Input::new(&note.text)),
            Event::Reply(response) => self.reply(handle, response),
            Event::Draft { model, response } => self.count_step(model, response.usage),
            Event::Aside { model, response, .. } => self.count_usage(model, response.usage),
            Event::RequestFailed { error, aside, partial } => {
                if let Some(partial) = partial {
                    self.count_usage(&partial.model, partial.usage);
                }
                if let (None, Some(tokens)) = (aside, error.overflow().prompt) {
                    self.window.count(tokens);
                }
            }
            Event::Result(result) => self.result(result)?,
            Event::State { writes, patches } => self.write(writes, patches)?,
            Event::Compacted(compacted) => {
                self.is_compacted = true;
                self.before_compacting(compacted);
                self.window.compact(compacted);
            }
            Event::WindowLearned { model, tokens, guessed } => {
                self.learned_windows.insert(model.clone(), (*tokens, *guessed));
            }
            Event::CallStarted { call, .. } => self.update_call(*call, |call| call.started = true),
            Event::QuestionAsked(question) => self.update_call(question.call, |call| {
                call.questions.retain(|(_, answer)| answer.is_some());
                call.questions.push((question.clone(), None));
            }),
            Event::QuestionAnswered { call, answer } => self.update_call(*call, |call| {
                if let Some((_, slot)) = call.questions.last_mut() {
                    *slot = Some(answer.clone());
                }
            }),
            Event::ApprovalAsked(approval) => self.ask_approval(approval, at),
            Event::Delegated { call, name, usage, is_open, has_acted } => {
                let report =
                    Delegate { usage: usage.clone(), is_open: *is_open, has_acted: *has_acted };
                self.hear_from(*call, name, report);
            }
            Event::ApprovalAnswered { call, verdict } => {
                self.update_call(*call, |call| call.verdict = Some(verdict.clone()));
            }
            Event::TurnPaused
            | Event::Retrying { .. }
            | Event::FellBack { .. }
            | Event::Concluding { .. }
            | Event::Custom { .. } => {}
        }
        if let Some(turn) = &mut self.turn {
            turn.apply(event, handle, at);
        }
        Ok(())
    }

    fn set_route(&mut self, route: &Route) {
        if self.route.as_ref().is_some_and(|old| old.model != route.model) {
            self.window.tally = Default::default();
        }
        // The user or the server has stated a new window, which outdates a learnt one.
        if self
            .route
            .as_ref()
            .is_some_and(|old| old.model == route.model && old.window != route.window)
        {
            self.learned_windows.remove(&route.model);
        }
        self.window.set_tool_mode(route.tool_mode);
        self.route = Some(route.clone());
    }

    fn count_usage(&mut self, model: &str, usage: Usage) {
        self.usage.add(model, usage);
        if self.errand.call.is_some() {
            self.errand.usage.add(model, usage);
        }
        if let Some(turn) = &mut self.turn {
            turn.usage += usage;
            turn.usage_by_model.add(model, usage);
        }
    }

    /// Takes in the usage of a step's request, which also shows how large the window is.
    fn count_step(&mut self, model: &str, usage: Usage) {
        self.count_usage(model, usage);
        // A reply that middleware has made from a draft has no count.
        let is_believed = usage.input > 0 && !usage.estimated && self.window.count(usage.input);
        // A window that was guessed from an overflow is at least as large as whatever has fitted.
        if is_believed && let Some((learned, _)) = self.learned_windows.get_mut(model) {
            *learned = usage.input.max(*learned);
        }
    }

    fn say(&mut self, handle: Handle, input: Input) {
        match &mut self.pending {
            Some(pending) => pending.defer(handle, input),
            None => self.window.push(handle, Message::User(input)),
        }
    }

    fn reply(&mut self, handle: Handle, response: &Response) {
        let model = self.route.as_ref().map(|route| route.model.clone());
        self.count_step(&model.unwrap_or_default(), response.usage);
        self.window.mark_seen();
        let step = Pending::new(handle, response, &self.window.call_ids);
        self.advance(step);
    }

    fn result(&mut self, result: &CallResult) -> Result<()> {
        self.write(&result.state, &result.patches)?;
        if let Some(mut step) = self.pending.take() {
            step.resolve(result);
            self.advance(step);
        }
        Ok(())
    }

    /// Moves a step into the history once none of its calls is open.
    fn advance(&mut self, step: Pending) {
        if step.open().next().is_some() {
            self.pending = Some(step);
            return;
        }
        for (handle, message) in step.into_messages() {
            self.window.push(handle, message);
        }
    }

    fn ask_approval(&mut self, approval: &Approval, at: u64) {
        if let Some(step) = self.pending.as_mut().filter(|_| approval.via.is_some()) {
            step.relay(approval);
        }
        self.update_call(approval.call, |call| {
            call.approval = Some(approval.clone());
            call.verdict = None;
            call.asked_at = at;
        });
    }

    /// What `usage`, the total of the delegate `name` for `call`, adds to its last report.
    pub(crate) fn newly_used(
        &self,
        call: Handle,
        name: &str,
        usage: &UsageByModel,
    ) -> UsageByModel {
        let last = self.pending_call(call).and_then(|open| open.delegates.get(name));
        last.map_or_else(|| usage.clone(), |last| usage.since(&last.usage))
    }

    fn hear_from(&mut self, call: Handle, name: &str, report: Delegate) {
        for (model, usage) in self.newly_used(call, name, &report.usage).iter() {
            self.count_usage(model, usage);
        }
        self.update_call(call, |call| drop(call.delegates.insert(name.into(), report)));
    }

    fn update_call(&mut self, handle: Handle, change: impl FnOnce(&mut PendingCall)) {
        if let Some(call) = self.pending.as_mut().and_then(|step| step.get_mut(handle)) {
            change(call);
        }
    }

    pub(super) fn set_value(&mut self, key: String, value: serde_json::Value) {
        let state = Arc::make_mut(&mut self.state);
        if value.is_null() {
            state.remove(&key);
        } else {
            state.insert(key, value);
        }
    }

    fn write(&mut self, writes: &Values, patches: &Patches) -> Result<()> {
        for key in writes.keys().chain(patches.keys()) {
            self.before_writing(key);
        }
        for (key, value) in writes {
            self.set_value(key.clone(), value.clone());
        }
        for (key, patches) in patches {
            let value = Arc::make_mut(&mut self.state).entry(key.clone()).or_default();
            patches.iter().try_for_each(|patch| patch.apply(value))?;
        }
        Ok(())
    }
}
