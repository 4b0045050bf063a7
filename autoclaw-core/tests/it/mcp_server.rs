//! The server, against our own client.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use autoclaw_core::{
    Value, async_trait,
    human::{Answer, Human, Question},
    json,
    mcp::{Config, Connection, Mcp, Server},
    policy::Permissions,
    prelude::*,
    session::{MemoryStore, SessionKey, Store},
    skill::SkillSource,
};
use autoclaw_testkit::Scripted;
use futures_util::future::{join_all, try_join_all};

use crate::{
    fixtures::*,
    mcp_client::{call_with, connect},
};

/// A person who answers each question by a rule.
pub(crate) struct Answering(pub(crate) fn(&str) -> &'static str);

#[async_trait]
impl Human for Answering {
    async fn ask(&self, _session: &SessionKey, question: &Question) -> Result<Option<Answer>> {
        Ok(Some(question.read_answer(self.0(&question.text))))
    }
}

pub(crate) fn served() -> Skills {
    let greet = skill(reads("greet").approval(), |_, cx| async move {
        Ok(format!("Hello, {}.", cx.ask("Who?").await?))
    });
    let charge = skill(writes("charge").env("BANK_KEY"), |_, cx| async move {
        cx.state().update("tries", |tries: &mut u32| *tries += 1)?;
        match cx.state().get::<u32>("tries")? {
            Some(1) => Ok(()),
            _ => {
                Err(Error::new("ERROR_CARD_DECLINED", "hunter2! said no").with_hint("Use another."))
            }
        }
    });
    Skills::new().skill::<FindNote>().with(greet).with(charge)
}

#[tokio::test]
async fn results_state_and_error_codes_survive_the_trip() {
    let server = Server::new(served()).secret("BANK_KEY", "hunter2!").http(0).await.unwrap();
    let mcp = connect(Connection::http(server.url())).await;
    let cx = Context::default();
    let found = call_with(&mcp, "find_note", json!({"query": "tea"}), &cx).await.unwrap();
    assert_eq!(found.value(), &json!({"query": "tea"}));
    call_with(&mcp, "charge", json!({}), &cx).await.unwrap();
    let declined =
        Error::new("ERROR_CARD_DECLINED", "[secret BANK_KEY] said no").with_hint("Use another.");
    assert_eq!(call_with(&mcp, "charge", json!({}), &cx).await.unwrap_err(), declined);
}

#[tokio::test]
async fn state_in_a_store_outlives_the_server_and_is_shared_with_agents() {
    let count = skill(writes("count"), |_, cx| async move {
        cx.state().update("calls", |calls: &mut u32| *calls += 1)?;
        cx.state().set("key", "hunter2!")?;
        cx.tenant_state().update("calls", |calls: &mut u32| *calls += 1).await?;
        Ok(format!("{} {}", cx.session_id(), cx.handle()))
    });
    let store = Arc::new(MemoryStore::new());
    let cx = Context::default();
    let server = Server::new(count).secret("KEY", "hunter2!").store(store.clone(), "acme");
    let mut idempotency_keys = BTreeSet::new();
    for server in [server.clone().session("s"), server.clone().session("s"), server.clone()] {
        let server = server.http(0).await.unwrap();
        let mcp = connect(Connection::http(server.url())).await;
        let calls = try_join_all((0..5).map(|_| call_with(&mcp, "count", json!({}), &cx)));
        idempotency_keys
            .extend(calls.await.unwrap().iter().map(|output| output.to_text().into_owned()));
    }
    assert_eq!(idempotency_keys.len(), 15);
    let agent = Agent::builder(Scripted::new()).shared_store(store.clone()).build().unwrap();
    let agent = agent.for_tenant("acme").unwrap();
    let view = agent.open("s").view().await.unwrap();
    assert_eq!(json!(view.values()), json!({"calls": 10, "key": "[secret KEY]"}));
    assert_eq!(agent.tenant_state().get::<u32>("calls").await.unwrap(), Some(15));
    assert_eq!(agent.archive().list(None, 9).await.unwrap().len(), 1);

    let _turn = store.lease(&SessionKey::new("acme", "s")).await.unwrap();
    let server = server.session("s").http(0).await.unwrap();
    let mcp = connect(Connection::http(server.url())).await;
    let busy = call_with(&mcp, "count", json!({}), &cx).await.unwrap_err();
    assert_eq!(busy.code(), Code::SessionBusy);
    assert_eq!(agent.tenant_state().get::<u32>("calls").await.unwrap(), Some(15));
}

#[tokio::test]
async fn two_servers_on_one_session_lose_no_update() {
    for rules in [reads("count"), writes("count")] {
        let count = skill(rules, |_, cx| async move {
            let calls = cx.state().get::<u32>("calls")?.unwrap_or(0) + 1;
            tokio::time::sleep(Duration::from_millis(5)).await;
            cx.state().set("calls", &calls).map(|()| calls)
        });
        let server = Server::new(count).session("s");
        let cx = Context::default();
        let servers = try_join_all([server.clone().http(0), server.http(0)]).await.unwrap();
        let hosts = join_all(servers.iter().map(|one| connect(Connection::http(one.url())))).await;
        let calls = (0..12).map(|call| call_with(&hosts[call % 2], "count", json!({}), &cx));
        let outputs = try_join_all(calls).await.unwrap();
        assert_eq!(BTreeSet::from_iter(outputs.iter().map(|output| output.to_text())).len(), 12);
    }
}

#[tokio::test]
async fn permissions_apply_and_the_hosts_user_is_asked() {
    let server = Server::new(served()).secret("BANK_KEY", "k").permissions(Permissions::ReadOnly);
    let server = server.http(0).await.unwrap();
    let mcp = connect(Connection::http(server.url())).await;
    assert!(!mcp.skills().await.contains("mcp__s__charge"));
    let greet = async |cx: Context| call_with(&mcp, "greet", json!({}), &cx).await;
    for cx in [Context::default(), Context::default().with_human(Answering(|_| "no"))] {
        assert_eq!(greet(cx).await.unwrap_err().code(), Code::PermissionDenied);
    }
    let ada = Answering(|question| if question.contains("Run `greet`") { "yes" } else { "Ada" });
    assert_eq!(greet(Context::default().with_human(ada)).await.unwrap().to_text(), "Hello, Ada.");
}

#[tokio::test]
async fn other_origins_hosts_and_tokens_are_refused() {
    let notes = || Server::new(Skills::new().skill::<FindNote>());
    let open = notes().http(0).await.unwrap();
    let guarded = notes().token("hunter2!").http(0).await.unwrap();
    let config = Config::new()
        .server("host", Connection::http(open.url()).header("Host", "rebound.example"))
        .server("origin", Connection::http(open.url()).header("Origin", "https://other.example"))
        .server("right", Connection::http(guarded.url()).bearer("hunter2!"))
        .server("wrong", Connection::http(guarded.url()).bearer("hunter3!"));
    let mcp = Mcp::connect(config).await;
    assert_eq!(mcp.problems().iter().map(Error::code).collect::<Vec<_>>(), [&Code::Auth; 3]);
    assert_eq!(
        mcp.skills().await.iter().map(|skill| skill.name()).collect::<Vec<_>>(),
        ["mcp__right__find_note"]
    );
    assert_eq!(notes().http_at("0.0.0.0:0").await.unwrap_err().code(), Code::Config);
}

/// Calls `pay` as a host of protocol 2026-07-28 would, with its own words for `elicitation`.
async fn pay(url: &str, elicitation: Value, mut call: Value) -> Value {
    call["name"] = "pay".into();
    call["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "1"},
        "io.modelcontextprotocol/clientCapabilities": {"elicitation": elicitation},
    });
    let request = reqwest::Client::builder().no_proxy().build().unwrap().post(url);
    let request = request
        .header("accept", "application/json, text/event-stream")
        .header("content-type", "application/json")
        .header("mcp-protocol-version", "2026-07-28")
        .header("mcp-method", "tools/call")
        .header("mcp-name", "pay")
        .body(
            json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}).to_string(),
        );
    let body = request.send().await.unwrap().text().await.unwrap();
    let message: Value = body[body.find('{').unwrap()..].trim().parse().unwrap();
    message.get("result").unwrap_or_else(|| panic!("{message}")).clone()
}

#[tokio::test]
async fn an_approval_is_good_once_and_only_for_the_call_that_was_shown() {
    let paid = Runs::default();
    let skill = skill(writes("pay").approval(), {
        let paid = paid.clone();
        move |_, _| std::future::ready(Ok(paid.add()))
    });
    let server = Server::new(skill).http(0).await.unwrap();
    let url = server.url();
    let forms = json!({"form": {}});
    let asked = pay(&url, forms.clone(), json!({"arguments": {"n": 1}})).await;
    let (key, question) = asked["inputRequests"].as_object().unwrap().iter().next().unwrap();
    let field = question["params"]["requestedSchema"]["required"][0].as_str().unwrap();
    for (amount, payments) in [(999, 0), (1, 1), (1, 1)] {
        let approved = json!({
            "arguments": {"n": amount},
            "requestState": asked["requestState"],
            "inputResponses": {key: {"action": "accept", "content": {field: true}}},
        });
        pay(&url, forms.clone(), approved).await;
        assert_eq!(paid.count(), payments);
    }

    let refused = pay(&url, json!({"url": {}}), json!({"arguments": {"n": 1}})).await;
    assert!(refused["isError"] == true && refused.get("inputRequests").is_none(), "{refused}");
}
