//! What an application gives one turn: instructions, a filter on skills, and a context for its sources.

use std::sync::Arc;

use autoclaw_core::{
    async_trait,
    human::{Later, Verdict},
    policy::Deferral,
    prelude::*,
    skill::{Requester, SkillSource},
};
use autoclaw_testkit::{Scripted, golden};

use crate::fixtures::*;

fn agreeable() -> Scripted {
    Scripted::new().otherwise(|_| Ok(Scripted::text_reply("Fine.")))
}

fn last_text(model: &Scripted) -> String {
    text_of(model.requests().last().unwrap())
}

#[tokio::test]
async fn instructions_are_told_once_and_again_only_when_they_change_or_lapse() {
    let model = agreeable();
    let agent = Agent::builder(&model).system("Be brief.").build().unwrap();
    for _ in 0..20 {
        agent.open("s").send("Hello.").instructions("Speak French.").await.unwrap();
    }
    assert_eq!(last_text(&model).matches("Speak French.").count(), 1);
    agent.open("s").send("Hello.").instructions("Speak Dutch.").await.unwrap();
    assert!(last_text(&model).ends_with("gave earlier:\nSpeak Dutch."));
    for _ in 0..3 {
        agent.open("s").send("Hello.").await.unwrap();
    }
    assert_eq!(last_text(&model).matches("no longer hold").count(), 1);
    for pair in model.requests().windows(2) {
        assert!(pair[1].history.starts_with(&pair[0].history) && pair[1].prompt == pair[0].prompt);
    }
}

#[tokio::test]
async fn instructions_that_always_change_do_not_pile_up() {
    let model = agreeable();
    let session = Agent::builder(&model).build().unwrap().session();
    for minute in 0..60 {
        session.send("Hello.").instructions(format!("It is minute {minute}.")).await.unwrap();
        let text = last_text(&model);
        assert!(text.ends_with(&format!("minute {minute}.")));
        assert!(text.matches("It is minute").count() <= 8);
    }
}

#[tokio::test]
async fn instructions_outlast_a_summary_in_the_middle_of_their_turn() {
    let long = skill(reads("read"), |arguments, _| async move {
        Ok(prose(arguments["n"].as_u64().unwrap() as _, 40))
    });
    let chatty = |n| {
        let mut reply = Scripted::calls_reply([("read", format!("{{\"n\":{n}}}"))]);
        reply.parts.insert(0, autoclaw_core::message::Part::Text(prose(n, 1500)));
        reply
    };
    let model =
        (0..12).fold(Scripted::new(), |model, n| model.reply(chatty(n))).say("Done.").say("Done.");
    let model =
        model.asides(|_| Ok(Scripted::text_reply("The pages were read, one after another.")));
    let session =
        Agent::builder(model.model().context_window(3000)).skills(long).build().unwrap().session();
    session.send("Read.").instructions("Speak French.").await.unwrap();
    assert!(session.view().await.unwrap().summary().is_some());
    session.send("Thanks.").instructions("Speak French.").await.unwrap();
    assert!(last_text(&model).ends_with("Speak French."), "they are told again once they are gone");
    let steps = model.requests().into_iter().filter(|request| !request.aside);
    assert!(steps.map(|request| text_of(&request)).all(|text| text.contains("Speak French.")));
}

#[tokio::test]
async fn a_filter_is_enforced_at_the_call_and_after_a_wait() {
    let runs = Runs::default();
    let save = || ("save_note", r#"{"note": "a"}"#);
    let model = Scripted::new()
        .call("confirm", "{}")
        .calls([save()])
        .say("No.")
        .calls([save()])
        .say("Yes.");
    let confirm = skill(writes("confirm").approval(), |_, _| async { Ok(()) });
    let agent = notes_agent(&model, &runs).skills(confirm).human(Later).build().unwrap();
    let waiting = agent.open("s").send("Go.").only_skills(["confirm", "find_*"]).await.unwrap();
    let call = waiting.waiting[0].handle;
    let widened = agent.open("s").decide(call, Verdict::Allow).only_skills(["save_note"]).await;
    assert_eq!(widened.unwrap_err().code(), Code::InvalidInput);
    agent.open("s").decide(call, Verdict::Allow).await.unwrap();
    agent.open("s").send("Go.").await.unwrap();
    assert_eq!(codes(&agent.open("s")).await, ["ok", "ERROR_PERMISSION_DENIED", "ok"]);
    assert_eq!(runs.count(), 1);
    assert!(model.requests().windows(2).all(|pair| pair[0].prompt == pair[1].prompt));
}

#[tokio::test]
async fn a_skill_that_is_filtered_out_is_never_loaded_and_a_slip_in_its_name_is_refused() {
    let model = Scripted::new().call("search_skills", r#"{"query": "save a note"}"#).say("No.");
    let agent = notes_agent(&model, &Runs::default()).deferral(Deferral::always()).build().unwrap();
    agent.session().send("Save a note.").without_skills(["save_*"]).await.unwrap();
    let seen = |request: &_| format!("{request:?}").contains("save_note");
    assert!(!model.requests().iter().any(seen));

    let error = agent.session().send("Go.").without_skills(["save_notes"]).await.unwrap_err();
    assert_eq!((error.code(), error.hint()), (&Code::Config, Some("Did you mean `save_note`?")));
}

struct ForAdmins(Arc<Skills>, Arc<Skills>);

#[async_trait]
impl SkillSource for ForAdmins {
    async fn skills(&self) -> Arc<Skills> {
        self.0.clone()
    }

    async fn skills_for(&self, requester: &Requester) -> Arc<Skills> {
        let is_admin = requester.context::<String>().is_ok_and(|role| role == "admin");
        if is_admin { self.1.clone() } else { self.0.clone() }
    }
}

#[tokio::test]
async fn a_source_sees_the_context_from_the_first_request_and_after_a_wait() {
    let purge = skill(writes("purge").approval(), |_, _| async { Ok(()) });
    let source = ForAdmins(Arc::default(), Arc::new(purge.into()));
    let model = Scripted::new().call("purge", "{}").say("Done.").call("purge", "{}").say("No.");
    let agent = Agent::builder(&model).source(source).retain_skills(|_| true).human(Later);
    let session = agent.build().unwrap().session();
    let reply = session.send("Purge.").context("admin").await.unwrap();
    assert!(model.requests()[0].prompt.tools.iter().any(|tool| tool.name == "purge"));
    session.decide(reply.waiting[0].handle, Verdict::Allow).await.unwrap();
    session.send("Purge.").context("guest").await.unwrap();
    assert_eq!(codes(&session).await, ["ok", "ERROR_TOOL_NOT_FOUND"]);
}

#[tokio::test]
async fn a_golden_holds_instructions_filters_and_a_regenerated_turn() {
    let calls = [("find_note", r#"{"query": "a"}"#), ("save_note", r#"{"note": "a"}"#)];
    let model = Scripted::new().calls(calls).say("One.").calls(calls).say("Two.").say("Three.");
    let session = notes_agent(&model, &Runs::default()).build().unwrap().session();
    session.send("Go.").instructions("Be brief.").await.unwrap();
    session.regenerate().without_skills(["save_note"]).await.unwrap();
    session.edit("Stop.").instructions("").await.unwrap();
    let folder = tempfile::TempDir::new().unwrap();
    let path = folder.path().join("settings.jsonl");
    session.transcript().await.unwrap().save(&path).await.unwrap();
    let replayed = golden(path).replay(notes_agent(Scripted::new(), &Runs::default())).await;
    assert_eq!(replayed.text(), "Three.");
}
