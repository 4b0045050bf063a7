//! With every setting at its default, a turn survives each of these over real HTTP.

use std::time::Duration;

use autoclaw_core::{json, prelude::*, session::Event};
use autoclaw_testkit::server::{HttpReply, MockServer};

use crate::fixtures::*;

fn half_a_reply() -> HttpReply {
    let call = json!({
        "index": 0,
        "id": "k",
        "function": {"name": "save_note", "arguments": "{\"note\":\"a\"}"},
    });
    HttpReply::events([json!({"choices": [{"delta": {"content": "Hel", "tool_calls": [call]}}]})])
}

/// Runs a turn whose first reply is `first`. Returns the text as a reader of the stream would have
/// it, and the last request. With `skip`, the clock jumps ahead once that is seen.
async fn survive(first: HttpReply, skip: fn(&Update) -> bool) -> (Session, String) {
    let server = MockServer::script([first, HttpReply::chat_text("Hello.")]).await.unwrap();
    let saves = Runs::default();
    let hang = skill(reads("hang"), |_, cx| async move {
        cx.progress("hanging");
        std::future::pending::<Result<()>>().await
    });
    let agent = notes_agent(server.model("openai/some-model"), &saves)
        .skills(hang)
        .skills(skill(reads("boom"), |arguments, _| async move {
            Ok(arguments["absent"].as_u64().unwrap())
        }))
        .skills(skill(reads("huge"), |_, _| async {
            Ok(format!("HEAD {} TAIL", "word ".repeat(1 << 20)))
        }));
    let session = agent.build().unwrap().session();

    let mut updates = session.send("go").stream();
    let mut shown = String::new();
    while let Some(update) = updates.next().await {
        let update = update.unwrap();
        if skip(&update) {
            tokio::spawn(async {
                tokio::time::sleep(Duration::from_millis(50)).await;
                tokio::time::pause();
                tokio::time::advance(Duration::from_secs(61)).await;
                tokio::time::resume();
            });
        }
        match update {
            Update::Text(text) => shown.push_str(&text),
            Update::Restart => shown.clear(),
            Update::Done(reply) => assert_eq!(reply.answer().unwrap(), "Hello."),
            _ => {}
        }
    }
    assert_eq!((shown.as_str(), saves.count()), ("Hello.", 0));
    let last =
        server.received().remove(1).json()["messages"].as_array().unwrap().last().unwrap().clone();
    (session, last["content"].as_str().unwrap().into())
}

async fn failure(session: &Session) -> Error {
    let failed =
        |event| if let Event::RequestFailed { error, .. } = event { Some(error) } else { None };
    events(session).await.into_iter().find_map(failed).unwrap()
}

#[tokio::test]
async fn a_violated_constraint() {
    let (_, told) =
        survive(HttpReply::chat_call("find_note", json!({"query": "a", "limit": 5000})), |_| false)
            .await;
    assert!(told.contains("ERROR_INVALID_INPUT") && told.contains("/limit"), "{told}");
}

#[tokio::test]
async fn an_unknown_skill() {
    let (_, told) = survive(HttpReply::chat_call("find_notes", "{}"), |_| false).await;
    assert!(told.contains("ERROR_TOOL_NOT_FOUND") && told.contains("`find_note`"), "{told}");
}

#[tokio::test]
async fn a_panic() {
    let (_, told) = survive(HttpReply::chat_call("boom", "{}"), |_| false).await;
    assert!(told.contains("ERROR_SKILL_FAILED") && told.contains("panicked"), "{told}");
}

#[tokio::test]
async fn a_hang() {
    let (_, told) = survive(HttpReply::chat_call("hang", "{}"), |update| {
        matches!(update, Update::Progress { .. })
    })
    .await;
    assert!(told.contains("ERROR_SKILL_TIMEOUT"), "{told}");
}

#[tokio::test]
async fn a_result_of_five_megabytes() {
    let (session, told) = survive(HttpReply::chat_call("huge", "{}"), |_| false).await;
    assert!(told.starts_with("HEAD") && told.ends_with("TAIL") && told.contains("recall(handle=3"));
    assert!(told.len() < 200_000 && results(&session).await[0].text().len() > 5_000_000);
}

#[tokio::test]
async fn a_cut_stream() {
    for (reply, code) in
        [(half_a_reply().then_cut(), Code::NetworkUnreachable), (half_a_reply(), Code::BadResponse)]
    {
        let (session, told) = survive(reply, |_| false).await;
        assert_eq!((failure(&session).await.code(), told.as_str()), (&code, "go"));
    }
}

#[tokio::test]
async fn a_stalled_stream() {
    let (session, _) =
        survive(half_a_reply().then_stall(), |u| matches!(u, Update::Text(text) if text == "Hel"))
            .await;
    assert_eq!(failure(&session).await.code(), Code::NetworkTimeout);
}

#[tokio::test]
async fn a_rate_limit() {
    let limited = HttpReply::json(429, &json!({"error": {"message": "Slow down"}}))
        .header("retry-after", "0.6");
    let error = failure(&survive(limited, |_| false).await.0).await;
    assert_eq!(
        (error.code(), error.retry_after()),
        (&Code::RateLimit, Some(Duration::from_millis(600)))
    );
}

#[tokio::test]
async fn a_server_that_is_not_running_is_named() {
    // A socket that is bound and not listening refuses connections, and keeps its port from other
    // tests.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = format!("http://{}/v1", closed.local_addr().unwrap());
    let agent = Agent::builder(Model::new("llamacpp/any").base_url(&address)).build().unwrap();
    let error = agent.session().send("go").await.unwrap_err();
    assert_eq!(error.code(), Code::NetworkUnreachable);
    assert!(
        error.message().contains(&address) && error.hint().unwrap().contains("llama-server"),
        "{error}"
    );
}

#[test]
fn retries_back_off_and_honour_the_server() {
    let retry = autoclaw_core::policy::Retry::default();
    let busy = Error::new(Code::Overloaded, "");
    for (attempt, longest) in [(1, 500), (2, 1000), (3, 2000)] {
        assert!((longest / 2..=longest).contains(&retry.wait(&busy, attempt).unwrap().as_millis()));
    }
    let asks =
        |seconds| retry.wait(&busy.clone().with_retry_after(Duration::from_secs(seconds)), 1);
    assert_eq!((asks(30), asks(3600)), (Some(Duration::from_secs(30)), None));
    assert_eq!((retry.wait(&busy, 4), retry.wait(&Error::new(Code::Auth, ""), 1)), (None, None));
}
