//! A session as its person saw it, and a session made from another program's messages.
//!
#![cfg_attr(doc, doc = include_str!("../../docs/conversations.md"))]

mod chat_completions;
mod disclosure;
mod exchange;
mod pages;
mod seed;

pub use self::{
    chat_completions::ChatLog,
    disclosure::Disclosure,
    exchange::{Call, Exchange, Status, Step},
    pages::{Conversation, Page},
};
