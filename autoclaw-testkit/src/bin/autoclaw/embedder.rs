//! The flags that have skills found by their meaning too.

use std::{env, path::PathBuf};

use autoclaw_core::{
    Model,
    message::{Blob, text},
    search::Ranker,
};
use clap::Args;

use crate::{
    console::{Console, Failure},
    flags::LocalFlags,
};

#[derive(Args)]
#[command(next_help_heading = "Finding skills")]
pub(crate) struct EmbedderFlags {
    /// A model that embeds, such as ollama/all-minilm. Without one, words alone rank.
    #[arg(long, env = "AUTOCLAW_EMBEDDER", value_name = "PROVIDER/NAME")]
    embedder: Option<String>,
    /// That model's address.
    #[arg(long, value_name = "URL", requires = "embedder")]
    embedder_url: Option<String>,
    /// The environment variable that holds the key for that address.
    #[arg(long, value_name = "VARIABLE", requires = "embedder")]
    pub(crate) embedder_key_env: Option<String>,
}

impl EmbedderFlags {
    pub(crate) fn ranker(&self, local: &LocalFlags, console: Console) -> Result<Ranker, Failure> {
        let Some(id) = &self.embedder else { return Ok(Ranker::default()) };
        let model = self.embedder_url.iter().fold(Model::new(id), Model::base_url);
        let model = local.checked(self.embedder_key_env.iter().fold(model, Model::api_key_env))?;
        let ranker = Ranker::new(model).on_failure(move |error| {
            console.progress(&format!("Words alone rank, without the embedder. {error}"));
        });
        Ok(vector_file(id).into_iter().fold(ranker, Ranker::cache_file))
    }
}

/// One file for each model. `None` if there is no home folder.
fn vector_file(model: &str) -> Option<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache")))?;
    let hash = Blob::new(model.to_owned());
    Some(cache.join("autoclaw/vectors").join(text::tail(hash.id().as_str(), 32)))
}
