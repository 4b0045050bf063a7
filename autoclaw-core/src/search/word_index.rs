use std::collections::{BTreeMap, HashMap};

use super::words;

/// BM25's two constants: how soon more of one word stops counting, and how far length counts against.
const SATURATION: f32 = 1.2;
const LENGTH_BIAS: f32 = 0.5;
const MAX_QUERY_CHARS: usize = 2000;
/// What a part of a word counts for, and in a loose search a stop word.
const LOOSE_WEIGHT: f32 = 0.2;
/// Each part of a word takes a pass over all the words.
const MAX_PARTS: usize = 8;

/// Scores documents by the words that they share with a query, with BM25. It keeps none of their text,
/// and documents can be added at any time.
#[derive(Clone, Debug, Default)]
pub struct WordIndex {
    /// The number of each term.
    terms: HashMap<Box<str>, usize>,
    /// The number of the term of each word, so that a word is stemmed once.
    words: HashMap<Box<str>, usize>,
    /// For each term, the documents that have it, in order.
    postings: Vec<Vec<Posting>>,
    lengths: Vec<f32>,
    total_length: f64,
}

#[derive(Clone, Copy, Debug)]
struct Posting {
    document: u32,
    count: f32,
}

impl WordIndex {
    /// Adds a document that is made of some texts, each with the weight of its words.
    pub fn add<'a>(&mut self, texts: impl IntoIterator<Item = (&'a str, f32)>) {
        let document = self.lengths.len() as u32;
        let mut length = 0.0;
        for (text, weight) in texts {
            words::each_word(text, |word| {
                if !words::is_stop_word(word) {
                    length += weight;
                }
                let term = self.term_of(word);
                match self.postings[term].last_mut() {
                    Some(last) if last.document == document => last.count += weight,
                    _ => self.postings[term].push(Posting { document, count: weight }),
                }
            });
        }
        self.lengths.push(length);
        self.total_length += f64::from(length);
    }

    fn term_of(&mut self, word: &str) -> usize {
        if let Some(term) = self.words.get(word) {
            return *term;
        }
        let term = *self.terms.entry(words::stem(word).into()).or_insert_with(|| {
            self.postings.push(Vec::new());
            self.postings.len() - 1
        });
        self.words.insert(word.into(), term);
        term
    }

    /// The score of each document, in the order in which they were added. It is 0 for one that shares
    /// nothing with `query` but words such as "the".
    ///
    /// Of a query of over 2,000 characters, the two ends count.
    pub fn scores(&self, query: &str) -> Vec<f32> {
        self.score(&self.wanted(query, false))
    }

    /// As [`scores`](Self::scores), by those words of `query` that none of `documents` has.
    pub(crate) fn scores_beyond(&self, query: &str, documents: &[usize]) -> Vec<f32> {
        let mut wanted = self.wanted(query, false);
        let is_theirs = |posting: &Posting| documents.contains(&(posting.document as usize));
        wanted.retain(|term, _| !self.postings[*term].iter().any(is_theirs));
        self.score(&wanted)
    }

    /// As [`scores`](Self::scores), for someone who half remembers a text. Every word counts a little,
    /// and a code, or a word that no document has, also stands for the longer ones that hold it.
    pub fn loose_scores(&self, query: &str) -> Vec<f32> {
        self.score(&self.wanted(query, true))
    }

    fn wanted(&self, query: &str, is_loose: bool) -> BTreeMap<usize, f32> {
        let mut wanted = BTreeMap::new();
        let mut parts = Vec::new();
        words::each_word(&words::both_ends(query, MAX_QUERY_CHARS), |word| {
            let term = self.terms.get(&*words::stem(word));
            if words::is_stop_word(word) {
                wanted.extend(term.filter(|_| is_loose).map(|term| (*term, LOOSE_WEIGHT)));
                return;
            }
            wanted.extend(term.map(|term| (*term, 1.0)));
            let is_a_code = word.len() >= 4 && word.contains(|c: char| c.is_ascii_digit());
            let is_unknown = term.is_none() && word.len() >= 3;
            if words::is_half_a_pair(word) || is_loose && (is_a_code || is_unknown) {
                parts.push(word.to_owned());
            }
        });
        for part in parts.iter().take(MAX_PARTS) {
            for (_, term) in self.words.iter().filter(|(word, _)| word.contains(part)) {
                wanted.entry(*term).or_insert(LOOSE_WEIGHT);
            }
        }
        wanted
    }

    /// `wanted` has the weight of each term of the query.
    fn score(&self, wanted: &BTreeMap<usize, f32>) -> Vec<f32> {
        let documents = self.lengths.len() as f32;
        let usual_length = (self.total_length as f32 / documents).max(1.0);
        let mut scores = vec![0.0; self.lengths.len()];
        for (term, weight) in wanted {
            let postings = &self.postings[*term];
            let having = postings.len() as f32;
            let rarity = ((documents - having + 0.5) / (having + 0.5)).ln_1p();
            for Posting { document, count } in postings {
                let length = self.lengths[*document as usize] / usual_length;
                let damping = SATURATION * (1.0 - LENGTH_BIAS + LENGTH_BIAS * length);
                scores[*document as usize] +=
                    weight * rarity * count * (SATURATION + 1.0) / (count + damping);
            }
        }
        scores
    }
}
