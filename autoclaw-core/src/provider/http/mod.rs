//! The HTTP transport that every protocol shares.

mod binding;
mod cloud;
mod connection;
pub(super) mod embeddings;
mod endpoint;
pub(super) mod frames;
mod lessons;
mod probe;
mod surrogates;

use std::sync::Arc;

use async_trait::async_trait;

use self::connection::Connection;
pub use self::endpoint::Address;
pub(super) use self::{
    cloud::{Cloud, Unplaced},
    endpoint::{address, is_vendors_own, secret_variables},
};
#[cfg(feature = "bedrock")]
pub(super) use self::{
    cloud::{aws_region, bedrock_place},
    endpoint::variable,
};
use super::{
    Abilities, Provider, Request, Sink, Vendor, classify::UnreadableCall, dialect,
    options::Options, profile::Known,
};
use crate::{
    error::Result,
    message::{Finish, Response},
};

/// A server names one refused field at a time, and this is more than any has refused.
const MAX_LESSONS: usize = 6;

pub(super) struct HttpProvider {
    connection: Connection,
}

impl HttpProvider {
    pub(super) async fn new(
        vendor: Vendor,
        name: String,
        options: Options,
        known: Arc<Known>,
    ) -> Result<Self> {
        let connection = Connection::new(vendor, name, options, known).await?;
        connection.refuse_relay().await.map_err(|error| connection.explain(error))?;
        Ok(Self { connection })
    }

    /// Sends `request`, and again without each optional field that the server refuses. What was learnt
    /// is kept only if it has helped.
    async fn send(&self, request: &Request, sink: &mut Sink<'_>) -> Result<Response> {
        let connection = &self.connection;
        let mut binding = connection.binding()?;
        let narrowed = binding.profile.narrowed(request);
        let request = narrowed.as_ref().unwrap_or(request);
        let mut body = binding.wire.encode(request)?;
        let mut result = connection.exchange(&binding, body.clone(), sink).await;
        let mut has_learnt = false;
        for _ in 0..MAX_LESSONS {
            let Err(error) = &result else { break };
            let Some(profile) = lessons::learn(error, &binding.profile) else { break };
            // Loaded tools are fitted before a request gets here, so it has to be made afresh.
            if profile.loading != binding.profile.loading {
                connection.known.adopt(Arc::new(profile));
                break;
            }
            binding = connection.bind(Arc::new(profile))?;
            let changed = binding.wire.encode(request)?;
            if changed != body {
                body = changed;
                result = connection.exchange(&binding, body.clone(), sink).await;
                has_learnt = true;
            }
        }
        let mut response = result?;
        if has_learnt {
            connection.known.adopt(binding.profile.clone());
        }
        let profile = &binding.profile;
        let reason = response.raw_finish.as_deref().unwrap_or_default();
        if response.finish == Finish::Unknown
            && profile.finish_words.iter().any(|word| word == reason)
        {
            response.finish = Finish::Complete;
        }
        if profile.plain_field_names {
            dialect::restore_field_names(&request.prompt.tools, &mut response);
        }
        Ok(response)
    }
}

#[async_trait]
impl Provider for HttpProvider {
    async fn complete(&self, request: &Request, sink: &mut Sink<'_>) -> Result<Response> {
        match self.send(request, sink).await {
            // The model has written it, so it is the model that has to hear of it.
            Err(error) if error.is_caused_by::<UnreadableCall>() => {
                let raw_finish = Some(self.connection.explain(error).message().into());
                Ok(Response { finish: Finish::BrokenCall, raw_finish, ..Response::default() })
            }
            result => result.map_err(|error| self.connection.explain(error)),
        }
    }

    async fn models(&self) -> Result<Option<Vec<String>>> {
        self.connection.list().await.map_err(|error| self.connection.explain(error))
    }

    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>> {
        self.connection.embed(texts).await.map_err(|error| self.connection.explain(error))
    }

    async fn abilities(&self) -> Result<Abilities> {
        self.connection.probe().await.map_err(|error| self.connection.explain(error))
    }
}
