//! The one ranker behind the search for skills, `recall` and memory.
//!
//! A [`WordIndex`] scores texts by their words. A [`Ranker`] orders them by those scores, and by their
//! meaning too if it has an [`Embedder`]. To rank skills, use [`SkillIndex`](crate::skill::SkillIndex).
//!
//! ```
//! use autoclaw_core::search::WordIndex;
//!
//! let mut index = WordIndex::default();
//! index.add([("Books a table.", 1.0)]);
//! index.add([("getExchangeRate", 1.0)]);
//! let scores = index.scores("today's exchange rates");
//! assert!(scores[0] == 0.0 && scores[1] > 0.0);
//! ```

mod embedder;
mod ranker;
mod vector_file;
mod vectors;
mod word_index;
mod words;

pub(crate) use self::words::spaced;
pub use self::{
    embedder::Embedder,
    ranker::{Ranker, Ranking, best_first},
    vectors::Subject,
    word_index::WordIndex,
    words::terms,
};
