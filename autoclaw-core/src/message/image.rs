use std::{cell::RefCell, fmt, sync::Arc};

use base64::Engine;
use serde::{Deserialize, Serialize, Serializer, ser::SerializeStruct};

use crate::error::{Code, Error, Result};

const MAX_BYTES: usize = 20 << 20;
const MEDIA_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

thread_local! {
    /// The images that have been met so far, while a skill's output is being serialized.
    static COLLECTED: RefCell<Option<Vec<Image>>> = const { RefCell::new(None) };
}

/// A picture for a model to look at.
#[derive(Clone, PartialEq, Eq, Deserialize)]
pub struct Image {
    media_type: String,
    base64: Arc<str>,
}

impl Image {
    /// An image from the bytes of a PNG, JPEG, GIF or WebP file of at most 20 MiB.
    ///
    /// Any other is refused here, because a provider would reject every later request that held it.
    pub fn new(media_type: &str, bytes: impl AsRef<[u8]>) -> Result<Self> {
        let (bytes, media_type) = (bytes.as_ref(), media_type.to_ascii_lowercase());
        let fault = if !MEDIA_TYPES.contains(&media_type.as_str()) {
            format!("`{media_type}` is not one of {}", MEDIA_TYPES.join(", "))
        } else if bytes.is_empty() || bytes.len() > MAX_BYTES {
            format!("an image must have between 1 byte and 20 MiB, not {} bytes", bytes.len())
        } else {
            let base64 = base64::engine::general_purpose::STANDARD.encode(bytes).into();
            return Ok(Self { media_type, base64 });
        };
        Err(Error::new(Code::InvalidInput, fault))
    }

    /// Such as `image/png`.
    pub fn media_type(&self) -> &str {
        &self.media_type
    }

    /// The file's bytes in standard Base64.
    pub fn base64(&self) -> &str {
        &self.base64
    }

    /// The image as a `data:` URL.
    pub fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }

    /// Runs `serialize`, during which each image writes a short note in place of its Base64.
    /// Returns those images too.
    pub(super) fn collect<T>(serialize: impl FnOnce() -> T) -> (T, Vec<Self>) {
        /// Puts back what was there, even after a panic in a skill's own `Serialize`.
        struct Outer(Option<Vec<Image>>);

        impl Drop for Outer {
            fn drop(&mut self) {
                COLLECTED.set(self.0.take());
            }
        }

        let _outer = Outer(COLLECTED.replace(Some(Vec::new())));
        (serialize(), COLLECTED.take().unwrap_or_default())
    }
}

impl Serialize for Image {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let number = COLLECTED.with_borrow_mut(|collected| {
            let images = collected.as_mut()?;
            images.push(self.clone());
            Some(images.len())
        });
        if let Some(number) = number {
            return serializer.serialize_str(&format!("[Image {number} is attached.]"));
        }
        let mut fields = serializer.serialize_struct("Image", 2)?;
        fields.serialize_field("media_type", &self.media_type)?;
        fields.serialize_field("base64", &self.base64)?;
        fields.end()
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Image({}, {} Base64 characters)", self.media_type, self.base64.len())
    }
}
