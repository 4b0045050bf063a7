//! Loads and saves transcripts, a line at a time.

use std::{
    fs::File,
    io::{BufReader, BufWriter, Write},
    path::Path,
};

use super::{Transcript, lines};
use crate::{
    background::unblock,
    error::{Code, Error, Result},
};

impl Transcript {
    /// Reads a file of any format so far. Damage is an error that names its line.
    pub async fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref().to_owned();
        unblock(move || read(&path).map_err(|error| error.context(path.display()))).await
    }

    /// Fails if [`save`](Self::save) could not write to `path`, so that no turn is run in vain.
    pub async fn check_destination(path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref().to_owned();
        unblock(move || draft_for(&path).map(drop).map_err(|error| error.context(path.display())))
            .await
    }

    /// Writes the file whole or not at all, and makes its folder if need be.
    pub async fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref().to_owned();
        let transcript = self.clone();
        unblock(move || write(&path, &transcript).map_err(|error| error.context(path.display())))
            .await
    }
}

fn read(path: &Path) -> Result<Transcript> {
    lines::read(BufReader::new(File::open(path)?))
}

/// An empty file that can take the place of `path`.
fn draft_for(path: &Path) -> Result<tempfile::NamedTempFile> {
    let is_folders_name = path.as_os_str().as_encoded_bytes().ends_with(b"/");
    if is_folders_name || path.metadata().is_ok_and(|existing| !existing.is_file()) {
        return Err(Error::new(Code::InvalidInput, "it is not a regular file"));
    }
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    std::fs::create_dir_all(folder)?;
    // A name that is too long shows only when it is used.
    if let Err(error) = path.symlink_metadata()
        && error.kind() != std::io::ErrorKind::NotFound
    {
        return Err(error.into());
    }
    Ok(tempfile::NamedTempFile::new_in(folder)?)
}

fn write(path: &Path, transcript: &Transcript) -> Result<()> {
    let draft = draft_for(path)?;
    let mut writer = BufWriter::new(draft.as_file());
    for line in transcript.lines() {
        writeln!(writer, "{}", line?)?;
    }
    writer.flush()?;
    drop(writer);
    draft.as_file().sync_all()?;
    draft.persist(path).map_err(std::io::Error::from)?;
    Ok(())
}
