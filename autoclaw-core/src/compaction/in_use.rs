//! Chooses the loaded skills that stay through a compaction.

use serde::{Deserialize, Serialize};

use super::{Limits, meter::Meter};
use crate::{
    hook::Fold,
    message::Entry,
    session::{Event, Record},
};

/// The share of the room that they may take.
const SHARE: f64 = 0.25;
const REMEMBERED: usize = 64;

/// The skills that a session is using. In both lists the latest is last.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct InUse {
    /// Those that were loaded for the model's next reply, or called by its last.
    needed: Vec<String>,
    /// Those that were called at any time, or loaded in this turn, each with whether it was called.
    recent: Vec<(String, bool)>,
}

impl InUse {
    fn note(&mut self, name: &str, is_called: bool) {
        self.needed.push(name.into());
        let earlier = self.recent.iter().position(|(other, _)| other == name);
        let was_called = earlier.is_some_and(|at| self.recent.remove(at).1);
        self.recent.push((name.into(), is_called || was_called));
        if self.recent.len() > REMEMBERED {
            self.recent.remove(0);
        }
    }

    /// The skills that came with `entries` and can go, and the tokens that they take.
    pub(super) fn idle(
        &self,
        meter: Meter<'_>,
        entries: &[Entry],
        limits: &Limits,
    ) -> (Vec<String>, u64) {
        let changes = entries.iter().filter_map(Entry::tool_changes);
        let mut idle: Vec<_> = changes.flat_map(|it| &it.added).filter(|it| !it.stock).collect();
        let (called, only_loaded): (Vec<_>, Vec<_>) = self.recent.iter().rev().partition(|it| it.1);
        let mut left = (limits.room as f64 * SHARE) as u64;
        let others = called.into_iter().chain(only_loaded).map(|(name, _)| name);
        for name in self.needed.iter().chain(others) {
            let Some(at) = idle.iter().position(|tool| tool.name == *name) else { continue };
            if let Some(rest) = left.checked_sub(meter.tool(idle[at])) {
                left = rest;
                idle.remove(at);
            }
        }
        let tokens = idle.iter().map(|tool| meter.tool(tool)).sum();
        (idle.into_iter().map(|tool| tool.name.clone()).collect(), tokens)
    }
}

impl Fold for InUse {
    const NAME: &str = "autoclaw/skills in use 1";

    fn apply(&mut self, record: &Record) {
        match &record.event {
            Event::TurnStarted { .. } => self.recent.retain(|(_, was_called)| *was_called),
            Event::Reply(_) => self.needed.clear(),
            Event::Result(call) => self.note(&call.skill, true),
            Event::SkillsLoaded { names, .. } => {
                for name in names.iter().rev() {
                    self.note(name, false);
                }
            }
            _ => {}
        }
    }
}
