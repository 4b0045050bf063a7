use serde_json::{Value, json};

use crate::{
    error::{Code, Error, Result},
    message::{Block, Content, Message, Part, Prompt, ToolResult, ToolSpec},
    provider::{
        Request,
        wire::{
            Target,
            body::{Encoded, present},
            short_id, tools,
        },
    },
};

/// The system prompt and the tools.
pub(in crate::provider::wire) fn head(target: &Target, prompt: &Prompt) -> Result<[Encoded; 2]> {
    let tool = |tool: &ToolSpec| {
        let function = json!({
            "name": tool.name,
            "description": tool.description,
            "parameters": target.vendor.tool_schema(tool)?,
        });
        Ok(json!({"type": "function", "function": function}))
    };
    let system =
        (!prompt.system.is_empty()).then(|| json!({"role": "system", "content": prompt.system}));
    Ok([Encoded::of(system), Encoded::of(tools(prompt, tool)?)])
}

pub(super) fn filler() -> Value {
    json!({"role": "assistant", "content": "Understood."})
}

/// Refuses an image that the user has just sent to a vendor that takes none.
///
/// Older images, and those in results, are described as missing instead, so the session goes on.
pub(super) fn refuse_images(target: &Target, request: &Request) -> Result<()> {
    let mut unanswered = request.history.iter().rev().map_while(|entry| match entry.message() {
        Message::User(input) => Some(input),
        _ => None,
    });
    if target.quirks.no_images && unanswered.any(|input| input.content.images().next().is_some()) {
        return Err(Error::new(Code::InvalidRequest, "this provider does not take images")
            .with_hint("Send text alone, or use a model that can see."));
    }
    Ok(())
}

/// With `is_strict`, the user may not speak straight after a tool.
pub(super) fn message(target: &Target, message: &Message, is_strict: bool) -> Vec<Value> {
    match message {
        Message::User(input) => vec![user(target, &input.content)],
        Message::Assistant(parts) => vec![assistant(target, parts)],
        Message::Results(results) => self::results(target, results, is_strict),
    }
}

fn user(target: &Target, content: &Content) -> Value {
    let content = if !content.has_attachments() {
        json!(content.text())
    } else if target.quirks.no_images {
        json!(format!("{}\n[The images are left out: this model cannot see them.]", content.text()))
    } else {
        content.iter().filter_map(|block| content_part(target, block)).collect()
    };
    json!({"role": "user", "content": content})
}

fn content_part(target: &Target, block: &Block) -> Option<Value> {
    Some(match block {
        Block::Text(text) if text.is_empty() => return None,
        Block::Text(text) => json!({"type": "text", "text": text}),
        Block::Image(image) => json!({"type": "image_url", "image_url": {"url": image.data_url()}}),
        Block::Document(document) if target.quirks.mistral => {
            json!({"type": "document_url", "document_url": document.data_url()})
        }
        Block::Document(document) => json!({
            "type": "file",
            "file": {"filename": document.file_name(), "file_data": document.data_url()},
        }),
    })
}

fn assistant(target: &Target, parts: &[Part]) -> Value {
    let text: String = parts.iter().filter_map(Part::as_words).collect();
    let mut message = json!({"role": "assistant", "content": text});
    let mut calls = Vec::new();
    let mut extra = None;
    for part in parts {
        match part {
            Part::Call(call) => calls.push(present(json!({
                "id": call_id(target, &call.id),
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments},
                "extra_content": extra.take(),
            }))),
            // Reasoning goes back in the field that it came in.
            Part::Reasoning(reasoning) => {
                match reasoning.seal.as_ref().and_then(|seal| seal.open(&target.id)) {
                    Some((field @ ("reasoning_content" | "reasoning"), _)) => {
                        message[field] = json!(reasoning.text)
                    }
                    Some((field @ "reasoning_details", data)) => {
                        message[field] = serde_json::from_str(data).unwrap_or_default()
                    }
                    Some(("extra_content", data)) => {
                        extra = serde_json::from_str::<Value>(data).ok()
                    }
                    _ => {}
                }
            }
            _ => {}
        }
    }
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
        if text.is_empty() {
            message["content"] = Value::Null;
        }
    }
    if target.quirks.demands_reasoning && message.get("reasoning_content").is_none() {
        message["reasoning_content"] = json!("");
    }
    message
}

fn results(target: &Target, results: &[ToolResult], is_strict: bool) -> Vec<Value> {
    let tool = |result: &ToolResult| {
        json!({
            "role": "tool",
            "tool_call_id": call_id(target, &result.id),
            "content": result.text(),
        })
    };
    let mut messages: Vec<_> = results.iter().map(tool).collect();
    // A tool message holds only text, so its attachments follow in the user's role.
    let attachments: Vec<_> =
        results.iter().flat_map(|result| result.content.attachments()).cloned().collect();
    if !attachments.is_empty() {
        let are_images = attachments.iter().all(|block| block.as_image().is_some());
        let noun = if are_images { "images" } else { "files" };
        let mut content = Content::from(format!("The {noun} from the results above:"));
        content.extend(attachments);
        messages.extend(is_strict.then(filler));
        messages.push(user(target, &content));
    }
    messages
}

fn call_id(target: &Target, id: &str) -> String {
    let fits = if target.quirks.mistral {
        id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric())
    } else {
        // OpenAI's limit. Other servers make longer ids, and expect them back.
        id.len() <= 40 || target.vendor.name != "openai" || !target.is_vendors_own
    };
    if fits { id.into() } else { short_id(id) }
}
