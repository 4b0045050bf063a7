use std::{fmt, ops::Add};

use serde::{Deserialize, Serialize};

const PARTS_OF_A_DOLLAR: f64 = 1e9;

/// An amount of US dollars. It is exact to a billionth, so sums do not drift. In JSON it is a
/// number of dollars.
///
/// ```
/// use autoclaw_core::message::Cost;
///
/// let cost = Cost::from_dollars(0.01234).unwrap();
/// assert_eq!(format!("{cost}, or {cost:.2}"), "$0.01234, or $0.01");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "f64", try_from = "f64")]
pub struct Cost(u64);

impl Cost {
    /// What is known to be free.
    pub const ZERO: Self = Self(0);

    /// `None` if `dollars` is negative or not finite.
    pub fn from_dollars(dollars: f64) -> Option<Self> {
        let is_valid = dollars.is_finite() && dollars >= 0.0;
        is_valid.then(|| Self((dollars * PARTS_OF_A_DOLLAR).round() as u64))
    }

    /// The amount in dollars.
    pub fn dollars(self) -> f64 {
        self.0 as f64 / PARTS_OF_A_DOLLAR
    }

    /// The amount as a whole number, for a counter.
    pub fn billionths(self) -> u64 {
        self.0
    }

    pub(super) fn since(self, earlier: Self) -> Self {
        Self(self.0.saturating_sub(earlier.0))
    }
}

impl Add for Cost {
    type Output = Self;

    fn add(self, more: Self) -> Self {
        Self(self.0.saturating_add(more.0))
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
        Self::from_dollars(dollars).ok_or("a cost has to be a number of dollars, 0 or more")
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match f.precision() {
            Some(digits) => write!(f, "${:.digits$}", self.dollars()),
            None => write!(f, "${}", self.dollars()),
        }
    }
}
