//! Vectors on disk: a line that names the format, their length as four bytes, and then each one's key
//! and numbers. Numbers are little-endian. Both functions block.

use std::{fs, io::Write, path::Path};

use super::vectors::{Key, Vector};
use crate::error::{Code, Error, Result};

const OPENING: &[u8] = b"autoclaw vectors 1\n";

pub(super) fn read(file: &Path) -> Result<Vec<(Key, Vector)>> {
    let bytes = fs::read(file)?;
    let (length, rows) =
        bytes.strip_prefix(OPENING).and_then(<[u8]>::split_first_chunk).ok_or_else(not_ours)?;
    let row_bytes = size_of::<Key>() + 4 * u32::from_le_bytes(*length) as usize;
    let row = |row: &[u8]| {
        let (key, numbers) = row.split_first_chunk()?;
        let vector: Vector =
            numbers.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
        vector.iter().all(|number| number.abs() <= 1.0).then_some((*key, vector))
    };
    Ok(rows.chunks_exact(row_bytes).filter_map(row).collect())
}

/// Replaces the file in one step, so that no other process reads half of it.
pub(super) fn write(file: &Path, vectors: &[(Key, Vector)]) -> Result<()> {
    // After a slip in the path, it could be anybody's.
    if fs::read(file).is_ok_and(|old| !old.is_empty() && !old.starts_with(OPENING)) {
        return Err(not_ours());
    }
    let length = vectors.first().map_or(0, |(_, vector)| vector.len());
    let mut bytes = [OPENING, &(length as u32).to_le_bytes()].concat();
    for (key, vector) in vectors.iter().filter(|(_, vector)| vector.len() == length) {
        bytes.extend(key);
        bytes.extend(vector.iter().flat_map(|number| number.to_le_bytes()));
    }
    let file = std::path::absolute(file)?;
    let folder = file.parent().unwrap_or(&file);
    fs::create_dir_all(folder)?;
    let mut new = tempfile::NamedTempFile::new_in(folder)?;
    new.write_all(&bytes)?;
    new.persist(&file).map_err(|failure| failure.error)?;
    Ok(())
}

fn not_ours() -> Error {
    Error::new(Code::Storage, "the file holds something other than vectors")
}
