use std::sync::LazyLock;

use super::{Count, View};
use crate::message::{Block, ContentSize, Entry, Part, TokenRates, ToolSpec};

/// Estimates the tokens in the parts of a session's next request, so that they add up to the
/// provider's count of the whole. It has learnt from each count so far.
///
/// ```
/// use autoclaw_core::session::View;
///
/// let view = View::default();
/// assert!((4..10).contains(&view.meter().text("How many tokens is this?")));
/// ```
#[derive(Clone, Copy, Debug)]
pub struct TokenMeter<'a> {
    view: &'a View,
    rates: &'a TokenRates,
    /// Makes the estimates of the parts add up to `total`, as far as the text can explain it.
    scale: f64,
    total: u64,
}

impl View {
    /// A meter for the next request.
    pub fn meter(&self) -> TokenMeter<'_> {
        let tally = &self.window.tally;
        let scale = tally.scale(self.window.size);
        TokenMeter { view: self, rates: &tally.rates, scale, total: self.tokens() }
    }
}

impl TokenMeter<'_> {
    /// The same meter, going by the text alone. Use it where a count may have been wrong.
    #[must_use]
    pub fn untaught(self) -> Self {
        static UNTAUGHT: LazyLock<TokenRates> = LazyLock::new(TokenRates::default);
        let total = UNTAUGHT.tokens(self.view.window.size);
        Self { view: self.view, rates: &UNTAUGHT, scale: 1.0, total }
    }

    /// The whole request.
    pub fn total(&self) -> u64 {
        self.total
    }

    /// The provider's last count, if the request that it counted still starts the history.
    pub fn last_count(&self) -> Option<Count> {
        self.view.window.tally.last_count()
    }

    /// The estimates of all the parts together, which a count can exceed.
    pub(crate) fn parts(&self) -> u64 {
        self.scaled(self.view.window.size)
    }

    /// The system prompt alone.
    pub fn system(&self) -> u64 {
        self.scaled(self.view.window.system_size)
    }

    /// The system prompt and the tools, without those that came with a message.
    pub fn prompt(&self) -> u64 {
        self.scaled(self.view.window.fixed_size())
    }

    /// The tokens of whole messages, such as a part of the history.
    pub fn entries(&self, entries: &[Entry]) -> u64 {
        self.scaled(entries.iter().map(Entry::size).sum())
    }

    /// The definition of a tool.
    pub fn tool(&self, tool: &ToolSpec) -> u64 {
        self.scaled(ContentSize::of_tool(tool))
    }

    /// One part of a reply.
    pub fn part(&self, part: &Part) -> u64 {
        self.scaled(ContentSize::of_part(part))
    }

    /// The tokens of a text alone, without the markers of a message.
    pub fn text(&self, text: &str) -> u64 {
        self.scaled(ContentSize::of_text(text))
    }

    /// All of a message but its words: the markers around it, and the attachments among `blocks`.
    pub fn frame(&self, blocks: &[Block]) -> u64 {
        self.rates.tokens(ContentSize::framed("", blocks.iter().map(Block::pictures).sum()))
    }

    fn scaled(&self, size: ContentSize) -> u64 {
        (self.rates.tokens(size) as f64 * self.scale).ceil() as u64
    }
}
