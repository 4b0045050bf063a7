use std::{collections::BTreeMap, fmt};

use serde_json::{Value, json};

use super::{
    call_chunks::{approval_request, ending, id, input},
    parts,
    sub_agent::SubAgent,
};
use crate::{
    agent::{Reply, Update},
    conversation::{Disclosure, Status},
    error::{Code, Result},
    human::{Approval, Verdict},
    message::Handle,
    session::{CallResult, Event, Outcome, PendingCall},
    web::{Failure, inquiry::Inquiry},
};

/// Turns the updates of one turn into the chunks of a UI message stream.
///
/// [`Request::run`](super::Request::run) does this for you. Use it for a transport of your own.
///
/// ```
/// use autoclaw_core::{prelude::*, web::ai_sdk::Encoder};
///
/// async fn print(session: &Session) {
///     let mut encoder = Encoder::default();
///     let mut updates = session.send("Hello.").stream();
///     while let Some(update) = updates.next().await {
///         for chunk in encoder.encode(&update) {
///             println!("{chunk}");
///         }
///     }
/// }
/// ```
#[derive(Default)]
pub struct Encoder {
    disclosure: Disclosure,
    chunks: Vec<Value>,
    /// The step that this stream has begun last.
    step: Option<Step>,
    /// Whether the part that is open is `text` or `reasoning`.
    open_part: Option<&'static str>,
    calls: BTreeMap<Handle, Call>,
    /// What the client was asked before this stream, and has not replied to.
    asked_before: Vec<String>,
    has_started: bool,
    /// Messages that have steered the turn. They are sent between steps, where no restart takes them back.
    steering: Vec<Value>,
}

#[derive(Default)]
struct Step {
    /// Its parts that are text or reasoning.
    words: Vec<(&'static str, String)>,
    is_whole: bool,
}

#[derive(Default)]
struct Call {
    skill: String,
    input: Value,
    /// Whether the client has a part for it.
    is_shown: bool,
    is_denied: bool,
    /// The chunk with its result.
    ending: Option<Value>,
    sub_agent: Option<SubAgent>,
}

impl Encoder {
    /// An encoder that shows more or less than the default.
    pub fn new(disclosure: Disclosure) -> Self {
        Self { disclosure, ..Self::default() }
    }

    /// The chunks for the turn's next update.
    pub fn encode(&mut self, update: &Result<Update>) -> Vec<Value> {
        match update {
            Ok(Update::Started { turn, open, broke_off, .. }) => {
                self.start(*turn, open);
                if *broke_off {
                    // The client still has that step, with the words that had come.
                    self.step = Some(Step::default());
                    self.restart();
                }
            }
            Ok(Update::Text(more)) => self.write("text", more),
            Ok(Update::Reasoning(more)) if self.disclosure.reasoning => {
                self.write("reasoning", more)
            }
            Ok(Update::CallDelta { call, skill, arguments }) => self.draft(*call, skill, arguments),
            Ok(Update::Restart) => self.restart(),
            Ok(Update::Replied) => {
                self.step().is_whole = true;
                self.close_part();
            }
            Ok(Update::Call { call, skill, arguments }) => {
                let input = self.disclosure.arguments(skill, arguments);
                self.calls.insert(*call, Call { skill: skill.clone(), input, ..Call::default() });
                self.show(*call);
            }
            Ok(Update::Progress { call, message }) if self.is_disclosed(*call) => {
                let data = json!({"toolCallId": id(*call), "message": message});
                self.chunks.push(json!({"type": "data-progress", "data": data, "transient": true}));
            }
            Ok(Update::Delegate { call, update, .. }) if self.is_disclosed(*call) => {
                self.show_sub_agent(*call, update);
            }
            Ok(Update::Logged(record)) => match &record.event {
                Event::Result(result) => self.end_call(result),
                Event::User(message) if self.has_started => {
                    self.steering.push(parts::steering(&format!("s{}", record.seq), message));
                }
                _ => {}
            },
            Ok(Update::Done(reply)) => self.finish(reply),
            Ok(_) => {}
            Err(error) => self.fail(error.code()),
        }
        std::mem::take(&mut self.chunks)
    }

    fn start(&mut self, turn: u64, open: &[PendingCall]) {
        self.has_started = true;
        let metadata = parts::metadata(&Status::Running);
        self.chunks.push(
            json!({"type": "start", "messageId": parts::reply_id(turn), "messageMetadata": metadata}),
        );
        for pending in open {
            self.asked_before.extend(Inquiry::of_pending(pending).map(Inquiry::id));
            let is_denied = matches!(pending.verdict, Some(Verdict::Deny { .. }));
            if pending.via().is_none() {
                let skill = pending.call.name.clone();
                let input = self.disclosure.arguments(&skill, &pending.call.arguments);
                let is_shown = pending.approval.is_some()
                    || !pending.questions.is_empty()
                    || !pending.delegates.is_empty();
                let call = Call { skill, input, is_shown, is_denied, ..Call::default() };
                self.calls.insert(pending.handle, call);
            } else if pending.verdict.is_some() {
                self.chunks.push(ending(pending.handle, is_denied, Ok(parts::approved())));
            }
        }
    }

    /// The step whose reply is being written.
    fn step(&mut self) -> &mut Step {
        if self.step.take_if(|step| step.is_whole).is_some() {
            self.chunks.push(json!({"type": "finish-step"}));
        }
        self.step.get_or_insert_with(|| {
            self.calls.clear();
            self.chunks.append(&mut self.steering);
            self.chunks.push(json!({"type": "start-step"}));
            Step::default()
        })
    }

    fn write(&mut self, kind: &'static str, more: &str) {
        if self.open_part != Some(kind) {
            self.close_part();
            self.step().words.push((kind, String::new()));
            self.chunks.push(json!({"type": format!("{kind}-start"), "id": kind}));
            self.open_part = Some(kind);
        }
        if let Some((_, words)) = self.step().words.last_mut() {
            words.push_str(more);
        }
        self.chunks.push(json!({"type": format!("{kind}-delta"), "id": kind, "delta": more}));
    }

    fn close_part(&mut self) {
        if let Some(kind) = self.open_part.take() {
            self.chunks.push(json!({"type": format!("{kind}-end"), "id": kind}));
        }
    }

    fn draft(&mut self, handle: Handle, skill: &str, more: &str) {
        if !self.disclosure.shows_drafts() || !self.disclosure.shows(skill) {
            return;
        }
        self.step();
        self.calls.entry(handle).or_insert_with(|| {
            self.chunks.push(
                json!({"type": "tool-input-start", "toolCallId": id(handle), "toolName": skill}),
            );
            Call::default()
        });
        self.chunks.push(
            json!({"type": "tool-input-delta", "toolCallId": id(handle), "inputTextDelta": more}),
        );
    }

    fn restart(&mut self) {
        if let Some(step) = self.step.as_mut().filter(|step| !step.is_whole) {
            step.words.clear();
            self.open_part = None;
            self.calls.clear();
            self.chunks.push(json!({"type": "reset-step"}));
        }
    }

    fn is_disclosed(&self, call: Handle) -> bool {
        self.calls.get(&call).is_some_and(|call| self.disclosure.shows(&call.skill))
    }

    /// Gives the client a part for the call, unless it has one.
    fn show(&mut self, handle: Handle) {
        if let Some(call) = self.calls.get_mut(&handle).filter(|call| !call.is_shown) {
            call.is_shown = true;
            self.chunks.push(input(&id(handle), &call.skill, &call.input));
        }
    }

    fn show_sub_agent(&mut self, handle: Handle, update: &Update) {
        self.show(handle);
        let Some(call) = self.calls.get_mut(&handle) else { return };
        if let Some(output) = call.sub_agent.get_or_insert_default().take(update) {
            let mut chunk = ending(handle, false, Ok(output));
            chunk["preliminary"] = true.into();
            self.chunks.push(chunk);
        }
    }

    fn end_call(&mut self, result: &CallResult) {
        self.show(result.call);
        // A call that is not known here is one of an earlier turn, which this one has ended.
        if let Some(call) = self.calls.get_mut(&result.call) {
            call.ending = Some(ending(result.call, call.is_denied, self.disclosure.result(result)));
            self.chunks.extend(call.ending.clone());
        }
    }

    fn finish(&mut self, reply: &Reply) {
        self.close_part();
        self.ask(&reply.waiting);
        if reply.outcome != Outcome::Waiting {
            self.chunks.extend(reply.citations.iter().filter_map(parts::source));
        }
        if self.step.take().is_some() {
            self.chunks.push(json!({"type": "finish-step"}));
        }
        self.chunks.append(&mut self.steering);
        let reason = match reply.outcome {
            Outcome::Answered => "stop",
            Outcome::Refused => "content-filter",
            Outcome::CutOff => "length",
            Outcome::Waiting => "tool-calls",
            Outcome::OutOfBudget => "other",
        };
        let metadata = parts::metadata(&Status::Ended(reply.outcome));
        self.chunks
            .push(json!({"type": "finish", "finishReason": reason, "messageMetadata": metadata}));
    }

    /// The client sends its replies only when all else in its last step is done. So a call that waits for
    /// its turn is taken back, and what is asked on behalf of a call that is under way gets a step of its own.
    fn ask(&mut self, waiting: &[PendingCall]) {
        let owners: Vec<_> =
            waiting.iter().map(|it| it.via().map_or(it.handle, |via| via.call)).collect();
        self.take_back(|handle, call| call.ending.is_none() && !owners.contains(&handle));
        let mut on_behalf = Vec::new();
        for (pending, owner) in waiting.iter().zip(owners) {
            self.show(owner);
            let inquiry = Inquiry::of_pending(pending);
            match inquiry.filter(|inquiry| !self.asked_before.contains(&inquiry.id())) {
                Some(Inquiry::Approval(own @ Approval { via: None, .. })) => {
                    self.chunks.extend(approval_request(own));
                }
                Some(Inquiry::Approval(relayed)) => on_behalf.extend(approval_request(relayed)),
                Some(inquiry @ Inquiry::Question(question, _)) => {
                    on_behalf.push(input(
                        &inquiry.id(),
                        parts::QUESTION,
                        &parts::question_input(question),
                    ));
                }
                None => {}
            }
        }
        if !on_behalf.is_empty() {
            if self.step.replace(Step::default()).is_some() {
                self.chunks.push(json!({"type": "finish-step"}));
            }
            self.chunks.push(json!({"type": "start-step"}));
            self.chunks.extend(on_behalf);
        }
    }

    /// Removes some calls from the present step, by sending the rest of it again.
    fn take_back(&mut self, is_unwanted: impl Fn(Handle, &Call) -> bool) {
        let Some(step) = &mut self.step else { return };
        let mut calls = std::mem::take(&mut self.calls);
        if calls.extract_if(.., |handle, call| is_unwanted(*handle, call)).count() > 0 {
            let words = std::mem::take(step).words;
            self.chunks.push(json!({"type": "reset-step"}));
            for (kind, text) in words {
                self.write(kind, &text);
            }
            self.close_part();
            for (handle, call) in &calls {
                self.chunks.push(input(&id(*handle), &call.skill, &call.input));
                self.chunks.extend(call.ending.clone());
            }
        }
        self.calls = calls;
    }

    fn fail(&mut self, code: &Code) {
        self.close_part();
        if self.step.as_ref().is_some_and(|step| !step.is_whole) {
            self.take_back(|_, _half_written| true);
        }
        self.chunks.append(&mut self.steering);
        let metadata = parts::metadata(&Status::Failed(code.clone()));
        self.chunks.push(json!({"type": "message-metadata", "messageMetadata": metadata}));
        self.chunks.push(match code {
            Code::Cancelled => json!({"type": "abort"}),
            _ => {
                let Failure { code, message } = Failure::of_a_turn(code);
                json!({"type": "error", "errorText": format!("{code}: {message}")})
            }
        });
    }
}

impl fmt::Debug for Encoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Encoder").finish_non_exhaustive()
    }
}
