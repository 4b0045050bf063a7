//! Token estimates without a tokenizer.
//!
//! Tokenizers agree fairly well on English, but differ threefold on digits and on Chinese. So text
//! is counted by class, and the cost of each class is learnt from the provider's own counts.

use std::{
    array,
    iter::Sum,
    ops::{Add, Sub},
};

use serde::{Deserialize, Serialize};

use super::{
    Block, Content, InOrder, Message, Part, Prompt, Seal, ToolSpec,
    units::{self, WORDS},
};

const CLASSES: usize = 6;
const FRAMES: usize = 4;
/// Images, and the pages of documents.
const IMAGES: usize = 5;

/// Tokens for one unit of each class before anything is learnt, and how unsure each figure is.
const PRIOR: [f64; CLASSES] = [1.0, 0.9, 0.7, 0.45, 6.0, 1000.0];
const DOUBT: [f64; CLASSES] = [0.15, 0.25, 0.35, 0.3, 5.0, 600.0];

/// How much some content holds, by the classes that tokenizers treat differently.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ContentSize([u64; CLASSES]);

impl ContentSize {
    /// The size of plain text.
    pub(crate) fn of_text(text: &str) -> Self {
        let mut counts = [0; CLASSES];
        counts[..FRAMES].copy_from_slice(&units::count(text));
        Self(counts)
    }

    /// The size of a system prompt and tools.
    pub(crate) fn of_prompt(prompt: &Prompt) -> Self {
        Self::framed(&prompt.system, 0) + prompt.tools.iter().map(Self::of_tool).sum()
    }

    pub(crate) fn of_tool(tool: &ToolSpec) -> Self {
        let schema = Self::of_text(&InOrder(&tool.parameters).to_string());
        Self::framed(&tool.name, 0) + Self::framed(&tool.description, 0) + schema
    }

    pub(super) fn of_message(message: &Message) -> Self {
        match message {
            Message::User(input) => Self::of_content(&input.content),
            Message::Results(results) => {
                results.iter().map(|result| Self::of_content(&result.content)).sum()
            }
            Message::Assistant(parts) => {
                Self::framed("", 0) + parts.iter().map(Self::of_part).sum()
            }
        }
    }

    fn of_content(content: &Content) -> Self {
        Self::framed(&content.text(), content.iter().map(Block::pictures).sum())
    }

    pub(crate) fn of_part(part: &Part) -> Self {
        match part {
            Part::Text(text) | Part::Refusal(text) => Self::of_text(text),
            Part::Call(call) => Self::framed(&call.name, 0) + Self::of_text(&call.arguments),
            Part::Reasoning(reasoning) => {
                let mut size = Self::of_text(&reasoning.text);
                size.0[WORDS] = size.0[WORDS].max(reasoning.seal.as_ref().map_or(0, sealed_words));
                size
            }
            Part::Opaque(block) => {
                let mut size = Self::default();
                size.0[WORDS] = sealed_words(block);
                size
            }
        }
    }

    pub(crate) fn images(self) -> u64 {
        self.0[IMAGES]
    }

    /// Text and images inside the markers that a chat template puts around a message.
    pub(crate) fn framed(text: &str, images: u64) -> Self {
        let mut size = Self::of_text(text);
        size.0[FRAMES] = 1;
        size.0[IMAGES] = images;
        size
    }
}

/// A seal mostly holds text in encrypted form, at about six characters a token.
fn sealed_words(seal: &Seal) -> u64 {
    seal.size.min(1 << 32) / 6
}

impl Add for ContentSize {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(array::from_fn(|class| self.0[class] + other.0[class]))
    }
}

impl Sub for ContentSize {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(array::from_fn(|class| self.0[class].saturating_sub(other.0[class])))
    }
}

impl Sum for ContentSize {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), Add::add)
    }
}

/// Turns [`ContentSize`] into tokens, and learns from every count that a provider reports.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TokenRates {
    costs: [f64; CLASSES],
    covariance: [[f64; CLASSES]; CLASSES],
    /// What each image costs beyond anything that can be learnt as a rule.
    pub(crate) image_surcharge: u64,
}

impl Default for TokenRates {
    fn default() -> Self {
        let variance = |row, column| if row == column { DOUBT[row] * DOUBT[row] } else { 0.0 };
        Self {
            costs: PRIOR,
            covariance: array::from_fn(|row| array::from_fn(|column| variance(row, column))),
            image_surcharge: 0,
        }
    }
}

impl TokenRates {
    /// The estimated tokens in `size`.
    pub(crate) fn tokens(&self, size: ContentSize) -> u64 {
        dot(&self.costs, &size.0.map(|count| count as f64)).ceil() as u64
            + self.image_surcharge * size.images()
    }

    /// Takes in that `size` really came to `tokens`. This is one step of a Kalman filter.
    pub(crate) fn learn(&mut self, size: ContentSize, tokens: u64) {
        let counts = size.0.map(|count| count as f64);
        let expected = dot(&self.costs, &counts);
        let actual = tokens.saturating_sub(self.image_surcharge * size.images()) as f64;
        // Such a count says more about the server's bookkeeping than about its tokenizer.
        if actual < expected / 5.0 || actual > expected * 5.0 {
            return;
        }
        let spread = self.covariance.map(|row| dot(&row, &counts));
        let noise = (4.0 + 0.03 * actual).powi(2);
        let variance = dot(&spread, &counts) + noise;
        for row in 0..CLASSES {
            let gain = spread[row] / variance;
            let cost = self.costs[row] + gain * (actual - expected);
            self.costs[row] = cost.clamp(PRIOR[row] / 4.0, PRIOR[row] * 5.0);
            for (cell, other) in self.covariance[row].iter_mut().zip(spread) {
                *cell -= gain * other;
            }
            // The subject matter drifts, so some doubt returns at each step.
            self.covariance[row][row] += (DOUBT[row] / 10.0).powi(2);
        }
    }
}

fn dot(a: &[f64; CLASSES], b: &[f64; CLASSES]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
