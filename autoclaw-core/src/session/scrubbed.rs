//! Takes secrets out of an event before it is logged.

use std::{cell::Cell, sync::Arc};

use super::{CallResult, Event};
use crate::{
    error::Result,
    human::Verdict,
    message::{Block, Part, json},
    state::{Redactions, Secrets, Values},
};

/// An event that is fit for the log, and what it takes to get the original back.
pub(crate) struct Scrubbed {
    pub(crate) event: Event,
    pub(crate) redactions: Redactions,
}

impl Scrubbed {
    pub(crate) fn new(mut event: Event, secrets: &Secrets) -> Result<Self> {
        // Few events hold a secret, and the others need not be copied.
        let holds_one = Cell::new(false);
        if !secrets.is_empty() {
            rewrite(&mut event, &|text| holds_one.set(holds_one.get() || secrets.occur_in(text)));
        }
        if !holds_one.get() {
            return Ok(Self::as_it_is(event));
        }
        let whole = event.clone();
        rewrite(&mut event, &|text| secrets.scrub(text));
        Ok(Self { redactions: Redactions::between(&whole, &event, secrets)?, event })
    }

    /// For a model's own words. It was shown no secret, and has to be sent back what it wrote.
    pub(crate) fn as_it_is(event: Event) -> Self {
        Self { event, redactions: Redactions::default() }
    }
}

/// Applies `change` to the text that came from people, skills, servers and middleware.
pub(crate) fn rewrite(event: &mut Event, change: &impl Fn(&mut String)) {
    let rewrite_state = |values: &mut Values| {
        for (mut key, mut value) in std::mem::take(values) {
            change(&mut key);
            json::rewrite_strings(&mut value, change);
            values.insert(key, value);
        }
    };
    match event {
        Event::TurnStarted { context, instructions, .. } => {
            if let Some(context) = context {
                json::rewrite_strings(Arc::make_mut(context), change);
            }
            instructions.iter_mut().for_each(change);
        }
        Event::User(input) => {
            input.content.blocks_mut().iter_mut().filter_map(Block::text_mut).for_each(change);
        }
        Event::Note(note) => change(&mut note.text),
        Event::Reply(reply) | Event::Draft { response: reply, .. } => {
            for part in &mut reply.parts {
                match part {
                    Part::Text(text) => change(text),
                    Part::Call(call) => change(&mut call.arguments),
                    _ => {}
                }
            }
        }
        Event::Aside { request, .. } => change(&mut request.instruction),
        Event::Result(CallResult { arguments, repairs, result, state, .. }) => {
            match result {
                Ok(output) => json::rewrite_strings(&mut output.value, change),
                Err(error) => error.rewrite(change),
            }
            if let Some(arguments) = arguments {
                json::rewrite_strings(arguments, change);
            }
            repairs.iter_mut().for_each(change);
            rewrite_state(state);
        }
        Event::State { writes, .. } => rewrite_state(writes),
        Event::QuestionAsked(question) => {
            question.options.iter_mut().chain([&mut question.text]).for_each(change);
        }
        Event::QuestionAnswered { answer, .. } => {
            answer.chosen.iter_mut().chain([&mut answer.text]).for_each(change);
        }
        Event::ApprovalAsked(approval) => {
            json::rewrite_strings(&mut approval.arguments, change);
            change(&mut approval.reason);
        }
        Event::ApprovalAnswered { verdict: Verdict::Edit { arguments }, .. } => {
            json::rewrite_strings(arguments, change);
        }
        Event::ApprovalAnswered { verdict: Verdict::Deny { reason }, .. } => change(reason),
        Event::RequestFailed { error, partial, .. } => {
            error.rewrite(change);
            if let Some(partial) = partial {
                change(&mut partial.text);
            }
        }
        Event::TurnFailed { error } => error.rewrite(change),
        Event::Custom { data, .. } => json::rewrite_strings(data, change),
        _ => {}
    }
}
