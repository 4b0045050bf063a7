//! A call has one id in a stream, from its first delta to its result.

use std::time::Duration;

use autoclaw_core::{
    Value, agent::AgentBuilder, hook, json, message::Note, policy::Retry, prelude::*,
};
use autoclaw_testkit::server::{HttpReply, MockServer};

use crate::fixtures::*;

/// Two calls whose deltas take turns.
fn two_calls() -> Vec<Value> {
    let delta = |index: u8, name: Option<&str>, arguments: &str| {
        let call = json!({"index": index, "function": {"name": name, "arguments": arguments}});
        json!({"choices": [{"delta": {"tool_calls": [call]}}]})
    };
    vec![
        delta(0, Some("find_note"), r#"{"query":"#),
        delta(1, Some("save_note"), r#"{"note":"#),
        delta(0, None, r#""a"}"#),
        delta(1, None, r#""b"}"#),
        json!({"choices": [{"delta": {}, "finish_reason": "tool_calls"}]}),
    ]
}

/// The type and the call of each update that is about calls, after a trip through JSON.
async fn outline(replies: Vec<HttpReply>, adjust: fn(AgentBuilder) -> AgentBuilder) -> String {
    let replies = replies.into_iter().chain([HttpReply::chat_text("Done.")]);
    let server = MockServer::script(replies).await.unwrap();
    let agent = notes_agent(server.model("openai/model"), &Runs::default());
    let agent = adjust(agent.retry(Retry::times(1).first_wait(Duration::ZERO)));
    let mut updates = agent.build().unwrap().session().send("Go.").stream();
    let mut outline = Vec::new();
    while let Some(update) = updates.next().await {
        let sent = json!(update.unwrap());
        assert_eq!(json!(Update::deserialize(&sent).unwrap()), sent);
        match sent["type"].as_str().unwrap() {
            "restart" => outline.push("restart".into()),
            "logged" | "started" | "text" | "replied" | "done" => {}
            kind => outline.push(format!("{kind} {}", sent["data"]["call"])),
        }
    }
    outline.join(", ")
}

#[tokio::test]
async fn deltas_calls_and_results_pair_up_across_a_retry() {
    let replies = vec![HttpReply::events(&two_calls()[..1]), HttpReply::events(two_calls())];
    assert_eq!(
        outline(replies, |agent| agent).await,
        "call_delta 3, restart, call_delta 3, call_delta 4, call_delta 3, call_delta 4, call 3, \
         call 4, result 3, result 4"
    );
}

#[tokio::test]
async fn deltas_are_taken_back_if_middleware_renumbers_their_calls() {
    let noting = |agent: AgentBuilder| {
        agent.middleware(hook::around_request(|turn, call, next| async move {
            let response = next.run(call).await?;
            turn.note(Note::new("late", "Mind the time.")).await?;
            Ok(response)
        }))
    };
    let outline = outline(vec![HttpReply::events(two_calls())], noting).await;
    assert!(outline.ends_with("restart, call 4, call 5, result 4, result 5"), "{outline}");
}
