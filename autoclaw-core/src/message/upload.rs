//! Reads the files that a chat client sends with a message.

use base64::{Engine, engine::general_purpose::STANDARD_PAD_INDIFFERENT};
use serde_json::Value;

use super::{Block, Image, content::check_size, text};
use crate::error::{Code, Error, Result};

/// How the block starts in which a model gets a file of text.
const TEXT_FILE: &str = "The attached file ";

impl Block {
    /// The name of the file of text that it was made from, if it was, and that file in Base64.
    pub(crate) fn as_text_file(&self) -> Option<(String, String)> {
        let Self::Text(text) = self else { return None };
        let (name, content) = text.strip_prefix(TEXT_FILE)?.split_once(":\n")?;
        Some((serde_json::from_str(name).ok()?, STANDARD_PAD_INDIFFERENT.encode(content)))
    }

    /// The file in a `data:` URL. No other URL is fetched, since it could point anywhere.
    pub(crate) fn from_data_url(url: &str, name: Option<&str>) -> Result<Self> {
        let parts = url.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,"));
        let (media_type, data) = parts
            .ok_or_else(|| refused("a file has to be sent as a `data:` URL in Base64", name))?;
        Self::from_base64(media_type, data, name)
    }

    /// An image, a PDF, or any file that is text.
    pub(crate) fn from_base64(media_type: &str, data: &str, name: Option<&str>) -> Result<Self> {
        let bytes = STANDARD_PAD_INDIFFERENT
            .decode(data)
            .map_err(|_| refused("the file is not valid Base64", name))?;
        let media_type = media_type.split(';').next().unwrap_or_default().to_ascii_lowercase();
        match &*media_type {
            image if image.starts_with("image/") => Ok(Image::new(image, bytes)?.into()),
            #[cfg(feature = "pdf")]
            "application/pdf" => {
                Ok(super::Document::new(name.unwrap_or("file.pdf"), bytes)?.into())
            }
            #[cfg(not(feature = "pdf"))]
            "application/pdf" => Err(refused("reading a PDF needs the `pdf` feature", name)),
            _ => {
                check_size("a file", &bytes)?;
                let text = str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0'));
                let text = text.ok_or_else(|| {
                    refused("the file is not an image, a PDF or text in UTF-8", name)
                })?;
                let name = Value::from(text::excerpt(name.unwrap_or("file"), 200));
                Ok(Self::Text(format!("{TEXT_FILE}{name}:\n{}", text.trim_prefix('\u{feff}'))))
            }
        }
    }
}

fn refused(why: &str, name: Option<&str>) -> Error {
    let error = Error::new(Code::InvalidInput, why);
    match name {
        Some(name) => error.context(text::excerpt(name, 200)),
        None => error,
    }
}
