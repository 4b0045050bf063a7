use serde_json::{Value, json};

use crate::{
    message::{Block, Content, Message, Part, ToolResult},
    provider::wire::{Target, body::present, reopened, short_id},
};

pub(super) fn items(target: &Target, message: &Message) -> Vec<Value> {
    match message {
        Message::User(input) => vec![json!({
            "type": "message",
            "role": "user",
            "content": content(&input.content),
        })],
        Message::Assistant(parts) => assistant(target, parts),
        Message::Results(results) => results.iter().map(output).collect(),
    }
}

fn content(content: &Content) -> Value {
    let part = |block: &Block| match block {
        Block::Text(text) if text.is_empty() => None,
        Block::Text(text) => Some(json!({"type": "input_text", "text": text})),
        Block::Image(image) => {
            Some(json!({"type": "input_image", "image_url": image.data_url(), "detail": "auto"}))
        }
        Block::Document(document) => Some(json!({
            "type": "input_file",
            "filename": document.file_name(),
            "file_data": document.data_url(),
        })),
    };
    content.iter().filter_map(part).collect()
}

fn assistant(target: &Target, parts: &[Part]) -> Vec<Value> {
    let mut items = Vec::new();
    let mut calls = Vec::new();
    let mut reasoning = Vec::new();
    let mut phase = None;
    let mut id = None;
    for part in parts {
        match part {
            Part::Opaque(block) => match reopened(target, block) {
                Some(("id", own)) => id = Some(own),
                Some(("annotations", _)) | None => {}
                Some((_, item)) => {
                    items.append(&mut reasoning);
                    items.push(item);
                }
            },
            Part::Reasoning(thought) => {
                match thought.seal.as_ref().and_then(|seal| seal.open(&target.id)) {
                    Some(("reasoning", item)) => {
                        reasoning.extend(serde_json::from_str::<Value>(item))
                    }
                    Some(("phase", name)) => phase = Some(name),
                    _ => {}
                }
            }
            Part::Text(text) | Part::Refusal(text) if text.is_empty() => {}
            Part::Text(text) | Part::Refusal(text) => {
                let content = [json!({"type": "output_text", "text": text})];
                items.append(&mut reasoning);
                items.push(present(json!({
                    "type": "message",
                    "role": "assistant",
                    "content": content,
                    "phase": phase.take(),
                    "id": id.take(),
                })));
            }
            Part::Call(call) => {
                calls.append(&mut reasoning);
                calls.push(present(json!({
                    "id": id.take(),
                    "type": "function_call",
                    "call_id": call_id(&call.id),
                    "name": call.name,
                    "arguments": call.arguments,
                })));
            }
        }
    }
    // Servers reject a message between calls and their outputs, and reasoning that nothing follows.
    items.append(&mut calls);
    items
}

fn output(result: &ToolResult) -> Value {
    let output = if result.content.has_attachments() {
        content(&result.content)
    } else {
        json!(result.text())
    };
    json!({"type": "function_call_output", "call_id": call_id(&result.id), "output": output})
}

fn call_id(id: &str) -> String {
    if id.len() <= 64 { id.into() } else { short_id(id) }
}
