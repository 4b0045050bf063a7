//! How long a chat waits for its memory, for a page of its past, and for its stream to be encoded.
//!
//! It takes the folder of the public data, whose questions make its text. It measures
//! SQLite, and PostgreSQL too if `AUTOCLAW_TEST_POSTGRES` has a URL.

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use autoclaw_benches::{
    data::{self, Question},
    median,
};
use autoclaw_core::{
    Agent, Error, Result, Update, json,
    memory::Memory,
    message::{Message, Part, ToolCall, ToolResult},
    session::{SessionId, Store},
    web::{ag_ui, ai_sdk},
};
use autoclaw_testkit::Scripted;

const TRIES: usize = 200;

fn report(what: &str, times: Vec<Duration>) {
    let slowest = times.iter().max().copied().unwrap_or_default();
    println!("  {what}: median {:.2?}, slowest {slowest:.2?}", median(times));
}

fn agent(store: &Arc<dyn Store>) -> Result<Agent> {
    let agent = Agent::builder(Scripted::new()).shared_store(store.clone()).build()?;
    agent.for_tenant(SessionId::random().as_str())
}

/// Each note is a run of 12 words from one of `texts`, and each query a whole text.
async fn search(agent: &Agent, texts: &[String], count: usize) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut note = |number: usize| {
        let words: Vec<_> = texts[random.usize(..texts.len())].split_whitespace().collect();
        let start = random.usize(..=words.len().saturating_sub(12));
        let run = words[start..words.len().min(start + 12)].join(" ");
        format!("{number} {}", autoclaw_core::message::text::head(&run, 500))
    };
    let notes = Memory::per_tenant().notes(agent, "");
    notes.extend((0..count).map(&mut note)).await?;

    let mut times = Vec::new();
    for query in texts.iter().step_by(texts.len() / TRIES) {
        let started = Instant::now();
        notes.search(query, 5).await?;
        times.push(started.elapsed());
    }
    println!("  the first search of {count} notes in a process: {:.2?}", times.remove(0));
    report("later searches", times);
    notes.clear().await
}

/// Each turn has six events: a message, a call with its result, and an answer.
async fn page(agent: &Agent, texts: &[String], events: usize) -> Result<()> {
    let turn = |text: &String| {
        let call = ToolCall::new("look_up", json!({"text": text}).to_string());
        let result = ToolResult::new(&call, text.repeat(4));
        let calling = Message::Assistant(vec![Part::Call(call)]);
        [Message::user(text), calling, Message::Results(vec![result]), Message::assistant(text)]
    };
    let session = agent.session();
    session.start_from(texts.iter().cycle().take(events.div_ceil(6)).flat_map(turn)).await?;

    let mut times = Vec::new();
    let mut before = None;
    for _ in 0..TRIES {
        let started = Instant::now();
        let page = agent.open(session.id()).conversation().before(before).last(20).await?;
        std::hint::black_box(json!(ai_sdk::messages(&page)).to_string());
        times.push(started.elapsed());
        before = page.earlier;
    }
    report(&format!("a page of 20 turns of {events} events"), times);
    session.delete().await
}

fn encode(name: &str, mut encoder: impl FnMut(&Result<Update>) -> Vec<autoclaw_core::Value>) {
    const DELTAS: u32 = 200_000;
    let delta = Ok(Update::Text(" word".into()));
    let started = Instant::now();
    for _ in 0..DELTAS {
        for event in encoder(&delta) {
            std::hint::black_box(event.to_string());
        }
    }
    println!("a delta of text for {name}: {:.2?}", started.elapsed() / DELTAS);
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let data = std::env::args().nth(1).map(PathBuf::from);
    let data = data.ok_or_else(|| Error::failed("give the folder of the data"))?;
    let mut texts = Vec::new();
    for set in ["bfcl.queries", "metatool.queries"] {
        texts.extend(data::rows::<Question>(&data, set)?.into_iter().map(|it| it.query));
    }

    let folder = tempfile::TempDir::new()?;
    for (name, store) in autoclaw_benches::stores(folder.path()).await? {
        println!("{name}");
        for size in [1000, 100_000] {
            search(&agent(&store)?, &texts, size).await?;
            page(&agent(&store)?, &texts, size).await?;
        }
    }
    let mut encoder = ai_sdk::Encoder::default();
    encode("the AI SDK", |update| encoder.encode(update));
    let mut encoder = ag_ui::Encoder::new("thread", "run", Vec::new());
    encode("AG-UI", |update| encoder.encode(update));
    Ok(())
}
