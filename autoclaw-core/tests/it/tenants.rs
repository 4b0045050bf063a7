use std::{
    sync::Arc,
    time::{Duration, UNIX_EPOCH},
};

use autoclaw_core::{
    human::{Later, Verdict},
    json,
    message::Usage,
    policy::Quota,
    prelude::*,
    session::{Event, MemoryStore},
    state::ExposeSecret,
};
use autoclaw_testkit::Scripted;
use parking_lot::Mutex;

use crate::fixtures::*;

#[tokio::test]
async fn a_tenant_cannot_read_resume_answer_or_recall_anothers_session() {
    let model =
        Scripted::new().call("pay", "{}").call("recall", json!({"query": "swordfish"})).say("No.");
    let pay = skill(writes("pay").approval(), |_, _| async { Ok(()) });
    let agent = Agent::builder(&model).skills(pay).human(Later).build().unwrap();
    let acme = agent.for_tenant("acme").unwrap();
    let rival = agent.for_tenant("rival").unwrap();
    let call = acme.open("s").send("The word is swordfish 4711.").await.unwrap().waiting[0].handle;
    acme.tenant_state().set("plan", "gold").await.unwrap();

    let same_id = rival.open("s");
    assert!(same_id.records().await.unwrap().is_empty());
    assert!(rival.archive().list(None, 9).await.unwrap().is_empty());
    assert!(rival.tenant_state().keys().await.unwrap().is_empty());
    for refused in [
        same_id.resume().await.map(drop),
        same_id.decide(call, Verdict::Allow).await.map(drop),
        same_id.fork(None).await.map(drop),
        rival.archive().delete("s").await,
    ] {
        assert_eq!(refused.unwrap_err().code(), Code::NotFound);
    }
    same_id.send("What is the word?").await.unwrap();
    assert!(!text_of(model.requests().last().unwrap()).contains("4711"));
    assert!(acme.open("s").view().await.unwrap().pending_call(call).is_some());
}

#[tokio::test]
async fn each_tenant_has_its_own_skills_and_secrets() {
    let length = skill(reads("length").env("CRM_KEY"), |_, cx| async move {
        Ok(cx.secret("CRM_KEY")?.expose_secret().len())
    });
    let model = (0..3).fold(Scripted::new(), |model, _| model.call("length", "{}").say("Done."));
    let agent = Agent::builder(model).per_tenant(move |tenant, agent| match tenant.as_str() {
        "free" => agent,
        name => agent.skills(length.clone()).secret("CRM_KEY", format!("key of {name}")),
    });
    let acme = agent.build().unwrap().for_tenant("acme").unwrap();
    // Going from one tenant's agent to another's carries nothing over.
    for (tenant, expected) in [("acme", "11"), ("globex", "13"), ("free", "ERROR_TOOL_NOT_FOUND")] {
        let session = acme.for_tenant(tenant).unwrap().session();
        session.send("Go.").await.unwrap();
        assert!(results(&session).await[0].text().contains(expected), "{tenant}");
    }
}

#[tokio::test]
async fn quotas_hold_across_workers_until_the_period_ends() {
    let hour = Quota::per(Duration::from_secs(3600));
    for quota in [hour.clone().requests(2), hour.tokens(150)] {
        let store = MemoryStore::new();
        let now = Arc::new(Mutex::new(3000));
        let model = Scripted::new().otherwise(|_| {
            let mut reply = Scripted::text_reply("Hello.");
            reply.usage = Usage::new(90, 10);
            Ok(reply)
        });
        let ask = async |tenant| {
            let now = now.clone();
            let worker = Agent::builder(&model).store(store.clone()).middleware(quota.clone());
            let worker = worker.clock(move || UNIX_EPOCH + Duration::from_secs(*now.lock()));
            worker.build()?.for_tenant(tenant)?.session().send("Hi.").await
        };
        assert!(ask("acme").await.is_ok() && ask("acme").await.is_ok());
        let error = ask("acme").await.unwrap_err();
        assert_eq!(
            (error.code(), error.retry_after()),
            (&Code::Quota, Some(Duration::from_secs(600)))
        );
        assert_eq!(model.requests().len(), 2);
        ask("globex").await.unwrap();
        *now.lock() = 3600;
        ask("acme").await.unwrap();
    }
}

#[tokio::test]
async fn a_tenants_interrupted_turn_is_found_behind_those_of_others() {
    let runs = Runs::default();
    let model = Scripted::new();
    let model = model.otherwise(|_| Ok(Scripted::calls_reply([("hang", "{}")])));
    let agent = Agent::builder(model).skills(hanging(reads("hang"), &runs)).build().unwrap();
    for (count, tenant) in ["a", "b", "c", "d", "e"].into_iter().enumerate() {
        let session = agent.for_tenant(tenant).unwrap().session();
        tokio::select! {
            reply = session.send("Go.").into_future() => panic!("{reply:?}"),
            () = runs.reach(count + 1) => {}
        }
    }
    assert_eq!(agent.for_tenant("e").unwrap().interrupted(1).await.unwrap().len(), 1);
    assert_eq!(agent.for_tenant("f").unwrap().interrupted(1).await.unwrap().len(), 0);
    assert_eq!(agent.interrupted(3).await.unwrap().len(), 3);
}

#[tokio::test]
async fn a_spent_quota_fails_at_once_without_a_fallback() {
    let agent = Agent::builder(Scripted::new().say("One."))
        .fallback(Model::custom("scripted/second", Scripted::new()))
        .middleware(Quota::per(Duration::from_secs(3600)).requests(1))
        .clock(|| UNIX_EPOCH);
    let session = agent.build().unwrap().session();
    session.send("Hi.").await.unwrap();
    assert_eq!(session.send("Hi.").await.unwrap_err().code(), Code::Quota);
    assert!(!events(&session).await.iter().any(|event| matches!(event, Event::FellBack { .. })));
}
