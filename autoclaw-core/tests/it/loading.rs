//! How skills that are loaded later go over the wire, on every protocol.

use std::sync::Arc;

use autoclaw_core::{
    Value, async_trait,
    hook::{self, StepDecision},
    json,
    message::{Note, ToolMode},
    policy::Deferral,
    prelude::*,
    provider::{Thinking, Vendor},
    skill::{Definition, Schema, SkillSource},
};
use autoclaw_testkit::server::{HttpReply, MockServer, assert_stable_prefix, prefix_breaks};
use parking_lot::Mutex;

use crate::{fixtures::*, replies::reply};

/// A model for each way of loading, on each protocol that has it.
const MODELS: [(&str, ToolMode); 8] = [
    ("openai/gpt-4o", ToolMode::Native),
    ("openai/gpt-4o", ToolMode::Action),
    ("openai-responses/gpt-5.6", ToolMode::Native),
    ("openai-responses/other", ToolMode::Native),
    ("anthropic/claude-sonnet-5", ToolMode::Native),
    ("anthropic/other", ToolMode::Native),
    ("gemini/gemini-3-flash", ToolMode::Native),
    ("ollama/m", ToolMode::Native),
];

/// A scripted server that makes its two calls in the replies whose numbers, from 0, are in `calling`.
async fn serve(id: &str, mode: ToolMode, calling: &'static [usize]) -> (MockServer, Model) {
    let provider = id.split('/').next().unwrap().to_owned();
    let mut numbers = 0..;
    let answer = move |_: &_| reply(&provider, calling.contains(&numbers.next().unwrap()));
    let server = MockServer::start(answer).await.unwrap();
    let model = server.model(id).tool_mode(mode).context_window(1_000_000);
    (server, model)
}

fn bodies(server: &MockServer) -> Vec<String> {
    server.received().iter().map(|it| String::from_utf8(it.body.to_vec()).unwrap()).collect()
}

#[tokio::test]
async fn over_ten_topics_each_request_extends_the_last() {
    for (id, mode) in MODELS {
        let (server, model) = serve(id, mode, &[3]).await;
        let agent = Agent::builder(model).system("Be brief.").skill::<FindNote>();
        let agent = agent.skills(harbour(&Runs::default())).build().unwrap();
        for subject in SUBJECTS {
            let wanted = format!("Look up the {subject}.");
            assert!(bodies(&server).iter().all(|body| !body.contains(&wanted)), "{id}");
            agent.open("s").send(format!("And the {subject}?")).await.unwrap();
            assert_eq!(bodies(&server).last().unwrap().matches(&wanted).count(), 4, "{id}");
        }
        assert_eq!(prefix_breaks(&server.received()), [], "{id} in {mode} mode");
        let report = agent.open("s").report().await.unwrap();
        assert!(report.steps().all(|step| step.prefix_breaks.is_empty()));
    }
}

/// The last body of a session in which `find_note` is loaded for the second message, and called.
async fn after_a_loaded_call(id: &str, adjust: fn(Model) -> Model) -> Value {
    let (server, model) = serve(id, ToolMode::Native, &[1]).await;
    let agent = Agent::builder(adjust(model)).skill::<FindNote>().deferral(Deferral::always());
    let session = agent.build().unwrap().session();
    for message in ["Hello.", "Find my note."] {
        session.send(message).await.unwrap();
    }
    assert_eq!(codes(&session).await[0], "ok");
    server.received().last().unwrap().json()
}

#[tokio::test]
async fn anthropic_gets_a_deferred_tool_and_a_reference_to_it() {
    let body = after_a_loaded_call("anthropic/claude-sonnet-5", |model| model).await;
    let tools = body["tools"].as_array().unwrap().iter();
    let tools: Value = tools
        .map(|it| json!([it["name"], it["defer_loading"], it["cache_control"]["type"]]))
        .collect();
    let listed = json!(["search_skills", null, "ephemeral"]);
    assert_eq!(tools, json!([["call_skill", true, null], listed, ["find_note", true, null]]));
    let [search, found] = [3, 4].map(|at| &body["messages"][at]["content"][0]);
    assert_eq!(found["tool_use_id"], search["id"]);
    assert_eq!(found["content"], json!([{"type": "tool_reference", "tool_name": "find_note"}]));
    assert!(found["cache_control"].is_object());

    let thinking = |model: Model| model.thinking(Thinking::High);
    let body = after_a_loaded_call("anthropic/claude-haiku-4-5", thinking).await.to_string();
    assert!(!body.contains("defer_loading") && body.contains("You now also have"), "{body}");
}

#[tokio::test]
async fn responses_gets_an_item_of_tools_and_their_namespace() {
    let body = after_a_loaded_call("openai-responses/gpt-5.6", |model| model).await;
    assert_eq!(body["tools"].as_array().unwrap().len(), 1);
    let items = body["input"].as_array().unwrap();
    assert_eq!(
        (&items[3]["type"], &items[3]["role"]),
        (&json!("additional_tools"), &json!("developer"))
    );
    assert_eq!(items[3]["tools"][0]["name"], "find_note");
    let calls = items.iter().filter(|item| item["type"] == "function_call");
    assert_eq!(
        Value::from_iter(calls.map(|call| call["namespace"].clone())),
        json!(["find_note", null])
    );
}

#[tokio::test]
async fn llama_server_gets_a_system_message_only_if_its_template_leaves_that_in_place() {
    let shown = |prompt: &str| HttpReply::json(200, &json!({"prompt": prompt}));
    for (template, roles) in [
        (shown("[[1]] [[2]] [[3]] [[4]] [[5]]"), json!(["user", "assistant", "system", "user"])),
        (shown("[[1]] [[4]] [[2]] [[3]] [[5]]"), json!(["user", "assistant", "user"])),
        (shown("[[1]] [[2]] [[3]] [[5]]"), json!(["user", "assistant", "user"])),
        (
            HttpReply::text(500, "System message must be first"),
            json!(["user", "assistant", "user"]),
        ),
    ] {
        let props = HttpReply::json(200, &json!({"chat_template": "Scripted."}));
        let server =
            MockServer::script([props, template, reply("chat", false), reply("chat", false)]);
        let server = server.await.unwrap();
        let agent = Agent::builder(server.model("llamacpp/m")).skills(harbour(&Runs::default()));
        let session = agent.build().unwrap().session();
        for message in ["The tide?", "The ferry?"] {
            session.send(message).await.unwrap();
        }
        let messages = server.received()[3].json()["messages"].take();
        assert_eq!(
            Value::from_iter(messages.as_array().unwrap().iter().map(|it| it["role"].clone())),
            roles
        );
        assert!(messages[2]["content"].as_str().unwrap().contains("Look up the ferry."));
        assert_stable_prefix(&server.received()[2..]);
    }
}

#[tokio::test]
async fn a_gateway_that_refuses_the_vendors_form_gets_the_plain_one() {
    let server = MockServer::start(|request| match request.json().to_string() {
        body if body.contains("defer_loading") || body.contains("tool_reference") => {
            let message = "tools.0.defer_loading: Extra inputs are not permitted";
            HttpReply::json(
                400,
                &json!({"error": {"type": "invalid_request_error", "message": message}}),
            )
        }
        _ => reply("anthropic", false),
    });
    let server = server.await.unwrap();
    let agent = Agent::builder(server.model("anthropic/claude-sonnet-5"));
    let session = agent.skills(harbour(&Runs::default())).build().unwrap().session();
    for message in ["The tide?", "The ferry?"] {
        session.send(message).await.unwrap();
    }
    assert_eq!(server.received().len(), 3);
    assert_stable_prefix(&server.received()[1..]);
    assert!(bodies(&server)[2].contains("Look up the ferry."));

    // Another process has to learn it again, and still extends what was sent.
    let afresh = session.agent().to_builder().model(server.model("anthropic/claude-sonnet-5"));
    afresh.build().unwrap().open(session.id()).send("The crane?").await.unwrap();
    assert_stable_prefix(&[server.received()[2].clone(), server.received()[4].clone()]);
}

#[derive(Clone, Default)]
struct Changing(Arc<Mutex<Arc<Skills>>>);

#[async_trait]
impl SkillSource for Changing {
    async fn skills(&self) -> Arc<Skills> {
        self.0.lock().clone()
    }
}

#[tokio::test]
async fn whatever_changes_in_a_source_is_appended() {
    let runs = Runs::default();
    let tool = |name: &str, about: &str| tide(Definition::new(name, about), &runs);
    let stages = [
        (vec![tool("a", "First A.")], "First A."),
        (vec![tool("a", "First A."), tool("b", "First B.")], "First B."),
        (vec![tool("a", "Second A."), tool("b", "First B.")], "Second A."),
        (vec![tool("a", "Second A.")], "are gone: b"),
        (vec![tool("a", "Second A."), tool("b", "Second B.")], "Second B."),
        (harbour(&runs).iter().cloned().collect(), "Look up the cargo."),
    ];
    for (id, mode) in MODELS {
        let (server, model) = serve(id, mode, &[]).await;
        let source = Changing::default();
        // A note makes the user's message one that is no longer the last.
        let remind = hook::before_step(|_| async {
            Ok(StepDecision::Add(vec![Note::new("time", "Noon.")]))
        });
        let session = Agent::builder(model)
            .source(source.clone())
            .middleware(remind)
            .build()
            .unwrap()
            .session();
        for (skills, news) in &stages {
            *source.0.lock() = Arc::new(skills.iter().cloned().collect());
            session.send("And the cargo?").await.unwrap();
            assert_eq!(
                bodies(&server).iter().filter(|it| it.contains(news)).count(),
                1,
                "{id}: {news}"
            );
        }
        assert!(!bodies(&server).last().unwrap().contains("Look up the tide."), "{id}");
        assert_eq!(prefix_breaks(&server.received()), [], "{id} in {mode} mode");
    }
}

#[tokio::test]
async fn the_bfcl_catalogue_starts_small_and_keeps_its_prefix() {
    let Some(skills) = public_skills("bfcl") else { return };
    let questions = public_data("bfcl.queries").unwrap();
    for (id, mode) in MODELS {
        let (server, model) = serve(id, mode, &[]).await;
        let session = Agent::builder(model).skills(skills.clone()).build().unwrap().session();
        for question in questions.iter().step_by(questions.len() / 10) {
            session.send(question["query"].as_str().unwrap()).await.unwrap();
        }
        assert_eq!(prefix_breaks(&server.received()), [], "{id} in {mode} mode");
        let first = session.report().await.unwrap().steps().next().unwrap().context.total;
        assert!((200..3000).contains(&first), "{id}: {first}");
    }
}

#[test]
fn the_bounds_and_tuples_of_old_drafts_still_hold() {
    let page = json!({"type": "integer", "minimum": 0, "exclusiveMinimum": true});
    let range = json!({"type": "array", "items": [page, page], "additionalItems": false});
    let schema = Schema::new(json!({"properties": {"range": range}})).unwrap();
    let fits = |range: Value| schema.check(json!({"range": range})).is_ok();
    assert!(fits(json!([1, 2])) && !fits(json!([0, 2])) && !fits(json!([1, 2, 3])));
    assert_eq!(schema.advertised()["properties"]["range"]["prefixItems"][0]["exclusiveMinimum"], 0);
}

#[tokio::test]
async fn every_real_mcp_schema_loads_and_is_sent_on_every_protocol() {
    let Some(skills) = public_skills("mcp") else { return };
    let names: Vec<_> = skills.iter().map(|skill| skill.name().to_owned()).collect();
    for skill in &skills {
        for vendor in Vendor::built_in() {
            let sent = vendor.tool_schema(&skill.spec());
            assert!(
                jsonschema::draft202012::meta::is_valid(&sent) && sent["type"] == "object",
                "{sent}"
            );
        }
        let checked = skill.schema().check(json!({}));
        assert!(checked.err().is_none_or(|error| error.code() == Code::InvalidInput), "{skill:?}");
    }
    for (id, mode) in MODELS {
        let (server, model) = serve(id, mode, &[]).await;
        let wanted = names.clone();
        let load_all = hook::before_step(move |turn| {
            let names = wanted.clone();
            async move { turn.load_skills(names).await.map(|()| StepDecision::Proceed) }
        });
        let agent = Agent::builder(model).skills(skills.clone()).middleware(load_all);
        agent.build().unwrap().session().send("Hello.").await.unwrap();
        let body = &bodies(&server)[0];
        assert!(
            names.iter().all(|name| body.contains(name)) && !body.contains("x-field-order"),
            "{id}"
        );
    }
}
