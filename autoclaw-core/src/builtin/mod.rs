//! Ready-made skills. None is registered unless you add it.
//!
#![cfg_attr(all(doc, feature = "local"), doc = include_str!("../../docs/local.md"))]

mod ask;
#[cfg(feature = "local")]
mod attached;
#[cfg(feature = "local")]
mod code;
#[cfg(feature = "local")]
mod files;
mod jobs;
mod message;
mod plan;
#[cfg(feature = "local")]
mod web;

pub use ask::AskUserQuestion;
#[cfg(feature = "local")]
pub use code::{CodeExecute, CodeRunner};
#[cfg(feature = "local")]
pub use files::{FileEdit, FileFind, FileRead, FileWrite, file_skills};
pub use jobs::{JobLog, Jobs};
pub use message::{Attachment, MessageSink, Messenger, Outgoing};
pub use plan::{PlanMode, TodoWrite};
#[cfg(feature = "local")]
pub use web::{Fetcher, Hit, SearchEngine, Searxng, WebFetch, WebSearch, is_public};
