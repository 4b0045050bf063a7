use serde::{Deserialize, Serialize, Serializer};

use super::{Blob, Block, collect, content::check_size};
use crate::error::{Code, Error, Result};

const MEDIA_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/// A picture for a model to look at. Attach it to an [`Input`](super::Input), or return it from a
/// skill.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Image {
    media_type: String,
    #[serde(flatten)]
    pub(super) blob: Blob,
}

impl Image {
    /// An image from the bytes of a PNG, JPEG, GIF or WebP file of at most 20 MiB.
    ///
    /// Any other is refused here, because a provider would reject every later request that held it.
    pub fn new(media_type: &str, bytes: impl AsRef<[u8]>) -> Result<Self> {
        let media_type = media_type.to_ascii_lowercase();
        if !MEDIA_TYPES.contains(&media_type.as_str()) {
            let message = format!("`{media_type}` is not one of {}", MEDIA_TYPES.join(", "));
            return Err(Error::new(Code::InvalidInput, message));
        }
        check_size("an image", bytes.as_ref())?;
        Ok(Self { media_type, blob: Blob::new(bytes.as_ref().to_vec()) })
    }

    /// Such as `image/png`.
    pub fn media_type(&self) -> &str {
        &self.media_type
    }

    /// The file's bytes.
    pub fn blob(&self) -> &Blob {
        &self.blob
    }

    /// The image as a `data:` URL, unless its blob is only a reference.
    pub fn data_url(&self) -> Option<String> {
        self.blob.data_url(&self.media_type)
    }
}

impl Serialize for Image {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Fields<'a> {
            media_type: &'a str,
            #[serde(flatten)]
            blob: &'a Blob,
        }

        match collect::note("Image", || Block::Image(self.clone())) {
            Some(note) => serializer.serialize_str(&note),
            None => Fields { media_type: &self.media_type, blob: &self.blob }.serialize(serializer),
        }
    }
}
