//! Ranks passages by how much of a query they hold.

use std::{cmp::Reverse, collections::BinaryHeap};

use regex::{Regex, RegexBuilder};

use super::Original;
use crate::{
    compaction::meter::Meter,
    error::{Code, Error, Result},
    message::{Handle, text},
};

const MAX_TERMS: usize = 32;
const MAX_QUERY_BYTES: usize = 1000;
/// Words within this many bytes of each other count as one passage.
const SPAN: usize = 160;
const LEAD: usize = 80;
const PASSAGE: usize = 320;
const KEPT_HITS: usize = 200;
const HITS_PER_PAGE: usize = 8;

pub(super) struct Search {
    phrase: Regex,
    /// Any one of `terms`.
    any: Regex,
    terms: Vec<String>,
    /// The best so far, with the worst of them on top.
    hits: BinaryHeap<Hit>,
}

/// Better hits sort first: the higher score, then the later message.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Hit {
    score: Reverse<usize>,
    handle: Reverse<Handle>,
    offset: usize,
    source: String,
    passage: String,
}

impl Search {
    pub(super) fn new(query: &str) -> Result<Self> {
        let query = text::head(query.trim(), MAX_QUERY_BYTES).to_lowercase();
        let mut terms = terms(&query);
        // The longest first, so that it wins where two start alike.
        terms.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        terms.dedup();
        terms.truncate(MAX_TERMS);
        let compile = |pattern: String| {
            let built = RegexBuilder::new(&pattern).case_insensitive(true).build();
            built.map_err(|_| Error::new(Code::InvalidInput, "the query is too long"))
        };
        let any = terms.iter().map(|term| regex::escape(term)).collect::<Vec<_>>().join("|");
        let phrase = query.split_whitespace().map(regex::escape).collect::<Vec<_>>().join(r"\s+");
        Ok(Self { phrase: compile(phrase)?, any: compile(any)?, terms, hits: BinaryHeap::new() })
    }

    pub(super) fn scan(&mut self, original: &Original) {
        let mut next = 0;
        while let Some(first) = self.any.find_at(&original.text, next) {
            let text = &original.text;
            // Spans overlap by half, so words that stand together are never split between two.
            let end = text::head(text, first.end() + SPAN).len();
            next = text::head(text, first.end() + SPAN / 2).len();
            let (score, at) = self.score(text, first.start(), end);
            let worst = self.hits.peek().filter(|_| self.hits.len() == KEPT_HITS);
            if worst.is_some_and(|worst| {
                (Reverse(score), Reverse(original.handle)) >= (worst.score, worst.handle)
            }) {
                continue;
            }
            let offset = text::head(text, at.saturating_sub(LEAD)).len();
            let passage = text::head(&text[offset..], PASSAGE).to_owned();
            let handle = Reverse(original.handle);
            let source = original.source.clone();
            self.hits.push(Hit { score: Reverse(score), handle, offset, source, passage });
            if self.hits.len() > KEPT_HITS {
                self.hits.pop();
            }
        }
    }

    /// The score of `text[start..end]`, and where its best part starts.
    fn score(&self, text: &str, start: usize, end: usize) -> (usize, usize) {
        // "fact 7" should find itself before "fact 70".
        let weight = |found: &regex::Match<'_>| {
            let joined = |c: Option<char>| c.is_some_and(|c| c.is_ascii_alphanumeric());
            let before = &text[..start + found.start()];
            let after = &text[start + found.end()..];
            let partial = joined(before.chars().next_back()) || joined(after.chars().next());
            (found.len() + 2) * if partial { 1 } else { 3 }
        };
        let mut best = vec![0; self.terms.len()];
        for found in self.any.find_iter(&text[start..end]) {
            let word = found.as_str().to_lowercase();
            if let Some(index) = self.terms.iter().position(|term| *term == word) {
                best[index] = best[index].max(weight(&found));
            }
        }
        let phrase = self.phrase.find_iter(&text[start..end]).max_by_key(weight);
        let (bonus, at) = phrase.map_or((0, 0), |found| (weight(&found), found.start()));
        (best.iter().sum::<usize>() + bonus, start + at)
    }

    /// One page of hits, after the first `skip`.
    pub(super) fn report(self, meter: Meter<'_>, skip: usize, mut tokens: u64) -> String {
        let mut hits = Vec::<Hit>::new();
        for hit in self.hits.into_sorted_vec() {
            if !hits
                .iter()
                .any(|kept| kept.handle == hit.handle && kept.offset.abs_diff(hit.offset) < LEAD)
            {
                hits.push(hit);
            }
        }
        let mut shown = Vec::new();
        for Hit { handle: Reverse(handle), offset, source, passage, .. } in hits.iter().skip(skip) {
            let line = format!("[{source}, handle={}, offset={offset}] {passage}", handle.0);
            let size = meter.text(&line);
            if shown.len() == HITS_PER_PAGE || size > tokens && !shown.is_empty() {
                shown.push(format!("[… more matches at offset={}]", skip + shown.len()));
                break;
            }
            tokens = tokens.saturating_sub(size);
            shown.push(line);
        }
        if shown.is_empty() {
            "Nothing matches. Try fewer or other words.".into()
        } else {
            shown.join("\n")
        }
    }
}

/// The words of `query`. Chinese and Japanese have no spaces, so they are split into pairs of
/// characters.
fn terms(query: &str) -> Vec<String> {
    let is_ideographic = |c: &char| ('\u{3040}'..='\u{9fff}').contains(c);
    let mut terms = Vec::new();
    for word in query.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
        let letters: Vec<_> = word.chars().collect();
        for run in letters.chunk_by(|a, b| is_ideographic(a) == is_ideographic(b)) {
            let width = if is_ideographic(&run[0]) { run.len().min(2) } else { run.len() };
            terms.extend(run.windows(width).map(String::from_iter));
        }
    }
    if terms.is_empty() { vec![query.into()] } else { terms }
}
