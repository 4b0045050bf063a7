use serde::{Deserialize, Serialize, Serializer};

use super::{Blob, Block, collect};

/// A PDF for a model to read. Attach it to an [`Input`](super::Input), or return it from a skill.
///
/// It is sent as a file, so the model sees its tables and figures as well as its words.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Document {
    name: String,
    pages: u32,
    #[serde(flatten)]
    pub(super) blob: Blob,
}

impl Document {
    /// A document from the bytes of a PDF of at most 20 MiB. Needs the `pdf` feature.
    ///
    /// Some providers show the model its `name`. Anything but a PDF is refused, as is one that needs
    /// a password.
    ///
    /// ```no_run
    /// use autoclaw_core::message::{Document, Input};
    ///
    /// let lease = Document::new("lease.pdf", std::fs::read("lease.pdf")?)?;
    /// let question = Input::new("When can I give notice?").document(lease);
    /// # Ok::<(), autoclaw_core::Error>(())
    /// ```
    #[cfg(feature = "pdf")]
    pub fn new(name: &str, bytes: impl AsRef<[u8]>) -> crate::Result<Self> {
        let bytes = bytes.as_ref();
        let name = super::visible(&super::text::excerpt(name.trim(), 200)).replace('\n', " ");
        let pages = super::content::check_size("a document", bytes)
            .and_then(|()| count_pages(bytes))
            .map_err(|error| error.context(&name))?;
        Ok(Self { name, pages, blob: Blob::new(bytes.to_vec()) })
    }

    /// The file's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its pages, from which its tokens are estimated.
    pub fn pages(&self) -> u32 {
        self.pages
    }

    /// Always `application/pdf`.
    pub fn media_type(&self) -> &str {
        "application/pdf"
    }

    /// The file's bytes.
    pub fn blob(&self) -> &Blob {
        &self.blob
    }

    /// The document as a `data:` URL, unless its blob is only a reference.
    pub fn data_url(&self) -> Option<String> {
        self.blob.data_url(self.media_type())
    }

    /// The name as a protocol gets it. OpenAI tells a file's type by its ending.
    pub(crate) fn file_name(&self) -> String {
        match self.name.strip_suffix(".pdf") {
            Some(_) => self.name.clone(),
            None => format!("{}.pdf", self.name),
        }
    }
}

#[cfg(feature = "pdf")]
fn count_pages(bytes: &[u8]) -> crate::Result<u32> {
    use hayro_syntax::{LoadPdfError, Pdf};

    use crate::error::{Code, Error};

    // Readers allow this much before the header.
    let start = &bytes[..bytes.len().min(1024)];
    if memchr::memmem::find(start, b"%PDF-").is_none() {
        return Err(Error::new(Code::InvalidInput, "it is not a PDF"));
    }
    match std::panic::catch_unwind(|| Pdf::new(bytes.to_vec()).map(|pdf| pdf.pages().len())) {
        Ok(Ok(0)) => Err(Error::new(Code::InvalidInput, "the PDF has no pages")),
        Ok(Ok(pages)) => Ok(u32::try_from(pages).unwrap_or(u32::MAX)),
        Ok(Err(LoadPdfError::Decryption(_))) => {
            Err(Error::new(Code::InvalidInput, "the PDF needs a password")
                .with_hint("Save a copy without one."))
        }
        Ok(Err(LoadPdfError::Invalid)) | Err(_) => {
            Err(Error::new(Code::InvalidInput, "it is a damaged PDF, or none at all"))
        }
    }
}

impl Serialize for Document {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Fields<'a> {
            name: &'a str,
            pages: u32,
            #[serde(flatten)]
            blob: &'a Blob,
        }

        let Self { name, pages, blob } = self;
        match collect::note("Document", || Block::Document(self.clone())) {
            Some(note) => serializer.serialize_str(&note),
            None => Fields { name, pages: *pages, blob }.serialize(serializer),
        }
    }
}
