//! Makes the tables, or brings those of an earlier release up to date.

use deadpool_postgres::{Object, Transaction};

use super::{
    blobs,
    events::{self, Columns},
};
use crate::{
    session::sql::{self, Fault, SCHEMA, migration::Migration},
    state::SessionKey,
};

const SCRIPTS: [&str; SCHEMA] = [include_str!("schema_1.sql"), include_str!("schema_2.sql")];
/// "autoclaw" in ASCII: the advisory lock under which workers take turns to migrate.
const MIGRATION_LOCK: i64 = 0x6175_746f_636c_6177;
/// Rows are rewritten only this many at a time, since one of format 1 holds its images.
const BATCH: i64 = 32;

/// It all happens in one transaction, so a crash leaves the store as it was.
pub(super) async fn migrate(mut client: Object) -> Result<(), Fault> {
    let sql = client.transaction().await?;
    sql.execute("SELECT pg_advisory_xact_lock($1)", &[&MIGRATION_LOCK]).await?;
    // A role that may not create tables can still open a store that is up to date.
    let exists = sql.query_one("SELECT to_regclass('autoclaw_format') IS NOT NULL", &[]).await?;
    if !exists.try_get::<_, bool>(0)? {
        sql.batch_execute("CREATE TABLE autoclaw_format AS SELECT 0::bigint AS format").await?;
    }
    let schema = sql.query_one("SELECT format FROM autoclaw_format", &[]).await?.try_get(0)?;
    for script in sql::pending_scripts(&SCRIPTS, schema)? {
        sql.batch_execute(script).await?;
        sql.batch_execute("UPDATE autoclaw_format SET format = format + 1").await?;
    }
    if schema == 1 {
        rewrite_events(&sql).await?;
    }
    Ok(sql.commit().await?)
}

async fn rewrite_events(sql: &Transaction<'_>) -> Result<(), Fault> {
    let read = sql.prepare(events::READ).await?;
    let update = "UPDATE autoclaw_events AS old SET body = new.body, checksum = new.checksum, \
                  prompt = new.prompt FROM unnest($2::bigint[], $3::text[], $4::bigint[], \
                  $5::text[]) AS new (seq, body, checksum, prompt) WHERE session = $1 AND old.seq \
                  = new.seq AND old.seq = ANY($2)";
    let update = sql.prepare(update).await?;
    let mut migration = Migration::default();
    let list = "SELECT id, tenant, name, len FROM autoclaw_logs ORDER BY tenant, name";
    for log in sql.query(list, &[]).await? {
        let id: i64 = log.try_get(0)?;
        let tenant: &str = log.try_get(1)?;
        let name: &str = log.try_get(2)?;
        let key = SessionKey::new(tenant, name);
        migration.begin(key.clone());
        for start in (0..log.try_get::<_, i64>(3)?).step_by(BATCH as usize) {
            let found = sql.query(&read, &[&tenant, &name, &start, &(start + BATCH)]).await?;
            let rewritten = migration.rewrite(events::rows(&found))?;
            for blob in &rewritten.blobs {
                blobs::keep(sql, &key.tenant, id, blob).await?;
            }
            let Columns { seqs, bodies, checksums, prompts } = Columns::of(rewritten.rows.values());
            sql.execute(&update, &[&id, &seqs, &bodies, &checksums, &prompts]).await?;
        }
        if let Some(parent) = migration.parent() {
            let set = "UPDATE autoclaw_logs SET parent = $2 WHERE id = $1";
            sql.execute(set, &[&id, &parent]).await?;
        }
    }
    Ok(())
}
