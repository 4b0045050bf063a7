//! Regenerating and editing the last message.

use autoclaw_core::{
    human::{Later, Verdict},
    json,
    message::{Image, Input, Usage},
    policy::Quota,
    prelude::*,
    session::{Event, Origin, View},
};
use autoclaw_testkit::Scripted;

use crate::fixtures::*;

#[tokio::test]
async fn the_model_sees_a_session_in_which_the_old_turn_never_was() {
    let mut paid = Scripted::text_reply("Brest.");
    paid.usage = Usage::new(10, 5);
    let model = Scripted::new().say("Hello.").reply(paid).say("Lorient.").say("Oslo.").say("Yes.");
    let agent = Agent::builder(&model).build().unwrap();
    let photo = Image::new("image/png", b"a harbour").unwrap();
    agent.open("s").send("Hi.").await.unwrap();
    agent.open("s").send(Input::new("Name a port.").image(photo)).await.unwrap();
    assert_eq!(agent.open("s").regenerate().await.unwrap().text, "Lorient.");
    agent.open("s").edit("Name a capital.").await.unwrap();
    agent.open("s").send("Sure?").await.unwrap();

    let requests = model.requests();
    let messages =
        |at: usize| requests[at].history.iter().map(|it| it.message().clone()).collect::<Vec<_>>();
    assert_eq!(messages(2), messages(1));
    assert_eq!(messages(3)[..2], messages(1)[..2]);
    assert!(!text_of(&requests[4]).contains("port") && text_of(&requests[4]).contains("Oslo."));
    let log = events(&agent.open("s")).await;
    assert!(json!(log).to_string().contains("Brest."), "the log keeps it");
    let view = agent.open("s").view().await.unwrap();
    assert_eq!(View::of(&log).unwrap().history(), view.history());
    assert_eq!(view.usage().output, 5, "it was paid for");
}

#[tokio::test]
async fn its_writes_are_undone_and_its_effects_are_told() {
    let runs = Runs::default();
    let add = skill(reads("add"), |_, cx| async move {
        cx.state().set("new", &true)?;
        cx.state().update("cart", |items: &mut u32| *items += 1)
    });
    let calls = [("add", "{}"), ("save_note", r#"{"note": "milk"}"#)];
    let model = Scripted::new().call("add", "{}").say("One.").calls(calls).say("Two.");
    let model = model.otherwise(|_| Ok(Scripted::text_reply("Fine.")));
    let session = notes_agent(&model, &runs).skills(add).build().unwrap().session();
    session.send("Add.").await.unwrap();
    session.send("Add and save.").context("ada").await.unwrap();
    session.write_state(|state| state.set("theme", "dark")).await.unwrap();
    for _ in 0..2 {
        session.regenerate().await.unwrap();
        let values = json!(session.view().await.unwrap().values());
        assert_eq!(values, json!({"cart": 1, "new": true, "theme": "dark"}));
        let told = text_of(model.requests().last().unwrap());
        assert_eq!(told.matches("- save_note with").count(), 1, "{told}");
        assert!(told.contains("saved milk") && !told.contains("- add"), "{told}");
    }
    let contexts = events(&session).await.into_iter().filter_map(|event| match event {
        Event::TurnStarted { context, .. } => Some(context),
        _ => None,
    });
    assert_eq!(json!(contexts.collect::<Vec<_>>()), json!([null, "ada", "ada", "ada"]));
}

#[tokio::test]
async fn a_summary_or_recall_does_not_bring_the_old_turn_back() {
    let model = Scripted::new().say(prose(1, 3000)).say(prose(2, 3000));
    let model = model.call("recall", r#"{"query": "zanzibar"}"#).say("Done.");
    let model = model.asides(|_| Ok(Scripted::text_reply("They talked about Zanzibar at length.")));
    let session = Agent::builder(&model).build().unwrap().session();
    session.send("Tell me about Oslo.").await.unwrap();
    session.send("Tell me about Zanzibar.").await.unwrap();
    assert!(session.compact().await.unwrap().is_some());
    session.edit("Tell me about Lima.").await.unwrap();
    let last = model.requests().pop().unwrap();
    assert_valid(&last);
    assert!(
        text_of(&last).contains("Oslo") && !text_of(&last).contains("Zanzibar"),
        "{}",
        text_of(&last)
    );
}

#[tokio::test]
async fn a_waiting_turn_can_be_replaced_and_one_without_a_message_cannot() {
    let pay = skill(writes("pay").approval(), |_, _| async { Ok(()) });
    let model = Scripted::new().call("pay", "{}").say("No need.").say("Awake.");
    let session = Agent::builder(&model).skills(pay).human(Later).build().unwrap().session();
    assert_eq!(session.regenerate().await.unwrap_err().code(), Code::NotFound);
    session.send("Pay.").await.unwrap();
    assert_eq!(session.edit(" ").await.unwrap_err().code(), Code::InvalidInput);
    assert_eq!(session.view().await.unwrap().waiting().count(), 1, "a refusal changes nothing");
    session.edit("Do not pay.").await.unwrap();
    assert_eq!(text_of(&model.requests()[1]), "Do not pay.");

    session.send("A job has ended.").origin(Origin::Job).await.unwrap();
    assert_eq!(session.regenerate().await.unwrap_err().code(), Code::InvalidInput);
}

#[tokio::test]
async fn past_a_quota_the_old_answer_stays() {
    let model = Scripted::new().say("Brest.").say("Lorient.");
    let quota = Quota::per(std::time::Duration::from_hours(1_000_000)).requests(2);
    let session = Agent::builder(model).middleware(quota).build().unwrap().session();
    session.send("Name a port.").await.unwrap();
    session.regenerate().await.unwrap();
    assert_eq!(session.regenerate().await.unwrap_err().code(), Code::Quota);
    assert_eq!(session.conversation().last(1).await.unwrap().turns[0].text(), "Lorient.");
}

#[tokio::test]
async fn the_page_and_the_model_have_the_arguments_that_the_person_put_in() {
    let pay = skill(writes("pay").approval(), |_, _| async { Ok("Paid.") });
    let model = Scripted::new().call("pay", json!({"to": "Ada"})).say("Done.").say("Again.");
    let session = Agent::builder(&model).skills(pay).human(Later).build().unwrap().session();
    let asked = session.send("Pay.").await.unwrap().waiting.remove(0);
    session.decide(asked.handle, Verdict::Edit { arguments: json!({"to": "Bo"}) }).await.unwrap();
    let page = session.conversation().last(1).await.unwrap();
    assert_eq!(page.turns[0].steps[0].calls[0].arguments, json!({"to": "Bo"}));
    assert!(text_of(&model.requests()[1]).contains("The user changed the arguments"));

    session.regenerate().await.unwrap();
    let told = text_of(&model.requests()[2]);
    assert!(told.contains("Bo") && !told.contains("Ada"), "{told}");
}
