use std::{borrow::Cow, collections::BTreeMap, time::Duration};

use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use crate::{
    error::{Code, Result},
    message::{Finish, Part, Reasoning, Response, Seal, ToolCall, Usage},
    provider::{
        Delta, Sink,
        classify::classify,
        wire::{Decoder, Progress, body::present, failed_with, not_a_reply, parse, stopped_short},
    },
};

#[derive(Deserialize)]
struct Frame<'a> {
    #[serde(borrow, default, rename = "type")]
    kind: Cow<'a, str>,
    output_index: Option<u64>,
    item_id: Option<String>,
    #[serde(borrow)]
    delta: Option<&'a RawValue>,
    item: Option<Box<Item>>,
    #[serde(borrow)]
    response: Option<&'a RawValue>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Whole<'a> {
    status: Option<String>,
    output: Option<Vec<Item>>,
    incomplete_details: Option<Value>,
    usage: Option<Counts>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Counts {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    input_tokens_details: Option<Cached>,
}

#[derive(Default, Deserialize)]
struct Cached {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Item {
    #[serde(rename = "type")]
    kind: String,
    id: Option<String>,
    content: Option<Vec<Value>>,
    summary: Option<Vec<Value>>,
    encrypted_content: Option<String>,
    phase: Option<String>,
    call_id: Option<String>,
    name: Option<String>,
    arguments: Option<Box<RawValue>>,
}

/// An output item, and what has been streamed of it.
#[derive(Default)]
struct Building {
    item: Item,
    streamed: String,
    refusal: String,
}

impl Building {
    /// The words, thinking or arguments: the finished item's own, or else what was streamed.
    fn text(&self) -> String {
        let Item { kind, content, summary, arguments, .. } = &self.item;
        let texts = |parts: &Option<Vec<Value>>| {
            parts.iter().flatten().filter_map(|part| part["text"].as_str()).collect::<String>()
        };
        let own = match (kind.as_str(), arguments.as_deref().map(RawValue::get)) {
            ("function_call", Some(object)) if object.starts_with('{') => object.into(),
            ("function_call", Some(string)) => serde_json::from_str(string).unwrap_or_default(),
            _ => texts(summary) + &texts(content),
        };
        if own.is_empty() { self.streamed.clone() } else { own }
    }

    fn into_parts(self, model: &str) -> Vec<Part> {
        let (text, Self { item, refusal, .. }) = (self.text(), self);
        let sealed = |text, kind, data| {
            Part::Reasoning(Reasoning { text, seal: Some(Seal::new(model, kind, data)) })
        };
        match item.kind.as_str() {
            "function_call" => {
                let (id, name) =
                    (item.call_id.or(item.id).unwrap_or_default(), item.name.unwrap_or_default());
                vec![Part::Call(ToolCall { id, name, arguments: text })]
            }
            // With only a summary there is nothing that the server could take back.
            "reasoning"
                if item.encrypted_content.is_none()
                    && item.content.iter().flatten().next().is_none() =>
            {
                vec![Part::Reasoning(Reasoning { text, seal: None })]
            }
            "reasoning" => {
                let content = item.content.filter(|content| !content.is_empty());
                let mut back = present(json!({
                    "type": "reasoning",
                    "summary": item.summary.unwrap_or_default(),
                    "content": content,
                    "encrypted_content": item.encrypted_content,
                }));
                back.sort_all_objects();
                vec![sealed(text, "reasoning", back.to_string())]
            }
            "message" => {
                let stated: String = item
                    .content
                    .iter()
                    .flatten()
                    .filter_map(|part| part["refusal"].as_str())
                    .collect();
                let refusal = Some(if stated.is_empty() { refusal } else { stated })
                    .filter(|words| !words.is_empty());
                let phase = item.phase.map(|phase| sealed(String::new(), "phase", phase));
                phase
                    .into_iter()
                    .chain([Part::Text(text)])
                    .chain(refusal.map(Part::Refusal))
                    .collect()
            }
            // The server's own tools, which it has already run.
            _ => Vec::new(),
        }
    }
}

#[derive(Default)]
pub(super) struct Reply {
    model: String,
    items: BTreeMap<u64, Building>,
    finish: Option<String>,
    cut_short: bool,
    usage: Usage,
    counts_cache: bool,
    progress: Progress,
}

impl Reply {
    pub(super) fn new(model: &str) -> Self {
        Self { model: model.into(), ..Self::default() }
    }

    /// Ids can change in the course of a stream, so they are used only by servers that send no
    /// index.
    fn slot(&mut self, index: Option<u64>, id: Option<&String>, kind: &str) -> &mut Building {
        let index = index.unwrap_or_else(|| {
            let mut earlier = self.items.iter().rev();
            let same = earlier.find(|(_, other)| {
                other.item.kind == kind && (id.is_none() || other.item.id.as_ref() == id)
            });
            same.map_or(self.items.len() as u64, |(index, _)| *index)
        });
        let start = || Building {
            item: Item { kind: kind.into(), id: id.cloned(), ..Item::default() },
            ..Building::default()
        };
        self.items.entry(index).or_insert_with(start)
    }

    fn complete(&mut self, index: Option<u64>, item: Item, sink: &mut Sink<'_>) {
        let building = self.slot(index, item.id.as_ref().or(item.call_id.as_ref()), &item.kind);
        building.item = item;
        let text = building.text();
        match (
            text.strip_prefix(&building.streamed).unwrap_or_default(),
            building.item.kind.as_str(),
        ) {
            ("", _) => {}
            (rest, "message") => sink(Delta::Text(rest)),
            (rest, "reasoning") => sink(Delta::Reasoning(rest)),
            (rest, _) => sink(Delta::Call(rest)),
        }
        building.streamed = text;
    }

    fn end(&mut self, whole: Whole<'_>, json: &str, sink: &mut Sink<'_>) -> Result<()> {
        match (whole.error, whole.status.as_deref()) {
            (Some(_), _) => return Err(classify(None, json)),
            (_, Some(status @ ("failed" | "cancelled" | "queued" | "in_progress"))) => {
                return Err(failed_with(Code::Server, status));
            }
            _ => {}
        }
        // After a stream this list may be empty, or differ from the events.
        let streamed = !self.items.is_empty();
        for (index, item) in (0..).zip(whole.output.into_iter().flatten()).filter(|_| !streamed) {
            self.complete(Some(index), item, sink);
        }
        self.cut_short = whole.status.as_deref() == Some("incomplete");
        let reason =
            whole.incomplete_details.as_ref().and_then(|details| details["reason"].as_str());
        self.finish = reason.filter(|reason| !reason.is_empty()).map(Into::into).or(whole.status);
        if let Some(counts) = whole.usage {
            let cached = counts.input_tokens_details.unwrap_or_default();
            let all = [
                counts.input_tokens,
                counts.output_tokens,
                cached.cached_tokens,
                cached.cache_write_tokens,
            ];
            let [input, output, cache_read, cache_write] = all.map(Option::unwrap_or_default);
            (self.usage, self.counts_cache) =
                (Usage { input, output, cache_read, cache_write }, cached.cached_tokens.is_some());
        }
        self.progress = Progress::Closed;
        Ok(())
    }
}

impl Decoder for Reply {
    fn frame(&mut self, json: &str, sink: &mut Sink<'_>) -> Result<()> {
        if json == "[DONE]" {
            return Ok(());
        }
        let Frame { kind, output_index, item_id, delta, item, response, error } = parse(json)?;
        if error.is_some() || kind == "error" || kind == "response.error" {
            return Err(classify(None, json));
        }
        let event = kind.trim_start_matches("response.");
        let owner = match (event, item, response) {
            ("output_item.added", Some(item), _) => {
                let building =
                    self.slot(output_index, item.id.as_ref().or(item.call_id.as_ref()), &item.kind);
                (building.item.call_id, building.item.name, building.item.phase) =
                    (item.call_id, item.name, item.phase);
                return Ok(());
            }
            ("output_item.done", Some(item), _) => {
                self.complete(output_index, *item, sink);
                return Ok(());
            }
            ("completed" | "incomplete" | "failed" | "done", _, Some(whole)) => {
                return self.end(parse(whole.get())?, whole.get(), sink);
            }
            ("output_text.delta" | "refusal.delta", ..) => "message",
            ("reasoning_summary_text.delta" | "reasoning_text.delta" | "reasoning.delta", ..) => {
                "reasoning"
            }
            ("function_call_arguments.delta", ..) => "function_call",
            // The rest repeat what these carry, or report on the server's own tools.
            _ => return Ok(()),
        };
        let more: String = delta.map_or(Ok(String::new()), |delta| parse(delta.get()))?;
        let building = self.slot(output_index, item_id.as_ref(), owner);
        if event == "refusal.delta" {
            building.refusal.push_str(&more);
            return Ok(());
        }
        building.streamed.push_str(&more);
        sink(match owner {
            "message" => Delta::Text(&more),
            "reasoning" => Delta::Reasoning(&more),
            _ => Delta::Call(&more),
        });
        Ok(())
    }

    fn document(&mut self, body: &str, sink: &mut Sink<'_>) -> Result<()> {
        let whole: Whole<'_> = parse(body)
            .map_err(|error| if error.is_retryable() { error } else { not_a_reply(body) })?;
        if whole.output.is_none() {
            return Err(not_a_reply(body));
        }
        self.end(whole, body, sink)
    }

    fn progress(&self) -> Progress {
        self.progress
    }

    /// A model can reason for minutes between two items.
    fn usual_silence(&self) -> Duration {
        Duration::from_secs(300)
    }

    fn finish(self: Box<Self>) -> Result<Response> {
        if self.progress == Progress::Open {
            return Err(stopped_short());
        }
        let parts: Vec<_> =
            self.items.into_values().flat_map(|item| item.into_parts(&self.model)).collect();
        let refused = self.finish.as_deref() == Some("content_filter")
            || parts.iter().any(|part| matches!(part, Part::Refusal(_)));
        let finish = match (refused, self.cut_short) {
            (true, _) => Finish::Refused,
            (false, true) => Finish::CutOff,
            (false, false) => Finish::Complete,
        };
        Ok(Response {
            parts,
            finish,
            raw_finish: self.finish,
            usage: self.usage,
            counts_cache: self.counts_cache,
        })
    }
}
