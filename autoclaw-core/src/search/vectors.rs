//! Asks an embedder for each text's vector once, and goes without it while it is down.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, OnceLock},
    time::Duration,
};

use aws_lc_rs::digest::{SHA256, digest};
use parking_lot::Mutex;
use tokio::{
    sync::OnceCell,
    time::{Instant, timeout},
};

use super::{Embedder, vector_file, words};
use crate::{
    background::unblock,
    error::{Code, Error, Result},
};

/// A character is at most one token to a small embedder, which refuses more than 512.
const MAX_CHARS: usize = 500;
const BATCH: usize = 32;
/// For a query. A batch has as long for every eight texts.
const TIMEOUT: Duration = Duration::from_secs(10);
const REST: Duration = Duration::from_secs(30);
const MAX_KEPT: usize = 20_000;
/// The vector of this text tells one model from another that is served under the same name.
const FINGERPRINT: &str = "Find the next train to the harbour, and book two seats on it.";

pub(super) type Key = [u8; 32];
/// Its length is 1.
pub(super) type Vector = Arc<[f32]>;

/// The text that stands for the meaning of a document. Of over 500 characters, the two ends count.
#[derive(Clone, Debug)]
pub struct Subject {
    text: String,
    key: OnceLock<Key>,
    may_be_saved: bool,
}

impl Subject {
    /// A text of the application's own, whose vector may be written to a ranker's file.
    pub fn new(text: &str) -> Self {
        Self { text: words::both_ends(text, MAX_CHARS), key: OnceLock::new(), may_be_saved: true }
    }

    /// A text of a user's, whose vector stays in memory.
    pub fn private(text: &str) -> Self {
        Self { may_be_saved: false, ..Self::new(text) }
    }

    fn key(&self) -> &Key {
        self.key.get_or_init(|| {
            digest(&SHA256, self.text.as_bytes()).as_ref().try_into().unwrap_or_default()
        })
    }
}

#[derive(Clone)]
pub(super) struct Vectors {
    pub(super) embedder: Arc<dyn Embedder>,
    cache: Arc<Cache>,
}

#[derive(Default)]
struct Cache {
    file: Option<PathBuf>,
    has_read_file: OnceCell<()>,
    /// Each with whether it may be saved.
    known: Mutex<HashMap<Key, (Vector, bool)>>,
    /// Held while documents are embedded, so that many turns at once ask for each of them once.
    filling: tokio::sync::Mutex<()>,
    failure: Mutex<Option<(Instant, Error)>>,
}

impl Vectors {
    pub(super) fn new(embedder: Arc<dyn Embedder>, file: Option<PathBuf>) -> Self {
        Self { embedder, cache: Arc::new(Cache { file, ..Cache::default() }) }
    }

    /// The same cache, filled by another handle on the same model.
    pub(super) fn through(&self, embedder: Arc<dyn Embedder>) -> Self {
        Self { embedder, cache: self.cache.clone() }
    }

    /// The cosine between `query` and each of `subjects`.
    ///
    /// Vectors that are not made within `patience` go on being made, for the next query.
    pub(super) async fn likeness(
        &self,
        query: &str,
        subjects: &[&Subject],
        patience: Duration,
    ) -> Result<Vec<f32>> {
        self.cache.has_read_file.get_or_try_init(|| self.read_file()).await?;
        let query = self.embed(&[&Subject::private(query)]).await?.remove(0);
        let vectors = match self.look_up(subjects).into_iter().collect() {
            Some(all) => all,
            None => self.fill_within(patience, subjects).await?,
        };
        if vectors.iter().any(|vector| vector.len() != query.len()) {
            self.cache.known.lock().clear();
            return Err(bad_vectors("they are not as long as its earlier ones"));
        }
        Ok(vectors.iter().map(|vector| dot(vector, &query)).collect())
    }

    fn look_up(&self, subjects: &[&Subject]) -> Vec<Option<Vector>> {
        let known = self.cache.known.lock();
        subjects.iter().map(|subject| Some(known.get(subject.key())?.0.clone())).collect()
    }

    async fn fill_within(&self, patience: Duration, subjects: &[&Subject]) -> Result<Vec<Vector>> {
        let vectors = self.clone();
        let subjects: Vec<Subject> = subjects.iter().copied().cloned().collect();
        let filling = tokio::spawn(async move { vectors.fill(&Vec::from_iter(&subjects)).await });
        match timeout(patience, filling).await {
            Ok(filled) => filled.map_err(|_| Error::failed("the embedder panicked"))?,
            Err(_) => {
                // This process may end before they are all there.
                self.write_file().await;
                let message =
                    format!("not every vector was made within {patience:?}; it goes on meanwhile");
                Err(Error::new(Code::NetworkTimeout, message))
            }
        }
    }

    /// The vectors of `subjects`, some of which have yet to be made.
    async fn fill(&self, subjects: &[&Subject]) -> Result<Vec<Vector>> {
        let _alone = self.cache.filling.lock().await;
        let mut vectors = self.look_up(subjects);
        let missing: Vec<_> = (0..subjects.len()).filter(|at| vectors[*at].is_none()).collect();
        for places in missing.chunks(BATCH) {
            let batch: Vec<_> = places.iter().map(|at| subjects[*at]).collect();
            for (at, vector) in places.iter().zip(self.embed(&batch).await?) {
                self.keep(subjects[*at], vector.clone());
                vectors[*at] = Some(vector);
            }
        }
        if missing.iter().any(|at| subjects[*at].may_be_saved) {
            self.write_file().await;
        }
        Ok(vectors.into_iter().flatten().collect())
    }

    fn keep(&self, subject: &Subject, vector: Vector) {
        let mut known = self.cache.known.lock();
        if known.len() >= MAX_KEPT {
            known.retain(|_, (_, may_be_saved)| *may_be_saved);
        }
        if known.len() >= MAX_KEPT {
            known.clear();
        }
        known.insert(*subject.key(), (vector, subject.may_be_saved));
    }

    /// One vector for each of `subjects`, from the embedder.
    async fn embed(&self, subjects: &[&Subject]) -> Result<Vec<Vector>> {
        if let Some((at, error)) = &*self.cache.failure.lock()
            && at.elapsed() < REST
        {
            return Err(error.clone());
        }
        let texts: Vec<_> = subjects.iter().map(|subject| subject.text.clone()).collect();
        let limit = TIMEOUT * texts.len().div_ceil(8) as u32;
        let result = match timeout(limit, self.embedder.embed(&texts)).await {
            Ok(Ok(vectors)) if vectors.len() == texts.len() => {
                vectors.iter().map(|it| unit(it)).collect()
            }
            Ok(Ok(_)) => Err(bad_vectors("there is not one for each text")),
            Ok(Err(error)) => Err(error),
            Err(_) => {
                let message = format!("the embedder did not answer within {limit:?}");
                Err(Error::new(Code::NetworkTimeout, message))
            }
        };
        result
            .inspect_err(|error| *self.cache.failure.lock() = Some((Instant::now(), error.clone())))
    }

    async fn read_file(&self) -> Result<()> {
        let Some(file) = self.cache.file.clone() else { return Ok(()) };
        let fingerprint = Subject::new(FINGERPRINT);
        let now = self.embed(&[&fingerprint]).await?.remove(0);
        // It is only a cache, so one that cannot be read counts as empty.
        let saved = unblock(move || vector_file::read(&file)).await.unwrap_or_default();
        let is_same_model = saved.iter().any(|(key, then)| {
            key == fingerprint.key() && then.len() == now.len() && dot(then, &now) > 0.995
        });
        if is_same_model {
            let saved = saved.into_iter().map(|(key, vector)| (key, (vector, true)));
            self.cache.known.lock().extend(saved);
        }
        self.keep(&fingerprint, now);
        Ok(())
    }

    async fn write_file(&self) {
        let Some(file) = self.cache.file.clone() else { return };
        let lasting: Vec<_> = {
            let known = self.cache.known.lock();
            let lasting = known.iter().filter(|(_, (_, may_be_saved))| *may_be_saved);
            lasting.map(|(key, (vector, _))| (*key, vector.clone())).collect()
        };
        if let Err(error) = unblock(move || vector_file::write(&file, &lasting)).await {
            tracing::warn!(%error, "the vectors were not saved");
        }
    }
}

fn bad_vectors(why: &str) -> Error {
    Error::new(Code::BadResponse, format!("the embedder's vectors are of no use: {why}"))
}

fn unit(vector: &[f32]) -> Result<Vector> {
    let length = dot(vector, vector).sqrt();
    if !length.is_normal() {
        return Err(bad_vectors("one is empty, zero or not a number"));
    }
    Ok(vector.iter().map(|number| number / length).collect())
}

/// It keeps eight sums, since the compiler may not reorder one sum to use vector instructions.
fn dot(a: &[f32], b: &[f32]) -> f32 {
    let (a_blocks, a_rest) = a.as_chunks::<8>();
    let (b_blocks, b_rest) = b.as_chunks::<8>();
    let mut sums = [0.0; 8];
    for (a, b) in a_blocks.iter().zip(b_blocks) {
        for lane in 0..8 {
            sums[lane] += a[lane] * b[lane];
        }
    }
    sums.iter().sum::<f32>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f32>()
}
