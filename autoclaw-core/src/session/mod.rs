//! The event log: what it holds, where it is kept, and what is derived from it.
//!
//! A session is an append-only list of [`Record`]s in a [`Store`]. Folding their [`Event`]s gives a
//! [`View`], and every request to a model is built from that view alone.
//!
#![cfg_attr(doc, doc = include_str!("../../docs/sessions.md"))]

mod archive;
mod compacted;
mod event;
mod journal;
mod memory;
mod open;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
mod rows;
pub(crate) mod scrubbed;
#[cfg(feature = "sqlite")]
mod sqlite;
mod store;
mod transcript;
mod view;

pub use archive::Archive;
pub use compacted::{Compacted, Edit, Method, Summary};
pub use event::{Aside, CallResult, Event, Outcome, Record, Timing};
pub use journal::Clock;
pub(crate) use journal::{Journal, Log};
pub use memory::MemoryStore;
pub use open::open_store;
#[cfg(feature = "postgres")]
pub use postgres::{PostgresOptions, PostgresStore};
pub(crate) use scrubbed::Scrubbed;
#[cfg(feature = "sqlite")]
pub use sqlite::SqliteStore;
pub use store::{Lease, Snapshot, Store};
pub use transcript::{Header, Transcript};
pub(crate) use view::Fingerprint;
pub use view::{Ending, PendingCall, TurnView, View};

pub use crate::state::{SessionId, SessionKey, Tenant};

/// The version of the format in which events are stored and exported.
pub const FORMAT: u32 = 1;
