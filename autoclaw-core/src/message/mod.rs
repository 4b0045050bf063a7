//! What models, skills and sessions say to each other.
//!
#![cfg_attr(all(doc, feature = "pdf"), doc = include_str!("../../docs/attachments.md"))]

mod blob;
mod cache;
mod choice;
mod citation;
mod collect;
mod content;
mod cost;
mod document;
pub(crate) mod field_order;
mod history;
mod hosted;
mod image;
mod input;
pub(crate) mod json;
pub(crate) mod loose;
mod note;
pub(crate) mod numbers;
mod output;
pub(crate) mod partial;
mod price;
mod printable;
mod rates;
mod response;
pub(crate) mod schema;
pub mod text;
mod tool;
mod tool_changes;
mod units;
mod upload;
mod usage;

pub use blob::{Blob, BlobId};
pub use bytes::Bytes;
pub use cache::{CachePlan, CacheTerms, Lifetime, LongCache};
pub use choice::ToolChoice;
pub use citation::Citation;
pub use content::{Block, Content};
pub use cost::Cost;
pub use document::Document;
pub use field_order::{InOrder, parse_schema};
pub use history::{Entry, Handle, History, Message};
pub use hosted::HostedTool;
pub use image::Image;
pub use input::Input;
pub use note::Note;
pub use numbers::parse_json;
pub use output::Output;
pub use price::Price;
pub use printable::{is_invisible, printable, visible};
pub(crate) use rates::{ContentSize, TokenRates};
pub use response::{Finish, Part, Reasoning, Response, Seal};
pub use tool::{Prompt, Route, ToolCall, ToolKind, ToolMode, ToolResult, ToolSpec};
pub use tool_changes::{CALL_SKILL, SEARCH_SKILLS, ToolChanges};
pub use usage::{Usage, UsageByModel};
