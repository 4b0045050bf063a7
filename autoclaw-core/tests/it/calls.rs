use std::{sync::Arc, time::Duration};

use autoclaw_core::{json, prelude::*, state::ExposeSecret};
use autoclaw_testkit::Scripted;
use parking_lot::Mutex;
use tokio::sync::Barrier;

use crate::fixtures::*;

const SOON: Duration = Duration::from_millis(30);

#[tokio::test]
async fn a_deadline_holds_even_when_the_skill_blocks_the_only_thread() {
    let (release, blocked) = std::sync::mpsc::channel::<()>();
    let blocked = Arc::new(Mutex::new(blocked));
    let stuck = skill(reads("stuck").timeout(SOON), move |_, _| {
        let blocked = blocked.clone();
        async move { Ok(blocked.lock().recv().is_ok()) }
    });
    assert_eq!(one_call(stuck, "stuck", "{}").await.unwrap_err().code(), Code::SkillTimeout);
    drop(release);
}

#[tokio::test]
async fn a_timed_out_side_effect_has_an_unknown_outcome() {
    let runs = Runs::default();
    let error =
        one_call(hanging(writes("pay").timeout(SOON), &runs), "pay", "{}").await.unwrap_err();
    assert_eq!(
        (error.code(), error.is_retryable(), runs.count()),
        (&Code::OutcomeUnknown, false, 1)
    );
    let error = one_call(hanging(writes("put").idempotent().timeout(SOON), &runs), "put", "{}")
        .await
        .unwrap_err();
    assert_eq!(error.code(), Code::SkillTimeout);
}

#[tokio::test]
async fn a_blocking_loop_hears_of_its_deadline() {
    let stopped = Runs::default();
    let seen = stopped.clone();
    let spin = skill(reads("spin").timeout(SOON), move |_, cx| {
        let seen = seen.clone();
        async move {
            while !cx.cancellation().is_cancelled() {
                std::thread::yield_now();
            }
            Ok(seen.add())
        }
    });
    assert_eq!(one_call(spin, "spin", "{}").await.unwrap_err().code(), Code::SkillTimeout);
    stopped.reach(1).await;
}

#[tokio::test(start_paused = true)]
async fn skills_work_under_a_paused_clock() {
    let slow = skill(reads("slow"), |_, _| async {
        std::thread::sleep(Duration::from_millis(20));
        tokio::time::sleep(Duration::from_secs(59)).await;
        Ok("woke")
    });
    assert_eq!(one_call(slow, "slow", "{}").await.unwrap().to_text(), "woke");
}

#[tokio::test]
async fn read_only_calls_overlap_and_the_others_keep_their_order() {
    let barrier = Arc::new(Barrier::new(3));
    let order = Arc::new(Mutex::new(Vec::new()));
    let note = |label: &'static str, barrier: Option<Arc<Barrier>>| {
        let order = order.clone();
        move |arguments: autoclaw_core::Value, _| {
            let order = order.clone();
            let barrier = barrier.clone();
            async move {
                order.lock().push(label);
                match barrier {
                    Some(barrier) => _ = barrier.wait().await,
                    None => tokio::time::sleep(Duration::from_millis(2)).await,
                }
                order.lock().push(label);
                Ok(arguments["n"].clone())
            }
        }
    };
    let names = ["write", "read", "read", "read", "write", "write"];
    let model =
        Scripted::new().calls(names.into_iter().zip((0..).map(|n| json!({"n": n})))).say("ok");
    let agent = Agent::builder(model).skills(skill(reads("read"), note("r", Some(barrier))));
    let session = agent.skills(skill(writes("write"), note("w", None))).build().unwrap().session();
    session.send("go").await.unwrap();

    assert_eq!(order.lock().concat(), "wwrrrrrrwwww");
    let outputs: Vec<_> = results(&session).await.iter().map(|result| result.text()).collect();
    assert_eq!(outputs, ["0", "1", "2", "3", "4", "5"]);
}

#[tokio::test]
async fn state_commits_with_a_result_and_never_without() {
    let put = skill(writes("put"), |arguments, cx| async move {
        cx.state().set("value", &arguments["value"])?;
        assert!(arguments["panic"].is_null(), "asked to");
        if arguments["fail"] == true {
            Err(Error::failed("asked to"))
        } else {
            cx.state().get::<u8>("value")
        }
    });
    let calls = [
        json!({"value": 1}),
        json!({"value": 2, "fail": true}),
        json!({"value": 3, "panic": true}),
    ];
    let model = Scripted::new().calls(calls.map(|arguments| ("put", arguments))).say("ok");
    let session = Agent::builder(model).skills(put).build().unwrap().session();
    session.send("go").await.unwrap();

    assert_eq!(codes(&session).await, ["ok", "ERROR_SKILL_FAILED", "ERROR_SKILL_FAILED"]);
    assert_eq!(results(&session).await[0].state["value"], 1);
    let state = session.view().await.unwrap().state();
    assert_eq!(state.get::<u8>("value").unwrap(), Some(1));
    assert!(state.get::<String>("value").unwrap_err().message().contains("state `value`"));
}

#[tokio::test]
async fn concurrent_updates_lose_nothing() {
    let count =
        skill(reads("count"), |_, cx| async move { cx.state().update("n", |n: &mut u32| *n += 1) });
    let model = Scripted::new().calls([("count", "{}"); 200]).say("ok");
    let session = Agent::builder(model).skills(count).build().unwrap().session();
    session.write_state(|state| state.set("n", &1000)).await.unwrap();
    session.send("go").await.unwrap();
    assert_eq!(session.view().await.unwrap().state().get("n").unwrap(), Some(1200));
}

#[tokio::test]
async fn a_secret_reaches_only_its_skill_and_never_the_log() {
    let leak = |arguments: autoclaw_core::Value, cx: Context| async move {
        let token = cx.secret("TOKEN")?.expose_secret().to_owned();
        cx.state().set("copy", &token)?;
        assert!(arguments["panic"].is_null(), "with {token}");
        Ok(json!({&token: format!("Bearer {token}")}))
    };
    let model =
        Scripted::new().calls([("a", "{}"), ("a", r#"{"panic":1}"#), ("b", "{}")]).say("ok");
    let agent = Agent::builder(model).secret("TOKEN", "s3cr\"et-value");
    let agent = agent
        .skills(skill(reads("a").env("TOKEN"), leak))
        .skills(skill(reads("b"), leak))
        .build()
        .unwrap();
    let session = agent.session();
    session.send("go").await.unwrap();

    assert_eq!(codes(&session).await, ["ok", "ERROR_SKILL_FAILED", "ERROR_PERMISSION_DENIED"]);
    assert_eq!(results(&session).await[0].text(), r#"{"[secret TOKEN]":"Bearer [secret TOKEN]"}"#);
    assert!(!format!("{:#?} {agent:?}", session.records().await.unwrap()).contains("et-value"));
}

#[tokio::test]
async fn a_missing_requirement_stops_the_turn_before_any_request() {
    for definition in
        [reads("x").requires("no-such-program-here"), reads("x").env("AUTOCLAW_NO_SUCH_VARIABLE")]
    {
        let model = Scripted::new().say("ok");
        let agent = Agent::builder(&model)
            .skills(skill(definition, |_, _| async { Ok(()) }))
            .build()
            .unwrap();
        assert_eq!(agent.session().send("go").await.unwrap_err().code(), Code::MissingRequirement);
        assert!(model.requests().is_empty());
    }
    one_call(skill(reads("x").requires("sh").env("PATH"), |_, _| async { Ok(()) }), "x", "{}")
        .await
        .unwrap();
}

#[tokio::test]
async fn a_skill_knows_its_tenant_and_its_call() {
    let who = skill(reads("who"), |_, cx| async move {
        Ok(format!("{} {} {}", cx.tenant(), cx.session_id(), cx.handle()))
    });
    let agent =
        Agent::builder(Scripted::new().call("who", "{}").say("ok")).skills(who).build().unwrap();
    let session = agent.for_tenant("acme").unwrap().open("s1");
    session.send("go").await.unwrap();
    assert_eq!(results(&session).await[0].text(), "acme s1 #3");
    assert!(agent.open("s1").view().await.unwrap().is_empty());
}

#[tokio::test]
async fn a_call_that_built_on_a_stale_value_runs_again() {
    let count = skill(reads("count"), |_, cx| async move {
        let next = cx.state().get::<u32>("n")?.unwrap_or(0) + 1;
        cx.state().set("n", &next).map(|()| next)
    });
    let session = Agent::builder(Scripted::new().calls([("count", "{}"); 5]).say("ok"))
        .skills(count)
        .build()
        .unwrap()
        .session();
    session.send("go").await.unwrap();
    assert_eq!(
        results(&session).await.iter().map(|result| result.text()).collect::<String>(),
        "12345"
    );
}

#[tokio::test]
async fn an_update_that_panics_at_commit_is_a_coded_result() {
    let pop = skill(reads("pop"), |_, cx| async move {
        cx.state().update("queue", |queue: &mut Vec<u8>| _ = queue.remove(0))
    });
    let session = Agent::builder(Scripted::new().calls([("pop", "{}"); 2]).say("ok"))
        .skills(pop)
        .build()
        .unwrap()
        .session();
    session.write_state(|state| state.set("queue", &[1])).await.unwrap();
    session.send("go").await.unwrap();
    assert_eq!(codes(&session).await, ["ok", "ERROR_SKILL_FAILED"]);
}

#[tokio::test]
async fn secrets_are_scrubbed_from_numbers_and_state_keys_too() {
    let leak = skill(reads("leak"), |_, cx| async move {
        cx.state()
            .set("cache:48151623", &1)
            .map(|()| json!([48_151_623, "first-key-1 second-key-2"]))
    });
    let keyed = |key| Model::new("llamacpp/m").api_key(key);
    let agent = Agent::builder(Scripted::new().call("leak", "{}").say("ok"))
        .skills(leak)
        .secret("PIN", "48151623");
    let session = agent
        .fallback(keyed("first-key-1"))
        .fallback(keyed("second-key-2"))
        .build()
        .unwrap()
        .session();
    session.send("go").await.unwrap();
    let logged = json!(results(&session).await).to_string();
    assert!(!logged.contains("48151623") && !logged.contains("-key-"), "{logged}");
}

#[tokio::test]
async fn a_flood_of_progress_and_a_slow_reader_do_not_hold_up_a_deadline() {
    let chatty = skill(reads("chatty").timeout(SOON), |_, cx| async move {
        while !cx.cancellation().is_cancelled() {
            cx.progress("still here");
        }
        Ok(())
    });
    let session = Agent::builder(Scripted::new().call("chatty", "{}").say("ok"))
        .skills(chatty)
        .build()
        .unwrap()
        .session();
    let mut updates = session.send("go").stream();
    while updates.next().await.is_some() {
        tokio::time::sleep(Duration::from_micros(1)).await;
    }
    assert_eq!(codes(&session).await, ["ERROR_SKILL_TIMEOUT"]);
}

#[tokio::test]
async fn writing_one_key_does_not_copy_the_others() {
    let session = Agent::builder(Scripted::new().call("set", "{}").say("done"))
        .skills(skill(writes("set"), |_, cx| async move { cx.state().set("small", &1) }));
    let session = session.build().unwrap().session();
    let address = async || session.view().await.unwrap().values()["big"].as_str().unwrap().as_ptr();
    session.write_state(|state| state.set("big", &"x".repeat(10_000))).await.unwrap();
    let before = address().await;
    session.send("go").await.unwrap();
    assert_eq!(address().await, before);
}

#[tokio::test]
async fn a_reply_with_too_many_calls_runs_none() {
    let runs = Runs::default();
    let model = Scripted::new().calls([("save_note", r#"{"note":"a"}"#); 1025]);
    let session = notes_agent(model, &runs).build().unwrap().session();
    let error = session.send("go").await.unwrap_err();
    assert!(error.message().contains("over 1024 calls") && runs.count() == 0, "{error}");
}
