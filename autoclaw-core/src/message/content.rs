use std::{borrow::Cow, ops::Deref};

use serde::{Deserialize, Serialize};

use super::{Blob, Document, Image};
use crate::error::{Code, Error, Result};

const MAX_ATTACHMENT_BYTES: usize = 20 << 20;

/// What a message or a result holds: a list of texts and attachments, in the order that a model
/// reads them.
///
/// ```
/// use autoclaw_core::message::{Block, Content, Image};
///
/// let mut content = Content::from("Before:");
/// content.push(Image::new("image/png", b"the bytes of a picture")?);
/// content.push(Block::Text("What has changed?".into()));
/// assert_eq!(content.text(), "Before:\nWhat has changed?");
/// assert_eq!(content.attachments().count(), 1);
/// # Ok::<(), autoclaw_core::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Content(Vec<Block>);

/// One item of [`Content`]. Any but text is an attachment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Block {
    /// Words.
    Text(String),
    /// A picture.
    Image(Image),
    /// A PDF.
    Document(Document),
}

impl Content {
    /// Adds a text, an image or a document at the end.
    pub fn push(&mut self, block: impl Into<Block>) {
        self.0.push(block.into());
    }

    /// Its texts, with a line break between each two.
    pub fn text(&self) -> Cow<'_, str> {
        let mut texts = self.iter().filter_map(Block::as_text);
        let mut joined = Cow::from(texts.next().unwrap_or_default());
        for text in texts {
            joined.to_mut().extend(["\n", text]);
        }
        joined
    }

    /// Its images and documents.
    pub fn attachments(&self) -> impl Iterator<Item = &Block> {
        self.iter().filter(|block| block.is_attachment())
    }

    /// Its images.
    pub fn images(&self) -> impl Iterator<Item = &Image> {
        self.iter().filter_map(Block::as_image)
    }

    /// Its documents.
    pub fn documents(&self) -> impl Iterator<Item = &Document> {
        self.iter().filter_map(Block::as_document)
    }

    /// Whether it has any image or document.
    pub fn has_attachments(&self) -> bool {
        self.iter().any(Block::is_attachment)
    }

    pub(crate) fn blocks_mut(&mut self) -> &mut Vec<Block> {
        &mut self.0
    }

    /// Adds `more` to the last text.
    pub(crate) fn append_text(&mut self, more: &str) {
        match self.0.iter_mut().rev().find_map(Block::text_mut) {
            Some(text) => text.push_str(more),
            None => self.push(Block::Text(more.into())),
        }
    }
}

impl Block {
    /// The words, if this is text.
    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// The picture, if this is one.
    pub fn as_image(&self) -> Option<&Image> {
        if let Self::Image(image) = self { Some(image) } else { None }
    }

    /// The PDF, if this is one.
    pub fn as_document(&self) -> Option<&Document> {
        if let Self::Document(document) = self { Some(document) } else { None }
    }

    /// Whether it is an image or a document.
    pub fn is_attachment(&self) -> bool {
        self.blob().is_some()
    }

    /// The bytes of an attachment.
    pub fn blob(&self) -> Option<&Blob> {
        match self {
            Self::Text(_) => None,
            Self::Image(image) => Some(&image.blob),
            Self::Document(document) => Some(&document.blob),
        }
    }

    /// Whether it is an attachment without its bytes.
    pub(crate) fn is_reference(&self) -> bool {
        self.blob().is_some_and(|blob| blob.bytes().is_none())
    }

    pub(crate) fn blob_mut(&mut self) -> Option<&mut Blob> {
        match self {
            Self::Text(_) => None,
            Self::Image(image) => Some(&mut image.blob),
            Self::Document(document) => Some(&mut document.blob),
        }
    }

    pub(crate) fn text_mut(&mut self) -> Option<&mut String> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// How many pictures a model makes of it: providers render each page of a PDF.
    pub(crate) fn pictures(&self) -> u64 {
        match self {
            Self::Text(_) => 0,
            Self::Image(_) => 1,
            Self::Document(document) => document.pages().into(),
        }
    }
}

/// Refuses an attachment that no provider would take. `what` is its kind, with the article.
pub(super) fn check_size(what: &str, bytes: &[u8]) -> Result<()> {
    if (1..=MAX_ATTACHMENT_BYTES).contains(&bytes.len()) {
        return Ok(());
    }
    let message = format!("{what} must have between 1 byte and 20 MiB, not {} bytes", bytes.len());
    Err(Error::new(Code::InvalidInput, message))
}

impl Deref for Content {
    type Target = [Block];

    fn deref(&self) -> &[Block] {
        &self.0
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self(vec![Block::Text(text)])
    }
}

impl From<&str> for Content {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl FromIterator<Block> for Content {
    fn from_iter<I: IntoIterator<Item = Block>>(blocks: I) -> Self {
        Self(blocks.into_iter().collect())
    }
}

impl Extend<Block> for Content {
    fn extend<I: IntoIterator<Item = Block>>(&mut self, blocks: I) {
        self.0.extend(blocks);
    }
}

impl From<Image> for Block {
    fn from(image: Image) -> Self {
        Self::Image(image)
    }
}

impl From<Document> for Block {
    fn from(document: Document) -> Self {
        Self::Document(document)
    }
}
