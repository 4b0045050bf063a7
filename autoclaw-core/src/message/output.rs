use std::{any::Any, borrow::Cow};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Image, json, parse_json};
use crate::error::{Error, Result};

/// What a skill returns: text or JSON, and perhaps images.
///
/// A skill's `Output` type can be anything that serializes. Name this type only to return images
/// together with something else.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Output {
    #[serde(rename = "output")]
    pub(crate) value: Value,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) images: Vec<Image>,
}

impl Output {
    /// Plain text.
    pub fn text(text: impl Into<String>) -> Self {
        Self { value: Value::String(text.into()), images: Vec::new() }
    }

    /// JSON, with its keys sorted so that equal values always give equal bytes.
    ///
    /// An [`Image`] anywhere inside is attached as a picture. A number that JSON would round becomes
    /// a string of its exact digits.
    pub fn json(value: &(impl Serialize + ?Sized)) -> Result<Self> {
        let (text, images) = Image::collect(|| serde_json::to_string(value));
        let value = text.and_then(|text| parse_json(&text)).map_err(Error::from);
        let value = value.and_then(json::sorted).map_err(|error| {
            Error::ran_but(format_args!("its output is not valid JSON: {}", error.message()))
        })?;
        Ok(Self { value, images })
    }

    /// Attaches an image.
    #[must_use]
    pub fn image(mut self, image: Image) -> Self {
        self.images.push(image);
        self
    }

    /// The text, as a JSON string, or the JSON.
    pub fn value(&self) -> &Value {
        &self.value
    }

    /// The attached images.
    pub fn images(&self) -> &[Image] {
        &self.images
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
        let pictured =
            |images| Self { images, ..Self::text("The result is attached as an image.") };
        if let Some(text) = any.downcast_mut::<String>() {
            Ok(Self::text(std::mem::take(text)))
        } else if let Some(output) = any.downcast_mut::<Self>() {
            Ok(std::mem::take(output))
        } else if let Some(image) = any.downcast_ref::<Image>() {
            Ok(pictured(vec![image.clone()]))
        } else if let Some(images) = any.downcast_mut::<Vec<Image>>().filter(|all| !all.is_empty())
        {
            Ok(pictured(std::mem::take(images)))
        } else if any.is::<()>() {
            Ok(Self::text("Done."))
        } else {
            Self::json(&returned)
        }
    }
}
