//! Turns what a server returns into a skill's output.

use base64::{Engine, engine::general_purpose::STANDARD};
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::Value;

use crate::{
    error::{Error, Result},
    message::{Block, Document, Image, Output, numbers, parse_json},
};

pub(super) fn of_result(result: CallToolResult) -> Result<Output> {
    let mut output = of_blocks(result.content);
    let text = output.to_text().into_owned();
    let as_json = serde_json::from_str::<Value>(&text).ok();
    if result.is_error == Some(true) {
        let own =
            as_json.and_then(|mut json| serde_json::from_value(json.get_mut("error")?.take()).ok());
        let said = result
            .structured_content
            .filter(|_| text.is_empty())
            .map_or(text, |json| json.to_string());
        return Err(own.unwrap_or_else(|| Error::failed(said)));
    }
    // Its parser may have rounded a number. The text, if there is one, still has every digit.
    if let Some(number) = result.structured_content.as_ref().and_then(numbers::first_rounded) {
        let what = format!("a number near {number} in its result has too many digits");
        return if text.is_empty() { Err(Error::ran_but(what)) } else { Ok(output) };
    }
    match result.structured_content {
        // The text is usually the same JSON again, or the one field of it.
        Some(json) if text.is_empty() || as_json.as_ref() == Some(&json) => {
            output.value = Output::json(&parse_json(&text).unwrap_or(json))?.value
        }
        Some(Value::Object(one)) if one.len() == 1 && one.values().all(|only| *only == text) => {}
        Some(json) => output.value = format!("{text}\n{}", Output::json(&json)?.value).into(),
        None => {}
    }
    Ok(output)
}

pub(super) fn of_blocks(blocks: impl IntoIterator<Item = ContentBlock>) -> Output {
    let mut texts = Vec::new();
    let mut attachments = Vec::new();
    let mut binary = |kind: &str, name: &str, data: &str| match attachment(kind, name, data) {
        Ok(attachment) => {
            attachments.push(attachment);
            None
        }
        Err(why) => {
            Some(format!("[{kind} content that a model cannot be shown: {}]", why.message()))
        }
    };
    for block in blocks {
        texts.extend(match block {
            ContentBlock::Text(block) => Some(block.text),
            ContentBlock::Image(block) => binary(&block.mime_type, "", &block.data),
            ContentBlock::Audio(block) => binary(&block.mime_type, "", ""),
            ContentBlock::ResourceLink(link) => {
                Some(format!("[the resource {}: {}]", link.name, link.uri))
            }
            ContentBlock::Resource(block) => match block.resource {
                ResourceContents::TextResourceContents { text, .. } => Some(text),
                ResourceContents::BlobResourceContents { uri, mime_type, blob, .. } => {
                    let kind = mime_type.unwrap_or_else(|| "binary".into());
                    let text = STANDARD.decode(&blob).ok().filter(|_| kind.starts_with("text/"));
                    text.and_then(|bytes| String::from_utf8(bytes).ok())
                        .or_else(|| binary(&kind, &uri, &blob))
                }
                _ => binary("unknown", "", ""),
            },
            _ => binary("unknown", "", ""),
        });
    }
    Output { attachments, ..Output::text(texts.join("\n")) }
}

fn attachment(kind: &str, name: &str, base64: &str) -> Result<Block> {
    let bytes = STANDARD.decode(base64).map_err(Error::failed)?;
    match kind {
        "application/pdf" => Ok(Document::new(name, bytes)?.into()),
        _ => Ok(Image::new(kind, bytes)?.into()),
    }
}
