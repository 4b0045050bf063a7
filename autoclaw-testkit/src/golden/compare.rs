//! Finds the first difference between a recorded log and a replayed one.
//!
//! Every request is built from the log, so two logs that agree have made the same requests.

use std::collections::BTreeSet;

use autoclaw_core::{
    Code, Error, Value, json,
    message::{Block, Handle, Output, ToolKind},
    replay,
    session::{CallResult, Event},
};

use super::mask::Masks;

const SHOWN_CHARS: usize = 300;
/// The field with the words of a compaction or an aside, which is null where they are the SDK's.
const WORDING: &str = "wording";

pub(super) struct Difference {
    /// The model's replies up to here, counted over the whole transcript.
    pub(super) step: usize,
    /// Where the recorded event is among the transcript's events.
    pub(super) index: Option<usize>,
    pub(super) what: String,
    pub(super) path: String,
    pub(super) recorded: String,
    pub(super) now: String,
}

pub(super) struct Comparer<'a> {
    pub(super) masks: &'a Masks,
    /// The skills that the application registered. The rest are the SDK's, and so are their words.
    pub(super) own_skills: &'a BTreeSet<String>,
    /// The calls that got as far as their skill.
    pub(super) reached: &'a BTreeSet<Handle>,
}

struct Item {
    index: usize,
    call: Option<Handle>,
    is_reply: bool,
    what: String,
    essence: Value,
}

impl Comparer<'_> {
    pub(super) fn first_difference(&self, recorded: &[Event], now: &[Event]) -> Option<Difference> {
        let recorded = self.items(recorded);
        let mut now = self.items(now);
        // Format 1 does not say which compactions and summaries were the application's.
        for (old, new) in recorded.iter().zip(&mut now) {
            if old.essence.get(WORDING).is_some_and(Value::is_null) && new.what == old.what {
                new.essence[WORDING] = Value::Null;
            }
        }
        let same = recorded
            .iter()
            .zip(&now)
            .take_while(|(a, b)| a.what == b.what && a.essence == b.essence)
            .count();
        let replies = |items: &[Item]| items.iter().filter(|item| item.is_reply).count();
        let old = recorded.get(same);
        let new = now.get(same);
        // Whatever comes before a step's reply belongs to its request.
        let step = replies(&recorded[..same]) + usize::from(old.or(new)?.call.is_none());
        let (what, path, recorded, now) = match (old, new) {
            (Some(old), Some(new)) if old.what == new.what => {
                let (path, a, b) = descend(String::new(), Some(&old.essence), Some(&new.essence));
                let (a, b) = around_difference(a, b);
                (old.what.clone(), path, a, b)
            }
            _ => {
                let whole = |item: Option<&Item>| match item {
                    Some(item) => format!("{}: {}", item.what, clip(&item.essence.to_string(), 0)),
                    None => "(the end)".into(),
                };
                let what = match replies(&recorded).saturating_sub(replies(&now)) {
                    0 => "what happens next".into(),
                    unused => format!("what happens next ({unused} recorded step(s) went unused)"),
                };
                (what, String::new(), whole(old), whole(new))
            }
        };
        Some(Difference { step, index: old.map(|item| item.index), what, path, recorded, now })
    }

    fn items(&self, events: &[Event]) -> Vec<Item> {
        let mut started = BTreeSet::new();
        let mut before_resume = BTreeSet::new();
        let mut last_prompt = json!({"system": "", "tools": {}});
        let item = |(index, event): (usize, &Event)| {
            match event {
                Event::TurnResumed => before_resume.append(&mut started),
                // A call that was started again after a crash starts only once in a replay.
                Event::CallStarted { call, .. }
                    if started.insert(*call) && before_resume.contains(call) =>
                {
                    return None;
                }
                _ => {}
            }
            let (what, essence) = self.essence(event, is_abandoned(events, index))?;
            // A prompt that differs from the last only in the SDK's own skills is no change.
            if matches!(event, Event::Prompt(_))
                && std::mem::replace(&mut last_prompt, essence.clone()) == essence
            {
                return None;
            }
            Some(Item {
                index,
                call: event.call(),
                is_reply: matches!(event, Event::Reply(_)),
                what,
                essence,
            })
        };
        let mut items: Vec<_> = events.iter().enumerate().filter_map(item).collect();
        // Calls that run side by side ask their questions in no fixed order.
        for run in items.chunk_by_mut(|a, b| a.call.is_some() && b.call.is_some()) {
            run.sort_by_key(|item| item.call);
        }
        items
    }

    /// A name for the event, and the part of it that has to stay the same.
    fn essence(&self, event: &Event, abandoned: bool) -> Option<(String, Value)> {
        let (what, essence) = match event {
            event if is_given_up(event) => return None,
            Event::TurnStarted { answer, context, instructions, skills, replaces, .. } => {
                let answer = answer.as_deref().map(replay::without_field_order);
                let essence = json!({
                    "answer": answer,
                    "context": context,
                    "instructions": instructions,
                    "skills": skills,
                    "replaces": replaces,
                });
                ("the start of a turn", essence)
            }
            Event::TurnResumed
            | Event::Permissions { .. }
            | Event::Route(_)
            | Event::Offering(_)
            | Event::Delegated { .. }
            | Event::SkillsLoaded { stock: true, .. }
            | Event::FellBack { .. }
            | Event::Retrying { .. } => return None,
            Event::SkillsLoaded { names, .. } => ("the loading of skills", json!(names)),
            Event::CallStarted { call, .. } => {
                return Some((format!("the start of call {call}"), json!({})));
            }
            Event::Prompt(prompt) => {
                let tools = prompt.tools.iter().filter(|tool| !tool.stock).map(|tool| {
                    let is_own =
                        self.own_skills.contains(&tool.name) || tool.kind == ToolKind::Hosted;
                    let own = json!({
                        "description": tool.description,
                        "parameters": replay::without_field_order(&tool.parameters),
                        "kind": tool.kind,
                    });
                    (tool.name.clone(), if is_own { own } else { json!("(a tool)") })
                });
                (
                    "the request",
                    json!({
                        "system": self.masks.over_text(&prompt.system),
                        "tools": Value::from_iter(tools),
                    }),
                )
            }
            Event::Result(result) => {
                let what = format!("the result of `{}` (call {})", result.skill, result.call);
                return Some((
                    what,
                    if abandoned { json!("(interrupted)") } else { self.result(result) },
                ));
            }
            Event::Note(note) if note.stock => ("a note", json!({"kind": note.kind})),
            Event::Note(note) => {
                ("a note", json!({"kind": note.kind, "text": self.masks.over_text(&note.text)}))
            }
            Event::Aside { request, .. } => (
                "a request beside the conversation",
                json!({
                    "purpose": request.purpose,
                    WORDING: (!request.stock).then(|| self.masks.over_text(&request.instruction)),
                }),
            ),
            Event::Compacted(compacted) => {
                let edited: Vec<_> = compacted.edits.iter().map(|edit| edit.handle()).collect();
                let before = compacted.summary.as_ref().map(|summary| summary.before);
                let wording = (!compacted.stock).then(|| {
                    self.masks
                        .over(&json!({"summary": compacted.summary, "edits": compacted.edits}))
                });
                (
                    "a compaction",
                    json!({"method": compacted.method, "before": before, "edited": edited, WORDING: wording}),
                )
            }
            Event::RequestFailed { error, .. } => {
                ("a failed request", json!({"code": error.code()}))
            }
            Event::TurnFailed { error, .. } => ("a failed turn", json!({"code": error.code()})),
            Event::WindowLearned { .. } => ("a learnt window", json!({})),
            Event::ApprovalAsked(approval) => (
                "a request for approval",
                json!({"skill": approval.skill, "arguments": approval.arguments}),
            ),
            Event::State { writes, .. } => (
                "a write to the state",
                writes.iter().map(|(k, v)| (k.clone(), self.masks.over_state(k, v))).collect(),
            ),
            Event::User(input) => {
                let attachments = references(&input.content);
                ("the user's message", json!({"text": input.text(), "files": attachments}))
            }
            Event::Reply(reply) => ("the model's reply", json!(reply.parts)),
            Event::Draft { response, .. } => {
                ("a reply that middleware did not pass straight on", json!(response.parts))
            }
            other => {
                let essence = json!(other);
                return Some((format!("the event {}", essence["type"]), essence));
            }
        };
        Some((what.into(), essence))
    }

    fn result(&self, result: &CallResult) -> Value {
        let state = result
            .state
            .iter()
            .map(|(key, value)| (key.clone(), self.masks.over_state(key, value)));
        let mut essence =
            self.outcome(&result.skill, self.reached.contains(&result.call), &result.result);
        essence["arguments"] = json!(result.arguments);
        essence["state"] = state.collect();
        essence
    }

    /// The part of an outcome that the skill's author decides.
    pub(super) fn outcome(
        &self,
        skill: &str,
        reached: bool,
        result: &Result<Output, Error>,
    ) -> Value {
        match result {
            Ok(_) if !self.own_skills.contains(skill) => json!({}),
            Ok(output) => {
                json!({
                    "output": self.masks.over_output(skill, output.value()),
                    "files": references(output.attachments()),
                })
            }
            Err(error) => {
                let stock = matches!(
                    error.code(),
                    Code::SkillTimeout | Code::OutcomeUnknown | Code::Cancelled
                );
                let [message, hint] = [Some(error.message()), error.hint()].map(|text| {
                    text.filter(|_| reached && !stock).map(|text| self.masks.over_text(text))
                });
                json!({
                    "error": {
                        "code": error.code(),
                        "paths": error.paths(),
                        "message": message,
                        "hint": hint,
                    },
                })
            }
        }
    }
}

/// The hash of each attachment among `blocks`.
fn references(blocks: &[Block]) -> Value {
    blocks.iter().filter_map(Block::blob).map(|blob| blob.id().as_str()).collect()
}

/// Whether `event` is a request that was cancelled. How far it had got depends on the moment.
pub(super) fn is_given_up(event: &Event) -> bool {
    matches!(event, Event::RequestFailed { error, .. } if error.code() == Code::Cancelled)
}

/// Whether the event at `index` is the result that a call got because its turn was cancelled.
pub(super) fn is_abandoned(events: &[Event], index: usize) -> bool {
    let interrupted = |event: &&Event| {
        matches!(event, Event::Result(CallResult { result: Err(error), .. })
            if matches!(error.code(), Code::Cancelled | Code::OutcomeUnknown))
    };
    let run = events[index..].iter().take_while(interrupted).count();
    run > 0
        && matches!(events.get(index + run), Some(Event::TurnFailed { error, .. }) if error.code() == Code::Cancelled)
}

/// The deepest place at which `a` and `b` first differ.
fn descend<'a>(
    path: String,
    a: Option<&'a Value>,
    b: Option<&'a Value>,
) -> (String, Option<&'a Value>, Option<&'a Value>) {
    let differing = match (a, b) {
        (Some(Value::Object(a)), Some(Value::Object(b))) => {
            let keys: BTreeSet<_> = a.keys().chain(b.keys()).collect();
            keys.into_iter()
                .map(|key| (key.clone(), a.get(key), b.get(key)))
                .find(|(_, a, b)| a != b)
        }
        (Some(Value::Array(a)), Some(Value::Array(b))) => (0..a.len().max(b.len()))
            .map(|at| (at.to_string(), a.get(at), b.get(at)))
            .find(|(_, a, b)| a != b),
        _ => None,
    };
    match differing {
        Some((key, a, b)) => descend(format!("{path}/{key}"), a, b),
        None => (path, a, b),
    }
}

/// Both values as text, each clipped to the neighbourhood of the first character that differs.
fn around_difference(a: Option<&Value>, b: Option<&Value>) -> (String, String) {
    let [a, b] = [a, b].map(|value| value.map_or_else(|| "(absent)".into(), ToString::to_string));
    let common = a.chars().zip(b.chars()).take_while(|(a, b)| a == b).count();
    let start = common.saturating_sub(SHOWN_CHARS / 3);
    (clip(&a, start), clip(&b, start))
}

fn clip(text: &str, start: usize) -> String {
    let mut rest = text.chars().skip(start);
    let shown: String = rest.by_ref().take(SHOWN_CHARS).collect();
    format!(
        "{}{shown}{}",
        if start > 0 { "…" } else { "" },
        if rest.next().is_some() { "…" } else { "" }
    )
}
