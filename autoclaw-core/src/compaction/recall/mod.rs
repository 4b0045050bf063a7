//! The skill that gets back whatever has left the window.

mod search;

use schemars::JsonSchema;
use serde::Deserialize;

use self::search::Search;
use super::Compaction;
use crate::{
    error::{Code, Error, Result},
    hook::Turn,
    message::{Handle, Image, Output, Part, text},
    session::Event,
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
    images: Vec<Image>,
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
            (turn.journal().log.pages(0), Handle::default(), None);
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
        let missing = || format!("there is no handle {}; they go up to {}", self.handle, last.0);
        let Original { text, images, .. } =
            found.ok_or_else(|| Error::new(Code::NotFound, missing()))?;
        let start = text::head(&text, offset).len();
        let page = meter.fitted(tokens, text.len() - start, |bytes| {
            // At least one character, so that paging always moves on.
            let page = text::head(&text[start..], bytes.max(4));
            match start + page.len() {
                end if end < text.len() => {
                    format!(
                        "{page}\n[… more at recall(handle={}, offset={end}), of {}]",
                        self.handle,
                        text.len()
                    )
                }
                _ if page.is_empty() => format!("[It ends at offset {}.]", text.len()),
                _ => page.into(),
            }
        });
        Ok(images.into_iter().filter(|_| offset == 0).fold(Output::text(page), Output::image))
    }
}

/// What `event` said, if anything. `last` follows the numbering that the session's view uses.
fn original(event: &Event, last: &mut Handle) -> Option<Original> {
    let said = |handle, source: &str, text: String, images: &[Image]| Original {
        handle,
        source: source.into(),
        text,
        images: images.to_vec(),
        is_echo: source == NAME,
    };
    Some(match event {
        Event::User(input) => said(last.advance(), "user", input.text.clone(), &input.images),
        Event::Note(note) => said(last.advance(), "note", note.text.clone(), &[]),
        Event::Result(result) => {
            let images = result.result.as_ref().map_or(&[][..], Output::images);
            said(result.call, &result.skill, result.text(), images)
        }
        Event::Reply(response) => {
            let handle = last.advance();
            last.0 += response.calls().count() as u64;
            let parts = response.parts.iter().map(|part| match part {
                Part::Text(text) | Part::Refusal(text) => text.clone(),
                Part::Reasoning(reasoning) => reasoning.text.clone(),
                Part::Opaque(block) => block.data().to_owned(),
                Part::Call(call) => format!("{}({})", call.name, call.arguments),
            });
            let reply = said(handle, "assistant", parts.collect::<Vec<_>>().join("\n"), &[]);
            Original { is_echo: response.calls().any(|call| call.name == NAME), ..reply }
        }
        _ => return None,
    })
}
