//! One scripted reply in each protocol.

use autoclaw_core::{Value, json};
use autoclaw_testkit::server::HttpReply;

/// Scripted: reasoning, words and two calls, or with `calls` false, only words.
pub(crate) fn reply(provider: &str, calls: bool) -> HttpReply {
    let a = json!({"query": "a"});
    let b = json!({});
    match (provider, calls) {
        ("anthropic", _) => {
            let tool = |id, name, input| {
                json!({
                    "type": "tool_use",
                    "id": id,
                    "name": name,
                    "input": input,
                })
            };
            let thinking = json!({"type": "thinking", "thinking": "hm", "signature": "SIG"});
            let all = [
                json!({"type": "text", "text": "ok"}),
                thinking,
                json!({"type": "redacted_thinking", "data": "HIDDEN"}),
                tool("t1", "find_note", a),
                tool("t2", "chart", b),
            ];
            HttpReply::json(
                200,
                &json!({"content": &all[..if calls { 5 } else { 1 }], "stop_reason": "end_turn"}),
            )
        }
        ("gemini", _) => {
            let signed = json!({
                "functionCall": {"name": "find_note", "args": a},
                "thoughtSignature": "SIG",
            });
            let all = [
                json!({"text": "ok"}),
                json!({"text": "hm", "thought": true}),
                signed,
                json!({"functionCall": {"name": "chart"}}),
            ];
            HttpReply::events([json!({
                "candidates": [
                    {
                        "content": {"parts": &all[..if calls { 4 } else { 1 }]},
                        "finishReason": "STOP",
                    },
                ],
            })])
        }
        ("openai-responses", _) => {
            let call = |id, name, arguments: Value| {
                json!({
                    "type": "function_call",
                    "call_id": id,
                    "name": name,
                    "arguments": arguments.to_string(),
                })
            };
            let words = json!({
                "type": "message",
                "phase": "commentary",
                "content": [{"type": "output_text", "text": "ok"}],
            });
            let reasoning = json!({
                "type": "reasoning",
                "id": "rs_1",
                "summary": [{"type": "summary_text", "text": "hm"}],
                "encrypted_content": "SIG",
            });
            let all = [
                reasoning.clone(),
                call("c1", "find_note", a),
                call("c2", "chart", b),
                words,
                reasoning,
            ];
            HttpReply::json(
                200,
                &json!({
                    "status": "completed",
                    "output": if calls { &all[..] } else { &all[3..4] },
                }),
            )
        }
        ("ollama", true) => {
            let calls = [
                json!({"function": {"name": "find_note", "arguments": a}}),
                json!({"function": {"name": "chart", "arguments": b}}),
            ];
            HttpReply::json(
                200,
                &json!({
                    "message": {"content": "ok", "thinking": "hm", "tool_calls": calls},
                    "done": true,
                }),
            )
        }
        ("ollama", false) => {
            HttpReply::json(200, &json!({"message": {"content": "ok"}, "done": true}))
        }
        (_, true) => {
            let call = |id, name, arguments| {
                json!({
                    "id": id,
                    "function": {"name": name, "arguments": arguments},
                })
            };
            let calls = [
                call("functions.find_note:0", "find_note", a),
                call("functions.chart:1", "chart", b),
            ];
            HttpReply::json(
                200,
                &json!({
                    "choices": [
                        {
                            "message": {
                                "content": "ok",
                                "reasoning_content": "hm",
                                "tool_calls": calls,
                            },
                        },
                    ],
                }),
            )
        }
        (_, false) => HttpReply::chat_text("ok"),
    }
}
