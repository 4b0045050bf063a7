//! Builds the stock middleware a second time, as a crate apart from the SDK. So it can use nothing
//! that a user's middleware cannot.

#![allow(dead_code, unused_imports, unreachable_pub, reason = "the SDK's builder is not here")]
#![allow(clippy::unwrap_used, reason = "it is a test")]

#[path = "../src/compaction/mod.rs"]
mod compaction;
#[path = "../src/policy/mod.rs"]
mod policy;

// The only things that `crate::` can name in those modules.
use autoclaw_core::{Agent, Outcome, json, session::Event};
use autoclaw_core::{
    backoff, error, hook, human, message, provider, search, session, skill, state,
};
use autoclaw_testkit::Scripted;

#[tokio::test]
async fn the_copies_do_their_work_as_a_users_middleware() {
    let words = "the tide comes in ".repeat(2000);
    let read = skill::Definition::new("read", "Read the almanac.").read_only();
    let read = skill::DynSkill::new(read, json!({"type": "object"}), move |_, _| {
        std::future::ready(Ok(words.clone()))
    });
    let model = Scripted::new().call("read", "{}").call("recall", r#"{"handle": 3}"#).say("Done.");
    let compaction = compaction::Compaction::default();
    let agent = Agent::builder(model.model().context_window(4000))
        .compaction(None)
        .skills(read.unwrap())
        .skills(compaction.skills())
        .middleware(policy::Budget::default().steps(2))
        .middleware(compaction);
    let session = agent.build().unwrap().session();

    assert_eq!(session.send("Read it.").await.unwrap().outcome, Outcome::OutOfBudget);
    let records = session.records().await.unwrap();
    let mut events = records.iter().map(|record| &record.event);
    assert!(events.any(|event| matches!(event, Event::Compacted(_))));
    assert!(events.any(
        |event| matches!(event, Event::Result(recalled) if recalled.text().starts_with("the tide"))
    ));
}
