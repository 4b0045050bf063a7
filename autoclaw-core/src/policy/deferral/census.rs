//! Counts an agent's skills, to see whether they are too many to send.

use crate::skill::{DynSkill, Skills};

const MAX_SKILLS: usize = 20;
const MAX_TOKENS: u64 = 10_000;
/// The skills may take one part in this many of the window.
const WINDOW_PARTS: u64 = 5;
/// What is left free under a model's cap on tools, for `recall` and `call_skill`.
const SPARE_TOOLS: usize = 2;

/// Whether `skills` are past the threshold, for a model with this `window` and `max_tools`.
pub(super) fn are_too_many(skills: &Skills, window: Option<u64>, max_tools: Option<usize>) -> bool {
    let sent = || skills.iter().filter(|skill| !skill.definition().deferred);
    if max_tools.is_some_and(|most| sent().count() + SPARE_TOOLS > most) {
        return true;
    }
    let stands_for = |skill: &DynSkill| skill.entries().len().max(1);
    let most = window.map_or(MAX_TOKENS, |window| MAX_TOKENS.min(window / WINDOW_PARTS));
    let mut tokens = 0;
    sent().map(stands_for).sum::<usize>() > MAX_SKILLS
        && sent().any(|skill| {
            tokens += skill.tokens();
            tokens > most
        })
}
