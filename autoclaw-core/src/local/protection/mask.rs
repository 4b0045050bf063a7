//! What a sandbox is shown in the place of a hidden file.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::Path,
};

use super::{git, names};

/// A comment, since many programs load `.env` as they start.
const COMMENT: &[u8] = b"# This file is hidden from the sandbox, since it may hold secrets.";
/// As much as [`is_copy`] reads. Past this, a mask is filled with zeros, which take no space.
const MAX_TEXT_BYTES: u64 = names::SNIFFED_BYTES;

/// Writes to `mask` the stand-in for the file at `hidden`. This blocks.
///
/// It has the same size, time and mode, so that Git takes it for unchanged.
pub(crate) fn write_mask(hidden: &Path, mask: &Path) -> io::Result<()> {
    if let Some(settings) = git::without_credentials(hidden) {
        return fs::write(mask, settings);
    }
    let mut file = File::create(mask)?;
    let Some(original) = hidden.symlink_metadata().ok().filter(fs::Metadata::is_file) else {
        return Ok(());
    };
    file.write_all(&text_of_size(original.len().min(MAX_TEXT_BYTES) as usize))?;
    file.set_len(original.len())?;
    file.set_modified(original.modified()?)?;
    file.set_permissions(original.permissions())
}

/// Whether the file at `path` is only a copy that code has made of a mask.
pub(super) fn is_copy(path: &Path) -> bool {
    let start = names::start_of(path);
    !start.is_empty() && start == text_of_size(start.len())
}

fn text_of_size(bytes: usize) -> Vec<u8> {
    let mut text = COMMENT.to_vec();
    text.resize(bytes, b' ');
    if let Some(last) = text.last_mut() {
        *last = b'\n';
    }
    text
}
