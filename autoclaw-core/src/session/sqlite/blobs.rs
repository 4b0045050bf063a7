use rusqlite::{OptionalExtension, Transaction, params};

use crate::{
    message::Blob,
    session::{sql::Fault, store},
    state::Tenant,
};

/// Keeps `blob` for `tenant` unless it is there, and notes that `session` uses it.
pub(super) fn keep(
    sql: &Transaction<'_>,
    tenant: &Tenant,
    session: i64,
    blob: &Blob,
) -> Result<(), Fault> {
    let names = [tenant.as_str(), blob.id().as_str()];
    let mut find = sql.prepare_cached("SELECT id FROM blobs WHERE tenant = ? AND hash = ?")?;
    let id = match find.query_row(names, |row| row.get(0)).optional()? {
        Some(id) => id,
        None => {
            let bytes = blob.bytes().ok_or_else(|| store::absent(blob))?;
            // Not cached, since a statement keeps a copy of what was bound to it.
            let insert = "INSERT INTO blobs (tenant, hash, bytes) VALUES (?, ?, ?)";
            sql.execute(insert, params![names[0], names[1], &bytes[..]])?;
            sql.last_insert_rowid()
        }
    };
    sql.prepare_cached("INSERT OR IGNORE INTO blob_uses VALUES (?, ?)")?.execute([session, id])?;
    Ok(())
}
