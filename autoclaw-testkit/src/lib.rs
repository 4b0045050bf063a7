//! Golden transcripts, lint, scripted models and mock servers for AutoClaw.
//!
#![cfg_attr(doc, doc = include_str!("../docs/testing.md"))]
// An assertion that fails has to panic: that is how a test hears of it.
#![allow(clippy::panic)]

#[cfg(feature = "cli")]
pub mod chat;
pub mod conformance;
mod found;
mod fuzz;
mod golden;
pub mod inspect;
pub mod lint;
mod scripted;
pub mod server;
mod service;
mod unit;

use autoclaw_core::message::printable;
pub use found::assert_found;
pub use fuzz::{Fuzz, fuzz};
pub use golden::{Golden, Replayed, golden};
pub use lint::assert_lint;
pub use scripted::Scripted;
pub use service::service;
pub use unit::{call, call_with};
