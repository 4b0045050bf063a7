//! Reads the files that `--attach` names.

use std::path::{Path, PathBuf};

use autoclaw_core::{
    Code, Error, Result,
    message::{Block, Document, Image, Input},
};
use tokio::io::AsyncReadExt;

const MAX_BYTES: u64 = 20 << 20;

/// `prompt` with `files` attached.
pub(crate) async fn message(prompt: &str, files: &[PathBuf]) -> Result<Input> {
    let mut input = Input::new(prompt);
    for file in files {
        input = input.with(read(file).await?);
    }
    Ok(input)
}

/// A file's bytes say what it is, whatever it is called.
async fn read(path: &Path) -> Result<Block> {
    let named = |error: Error| error.context(path.display());
    let bytes = bytes_of(path).await.map_err(named)?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    match infer::get(&bytes).map(|kind| kind.mime_type()) {
        Some(kind) if kind.starts_with("image/") => {
            Ok(Image::new(kind, bytes).map_err(named)?.into())
        }
        Some("application/pdf") => Ok(Document::new(&name, bytes)?.into()),
        _ => Err(named(Error::new(Code::InvalidInput, "it is neither a PDF nor an image"))
            .with_hint(
                "For text, put it in the prompt, or let the model read it with --workspace.",
            )),
    }
}

async fn bytes_of(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    tokio::fs::File::open(path).await?.take(MAX_BYTES + 1).read_to_end(&mut bytes).await?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(Error::new(Code::InvalidInput, "an attachment can have at most 20 MiB"));
    }
    Ok(bytes)
}
