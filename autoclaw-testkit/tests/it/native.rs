//! Tests on granite-4.0-350m, a real model that calls tools, which `.ci/local-model` starts.

use autoclaw_core::{
    Value,
    agent::AgentBuilder,
    json,
    memory::Memory,
    message::{ToolChoice, ToolMode},
    prelude::*,
    provider::Request,
    session::{Event, Transcript},
};
use autoclaw_testkit::{golden, service};

use crate::{fixtures::*, live::ONE_AT_A_TIME};

/// Get the time in a city.
#[derive(Deserialize, JsonSchema, Skill)]
#[skill(read_only)]
struct GetTime {
    /// The name of the city.
    city: String,
}

impl Execute for GetTime {
    type Output = Value;

    async fn execute(self, _cx: &Context) -> Result<Value> {
        let time = if self.city == "Oslo" { "14:37" } else { "09:12" };
        Ok(json!({"city": self.city, "time": time}))
    }
}

fn granite(provider: &str, url: &str) -> Model {
    Model::new(format!("{provider}/granite")).base_url(url).temperature(0.0).max_output(200)
}

fn agent(model: Model, sky: &str) -> AgentBuilder {
    Agent::builder(model).skill::<GetTime>().skill_with::<GetWeather, _>(sky.to_owned())
}

/// Each reply's calls, as `name arguments`.
fn calls(transcript: &Transcript) -> Vec<Vec<String>> {
    let replies = transcript.events.iter().filter_map(|event| match event {
        Event::Reply(reply) => Some(reply),
        _ => None,
    });
    let line = |call: &autoclaw_core::message::ToolCall| {
        format!("{} {}", call.name, call.arguments.replace(char::is_whitespace, ""))
    };
    replies.map(|reply| reply.calls().map(line).collect()).collect()
}

/// One call, and then two in one reply. What the skills returned is in each answer.
async fn assert_calls_natively(model: Model) {
    assert_eq!(most_calls_in_a_reply(model).await, 2);
}

/// Asks for one call and then for two, and asserts that they are made and their results are used.
async fn most_calls_in_a_reply(model: Model) -> usize {
    let _turn = ONE_AT_A_TIME.lock().await;
    assert_eq!(model.route().await.unwrap().tool_mode, ToolMode::Native);
    let agent = agent(model, "heavy snow").build().unwrap();
    let cases = [
        ("What time is it in Oslo?", &[r#"get_time {"city":"Oslo"}"#][..], "37"),
        (
            "Get the weather in Paris and in Rome.",
            &[r#"get_weather {"city":"Paris"}"#, r#"get_weather {"city":"Rome"}"#],
            "snow",
        ),
    ];
    let mut most = 0;
    for (prompt, expected, fact) in cases {
        let session = agent.session();
        let reply = session.send(prompt).await.unwrap();
        let transcript = session.transcript().await.unwrap();
        let calls = calls(&transcript);
        assert_eq!(calls.concat(), expected, "{transcript}");
        assert!(reply.text.to_lowercase().contains(fact), "{transcript}");
        most = most.max(calls[0].len());
    }
    most
}

#[tokio::test]
async fn calls_are_native_and_parallel_over_chat_completions() {
    let Some(url) = service("AUTOCLAW_TEST_GRANITE") else { return };
    assert_calls_natively(granite("llamacpp", &url)).await;
    assert_calls_natively(granite("llamacpp", &url).streaming(false)).await;
}

#[tokio::test]
async fn calls_are_native_and_parallel_over_messages() {
    let Some(url) = service("AUTOCLAW_TEST_GRANITE") else { return };
    assert_calls_natively(granite("anthropic", &url)).await;
}

#[tokio::test]
async fn calls_are_native_and_parallel_over_responses() {
    let Some(url) = service("AUTOCLAW_TEST_GRANITE") else { return };
    assert_calls_natively(granite("openai-responses", &url)).await;
}

#[tokio::test]
async fn calls_are_native_and_parallel_on_ollama() {
    let Some(url) = service("AUTOCLAW_TEST_OLLAMA") else { return };
    assert_calls_natively(granite("ollama", &url).context_window(4096)).await;
}

#[tokio::test]
async fn calls_that_the_server_passes_on_as_text_are_recovered() {
    let Some(url) = service("AUTOCLAW_TEST_UNPARSED") else { return };
    assert!(most_calls_in_a_reply(granite("llamacpp", &url)).await > 0);

    let _turn = ONE_AT_A_TIME.lock().await;
    let prompt = "What time is it in Oslo?";
    let raw = granite("llamacpp", &url).profile_field("read_markup", false);
    let session = agent(raw, "hail").build().unwrap().session();
    assert!(
        session.send(prompt).await.unwrap().text.contains("get_time"),
        "the server has parsed it"
    );

    let session = agent(granite("llamacpp", &url), "hail").build().unwrap().session();
    let mut updates = session.send(prompt).stream();
    let mut shown = String::new();
    while let Some(update) = updates.next().await {
        if let Update::Text(more) = update.unwrap() {
            shown.push_str(&more);
        }
    }
    assert!(shown.contains("37") && !shown.contains(['<', '{']), "{shown}");
}

#[tokio::test]
async fn a_real_model_is_made_to_call_and_then_left_free() {
    let Some(url) = service("AUTOCLAW_TEST_GRANITE") else { return };
    let _turn = ONE_AT_A_TIME.lock().await;
    let model = granite("llamacpp", &url);
    let agent = agent(model.clone(), "hail").build().unwrap();
    for (choice, first) in
        [(ToolChoice::skill("get_weather"), Some("get_weather")), (ToolChoice::None, None)]
    {
        let session = agent.session();
        let reply = session.send("Tell me about Oslo.").tool_choice(choice).await.unwrap();
        let calls = calls(&session.transcript().await.unwrap());
        assert_eq!(calls[0].first().and_then(|call| call.split(' ').next()), first);
        assert!(!reply.text.is_empty());
    }
    let question = Request::new("What is the capital of France?").system("Answer in one word.");
    assert!(model.ask(question).await.unwrap().text().contains("Paris"));
}

#[tokio::test]
async fn a_turn_with_native_calls_and_a_compaction_is_recorded_and_replayed() {
    let Some(url) = service("AUTOCLAW_TEST_GRANITE") else { return };
    let _turn = ONE_AT_A_TIME.lock().await;
    let outlook =
        |sky: &str| format!("{sky} in the morning and {sky} for most of the night. ").repeat(12);
    let folder = tempfile::TempDir::new().unwrap();
    let file = folder.path().join("granite.jsonl");
    let test = ["Paris", "Rome", "Lima", "Cairo"]
        .into_iter()
        .fold(golden(&file), |test, city| test.prompt(format!("Get the weather in {city}.")));
    let model = granite("llamacpp", &url).context_window(1400);
    let transcript = test.record(agent(model, &outlook("Rain"))).await.unwrap();
    let compacted = transcript.events.iter().position(|event| matches!(event, Event::Compacted(_)));
    let after = &transcript.events[compacted.unwrap_or_else(|| panic!("{transcript}"))..];
    assert!(
        after
            .iter()
            .any(|event| matches!(event, Event::TurnEnded { outcome: Outcome::Answered, .. })),
        "{transcript}"
    );
    assert!(
        calls(&transcript).concat().contains(&r#"get_weather {"city":"Cairo"}"#.into()),
        "{transcript}"
    );
    transcript.save(&file).await.unwrap();

    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let out_of_reach = granite("llamacpp", &format!("http://{}", closed.local_addr().unwrap()));
    let replayed = test.clone().replay(agent(out_of_reach.clone(), &outlook("Rain"))).await;
    assert!(replayed.events().any(|event| matches!(event, Event::Compacted(_))));
    let error = test.try_replay(agent(out_of_reach, &outlook("Snow"))).await.unwrap_err();
    assert!(error.message().contains("differs in the result of `get_weather`"), "{error}");
}

#[tokio::test]
async fn a_real_parent_delegates_and_uses_the_answer() {
    let Some(url) = service("AUTOCLAW_TEST_GRANITE") else { return };
    let _turn = ONE_AT_A_TIME.lock().await;
    let model = granite("llamacpp", &url);
    let clock = Agent::builder(model.clone()).skill::<GetTime>().build().unwrap();
    let clock = clock.as_skill("ask_timekeeper", "Answers questions about the time in a city.");
    let session = Agent::builder(model).skills(clock.unwrap()).build().unwrap().session();
    let reply = session.send("What time is it in Oslo?").await.unwrap();
    assert!(reply.text.contains("37"), "{}", session.transcript().await.unwrap());
    assert_eq!(session.agent().archive().usage(..).await.unwrap().total(), reply.usage);
}

#[tokio::test]
async fn a_real_model_uses_a_fact_from_an_earlier_session() {
    let Some(url) = service("AUTOCLAW_TEST_GRANITE") else { return };
    let _turn = ONE_AT_A_TIME.lock().await;
    let agent = Agent::builder(granite("llamacpp", &url)).extend(Memory::per_user(|id: String| id));
    let agent = agent.build().unwrap();
    agent.session().send("Remember that my dog is called Biscuit.").context("ada").await.unwrap();
    for (user, knows) in [("ada", true), ("bo", false)] {
        let session = agent.session();
        let reply = session.send("What is my dog called?").context(user).await.unwrap();
        assert_eq!(
            reply.text.contains("Biscuit"),
            knows,
            "{}",
            session.transcript().await.unwrap()
        );
    }
}
