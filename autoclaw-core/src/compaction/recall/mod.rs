//! The skill that gets back whatever has left the window.

mod search;

use schemars::JsonSchema;
use serde::Deserialize;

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

const NAME: &str = "recall";
const MAX_PAGE_TOKENS: u64 = 4000;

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

impl Execute<Compaction> for Recall {
    type Output = Output;

    async fn execute(self, cx: &Context<Compaction>) -> Result<Output> {
        let turn = Turn::of(cx).ok_or_else(|| Error::config("`recall` runs only inside a turn"))?;
        let offset = usize::try_from(self.offset).unwrap_or(usize::MAX);
        let wanted = Some(Handle(self.handle)).filter(|handle| handle.0 > 0);
        let mut search =
            (!self.query.trim().is_empty()).then(|| Search::new(&self.query)).transpose()?;
        if wanted.is_none() && search.is_none() {
            return Err(Error::new(Code::InvalidInput, "give a `query` or a `handle`")
                .with_paths(["/query"]));
        }

        let (mut pages, mut last, mut found) =
            (turn.journal().log.pages(0), Numbering::default(), None);
        while found.is_none()
            && let Some(page) = pages.next().await?
        {
            let all = page.iter().filter_map(|record| original(&record.event, &mut last));
            let mut all =
                all.filter(|one| wanted.map_or(!one.is_echo, |wanted| one.handle == wanted));
            match &mut search {
                Some(search) => all.for_each(|one| search.scan(&one)),
                None => found = all.next(),
            }
        }

        let (view, settings) = (turn.view(), cx.deps());
        let limits = view.route().and_then(|route| settings.limits(&view, route).ok()?);
        let tokens =
            limits.map_or(MAX_PAGE_TOKENS, |limits| (limits.room / 4).min(MAX_PAGE_TOKENS));
        let meter = settings.meter(&view, &view.route().cloned().unwrap_or_default());
        if let Some(search) = search {
            return Ok(Output::text(search.report(meter, offset, tokens)));
        }
        let missing =
            || format!("there is no handle {}; they go up to {}", self.handle, last.last().0);
        let original = found.ok_or_else(|| Error::new(Code::NotFound, missing()))?;
        Ok(original.page(meter, offset, tokens))
    }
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
