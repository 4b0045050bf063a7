//! An SDK for LLM agents: typed skills, a replayable event log, and compaction that keeps the
//! server's cache warm.
//!
//! Start with [`Agent`] and the guide in [`mod@skill`]. The other modules have guides of their own.
//!
#![cfg_attr(doc, doc = include_str!("../docs/agents.md"))]

// The derive names the crate from outside, and the stock skills use it.
extern crate self as autoclaw_core;

#[cfg(feature = "acp")]
pub mod acp;
pub mod agent;
mod background;
pub mod backoff;
pub mod builtin;
pub mod compaction;
pub mod conversation;
pub mod doctor;
mod engine;
pub mod error;
#[cfg(feature = "local")]
pub mod folder;
pub mod goal;
#[cfg(any(feature = "local", feature = "sqlite"))]
mod home;
pub mod hook;
pub mod human;
#[cfg(feature = "local")]
pub mod local;
#[cfg(feature = "mcp")]
pub mod mcp;
pub mod memory;
pub mod message;
mod net;
mod opaque;
pub mod policy;
pub mod provider;
#[doc(hidden)]
pub mod replay;
pub mod search;
pub mod session;
pub mod skill;
pub mod state;
pub mod telemetry;
#[cfg_attr(not(feature = "local"), allow(dead_code, reason = "only `local` has workspaces"))]
mod trust;
pub mod web;
#[cfg(feature = "workflow")]
pub mod workflow;
#[cfg(feature = "local")]
pub mod yaml;

pub use async_trait::async_trait;
pub use autoclaw_macros::skill;
pub use reqwest;
pub use serde_json::{self, Value, json};

pub use crate::{
    agent::{Agent, Reply, Session, Update},
    error::{Code, Error, Result},
    provider::Model,
    session::Outcome,
    skill::{Context, Execute, Skill, Skills},
};

/// What nearly every program that defines skills needs.
pub mod prelude {
    pub use schemars::JsonSchema;
    pub use serde::{Deserialize, Serialize};

    pub use crate::{
        Agent, Code, Context, Error, Execute, Model, Outcome, Reply, Result, Session, Skill,
        Skills, Update,
    };
}

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;

#[cfg(all(doctest, feature = "acp", feature = "workflow"))]
#[doc = include_str!("../tests/formats/1/examples.md")]
struct ReleasedExamples;
