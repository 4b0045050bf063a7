//! Tests on real inference servers, which `.ci/local-model` starts.

use autoclaw_core::{
    agent::AgentBuilder,
    async_trait,
    hook::{Middleware, ModelCall, NextRequest, Turn},
    json,
    message::{Message, Response, ToolMode},
    policy::Budget,
    prelude::*,
    provider::Request,
    session::{Event, View},
    skill::{Definition, DynSkill},
};
use autoclaw_testkit::{Scripted, golden, service};

use crate::fixtures::*;

/// The servers have one slot each, and the tests read its cache.
pub(crate) static ONE_AT_A_TIME: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

pub(crate) fn smol(provider: &str, url: &str) -> Model {
    Model::new(format!("{provider}/smol")).base_url(url).temperature(0.0)
}

pub(crate) fn weather_agent(model: Model, sky: &str) -> AgentBuilder {
    let outlook = format!(
        "{sky} in the morning, {sky} at noon, {sky} in the evening, and {sky} for most of the \
         night. "
    );
    Agent::builder(model).skill_with::<GetWeather, _>(outlook.repeat(3))
}

#[tokio::test]
async fn a_real_run_calls_compacts_answers_and_replays() {
    let Some(url) = service("AUTOCLAW_TEST_LLAMACPP") else { return };
    let _turn = ONE_AT_A_TIME.lock().await;
    let model = smol("llamacpp", &url);
    let served = model.route().await.unwrap();
    assert_eq!((served.window, served.tool_mode), (Some(4096), ToolMode::Action));

    let folder = tempfile::TempDir::new().unwrap();
    let test = golden(folder.path().join("live.jsonl")).prompt("Get the weather in Paris.");
    let transcript = test
        .record(weather_agent(model.context_window(1024).max_output(128), "Rain"))
        .await
        .unwrap();
    let has =
        |wanted: fn(&Event) -> bool| assert!(transcript.events.iter().any(wanted), "{transcript}");
    has(
        |event| matches!(event, Event::Result(result) if result.repairs.is_empty() && result.text().contains("Paris")),
    );
    has(|event| matches!(event, Event::Compacted(_)));
    has(|event| matches!(event, Event::TurnEnded { outcome: Outcome::Answered, .. }));
    transcript.save(folder.path().join("live.jsonl")).await.unwrap();

    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let out_of_reach = smol("llamacpp", &format!("http://{}", closed.local_addr().unwrap()));
    let replayed = test.clone().replay(weather_agent(out_of_reach.clone(), "Rain")).await;
    assert!(!replayed.text().is_empty());
    let error = test.try_replay(weather_agent(out_of_reach, "Snow")).await.unwrap_err();
    assert!(error.message().contains("step 1 differs in the result of `get_weather`"), "{error}");
}

#[tokio::test]
async fn a_model_that_was_not_trained_on_tools_answers_from_a_result() {
    let Some(url) = service("AUTOCLAW_TEST_LLAMACPP") else { return };
    let _turn = ONE_AT_A_TIME.lock().await;
    let agent = Agent::builder(smol("llamacpp", &url).max_output(64));
    let agent = agent.skill_with::<GetWeather, _>("Heavy snow".to_owned());
    let session = agent.build().unwrap().session();
    let reply = session.send("Get the weather in Oslo.").await.unwrap();
    assert!(reply.text.to_lowercase().contains("snow"), "{reply:?}");
}

#[tokio::test]
async fn a_real_model_gives_a_typed_answer() {
    #[derive(Debug, Deserialize, JsonSchema)]
    struct Capital {
        #[schemars(length(min = 1, max = 20))]
        city: String,
    }
    let Some(url) = service("AUTOCLAW_TEST_LLAMACPP") else { return };
    let _turn = ONE_AT_A_TIME.lock().await;
    let session =
        Agent::builder(smol("llamacpp", &url)).compaction(None).build().unwrap().session();
    assert_eq!(
        session
            .send("What is the capital of France?")
            .answer::<Capital>()
            .await
            .unwrap()
            .value
            .city,
        "Paris"
    );
}

/// An agent on the real model in which the script chooses the calls, so that the history is the
/// same in every run. Each request still goes to the server, whose reply is logged as a draft.
async fn reading(url: &str, window: u64, pages: Vec<String>) -> Session {
    let count = pages.len();
    let read = DynSkill::new(
        Definition::new("read", "Read a page.").read_only(),
        json!({}),
        move |arguments, _| {
            std::future::ready(Ok(pages[arguments["page"].as_u64().unwrap() as usize].clone()))
        },
    );
    let agent = Agent::builder(smol("llamacpp", url).context_window(window)).skills(read.unwrap());
    let session = agent.middleware(ChooseCalls(count)).build().unwrap().session();
    session.send("Read the pages.").await.unwrap();
    session
}

struct ChooseCalls(usize);

#[async_trait]
impl Middleware for ChooseCalls {
    async fn around_request(
        &self,
        turn: &Turn,
        mut call: ModelCall,
        next: NextRequest<'_>,
    ) -> Result<Response> {
        if call.aside().is_some() {
            return next.run(call).await;
        }
        call.sampling.max_output = Some(1);
        next.run(call).await?;
        let page = turn.view().turn().unwrap().steps as usize;
        let read = Scripted::calls_reply([("read", json!({"page": page}))]);
        Ok(if page < self.0 { read } else { Scripted::text_reply("Done.") })
    }
}

fn pages(text: &str) -> Vec<String> {
    text.split("\n\n").map(String::from).collect()
}

#[tokio::test]
async fn the_estimate_learns_the_servers_count() {
    let Some(url) = service("AUTOCLAW_TEST_LLAMACPP") else { return };
    let _turn = ONE_AT_A_TIME.lock().await;
    let texts = [
        ("English", include_str!("../texts/english.txt")),
        ("Chinese", include_str!("../texts/chinese.txt")),
        ("JSON", include_str!("../texts/json.txt")),
    ];
    for (language, text) in texts {
        let mut view = View::default();
        let mut errors = Vec::new();
        for record in reading(&url, 4096, pages(text)).await.records().await.unwrap() {
            if let Event::Draft { response, .. } = &record.event {
                errors.push(100.0 * (view.tokens() as f64 / response.usage.input as f64 - 1.0));
            }
            view.apply(&record.event, record.at).unwrap();
        }
        println!("{language}: error in percent at each step: {errors:.1?}");
        // Step 1 has no count to go by, and step 2 is the first to hold this kind of text.
        assert!(errors[0].abs() <= 25.0 && errors[1].abs() <= 15.0);
        assert!(errors[2..].iter().all(|error| error.abs() <= 5.0));
    }
}

#[tokio::test]
async fn the_summary_request_computes_only_its_instruction() {
    let Some(url) = service("AUTOCLAW_TEST_LLAMACPP") else { return };
    let _turn = ONE_AT_A_TIME.lock().await;
    let short_pages = include_str!("../texts/english.txt")
        .split_inclusive('.')
        .map(|page| page.trim().to_owned());
    let session = reading(&url, 1900, short_pages.filter(|page| !page.is_empty()).collect()).await;

    let mut view = View::default();
    let mut last_request = 0;
    for record in session.records().await.unwrap() {
        match &record.event {
            Event::Draft { response, .. } => last_request = response.usage.input,
            Event::Aside { request, response, .. } => {
                let line = |message: &Message| match message {
                    Message::User(input) => input.text().into_owned(),
                    Message::Assistant(parts) => {
                        format!("read {}", parts[0].as_call().unwrap().arguments)
                    }
                    Message::Results(results) => results[0].text().into_owned(),
                    other => panic!("an unknown kind of message: {other:?}"),
                };
                let history: Vec<_> =
                    view.aside(request).1.iter().map(|entry| line(entry.message())).collect();
                let warm = response.usage;
                // The id keeps out whatever the server remembers of an earlier run of this test.
                let separate = Request::new(format!(
                    "You write summary {}.\n{}",
                    &session.id().as_str()[..6],
                    history.join("\n")
                ));
                let cold = smol("llamacpp", &url)
                    .max_output(1)
                    .complete(separate, &mut |_| {})
                    .await
                    .unwrap()
                    .usage;
                println!(
                    "last request: {last_request}\nwarm prefix: {warm:?}\nseparate prompt: \
                     {cold:?}"
                );
                // The end of the last request, which opened the model's reply, is replaced.
                assert!(warm.cache_read.abs_diff(last_request) <= 5);
                assert!(warm.cache_read * 10 >= warm.input * 9);
                assert!(cold.computed() > 4 * warm.computed());
                return;
            }
            _ => {}
        }
        view.apply(&record.event, record.at).unwrap();
    }
    panic!("no summary was asked for");
}

#[tokio::test]
async fn three_protocols_hold_a_conversation_with_llama_server() {
    let Some(url) = service("AUTOCLAW_TEST_LLAMACPP") else { return };
    let _turn = ONE_AT_A_TIME.lock().await;
    for (provider, streaming) in ["llamacpp", "openai-responses", "anthropic"]
        .into_iter()
        .flat_map(|p| [(p, true), (p, false)])
    {
        // This model makes no native calls, so a scripted one makes the call that the history
        // holds.
        let agent = weather_agent(
            Scripted::new().call("get_weather", json!({"city": "Oslo"})).say("Rain.").model(),
            "Rain",
        );
        agent.clone().build().unwrap().open("s").send("Weather in Oslo?").await.unwrap();
        let model =
            smol(provider, &url).tool_mode(ToolMode::Native).streaming(streaming).max_output(8);
        let session = agent.model(model).system("Be brief.").build().unwrap().open("s");
        let first = session.send("What is the capital of France?").await.unwrap();
        let second = session.send("And of Italy?").await.unwrap();
        assert!(!first.text.is_empty() && first.usage.output > 0, "{provider}: {first:?}");
        assert!(
            second.usage.input > first.usage.input
                && second.usage.cache_read + 5 >= first.usage.input,
            "{provider}: {second:?}"
        );

        let long = smol(provider, &url)
            .streaming(streaming)
            .complete(Request::new("word ".repeat(5000)), &mut |_| {})
            .await;
        assert_eq!(long.unwrap_err().overflow().window, Some(4096), "{provider}");
    }
}

#[tokio::test]
async fn on_ollama_a_skill_is_called_and_long_history_is_compacted_not_cut() {
    let Some(url) = service("AUTOCLAW_TEST_OLLAMA") else { return };
    let _turn = ONE_AT_A_TIME.lock().await;
    let served = smol("ollama", &url).route().await.unwrap();
    assert_eq!((served.window, served.tool_mode), (Some(8192), ToolMode::Action));

    let model = smol("ollama", &url).context_window(1024);
    // Left to itself, this model repeats its call for minutes.
    let agent = weather_agent(model.clone(), "Rain").budget(Budget::unlimited().steps(1));
    let session = agent.build().unwrap().session();
    session.send("Get the weather in Paris.").await.unwrap();
    for city in ["Rome", "Lima"] {
        let story = "It is a long story. ".repeat(60);
        session.send(format!("{story} Get the weather in {city}.")).await.unwrap();
    }
    let mut view = View::default();
    let mut called = false;
    let mut compacted = false;
    for record in session.records().await.unwrap() {
        match &record.event {
            Event::Result(result) => called |= result.text().contains("Paris"),
            Event::Compacted(_) => compacted = true,
            // A server that had dropped messages would count far fewer tokens than were sent.
            Event::Reply(reply) => {
                assert!(reply.usage.input <= 1024 && reply.usage.input * 10 > view.tokens() * 7)
            }
            _ => {}
        }
        view.apply(&record.event, record.at).unwrap();
    }
    assert!(called && compacted);

    let mut too_long = Request::new("word ".repeat(1500));
    too_long
        .history
        .push(Message::Assistant(vec![autoclaw_core::message::Part::Text("Yes.".into())]));
    too_long.history.push(Message::User("Hello.".into()));
    assert_eq!(
        model.complete(too_long, &mut |_| {}).await.unwrap_err().code(),
        Code::ContextOverflow
    );
    let absent = Model::new("ollama/absent").base_url(&url).route().await.unwrap_err();
    assert!(
        absent.code() == Code::ModelNotFound
            && absent.hint().unwrap().contains("ollama pull absent")
    );
}
