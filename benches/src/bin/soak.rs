//! One turn of 10,000 steps on SQLite, with compaction and faults. It prints the time of a step and
//! the memory in use after each thousand.

use std::{
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use autoclaw_core::{
    Agent, Code, Error, Model, Result, Update, async_trait, json,
    message::Response,
    policy::{Budget, Retry},
    provider::{Provider, Request, Sink},
    session::{Event, SqliteStore},
    skill::{Definition, DynSkill},
};
use autoclaw_testkit::Scripted;

const STEPS: u64 = 10_000;

/// A scripted model that keeps nothing, and fails in one way or another at every tenth request.
struct Unreliable {
    random: Mutex<fastrand::Rng>,
    steps: AtomicU64,
}

#[async_trait]
impl Provider for Unreliable {
    async fn complete(&self, request: &Request, _sink: &mut Sink<'_>) -> Result<Response> {
        let dice = self.random.lock().map_err(|why| Error::failed(why.to_string()))?.u8(..100);
        let transient = |code| Err(Error::new(code, "injected").with_retryable(true));
        match dice {
            0 => return transient(Code::Overloaded),
            1 => return transient(Code::BadResponse),
            2..20 if request.aside => return Ok(Scripted::text_reply("")),
            _ if request.aside => {
                return Ok(Scripted::text_reply("The pages so far were read. ".repeat(60)));
            }
            _ => {}
        }
        let step = self.steps.fetch_add(1, Relaxed) + 1;
        Ok(match dice {
            _ if step == STEPS => Scripted::text_reply("Done."),
            2 | 3 => Scripted::calls_reply([("raed", json!({"page": step}))]),
            4 | 5 => Scripted::calls_reply([("read", format!("{{\"page\": \"{step}x"))]),
            6 | 7 => Scripted::calls_reply([("read", json!({"page": step, "panic": true}))]),
            8 | 9 => Scripted::calls_reply([("read", json!({"page": step, "words": 50_000}))]),
            _ => Scripted::calls_reply([("read", json!({"page": step}))]),
        })
    }
}

fn resident_megabytes() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    Some(status.split("VmRSS:").nth(1)?.split_whitespace().next()?.parse::<f64>().ok()? / 1024.0)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    std::panic::set_hook(Box::new(|_| {}));
    let schema = json!({
        "type": "object",
        "properties": {"page": {"type": "integer"}},
        "required": ["page"],
    });
    let read = DynSkill::new(
        Definition::new("read", "Read a page."),
        schema,
        |arguments, cx| async move {
            assert!(arguments["panic"].is_null());
            cx.state().update("pages", |pages: &mut u64| *pages += 1)?;
            Ok("word ".repeat(arguments["words"].as_u64().unwrap_or(400) as usize))
        },
    )?;
    let folder = tempfile::TempDir::new()?;
    let random = fastrand::Rng::with_seed(1).into();
    let model = Model::custom("scripted/unreliable", Unreliable { random, steps: 0.into() })
        .context_window(32_000);
    let store = SqliteStore::open(folder.path().join("soak.db")).await?;
    // Waiting before each retry would be most of the time, and would hide any growth.
    let agent = Agent::builder(model).retry(Retry::default().first_wait(Duration::ZERO));
    let agent = agent.skills(read).budget(Budget::unlimited()).store(store).build()?;

    println!("| Steps | ms a step | Resident MB | Compactions | Faults |\n|---|---|---|---|---|");
    let mut updates = agent.session().send("Read on.").stream();
    let mut since = Instant::now();
    let mut steps = 0;
    let mut compactions = 0;
    let mut faults = 0;
    while let Some(update) = updates.next().await {
        let Update::Logged(record) = update? else { continue };
        match &record.event {
            Event::Compacted(_) => compactions += 1,
            Event::RequestFailed { .. } => faults += 1,
            Event::Result(call) => faults += u32::from(call.result.is_err()),
            Event::Reply(_) => {
                steps += 1;
                if steps % 1000 == 0 {
                    let millis = since.elapsed().as_secs_f64();
                    let memory = resident_megabytes().unwrap_or(f64::NAN);
                    println!("| {steps} | {millis:.2} | {memory:.1} | {compactions} | {faults} |");
                    since = Instant::now();
                }
            }
            _ => {}
        }
    }
    Ok(())
}
