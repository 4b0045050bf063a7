//! The stock middleware that every agent starts with. It uses only the public API.
//!
#![cfg_attr(doc, doc = include_str!("../../docs/many-skills.md"))]

mod answer;
mod approval;
mod ask_again;
mod attachments;
mod budget;
mod deferral;
mod fallback;
mod instructions;
mod placeholders;
mod quota;
mod repair;
mod repeat;
mod retry;

pub(crate) use answer::AnswerCheck;
pub(crate) use approval::Approvals;
pub(crate) use ask_again::AskAgain;
pub use attachments::ATTACHMENT_BYTES;
pub(crate) use attachments::AttachmentLimits;
pub use budget::Budget;
pub use deferral::{Deferral, SUGGESTIONS};
pub(crate) use fallback::Fallback;
pub(crate) use instructions::Instructions;
pub use quota::Quota;
pub(crate) use repair::Repair;
pub use repeat::RepeatGuard;
pub use retry::Retry;

pub use crate::skill::Permissions;
