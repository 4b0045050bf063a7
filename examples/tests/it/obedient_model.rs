//! A scripted model that does what a message's lines say.
//!
//! | Line | The model |
//! |---|---|
//! | `!SKILL ARGUMENTS` | makes that call, and then repeats the results |
//! | `!stall` | starts to answer, and never ends |
//! | `!stumble` | breaks off in the reply that ends the turn, once |
//! | none | says how many replies it has given, and what it has been told since the last |

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use autoclaw_core::{Value, json};
use autoclaw_testkit::server::{HttpReply, MockServer};

/// While `stall` is set, it answers no result.
pub(crate) async fn start(stall: Arc<AtomicBool>) -> MockServer {
    let stumbled = std::sync::Mutex::new(Vec::new());
    let server = MockServer::start(move |request| {
        let body = request.json();
        let messages = body["messages"].as_array().unwrap();
        let replies = messages.iter().filter(|it| it["role"] == "assistant").count();
        let start = messages.iter().rposition(|it| it["role"] != "user" && it["role"] != "tool");
        let new = &messages[start.map_or(0, |start| start + 1)..];
        let results = words(new.iter().filter(|it| it["role"] == "tool"));
        let told = words(new.iter().filter(|it| it["role"] == "user"));
        let calls: Vec<_> =
            told.lines().filter_map(|line| line.strip_prefix('!')?.split_once(' ')).collect();

        if !calls.is_empty() {
            return finished(&calls_in_pieces(&calls), "tool_calls");
        }
        if told.contains("!stall") {
            return HttpReply::events([chunk(&json!({"content": "Let me think"}))]).then_stall();
        }
        let mut stumbled = stumbled.lock().unwrap();
        if words(messages.iter()).contains("!stumble") && !stumbled.contains(&body) {
            stumbled.push(body.clone());
            return HttpReply::events([chunk(&json!({"content": "A false start"}))]).then_cut();
        }
        match results.as_str() {
            "" => {
                finished(&[json!({"content": format!("After {replies} replies: {told}")})], "stop")
            }
            _ if stall.load(SeqCst) => HttpReply::silence(),
            _ => finished(
                &[json!({"reasoning_content": "A private thought."}), json!({"content": results})],
                "stop",
            ),
        }
    });
    server.await.unwrap()
}

/// The texts of `messages`, without the application's instructions and the definitions of skills.
fn words<'a>(messages: impl Iterator<Item = &'a Value>) -> String {
    let mut texts = Vec::new();
    for message in messages {
        match &message["content"] {
            Value::Array(parts) => {
                texts.extend(parts.iter().map(|it| it["text"].as_str().unwrap_or("(a picture)")))
            }
            text => texts.extend(text.as_str()),
        }
    }
    let own = texts.iter().flat_map(|text| text.split("\n\n"));
    let own =
        own.filter(|text| !text.starts_with("Instructions from") && !text.contains("call_skill"));
    own.collect::<Vec<_>>().join("\n")
}

fn calls_in_pieces(calls: &[(&str, &str)]) -> Vec<Value> {
    let mut deltas = vec![json!({"content": "One moment."})];
    for (index, (skill, arguments)) in calls.iter().enumerate() {
        let (start, end) = arguments.split_at(1);
        for function in [json!({"name": skill, "arguments": start}), json!({"arguments": end})] {
            deltas.push(json!({"tool_calls": [{"index": index, "function": function}]}));
        }
    }
    deltas
}

fn chunk(delta: &Value) -> String {
    json!({"choices": [{"delta": delta}]}).to_string()
}

/// Each reply counts one token of output.
fn finished(deltas: &[Value], reason: &str) -> HttpReply {
    let usage = json!({"prompt_tokens": 1, "completion_tokens": 1});
    let last = json!({"choices": [{"delta": {}, "finish_reason": reason}], "usage": usage});
    HttpReply::events(deltas.iter().map(chunk).chain([last.to_string(), "[DONE]".into()]))
}
