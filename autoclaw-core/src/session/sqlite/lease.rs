use std::sync::Arc;

use async_trait::async_trait;
use rusqlite::{OptionalExtension, Transaction, TransactionBehavior::Immediate, params};

use super::{blobs, database::Database};
use crate::{
    error::Result,
    message::Blob,
    session::{
        Lease, Record, Snapshot,
        sql::{
            Fault,
            rows::{self, NewRow, signed},
        },
        store,
    },
    state::SessionKey,
};

pub(super) struct SqliteLease {
    database: Arc<Database>,
    key: SessionKey,
    id: i64,
    token: i64,
}

impl SqliteLease {
    pub(super) async fn take(database: Arc<Database>, key: SessionKey) -> Result<Self> {
        let owner = database.clone();
        // The lease is made inside the transaction, so that it is given up even if nobody waits for
        // it.
        database
            .run(Immediate, move |sql, holder| {
                let names = [key.tenant.as_str(), key.id.as_str()];
                let mut current = sql.prepare_cached(
                    "SELECT holder, token FROM logs WHERE tenant = ? AND name = ?",
                )?;
                let held = current.query_row(names, |row| {
                    Ok(holder.is_held(row.get::<_, Option<String>>(0)?.as_deref(), row.get(1)?))
                });
                if held.optional()? == Some(true) {
                    return Err(store::busy(&key).into());
                }
                let token = sql
                    .prepare_cached("UPDATE last_token SET token = token + 1 RETURNING token")?
                    .query_row([], |row| row.get(0))?;
                let mut claim = sql.prepare_cached(
                    "INSERT INTO logs (tenant, name, holder, token) VALUES (?1, ?2, ?3, ?4) \
                     ON CONFLICT DO UPDATE SET holder = ?3, token = ?4 RETURNING id",
                )?;
                let id = claim
                    .query_row(params![names[0], names[1], holder.name, token], |row| row.get(0))?;
                holder.tokens.lock().insert(token);
                Ok(Self { database: owner, key, id, token })
            })
            .await
    }

    /// Runs `work` on the session's id and length, if this lease still stands.
    async fn write(
        &self,
        work: impl FnOnce(&Transaction<'_>, i64, i64) -> Result<(), Fault> + Send + 'static,
    ) -> Result<()> {
        let key = self.key.clone();
        let id = self.id;
        let token = self.token;
        self.database
            .run(Immediate, move |sql, _| {
                let mut ours = sql.prepare_cached(
                    "SELECT len FROM logs WHERE id = ? AND token = ? AND holder IS NOT NULL",
                )?;
                let len = ours.query_row([id, token], |row| row.get(0)).optional()?;
                work(sql, id, len.ok_or_else(|| store::lost(&key))?)
            })
            .await
    }
}

fn give_up(sql: &Transaction<'_>, id: i64, token: i64) -> Result<(), Fault> {
    sql.prepare_cached("DELETE FROM logs WHERE id = ? AND token = ? AND len = 0")?
        .execute([id, token])?;
    sql.prepare_cached("UPDATE logs SET holder = NULL WHERE id = ? AND token = ?")?
        .execute([id, token])?;
    Ok(())
}

#[async_trait]
impl Lease for SqliteLease {
    fn token(&self) -> u64 {
        self.token.unsigned_abs()
    }

    async fn append(&self, records: &[Arc<Record>], blobs: &[Blob]) -> Result<()> {
        let records = records.to_vec();
        let mut blobs = blobs.to_vec();
        let tenant = self.key.tenant.clone();
        self.write(move |sql, id, len| {
            store::continues(len.unsigned_abs(), &records)?;
            for record in &records {
                let row = NewRow::of(record)?;
                sql.prepare_cached("INSERT INTO events VALUES (?, ?, ?, ?, ?)")?
                    .execute(params![id, row.seq, row.body, row.checksum, row.prompt_hash()])?;
                blobs.extend(row.prompt);
            }
            for blob in &blobs {
                blobs::keep(sql, &tenant, id, blob)?;
            }
            let mut grow = sql.prepare_cached(
                "UPDATE logs SET len = len + ?, running = coalesce(?, running) WHERE id = ?",
            )?;
            let added = signed(records.len() as u64);
            grow.execute(params![added, Record::leave_running(&records), id])?;
            if let Some(parent) = Record::parent_in(&records) {
                sql.prepare_cached("UPDATE logs SET parent = ? WHERE id = ? AND parent IS NULL")?
                    .execute(params![parent.as_str(), id])?;
            }
            Ok(())
        })
        .await
    }

    async fn save_snapshot(&self, Snapshot(text): Snapshot) -> Result<()> {
        self.write(move |sql, id, _| {
            sql.prepare_cached("REPLACE INTO snapshots VALUES (?, ?, ?)")?.execute(params![
                id,
                &*text,
                rows::checksum(&text, None)
            ])?;
            Ok(())
        })
        .await
    }

    async fn delete(&self) -> Result<()> {
        self.write(|sql, id, _| {
            sql.execute("DELETE FROM events WHERE session = ?", [id])?;
            sql.execute("DELETE FROM snapshots WHERE session = ?", [id])?;
            sql.execute("DELETE FROM blob_uses WHERE session = ?", [id])?;
            sql.execute("UPDATE logs SET len = 0, running = 0, parent = NULL WHERE id = ?", [id])?;
            Ok(())
        })
        .await
    }

    async fn release(&self) -> Result<()> {
        let id = self.id;
        let token = self.token;
        self.database.run(Immediate, move |sql, _| give_up(sql, id, token)).await?;
        self.database.holder.tokens.lock().remove(&token);
        Ok(())
    }
}

impl Drop for SqliteLease {
    fn drop(&mut self) {
        // This store knows at once. Other processes know once the row has been written.
        if self.database.holder.tokens.lock().remove(&self.token) {
            let id = self.id;
            let token = self.token;
            self.database.run_detached(Immediate, move |sql, _| give_up(sql, id, token));
        }
    }
}
