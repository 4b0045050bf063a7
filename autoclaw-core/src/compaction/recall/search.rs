//! Finds the passages of a log that suit a query.

use std::collections::BTreeMap;

use super::index::{LogIndex, Passage};
use crate::{
    compaction::meter::Meter,
    error::Result,
    hook::Turn,
    message::{Entry, Handle},
    search::{Subject, best_first, terms},
    session::View,
};

/// How many of the best passages by words are read from the store and ranked again.
const CANDIDATES: usize = 64;
const HITS_PER_PAGE: usize = 8;
/// What the score of a passage is multiplied by if it has the query's words in their order.
const PHRASE_BONUS: f32 = 1.5;

pub(super) struct Hit {
    handle: Handle,
    offset: usize,
    source: String,
    passage: String,
    score: f32,
}

/// The best passages first. With a handle to look `within`, only its own count.
pub(super) async fn find(
    index: &LogIndex,
    turn: &Turn,
    query: &str,
    within: Option<Handle>,
) -> Result<Vec<Hit>> {
    // The question that led to the search would be its best match, so it counts only if nothing else does.
    let asked = whole_requests(&turn.view());
    let counts = |passage: &Passage| match within {
        Some(handle) => passage.handle == handle,
        None => !asked.contains(&passage.handle),
    };
    let mut found = best_by_words(index, query, counts);
    if found.is_empty() && within.is_none() {
        found = best_by_words(index, query, |_| true);
    }
    let mut by_handle = BTreeMap::<_, Vec<_>>::new();
    for (passage, score) in found {
        by_handle.entry(passage.handle).or_default().push((passage, score));
    }
    let phrase = terms(query);
    let mut hits = Vec::new();
    // Of two that are as good, the later comes first.
    for (handle, passages) in by_handle.into_iter().rev() {
        let original = index.read(turn, handle).await?;
        for (Passage { bytes, .. }, mut score) in passages {
            let passage = original.text.get(bytes.clone()).unwrap_or_default().to_owned();
            if terms(&passage).windows(phrase.len().max(1)).any(|run| run == phrase) {
                score *= PHRASE_BONUS;
            }
            hits.push(Hit {
                handle,
                offset: bytes.start,
                source: original.source.clone(),
                passage,
                score,
            });
        }
    }

    let subjects: Vec<_> = hits.iter().map(|hit| Subject::private(&hit.passage)).collect();
    let candidates: Vec<_> = hits.iter().map(|hit| hit.score).zip(&subjects).collect();
    let best = turn.ranker().rank(query, &candidates, CANDIDATES).await.best;
    let mut hits: Vec<_> = hits.into_iter().map(Some).collect();
    Ok(best.into_iter().filter_map(|(at, _)| hits[at].take()).collect())
}

/// The user's messages in this turn that are still whole in the window.
fn whole_requests(view: &View) -> Vec<Handle> {
    let in_window = || view.history().iter().flat_map(Entry::contents);
    let requests = view.turn().into_iter().flat_map(|turn| &turn.requests);
    let whole = requests
        .filter(|(handle, text)| in_window().any(|(at, it)| at == *handle && it.text() == **text));
    whole.map(|(handle, _)| *handle).collect()
}

fn best_by_words<'a>(
    index: &'a LogIndex,
    query: &str,
    counts: impl Fn(&Passage) -> bool,
) -> Vec<(&'a Passage, f32)> {
    let scored = index.passages.iter().zip(index.words.loose_scores(query)).rev();
    let (passages, scores): (Vec<_>, Vec<_>) =
        scored.filter(|(it, score)| *score > 0.0 && index.stands(it) && counts(it)).unzip();
    best_first(&scores, CANDIDATES).into_iter().map(|(at, score)| (passages[at], score)).collect()
}

/// One page of `hits`, after the first `skip`.
pub(super) fn report(hits: &[Hit], meter: Meter<'_>, skip: usize, mut tokens: u64) -> String {
    let mut shown = Vec::new();
    for Hit { handle, offset, source, passage, .. } in hits.iter().skip(skip) {
        let line = format!("[{source}, handle={}, offset={offset}] {passage}", handle.0);
        let size = meter.text(&line);
        if shown.len() == HITS_PER_PAGE || size > tokens && !shown.is_empty() {
            shown.push(format!("[… more matches at offset={}]", skip + shown.len()));
            break;
        }
        tokens = tokens.saturating_sub(size);
        shown.push(line);
    }
    if shown.is_empty() { "Nothing matches. Try other words.".into() } else { shown.join("\n") }
}
