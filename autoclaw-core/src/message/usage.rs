use std::{collections::BTreeMap, fmt, ops::AddAssign};

use serde::{Deserialize, Serialize};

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
    /// The part of `output` that was reasoning.
    #[serde(skip_serializing_if = "is_zero")]
    pub reasoning: u64,
    /// What the provider says that it charged. A sum has a cost only if each of its parts has one.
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

    /// The cost, where using nothing is known to cost nothing.
    fn known_cost(&self) -> Option<Cost> {
        self.cost.or((self.total() == 0).then_some(Cost(0)))
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        if self.cost.is_some() || more.cost.is_some() {
            let both = self.known_cost().zip(more.known_cost());
            self.cost = both.map(|(one, other)| Cost(one.0.saturating_add(other.0)));
        }
        self.input = self.input.saturating_add(more.input);
        self.output = self.output.saturating_add(more.output);
        self.cache_read = self.cache_read.saturating_add(more.cache_read);
        self.cache_write = self.cache_write.saturating_add(more.cache_write);
        self.reasoning = self.reasoning.saturating_add(more.reasoning);
        self.estimated |= more.estimated;
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// An amount of US dollars. It is exact to a billionth, so sums do not drift. In JSON it is a
/// number of dollars.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "f64", try_from = "f64")]
pub struct Cost(u64);

const PARTS_OF_A_DOLLAR: f64 = 1e9;

impl Cost {
    /// `None` if `dollars` is negative or not finite.
    pub fn from_dollars(dollars: f64) -> Option<Self> {
        let is_valid = dollars.is_finite() && dollars >= 0.0;
        is_valid.then(|| Self((dollars * PARTS_OF_A_DOLLAR).round() as u64))
    }

    /// The amount in dollars.
    pub fn dollars(self) -> f64 {
        self.0 as f64 / PARTS_OF_A_DOLLAR
    }
}

impl From<Cost> for f64 {
    fn from(cost: Cost) -> Self {
        cost.dollars()
    }
}

impl TryFrom<f64> for Cost {
    type Error = &'static str;

    fn try_from(dollars: f64) -> Result<Self, Self::Error> {
        Self::from_dollars(dollars).ok_or("a cost cannot be negative")
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "${}", self.dollars())
    }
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

    pub(crate) fn add(&mut self, model: &str, usage: Usage) {
        if usage != Usage::default() {
            *self.0.entry(model.into()).or_default() += usage;
        }
    }
}
