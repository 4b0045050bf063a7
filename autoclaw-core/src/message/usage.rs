use std::{collections::BTreeMap, ops::AddAssign};

use serde::{Deserialize, Serialize};

use super::Cost;

/// What one request, or several, used. A count that the provider left out is 0.
///
/// ```
/// use autoclaw_core::message::Usage;
///
/// let mut usage = Usage::new(1200, 80).cached(1000, 0);
/// usage += Usage::new(1300, 20);
/// assert_eq!((usage.total(), usage.computed()), (2600, 1500));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Usage {
    /// Every prompt token, cached ones included.
    pub input: u64,
    /// Every generated token, reasoning included.
    pub output: u64,
    /// The prompt tokens that were read from the cache.
    pub cache_read: u64,
    /// The prompt tokens that were written to the cache.
    pub cache_write: u64,
    /// The part of `cache_write` that was written with the longer lifetime, at a higher price.
    #[serde(skip_serializing_if = "is_zero")]
    pub cache_write_long: u64,
    /// The part of `output` that was reasoning.
    #[serde(skip_serializing_if = "is_zero")]
    pub reasoning: u64,
    /// The searches that the provider's hosted tool made.
    #[serde(skip_serializing_if = "is_zero")]
    pub searches: u64,
    /// What it cost, by the provider's own figure or else by the model's
    /// [price](crate::Model::known_price). `None` means unknown, and so does a sum with such a part.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<Cost>,
    /// Whether any count is our estimate, because a request ended before the provider gave one.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub estimated: bool,
}

impl Usage {
    /// The usage of a request with these prompt and output tokens.
    pub fn new(input: u64, output: u64) -> Self {
        Self { input, output, ..Self::default() }
    }

    /// Says how many of the prompt tokens were read from the cache, and how many were written to it.
    #[must_use]
    pub fn cached(self, cache_read: u64, cache_write: u64) -> Self {
        Self { cache_read, cache_write, ..self }
    }

    /// Input and output together.
    pub fn total(&self) -> u64 {
        self.input.saturating_add(self.output)
    }

    /// The prompt tokens that the server had to compute.
    pub fn computed(&self) -> u64 {
        self.input.saturating_sub(self.cache_read)
    }

    /// What has been added since it was `earlier`.
    fn since(self, earlier: Self) -> Self {
        Self {
            input: self.input.saturating_sub(earlier.input),
            output: self.output.saturating_sub(earlier.output),
            cache_read: self.cache_read.saturating_sub(earlier.cache_read),
            cache_write: self.cache_write.saturating_sub(earlier.cache_write),
            cache_write_long: self.cache_write_long.saturating_sub(earlier.cache_write_long),
            reasoning: self.reasoning.saturating_sub(earlier.reasoning),
            searches: self.searches.saturating_sub(earlier.searches),
            cost: self.cost.map(|cost| cost.since(earlier.cost.unwrap_or(Cost::ZERO))),
            estimated: self.estimated,
        }
    }

    /// The cost, where using nothing is known to cost nothing.
    fn known_cost(&self) -> Option<Cost> {
        self.cost.or((self.total() == 0).then_some(Cost::ZERO))
    }

    /// The same, with no part larger than its whole. Servers' counts do not always add up.
    pub(crate) fn consistent(mut self) -> Self {
        self.input = self.input.max(self.cache_read);
        self.cache_write = self.cache_write.min(self.computed());
        self.cache_write_long = self.cache_write_long.min(self.cache_write);
        self.reasoning = self.reasoning.min(self.output);
        self
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        if self.cost.is_some() || more.cost.is_some() {
            let both = self.known_cost().zip(more.known_cost());
            self.cost = both.map(|(one, other)| one + other);
        }
        self.input = self.input.saturating_add(more.input);
        self.output = self.output.saturating_add(more.output);
        self.cache_read = self.cache_read.saturating_add(more.cache_read);
        self.cache_write = self.cache_write.saturating_add(more.cache_write);
        self.cache_write_long = self.cache_write_long.saturating_add(more.cache_write_long);
        self.reasoning = self.reasoning.saturating_add(more.reasoning);
        self.searches = self.searches.saturating_add(more.searches);
        self.estimated |= more.estimated;
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// [`Usage`] for each `PROVIDER/NAME`, since each model has its own prices.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct UsageByModel(BTreeMap<String, Usage>);

impl UsageByModel {
    /// What the requests to `model` used.
    pub fn of(&self, model: &str) -> Usage {
        self.0.get(model).copied().unwrap_or_default()
    }

    /// Each model that used anything, in order of name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Usage)> {
        self.0.iter().map(|(model, usage)| (model.as_str(), *usage))
    }

    /// All of them together.
    pub fn total(&self) -> Usage {
        let mut total = Usage::default();
        for usage in self.0.values() {
            total += *usage;
        }
        total
    }

    /// What has been added since it was `earlier`.
    pub(crate) fn since(&self, earlier: &Self) -> Self {
        let changed = self.iter().filter(|(model, usage)| *usage != earlier.of(model));
        Self(changed.map(|(model, usage)| (model.into(), usage.since(earlier.of(model)))).collect())
    }

    pub(crate) fn add(&mut self, model: &str, usage: Usage) {
        if usage != Usage::default() {
            *self.0.entry(model.into()).or_default() += usage;
        }
    }
}
