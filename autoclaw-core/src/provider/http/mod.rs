//! The HTTP transport that every protocol shares.

mod connection;
mod endpoint;
pub(super) mod frames;
mod probe;

use async_trait::async_trait;

use self::connection::Connection;
pub use self::endpoint::Address;
pub(super) use self::endpoint::address;
use super::{Abilities, Provider, Request, Sink, Vendor, options::Options};
use crate::{error::Result, message::Response};

pub(super) struct HttpProvider {
    connection: Connection,
}

impl HttpProvider {
    pub(super) async fn new(vendor: Vendor, name: String, options: Options) -> Result<Self> {
        let connection = Connection::new(vendor, name, options).await?;
        connection.refuse_relay().await.map_err(|error| connection.explain(error))?;
        Ok(Self { connection })
    }
}

#[async_trait]
impl Provider for HttpProvider {
    async fn complete(&self, request: &Request, sink: &mut Sink<'_>) -> Result<Response> {
        let connection = &self.connection;
        let mut result = connection.exchange(request, sink).await;
        if let Err(error) = &result
            && error.status().is_some()
            && connection.wire.adapt(error)
        {
            result = connection.exchange(request, sink).await;
        }
        result.map_err(|error| connection.explain(error))
    }

    async fn models(&self) -> Result<Option<Vec<String>>> {
        self.connection.list().await.map_err(|error| self.connection.explain(error))
    }

    async fn abilities(&self) -> Result<Abilities> {
        let connection = &self.connection;
        let mut abilities = connection.probe().await.map_err(|error| connection.explain(error))?;
        if abilities.window.is_none() {
            abilities.window = connection.vendor.known_window(&connection.name);
        }
        Ok(abilities)
    }
}
