//! The event log: what it holds, where it is kept, and what is derived from it.
//!
//! A session is an append-only list of [`Record`]s in a [`Store`]. Folding their [`Event`]s gives a
//! [`View`], and every request to a model is built from that view alone.
//!
#![cfg_attr(doc, doc = include_str!("../../docs/sessions.md"))]

mod archive;
mod call_result;
mod compacted;
pub(crate) mod epilogue;
mod event;
mod fold;
mod fork;
mod format;
mod instruction_notes;
mod journal;
mod log;
mod memory;
mod numbering;
mod offering;
mod open;
#[cfg(feature = "postgres")]
mod postgres;
mod record;
pub(crate) mod scrubbed;
mod skill_filter;
mod spending;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
mod sql;
#[cfg(feature = "sqlite")]
mod sqlite;
mod store;
mod stored;
mod transcript;
mod turn;
mod view;

pub use archive::Archive;
pub use call_result::CallResult;
pub use compacted::{Compacted, Edit, Method, Occasion, Summary};
pub use event::{Aside, Event, PartialReply};
pub use fold::{Fold, Folds};
pub use format::FORMAT;
pub use instruction_notes::InstructionNotes;
pub use journal::Clock;
pub(crate) use journal::Journal;
pub(crate) use log::Log;
pub use memory::MemoryStore;
pub use numbering::Numbering;
pub use offering::Offering;
pub use open::open_store;
#[cfg(feature = "postgres")]
pub use postgres::{PostgresOptions, PostgresStore};
pub use record::{Record, Timing};
pub(crate) use scrubbed::Scrubbed;
pub use skill_filter::SkillFilter;
#[cfg(feature = "sqlite")]
pub use sqlite::SqliteStore;
pub(crate) use store::store_address;
pub use store::{Lease, Snapshot, Store};
pub use transcript::{Header, Transcript};
pub use turn::{Origin, Outcome};
pub use view::{Count, Ending, PendingCall, TokenMeter, TurnView, View};
pub(crate) use view::{Delegate, Earlier};

pub use crate::state::{SessionId, SessionKey, Tenant};
