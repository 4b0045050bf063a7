//! The machinery of a turn: its log, its offer of skills, and the chains around requests and calls.
//!
//! [`hook`](crate::hook) shows the part that middleware may use, and [`agent`](crate::agent) has the
//! loop that drives it.

mod access;
#[cfg(feature = "mcp")]
mod alone;
mod call;
mod config;
mod delegation;
mod drafts;
mod exchange;
mod interview;
mod logging;
mod observer;
mod offer;
mod pipeline;
mod reply;
mod request;
mod slots;
pub(crate) mod spans;
mod step;
mod truncation;
mod turn;
mod update;

pub use self::{
    call::{NextCall, SkillCall},
    delegation::Caller,
    reply::{Reply, Typed},
    request::{ModelCall, NextRequest},
    turn::Turn,
    update::Update,
};
pub(crate) use self::{
    config::{AgentConfig, TurnConfig},
    observer::Observer,
    offer::prompt_of,
    update::Feed,
};
