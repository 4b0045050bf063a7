//! What a golden test takes from its surroundings, and what it holds still.

use std::{
    env,
    time::{Duration, SystemTime},
};

/// The code of the error with which a golden test fails.
pub(super) const MISMATCH: &str = "ERROR_GOLDEN_MISMATCH";

/// What a golden test does with its file.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    Check,
    Update,
    Record,
}

fn is_set(variable: &str) -> bool {
    env::var(variable)
        .is_ok_and(|value| !["", "0", "false"].contains(&value.to_lowercase().as_str()))
}

pub(super) fn mode() -> Mode {
    match (is_set("CI"), is_set("AUTOCLAW_RECORD"), is_set("AUTOCLAW_UPDATE")) {
        (false, true, _) => Mode::Record,
        (false, false, true) => Mode::Update,
        _ => Mode::Check,
    }
}

/// The command that runs the present test again with `variable` set.
pub(super) fn rerun(variable: &str) -> String {
    // The test harness names each thread after its test.
    match std::thread::current().name().filter(|name| *name != "main" && !name.contains('-')) {
        Some(test) => format!("{variable}=1 cargo test {test}"),
        None => format!("run it again with {variable}=1"),
    }
}

/// The time of day in every golden test: noon UTC on 1 January 2025.
pub(super) fn still_clock() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_735_732_800)
}
