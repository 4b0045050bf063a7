use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Deserializer, Serialize, de::Error as _};
use serde_json::Value;

use super::{Event, format};
use crate::{
    message::Handle,
    state::{Redactions, SessionId},
};

/// An [`Event`] in its place in the log. Clock values live here, and nowhere in the event.
///
/// Its JSON names the [format](super::FORMAT). One of an earlier format is upgraded as it is read.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Record {
    format: u32,
    /// The position in the log, from 0.
    pub seq: u64,
    /// When it was logged, in milliseconds since 1970.
    pub at: u64,
    /// A random number that all records written under one lease share. It tells a log from another
    /// that had the same id before a deletion.
    pub writer: u32,
    /// In a delegate's session, the parent's call that it was working for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub for_call: Option<Handle>,
    /// How long the request or call took.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timing: Option<Timing>,
    /// What happened.
    pub event: Event,
    /// Where secrets were taken out of the event.
    #[serde(default, skip_serializing_if = "Redactions::is_empty")]
    pub redactions: Redactions,
}

impl Record {
    /// `event` at position `seq`, with no time, writer or redactions.
    pub fn new(seq: u64, event: Event) -> Self {
        let redactions = Redactions::default();
        Self {
            format: format::FORMAT,
            seq,
            at: 0,
            writer: 0,
            for_call: None,
            timing: None,
            event,
            redactions,
        }
    }

    /// As deserializing it, but with no detour through a `Value` if it has the present format.
    #[cfg(any(feature = "postgres", feature = "sqlite"))]
    pub(super) fn from_json(json: &str) -> serde_json::Result<Self> {
        match serde_json::from_str::<Written<Event>>(json) {
            Ok(written) if written.format == Some(format::FORMAT) => written.into_record(Ok),
            _ => serde_json::from_str(json),
        }
    }

    /// The parent that `records` give their session, if they give it one.
    pub fn parent_in(records: &[Arc<Self>]) -> Option<&SessionId> {
        records.iter().find_map(|record| match &record.event {
            Event::TurnStarted { parent, .. } => parent.as_ref(),
            _ => None,
        })
    }

    /// Whether a turn is running after `records`, or `None` if they do not change that.
    pub fn leave_running(records: &[Arc<Self>]) -> Option<bool> {
        records.iter().rev().find_map(|record| match record.event {
            Event::TurnStarted { .. } | Event::TurnResumed => Some(true),
            Event::TurnPaused | Event::TurnEnded { .. } | Event::TurnFailed { .. } => Some(false),
            _ => None,
        })
    }
}

/// A record as any format has written it.
#[derive(Deserialize)]
struct Written<E> {
    /// Format 1 gave none.
    format: Option<u32>,
    seq: u64,
    at: u64,
    writer: u32,
    for_call: Option<Handle>,
    timing: Option<Timing>,
    event: E,
    #[serde(default)]
    redactions: Redactions,
}

impl<E> Written<E> {
    fn into_record<X>(self, read: impl FnOnce(E) -> Result<Event, X>) -> Result<Record, X> {
        let Self { seq, at, writer, for_call, timing, event, redactions, .. } = self;
        Ok(Record { at, writer, for_call, timing, redactions, ..Record::new(seq, read(event)?) })
    }
}

impl<'de> Deserialize<'de> for Record {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let written = Written::<Value>::deserialize(deserializer)?;
        let version = written.format.unwrap_or(1);
        format::admit(version.into(), "record").map_err(D::Error::custom)?;
        written.into_record(|event| format::read_event(version, event)).map_err(D::Error::custom)
    }
}

/// How long a request or a call took.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timing {
    /// Microseconds from start to end.
    pub total_us: u64,
    /// Microseconds until the first output, for a streamed request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_token_us: Option<u64>,
}

impl Timing {
    pub(crate) fn new(total: Duration, first_token: Option<Duration>) -> Self {
        let micros = |time: Duration| u64::try_from(time.as_micros()).unwrap_or(u64::MAX);
        Self { total_us: micros(total), first_token_us: first_token.map(micros) }
    }
}
