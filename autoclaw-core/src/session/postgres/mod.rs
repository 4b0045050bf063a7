//! Sessions in PostgreSQL, for many workers.

mod blobs;
mod connect;
mod events;
mod lease;
mod migrate;
mod worker;

use std::{collections::HashSet, fmt, ops::Range, sync::Arc, time::Duration};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio_postgres::types::{FromSql, ToSql};

use self::{connect::Connector, lease::PostgresLease, worker::Worker};
use super::{
    Lease, Record, Snapshot, Store,
    sql::{
        Fault,
        rows::{self, signed},
    },
};
use crate::{
    error::Result,
    message::{BlobId, Bytes},
    state::{SessionId, SessionKey, Tenant, TenantStore},
};

/// A [`Store`] in PostgreSQL, which any number of workers can share. Needs the `postgres` feature.
///
/// A worker's leases end the moment its connection does, or when it has been silent for their
/// lifetime. That takes session-level advisory locks, so a pooler in between must be in session
/// mode.
#[derive(Clone)]
pub struct PostgresStore {
    shared: Arc<Shared>,
}

struct Shared {
    connector: Arc<Connector>,
    worker: Worker,
    /// The sessions that this store holds a lease on.
    held: Mutex<HashSet<SessionKey>>,
}

/// Settings for [`PostgresStore::connect_with`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PostgresOptions {
    /// The size of the pool. The default is 16, and one more connection holds the leases.
    pub connections: usize,
    /// How long a worker that has frozen keeps its leases. The default is 30 seconds.
    pub lease_lifetime: Duration,
}

impl Default for PostgresOptions {
    fn default() -> Self {
        Self { connections: 16, lease_lifetime: Duration::from_secs(30) }
    }
}

impl PostgresStore {
    /// Connects to `postgres://user:password@host/database`, and creates or migrates the tables.
    ///
    /// Away from this machine it uses TLS, and always checks the certificate and the host's name.
    /// `sslrootcert=FILE` names a private authority, and `sslmode=disable` turns TLS off.
    pub async fn connect(url: &str) -> Result<Self> {
        Self::connect_with(url, PostgresOptions::default()).await
    }

    /// As [`connect`](Self::connect), with settings.
    pub async fn connect_with(url: &str, options: PostgresOptions) -> Result<Self> {
        let connector = Arc::new(Connector::new(url, options.connections.max(1)).await?);
        // A server that cannot be reached at all is reported at once.
        drop(connector.client().await?);
        connector.run(migrate::migrate).await?;
        let worker = Worker::start(connector.clone(), options.lease_lifetime).await?;
        Ok(Self { shared: Arc::new(Shared { connector, worker, held: Mutex::default() }) })
    }
}

fn column<'a, T: FromSql<'a>>(row: &'a tokio_postgres::Row, index: usize) -> Result<T> {
    Ok(row.try_get(index).map_err(Fault::from)?)
}

impl Shared {
    /// Runs one statement, which has to be safe to repeat.
    async fn query(
        &self,
        sql: &str,
        values: &[&(dyn ToSql + Sync)],
    ) -> Result<Vec<tokio_postgres::Row>> {
        self.connector
            .run(|client| async move {
                Ok(client.query(&client.prepare_cached(sql).await?, values).await?)
            })
            .await
    }

    async fn texts(&self, sql: &str, values: &[&(dyn ToSql + Sync)]) -> Result<Vec<String>> {
        self.query(sql, values).await?.iter().map(|row| column(row, 0)).collect()
    }
}

#[async_trait]
impl Store for PostgresStore {
    async fn lease(&self, key: &SessionKey) -> Result<Arc<dyn Lease>> {
        Ok(Arc::new(PostgresLease::take(self.shared.clone(), key).await?))
    }

    async fn read(&self, key: &SessionKey, range: Range<u64>) -> Result<Vec<Arc<Record>>> {
        let start = signed(range.start);
        let end = signed(range.end);
        let found = self
            .shared
            .query(events::READ, &[&key.tenant.as_str(), &key.id.as_str(), &start, &end])
            .await?;
        let len = found.first().map_or(Ok(0), |row| column(row, 0))?;
        rows::decode(key, &range, len, events::rows(&found))
    }

    async fn len(&self, key: &SessionKey) -> Result<u64> {
        let sql = "SELECT len FROM autoclaw_logs WHERE tenant = $1 AND name = $2";
        let found = self.shared.query(sql, &[&key.tenant.as_str(), &key.id.as_str()]).await?;
        Ok(found.first().map_or(Ok(0), |row| column::<i64>(row, 0))?.unsigned_abs())
    }

    async fn blob(&self, tenant: &Tenant, id: &BlobId) -> Result<Option<Bytes>> {
        let sql = "SELECT bytes FROM autoclaw_blobs WHERE tenant = $1 AND hash = $2";
        let found = self.shared.query(sql, &[&tenant.as_str(), &id.as_str()]).await?;
        found.first().map(|row| column::<Vec<u8>>(row, 0).map(Bytes::from)).transpose()
    }

    async fn children(&self, key: &SessionKey) -> Result<Vec<SessionId>> {
        let sql = "SELECT name FROM autoclaw_logs WHERE tenant = $1 AND parent = $2";
        let names = self.shared.texts(sql, &[&key.tenant.as_str(), &key.id.as_str()]).await?;
        Ok(names.into_iter().map(Into::into).collect())
    }

    async fn snapshot(&self, key: &SessionKey) -> Result<Option<Snapshot>> {
        let sql = "SELECT body, checksum FROM autoclaw_snapshots JOIN autoclaw_logs ON id = \
                   session WHERE tenant = $1 AND name = $2";
        let found = self.shared.query(sql, &[&key.tenant.as_str(), &key.id.as_str()]).await?;
        Ok(found.first().and_then(|row| rows::snapshot(row.try_get(0).ok(), row.try_get(1).ok())))
    }

    async fn list(
        &self,
        tenant: &Tenant,
        after: Option<&SessionId>,
        limit: usize,
    ) -> Result<Vec<SessionId>> {
        let sql = "SELECT name FROM autoclaw_logs WHERE tenant = $1 AND name > $2 AND len > 0 \
                   ORDER BY name LIMIT $3";
        let names = self
            .shared
            .texts(
                sql,
                &[&tenant.as_str(), &after.map_or("", SessionId::as_str), &signed(limit as u64)],
            )
            .await?;
        Ok(names.into_iter().map(Into::into).collect())
    }

    async fn interrupted(&self, limit: usize) -> Result<Vec<SessionKey>> {
        let sql = "SELECT tenant, name FROM autoclaw_logs WHERE running AND parent IS NULL AND \
                   (holder IS NULL \
                   OR holder = $1 OR NOT autoclaw_is_alive(holder)) ORDER BY id LIMIT $2";
        // Those that this worker really holds are taken out here, so the limit allows for them.
        let limit_with_ours = signed(limit.saturating_add(self.shared.held.lock().len()) as u64);
        let found = self.shared.query(sql, &[&self.shared.worker.id, &limit_with_ours]).await?;
        let keys = found
            .iter()
            .map(|row| Ok(SessionKey::new(column::<&str>(row, 0)?, column::<&str>(row, 1)?)));
        let keys = keys.collect::<Result<Vec<_>>>()?;
        let held = self.shared.held.lock();
        Ok(keys.into_iter().filter(|key| !held.contains(key)).take(limit).collect())
    }
}

#[async_trait]
impl TenantStore for PostgresStore {
    async fn value(&self, tenant: &Tenant, key: &str) -> Result<Option<String>> {
        let sql = "SELECT value FROM autoclaw_tenant_values WHERE tenant = $1 AND key = $2";
        Ok(self.shared.texts(sql, &[&tenant.as_str(), &key]).await?.pop())
    }

    async fn keys(&self, tenant: &Tenant) -> Result<Vec<String>> {
        self.shared
            .texts(
                "SELECT key FROM autoclaw_tenant_values WHERE tenant = $1 ORDER BY key",
                &[&tenant.as_str()],
            )
            .await
    }

    async fn swap(
        &self,
        tenant: &Tenant,
        key: &str,
        old: Option<&str>,
        new: Option<&str>,
    ) -> Result<bool> {
        let sql = match (old, new) {
            (None, None) => return Ok(self.value(tenant, key).await?.is_none()),
            (None, Some(_)) => {
                "INSERT INTO autoclaw_tenant_values SELECT $1, $2, $4 WHERE $3::text IS NULL ON \
                 CONFLICT DO NOTHING"
            }
            (Some(_), Some(_)) => {
                "UPDATE autoclaw_tenant_values SET value = $4 WHERE tenant = $1 AND key = $2 AND \
                 value = $3"
            }
            (Some(_), None) => {
                "DELETE FROM autoclaw_tenant_values WHERE tenant = $1 AND key = $2 AND value = $3 \
                 AND $4::text IS NULL"
            }
        };
        // If the reply is lost, a repeat would report a conflict with its own write. So only the
        // connection is waited for.
        let client = self.shared.connector.run(|client| async { Ok(client) }).await?;
        let statement = client.prepare_cached(sql).await.map_err(Fault::from)?;
        let changed = client.execute(&statement, &[&tenant.as_str(), &key, &old, &new]).await;
        Ok(changed.map_err(Fault::from)? == 1)
    }

    /// If the reply is lost, the amount may be counted twice, which errs on the side of the quota.
    async fn count(&self, tenant: &Tenant, counter: &str, period: u64, amount: u64) -> Result<u64> {
        let sql = "INSERT INTO autoclaw_counters AS old VALUES ($1, $2, $3, $4) ON CONFLICT \
                   (tenant, name) DO UPDATE SET total = CASE WHEN old.period >= $3 THEN old.total \
                   ELSE 0 END + $4, period = greatest(old.period, $3) RETURNING total";
        let found = self
            .shared
            .query(sql, &[&tenant.as_str(), &counter, &signed(period), &signed(amount)])
            .await?;
        Ok(found.first().map_or(Ok(0), |row| column::<i64>(row, 0))?.unsigned_abs())
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresStore").finish_non_exhaustive()
    }
}
