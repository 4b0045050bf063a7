use super::NAME;
use crate::{
    compaction::{meter::Meter, render},
    message::{Block, Content, Handle, Output, Part, text},
    policy::ATTACHMENT_BYTES,
    session::Event,
};

/// A message or result as it was first logged.
pub(super) struct Original {
    pub(super) handle: Handle,
    /// Who said it, or which skill returned it.
    pub(super) source: String,
    pub(super) text: String,
    attachments: Vec<Block>,
    /// It is `recall`'s own doing, which a search would only find again.
    pub(super) is_echo: bool,
}

impl Original {
    /// What `event`, which has this `handle`, said.
    pub(super) fn of(handle: Handle, event: &Event) -> Option<Self> {
        let said = |source: &str, content: &Content| Self {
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
                Self { is_echo: response.calls().any(|call| call.name == NAME), ..reply }
            }
            _ => return None,
        })
    }

    /// The part that starts at `offset`. The first page has as many attachments as a request can
    /// carry, and offsets past the end of the text count the others.
    pub(super) fn page(&self, meter: Meter<'_>, offset: usize, tokens: u64) -> Output {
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
