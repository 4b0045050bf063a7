//! What the benchmarks share.

pub mod data;

use std::{path::Path, sync::Arc, time::Duration};

use autoclaw_core::{
    Result,
    session::{Store, open_store},
};

/// The middle one of `times`.
pub fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times.get(times.len() / 2).copied().unwrap_or_default()
}

/// The stores to measure, by name: SQLite in `folder`, and PostgreSQL if `AUTOCLAW_TEST_POSTGRES` has a URL.
pub async fn stores(folder: &Path) -> Result<Vec<(&'static str, Arc<dyn Store>)>> {
    let file = folder.join("bench.db").display().to_string();
    let mut stores = vec![("SQLite", open_store(&file).await?)];
    if let Ok(url) = std::env::var("AUTOCLAW_TEST_POSTGRES") {
        stores.push(("PostgreSQL", open_store(&url).await?));
    }
    Ok(stores)
}
