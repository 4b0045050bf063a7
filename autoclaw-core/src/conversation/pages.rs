//! Reads a conversation from its end, so that a page of a long one costs no more than that of a short one.

use std::sync::Arc;

use serde::Serialize;

use super::{Disclosure, Exchange};
use crate::{
    agent::Session,
    error::Result,
    message::{Block, Handle},
    session::{Event, Log, Numbering, Record},
};

const RECORDS_AT_A_TIME: u64 = 128;
const MAX_ATTACHED_BYTES: u64 = 64 << 20;

/// A request for a part of a session as its person saw it.
#[derive(Debug)]
#[must_use = "call `last` to read it"]
pub struct Conversation {
    session: Session,
    before: Option<u64>,
    disclosure: Disclosure,
}

/// Some turns of a conversation.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Page {
    /// The oldest first. A turn that another has replaced is left out.
    pub turns: Vec<Exchange>,
    /// What to give [`Conversation::before`] for the turns before these, if there are any.
    pub earlier: Option<u64>,
}

impl Session {
    /// The session as its person saw it, whatever has been compacted since.
    ///
    /// ```
    /// use autoclaw_core::prelude::*;
    ///
    /// async fn reload(session: &Session) -> Result<()> {
    ///     let page = session.conversation().last(20).await?;
    ///     for turn in &page.turns {
    ///         println!("{:?}\n{}", turn.message.as_ref().map(|it| it.text()), turn.text());
    ///     }
    ///     if page.earlier.is_some() {
    ///         let _older = session.conversation().before(page.earlier).last(20).await?;
    ///     }
    ///     Ok(())
    /// }
    /// ```
    pub fn conversation(&self) -> Conversation {
        Conversation { session: self.clone(), before: None, disclosure: Disclosure::default() }
    }
}

impl Conversation {
    /// Takes only the turns before this one, which is a [`Page::earlier`]. `None` means all.
    pub fn before(self, turn: impl Into<Option<u64>>) -> Self {
        Self { before: turn.into(), ..self }
    }

    /// Shows more or less than the default.
    pub fn disclosing(self, disclosure: Disclosure) -> Self {
        Self { disclosure, ..self }
    }

    /// The last `turns` of them. An unknown session has none.
    ///
    /// The person's attachments come with their bytes, up to 64 MiB for a page. Older ones are references.
    pub async fn last(self, turns: usize) -> Result<Page> {
        let mut page = self.without_bytes(turns).await?;
        let mut room = MAX_ATTACHED_BYTES;
        for message in page.turns.iter_mut().rev().filter_map(|turn| turn.message.as_mut()) {
            for blob in message.content.blocks_mut().iter_mut().filter_map(Block::blob_mut) {
                if let Some(left) = room.checked_sub(blob.size()) {
                    room = left;
                    *blob = self.session.log().load(blob).await?;
                }
            }
        }
        Ok(page)
    }

    pub(crate) async fn without_bytes(&self, limit: usize) -> Result<Page> {
        loop {
            if let Some(page) = self.read(limit.max(1)).await? {
                return Ok(page);
            }
        }
    }

    /// `None` if the session has moved on meanwhile, so that it has to be read again.
    async fn read(&self, limit: usize) -> Result<Option<Page>> {
        let log = self.session.log();
        let mut backwards = Backwards::from(log, self.before).await?;
        let mut page = Page { turns: Vec::new(), earlier: None };
        while let Some(records) = backwards.standing_turn().await? {
            if Record::parent_in(&records[..1]).is_some() && !self.disclosure.delegates {
                break;
            }
            if page.turns.len() == limit {
                page.earlier = page.turns.last().map(|oldest| oldest.turn);
                break;
            }
            let first = match first_handle(&records) {
                Some(first) => first,
                None => match log.latest().await?.latest_turn() {
                    Some((started, first)) if started == records[0].seq => first,
                    _ => return Ok(None),
                },
            };
            page.turns.push(Exchange::of(&records, first, &self.disclosure));
        }
        page.turns.reverse();
        Ok(Some(page))
    }
}

/// The handle of a turn's first message, as far as its calls need that. Results say which handles their
/// calls had, so it is not known here while the turn's first calls are open.
fn first_handle(records: &[Arc<Record>]) -> Option<Handle> {
    let mut from_one = Numbering::default();
    let mut events = records.iter().map(|record| &record.event);
    while let Some(event) = events.next() {
        let handle = from_one.take(event).unwrap_or_default();
        let Event::Reply(reply) = event else { continue };
        let calls = reply.calls().count();
        if calls > 0 {
            let results = events.filter(|event| matches!(event, Event::Result(_)));
            let handles: Vec<_> = results.filter_map(Event::call).take(calls).collect();
            let first_call = handles.iter().min().filter(|_| handles.len() == calls)?;
            return Some(Handle(first_call.0.saturating_sub(handle.0)));
        }
    }
    Some(Handle(1))
}

/// Reads a log's turns, the latest first.
struct Backwards<'a> {
    log: &'a Log,
    /// How many records lie before those in `buffer`.
    unread: u64,
    buffer: Vec<Arc<Record>>,
    /// Whether the turn that was read last replaces the next to be read.
    is_next_replaced: bool,
}

impl<'a> Backwards<'a> {
    async fn from(log: &'a Log, before: Option<u64>) -> Result<Self> {
        log.wait_for_epilogue().await;
        let len = log.store.len(&log.key.checked()?).await?;
        let before = before.filter(|before| *before < len);
        let unread = before.map_or(len, |before| before + 1);
        let mut backwards = Self { log, unread, buffer: Vec::new(), is_next_replaced: false };
        if before.is_some() {
            backwards.turn().await?;
        }
        Ok(backwards)
    }

    async fn standing_turn(&mut self) -> Result<Option<Vec<Arc<Record>>>> {
        loop {
            let is_replaced = self.is_next_replaced;
            let turn = self.turn().await?;
            if !is_replaced || turn.is_none() {
                return Ok(turn);
            }
        }
    }

    async fn turn(&mut self) -> Result<Option<Vec<Arc<Record>>>> {
        let mut records = Vec::new();
        while let Some(record) = self.record().await? {
            records.push(record.clone());
            if let Event::TurnStarted { replaces, .. } = record.event {
                self.is_next_replaced = replaces;
                records.reverse();
                return Ok(Some(records));
            }
        }
        Ok(None)
    }

    async fn record(&mut self) -> Result<Option<Arc<Record>>> {
        if self.buffer.is_empty() && self.unread > 0 {
            let start = self.unread.saturating_sub(RECORDS_AT_A_TIME);
            self.buffer = self.log.store.read(&self.log.key, start..self.unread).await?;
            self.unread = start;
        }
        Ok(self.buffer.pop())
    }
}
