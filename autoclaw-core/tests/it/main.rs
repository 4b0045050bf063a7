//! The SDK's integration tests, in one binary so that it is linked once.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[cfg(feature = "acp")]
mod acp;
mod action;
mod arguments;
#[cfg(feature = "local")]
mod builtin;
mod caching;
mod calls;
mod chat;
mod choices;
#[cfg(all(feature = "bedrock", feature = "vertex"))]
mod clouds;
mod compaction;
mod conversations;
mod counts;
#[cfg(all(feature = "postgres", feature = "sqlite"))]
mod crashes;
#[cfg(all(feature = "postgres", feature = "sqlite"))]
mod databases;
mod defaults;
mod deferral;
mod derive;
#[cfg(feature = "pdf")]
mod documents;
mod drafts;
mod errors;
#[cfg(feature = "local")]
mod field_order;
mod fixtures;
mod floors;
#[cfg(feature = "local")]
mod folders;
mod folds;
#[cfg(all(feature = "postgres", feature = "sqlite", feature = "workflow"))]
mod formats;
mod functions;
mod goals;
mod hooks;
mod hosted;
#[cfg(all(feature = "local", feature = "sqlite", target_os = "linux"))]
mod hostile;
mod human;
mod interruptions;
mod jobs;
mod loading;
mod log;
mod loops;
mod markup;
#[cfg(feature = "mcp")]
mod mcp_client;
#[cfg(feature = "mcp")]
mod mcp_official;
#[cfg(feature = "mcp")]
mod mcp_server;
mod memory;
mod money;
mod origins;
mod patches;
mod permissions;
mod plans;
#[cfg(feature = "prices")]
mod price_list;
#[cfg(feature = "local")]
mod process;
mod profiles;
mod properties;
mod protocols;
mod providers;
mod pruning;
mod ranking;
#[cfg(all(feature = "postgres", feature = "sqlite"))]
mod reaching;
mod recall;
mod recordings;
mod rejections;
mod reloading;
mod replacing;
mod replies;
mod restrictions;
mod routing;
#[cfg(all(feature = "local", target_os = "linux"))]
mod sandboxes;
mod scrubbing;
mod sdk_types;
#[cfg(all(feature = "postgres", feature = "sqlite"))]
mod sizes;
mod slips;
#[cfg(all(feature = "postgres", feature = "sqlite"))]
mod stores;
mod sub_agent_effects;
mod sub_agents;
mod telemetry;
mod tenants;
mod transport;
mod turn_settings;
mod turns;
mod typed_streams;
mod unfinished;
mod updates;
mod values;
#[cfg(feature = "local")]
mod web;
#[cfg(feature = "workflow")]
mod workflows;
#[cfg(feature = "local")]
mod workspace;
