//! Sessions in one SQLite file.

mod blobs;
mod database;
mod events;
mod holder;
mod lease;
mod migrate;

use std::{fmt, ops::Range, path::Path, sync::Arc};

use async_trait::async_trait;
use rusqlite::{
    OptionalExtension,
    TransactionBehavior::{Deferred, Immediate},
    params,
};

use self::{database::Database, lease::SqliteLease};
use super::{
    Lease, Record, Snapshot, Store,
    sql::rows::{self, signed},
};
use crate::{
    error::Result,
    message::{BlobId, Bytes},
    state::{SessionId, SessionKey, Tenant, TenantStore},
};

/// A [`Store`] in an SQLite file, which several processes on one machine can share. Needs the
/// `sqlite` feature, and nothing installed.
///
/// Every append is synced to disk. The file must not be on a network file system.
#[derive(Clone)]
pub struct SqliteStore {
    database: Arc<Database>,
}

impl SqliteStore {
    /// Opens the file at `path`, or makes it and its folders for this user alone.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = crate::home::expand_home(path.as_ref());
        let open = move || Database::open(&path).map_err(|fault| fault.0.context(path.display()));
        Ok(Self { database: Arc::new(crate::background::unblock(open).await?) })
    }
}

#[async_trait]
impl Store for SqliteStore {
    async fn lease(&self, key: &SessionKey) -> Result<Arc<dyn Lease>> {
        Ok(Arc::new(SqliteLease::take(self.database.clone(), key.clone()).await?))
    }

    async fn read(&self, key: &SessionKey, range: Range<u64>) -> Result<Vec<Arc<Record>>> {
        let key = key.clone();
        self.database
            .run(Deferred, move |sql, _| {
                let mut session =
                    sql.prepare_cached("SELECT id, len FROM logs WHERE tenant = ? AND name = ?")?;
                let found = session.query_row([key.tenant.as_str(), key.id.as_str()], |row| {
                    Ok((row.get::<_, i64>(0)?, row.get(1)?))
                });
                let Some((id, len)) = found.optional()? else { return Ok(Vec::new()) };
                let rows = events::read(sql, id, signed(range.start)..signed(range.end))?;
                Ok(rows::decode(&key, &range, len, rows)?)
            })
            .await
    }

    async fn len(&self, key: &SessionKey) -> Result<u64> {
        let names = [key.tenant.to_string(), key.id.to_string()];
        self.database
            .run(Deferred, move |sql, _| {
                let mut query =
                    sql.prepare_cached("SELECT len FROM logs WHERE tenant = ? AND name = ?")?;
                let len = query.query_row(names, |row| row.get::<_, i64>(0)).optional()?;
                Ok(len.unwrap_or(0).unsigned_abs())
            })
            .await
    }

    async fn blob(&self, tenant: &Tenant, id: &BlobId) -> Result<Option<Bytes>> {
        let names = [tenant.to_string(), id.to_string()];
        self.database
            .run(Deferred, move |sql, _| {
                let mut query =
                    sql.prepare_cached("SELECT bytes FROM blobs WHERE tenant = ? AND hash = ?")?;
                let bytes = query.query_row(names, |row| row.get::<_, Vec<u8>>(0)).optional()?;
                Ok(bytes.map(Bytes::from))
            })
            .await
    }

    async fn children(&self, key: &SessionKey) -> Result<Vec<SessionId>> {
        let names = [key.tenant.to_string(), key.id.to_string()];
        self.database
            .run(Deferred, move |sql, _| {
                let mut query =
                    sql.prepare_cached("SELECT name FROM logs WHERE tenant = ? AND parent = ?")?;
                let ids = query.query_map(names, |row| row.get::<_, String>(0).map(Into::into))?;
                Ok(ids.collect::<Result<_, _>>()?)
            })
            .await
    }

    async fn snapshot(&self, key: &SessionKey) -> Result<Option<Snapshot>> {
        let key = key.clone();
        self.database
            .run(Deferred, move |sql, _| {
                let mut query = sql.prepare_cached(
                    "SELECT body, checksum FROM snapshots JOIN logs ON id = session WHERE \
                     tenant = ? AND name = ?",
                )?;
                let found = query.query_row([key.tenant.as_str(), key.id.as_str()], |row| {
                    Ok(rows::snapshot(row.get(0).ok(), row.get(1).ok()))
                });
                Ok(found.optional()?.flatten())
            })
            .await
    }

    async fn list(
        &self,
        tenant: &Tenant,
        after: Option<&SessionId>,
        limit: usize,
    ) -> Result<Vec<SessionId>> {
        let tenant = tenant.clone();
        let after = after.map(ToString::to_string).unwrap_or_default();
        self.database
            .run(Deferred, move |sql, _| {
                let mut query = sql.prepare_cached(
                    "SELECT name FROM logs WHERE tenant = ? AND name > ? AND len > 0 ORDER BY \
                     name LIMIT ?",
                )?;
                let names = query
                    .query_map(params![tenant.as_str(), after, signed(limit as u64)], |row| {
                        row.get::<_, String>(0).map(Into::into)
                    })?;
                Ok(names.collect::<Result<_, _>>()?)
            })
            .await
    }

    async fn interrupted(&self, limit: usize) -> Result<Vec<SessionKey>> {
        self.database
            .run(Deferred, move |sql, holder| {
                let mut query = sql.prepare_cached(
                    "SELECT tenant, name, holder, token FROM logs WHERE running AND parent IS NULL ORDER BY id",
                )?;
                let orphans = query.query_map([], |row| {
                    let held =
                        holder.is_held(row.get::<_, Option<String>>(2)?.as_deref(), row.get(3)?);
                    Ok((!held).then_some(SessionKey::new(
                        row.get::<_, String>(0)?,
                        row.get::<_, String>(1)?,
                    )))
                })?;
                Ok(orphans.filter_map(Result::transpose).take(limit).collect::<Result<_, _>>()?)
            })
            .await
    }
}

#[async_trait]
impl TenantStore for SqliteStore {
    async fn value(&self, tenant: &Tenant, key: &str) -> Result<Option<String>> {
        let tenant = tenant.clone();
        let key = key.to_owned();
        self.database
            .run(Deferred, move |sql, _| {
                let mut query = sql.prepare_cached(
                    "SELECT value FROM tenant_values WHERE tenant = ? AND key = ?",
                )?;
                Ok(query.query_row([tenant.as_str(), &key], |row| row.get(0)).optional()?)
            })
            .await
    }

    async fn keys(&self, tenant: &Tenant) -> Result<Vec<String>> {
        let tenant = tenant.clone();
        self.database
            .run(Deferred, move |sql, _| {
                let mut query = sql.prepare_cached(
                    "SELECT key FROM tenant_values WHERE tenant = ? ORDER BY key",
                )?;
                Ok(query
                    .query_map([tenant.as_str()], |row| row.get(0))?
                    .collect::<Result<_, _>>()?)
            })
            .await
    }

    async fn swap(
        &self,
        tenant: &Tenant,
        key: &str,
        old: Option<&str>,
        new: Option<&str>,
    ) -> Result<bool> {
        let tenant = tenant.clone();
        let key = key.to_owned();
        let old = old.map(String::from);
        let new = new.map(String::from);
        self.database
            .run(Immediate, move |sql, _| {
                let place = [tenant.as_str(), &key];
                let now = sql
                    .prepare_cached("SELECT value FROM tenant_values WHERE tenant = ? AND key = ?")?
                    .query_row(place, |row| row.get(0))
                    .optional()?;
                match &new {
                    _ if now != old => return Ok(false),
                    Some(new) => sql
                        .prepare_cached("REPLACE INTO tenant_values VALUES (?, ?, ?)")?
                        .execute([place[0], place[1], new])?,
                    None => sql
                        .prepare_cached("DELETE FROM tenant_values WHERE tenant = ? AND key = ?")?
                        .execute(place)?,
                };
                Ok(true)
            })
            .await
    }

    async fn count(&self, tenant: &Tenant, counter: &str, period: u64, amount: u64) -> Result<u64> {
        let tenant = tenant.clone();
        let counter = counter.to_owned();
        self.database
            .run(Immediate, move |sql, _| {
                let mut query = sql.prepare_cached(
                    "INSERT INTO counters VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET total \
                     = iif(period >= ?3, total, 0) + ?4, period = max(period, ?3) RETURNING total",
                )?;
                Ok(query
                    .query_row(
                        params![tenant.as_str(), counter, signed(period), signed(amount)],
                        |row| row.get::<_, i64>(0),
                    )?
                    .unsigned_abs())
            })
            .await
    }
}

impl fmt::Debug for SqliteStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqliteStore").finish_non_exhaustive()
    }
}
