//! What is kept of a request that breaks off, is cancelled or is dropped.

use std::time::Duration;

use autoclaw_core::{
    json,
    policy::{Budget, Quota, Retry},
    prelude::*,
    session::{Event, PartialReply},
};
use autoclaw_testkit::server::{HttpReply, MockServer};

use crate::fixtures::*;

fn half_a_reply() -> HttpReply {
    HttpReply::events([json!({"choices": [{"delta": {"content": "The tide is"}}]})])
}

async fn partials(session: &Session) -> Vec<PartialReply> {
    let partial = |event| match event {
        Event::RequestFailed { partial, .. } => partial.map(|partial| *partial),
        _ => None,
    };
    events(session).await.into_iter().filter_map(partial).collect()
}

/// Streams a turn until its first words, and then cancels it or drops it.
async fn interrupt(session: &Session, is_dropped: bool) {
    let mut updates = session.send("When is the tide?").stream();
    while let Some(update) = updates.next().await {
        match update {
            Ok(Update::Text(_)) if is_dropped => return,
            Ok(Update::Text(_)) => assert!(session.cancel()),
            Ok(_) => {}
            Err(error) => assert_eq!(error.code(), Code::Cancelled),
        }
    }
}

#[tokio::test]
async fn what_the_user_has_read_is_logged_and_counts_against_the_quota() {
    for is_dropped in [false, true] {
        let server = MockServer::start(|_| half_a_reply().then_stall()).await.unwrap();
        let quota = Quota::per(Duration::from_secs(1 << 40)).tokens(1);
        let agent = Agent::builder(server.model("openai/model")).middleware(quota);
        let session = agent.build().unwrap().session();
        interrupt(&session, is_dropped).await;
        if is_dropped {
            // A dropped turn leaves the counting to a task.
            tokio::task::yield_now().await;
        }
        let session = session.agent().open(session.id());
        assert_eq!(session.send("Again.").await.unwrap_err().code(), Code::Quota);

        let [partial] = &partials(&session).await[..] else { panic!() };
        assert_eq!((&*partial.text, &*partial.model), ("The tide is", "openai/model"));
        assert!(partial.usage.estimated && partial.usage.input > 0 && partial.usage.output > 0);
        assert_eq!(session.view().await.unwrap().usage(), partial.usage);
        assert_eq!(session.report().await.unwrap().totals.output, Some(partial.usage.output));
    }
}

#[tokio::test]
async fn a_reply_that_breaks_off_counts_and_a_refusal_to_serve_does_not() {
    let start = json!({"type": "message_start", "message": {"usage": {"input_tokens": 70}}});
    let whole = json!({
        "content": [{"type": "text", "text": "Six."}],
        "usage": {"input_tokens": 70, "output_tokens": 2},
    });
    let replies = [
        HttpReply::text(529, "overloaded"),
        HttpReply::events([start]),
        HttpReply::json(200, &whole),
    ];
    let server = MockServer::script(replies).await.unwrap();
    let agent = Agent::builder(server.model("anthropic/model"));
    let session =
        agent.retry(Retry::times(2).first_wait(Duration::ZERO)).build().unwrap().session();
    let reply = session.send("When is the tide?").await.unwrap();
    assert_eq!((reply.usage.input, reply.usage.output), (140, 2));
    assert_eq!(partials(&session).await.len(), 1);
}

#[tokio::test]
async fn middleware_that_retries_for_ever_does_not_outlast_a_cancellation() {
    let stubborn = autoclaw_core::hook::around_request(|_, call, next| async move {
        loop {
            if let Ok(response) = next.run(call.clone()).await {
                return Ok(response);
            }
        }
    });
    let server = MockServer::start(|_| half_a_reply().then_stall()).await.unwrap();
    let agent = Agent::builder(server.model("openai/model")).middleware(stubborn);
    interrupt(&agent.build().unwrap().session(), false).await;
    assert_eq!(server.received().len(), 1);
}

#[tokio::test]
async fn a_retry_after_half_a_reply_counts_as_a_request() {
    let server = MockServer::start(|_| half_a_reply()).await.unwrap();
    let quota = Quota::per(Duration::from_secs(1 << 40)).requests(3);
    let agent = Agent::builder(server.model("openai/model")).middleware(quota);
    let session =
        agent.retry(Retry::times(2).first_wait(Duration::ZERO)).build().unwrap().session();
    assert_ne!(session.send("When is the tide?").await.unwrap_err().code(), Code::Quota);
    assert_eq!(session.resume().await.unwrap_err().code(), Code::Quota);
}

#[tokio::test]
async fn a_golden_replays_a_budget_that_half_a_reply_has_spent() {
    let call = json!({"id": "a", "function": {"name": "find_note", "arguments": "{}"}});
    let choice = json!({"message": {"tool_calls": [call]}, "finish_reason": "tool_calls"});
    let usage = json!({"prompt_tokens": 1, "completion_tokens": 2});
    let calling = HttpReply::json(200, &json!({"choices": [choice], "usage": usage}));
    let replies = [half_a_reply(), calling, HttpReply::chat_text("Unknown.")];
    let server = MockServer::script(replies).await.unwrap();
    let agent = notes_agent(server.model("openai/model"), &Runs::default())
        .retry(Retry::times(1).first_wait(Duration::ZERO))
        .budget(Budget::default().tokens(10));
    let session = agent.clone().build().unwrap().session();
    assert_eq!(session.send("When is the tide?").await.unwrap().outcome, Outcome::OutOfBudget);

    let file = tempfile::NamedTempFile::new().unwrap();
    session.transcript().await.unwrap().save(file.path()).await.unwrap();
    autoclaw_testkit::golden(file.path()).replay(agent).await;
}
