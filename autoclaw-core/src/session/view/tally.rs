//! The size of the window in tokens, from estimates and from a provider's counts.
//!
//! A count can be missing, absurd or at odds with the last. So none is believed further than the
//! text can explain, and what one count has taught the next can undo.

use serde::{Deserialize, Serialize};

use crate::message::{ContentSize, TokenRates};

/// The most by which a count scales the estimates of the window's parts. Any more belongs to no
/// part, and lasts only until the history changes.
const MAX_SCALE: f64 = 2.0;
/// More than any chat template or hidden system prompt adds, and more than any image costs.
const MAX_OVERHEAD: u64 = 8192;
const MAX_IMAGE_TOKENS: u64 = 100_000;

/// A provider's count of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Count {
    /// How many messages the request had.
    pub messages: usize,
    /// Its prompt tokens.
    pub tokens: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Tally {
    pub(super) rates: TokenRates,
    anchor: Anchor,
    /// The last count as a share of the estimate, if it was too low to be believed alone.
    doubted: Option<f64>,
}

/// The last point at which the size in tokens was known.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Anchor {
    size: ContentSize,
    tokens: u64,
    /// The messages that the provider counted. `None` if `tokens` is itself an estimate.
    counted: Option<usize>,
}

impl Tally {
    /// The size of a window that has grown to `size`.
    pub(super) fn tokens(&self, size: ContentSize) -> u64 {
        self.anchor.tokens + self.rates.tokens(size - self.anchor.size)
    }

    /// What makes the estimates of the parts of `size` add up to the figure for the whole.
    pub(super) fn scale(&self, size: ContentSize) -> f64 {
        (self.tokens(size).max(1) as f64 / self.rates.tokens(size).max(1) as f64).min(MAX_SCALE)
    }

    pub(super) fn last_count(&self) -> Option<Count> {
        self.anchor.counted.map(|messages| Count { messages, tokens: self.anchor.tokens })
    }

    /// Takes in that a window of `size` came to `count`. Returns whether that was believed.
    pub(super) fn count(&mut self, size: ContentSize, count: Count) -> bool {
        let Count { messages, tokens } = count;
        if !self.is_credible(size, tokens) {
            return false;
        }
        let is_far_below = |estimate: u64| tokens * 3 < estimate * 2;
        if is_far_below(self.tokens(size)) && !is_far_below(TokenRates::default().tokens(size)) {
            // The text itself bears this count out, so an earlier one was wrong.
            *self = Self::default();
        }
        let since = if self.anchor.counted.is_some() { self.anchor } else { Anchor::default() };
        self.rates.learn(size - since.size, tokens.saturating_sub(since.tokens));
        let estimate = self.rates.tokens(size);
        if size.images() > 0 && tokens as f64 > estimate as f64 * MAX_SCALE {
            self.rates.image_surcharge += (tokens - estimate) / size.images();
        }
        self.anchor = Anchor { size, tokens, counted: Some(messages) };
        true
    }

    fn is_credible(&mut self, size: ContentSize, tokens: u64) -> bool {
        let untaught = TokenRates::default().tokens(size);
        let expected = untaught.min(self.tokens(size)).max(1);
        let doubted = self.doubted.take();
        // Some servers report nothing, or only the part that was not cached.
        if tokens <= expected / 5
            || tokens > 5 * untaught + MAX_OVERHEAD + size.images() * MAX_IMAGE_TOKENS
        {
            return false;
        }
        if tokens * 3 >= expected * 2 {
            return true;
        }
        // Believing this wrongly would overfill the window, so it takes a second count that agrees.
        let share = tokens as f64 / expected as f64;
        let agrees = doubted.is_some_and(|earlier| (earlier / share - 1.0).abs() < 0.15);
        self.doubted = (!agrees).then_some(share);
        agrees
    }

    /// Measures again after a change to `size` that left the first `intact` messages alone.
    pub(super) fn remeasure(&mut self, size: ContentSize, intact: usize) {
        if self.anchor.counted.is_none_or(|counted| counted > intact) {
            // Whatever the rates missed in the old window, it misses in proportion in the new one.
            let scale = self.scale(self.anchor.size);
            let tokens = (self.rates.tokens(size) as f64 * scale).ceil() as u64;
            self.anchor = Anchor { size, tokens, counted: None };
        }
        if size.images() == 0 {
            self.rates.image_surcharge = 0;
        }
    }
}
