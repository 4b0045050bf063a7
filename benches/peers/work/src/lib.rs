//! The work that every contender does, and how it is measured.

use std::{env, fs};

use futures_util::future::join_all;
use rustix::time::{ClockId, clock_gettime};

pub const PROMPT: &str = "Read every page.";

/// What the driver has put in the environment under `name`.
pub fn setting(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run this through the driver"))
}

pub fn number(name: &str) -> usize {
    setting(name).parse().expect("a number")
}

/// A result of 2 KB.
pub fn page(number: usize) -> String {
    format!("Page {number:04}. {}", "The quick brown fox jumps over a lazy dog. ".repeat(47))
}

/// Runs `session`, which returns how many pieces of text it was streamed, and prints the CPU seconds
/// of all of this process's threads and its peak memory in bytes.
///
/// `session` is told whether it is the short one that first opens a connection, and is not measured.
pub async fn measure(session: impl AsyncFn(bool) -> usize) {
    let cpu = || {
        let time = clock_gettime(ClockId::ProcessCPUTime);
        time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
    };
    session(true).await;
    let started = cpu();
    let deltas = number("DELTAS");
    for _ in 0..number("ROUNDS") {
        let seen = join_all((0..number("AT_ONCE")).map(|_| session(false))).await;
        assert!(seen.iter().all(|seen| *seen == deltas), "expected {deltas} deltas: {seen:?}");
    }
    let seconds = cpu() - started;
    let status = fs::read_to_string("/proc/self/status").expect("Linux");
    let peak = status.split("VmHWM:").nth(1).and_then(|rest| rest.split_whitespace().next());
    println!("{seconds} {}", peak.and_then(|kib| kib.parse::<u64>().ok()).expect("VmHWM") * 1024);
}

/// The prompt of a session. The server gives a warm-up two steps.
pub fn prompt(is_warm_up: bool) -> &'static str {
    if is_warm_up { "Warm up." } else { PROMPT }
}
