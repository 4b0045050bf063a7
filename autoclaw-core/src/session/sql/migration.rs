//! Rewrites the rows of format 1 in format 2. A store feeds it each session's rows in order, and the
//! sessions of each tenant in order of id.

use std::{collections::BTreeMap, ops::RangeInclusive};

use super::rows::{NewRow, Row};
use crate::{
    error::Result,
    message::Blob,
    session::{Event, Origin, Record, format::Origins},
    state::{DELEGATED, SessionId, SessionKey},
};

#[derive(Default)]
pub(in crate::session) struct Migration {
    /// The sessions whose ids begin the present one's, and then that one.
    chain: Vec<Session>,
}

struct Session {
    key: SessionKey,
    parent: Option<SessionId>,
    /// The times at which it had a call open.
    calling: Vec<RangeInclusive<u64>>,
    open_calls: usize,
    origins: Origins,
    /// The start of its latest turn, whose origin a later event may give away.
    turn_start: Option<Record>,
}

/// What to write for some rows. Of two rows at one position, the later stands.
#[derive(Default)]
pub(in crate::session) struct Rewritten {
    pub(in crate::session) rows: BTreeMap<i64, NewRow>,
    pub(in crate::session) blobs: Vec<Blob>,
}

impl Migration {
    /// Goes on to the next session.
    pub(in crate::session) fn begin(&mut self, key: SessionKey) {
        self.chain.retain(|earlier| {
            earlier.key.tenant == key.tenant && key.id.as_str().starts_with(earlier.key.id.as_str())
        });
        self.chain.push(Session {
            key,
            parent: None,
            calling: Vec::new(),
            open_calls: 0,
            origins: Origins::default(),
            turn_start: None,
        });
    }

    /// The parent of the present session, as far as its rows have been read.
    pub(in crate::session) fn parent(&self) -> Option<&str> {
        self.chain.last()?.parent.as_ref().map(SessionId::as_str)
    }

    /// Rewrites the session's next rows. A damaged one stays as it is, to be reported when it is read.
    pub(in crate::session) fn rewrite(&mut self, rows: Vec<Row>) -> Result<Rewritten> {
        let mut rewritten = Rewritten::default();
        let Some((session, earlier)) = self.chain.split_last_mut() else { return Ok(rewritten) };
        for mut record in rows.into_iter().filter_map(|row| row.decode().ok()) {
            if record.seq == 0 {
                let parent = earlier.iter().rfind(|other| other.began(&session.key.id, record.at));
                session.parent = parent.map(|parent| parent.key.id.clone());
            }
            session.note_calls(&record);
            rewritten.blobs.extend(record.event.detach());
            if let Event::TurnStarted { origin, parent, .. } = &mut record.event {
                parent.clone_from(&session.parent);
                if parent.is_some() {
                    *origin = Origin::Delegate;
                }
                session.turn_start = Some(record.clone());
            }
            rewritten.add(&record)?;
            if let Some(found) = session.origins.take(&record.event)
                && let Some(start) = &mut session.turn_start
                && let Event::TurnStarted { origin, .. } = &mut start.event
            {
                *origin = found;
                rewritten.add(start)?;
            }
        }
        Ok(rewritten)
    }
}

impl Session {
    /// Whether one of its calls began the session `id` at the time `at`. In format 1 a child had only
    /// the form of its id, which a user's own session can have too.
    fn began(&self, id: &SessionId, at: u64) -> bool {
        let rest = id.as_str().strip_prefix(self.key.id.as_str()).unwrap_or_default();
        rest.starts_with(DELEGATED) && self.calling.iter().any(|times| times.contains(&at))
    }

    fn note_calls(&mut self, record: &Record) {
        match &record.event {
            Event::Reply(reply) if reply.calls().next().is_some() => {
                self.open_calls = reply.calls().count();
                self.calling.push(record.at..=u64::MAX);
            }
            Event::Result(_) => {
                self.open_calls = self.open_calls.saturating_sub(1);
                if let (0, Some(times)) = (self.open_calls, self.calling.last_mut()) {
                    *times = *times.start()..=record.at;
                }
            }
            _ => {}
        }
    }
}

impl Rewritten {
    fn add(&mut self, record: &Record) -> Result<()> {
        let row = NewRow::of(record)?;
        self.blobs.extend(row.prompt.clone());
        self.rows.insert(row.seq, row);
        Ok(())
    }
}
