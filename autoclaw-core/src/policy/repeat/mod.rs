mod steps;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use self::steps::{Fingerprint, Steps};
use crate::{
    error::Result,
    hook::{Folds, Middleware, StepDecision, Turn},
    message::Note,
    session::Outcome,
};

const LONGEST_CYCLE: usize = 4;
/// Calls whose results keep changing may be polling, and get this many times the allowance.
const POLLING_FACTOR: usize = 3;

/// Stops a model that keeps making the same calls, or goes round a cycle of up to four steps.
///
/// By default the third and fourth rounds earn a reminder, and after the fifth the model has to
/// answer. While the results keep changing, it gets three times as many rounds.
///
/// If the repeats only read, and brought nothing new, an answer given then counts as
/// [`Outcome::Answered`]. If they had effects or their results were still changing, the work may be
/// unfinished, and the outcome is [`Outcome::OutOfBudget`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RepeatGuard {
    rounds: Option<usize>,
}

impl Default for RepeatGuard {
    fn default() -> Self {
        Self::rounds(5)
    }
}

impl RepeatGuard {
    /// Stops after this many rounds, from 2 to 20. The two rounds before earn reminders.
    pub fn rounds(rounds: usize) -> Self {
        Self { rounds: Some(rounds.clamp(2, 20)) }
    }

    /// Never steps in.
    pub fn off() -> Self {
        Self { rounds: None }
    }
}

type Same = fn(&Fingerprint, &Fingerprint) -> bool;

/// How many times the latest steps have gone round a cycle of `length` steps.
fn rounds_of(length: usize, steps: &[Fingerprint], same: Same) -> usize {
    let earlier = steps.iter().rev().skip(length);
    1 + steps.iter().rev().zip(earlier).take_while(|(a, b)| same(a, b)).count() / length
}

/// How many times they have gone round any one cycle.
fn rounds(steps: &[Fingerprint], same: Same) -> usize {
    (1..=LONGEST_CYCLE).map(|length| rounds_of(length, steps, same)).max().unwrap_or(1)
}

/// The latest round of the cycle that has been gone round most often.
fn latest_round(steps: &[Fingerprint]) -> &[Fingerprint] {
    let rounds = |length: &usize| rounds_of(*length, steps, |a, b| a.calls == b.calls);
    let length = (1..=LONGEST_CYCLE).rev().max_by_key(rounds).unwrap_or(1);
    &steps[steps.len().saturating_sub(length)..]
}

#[async_trait]
impl Middleware for RepeatGuard {
    fn folds(&self, folds: &mut Folds) {
        folds.add::<Steps>();
    }

    async fn before_step(&self, turn: &Turn) -> Result<StepDecision> {
        let Some(limit) = self.rounds else { return Ok(StepDecision::Proceed) };
        let steps = turn.fold::<Steps>()?;
        let stuck = rounds(&steps.finished, |a, b| a == b);
        let polling = rounds(&steps.finished, |a, b| a.calls == b.calls);
        let left =
            limit.saturating_sub(stuck).min((limit * POLLING_FACTOR).saturating_sub(polling));
        let had_effects = latest_round(&steps.finished).iter().any(|step| step.had_effects);
        let is_finished = stuck >= limit && !had_effects;
        Ok(match left {
            0 => StepDecision::Conclude {
                note: Note::stock(
                    "repeat_stop",
                    "You keep repeating the same calls, so no more can be made. Give your final \
                     answer now, from the results above.",
                ),
                outcome: if is_finished { Outcome::Answered } else { Outcome::OutOfBudget },
            },
            1 | 2 if polling > 1 && had_effects => StepDecision::Add(vec![Note::stock(
                "repeat_reminder",
                "You keep making the same call, and it runs each time. Repeat it only if the task \
                 needs that.",
            )]),
            1 | 2 if polling > 1 => StepDecision::Add(vec![Note::stock(
                "repeat_reminder",
                "You have already made that call. Use its result, or try something else.",
            )]),
            _ => StepDecision::Proceed,
        })
    }
}
