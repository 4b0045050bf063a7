use agent_client_protocol::v1::schema::{ContentBlock, EmbeddedResourceResource};
use base64::{Engine, engine::general_purpose::STANDARD};

use crate::{
    error::{Code, Error, Result},
    message::{Block, Document, Image, Input},
};

/// The editor's prompt as one message.
pub(super) fn input(blocks: Vec<ContentBlock>) -> Result<Input> {
    let unusable = || {
        Error::new(Code::InvalidInput, "a prompt can hold only text, images, text files and PDFs")
    };
    let mut texts = Vec::new();
    let mut attachments = Vec::<Block>::new();
    for block in blocks {
        match block {
            ContentBlock::Text(block) => texts.push(block.text),
            ContentBlock::ResourceLink(link) => {
                texts.push(format!("[{}]({})", link.name, link.uri))
            }
            ContentBlock::Image(image) => {
                let bytes = STANDARD.decode(image.data).map_err(|_| unusable())?;
                attachments.push(Image::new(&image.mime_type, bytes)?.into());
            }
            ContentBlock::Resource(block) => match block.resource {
                EmbeddedResourceResource::TextResourceContents(file) => {
                    texts.push(format!("{}:\n{}", file.uri, file.text))
                }
                EmbeddedResourceResource::BlobResourceContents(file) => {
                    let name = file.uri.rsplit('/').next().unwrap_or_default();
                    let bytes = STANDARD.decode(&file.blob).map_err(|_| unusable())?;
                    attachments.push(Document::new(name, bytes)?.into());
                }
                _ => return Err(unusable()),
            },
            _ => return Err(unusable()),
        }
    }
    Ok(attachments.into_iter().fold(Input::new(texts.join("\n")), Input::with))
}
