//! A conversation as its person saw it, and one that starts from another program's messages.

use autoclaw_core::{
    conversation::{ChatLog, Disclosure, Status},
    human::Later,
    json,
    message::{Handle, Message, Part, Reasoning},
    prelude::*,
    session::Origin,
    web::{ag_ui, ai_sdk},
};
use autoclaw_testkit::Scripted;

use crate::{fixtures::*, sub_agents::calling};

#[tokio::test]
async fn pages_give_each_standing_turn_once_with_the_handles_of_its_calls() {
    let echo = skill(reads("echo"), |_, cx| async move { Ok(cx.handle()) });
    let model = Scripted::new().otherwise(|request| {
        Ok(match request.history.last().unwrap().message() {
            Message::Results(_) => Scripted::text_reply("Done."),
            _ => Scripted::calls_reply([("echo", "{}"); 2]),
        })
    });
    let agent =
        Agent::builder(model).skills(echo).repeat_guard(autoclaw_core::policy::RepeatGuard::off());
    let session = agent.build().unwrap().session();
    assert!(session.conversation().last(5).await.unwrap().turns.is_empty());
    for number in 0..40 {
        session.send("A draft.").instructions(format!("Turn {number}.")).await.unwrap();
        for _ in 0..number % 3 {
            session.regenerate().await.unwrap();
        }
        session.edit(number.to_string()).await.unwrap();
    }
    for size in [1, 7, 40, 1000] {
        let mut turns = Vec::new();
        let mut before = None;
        loop {
            let page = session.conversation().before(before).last(size).await.unwrap();
            assert!((1..=size).contains(&page.turns.len()));
            turns.splice(..0, page.turns);
            before = page.earlier;
            if before.is_none() {
                break;
            }
        }
        let said: Vec<_> = turns
            .iter()
            .map(|it| it.message.as_ref().unwrap().text().parse::<u32>().unwrap())
            .collect();
        assert_eq!(said, Vec::<u32>::from_iter(0..40));
        for call in turns.iter().flat_map(|turn| &turn.steps[0].calls) {
            assert_eq!(call.result, Some(Ok(json!(call.handle))));
        }
    }
}

#[tokio::test]
async fn a_page_holds_nothing_that_is_not_meant_for_the_person() {
    let mut first = Scripted::calls_reply([("salary", r#"{"who": "SECRET"}"#), ("broken", "{}")]);
    first.parts.insert(0, Part::Reasoning(Reasoning { text: "SECRET".into(), seal: None }));
    let model = Scripted::new()
        .reply(first)
        .call("recall", r#"{"query": "secret"}"#)
        .say("Hello.")
        .say("Ended.");
    let salary =
        skill(
            reads("salary"),
            |_, cx| async move { cx.state().set("SECRET", &1).map(|()| "SECRET") },
        );
    let broken = skill(reads("broken"), |_, _| async { Err::<(), _>(Error::failed("SECRET")) });
    let agent = Agent::builder(model).system("SECRET").skills(salary).skills(broken);
    let session = agent.build().unwrap().session();
    session.send("Hi.").context("SECRET").instructions("SECRET").await.unwrap();
    session.send("SECRET").origin(Origin::Job).await.unwrap();

    let hiding = Disclosure::default().hide("sal*");
    let page = session.conversation().disclosing(hiding.clone()).last(9).await.unwrap();
    assert!(!json!(page).to_string().to_uppercase().contains("SECRET"), "{}", json!(page));
    assert_eq!(page.turns[0].steps[0].calls[1].result, Some(Err(Code::SkillFailed)));
    assert_eq!((page.turns[0].text(), page.turns[1].text()), ("Hello.".into(), "Ended.".into()));
    let page = session.conversation().disclosing(hiding.reasoning()).last(9).await.unwrap();
    assert_eq!(page.turns[0].steps[0].reasoning, "SECRET");
}

#[tokio::test]
async fn a_waiting_turn_shows_what_it_waits_for_and_a_sub_agents_session_shows_nothing() {
    let pay = skill(writes("pay").approval(), |_, _| async { Ok(()) });
    let clerk = Agent::builder(calling(&["pay"])).skills(pay).build().unwrap();
    let model = Scripted::new().say("Hello.").call("clerk", r#"{"task": "Pay."}"#);
    let agent =
        Agent::builder(model).skills(clerk.as_skill("clerk", "Pays.").unwrap()).human(Later);
    let agent = agent.build().unwrap();
    agent.open("s").send("Hi.").await.unwrap();
    let waiting = agent.open("s").send("Pay.").await.unwrap().waiting.remove(0);
    let turn = agent.open("s").conversation().last(1).await.unwrap().turns.remove(0);
    assert_eq!(turn.status, Status::Ended(Outcome::Waiting));
    let calls: Vec<_> =
        turn.steps[0].calls.iter().map(|it| (it.handle, it.approval.clone())).collect();
    assert_eq!(calls, [(Handle(5), None), (waiting.handle, waiting.approval)]);

    let child = agent.open(agent.archive().children("s").await.unwrap().remove(0));
    assert!(child.conversation().last(1).await.unwrap().turns.is_empty());
    let opened = child.conversation().disclosing(Disclosure::default().delegates());
    assert_eq!(opened.last(1).await.unwrap().turns.len(), 1);
}

#[tokio::test]
async fn a_session_starts_from_chat_completions_and_runs_nothing() {
    let call = |id| json!({"id": id, "type": "function", "function": {"name": "save_note", "arguments": "{}"}});
    let written = json!({"model": "m", "messages": [
        {"role": "system", "content": "Be a pirate."},
        {"role": "user", "content": [
            {"type": "text", "text": "Save these."},
            {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAEC"}},
        ]},
        {"role": "assistant", "content": null, "tool_calls": [call("a"), call("b")]},
        {"role": "tool", "tool_call_id": "b", "content": "second"},
        {"role": "tool", "tool_call_id": "a", "content": "first with hunter2-hunter2"},
        {"role": "assistant", "content": "Saved."},
        {"role": "user", "content": "Which came first?"},
    ]});
    let log: ChatLog = format!("\u{feff}{written:#}").parse().unwrap();
    assert_eq!(log.system, ["Be a pirate."]);
    let runs = Runs::default();
    let model = Scripted::new().say("The first.");
    let agent = notes_agent(&model, &runs).secret("KEY", "hunter2-hunter2").build().unwrap();
    let session = agent.open("s");
    session.start_from(log.messages.clone()).await.unwrap();
    assert!(agent.interrupted(1).await.unwrap().is_empty());
    assert_eq!(session.start_from(log.messages).await.unwrap_err().code(), Code::InvalidInput);

    assert_eq!((session.resume().await.unwrap().text.as_str(), runs.count()), ("The first.", 0));
    let request = &model.requests()[0];
    assert_valid(request);
    assert!(text_of(request).contains("first with [secret KEY]\nsecond"), "{}", text_of(request));
    let page = session.conversation().last(9).await.unwrap();
    assert_eq!(page.turns.iter().map(|it| it.text()).collect::<Vec<_>>(), ["Saved.", "The first."]);
    let photo = page.turns[0].message.as_ref().unwrap().content.images().next().unwrap();
    assert_eq!(photo.data_url().unwrap(), "data:image/png;base64,AAEC");
}

#[tokio::test]
async fn a_list_that_is_no_conversation_is_refused_and_names_its_message() {
    let calling = json!({"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "f", "arguments": "{}"}}]});
    let linked = json!([{"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}]);
    let session = Agent::builder(Scripted::new()).build().unwrap().session();
    for (second, cause) in [
        (
            json!({"role": "tool", "tool_call_id": "x", "content": ""}),
            "message 1: no call before it",
        ),
        (calling, "the call to `f` has no result"),
        (json!({"role": "user", "content": " "}), "message 1: it is empty"),
        (
            json!({"role": "user", "content": linked}),
            "message 1: a file has to be sent as a `data:` URL",
        ),
        (json!({"role": "robot", "content": "Hi."}), "message 1: its role"),
    ] {
        let log = ChatLog::from_json(&json!([{"role": "user", "content": "Hi."}, second]));
        let started = async { session.start_from(log?.messages).await };
        let error = started.await.unwrap_err();
        assert!(
            error.code() == Code::InvalidInput && error.message().starts_with(cause),
            "{error}"
        );
    }
    assert!(session.view().await.unwrap().is_empty());
}

#[tokio::test]
async fn a_message_that_steers_is_streamed_where_a_reload_has_it() {
    let model = Scripted::new().call("look", "{}").say("Done.");
    let session = std::sync::Arc::<std::sync::OnceLock<Session>>::default();
    let steered = session.clone();
    let look = skill(reads("look"), move |_, _| {
        std::future::ready(Ok(steered.get().unwrap().steer("Hurry.")))
    });
    let session =
        session.get_or_init(|| Agent::builder(model).skills(look).build().unwrap().session());
    let updates: Vec<_> = futures_util::StreamExt::collect(session.send("Go.").stream()).await;
    let page = session.conversation().last(1).await.unwrap();

    let mut encoder = ai_sdk::Encoder::default();
    let chunks: Vec<_> = updates.iter().flat_map(|update| encoder.encode(update)).collect();
    let place = chunks.iter().position(|chunk| chunk["type"] == "steering-message").unwrap();
    assert_eq!(chunks[place]["parts"], ai_sdk::messages(&page)[1]["parts"][2]["parts"]);
    assert_eq!(chunks[place + 1]["type"], "start-step");

    let mut encoder = ag_ui::Encoder::new("thread", "run", Vec::new());
    let mut events = updates.iter().flat_map(|update| encoder.encode(update));
    let started = events.find(|event| event["role"] == "user").unwrap();
    let shown = json!({"id": started["messageId"], "role": "user", "content": events.next().unwrap()["delta"]});
    assert_eq!(shown, ag_ui::messages(&page)[3]);
}

#[tokio::test]
async fn a_hidden_skill_stays_hidden_when_the_model_misnames_it() {
    let wrapped = json!({"name": "payroll_get", "arguments": {"of": "Ada"}});
    let model =
        Scripted::new().call("Payroll_get", json!({"of": "Ada"})).call("call_skill", wrapped);
    let session = Agent::builder(model.say("Sorry.")).build().unwrap().session();
    session.send("Go.").await.unwrap();
    let page = session.conversation().disclosing(Disclosure::default().hide("payroll_*")).last(1);
    assert!(!json!(page.await.unwrap()).to_string().contains("Ada"));
}
