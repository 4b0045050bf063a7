//! The skill that gets back whatever has left the window.

mod search;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use self::search::Search;
use super::{Compaction, meter::Meter, render};
use crate::{
    error::{Code, Error, Result},
    hook::Turn,
    message::{Block, Content, Handle, Output, Part, text},
    policy::ATTACHMENT_BYTES,
    session::{Event, Numbering},
    skill::{Context, Execute, Skill},
};

pub(super) const NAME: &str = "recall";
const MAX_PAGE_TOKENS: u64 = 4000;
const RECORDS_AT_A_TIME: u64 = 512;

/// Get back earlier text that was cut, pruned or summarized.
#[derive(Deserialize, JsonSchema, Skill)]
#[skill(__stock, read_only)]
pub(super) struct Recall {
    /// Words to search for.
    #[serde(default)]
    #[schemars(skip_serializing_if = "String::is_empty")]
    query: String,
    /// Or the handle to read.
    #[serde(default)]
    #[schemars(skip_serializing_if = "is_zero")]
    handle: u64,
    #[serde(default)]
    #[schemars(skip_serializing_if = "is_zero")]
    offset: u64,
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

/// A message or result as it was first logged.
struct Original {
    handle: Handle,
    /// Who said it, or which skill returned it.
    source: String,
    text: String,
    attachments: Vec<Block>,
    /// It is `recall`'s own doing, which a search would only find again.
    is_echo: bool,
}

impl Execute for Recall {
    type Output = Output;

    /// It reads the turn's log, so [`serve`] takes the place of this.
    async fn execute(self, _cx: &Context) -> Result<Output> {
        Err(Error::new(Code::Config, "`recall` runs only behind the compaction middleware"))
    }
}

pub(super) async fn serve(arguments: Value, turn: Turn, settings: Compaction) -> Result<Output> {
    let Recall { query, handle, offset } = serde_json::from_value(arguments)?;
    let offset = usize::try_from(offset).unwrap_or(usize::MAX);
    let wanted = (handle > 0).then_some(Handle(handle));
    let view = turn.view();
    let limits = view.route().and_then(|route| settings.limits(&view, route).ok()?);
    let tokens = limits.map_or(MAX_PAGE_TOKENS, |limits| (limits.room / 4).min(MAX_PAGE_TOKENS));
    let meter = settings.meter(&view, &view.route().cloned().unwrap_or_default());

    if !query.trim().is_empty() {
        let mut search = Search::new(&query)?;
        find(&turn, |original| {
            if wanted.map_or(!original.is_echo, |wanted| original.handle == wanted) {
                search.scan(original);
            }
            false
        })
        .await?;
        return Ok(Output::text(search.report(meter, offset, tokens)));
    }
    let Some(wanted) = wanted else {
        let error = Error::new(Code::InvalidInput, "give a `query` or a `handle`");
        return Err(error.with_paths(["/query"]));
    };
    match find(&turn, |original| original.handle == wanted).await? {
        Some(original) => Ok(original.page(meter, offset, tokens)),
        None => {
            let Handle(last) = view.numbering().last();
            let message = format!("there is no handle {handle}; they go up to {last}");
            Err(Error::new(Code::NotFound, message))
        }
    }
}

/// Shows `is_it` each message and result of the log in order, until it accepts one.
async fn find(turn: &Turn, mut is_it: impl FnMut(&Original) -> bool) -> Result<Option<Original>> {
    let mut numbering = Numbering::default();
    for start in (0..turn.view().len()).step_by(RECORDS_AT_A_TIME as usize) {
        let page = turn.store().read(turn.session(), start..start + RECORDS_AT_A_TIME).await?;
        let mut originals =
            page.iter().filter_map(|record| original(&record.event, &mut numbering));
        if let Some(found) = originals.find(&mut is_it) {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

impl Original {
    /// The part that starts at `offset`. The first page has as many attachments as a request can
    /// carry, and offsets past the end of the text count the others.
    fn page(&self, meter: Meter<'_>, offset: usize, tokens: u64) -> Output {
        let Self { handle: Handle(handle), text, .. } = self;
        let start = text::head(text, offset).len();
        let first = if offset == 0 { Some(0) } else { offset.checked_sub(text.len() + 1) };
        let rest = first.and_then(|first| self.attachments.get(first..)).unwrap_or_default();
        let shown = &rest[..within_budget(rest)];

        let mut page = meter.fitted(tokens, text.len() - start, |bytes| {
            // At least one character, so that paging always moves on.
            let page = text::head(&text[start..], bytes.max(4));
            let end = start + page.len();
            if end < text.len() {
                format!(
                    "{page}\n[… more at recall(handle={handle}, offset={end}), of {}]",
                    text.len()
                )
            } else if page.is_empty() {
                format!("[The text ends at offset {}.]", text.len())
            } else {
                page.into()
            }
        });
        if shown.len() < rest.len() {
            let next = text.len() + 1 + first.unwrap_or(0) + shown.len();
            page += &format!("\n[… more attachments at recall(handle={handle}, offset={next})]");
        }
        shown.iter().cloned().fold(Output::text(page), Output::with)
    }
}

/// How many of `attachments` one request can carry. It is at least one, if there is any.
fn within_budget(attachments: &[Block]) -> usize {
    let mut bytes = 0;
    let fitting = attachments.iter().filter_map(Block::blob).take_while(|blob| {
        bytes += blob.size();
        bytes <= ATTACHMENT_BYTES
    });
    fitting.count().max(1).min(attachments.len())
}

/// What `event` said, if anything.
fn original(event: &Event, numbering: &mut Numbering) -> Option<Original> {
    let handle = numbering.take(event)?;
    let said = |source: &str, content: &Content| Original {
        handle,
        source: source.into(),
        text: render::words(content),
        attachments: content.attachments().cloned().collect(),
        is_echo: source == NAME,
    };
    Some(match event {
        Event::User(input) => said("user", &input.content),
        Event::Note(note) => said("note", &note.text.as_str().into()),
        Event::Result(result) => said(&result.skill, &result.content()),
        Event::Reply(response) => {
            let parts = response.parts.iter().filter_map(|part| match part {
                Part::Reasoning(reasoning) => Some(reasoning.text.clone()),
                Part::Call(call) => Some(format!("{}({})", call.name, call.arguments)),
                other => other.as_words().map(Into::into),
            });
            let reply = said("assistant", &parts.collect::<Vec<_>>().join("\n").into());
            Original { is_echo: response.calls().any(|call| call.name == NAME), ..reply }
        }
        _ => return None,
    })
}
