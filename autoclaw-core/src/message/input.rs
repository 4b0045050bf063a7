use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{Block, Content, Document, Image};

/// What a user sends: text, and perhaps images and documents. Strings convert into it.
///
/// ```
/// use autoclaw_core::message::{Image, Input};
///
/// let photo = Image::new("image/jpeg", b"the bytes of a photo")?;
/// let question = Input::new("Which bird is this?").image(photo);
/// assert_eq!(question.text(), "Which bird is this?");
/// # Ok::<(), autoclaw_core::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Written", into = "Written")]
#[non_exhaustive]
pub struct Input {
    /// Its texts and attachments, in order.
    pub content: Content,
}

impl Input {
    /// A message of text.
    pub fn new(text: impl Into<String>) -> Self {
        Self { content: text.into().into() }
    }

    /// Attaches an image.
    #[must_use]
    pub fn image(self, image: Image) -> Self {
        self.with(image)
    }

    /// Attaches a document.
    #[must_use]
    pub fn document(self, document: Document) -> Self {
        self.with(document)
    }

    /// Adds any block at the end.
    #[must_use]
    pub fn with(mut self, block: impl Into<Block>) -> Self {
        self.content.push(block);
        self
    }

    /// Its texts as one, without the attachments.
    pub fn text(&self) -> Cow<'_, str> {
        self.content.text()
    }

    pub(crate) fn is_blank(&self) -> bool {
        self.text().trim().is_empty() && !self.content.has_attachments()
    }
}

/// In JSON, a message of one text is just that.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    #[serde(default, skip_serializing_if = "<[Block]>::is_empty")]
    content: Content,
}

impl From<Input> for Written {
    fn from(input: Input) -> Self {
        match &input.content[..] {
            [Block::Text(text)] => Self { text: Some(text.clone()), content: Content::default() },
            _ => Self { text: None, content: input.content },
        }
    }
}

impl From<Written> for Input {
    fn from(mut written: Written) -> Self {
        if let Some(text) = written.text {
            written.content.blocks_mut().insert(0, Block::Text(text));
        }
        written.content.into()
    }
}

impl From<Content> for Input {
    fn from(content: Content) -> Self {
        Self { content }
    }
}

impl From<&str> for Input {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<String> for Input {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}

impl From<&String> for Input {
    fn from(text: &String) -> Self {
        Self::new(text)
    }
}
