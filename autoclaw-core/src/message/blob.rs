//! Bytes that a store keeps once, under their hash.

use std::fmt;

use aws_lc_rs::digest::{SHA256, digest};
use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

/// The SHA-256 of a [`Blob`], in lower-case hexadecimal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct BlobId(String);

impl BlobId {
    fn of(bytes: &[u8]) -> Self {
        let hash = digest(&SHA256, bytes);
        Self(hash.as_ref().iter().map(|byte| format!("{byte:02x}")).collect())
    }

    /// The 64 digits.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<BlobId> for String {
    fn from(id: BlobId) -> Self {
        id.0
    }
}

impl TryFrom<String> for BlobId {
    type Error = &'static str;

    fn try_from(digits: String) -> Result<Self, Self::Error> {
        let is_digit = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        if digits.len() != 64 || !digits.bytes().all(is_digit) {
            return Err("a SHA-256 has 64 hexadecimal digits");
        }
        Ok(Self(digits))
    }
}

impl fmt::Display for BlobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The bytes of an image or a document, or a reference to them.
///
/// One that you make holds its bytes, as does one in a request or a transcript. One in a log is only
/// a reference, so that reading a session does not read its files. `Archive::load` gives their bytes.
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "Written", try_from = "Written")]
pub struct Blob {
    id: BlobId,
    size: u64,
    bytes: Option<Bytes>,
}

impl Blob {
    /// A blob that holds `bytes`.
    pub fn new(bytes: impl Into<Bytes>) -> Self {
        let bytes = bytes.into();
        Self { id: BlobId::of(&bytes), size: bytes.len() as u64, bytes: Some(bytes) }
    }

    /// The hash under which a store keeps it.
    pub fn id(&self) -> &BlobId {
        &self.id
    }

    /// How many bytes it has.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The bytes, unless this is only a reference.
    pub fn bytes(&self) -> Option<&Bytes> {
        self.bytes.as_ref()
    }

    /// The bytes in standard Base64, unless this is only a reference.
    pub fn base64(&self) -> Option<String> {
        self.bytes().map(|bytes| STANDARD.encode(bytes))
    }

    /// A reference to the same bytes, which does not keep them in memory.
    pub fn reference(&self) -> Self {
        Self { id: self.id.clone(), size: self.size, bytes: None }
    }

    /// Leaves a reference here, and returns the blob as it was.
    pub(crate) fn detach(&mut self) -> Self {
        std::mem::replace(self, self.reference())
    }

    pub(super) fn data_url(&self, media_type: &str) -> Option<String> {
        let mut url = format!("data:{media_type};base64,");
        STANDARD.encode_string(self.bytes()?, &mut url);
        Some(url)
    }
}

/// A blob equals a reference to it.
impl PartialEq for Blob {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for Blob {}

impl fmt::Debug for Blob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Blob({} bytes, {})", self.size, &self.id.0[..12])
    }
}

/// A blob in JSON: its Base64, or else its hash and size.
#[derive(Default, Serialize, Deserialize)]
struct Written {
    #[serde(skip_serializing_if = "Option::is_none")]
    base64: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sha256: Option<BlobId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    size: Option<u64>,
}

impl From<Blob> for Written {
    fn from(blob: Blob) -> Self {
        match blob.base64() {
            Some(base64) => Self { base64: Some(base64), ..Self::default() },
            None => Self { base64: None, sha256: Some(blob.id), size: Some(blob.size) },
        }
    }
}

impl TryFrom<Written> for Blob {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        match written {
            Written { base64: Some(base64), .. } => match STANDARD.decode(base64) {
                Ok(bytes) => Ok(Self::new(bytes)),
                Err(why) => Err(format!("an attachment is not valid Base64: {why}")),
            },
            Written { sha256: Some(id), size: Some(size), .. } => {
                Ok(Self { id, size, bytes: None })
            }
            _ => Err("an attachment has `base64`, or else `sha256` and `size`".into()),
        }
    }
}
