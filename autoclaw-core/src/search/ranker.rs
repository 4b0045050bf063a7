use std::{fmt, path::PathBuf, sync::Arc, time::Duration};

use super::{Embedder, Subject, vectors::Vectors};
use crate::{
    error::{Error, Result},
    provider::Model,
};

/// What words count for beside meaning, when both are standard scores.
const WORDS_WEIGHT: f32 = 0.3;
const USUAL_PATIENCE: Duration = Duration::from_secs(10);

/// Puts documents in order for a query. The default goes by their words alone.
///
/// Clones share the vectors that have been made.
#[derive(Clone, Default)]
pub struct Ranker {
    vectors: Option<Vectors>,
    patience: Option<Duration>,
    on_failure: Option<Listener>,
}

type Listener = Arc<dyn Fn(&Error) + Send + Sync>;

/// What a search found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Ranking<T> {
    /// The best first.
    pub best: Vec<T>,
    /// Why words alone have decided, although there is an embedder.
    pub embedder_error: Option<Error>,
}

impl Ranker {
    /// A ranker that weighs meaning too. It keeps its vectors in memory.
    pub fn new(embedder: impl Embedder) -> Self {
        Self { vectors: Some(Vectors::new(Arc::new(embedder), None)), ..Self::default() }
    }

    /// Keeps the vectors of skills in `file` too, for later processes. Those of messages are never
    /// written. If the embedder turns out to be another than the file's, the file is made afresh.
    #[must_use]
    pub fn cache_file(self, file: impl Into<PathBuf>) -> Self {
        let with_file = |old: Vectors| Vectors::new(old.embedder, Some(file.into()));
        Self { vectors: self.vectors.map(with_file), ..self }
    }

    /// Sets how long a search waits for the vectors of its documents. After that words alone rank, and the
    /// vectors go on being made. The default is ten seconds.
    #[must_use]
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience: Some(patience), ..self }
    }

    /// Tells `listener` why, whenever words alone rank although there is an embedder.
    #[must_use]
    pub fn on_failure(self, listener: impl Fn(&Error) + Send + Sync + 'static) -> Self {
        Self { on_failure: Some(Arc::new(listener)), ..self }
    }

    /// Whether it goes by meaning too, so that a text can match with none of the query's words.
    pub(crate) fn has_embedder(&self) -> bool {
        self.vectors.is_some()
    }

    /// The model behind its embedder.
    pub(crate) fn model(&self) -> Option<&Model> {
        self.vectors.as_ref()?.embedder.as_model()
    }

    /// This ranker, held to the local-only rule of `agents_model`.
    pub(crate) fn confined_like(&self, agents_model: &Model) -> Result<Self> {
        let (Some(vectors), Some(model)) = (&self.vectors, self.model()) else {
            return Ok(self.clone());
        };
        let confined = model.clone().confined_like(agents_model);
        confined.check_embeddings().map_err(|error| error.context("the embedder"))?;
        Ok(Self { vectors: Some(vectors.through(Arc::new(confined))), ..self.clone() })
    }

    /// The places and scores of the best `limit` of `candidates`, each of which has its score by words and the text
    /// that stands for its meaning.
    ///
    /// It never fails. If the embedder does, words alone decide, and it is left in peace for 30 seconds.
    pub async fn rank(
        &self,
        query: &str,
        candidates: &[(f32, &Subject)],
        limit: usize,
    ) -> Ranking<(usize, f32)> {
        let by_words: Vec<_> = candidates.iter().map(|(score, _)| *score).collect();
        let mut embedder_error = None;
        if let Some(vectors) = &self.vectors
            && !candidates.is_empty()
            && !query.trim().is_empty()
        {
            let subjects: Vec<_> = candidates.iter().map(|(_, subject)| *subject).collect();
            match vectors.likeness(query, &subjects, self.patience.unwrap_or(USUAL_PATIENCE)).await
            {
                Ok(by_meaning) => {
                    let both = standard(&by_words).zip(standard(&by_meaning));
                    let scores = both.map(|(words, meaning)| WORDS_WEIGHT * words + meaning);
                    return Ranking {
                        best: top(scores.enumerate().collect(), limit),
                        embedder_error,
                    };
                }
                Err(error) => {
                    tracing::warn!(code = %error.code(), "the embedder failed, so words alone rank");
                    if let Some(listener) = &self.on_failure {
                        listener(&error);
                    }
                    embedder_error = Some(error);
                }
            }
        }
        Ranking { best: best_first(&by_words, limit), embedder_error }
    }
}

/// The highest `limit` of `scores` that are above 0, each after its place. Of two equal ones the earlier wins.
pub fn best_first(scores: &[f32], limit: usize) -> Vec<(usize, f32)> {
    top(scores.iter().copied().enumerate().filter(|(_, score)| *score > 0.0).collect(), limit)
}

fn top(mut scored: Vec<(usize, f32)>, limit: usize) -> Vec<(usize, f32)> {
    let order = |a: &(usize, f32), b: &(usize, f32)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
    if limit < scored.len() {
        scored.select_nth_unstable_by(limit, order);
        scored.truncate(limit);
    }
    scored.sort_unstable_by(order);
    scored
}

/// How many standard deviations each score is above the mean, so that two kinds of score can be added.
fn standard(scores: &[f32]) -> impl Iterator<Item = f32> {
    let count = scores.len() as f32;
    let mean = scores.iter().sum::<f32>() / count;
    let variance = scores.iter().map(|score| (score - mean).powi(2)).sum::<f32>() / count;
    let deviation = variance.sqrt().max(f32::EPSILON);
    scores.iter().map(move |score| (score - mean) / deviation)
}

impl fmt::Debug for Ranker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ranker").field("has_embedder", &self.vectors.is_some()).finish()
    }
}
