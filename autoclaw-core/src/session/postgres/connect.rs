//! Turns a URL into a pool, and waits out a database that is restarting.

use std::time::Duration;

use deadpool_postgres::{Manager, Object, Pool, PoolError, Runtime};
use reqwest::Url;
use tokio::time::Instant;
use tokio_postgres::{Config, config::SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{
    backoff::Backoff,
    error::{Code, Error, Result},
    net,
    session::sql::Fault,
};

/// How long a statement is tried again while the database is away.
const PATIENCE: Duration = Duration::from_secs(30);
const BACKOFF: Backoff = Backoff::new(Duration::from_millis(20), Duration::from_secs(1));

/// Whether the connection failed, rather than the statement.
fn is_outage(error: &tokio_postgres::Error) -> bool {
    match error.code().map(|state| state.code()) {
        Some(state) => {
            ["08", "53300", "57P0", "40001", "40P01"].iter().any(|class| state.starts_with(class))
        }
        None => {
            error.is_closed()
                || std::error::Error::source(error)
                    .is_some_and(|source| source.is::<std::io::Error>())
        }
    }
}

impl From<tokio_postgres::Error> for Fault {
    fn from(error: tokio_postgres::Error) -> Self {
        let outage = is_outage(&error);
        let cause = Error::failed(error);
        let code =
            if cause.code() == Code::SslCertificate { Code::SslCertificate } else { Code::Storage };
        let error = Error::new(code.clone(), format!("PostgreSQL: {}", cause.message()));
        Self(error.with_retryable(outage && code == Code::Storage))
    }
}

pub(super) struct Connector {
    pub(super) config: Config,
    pub(super) tls: MakeRustlsConnect,
    pool: Pool,
}

impl Connector {
    pub(super) async fn new(url: &str, connections: usize) -> Result<Self> {
        let invalid =
            |why: String| Error::config(format!("the PostgreSQL URL is not valid: {why}"));
        let mut url = Url::parse(url.trim()).map_err(|why| invalid(why.to_string()))?;
        let (own, rest): (Vec<_>, Vec<_>) = url
            .query_pairs()
            .into_owned()
            .partition(|(key, _)| key == "sslmode" || key == "sslrootcert");
        let setting =
            |name: &str| own.iter().find(|(key, _)| key == name).map(|(_, value)| value.clone());
        // tokio-postgres does not read `+` as a space.
        let query = url
            .query_pairs_mut()
            .clear()
            .extend_pairs(&rest)
            .finish()
            .query()
            .map(|query| query.replace('+', "%20"));
        url.set_query(query.as_deref().filter(|query| !query.is_empty()));
        let mut config: Config =
            url.as_str().parse().map_err(|why| invalid(Error::failed(why).message().into()))?;

        let is_local = config.get_hosts().iter().all(|host| match host {
            tokio_postgres::config::Host::Tcp(name) => net::is_loopback(name),
            #[cfg(unix)]
            tokio_postgres::config::Host::Unix(_) => true,
        });
        // `prefer` would let anyone on the way turn TLS off, so away from this machine it means
        // `require`.
        let secure = match setting("sslmode").as_deref() {
            Some("disable") => false,
            None | Some("allow" | "prefer") => !is_local,
            Some("require" | "verify-ca" | "verify-full") => true,
            Some(other) => return Err(invalid(format!("there is no sslmode `{other}`"))),
        };
        config.ssl_mode(if secure { SslMode::Require } else { SslMode::Disable });
        config
            .connect_timeout(Duration::from_secs(10))
            .tcp_user_timeout(PATIENCE)
            .keepalives_idle(PATIENCE);
        let authority = setting("sslrootcert").filter(|file| file != "system");
        let tls = MakeRustlsConnect::new(
            crate::background::unblock(move || net::tls(secure, authority.as_deref())).await?,
        );
        let pool = Pool::builder(Manager::new(config.clone(), tls.clone()))
            .max_size(connections)
            .runtime(Runtime::Tokio1);
        let pool =
            pool.create_timeout(Some(PATIENCE)).build().map_err(|why| invalid(why.to_string()))?;
        Ok(Self { config, tls, pool })
    }

    pub(super) async fn client(&self) -> Result<Object> {
        self.pool.get().await.map_err(|error| match error {
            PoolError::Backend(error) => Fault::from(error).0,
            other => Error::new(Code::Storage, format!("PostgreSQL: {other}")).with_retryable(true),
        })
    }

    /// Runs `work`, again and again while the database is away. So it has to be safe to repeat.
    pub(super) async fn run<T, F: Future<Output = Result<T, Fault>>>(
        &self,
        work: impl Fn(Object) -> F,
    ) -> Result<T> {
        let started = Instant::now();
        let mut attempts = 0;
        loop {
            match async { work(self.client().await?).await }.await.map_err(|fault| fault.0) {
                Err(error)
                    if error.code() == Code::Storage
                        && error.is_retryable()
                        && started.elapsed() < PATIENCE =>
                {
                    BACKOFF.sleep(&mut attempts).await;
                }
                result => return result,
            }
        }
    }
}
