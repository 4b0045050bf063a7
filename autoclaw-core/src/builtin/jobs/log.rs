use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;

use crate::state::Secrets;

const KEPT_BYTES: usize = 1 << 20;

/// Where a job writes its output. The last 1 MiB is kept.
#[derive(Clone, Debug, Default)]
pub struct JobLog(Arc<Mutex<Kept>>);

#[derive(Debug, Default)]
struct Kept {
    bytes: VecDeque<u8>,
    /// How many came before them.
    dropped: u64,
}

pub(super) struct Page {
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) text: String,
}

impl JobLog {
    /// Adds to the output.
    pub fn write(&self, bytes: impl AsRef<[u8]>) {
        let kept = &mut *self.0.lock();
        kept.bytes.extend(bytes.as_ref());
        let excess = kept.bytes.len().saturating_sub(KEPT_BYTES);
        kept.bytes.drain(..excess);
        kept.dropped += excess as u64;
    }

    /// About `size` bytes from `offset`, or else the last ones.
    ///
    /// No page starts or ends inside a secret, and where it can, none does inside a word.
    pub(super) fn page(&self, offset: Option<u64>, size: usize, secrets: &Secrets) -> Page {
        let kept = &mut *self.0.lock();
        let dropped = kept.dropped;
        let bytes = &*kept.bytes.make_contiguous();
        // The start of a secret may be among what was dropped.
        let first = if dropped > 0 { secrets.longest().min(bytes.len()) } else { 0 };
        let start = match offset {
            Some(offset) => usize::try_from(offset.saturating_sub(dropped)).unwrap_or(usize::MAX),
            None if bytes.len() <= size => 0,
            None => {
                let start = bytes.len() - size;
                start + bytes[start..].iter().position(u8::is_ascii_whitespace).unwrap_or(0)
            }
        };
        let start = start.clamp(first, bytes.len());
        let len = match bytes[start..].split_at_checked(size) {
            Some((page, [_, ..])) => {
                page.iter().rposition(u8::is_ascii_whitespace).map_or(size, |at| at + 1)
            }
            _ => bytes.len() - start,
        };
        let page = secrets.widen(bytes, start..start + len);
        Page {
            start: dropped + page.start as u64,
            end: dropped + page.end as u64,
            text: String::from_utf8_lossy(&bytes[page]).into(),
        }
    }
}
