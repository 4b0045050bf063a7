use serde_json::{Value, json};

use crate::{
    error::Result,
    message::{Blob, Block, Message, Part, Prompt, ToolResult, ToolSpec},
    provider::wire::{
        Target, arguments,
        body::{Encoded, present},
        question_last, reopened, short_id, tools,
    },
};

/// The system prompt and the tools, with a cache mark on whichever the server reads last.
pub(super) fn head(target: &Target, prompt: &Prompt) -> Result<[Encoded; 2]> {
    let tool = |tool: &ToolSpec| {
        Ok(json!({
            "name": tool.name,
            "description": tool.description,
            "input_schema": target.vendor.tool_schema(tool)?,
        }))
    };
    let mut tools = tools(prompt, tool)?;
    let mut system = Vec::from_iter(text(&prompt.system));
    mark(if system.is_empty() { &mut tools } else { &mut system });
    Ok([Encoded::of(system), Encoded::of(tools)])
}

pub(super) fn message(target: &Target, message: &Message, marked: bool) -> Vec<Value> {
    let (role, mut content): (_, Vec<_>) = match message {
        Message::User(input) => {
            ("user", question_last(&input.content).filter_map(content_block).collect())
        }
        Message::Assistant(parts) => ("assistant", reply(target, parts)),
        Message::Results(results) => ("user", results.iter().map(result).collect()),
    };
    if marked {
        mark(&mut content);
    }
    vec![json!({"role": role, "content": content})]
}

fn mark(blocks: &mut [Value]) {
    if let Some(last) = blocks.last_mut() {
        last["cache_control"] = json!({"type": "ephemeral"});
    }
}

/// The server rejects a text block that holds only white space.
fn text(text: &str) -> Option<Value> {
    (!text.trim().is_empty()).then(|| json!({"type": "text", "text": text}))
}

fn content_block(block: &Block) -> Option<Value> {
    let source = |media_type: &str, blob: &Blob| json!({"type": "base64", "media_type": media_type, "data": blob.base64()});
    match block {
        Block::Text(words) => text(words),
        Block::Image(image) => {
            Some(json!({"type": "image", "source": source(image.media_type(), image.blob())}))
        }
        Block::Document(document) => Some(json!({
            "type": "document",
            "title": document.file_name(),
            "source": source(document.media_type(), document.blob()),
        })),
    }
}

/// Citations are logged just before the text that they came on, and go back on that text.
fn reply(target: &Target, parts: &[Part]) -> Vec<Value> {
    let mut blocks = Vec::new();
    let mut citations = None;
    for part in parts {
        if let Part::Opaque(opaque) = part
            && let Some(("citations", list)) = reopened(target, opaque)
        {
            citations = Some(list);
            continue;
        }
        let cited = citations.take();
        let Some(mut block) = block(target, part) else { continue };
        if let Some(list) = cited {
            block["citations"] = list;
        }
        blocks.push(block);
    }
    blocks
}

fn block(target: &Target, part: &Part) -> Option<Value> {
    match part {
        Part::Text(words) | Part::Refusal(words) => text(words),
        Part::Call(call) => Some(json!({
            "type": "tool_use",
            "id": call_id(&call.id),
            "name": call.name,
            "input": arguments(call),
        })),
        Part::Opaque(opaque) => reopened(target, opaque).map(|(_, block)| block),
        // Thinking goes back with its signature or not at all.
        Part::Reasoning(reasoning) => match reasoning.seal.as_ref()?.open(&target.id)? {
            ("thinking", signature) => Some(
                json!({"type": "thinking", "thinking": reasoning.text, "signature": signature}),
            ),
            ("redacted_thinking", data) => Some(json!({"type": "redacted_thinking", "data": data})),
            _ => None,
        },
    }
}

fn result(result: &ToolResult) -> Value {
    let content = if result.content.has_attachments() {
        result.content.iter().filter_map(content_block).collect()
    } else {
        json!(result.text())
    };
    present(json!({
        "type": "tool_result",
        "tool_use_id": call_id(&result.id),
        "content": content,
        "is_error": result.is_error.then_some(true),
    }))
}

fn call_id(id: &str) -> String {
    if id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte)) {
        id.into()
    } else {
        short_id(id)
    }
}
