use std::ops::Range;

use rusqlite::Transaction;

use crate::session::sql::{Fault, rows::Row};

/// The rows of `session` whose positions are in `range`, in order.
pub(super) fn read(
    sql: &Transaction<'_>,
    session: i64,
    range: Range<i64>,
) -> Result<Vec<Row>, Fault> {
    let mut query = sql.prepare_cached(
        "SELECT seq, body, checksum, bytes FROM events JOIN logs ON logs.id = session \
         LEFT JOIN blobs ON blobs.tenant = logs.tenant AND hash = prompt \
         WHERE session = ? AND seq >= ? AND seq < ? ORDER BY seq",
    )?;
    let rows = query.query_map([session, range.start, range.end], |row| {
        // Bytes that are no longer text then fail the checksum, which names the event.
        let body = String::from_utf8_lossy(row.get_ref(1)?.as_bytes().unwrap_or_default()).into();
        let prompt = row.get::<_, Option<Vec<u8>>>(3)?.map(Into::into);
        Ok(Row { seq: row.get(0)?, body, checksum: row.get(2)?, prompt })
    })?;
    Ok(rows.collect::<Result<_, _>>()?)
}
