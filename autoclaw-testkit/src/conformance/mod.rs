//! Suites that every implementation of a seam has to pass. Each panics at the first breach.

mod blobs;
mod family;
mod human;
mod provider;
mod records;
mod sandbox;
mod store;
mod tenants;

pub use human::{Intent, human};
pub use provider::{Behaviour, provider};
pub use sandbox::sandbox;
pub use store::store;
