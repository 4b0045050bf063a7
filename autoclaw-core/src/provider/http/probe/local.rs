//! What llama-server, LM Studio and vLLM say of the model that they have loaded.

use serde_json::{Value, json};

use super::{Connection, TIMEOUT, entry};
use crate::{
    error::Result,
    provider::{
        Abilities,
        profile::Loading,
        wire::{joined, root},
    },
};

impl Connection {
    pub(super) async fn llama_cpp(&self) -> Result<Abilities> {
        let mut url = joined(&root(&self.endpoint.base), "props");
        // A server that routes between models needs the name, and any other ignores it.
        url.query_pairs_mut().append_pair("model", &self.name);
        let props = self.get(url).await?;
        let can_add =
            props["chat_template"].is_string() && self.keeps_system_messages_in_place().await;
        Ok(Abilities {
            loading: can_add.then_some(Loading::System),
            window: props["default_generation_settings"]["n_ctx"].as_u64(),
            tools: props["chat_template_caps"]["supports_tools"].as_bool(),
            ..Abilities::default()
        })
    }

    /// Whether the chat template shows a later system message where it stands. This runs no model.
    async fn keeps_system_messages_in_place(&self) -> bool {
        let roles = ["system", "user", "assistant", "system", "user"];
        let marks = ["[[1]]", "[[2]]", "[[3]]", "[[4]]", "[[5]]"];
        let message = |(role, mark)| json!({"role": role, "content": mark});
        let messages: Value = roles.into_iter().zip(marks).map(message).collect();
        let url = joined(&root(&self.endpoint.base), "apply-template");
        let body = json!({"model": self.name, "messages": messages});
        // A template that refuses one raises an error.
        let reply = self.optional(url, Some(body), TIMEOUT).await.unwrap_or_default();
        let prompt = reply["prompt"].as_str().unwrap_or_default();
        marks.iter().all(|mark| prompt.matches(mark).count() == 1)
            && marks.is_sorted_by_key(|mark| prompt.find(mark))
    }

    /// A model that is not loaded has no window yet, and its first overflow teaches that.
    pub(super) async fn lm_studio(&self) -> Result<Abilities> {
        let list = self.get(joined(&root(&self.endpoint.base), "api/v1/models")).await?;
        let mut models = list["models"].as_array().into_iter().flatten();
        let loaded = models.find_map(|model| {
            let instance = entry(&model["loaded_instances"], "id", &self.name);
            (!instance.is_null()).then_some((model, instance))
        });
        let by_key = entry(&list["models"], "key", &self.name);
        let (model, instance) = loaded.unwrap_or((by_key, &by_key["loaded_instances"][0]));
        Ok(Abilities {
            window: instance["config"]["context_length"].as_u64(),
            tools: model["capabilities"]["trained_for_tool_use"].as_bool(),
            images: model["capabilities"]["vision"].as_bool(),
            ..Abilities::default()
        })
    }

    pub(super) async fn vllm(&self) -> Result<Abilities> {
        let list = self.get(self.models_url()?).await?;
        let window = entry(&list["data"], "id", &self.name)["max_model_len"].as_u64();
        Ok(Abilities { window, ..Abilities::default() })
    }
}
