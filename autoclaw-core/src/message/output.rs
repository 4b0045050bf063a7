use std::{any::Any, borrow::Cow};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Block, Document, Image, collect, json, parse_json};
use crate::error::{Error, Result};

/// What a skill returns: text or JSON, and perhaps images and documents.
///
/// A skill's `Output` type can be anything that serializes. Name this type only to return
/// attachments together with text.
///
/// ```
/// use autoclaw_core::message::{Image, Output};
///
/// let chart = Image::new("image/png", b"the bytes of a chart")?;
/// let output = Output::text("Sales rose by a tenth.").image(chart);
/// assert_eq!(output.attachments().len(), 1);
/// # Ok::<(), autoclaw_core::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Output {
    #[serde(rename = "output")]
    pub(crate) value: Value,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) attachments: Vec<Block>,
}

impl Output {
    /// Text that the model reads as it is, without the quotes of JSON.
    pub fn text(text: impl Into<String>) -> Self {
        Self { value: Value::String(text.into()), attachments: Vec::new() }
    }

    /// JSON, with its keys sorted so that equal values always give equal bytes.
    ///
    /// An [`Image`] or a [`Document`] anywhere inside is attached. A number that JSON would round
    /// becomes a string of its exact digits.
    pub fn json(value: &(impl Serialize + ?Sized)) -> Result<Self> {
        let (text, attachments) = collect::attachments(|| serde_json::to_string(value));
        let value = text.and_then(|text| parse_json(&text)).map_err(Error::from);
        let value = value.and_then(json::sorted).map_err(|error| {
            Error::ran_but(format_args!("its output is not valid JSON: {}", error.message()))
        })?;
        Ok(Self { value, attachments })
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

    /// Attaches an image or a document. Text is added to the output's own.
    #[must_use]
    pub fn with(mut self, block: impl Into<Block>) -> Self {
        match block.into() {
            Block::Text(more) => self.value = format!("{}\n{more}", self.to_text()).into(),
            attachment => self.attachments.push(attachment),
        }
        self
    }

    /// The text, as a JSON string, or the JSON.
    pub fn value(&self) -> &Value {
        &self.value
    }

    /// Its images and documents, in order.
    pub fn attachments(&self) -> &[Block] {
        &self.attachments
    }

    /// The text that the model reads.
    pub fn to_text(&self) -> Cow<'_, str> {
        match &self.value {
            Value::String(text) => text.into(),
            json => json.to_string().into(),
        }
    }

    /// Converts whatever a skill returned.
    pub(crate) fn of(mut returned: impl Serialize + 'static) -> Result<Self> {
        let any: &mut dyn Any = &mut returned;
        let pictured = || Self::text("The result is attached as an image.");
        if let Some(text) = any.downcast_mut::<String>() {
            Ok(Self::text(std::mem::take(text)))
        } else if let Some(output) = any.downcast_mut::<Self>() {
            Ok(std::mem::take(output))
        } else if let Some(image) = any.downcast_ref::<Image>() {
            Ok(pictured().image(image.clone()))
        } else if let Some(images) = any.downcast_mut::<Vec<Image>>().filter(|all| !all.is_empty())
        {
            Ok(images.drain(..).fold(pictured(), Self::image))
        } else if let Some(document) = any.downcast_ref::<Document>() {
            Ok(Self::text("The result is attached as a document.").document(document.clone()))
        } else if any.is::<()>() {
            Ok(Self::text("Done."))
        } else {
            Self::json(&returned)
        }
    }
}
