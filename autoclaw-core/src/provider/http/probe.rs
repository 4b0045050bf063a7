//! Asks a server what it is really serving.

use std::time::Duration;

use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::{connection::Connection, frames};
use crate::{
    error::{Code, Error, Result},
    provider::{
        Abilities,
        vendor::Server,
        wire::{OLLAMA_WINDOW, joined, root},
    },
};

const TIMEOUT: Duration = Duration::from_secs(30);

impl Connection {
    /// A local Ollama passes its cloud models' requests on, so its address proves nothing.
    pub(super) async fn refuse_relay(&self) -> Result<()> {
        if self.options.local_only.is_none() || self.vendor.quirks.server != Some(Server::Ollama) {
            return Ok(());
        }
        let named_so = self.name.ends_with(":cloud") || self.name.ends_with("-cloud");
        let relay =
            if named_so { Some("Ollama's cloud".into()) } else { self.probe().await?.relayed_to };
        relay.map_or(Ok(()), |host| {
            Err(Error::new(
                Code::PermissionDenied,
                format!("local-only is on, and this model runs on {host}"),
            )
            .with_hint("Pull a model that runs on this machine."))
        })
    }

    pub(super) async fn probe(&self) -> Result<Abilities> {
        let mut abilities = match self.vendor.quirks.server {
            None => Abilities::default(),
            Some(Server::LlamaCpp) => self.llama_cpp().await?,
            Some(Server::Ollama) => self.ollama().await?,
            Some(Server::Vllm) => {
                let list = self
                    .optional(self.client.get(self.wire.models_url(&self.endpoint.base)))
                    .await?;
                let model = list["data"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .find(|model| model["id"] == *self.name);
                Abilities {
                    window: model.and_then(|model| model["max_model_len"].as_u64()),
                    ..Abilities::default()
                }
            }
        };
        abilities.window = abilities.window.filter(|window| *window > 0);
        if self.vendor.quirks.server != Some(Server::Ollama) {
            abilities.max_window = abilities.window;
        }
        Ok(abilities)
    }

    pub(super) async fn list(&self) -> Result<Option<Vec<String>>> {
        let list =
            self.optional(self.client.get(self.wire.models_url(&self.endpoint.base))).await?;
        let name = |model: &Value| {
            Some(
                model["id"]
                    .as_str()
                    .or(model["name"].as_str())?
                    .trim_start_matches("models/")
                    .to_owned(),
            )
        };
        Ok(list["data"]
            .as_array()
            .or(list["models"].as_array())
            .map(|models| models.iter().filter_map(name).collect()))
    }

    async fn llama_cpp(&self) -> Result<Abilities> {
        let mut url = joined(&root(&self.endpoint.base), "props");
        // A server that routes between models needs the name, and any other ignores it.
        url.query_pairs_mut().append_pair("model", &self.name);
        let props = self.optional(self.client.get(url)).await?;
        Ok(Abilities {
            window: props["default_generation_settings"]["n_ctx"].as_u64(),
            tools: props["chat_template_caps"]["supports_tools"].as_bool(),
            ..Abilities::default()
        })
    }

    /// The window is ours to choose: the Modelfile's or a moderate one, and at most what the model
    /// was trained on.
    async fn ollama(&self) -> Result<Abilities> {
        let url = joined(&root(&self.endpoint.base), "api/show");
        let shown = self
            .optional(self.client.post(url).body(json!({"model": self.name}).to_string()))
            .await?;
        let architecture = shown["model_info"]["general.architecture"].as_str().unwrap_or_default();
        let trained = shown["model_info"][format!("{architecture}.context_length")].as_u64();
        let mut parameters = shown["parameters"].as_str().unwrap_or_default().lines();
        let chosen = parameters.find_map(|line| line.strip_prefix("num_ctx")?.trim().parse().ok());
        Ok(Abilities {
            window: Some(chosen.unwrap_or(OLLAMA_WINDOW).min(trained.unwrap_or(u64::MAX))),
            tools: shown["capabilities"].as_array().map(|all| all.iter().any(|one| one == "tools")),
            max_window: trained,
            relayed_to: shown["remote_host"]
                .as_str()
                .filter(|host| !host.is_empty())
                .map(Into::into),
        })
    }

    /// The JSON of an endpoint that a proxy may not pass on. If it is absent, nothing is known.
    async fn optional(&self, request: RequestBuilder) -> Result<Value> {
        match self.send(request.timeout(TIMEOUT)).await {
            Ok(response) => {
                Ok(serde_json::from_slice(&frames::whole(response).await?).unwrap_or_default())
            }
            Err(error)
                if error.code() != Code::ModelNotFound
                    && matches!(error.status(), Some(400 | 403..=405 | 410 | 501)) =>
            {
                Ok(Value::Null)
            }
            Err(error) => Err(error),
        }
    }
}
