//! What an append costs in a short log and in a long one, and how long a session takes to resume.
//!
//! It measures SQLite, and PostgreSQL too if `AUTOCLAW_TEST_POSTGRES` has a URL.

use std::{sync::Arc, time::Instant};

use autoclaw_benches::median;
use autoclaw_core::{
    Agent, Result, json,
    message::Input,
    policy::Budget,
    session::{Event, Record, SessionId, SessionKey, Store},
    skill::{Definition, DynSkill},
};
use autoclaw_testkit::Scripted;

async fn append(store: &dyn Store, len: u64) -> Result<()> {
    let lease = store.lease(&SessionKey::new("bench", SessionId::random())).await?;
    let event = Event::User(Input::new("word ".repeat(200)));
    let record = |seq| Arc::new(Record::new(seq, event.clone()));
    for batch in (0..len).map(record).collect::<Vec<_>>().chunks(1000) {
        lease.append(batch, &[]).await?;
    }
    let mut times = Vec::new();
    for seq in len..len + 200 {
        let started = Instant::now();
        lease.append(&[record(seq)], &[]).await?;
        times.push(started.elapsed());
    }
    println!("  an append of 1 KB after {len} events: {:.0?}", median(times));
    lease.delete().await
}

/// From nothing in memory to the end of a new turn.
async fn resume(store: Arc<dyn Store>) -> Result<()> {
    let page = |_, _| async { Ok("word ".repeat(400)) };
    let read = DynSkill::new(Definition::new("read", "Read a page.").read_only(), json!({}), page)?;
    let model =
        (0..5000).fold(Scripted::new(), |model, page| model.call("read", json!({"page": page})));
    let text = |_: &_| Ok(Scripted::text_reply("That is all."));
    let model = model.otherwise(text).asides(text).model().context_window(128_000);
    let agent = Agent::builder(model).skills(read).budget(Budget::unlimited());
    let session = agent.shared_store(store).build()?.session();
    session.send("Read.").await?;
    let events = session.view().await?.len();
    let mut times = Vec::new();
    for _ in 0..9 {
        let started = Instant::now();
        session.agent().open(session.id()).send("Go on.").await?;
        times.push(started.elapsed());
    }
    println!("  resuming after {events} events: {:.1?}", median(times));
    session.delete().await
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let folder = tempfile::TempDir::new()?;
    for (name, store) in autoclaw_benches::stores(folder.path()).await? {
        println!("{name}");
        append(&*store, 100).await?;
        append(&*store, 100_000).await?;
        resume(store).await?;
    }
    Ok(())
}
