//! Each protocol passes the suite for providers, on a scripted server.

use autoclaw_core::{Value, json, message::ToolMode};
use autoclaw_testkit::{
    conformance::{self, Behaviour},
    server::{HttpReply, MockServer},
};
use parking_lot::Mutex;

/// The frames of a reply of text, of which the last completes it, and of a reply of two calls.
fn frames(provider: &str) -> (Vec<Value>, Vec<Value>) {
    let words = ["Hello ", "猫"];
    let arguments = [1, 2].map(|n| json!({"n": n}));
    let (text, calls, end): (Vec<_>, Vec<_>, _) = match provider {
        "openai" => (
            words.map(|text| json!({"choices": [{"delta": {"content": text}}]})).into(),
            arguments.map(|a| json!({
                "choices": [
                    {
                        "delta": {
                            "tool_calls": [
                                {
                                    "id": format!("c{}", a["n"]),
                                    "function": {"name": "look", "arguments": a.to_string()},
                                },
                            ],
                        },
                    },
                ],
            })).into(),
            vec![json!({
                "choices": [{"delta": {}, "finish_reason": "stop"}],
                "usage": {"prompt_tokens": 7, "completion_tokens": 2},
            })],
        ),
        "anthropic" => (
            words.map(|text| json!({
                "type": "content_block_delta",
                "index": 0,
                "delta": {"type": "text_delta", "text": text},
            })).into(),
            arguments.map(|a| json!({
                "type": "content_block_start",
                "index": a["n"],
                "content_block": {
                    "type": "tool_use",
                    "id": format!("c{}", a["n"]),
                    "name": "look",
                    "input": a,
                },
            })).into(),
            vec![json!({
                "type": "message_delta",
                "delta": {"stop_reason": "end_turn"},
                "usage": {"input_tokens": 7, "output_tokens": 2},
            }), json!({"type": "message_stop"})],
        ),
        "gemini" => (
            words.map(|text| json!({
                "candidates": [{"content": {"parts": [{"text": text}]}}],
            })).into(),
            arguments.map(|a| json!({
                "candidates": [
                    {"content": {"parts": [{"functionCall": {"name": "look", "args": a}}]}},
                ],
            })).into(),
            vec![json!({
                "candidates": [{"finishReason": "STOP"}],
                "usageMetadata": {"promptTokenCount": 7, "candidatesTokenCount": 2},
            })],
        ),
        "ollama" => (
            words.map(|text| json!({"message": {"content": text}, "done": false})).into(),
            arguments.map(|a| json!({
                "message": {"tool_calls": [{"function": {"name": "look", "arguments": a}}]},
                "done": false,
            })).into(),
            vec![json!({
                "done": true,
                "done_reason": "stop",
                "prompt_eval_count": 7,
                "eval_count": 2,
            })],
        ),
        _ => (
            words.map(|text| json!({
                "type": "response.output_text.delta",
                "output_index": 0,
                "delta": text,
            })).into(),
            arguments.map(|a| json!({
                "type": "response.output_item.done",
                "output_index": a["n"],
                "item": {
                    "type": "function_call",
                    "call_id": format!("c{}", a["n"]),
                    "name": "look",
                    "arguments": a.to_string(),
                },
            })).into(),
            vec![json!({
                "type": "response.completed",
                "response": {
                    "status": "completed",
                    "usage": {"input_tokens": 7, "output_tokens": 2},
                },
            })],
        ),
    };
    ([text, end.clone()].concat(), [calls, end].concat())
}

#[tokio::test]
async fn every_protocol_conforms() {
    for provider in ["openai", "anthropic", "gemini", "ollama", "openai-responses"] {
        let servers = Mutex::new(Vec::new());
        conformance::provider(async |behaviour| {
            let (text, calls) = frames(provider);
            let stream = move |frames: &[Value]| match provider {
                "ollama" => HttpReply::chunks(
                    200,
                    frames.iter().map(|frame| format!("{frame}\n")).collect::<Vec<_>>(),
                )
                .header("content-type", "application/x-ndjson"),
                _ => HttpReply::events(frames),
            };
            let mut first = Some(match behaviour {
                Behaviour::Say => stream(&text),
                Behaviour::Call => stream(&calls),
                Behaviour::BreakOff => stream(&text[..1]),
                Behaviour::Throttle => HttpReply::text(429, ""),
            });
            let server = MockServer::start(move |request| {
                if request.body.windows(3).any(|word| word == b"Go.") {
                    first.take().unwrap_or_else(|| stream(&text))
                } else {
                    HttpReply::json(200, &json!({}))
                }
            });
            let server = server.await.unwrap();
            let model = server
                .model(&format!("{provider}/m"))
                .context_window(32_000)
                .tool_mode(ToolMode::Native);
            servers.lock().push(server);
            model
        })
        .await;
    }
}
