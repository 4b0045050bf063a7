//! Tools that the provider runs, skills that are loaded later, and blocks that only a provider knows.

use autoclaw_core::{
    Value, json,
    message::{Cost, HostedTool, Usage},
    prelude::*,
    provider::Request,
};
use autoclaw_testkit::{
    Scripted, golden,
    server::{HttpReply, MockServer},
};

use crate::fixtures::*;

/// The second request of a session whose first reply is `first`: to the same model, and to another.
async fn sent_back(provider: &str, first: HttpReply) -> [Value; 2] {
    let mut first = Some(first);
    let server = MockServer::start(move |_| first.take().unwrap_or(HttpReply::text(401, "no")));
    let server = server.await.unwrap();
    let agent = Agent::builder(server.model(&format!("{provider}/one")))
        .hosted_tool("search", json!({"type": "the_vendors_search"}));
    agent.clone().build().unwrap().open("s").send("Search.").await.unwrap();
    assert!(server.received()[0].json()["tools"].to_string().contains("the_vendors_search"));
    for name in ["one", "other"] {
        let agent = agent.clone().model(server.model(&format!("{provider}/{name}")));
        agent.build().unwrap().open("s").send("More.").await.unwrap_err();
    }
    [1, 2].map(|index| server.received()[index].json())
}

#[tokio::test]
async fn unknown_blocks_go_back_whole_and_only_to_their_own_model() {
    let blocks = json!([
        {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {"query": "tide"}},
        {"type": "web_search_tool_result", "tool_use_id": "srv_1", "content": [{"url": "harbour"}]},
        {"type": "text", "text": "At six.", "citations": [{"url": "harbour"}]},
    ]);
    let reply = json!({"content": blocks, "stop_reason": "end_turn"});
    let [own, other] = sent_back("anthropic", HttpReply::json(200, &reply)).await;
    assert_eq!(own["messages"][1]["content"], blocks);
    assert_eq!(other["messages"][1]["content"], json!([{"type": "text", "text": "At six."}]));

    let search = json!({"type": "web_search_call", "id": "ws_1", "action": {"query": "tide"}});
    let words = json!({"type": "message", "id": "msg_1", "content": [{"text": "At six."}]});
    let reply = json!({"status": "completed", "output": [search, words]});
    let [own, other] = sent_back("openai-responses", HttpReply::json(200, &reply)).await;
    assert_eq!((&own["input"][1], &own["input"][2]["id"]), (&search, &json!("msg_1")));
    assert!(!other.to_string().contains("ws_1") && !other.to_string().contains("msg_1"));

    let parts =
        json!([{"executableCode": {"code": "6"}, "thoughtSignature": "s"}, {"text": "Six."}]);
    let reply = json!({"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}]});
    let [own, other] = sent_back("gemini", HttpReply::json(200, &reply)).await;
    assert_eq!(own["contents"][1]["parts"], parts);
    assert_eq!(other["contents"][1]["parts"], json!([{"text": "Six."}]));
}

#[tokio::test]
async fn a_paused_reply_goes_back_as_it_is_and_its_parts_make_one_answer() {
    let search =
        json!({"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {}});
    let paused = |content: Value| {
        let container = json!({"id": "box_1"});
        HttpReply::json(
            200,
            &json!({"content": content, "container": container, "stop_reason": "pause_turn"}),
        )
    };
    let cited = json!([{"url": "https://harbour.test", "title": "Tides", "cited_text": "06:00"}]);
    let last = json!([{"type": "text", "text": "six.", "citations": cited}]);
    let script = || {
        MockServer::script([
            paused(json!([search])),
            paused(json!([{"type": "text", "text": "At "}])),
            HttpReply::json(200, &json!({"content": last, "stop_reason": "end_turn"})),
        ])
    };
    let server = script().await.unwrap();
    let agent = |server: &MockServer| {
        Agent::builder(server.model("anthropic/m")).hosted(HostedTool::WebSearch)
    };
    let folder = tempfile::TempDir::new().unwrap();
    let session = agent(&server).build().unwrap().session();
    let reply = session.send("When?").await.unwrap();
    assert_eq!((reply.answer().unwrap(), reply.steps), ("At six.", 3));
    let source = json!({"url": "https://harbour.test", "title": "Tides", "quote": "06:00", "passage": "six."});
    assert_eq!(json!(reply.citations), json!([source]));
    let second = server.received()[1].json();
    assert_eq!(second["messages"][1]["content"][0]["id"], "srv_1");
    assert_eq!(second["messages"][1]["content"].as_array().unwrap().len(), 1);
    assert_eq!(second["container"], "box_1");

    let file = folder.path().join("paused.jsonl");
    session.transcript().await.unwrap().save(&file).await.unwrap();
    assert_eq!(golden(&file).all_stubbed().replay(agent(&server)).await.text(), "At six.");

    let server = script().await.unwrap();
    let request = Request::new("When?").tool(HostedTool::WebSearch);
    let response = server.model("anthropic/m").ask(request).await.unwrap();
    assert_eq!((response.text().as_str(), response.citations.len()), ("At six.", 1));
}

#[tokio::test]
async fn gemini_goes_on_from_its_token_and_without_one_is_cut_off() {
    let hop = |text: &str, reason: &str, token: Option<&str>| {
        let content = json!({"parts": [{"text": text}]});
        let candidate =
            json!({"content": content, "finishReason": reason, "continuationToken": token});
        HttpReply::json(200, &json!({"candidates": [candidate]}))
    };
    let server = MockServer::script([
        hop("One, ", "CONTINUATION", Some("a")),
        hop("", "CONTINUATION", Some("b")),
        hop("two.", "STOP", None),
        hop("Half", "CONTINUATION", None),
    ]);
    let server = server.await.unwrap();
    let session = Agent::builder(server.model("gemini/m")).build().unwrap().session();
    assert_eq!(session.send("Count.").await.unwrap().answer().unwrap(), "One, two.");
    assert_eq!(session.send("More.").await.unwrap().outcome, Outcome::CutOff);

    let sent: Vec<_> = server.received().iter().map(|request| request.json()).collect();
    let tokens: Value = sent.iter().map(|body| body["continuationToken"].clone()).collect();
    assert_eq!(tokens, json!([null, "a", "b", null]));
    assert_eq!(sent[2]["contents"], sent[0]["contents"]);
    assert!(sent[3]["contents"].to_string().contains("One, "));
}

#[tokio::test]
async fn a_stock_hosted_tool_is_refused_where_the_protocol_has_none() {
    let server = MockServer::script([]).await.unwrap();
    for model in ["groq/m", "gemini/gemini-2.5-flash"] {
        let agent =
            Agent::builder(server.model(model)).skill::<FindNote>().hosted(HostedTool::WebSearch);
        let error = agent.build().unwrap().session().send("Search.").await.unwrap_err();
        assert!(error.code() == Code::InvalidRequest && error.hint().is_some(), "{error}");
    }
    assert!(server.received().is_empty());
}

#[tokio::test]
async fn usage_has_reasoning_and_the_providers_cost_for_each_model() {
    let usage = json!({
        "prompt_tokens": 10,
        "completion_tokens": 7,
        "completion_tokens_details": {"reasoning_tokens": 5},
        "cost": 0.1,
    });
    let choice = json!({"message": {"content": "Hi."}, "finish_reason": "stop"});
    let reply = json!({"id": "gen-1", "choices": [choice], "usage": usage});
    let server = MockServer::start(move |_| HttpReply::json(200, &reply)).await.unwrap();
    let agent = Agent::builder(server.model("openrouter/priced"));
    let session = agent.clone().build().unwrap().open("s");
    for _ in 0..3 {
        session.send("Hello.").await.unwrap();
    }
    let total = session.view().await.unwrap().usage();
    assert_eq!((total.reasoning, total.cost), (15, Cost::from_dollars(0.3)));
    assert!(json!(events(&session).await).to_string().contains("gen-1"));

    let mut unpriced = Scripted::text_reply("Hi.");
    unpriced.usage = Usage::new(4, 1);
    let agent = agent.model(Scripted::new().reply(unpriced)).build().unwrap();
    let reply = agent.open("s").send("Hello.").await.unwrap();
    assert_eq!(reply.usage_by_model.of("scripted/model"), Usage::new(4, 1));
    let view = session.view().await.unwrap();
    assert_eq!(view.usage().cost, None, "an unknown cost is not zero");
    assert_eq!(view.usage_by_model().of("openrouter/priced"), total);
}

#[test]
fn a_hosted_tool_needs_a_name_of_its_own_and_an_object() {
    for (name, definition) in [("recall", json!({})), ("search", json!("web_search"))] {
        let agent = Agent::builder(Scripted::new()).hosted_tool(name, definition);
        assert!(agent.build().unwrap_err().message().contains(name));
    }
}
