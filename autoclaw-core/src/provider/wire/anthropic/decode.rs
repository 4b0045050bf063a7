use std::{borrow::Cow, collections::BTreeMap};

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    error::{Code, Error, Result},
    message::{Finish, Part, Reasoning, Response, Seal, ToolCall, Usage},
    provider::{
        Delta, Sink,
        classify::classify,
        wire::{Decoder, Progress, not_a_reply, parse, stopped_short},
    },
};

/// A stream event, or a whole message.
#[derive(Deserialize)]
struct Frame<'a> {
    #[serde(borrow, default, rename = "type")]
    kind: Cow<'a, str>,
    #[serde(default)]
    index: u64,
    #[serde(borrow)]
    message: Option<&'a RawValue>,
    #[serde(borrow)]
    content: Option<Vec<Block<'a>>>,
    #[serde(borrow)]
    content_block: Option<Box<Block<'a>>>,
    #[serde(borrow)]
    delta: Option<Block<'a>>,
    stop_reason: Option<String>,
    usage: Option<Counts>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
}

/// A content block, or a change to one or to the message.
#[derive(Deserialize)]
struct Block<'a> {
    #[serde(borrow, default, rename = "type")]
    kind: Cow<'a, str>,
    text: Option<String>,
    thinking: Option<String>,
    #[serde(alias = "data")]
    signature: Option<String>,
    id: Option<String>,
    name: Option<String>,
    #[serde(borrow)]
    input: Option<&'a RawValue>,
    partial_json: Option<String>,
    stop_reason: Option<String>,
}

#[derive(Clone, Copy, Default, Deserialize)]
struct Counts {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
}

#[derive(Default)]
struct Building {
    kind: String,
    /// Words, thinking, or streamed arguments.
    text: String,
    signature: String,
    call: ToolCall,
}

#[derive(Default)]
pub(super) struct Reply {
    model: String,
    blocks: BTreeMap<u64, Building>,
    finish: Option<String>,
    counts: Counts,
    progress: Progress,
}

impl Reply {
    pub(super) fn new(model: &str) -> Self {
        Self { model: model.into(), ..Self::default() }
    }

    fn take(&mut self, frame: Frame<'_>, sink: &mut Sink<'_>) {
        let mut stop_reason = frame.stop_reason;
        for (index, block) in (0..).zip(frame.content.into_iter().flatten()) {
            self.extend(index, block, sink);
        }
        match (frame.content_block, frame.delta) {
            (Some(block), _) => self.extend(frame.index, *block, sink),
            (_, Some(delta)) if frame.kind == "message_delta" => stop_reason = delta.stop_reason,
            (_, Some(delta)) => self.extend(frame.index, delta, sink),
            (None, None) => {}
        }
        if stop_reason.is_some() {
            (self.finish, self.progress) = (stop_reason, self.progress.max(Progress::Finished));
        }
        // The counts are running totals, and a later report may leave some out.
        if let Some(new) = frame.usage {
            let old = self.counts;
            self.counts = Counts {
                input_tokens: new.input_tokens.or(old.input_tokens),
                output_tokens: new.output_tokens.or(old.output_tokens),
                cache_read_input_tokens: new
                    .cache_read_input_tokens
                    .or(old.cache_read_input_tokens),
                cache_creation_input_tokens: new
                    .cache_creation_input_tokens
                    .or(old.cache_creation_input_tokens),
            };
        }
    }

    fn extend(&mut self, index: u64, block: Block<'_>, sink: &mut Sink<'_>) {
        let start = || Building {
            kind: block.kind.trim_end_matches("_delta").into(),
            ..Building::default()
        };
        let building = self.blocks.entry(index).or_insert_with(start);
        let more = block.text.or(block.thinking).or(block.partial_json).unwrap_or_default();
        match building.kind.as_str() {
            _ if more.is_empty() => {}
            "text" => sink(Delta::Text(&more)),
            "thinking" => sink(Delta::Reasoning(&more)),
            _ => sink(Delta::Call(&more)),
        }
        building.text.push_str(&more);
        building.signature.extend(block.signature);
        building.call.id.extend(block.id);
        building.call.name.extend(block.name);
        building.call.arguments.extend(block.input.map(RawValue::get));
    }
}

impl Decoder for Reply {
    fn frame(&mut self, json: &str, sink: &mut Sink<'_>) -> Result<()> {
        if json == "[DONE]" {
            return Ok(());
        }
        let frame: Frame<'_> = parse(json)?;
        match (&*frame.kind, frame.message) {
            _ if frame.error.is_some() => return Err(classify(None, json)),
            ("error", _) => return Err(classify(None, json)),
            ("message_start", Some(message)) => {
                // A second start would splice two replies together.
                if !self.blocks.is_empty() {
                    return Err(Error::new(Code::BadResponse, "the reply started twice")
                        .with_retryable(true));
                }
                self.take(parse(message.get())?, sink);
            }
            ("message_stop", _) => self.progress = Progress::Closed,
            _ => self.take(frame, sink),
        }
        Ok(())
    }

    fn document(&mut self, body: &str, sink: &mut Sink<'_>) -> Result<()> {
        let frame: Frame<'_> = parse(body)?;
        if frame.content.is_none() {
            return Err(not_a_reply(body));
        }
        self.take(frame, sink);
        self.progress = Progress::Closed;
        Ok(())
    }

    fn progress(&self) -> Progress {
        self.progress
    }

    fn finish(self: Box<Self>) -> Result<Response> {
        if self.progress == Progress::Open {
            return Err(stopped_short());
        }
        let finish = match self.finish.as_deref() {
            Some("max_tokens" | "model_context_window_exceeded" | "pause_turn") => Finish::CutOff,
            Some("refusal") => Finish::Refused,
            _ => Finish::Complete,
        };
        let part = |Building { kind, text, signature, mut call }| match kind.as_str() {
            "text" => Some(Part::Text(text)),
            "thinking" | "redacted_thinking" => {
                let seal = (!signature.is_empty()).then(|| Seal::new(&self.model, kind, signature));
                Some(Part::Reasoning(Reasoning { text, seal }))
            }
            "tool_use" => {
                // A streamed call opens with `{}`, which in a cut reply may be all that came.
                if !text.is_empty() || finish == Finish::CutOff && call.arguments == "{}" {
                    call.arguments = text;
                }
                Some(Part::Call(call))
            }
            // The server's own tools and their results, which it has already acted on.
            _ => None,
        };
        let parts = self.blocks.into_values().filter_map(part).collect();
        let Counts {
            input_tokens,
            output_tokens,
            cache_read_input_tokens: read,
            cache_creation_input_tokens: written,
        } = self.counts;
        let [input, output, cache_read, cache_write] =
            [input_tokens, output_tokens, read, written].map(Option::unwrap_or_default);
        let usage = Usage {
            input: input.saturating_add(cache_read).saturating_add(cache_write),
            output,
            cache_read,
            cache_write,
        };
        Ok(Response { parts, finish, raw_finish: self.finish, usage, counts_cache: read.is_some() })
    }
}
