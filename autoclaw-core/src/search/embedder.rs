use async_trait::async_trait;

use crate::{error::Result, provider::Model};

/// Turns texts into vectors that lie close together if their meanings do.
///
/// A [`Model`] is one, through its server's `/v1/embeddings`. Implement it for a model that runs in your
/// own process.
///
/// ```
/// use autoclaw_core::prelude::*;
///
/// let agent = Agent::builder("ollama/qwen3").embedder(Model::new("ollama/all-minilm")).build()?;
/// # Ok::<(), Error>(())
/// ```
#[async_trait]
pub trait Embedder: Send + Sync + 'static {
    /// One vector for each of `texts`, in their order. A ranker asks for up to 32 texts of up to 500
    /// characters at a time.
    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>>;

    /// The model that it sends the texts to, if it does nothing else. An agent holds that model to its
    /// local-only rule, and keeps its key out of the log.
    fn as_model(&self) -> Option<&Model> {
        None
    }
}

#[async_trait]
impl Embedder for Model {
    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>> {
        self.embeddings(texts).await
    }

    fn as_model(&self) -> Option<&Model> {
        Some(self)
    }
}
