//! Steering and cancelling from another handle, and from another worker.

use std::{sync::Arc, time::Duration};

use autoclaw_core::{
    message::Input,
    prelude::*,
    session::{Event, MemoryStore, Store},
};
use autoclaw_testkit::Scripted;
use tokio_util::sync::CancellationToken;

use crate::{databases::Database, fixtures::*};

/// Two workers' ways to each kind of store.
async fn pairs(databases: &[Database]) -> Vec<[Arc<dyn Store>; 2]> {
    let memory = MemoryStore::new();
    let mut pairs: Vec<[Arc<dyn Store>; 2]> = vec![[Arc::new(memory.clone()), Arc::new(memory)]];
    for database in databases {
        pairs.push([database.open().await, database.open().await]);
    }
    pairs
}

/// An agent whose turn makes one call, which counts its start and ends when `go` fires.
fn waiting(store: Arc<dyn Store>, started: &Runs, go: &CancellationToken) -> Agent {
    let started = started.clone();
    let go = go.clone();
    let wait = skill(reads("wait"), move |_, _| {
        started.add();
        let go = go.clone();
        async move {
            go.cancelled().await;
            Ok(())
        }
    });
    let model = Scripted::new().call("wait", "{}").otherwise(|_| Ok(Scripted::text_reply("Done.")));
    Agent::builder(model).skills(wait).shared_store(store).build().unwrap()
}

async fn times_said(session: &Session, text: &str) -> usize {
    events(session).await.iter().filter(|event| **event == Event::User(text.into())).count()
}

#[tokio::test]
async fn any_handle_in_the_process_reaches_the_turn_and_no_other_tenant_or_store_does() {
    let started = Runs::default();
    let never = CancellationToken::new();
    let agent = waiting(Arc::new(MemoryStore::new()), &started, &never);
    let turn = tokio::spawn(agent.open("s").send("Go.").into_future());
    started.reach(1).await;
    assert!(!agent.for_tenant("other").unwrap().open("s").cancel());
    assert!(!waiting(Arc::new(MemoryStore::new()), &started, &never).open("s").cancel());
    assert!(agent.open("s").steer("Left."));
    assert!(agent.to_builder().build().unwrap().open("s").cancel());
    assert_eq!(turn.await.unwrap().unwrap_err().code(), Code::Cancelled);
    assert_eq!(times_said(&agent.open("s"), "Left.").await, 1);
    assert!(!agent.open("s").cancel());
}

#[tokio::test]
async fn another_worker_steers_and_cancels_through_the_store() {
    let databases = Database::each().await;
    for stores in pairs(&databases).await {
        let started = Runs::default();
        let [here, there] = stores.map(|store| waiting(store, &started, &CancellationToken::new()));
        let remote = there.open("s");
        assert!(!remote.cancel_anywhere().await.unwrap(), "nothing is running yet");
        let turn = tokio::spawn(here.open("s").send("Go.").into_future());
        started.reach(1).await;
        assert!(remote.steer_anywhere("Left.").await.unwrap());
        assert!(remote.cancel_anywhere().await.unwrap());
        assert_eq!(turn.await.unwrap().unwrap_err().code(), Code::Cancelled);
        assert_eq!(times_said(&remote, "Left.").await, 1);
        assert!(!remote.steer_anywhere("Right.").await.unwrap());
        assert!(there.tenant_state().keys().await.unwrap().is_empty());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn steering_that_races_with_the_end_of_a_turn_is_logged_exactly_if_it_says_so() {
    let databases = Database::each().await;
    for stores in pairs(&databases).await {
        let race = async |number: u64| {
            let started = Runs::default();
            let go = CancellationToken::new();
            let [here, there] = stores.clone().map(|store| waiting(store, &started, &go));
            let remote = there.open(number.to_string());
            let turn = tokio::spawn(here.open(remote.id()).send("Go.").into_future());
            started.reach(1).await;
            let end = async {
                tokio::time::sleep(Duration::from_millis(number * 15)).await;
                go.cancel();
            };
            let (is_taken, ()) = tokio::join!(remote.steer_anywhere("Left."), end);
            turn.await.unwrap().unwrap();
            assert_eq!(times_said(&remote, "Left.").await, usize::from(is_taken.unwrap()));
        };
        futures_util::future::join_all((0..30).map(race)).await;
    }
}

#[tokio::test]
async fn steering_that_a_dropped_turn_has_taken_is_in_the_log_for_any_handle() {
    let databases = Database::each().await;
    for stores in pairs(&databases).await {
        let started = Runs::default();
        let go = CancellationToken::new();
        let [here, there] = stores.map(|store| waiting(store, &started, &go));
        let turn = tokio::spawn(here.open("s").send("Go.").into_future());
        started.reach(1).await;
        assert!(here.open("s").steer("Left."));
        assert!(there.open("s").steer_anywhere("Right.").await.unwrap());
        turn.abort();
        turn.await.unwrap_err();

        go.cancel();
        here.open("s").resume().await.unwrap();
        for text in ["Left.", "Right."] {
            assert_eq!(times_said(&there.open("s"), text).await, 1);
        }
    }
}

#[tokio::test]
async fn steering_is_logged_once_wherever_its_stream_is_dropped() {
    let databases = Database::each().await;
    for [store, _] in pairs(&databases).await {
        let model = Scripted::new().otherwise(|_| Ok(Scripted::text_reply("Done.")));
        let agent = Agent::builder(model).shared_store(store).build().unwrap();
        for updates_read in 0..8 {
            let session = agent.session();
            let mut updates = session.send("Go.").stream();
            let mut is_taken = false;
            for _ in 0..=updates_read {
                updates.next().await;
                is_taken = is_taken || session.steer("Left.");
            }
            drop(updates);
            session.send("Again.").await.unwrap();
            assert_eq!(times_said(&session, "Left.").await, usize::from(is_taken));
        }
    }
}

#[tokio::test]
async fn a_stream_that_nobody_reads_is_reached_from_another_worker() {
    let [here, there] = pairs(&[]).await.remove(0);
    let started = Runs::default();
    let never = CancellationToken::new();
    let mut updates = waiting(here, &started, &never).open("s").send("Go.").stream();
    while !matches!(updates.next().await, Some(Ok(Update::Call { .. }))) {}
    assert!(waiting(there, &started, &never).open("s").cancel_anywhere().await.unwrap());
}

#[tokio::test]
async fn each_of_several_turns_is_reached_whichever_have_ended() {
    let [here, there] = pairs(&[]).await.remove(0);
    let started = Runs::default();
    let never = CancellationToken::new();
    let mut turns = Vec::new();
    for (earlier, id) in ["a", "b", "c"].into_iter().enumerate() {
        let turn = waiting(here.clone(), &started, &never).open(id).send("Go.");
        turns.push(tokio::spawn(turn.into_future()));
        started.reach(earlier + 1).await;
    }
    // The oldest turn is the one that looks for mail.
    for id in ["b", "a", "c"] {
        let remote = waiting(there.clone(), &started, &never).open(id);
        assert!(remote.cancel_anywhere().await.unwrap(), "{id}");
    }
    for turn in turns {
        assert_eq!(turn.await.unwrap().unwrap_err().code(), Code::Cancelled);
    }
}

#[test]
fn a_runtime_that_nobody_drives_holds_up_no_other_runtimes_mail() {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let idle = runtime();
    let [here, there] = idle.block_on(pairs(&[])).remove(0);
    let started = Runs::default();
    let never = CancellationToken::new();
    idle.spawn(waiting(here.clone(), &started, &never).open("idle").send("Go.").into_future());
    idle.block_on(started.reach(1));
    runtime().block_on(async {
        tokio::spawn(waiting(here, &started, &never).open("s").send("Go.").into_future());
        started.reach(2).await;
        assert!(waiting(there, &started, &never).open("s").cancel_anywhere().await.unwrap());
    });
}

#[tokio::test]
async fn steering_with_an_attachment_from_another_store_keeps_its_words() {
    let elsewhere = Agent::builder(Scripted::new().say("Seen.")).build().unwrap().session();
    elsewhere.send(Input::new("Look.").document(pdf("lease.pdf", 1, 0))).await.unwrap();
    let logged = events(&elsewhere).await.into_iter().find_map(|event| match event {
        Event::User(input) => Some(input),
        _ => None,
    });

    let started = Runs::default();
    let go = CancellationToken::new();
    let session = waiting(Arc::new(MemoryStore::new()), &started, &go).session();
    let turn = tokio::spawn(session.send("Go.").into_future());
    started.reach(1).await;
    assert!(session.steer(logged.unwrap()) && session.steer("Left."));
    go.cancel();
    turn.await.unwrap().unwrap();
    let noted = "Look.\n[Error: an attachment of this message was not found.]";
    assert_eq!([times_said(&session, noted).await, times_said(&session, "Left.").await], [1, 1]);
}
