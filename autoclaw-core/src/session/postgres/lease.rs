use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU32, Ordering},
};

use async_trait::async_trait;
use deadpool_postgres::{GenericClient, Object};
use tokio_postgres::types::ToSql;

use super::{Shared, blobs, column, events::Columns};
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
    state::{SessionId, SessionKey},
};

pub(super) struct PostgresLease {
    shared: Arc<Shared>,
    key: SessionKey,
    id: i64,
    token: i64,
    held: AtomicBool,
}

impl PostgresLease {
    /// It runs as a task, so that if the caller goes away the row is still seen, and given up.
    pub(super) async fn take(shared: Arc<Shared>, key: &SessionKey) -> Result<Self> {
        let own = key.clone();
        let taking = tokio::spawn(async move { Self::claim(shared, &own).await });
        taking.await.map_err(|_| store::lost(key))?
    }

    async fn claim(shared: Arc<Shared>, key: &SessionKey) -> Result<Self> {
        if !shared.held.lock().insert(key.clone()) {
            return Err(store::busy(key));
        }
        let mut lease = Self { shared, key: key.clone(), id: 0, token: 0, held: true.into() };
        // A row that names this worker is a leftover, since `held` did not have the key.
        let sql = "INSERT INTO autoclaw_logs AS old (tenant, name, holder, token) VALUES ($1, \
                   $2, $3, nextval('autoclaw_tokens')) ON CONFLICT (tenant, name) DO UPDATE SET \
                   holder = $3, token = nextval('autoclaw_tokens') WHERE old.holder IS NULL OR \
                   old.holder = $3 OR NOT autoclaw_is_alive(old.holder) RETURNING id, token";
        let taken = lease
            .shared
            .query(sql, &[&key.tenant.as_str(), &key.id.as_str(), &lease.shared.worker.id])
            .await?;
        let row = taken.first().ok_or_else(|| store::busy(key))?;
        lease.id = column(row, 0)?;
        lease.token = column(row, 1)?;
        Ok(lease)
    }

    /// Returns `false`, and adds nothing, if the lease is lost or `records` do not continue the log.
    async fn add_all(
        &self,
        mut client: Object,
        records: &[Arc<Record>],
        rows: &[NewRow],
        blobs: &[&Blob],
    ) -> Result<bool, Fault> {
        if blobs.is_empty() {
            return self.add_rows(&client, records, rows).await;
        }
        let transaction = client.transaction().await?;
        if !self.add_rows(&transaction, records, rows).await? {
            return Ok(false);
        }
        for blob in blobs {
            blobs::keep(&transaction, &self.key.tenant, self.id, blob).await?;
        }
        transaction.commit().await?;
        Ok(true)
    }

    async fn add_rows(
        &self,
        client: &impl GenericClient,
        records: &[Arc<Record>],
        rows: &[NewRow],
    ) -> Result<bool, Fault> {
        let sql = "WITH ours AS (UPDATE autoclaw_logs SET len = len + cardinality($3::bigint[]), \
                   running = coalesce($7, running), parent = coalesce(parent, $8) WHERE id = $1 \
                   AND token = $2 AND holder IS NOT NULL AND len = coalesce(($3::bigint[])[1], len) \
                   RETURNING id), added AS (INSERT INTO autoclaw_events SELECT id, new.* FROM \
                   ours, unnest($3, $4::text[], $5::bigint[], $6::text[]) AS new) SELECT FROM ours";
        let Columns { seqs, bodies, checksums, prompts } = Columns::of(rows);
        let running = Record::leave_running(records);
        let parent = Record::parent_in(records).map(SessionId::as_str);
        let statement = client.prepare_cached(sql).await?;
        let values: [&(dyn ToSql + Sync); 8] =
            [&self.id, &self.token, &seqs, &bodies, &checksums, &prompts, &running, &parent];
        Ok(client.execute(&statement, &values).await? > 0)
    }

    fn fenced<T>(&self, rows: Vec<T>) -> Result<()> {
        if rows.is_empty() { Err(store::lost(&self.key)) } else { Ok(()) }
    }

    fn forget(&self) -> bool {
        self.held.swap(false, Ordering::SeqCst) && self.shared.held.lock().remove(&self.key)
    }
}

async fn give_up(shared: &Shared, id: i64, token: i64) -> Result<()> {
    let sql = "WITH empty AS (DELETE FROM autoclaw_logs WHERE id = $1 AND token = $2 AND len \
               = 0) UPDATE autoclaw_logs SET holder = NULL WHERE id = $1 AND token = $2 AND \
               len > 0";
    shared.query(sql, &[&id, &token]).await.map(drop)
}

#[async_trait]
impl Lease for PostgresLease {
    fn token(&self) -> u64 {
        self.token.unsigned_abs()
    }

    async fn append(&self, records: &[Arc<Record>], blobs: &[Blob]) -> Result<()> {
        let start = records.first().map(|first| first.seq);
        store::continues(start.unwrap_or(0), records)?;
        let rows = records.iter().map(|record| NewRow::of(record)).collect::<Result<Vec<_>>>()?;
        let prompts = rows.iter().filter_map(|row| row.prompt.as_ref());
        let blobs: Vec<&Blob> = blobs.iter().chain(prompts).collect();
        let attempts = AtomicU32::new(0);
        let added = self.shared.connector.run(|client| {
            attempts.fetch_add(1, Ordering::Relaxed);
            self.add_all(client, records, &rows, &blobs)
        });
        if added.await? {
            return Ok(());
        }
        let sql =
            "SELECT len FROM autoclaw_logs WHERE id = $1 AND token = $2 AND holder IS NOT NULL";
        let ours = self.shared.query(sql, &[&self.id, &self.token]).await?;
        let len: i64 = column(ours.first().ok_or_else(|| store::lost(&self.key))?, 0)?;
        // An earlier attempt was committed, and only its reply was lost.
        let end = start.map(|start| signed(start + records.len() as u64));
        if attempts.load(Ordering::Relaxed) > 1 && Some(len) == end {
            return Ok(());
        }
        store::continues(len.unsigned_abs(), records)
    }

    async fn save_snapshot(&self, Snapshot(text): Snapshot) -> Result<()> {
        let sql = "INSERT INTO autoclaw_snapshots SELECT id, $3, $4 FROM autoclaw_logs WHERE \
                   id = $1 AND token = $2 AND holder IS NOT NULL FOR UPDATE ON CONFLICT (session) \
                   DO UPDATE SET body = excluded.body, checksum = excluded.checksum RETURNING \
                   session";
        self.fenced(
            self.shared
                .query(sql, &[&self.id, &self.token, &&*text, &rows::checksum(&text, None)])
                .await?,
        )
    }

    async fn delete(&self) -> Result<()> {
        let sql = "WITH ours AS (UPDATE autoclaw_logs SET len = 0, running = false, parent = NULL WHERE id = \
                   $1 AND token = $2 AND holder IS NOT NULL RETURNING id), events AS (DELETE FROM \
                   autoclaw_events USING ours WHERE session = id), snapshots AS (DELETE FROM \
                   autoclaw_snapshots USING ours WHERE session = id), uses AS (DELETE FROM \
                   autoclaw_blob_uses USING ours WHERE session = id) SELECT id FROM ours";
        self.fenced(self.shared.query(sql, &[&self.id, &self.token]).await?)
    }

    async fn release(&self) -> Result<()> {
        give_up(&self.shared, self.id, self.token).await?;
        self.forget();
        Ok(())
    }
}

impl Drop for PostgresLease {
    fn drop(&mut self) {
        // This worker knows at once. Others know once the row is written, or this worker is gone.
        if self.forget()
            && self.token != 0
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let shared = self.shared.clone();
            let id = self.id;
            let token = self.token;
            runtime.spawn(async move { give_up(&shared, id, token).await });
        }
    }
}
