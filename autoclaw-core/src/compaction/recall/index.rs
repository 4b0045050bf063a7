//! Where each word of a session's log stands. It takes in each event once, and keeps no text.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use parking_lot::Mutex;

use super::original::Original;
use crate::{
    error::{Code, Error, Result},
    hook::Turn,
    message::{Handle, text},
    search::WordIndex,
    session::{Event, Numbering},
    state::SessionKey,
};

const RECORDS_AT_A_TIME: u64 = 512;
const KEPT_SESSIONS: usize = 32;
const PASSAGE_BYTES: usize = 400;
/// Passages overlap by this much, so words that stand together are never split between two.
const OVERLAP_BYTES: usize = 100;

#[derive(Default)]
pub(super) struct LogIndex {
    /// How many records it has taken in.
    len: u64,
    /// The writer of the last, which tells this log from a later one under the same id.
    last_writer: u32,
    numbering: Numbering,
    /// The first handle of the latest turn.
    turn_start: Handle,
    /// The position of each message and result in the log.
    positions: BTreeMap<Handle, u64>,
    /// The documents of `words`, in order.
    pub(super) passages: Vec<Passage>,
    pub(super) words: WordIndex,
}

pub(super) struct Passage {
    pub(super) handle: Handle,
    pub(super) bytes: Range<usize>,
}

impl LogIndex {
    /// Takes in what has been logged since it last did.
    pub(super) async fn catch_up(&mut self, turn: &Turn) -> Result<()> {
        let read = |range| turn.store().read(turn.session(), range);
        if let Some(last) = self.len.checked_sub(1)
            && read(last..self.len).await?.first().is_none_or(|it| it.writer != self.last_writer)
        {
            *self = Self::default();
        }
        let end = turn.view().len();
        for start in (self.len..end).step_by(RECORDS_AT_A_TIME as usize) {
            for record in read(start..end.min(start + RECORDS_AT_A_TIME)).await? {
                if let Event::TurnStarted { replaces, .. } = record.event {
                    self.start_turn(replaces);
                }
                let handle = self.numbering.take(&record.event);
                if let Some(original) = handle.and_then(|it| Original::of(it, &record.event)) {
                    self.positions.insert(original.handle, record.seq);
                    if !original.is_echo {
                        self.add(&original);
                    }
                }
                self.len = record.seq + 1;
                self.last_writer = record.writer;
            }
        }
        Ok(())
    }

    fn start_turn(&mut self, replaces: bool) {
        if replaces {
            self.positions.retain(|handle, _| *handle < self.turn_start);
        }
        self.turn_start = self.numbering.next();
    }

    /// Whether `passage` still counts, which those of a turn that was replaced do not.
    pub(super) fn stands(&self, passage: &Passage) -> bool {
        self.positions.contains_key(&passage.handle)
    }

    fn add(&mut self, Original { handle, text, .. }: &Original) {
        let mut start = 0;
        loop {
            let end = word_boundary(text, start + PASSAGE_BYTES);
            self.words.add([(&text[start..end], 1.0)]);
            self.passages.push(Passage { handle: *handle, bytes: start..end });
            if end == text.len() {
                return;
            }
            start = word_boundary(text, end - OVERLAP_BYTES);
        }
    }

    /// The message or result `handle`, from the store.
    pub(super) async fn read(&self, turn: &Turn, handle: Handle) -> Result<Original> {
        let records = match self.positions.get(&handle) {
            Some(at) => turn.store().read(turn.session(), *at..at + 1).await?,
            None => Vec::new(),
        };
        records.first().and_then(|record| Original::of(handle, &record.event)).ok_or_else(|| {
            let last = self.numbering.last().0;
            let message = format!("there is no handle {}; they go up to {last}", handle.0);
            Error::new(Code::NotFound, message)
        })
    }
}

/// The last place up to `at` that is between two words, if there is one nearby.
fn word_boundary(text: &str, at: usize) -> usize {
    let head = text::head(text, at);
    if head.len() == text.len() {
        return head.len();
    }
    let before_word = head.trim_end_matches(char::is_alphanumeric).len();
    if head.len() - before_word <= OVERLAP_BYTES { before_word } else { head.len() }
}

type Shared = Arc<tokio::sync::Mutex<LogIndex>>;

/// The indexes of the sessions that have last used `recall`, the latest first.
#[derive(Default)]
pub(in crate::compaction) struct Indexes(Mutex<Vec<(SessionKey, Shared)>>);

impl Indexes {
    pub(super) fn of(&self, session: &SessionKey) -> Shared {
        let mut all = self.0.lock();
        let known = all.iter().position(|(key, _)| key == session).map(|at| all.remove(at).1);
        let index = known.unwrap_or_default();
        all.truncate(KEPT_SESSIONS - 1);
        all.insert(0, (session.clone(), index.clone()));
        index
    }
}
