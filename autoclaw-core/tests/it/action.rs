use autoclaw_core::{
    json,
    message::ToolMode,
    policy::Budget,
    prelude::*,
    session::Event,
    skill::{Definition, DynSkill},
};
use autoclaw_testkit::{
    Scripted,
    server::{HttpReply, MockServer},
};

use crate::fixtures::*;

const ANSWER: &str = r#"{"action": "final_answer", "parameters": {"answer": "Done."}}"#;

async fn run(first: &str) -> (Session, Reply) {
    let model = Scripted::new().say(first).say(ANSWER).model().tool_mode(ToolMode::Action);
    let session = notes_agent(model, &Runs::default()).build().unwrap().session();
    let reply = session.send("go").await.unwrap();
    (session, reply)
}

#[tokio::test]
async fn the_log_looks_the_same_as_with_native_calls() {
    let (action, _) = run(r#"{"action":"save_note","parameters":{"note":"a"}}"#).await;
    let native = notes_agent(
        Scripted::new().call("save_note", r#"{"note":"a"}"#).say("Done."),
        &Runs::default(),
    );
    let native = native.build().unwrap().session();
    native.send("go").await.unwrap();
    let without_route = |events: Vec<Event>| {
        events.into_iter().filter(|e| !matches!(e, Event::Route(_))).collect::<Vec<_>>()
    };
    assert_eq!(without_route(events(&action).await), without_route(events(&native).await));
}

#[tokio::test]
async fn a_broken_action_is_mended_only_if_its_skill_is_read_only() {
    let (session, _) = run(r#"{"action":"find_note","parameters":{"query":"chips"}"}"#).await;
    assert_eq!(results(&session).await[0].text(), r#"{"query":"chips"}"#);
    for broken in [
        r#"{"action":"save_note","parameters":{"note":"a"}"#,
        r#"{"action":"save_note","parameters":{"note":"a"},"dry_run":true}"#,
    ] {
        assert_eq!(codes(&run(broken).await.0).await, ["ERROR_INVALID_INPUT"], "{broken}");
    }
}

#[tokio::test]
async fn an_unconstrained_model_is_understood() {
    let fenced = "<think>hm</think>\n```json\n{\"action\":\"find_note\",\"parameters\":{\"query\":\
                  \"a\"}}\n```";
    assert_eq!(codes(&run(fenced).await.0).await, ["ok"]);
    assert_eq!(run("Just words.").await.1.text, "Just words.");
    assert_eq!(run(r#"{"action":"final_answer","parameters":{"text":"Hi"}}"#).await.1.text, "Hi");
    assert_eq!(run(r#"{"action":"final_answer","parameters":{"answer":"Hi"}"#).await.1.text, "Hi");
}

#[tokio::test]
async fn the_server_chooses_the_mode_and_the_answer_streams_as_words() {
    let answer = r#"{"action": "final_answer", "parameters": {"answer": "a\"\n\ud83d\udc08猫"}}"#;
    let letters =
        answer.chars().map(|c| json!({"choices": [{"delta": {"content": c}}]}).to_string());
    let props = json!({
        "default_generation_settings": {"n_ctx": 4096},
        "chat_template_caps": {"supports_tools": false},
    });
    let server = MockServer::script([
        HttpReply::json(200, &props),
        HttpReply::chat_text(r#"{"action":"save_note","parameters":{"note":"a"}}"#),
        HttpReply::events(letters.chain(["[DONE]".into()])),
    ]);
    let server = server.await.unwrap();
    let agent =
        Agent::builder(server.model("llamacpp/m")).skill_with::<SaveNote, _>(Runs::default());
    let agent = agent
        .system("Be brief.")
        .compaction(None)
        .budget(Budget::default().steps(1))
        .build()
        .unwrap();
    let mut updates = agent.session().send("go").stream();
    let mut pieces = Vec::new();
    while let Some(update) = updates.next().await {
        if let Update::Text(text) = update.unwrap() {
            pieces.push(text);
        }
    }
    assert_eq!(pieces, ["a", "\"", "\n", "🐈", "猫"]);

    let mut last = server.received()[2].json();
    last.sort_all_objects();
    insta::assert_json_snapshot!("action_request", last);
    assert_eq!(
        server.received()[1].json()["response_format"]["json_schema"]["schema"]["anyOf"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
}

#[tokio::test]
async fn the_schema_lets_an_optional_field_be_null_and_the_skill_gets_it_as_left_out() {
    let leg = json!({
        "type": "object",
        "properties": {"port": {"type": "string"}, "day": {"type": "string"}},
        "required": ["port"],
    });
    let schema = json!({"type": "object", "properties": {"out": leg, "back": leg}});
    let echo = |arguments, _| async move { Ok(arguments) };
    let book = DynSkill::new(Definition::new("book", "Book a ferry."), schema, echo).unwrap();
    let action = json!({
        "action": "book",
        "parameters": {"out": {"port": "Brest", "day": null}, "back": null},
    });
    let scripted = Scripted::new().say(action.to_string()).say(ANSWER);
    let agent = Agent::builder(scripted.model().tool_mode(ToolMode::Action)).skills(book);
    let session = agent.build().unwrap().session();
    session.send("One way to Brest.").await.unwrap();
    assert_eq!(results(&session).await[0].text(), r#"{"out":{"port":"Brest"}}"#);

    let allowed = scripted.requests()[0].answer.clone().unwrap();
    assert!(jsonschema::is_valid(&allowed, &action));
    let no_port = json!({"action": "book", "parameters": {"out": {"port": null}}});
    assert!(!jsonschema::is_valid(&allowed, &no_port));
}
