//! Serves a session to a browser, in the protocols of the Vercel AI SDK and of AG-UI.
//!
#![cfg_attr(doc, doc = include_str!("../../docs/web.md"))]

pub mod ag_ui;
pub mod ai_sdk;
mod event_stream;
mod failure;
mod inquiry;
mod intent;

pub use self::{event_stream::EventStream, failure::Failure};
