//! Rows of events, as PostgreSQL takes and gives them.

use crate::session::sql::rows::{NewRow, Row};

/// The length of a tenant's log, with each of its rows whose position is in a range.
pub(super) const READ: &str = "SELECT len, seq, body, checksum, bytes FROM autoclaw_logs AS log \
    LEFT JOIN autoclaw_events ON session = log.id AND seq >= $3 AND seq < $4 \
    LEFT JOIN autoclaw_blobs AS blob ON blob.tenant = $1 AND hash = prompt \
    WHERE log.tenant = $1 AND name = $2 ORDER BY seq";

/// The events among what [`READ`] has `found`.
pub(super) fn rows(found: &[tokio_postgres::Row]) -> Vec<Row> {
    let row = |row: &tokio_postgres::Row| {
        Some(Row {
            seq: row.try_get(1).ok()?,
            body: row.try_get(2).ok()?,
            checksum: row.try_get(3).ok()?,
            prompt: row.try_get::<_, Option<Vec<u8>>>(4).ok()?.map(Into::into),
        })
    };
    found.iter().filter_map(row).collect()
}

/// Rows as one array for each column, so that one statement writes them all.
#[derive(Default)]
pub(super) struct Columns<'a> {
    pub(super) seqs: Vec<i64>,
    pub(super) bodies: Vec<&'a str>,
    pub(super) checksums: Vec<i64>,
    pub(super) prompts: Vec<Option<&'a str>>,
}

impl<'a> Columns<'a> {
    pub(super) fn of(rows: impl IntoIterator<Item = &'a NewRow>) -> Self {
        let mut columns = Self::default();
        for row in rows {
            columns.seqs.push(row.seq);
            columns.bodies.push(&row.body);
            columns.checksums.push(row.checksum);
            columns.prompts.push(row.prompt_hash());
        }
        columns
    }
}
