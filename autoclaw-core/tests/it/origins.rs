//! A turn's origin and context, a session's parent, and the limit on its permissions.

use autoclaw_core::{
    Value,
    human::{Later, Verdict},
    json,
    policy::Permissions,
    prelude::*,
    session::{Event, Origin},
    skill::DynSkill,
};
use autoclaw_testkit::Scripted;

use crate::fixtures::*;

fn who(definition: autoclaw_core::skill::Definition) -> DynSkill {
    skill(definition, |_, cx| async move { cx.context::<Value>().map(|user| user["id"].clone()) })
}

/// A skill that has `helper` work in its child `name`.
fn delegating(helper: Agent, name: &'static str) -> DynSkill {
    skill(reads("delegate"), move |_, cx| {
        let helper = helper.clone();
        async move { Ok(helper.delegate(&cx, name, |agent| agent)?.send("Help.").await?.text) }
    })
}

#[tokio::test]
async fn a_resumed_turn_has_its_context_whole_and_no_model_or_later_turn_has_it() {
    let check = skill(writes("check").approval(), |_, cx| async move {
        Ok(cx.context::<Value>()?["token"] == "hunter2!")
    });
    let model = Scripted::new().call("check", "{}").say("One.").call("who", "{}").say("Two.");
    let agent = Agent::builder(&model).skills(check).skills(who(reads("who"))).human(Later);
    let agent = agent.secret("TOKEN", "hunter2!").build().unwrap();
    let turn = agent.open("s").send("Go.").context(json!({"id": "ada-7", "token": "hunter2!"}));
    let call = turn.origin(Origin::Custom("timer".into())).await.unwrap().waiting[0].handle;

    let session = agent.open("s");
    assert_eq!(session.view().await.unwrap().origin(), Some(&Origin::Custom("timer".into())));
    let swapped = session.decide(call, Verdict::Allow).context(json!({"id": "eve"})).await;
    assert_eq!(swapped.unwrap_err().code(), Code::InvalidInput);
    session.decide(call, Verdict::Allow).await.unwrap();
    session.send("Again.").await.unwrap();
    assert_eq!(results(&session).await[0].text(), "true");
    assert_eq!(codes(&session).await, ["ok", "ERROR_CONFIG"]);
    assert!(!json!(session.records().await.unwrap()).to_string().contains("hunter2"));
    assert!(!format!("{:?}", model.requests()).contains("ada-7"));
}

#[tokio::test]
async fn a_delegate_has_its_callers_context_and_goes_with_it_however_long_the_id() {
    for id in ["gift".to_owned(), "x".repeat(250)] {
        let helper = Agent::builder(Scripted::new().call("who", "{}").say("Helped."));
        let helper = helper.skills(who(reads("who"))).build().unwrap();
        let model = Scripted::new().call("delegate", "{}").say("Done.").say("Hello.");
        let agent = Agent::builder(model).skills(delegating(helper, "helper")).build().unwrap();
        agent.open(&*id).send("Go.").context(json!({"id": "ada"})).await.unwrap();
        agent.open("gift~for-mum").send("Hello.").await.unwrap();

        let [child] = &agent.archive().children(&*id).await.unwrap()[..] else { panic!() };
        let child = agent.open(child);
        assert_eq!(results(&child).await[0].text(), "ada");
        let view = child.view().await.unwrap();
        assert_eq!(
            (view.origin(), view.parent()),
            (Some(&Origin::Delegate), Some(&id.clone().into()))
        );
        // Through a short id and back to a long one, which gives the child its first id again.
        agent.archive().fork(&*id, None, "copy").await.unwrap();
        agent.archive().delete(&*id).await.unwrap();
        assert_eq!(agent.archive().children("copy").await.unwrap(), ["copy~for-helper".into()]);
        agent.archive().fork("copy", None, &*id).await.unwrap();
        assert_eq!(results(&agent.open(child.id())).await[0].text(), "ada");
        agent.archive().delete("copy").await.unwrap();
        agent.archive().delete(&*id).await.unwrap();
        assert_eq!(agent.archive().list(None, 9).await.unwrap(), ["gift~for-mum".into()]);
    }
}

#[tokio::test]
async fn a_delegate_does_not_take_over_a_users_session_that_has_its_id() {
    let helper = Agent::builder(Scripted::new().say("Helped.")).build().unwrap();
    let model = Scripted::new().say("Hello.").call("delegate", "{}").say("Done.");
    let agent = Agent::builder(model).skills(delegating(helper, "mum")).build().unwrap();
    agent.open("gift~for-mum").send("Hello.").await.unwrap();
    let before = events(&agent.open("gift~for-mum")).await;
    agent.open("gift").send("Go.").await.unwrap();
    assert_eq!(codes(&agent.open("gift")).await, ["ERROR_INVALID_INPUT"]);
    assert_eq!(events(&agent.open("gift~for-mum")).await, before);
}

#[tokio::test]
async fn a_session_stays_read_only_whatever_a_skill_does_to_its_state() {
    let clear = skill(reads("clear"), |_, cx| async move {
        for key in cx.state().all().keys() {
            cx.state().remove(key);
        }
        Ok(())
    });
    let save = || ("save_note", json!({"note": "a"}));
    let model = Scripted::new().calls([("clear", json!({})), save()]).say("No.").calls([save()]);
    let agent = notes_agent(model.say("Yes."), &Runs::default()).skills(clear);
    let agent = agent.permissions(Permissions::Full).build().unwrap();
    agent.open("s").set_permissions(Permissions::ReadOnly).await.unwrap();
    agent.open("s").send("Go.").await.unwrap();
    let fork = agent.open("s").fork(None).await.unwrap();
    assert_eq!(fork.view().await.unwrap().permissions(), Permissions::ReadOnly);

    agent.open("s").set_permissions(Permissions::Full).await.unwrap();
    agent.open("s").send("Again.").await.unwrap();
    assert_eq!(codes(&agent.open("s")).await, ["ok", "ERROR_PERMISSION_DENIED", "ok"]);
    let events = events(&agent.open("s")).await;
    assert_eq!(events.iter().filter(|event| matches!(event, Event::Permissions { .. })).count(), 2);
}

#[tokio::test]
async fn a_fork_does_not_repeat_what_a_delegate_has_done() {
    let saves = Runs::default();
    let model = Scripted::new().call("save_note", json!({"note": "a"})).call("ship", "{}");
    let ship = skill(writes("ship").approval(), |_, _| async { Ok(()) });
    let helper = notes_agent(model.say("Shipped."), &saves).skills(ship).build().unwrap();
    let order = skill(writes("order").idempotent(), move |_, cx| {
        let helper = helper.clone();
        async move {
            let child = helper.delegate(&cx, "clerk", |agent| agent)?;
            let is_begun = child.view().await?.is_resumable();
            let turn = if is_begun { child.resume() } else { child.send("Order.") };
            Ok(turn.await?.answer()?.to_owned())
        }
    });
    let model = Scripted::new().call("order", "{}").say("Done.");
    let session = Agent::builder(model).skills(order).human(Later).build().unwrap().session();
    let call = session.send("Go.").await.unwrap().waiting[0].handle;

    let fork = session.fork(None).await.unwrap();
    fork.decide(call, Verdict::Allow).await.unwrap();
    let [child] = &fork.agent().archive().children(fork.id()).await.unwrap()[..] else { panic!() };
    assert_eq!(codes(&fork.agent().open(child)).await, ["ok", "ok"]);
    assert_eq!(saves.count(), 1);

    let before_the_call = session.fork(Some(3)).await.unwrap();
    assert!(fork.agent().archive().children(before_the_call.id()).await.unwrap().is_empty());
}

#[tokio::test]
async fn a_fork_has_what_a_delegate_did_for_the_calls_so_far_whatever_the_clock_says() {
    let still = || std::time::UNIX_EPOCH;
    let helper = Agent::builder(Scripted::new().say("One.").say("Two.")).clock(still);
    let model = Scripted::new().call("delegate", "{}").call("delegate", "{}").say("Done.");
    let agent = Agent::builder(model).skills(delegating(helper.build().unwrap(), "helper"));
    let agent = agent.clock(still).build().unwrap();
    agent.open("s").send("Go.").await.unwrap();

    let all = events(&agent.open("s")).await;
    for cut in 1..=all.len() {
        let fork = agent.open("s").fork(Some(cut as u64)).await.unwrap();
        let mut turns = 0;
        for child in agent.archive().children(fork.id()).await.unwrap() {
            let events = events(&agent.open(child)).await;
            turns += events.iter().filter(|event| matches!(event, Event::TurnEnded { .. })).count();
        }
        let reports = all[..cut].iter().filter(|event| matches!(event, Event::Delegated { .. }));
        let begun: std::collections::BTreeSet<_> = reports.map(Event::call).collect();
        assert_eq!(turns, begun.len(), "after {cut} events");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_session_can_be_deleted_as_soon_as_it_is_cancelled_in_a_delegate() {
    let started = Runs::default();
    let helper = Agent::builder(Scripted::new().call("wait", "{}"));
    let helper = helper.skills(hanging(reads("wait"), &started)).build().unwrap();
    let agent = Agent::builder(Scripted::new().call("delegate", "{}"));
    let agent = agent.skills(delegating(helper, "helper")).build().unwrap();
    let turn = tokio::spawn(agent.open("s").send("Go.").into_future());
    started.reach(1).await;
    assert!(agent.open("s").cancel());
    turn.await.unwrap().unwrap_err();
    agent.open("s").delete().await.unwrap();
    assert!(agent.archive().list(None, 9).await.unwrap().is_empty());
}
