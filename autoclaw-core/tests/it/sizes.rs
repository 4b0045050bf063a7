//! How much a store takes. `docs/performance.md` has the same at full size.

use autoclaw_core::{json, policy::Budget, prelude::*, skill::Definition};
use autoclaw_testkit::Scripted;

use crate::{databases::Database, fixtures::*};

async fn bytes_after(work: impl AsyncFnOnce(autoclaw_core::agent::AgentBuilder)) -> u64 {
    let database = Database::sqlite();
    let model = Scripted::new().otherwise(|_| Ok(Scripted::text_reply("Hello.")));
    work(Agent::builder(model).shared_store(database.open().await)).await;
    database.execute("PRAGMA wal_checkpoint(TRUNCATE)").await;
    database.file().unwrap().metadata().unwrap().len()
}

#[tokio::test]
async fn sessions_share_their_prompt() {
    let bytes = bytes_after(async |agent| {
        let described = |n| Definition::new(format!("skill_{n}"), prose(n, 100));
        let skills = (0..284).map(|n| skill(described(n), |_, _| async { Ok(()) }));
        let agent = agent.skills(Skills::from_iter(skills)).build().unwrap();
        for _ in 0..50 {
            agent.session().send("Hi.").await.unwrap();
        }
    });
    assert!(bytes.await < 300_000 + 50 * 3000);
}

#[tokio::test]
async fn appending_to_a_list_in_state_stores_each_item_once() {
    let bytes = bytes_after(async |agent| {
        let add = skill(reads("add"), |_, cx| async move {
            cx.state().update("notes", |notes: &mut Vec<String>| notes.push("x".repeat(200)))
        });
        let model = (0..200).fold(Scripted::new(), |model, n| model.call("add", json!({"n": n})));
        let agent = agent.model(model.say("Done.")).skills(add).budget(Budget::unlimited());
        agent.build().unwrap().session().send("Go.").await.unwrap();
    });
    assert!(bytes.await < 200 * 3000);
}
