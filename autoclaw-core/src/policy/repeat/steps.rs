//! What the repeat guard remembers of a turn.

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
};

use serde::{Deserialize, Serialize};

use crate::{
    hook::Fold,
    message::{Blob, Block, Handle, Response, parse_json},
    session::{CallResult, Event, Record},
};

const REMEMBERED_STEPS: usize = 256;

/// Hashes of one step's calls and of their results.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Fingerprint {
    /// Equal for steps that make the same calls with the same arguments.
    pub(super) calls: u64,
    /// Equal for steps that got the same results.
    results: u64,
    /// Whether any of the calls is not read-only, and ran.
    pub(super) had_effects: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Steps {
    /// The latest steps that made calls since the user last spoke, oldest first.
    pub(super) finished: Vec<Fingerprint>,
    open: OpenStep,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct OpenStep {
    calls: u64,
    count: usize,
    results: BTreeMap<Handle, u64>,
    had_effects: bool,
}

impl Fold for Steps {
    const NAME: &str = "autoclaw/repeats 1";

    fn apply(&mut self, record: &Record) {
        match &record.event {
            Event::TurnStarted { .. } | Event::User(_) => self.finished.clear(),
            Event::Reply(reply) => {
                let count = reply.calls().count();
                self.open = OpenStep { calls: hash_of_calls(reply), count, ..OpenStep::default() };
            }
            Event::CallStarted { .. } => self.open.had_effects = true,
            Event::Result(result) => {
                self.open.results.insert(result.call, hash_of_result(result));
                if self.open.results.len() == self.open.count {
                    self.finish_step();
                }
            }
            _ => {}
        }
    }
}

impl Steps {
    fn finish_step(&mut self) {
        let OpenStep { calls, results, had_effects, .. } = std::mem::take(&mut self.open);
        let mut hasher = DefaultHasher::new();
        for result in results.values() {
            result.hash(&mut hasher);
        }
        if self.finished.len() == REMEMBERED_STEPS {
            self.finished.remove(0);
        }
        self.finished.push(Fingerprint { calls, results: hasher.finish(), had_effects });
    }
}

fn hash_of_calls(reply: &Response) -> u64 {
    let mut hasher = DefaultHasher::new();
    for call in reply.calls() {
        call.name.hash(&mut hasher);
        // Spacing and key order do not make a call a different one.
        match parse_json(&call.arguments) {
            Ok(value) => value.hash(&mut hasher),
            Err(_) => call.arguments.hash(&mut hasher),
        }
    }
    hasher.finish()
}

fn hash_of_result(result: &CallResult) -> u64 {
    let mut hasher = DefaultHasher::new();
    match &result.result {
        Ok(output) => {
            output.value().hash(&mut hasher);
            for id in output.attachments().iter().filter_map(Block::blob).map(Blob::id) {
                id.hash(&mut hasher);
            }
        }
        Err(_) => result.text().hash(&mut hasher),
    }
    hasher.finish()
}
