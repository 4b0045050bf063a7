//! Sizes of the parts of a request, on the same scale as the provider's count of the whole.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use super::{Compaction, Limits};
use crate::{
    message::{Content, Entry, Message, Part, Route, ToolSpec},
    session::{TokenMeter, View},
};

/// Counts the tokens in a text. Any `Fn(&str) -> u64` is one.
///
/// It is asked once about each message, on the runtime's thread. The provider's own count still
/// stands for everything that the provider has seen.
pub trait Estimator: Send + Sync + 'static {
    /// The tokens in `text`.
    fn tokens(&self, text: &str) -> u64;
}

impl<F: Fn(&str) -> u64 + Send + Sync + 'static> Estimator for F {
    fn tokens(&self, text: &str) -> u64 {
        self(text)
    }
}

/// A user's estimator, and the key under which messages remember its answers.
#[derive(Clone)]
pub(super) struct Counter(Arc<dyn Estimator>, u64);

impl Counter {
    pub(super) fn new(estimator: impl Estimator) -> Self {
        static KEYS: AtomicU64 = AtomicU64::new(0);
        Self(Arc::new(estimator), KEYS.fetch_add(1, Ordering::Relaxed))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Meter<'a> {
    view: &'a View,
    counter: Option<&'a Counter>,
    built_in: TokenMeter<'a>,
}

impl Compaction {
    /// The meter for the next request of `view` on `route`.
    ///
    /// No turn fails on what counts have taught, since a count can be wrong. Where that leaves no
    /// room for the user's message, the meter goes by the text alone, and the server decides.
    pub(super) fn meter<'a>(&'a self, view: &'a View, route: &Route) -> Meter<'a> {
        let counter = self.counter.as_ref();
        let taught = Meter { view, counter, built_in: view.meter() };
        let has_room = |window| {
            let limits =
                Limits::new(self.policy_of(route), window, taught.fixed(), route.max_output);
            limits.is_ok_and(|limits| taught.unread_requests() <= limits.room)
        };
        if counter.is_some() || view.window_of(route).is_none_or(has_room) {
            return taught;
        }
        Meter { built_in: taught.built_in.untaught(), ..taught }
    }
}

/// Whether `entry` is one of the user's messages in this turn.
pub(super) fn is_current_request(view: &View, entry: &Entry) -> bool {
    let mut requests = view.turn().into_iter().flat_map(|turn| &turn.requests);
    matches!(entry.message(), Message::User(_))
        && requests.any(|(handle, _)| *handle == entry.handle())
}

impl Meter<'_> {
    /// The whole next request.
    pub(super) fn total(&self) -> u64 {
        match (self.counter, self.built_in.last_count()) {
            (None, _) => self.built_in.total(),
            (Some(_), Some(count)) => {
                count.tokens + self.entries(&self.view.history()[count.messages..])
            }
            (Some(_), None) => self.fixed() + self.entries(self.view.history()),
        }
    }

    /// The system prompt and tools.
    pub(super) fn fixed(&self) -> u64 {
        let prompt = self.view.fixed_prompt();
        let tool = |tool| self.tool(tool);
        match self.counter {
            None => self.built_in.prompt(),
            Some(_) => self.message(&prompt.system) + prompt.tools.iter().map(tool).sum::<u64>(),
        }
    }

    pub(super) fn tool(&self, tool: &ToolSpec) -> u64 {
        match self.counter {
            None => self.built_in.tool(tool),
            Some(_) => self.message(&serde_json::to_string(tool).unwrap_or_default()),
        }
    }

    /// All the messages.
    pub(super) fn used(&self) -> u64 {
        self.total().saturating_sub(self.fixed())
    }

    /// All the messages, as far as their text bears the provider's count out. Nothing is given up
    /// for good on a larger figure than this.
    pub(super) fn explained(&self) -> u64 {
        let margin = if self.counter.is_some() { 2 } else { 1 };
        self.used().min(margin * self.entries(self.view.history()))
    }

    /// The user's messages in this turn that the model has yet to see. They are never cut.
    pub(super) fn unread_requests(&self) -> u64 {
        let unseen = self.view.history()[self.view.seen()..].iter();
        let requests = unseen.filter(|entry| is_current_request(self.view, entry));
        requests.map(|entry| self.entries(std::slice::from_ref(entry))).sum()
    }

    pub(super) fn entries(&self, entries: &[Entry]) -> u64 {
        let Some(Counter(_, key)) = self.counter else {
            return self.built_in.entries(entries);
        };
        let count = |entry: &Entry| match entry.message() {
            Message::Assistant(parts) => {
                self.message("") + parts.iter().map(|part| self.part(part)).sum::<u64>()
            }
            _ => {
                let changes = entry.tool_changes().into_iter();
                let tools = changes.flat_map(|it| it.added.iter().chain(&it.changed));
                let contents = entry.contents().map(|(_, content)| self.content(content));
                contents.chain(tools.map(|tool| self.tool(tool))).sum()
            }
        };
        entries.iter().map(|entry| entry.memo(*key, |_| count(entry))).sum()
    }

    pub(super) fn part(&self, part: &Part) -> u64 {
        match part {
            _ if self.counter.is_none() => self.built_in.part(part),
            Part::Text(text) | Part::Refusal(text) => self.text(text),
            Part::Reasoning(reasoning) => self.text(&reasoning.text),
            Part::Call(call) => self.message(&call.name) + self.text(&call.arguments),
            _ => self.built_in.part(part),
        }
    }

    /// A message or result of text alone, with the markers around it.
    pub(super) fn message(&self, text: &str) -> u64 {
        self.built_in.frame(&[]) + self.text(text)
    }

    /// The same, for one that may have attachments.
    pub(super) fn content(&self, content: &Content) -> u64 {
        self.built_in.frame(content) + self.text(&content.text())
    }

    pub(super) fn text(&self, text: &str) -> u64 {
        match self.counter {
            Some(Counter(estimator, _)) => estimator.tokens(text).min(1 << 32),
            None => self.built_in.text(text),
        }
    }

    /// What `make` gives for the largest number of bytes, up to `bytes`, that fits in `tokens`.
    pub(super) fn fitted(
        &self,
        tokens: u64,
        mut bytes: usize,
        make: impl Fn(usize) -> String,
    ) -> String {
        // No tokenizer packs prose this tightly, so nothing longer needs to be measured.
        bytes = bytes.min(usize::try_from(tokens.saturating_mul(12)).unwrap_or(usize::MAX));
        loop {
            let text = make(bytes);
            let size = self.text(&text);
            if size <= tokens || bytes == 0 {
                return text;
            }
            bytes = (bytes as f64 * (tokens as f64 / size as f64).min(0.95)) as usize;
        }
    }
}

/// The largest size to which the bigger of `sizes` can be cut so that they all fit in `budget`.
pub(super) fn fair_share(sizes: impl IntoIterator<Item = u64>, mut budget: u64) -> u64 {
    let mut sizes: Vec<_> = sizes.into_iter().collect();
    sizes.sort_unstable();
    for (index, size) in sizes.iter().enumerate() {
        let share = budget / (sizes.len() - index) as u64;
        if *size > share {
            return share;
        }
        budget -= size;
    }
    u64::MAX
}
