use std::sync::Arc;

use autoclaw_core::{
    agent::AgentBuilder,
    builtin::Jobs,
    human::{Later, Verdict},
    json,
    prelude::*,
    session::MemoryStore,
};
use autoclaw_testkit::Scripted;
use tokio::sync::{Notify, mpsc};

use crate::fixtures::*;

/// An agent whose `brew` starts a job that ends at the signal, and the replies of the turns that
/// jobs start.
fn brewing(model: &Scripted) -> (AgentBuilder, Arc<Notify>, mpsc::UnboundedReceiver<Reply>) {
    let (replies, woken) = mpsc::unbounded_channel();
    let signal = Arc::new(Notify::new());
    let jobs = Jobs::new().on_wake(move |_, turn| {
        let replies = replies.clone();
        async move { replies.send(turn.await?).map_err(Error::failed) }
    });
    let starter = jobs.clone();
    let ready = signal.clone();
    let brew = skill(writes("brew"), move |_, cx| {
        let ready = ready.clone();
        std::future::ready(starter.start(&cx, "tea", |log| {
            log.write("steeping with hunter2!");
            async move {
                ready.notified().await;
                Ok("It is ready.".into())
            }
        }))
    });
    (Agent::builder(model).skills(brew).secret("KEY", "hunter2!").extend(jobs), signal, woken)
}

#[tokio::test]
async fn completion_wakes_the_agent_and_only_its_own_session_sees_the_job() {
    let looks = [("job_list", "{}"), ("job_output", r#"{"job":3}"#)];
    let model = Scripted::new().call("brew", "{}").calls(looks).say("Brewing.");
    let model =
        model.calls(looks).call("job_kill", json!({"job": 3})).say("None here.").say("Tea!");
    let (agent, signal, mut woken) = brewing(&model);
    let (own, other) = agent.build().map(|agent| (agent.session(), agent.session())).unwrap();
    own.send("Brew.").await.unwrap();
    let seen = results(&own).await;
    assert_eq!(seen[1].text(), r#"[{"job":3,"status":"running","title":"tea"}]"#);
    assert!(seen[2].text().contains("steeping with [secret KEY]"));
    other.send("Any jobs?").await.unwrap();
    assert_eq!(results(&other).await[0].text(), "[]");
    assert_eq!(codes(&other).await[1..], ["ERROR_NOT_FOUND"; 2]);

    signal.notify_one();
    assert_eq!(woken.recv().await.unwrap().text, "Tea!");
    let told = text_of(model.requests().last().unwrap());
    assert!(
        told.contains(r#""result":"It is ready.","status":"finished""#)
            && !told.contains("hunter2"),
        "{told}"
    );
}

#[tokio::test]
async fn a_job_that_ends_while_a_person_is_asked_does_not_take_the_turn_away() {
    let model =
        Scripted::new().calls([("brew", "{}"), ("pay", "{}")]).say("Paid, and the tea is ready.");
    let (agent, signal, mut woken) = brewing(&model);
    let pay = skill(writes("pay").approval(), |_, _| async { Ok(()) });
    let session = agent.skills(pay).human(Later).build().unwrap().session();
    let call = session.send("Go.").await.unwrap().waiting[0].handle;
    signal.notify_one();
    tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    session.decide(call, Verdict::Allow).await.unwrap();
    assert!(text_of(&model.requests()[1]).contains("It is ready."));
    drop(session);
    assert!(woken.recv().await.is_none());
}

#[tokio::test]
async fn after_a_restart_a_job_is_reported_as_lost_once() {
    let model = Scripted::new().call("brew", "{}").say("Brewing.").say("Oh.").say("Yes.");
    let store = MemoryStore::new();
    for prompt in ["Brew.", "Is it ready?", "Really?"] {
        brewing(&model)
            .0
            .store(store.clone())
            .build()
            .unwrap()
            .open("s")
            .send(prompt)
            .await
            .unwrap();
    }
    assert_eq!(text_of(&model.requests()[3]).matches(r#""status":"lost""#).count(), 1);
}

#[cfg(feature = "local")]
#[tokio::test]
async fn a_script_runs_as_a_job_and_can_be_read_and_killed() {
    let Some(_) = autoclaw_testkit::service("AUTOCLAW_TEST_SANDBOXES") else { return };
    let (_outer, workspace) = crate::workspace::workspace();
    let start = |code| json!({"title": "t", "language": "bash", "code": code});
    let model = Scripted::new()
        .calls([
            ("job_start", start("echo up; touch up; sleep 90")),
            ("job_start", start("until [ -e up ]; do sleep 0.1; done; exit 7")),
        ])
        .calls([
            ("job_output", r#"{"job":4,"wait_seconds":60}"#),
            ("job_kill", r#"{"job":3}"#),
            ("job_output", r#"{"job":3}"#),
        ])
        .say("Done.");
    let jobs = Jobs::new().code(autoclaw_core::builtin::CodeRunner::new(&workspace));
    let session = Agent::builder(&model).extend(jobs).build().unwrap().session();
    session.send("Go.").await.unwrap();
    assert_eq!(
        results(&session).await[4].text(),
        r#"{"next_offset":3,"offset":0,"output":"up\n","status":"killed"}"#
    );
    assert!(text_of(&model.requests()[2]).contains("exited with status 7"));
}

#[tokio::test(start_paused = true)]
async fn a_model_that_starts_a_job_in_every_turn_is_not_woken_for_ever() {
    let model = Scripted::new().otherwise(|request| {
        let has_called = matches!(
            request.history.last().unwrap().message(),
            autoclaw_core::message::Message::Results(_)
        );
        Ok(if has_called {
            Scripted::text_reply("Brewing.")
        } else {
            Scripted::calls_reply([("brew", "{}")])
        })
    });
    let (agent, signal, mut woken) = brewing(&model);
    agent.build().unwrap().session().send("Brew.").await.unwrap();
    let mut turns = 0;
    while {
        signal.notify_one();
        woken.recv().await.is_some()
    } {
        turns += 1;
    }
    assert_eq!(turns, 10);
}
