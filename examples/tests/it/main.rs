//! Runs the examples as the programs that they are.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[cfg(feature = "service")]
mod obedient_model;
mod released;
#[cfg(feature = "service")]
mod service;
#[cfg(feature = "report")]
mod weekly_report;
