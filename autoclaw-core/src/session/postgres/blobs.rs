use deadpool_postgres::Transaction;

use crate::{
    message::Blob,
    session::{sql::Fault, store},
    state::Tenant,
};

/// Keeps `blob` for `tenant` unless it is there, and notes that `session` uses it.
pub(super) async fn keep(
    sql: &Transaction<'_>,
    tenant: &Tenant,
    session: i64,
    blob: &Blob,
) -> Result<(), Fault> {
    let tenant = tenant.as_str();
    let hash = blob.id().as_str();
    let link = "WITH found AS (SELECT id FROM autoclaw_blobs WHERE tenant = $1 AND hash = $2 FOR \
                KEY SHARE), linked AS (INSERT INTO autoclaw_blob_uses SELECT $3, id FROM found ON \
                CONFLICT DO NOTHING) SELECT id FROM found";
    let link = sql.prepare_cached(link).await?;
    // The bytes are sent only if they are absent. Another worker's copy can be deleted in between.
    while sql.query_opt(&link, &[&tenant, &hash, &session]).await?.is_none() {
        let bytes: &[u8] = blob.bytes().ok_or_else(|| store::absent(blob))?;
        let insert = "INSERT INTO autoclaw_blobs (tenant, hash, bytes) VALUES ($1, $2, $3) ON \
                      CONFLICT DO NOTHING";
        sql.execute(&sql.prepare_cached(insert).await?, &[&tenant, &hash, &bytes]).await?;
    }
    Ok(())
}
