//! Shows other workers that this one is alive, and so that its leases stand.

use std::{sync::Arc, time::Duration};

use tokio::task::{AbortHandle, JoinSet};
use tokio_postgres::Client;

use super::connect::Connector;
use crate::{error::Result, session::sql::Fault};

/// Stops the heartbeat when it is dropped.
pub(super) struct Worker {
    pub(super) id: i64,
    task: AbortHandle,
}

/// A connection of its own, on which the worker's advisory lock is held.
struct Presence {
    client: Client,
    connection: JoinSet<Result<(), tokio_postgres::Error>>,
}

impl Worker {
    pub(super) async fn start(connector: Arc<Connector>, lifetime: Duration) -> Result<Self> {
        let id = getrandom::u64().unwrap_or_else(|_| fastrand::u64(..)).cast_signed();
        let mut presence = Some(Presence::open(&connector, id, lifetime).await?);
        let task = tokio::spawn(async move {
            loop {
                if let Some(mut present) = presence {
                    // Until the connection ends.
                    while tokio::time::timeout(lifetime / 4, present.connection.join_next())
                        .await
                        .is_err()
                        && tokio::time::timeout(lifetime, present.renew(id, lifetime))
                            .await
                            .is_ok_and(|renewed| renewed.is_ok())
                    {}
                }
                tokio::time::sleep(Duration::from_millis(200)).await;
                presence = tokio::time::timeout(lifetime, Presence::open(&connector, id, lifetime))
                    .await
                    .ok()
                    .and_then(Result::ok);
            }
        });
        Ok(Self { id, task: task.abort_handle() })
    }
}

impl Presence {
    async fn open(connector: &Connector, id: i64, lifetime: Duration) -> Result<Self, Fault> {
        let (client, running) = connector.config.connect(connector.tls.clone()).await?;
        let mut connection = JoinSet::new();
        connection.spawn(running);
        client.execute("SELECT pg_advisory_lock($1)", &[&id]).await?;
        client.execute("DELETE FROM autoclaw_workers WHERE expires < now()", &[]).await?;
        let presence = Self { client, connection };
        presence.renew(id, lifetime).await?;
        Ok(presence)
    }

    async fn renew(&self, id: i64, lifetime: Duration) -> Result<(), Fault> {
        let renew = "INSERT INTO autoclaw_workers VALUES ($1, now() + make_interval(secs => $2)) \
                     ON CONFLICT (id) DO UPDATE SET expires = excluded.expires";
        Ok(self.client.execute(renew, &[&id, &lifetime.as_secs_f64()]).await.map(drop)?)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.task.abort();
    }
}
