//! Makes the tables, or brings those of an earlier release up to date.

use rusqlite::{Transaction, params};

use super::{blobs, events};
use crate::{
    error::{Code, Error},
    session::sql::{self, Fault, SCHEMA, migration::Migration},
    state::SessionKey,
};

const SCRIPTS: [&str; SCHEMA] = [include_str!("schema_1.sql"), include_str!("schema_2.sql")];
/// "ACLW", which marks the file as ours.
const APPLICATION_ID: i64 = 0x4143_4c57;

/// It all happens in `transaction`, so a crash leaves the store as it was.
pub(super) fn migrate(transaction: &Transaction<'_>) -> Result<(), Fault> {
    let number = |query: &str| transaction.query_row(query, [], |row| row.get::<_, i64>(0));
    if number("PRAGMA application_id")? != APPLICATION_ID
        && number("SELECT count(*) FROM sqlite_schema")? > 0
    {
        let error = Error::new(Code::Storage, "this database belongs to another program");
        return Err(error.with_hint("Give the store a file of its own.").into());
    }
    let schema = number("PRAGMA user_version")?;
    let pending = sql::pending_scripts(&SCRIPTS, schema)?;
    if pending.is_empty() {
        return Ok(());
    }
    for script in pending {
        transaction.execute_batch(script)?;
    }
    if schema == 1 {
        rewrite_events(transaction)?;
    }
    transaction.execute_batch(&format!(
        "PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {SCHEMA}"
    ))?;
    Ok(())
}

fn rewrite_events(sql: &Transaction<'_>) -> Result<(), Fault> {
    let mut list = sql.prepare("SELECT id, tenant, name, len FROM logs ORDER BY tenant, name")?;
    let logs = list.query_map([], |row| {
        let key = SessionKey::new(row.get::<_, String>(1)?, row.get::<_, String>(2)?);
        Ok((row.get(0)?, key, row.get(3)?))
    })?;
    let logs: Vec<(i64, SessionKey, i64)> = logs.collect::<Result<_, _>>()?;
    let mut update = sql.prepare(
        "UPDATE events SET body = ?, checksum = ?, prompt = ? WHERE session = ? AND seq = ?",
    )?;
    let mut migration = Migration::default();
    for (id, key, len) in logs {
        migration.begin(key.clone());
        // One at a time, since a row of format 1 holds its images.
        for seq in 0..len {
            let rewritten = migration.rewrite(events::read(sql, id, seq..seq + 1)?)?;
            for blob in &rewritten.blobs {
                blobs::keep(sql, &key.tenant, id, blob)?;
            }
            for row in rewritten.rows.values() {
                update.execute(params![row.body, row.checksum, row.prompt_hash(), id, row.seq])?;
            }
        }
        if let Some(parent) = migration.parent() {
            sql.execute("UPDATE logs SET parent = ? WHERE id = ?", params![parent, id])?;
        }
    }
    Ok(())
}
