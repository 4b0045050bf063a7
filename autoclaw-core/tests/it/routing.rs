use autoclaw_core::{
    async_trait,
    hook::{Middleware, ModelCall, NextRequest, Turn},
    json,
    message::{Response, ToolMode},
    policy::Retry,
    prelude::*,
    session::Event,
};
use autoclaw_testkit::{
    Scripted,
    server::{HttpReply, MockServer},
};

use crate::fixtures::*;

#[tokio::test(start_paused = true)]
async fn a_fallback_is_logged_and_lasts_for_the_turn() {
    let down = || Error::new(Code::Overloaded, "busy");
    let first = Scripted::new()
        .fail(down())
        .fail(down())
        .say("first again")
        .fail(Error::new(Code::InvalidRequest, "wrong"));
    let second = Scripted::new().fail(Error::new(Code::Quota, "spent"));
    let third = Scripted::new().call("x", "{}").say("third");
    let agent = Agent::builder(&first)
        .retry(Retry::times(1))
        .fallback(Model::custom("scripted/second", second));
    let session =
        agent.fallback(Model::custom("scripted/third", third.clone())).build().unwrap().session();

    assert_eq!(session.send("a").await.unwrap().text, "third");
    assert_eq!(session.send("b").await.unwrap().text, "first again");
    assert_eq!(
        (session.send("c").await.unwrap_err().code(), third.requests().len()),
        (&Code::InvalidRequest, 2)
    );
    let mut logged = events(&session).await;
    logged.retain(|event| matches!(event, Event::FellBack { .. }));
    let fell = |to: &str, because| Event::fell_back(to, because);
    assert_eq!(
        logged,
        [fell("scripted/second", Code::Overloaded), fell("scripted/third", Code::Quota)]
    );
}

/// Only the address is checked here. Nothing is sent.
#[test]
fn local_only_refuses_every_address_that_is_not_loopback_or_named() {
    let at = |url: &str| Model::new("llamacpp/m").base_url(url).local_only();
    for local in ["http://127.0.0.1:1", "http://LOCALHOST:1", "http://[::1]:1", "http://127.9.9.9"]
    {
        at(local).check().unwrap();
    }
    for remote in [
        "http://gpu.invalid",
        "http://127.0.0.1.invalid",
        "http://localhost@gpu.invalid",
        "http://192.0.2.1",
    ] {
        assert_eq!(at(remote).check().unwrap_err().code(), Code::PermissionDenied, "{remote}");
    }
    at("http://gpu.invalid:8080").allow_host("GPU.invalid").check().unwrap();
    let with_cloud = Agent::builder(at("http://127.0.0.1:1"))
        .fallback(Model::new("openai/m").base_url("https://cloud.invalid"));
    assert_eq!(with_cloud.build().unwrap_err().code(), Code::PermissionDenied);
}

struct Divert(Model);

#[async_trait]
impl Middleware for Divert {
    async fn around_request(
        &self,
        _: &Turn,
        mut call: ModelCall,
        next: NextRequest<'_>,
    ) -> Result<Response> {
        call.model = self.0.clone();
        next.run(call).await
    }
}

#[tokio::test]
async fn local_only_holds_against_middleware_and_ollamas_cloud_models() {
    let server = MockServer::start(|_| {
        HttpReply::json(200, &json!({"remote_host": "https://cloud.invalid"}))
    })
    .await
    .unwrap();
    let diverted = Agent::builder(server.model("llamacpp/m").local_only())
        .middleware(Divert(server.model("openai/m")));
    for agent in [diverted, Agent::builder(server.model("ollama/big").local_only())] {
        assert_eq!(
            agent.build().unwrap().session().send("private").await.unwrap_err().code(),
            Code::PermissionDenied
        );
    }
    assert!(server.received().iter().all(|request| request.path == "/api/show"));
}

#[tokio::test]
async fn the_window_comes_from_the_user_then_the_server_then_the_table() {
    let shown = |parameters: &str| {
        json!({
            "capabilities": ["completion", "tools"],
            "parameters": parameters,
            "model_info": {"general.architecture": "q", "q.context_length": 40_000},
        })
    };
    let cases = [
        (
            "vllm/m",
            json!({
                "data": [{"id": "other", "max_model_len": 1}, {"id": "m", "max_model_len": 9000}],
            }),
            Some(9000),
        ),
        ("ollama/m", shown("top_k 5"), Some(16_384)),
        ("ollama/m", shown("top_k 5\nnum_ctx     90000"), Some(40_000)),
        ("openrouter/openai/gpt-4o", json!(null), Some(128_000)),
        ("llamacpp/gpt-4o", json!(null), None),
    ];
    for (id, answer, window) in cases {
        let server = MockServer::start(move |_| HttpReply::json(200, &answer)).await.unwrap();
        let route = server.model(id).route().await.unwrap();
        assert_eq!((route.window, route.tool_mode), (window, ToolMode::Native), "{id}");
        assert_eq!(server.model(id).context_window(5000).route().await.unwrap().window, Some(5000));
    }
}
