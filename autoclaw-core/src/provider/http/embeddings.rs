//! OpenAI's `/v1/embeddings`, which local servers speak too.

use reqwest::Url;
use serde::Deserialize;
use serde_json::json;

use super::{connection::Connection, frames};
use crate::{
    error::{Code, Error, Result},
    provider::{
        Protocol,
        vendor::Host,
        wire::{joined, root},
    },
};

#[derive(Deserialize)]
struct Reply {
    data: Vec<Embedding>,
}

#[derive(Deserialize)]
struct Embedding {
    /// Some servers leave it out, and keep the order.
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

impl Connection {
    pub(super) async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>> {
        let binding = self.binding()?;
        let base = match self.vendor.host {
            Host::Cloud(cloud) => cloud.api_base(&self.endpoint.base, &binding.profile)?,
            _ => self.endpoint.base.clone(),
        };
        let body = json!({"model": self.name, "input": texts}).to_string();
        let url = url(binding.profile.protocol, &base)?;
        let response = self.send(self.request(&binding, url, Some(body.into()))?).await?;
        let Reply { mut data } =
            serde_json::from_slice(&frames::whole(response).await?).map_err(|why| {
                Error::new(Code::BadResponse, format!("the reply holds no embeddings: {why}"))
            })?;
        data.sort_by_key(|one| one.index);
        Ok(data.into_iter().map(|one| one.embedding).collect())
    }
}

fn url(protocol: Protocol, base: &Url) -> Result<Url> {
    check_protocol(protocol)?;
    Ok(match protocol {
        Protocol::Ollama => joined(&root(base), "v1/embeddings"),
        _ => joined(base, "embeddings"),
    })
}

pub(in crate::provider) fn check_protocol(protocol: Protocol) -> Result<()> {
    match protocol {
        Protocol::Chat | Protocol::Responses | Protocol::Ollama => Ok(()),
        Protocol::Anthropic | Protocol::Gemini => {
            Err(Error::new(Code::Config, "this provider has no `/v1/embeddings`").with_hint(
                "Use a model of openai, mistral, ollama, llamacpp or a compatible server.",
            ))
        }
    }
}
