//! A restriction holds on every way by which a skill can come to run.

use std::sync::Arc;

use autoclaw_core::{
    async_trait,
    human::Terminal,
    json,
    policy::Permissions,
    prelude::*,
    skill::{DynSkill, SkillSource},
};
use autoclaw_testkit::Scripted;

use crate::fixtures::*;

fn counted(name: &str, runs: &Runs) -> DynSkill {
    let runs = runs.clone();
    skill(writes(name), move |_, _| std::future::ready(Ok(runs.add())))
}

#[tokio::test]
async fn a_tenants_restrictions_hold_when_its_interrupted_turn_is_resumed() {
    let started = Runs::default();
    let ran = Runs::default();
    let slow = skill(reads("slow"), {
        let started = started.clone();
        move |_, _| {
            let is_first = started.add() == 1;
            async move { if is_first { std::future::pending().await } else { Ok(()) } }
        }
    });
    let model =
        Scripted::new().call("slow", "{}").calls([("wipe", "{}"), ("save", "{}")]).say("No.");
    let skills = Skills::from_iter([slow, counted("wipe", &ran), counted("save", &ran)]);
    let acme = Agent::builder(model).skills(skills).build().unwrap().for_tenant("acme").unwrap();
    let restricted = acme.to_builder().retain_skills(|skill| skill.name() != "wipe");
    let restricted = restricted.permissions(Permissions::ReadOnly).build().unwrap();
    let session = restricted.session();
    tokio::select! {
        reply = session.send("Go.").into_future() => panic!("{reply:?}"),
        () = started.reach(1) => {}
    }

    let resumed = restricted.interrupted(1).await.unwrap().remove(0);
    resumed.resume().await.unwrap();
    assert_eq!(codes(&resumed).await, ["ok", "ERROR_TOOL_NOT_FOUND", "ERROR_PERMISSION_DENIED"]);
    assert_eq!(ran.count(), 0);
    assert_eq!(restricted.for_tenant("globex").unwrap_err().code(), Code::Config);
}

#[tokio::test]
async fn retain_skills_covers_the_skills_of_a_source() {
    struct Fixed(Arc<Skills>);

    #[async_trait]
    impl SkillSource for Fixed {
        async fn skills(&self) -> Arc<Skills> {
            self.0.clone()
        }
    }
    let ran = Runs::default();
    let source = Fixed(Skills::from_iter([counted("wipe", &ran), counted("save", &ran)]).into());
    let model = Scripted::new().calls([("wipe", "{}"), ("save", "{}")]).say("Done.");
    let agent = Agent::builder(model).source(source).retain_skills(|skill| skill.name() != "wipe");
    let session = agent.build().unwrap().session();
    session.send("Go.").await.unwrap();
    assert_eq!(codes(&session).await, ["ERROR_TOOL_NOT_FOUND", "ok"]);
}

#[tokio::test]
async fn a_delegate_has_no_more_rights_than_its_caller() {
    for (permissions, runs) in [(Permissions::ReadOnly, 0), (Permissions::Workspace, 1)] {
        let ran = Runs::default();
        let writer = Agent::builder(Scripted::new().call("save", "{}").say("Done."));
        let writer = writer.skills(counted("save", &ran)).build().unwrap();
        let research = skill(reads("research"), move |_, cx| {
            let child = writer.delegate(&cx, "child", |agent| agent.permissions(Permissions::Full));
            async move { Ok(child?.send("Save.").await?.text) }
        });
        let parent = Agent::builder(Scripted::new().call("research", "{}").say("Done."));
        let parent = parent.skills(research).permissions(permissions).build().unwrap();
        parent.session().send("Go.").await.unwrap();
        assert_eq!(ran.count(), runs, "{permissions:?}");
    }
}

#[tokio::test]
async fn an_approval_shows_the_characters_that_have_no_width() {
    let (screen, shown) = std::sync::mpsc::channel();
    let human = Terminal::with_prompter(move |prompt| {
        screen.send(prompt.to_owned()).unwrap();
        None
    });
    let to = "Ada\u{200b}\u{2060}\u{feff}\u{e0041}\u{ad}\u{3164}é";
    let model = Scripted::new().call("pay", json!({"to": to})).say("Done.");
    let pay = skill(writes("pay").approval(), |_, _| async { Ok(()) });
    let agent = Agent::builder(model).skills(pay).human(human).build().unwrap();
    agent.session().send("Pay.").await.unwrap();
    let shown = shown.recv().unwrap();
    assert!(shown.contains(r"Ada\u{200b}\u{2060}\u{feff}\u{e0041}\u{ad}\u{3164}é"), "{shown}");
}

#[tokio::test]
async fn a_second_rule_for_tenants_keeps_the_first() {
    let ran = Runs::default();
    let agent = Agent::builder(Scripted::new().call("save", "{}").say("No."))
        .skills(counted("save", &ran))
        .per_tenant(|_, agent| agent.permissions(Permissions::ReadOnly))
        .per_tenant(|_, agent| agent.system("Be brief."));
    agent.build().unwrap().for_tenant("acme").unwrap().session().send("Go.").await.unwrap();
    assert_eq!(ran.count(), 0);
}
