//! Splits text into the terms by which it is found.

use std::borrow::Cow;

use frostem::{Algorithm, Stemmer};
use icu_normalizer::{ComposingNormalizerBorrowed, DecomposingNormalizerBorrowed};

use crate::message::text;

/// No word is longer. What is, such as base64, is told apart by its start.
const MAX_WORD_BYTES: usize = 64;

/// Words that say nothing of what a question is about. They are sorted.
#[rustfmt::skip]
const STOP_WORDS: [&str; 114] = [
    "a", "able", "about", "all", "also", "am", "an", "and", "any", "are", "as", "at", "be", "been",
    "being", "both", "but", "by", "can", "could", "d", "did", "do", "does", "each", "for", "from",
    "give", "had", "has", "have", "he", "help", "her", "here", "him", "his", "how", "i", "if", "in",
    "into", "is", "it", "its", "just", "know", "let", "like", "ll", "m", "many", "may", "me",
    "might", "more", "most", "much", "my", "need", "no", "not", "of", "on", "only", "or", "other",
    "our", "own", "please", "re", "s", "same", "shall", "she", "should", "so", "some", "such", "t",
    "tell", "than", "that", "the", "their", "them", "then", "there", "these", "they", "this",
    "those", "to", "too", "us", "ve", "very", "via", "want", "was", "we", "were", "what", "when",
    "where", "which", "who", "whom", "why", "will", "with", "would", "you", "your",
];

/// The terms of `text`: its words in lower case, without accents, and stemmed as English.
///
/// An identifier gives its parts and the whole. A script without spaces gives pairs of characters.
///
/// ```
/// use autoclaw_core::search::terms;
///
/// assert_eq!(terms("listOpenOrders"), ["list", "open", "order", "listopenord"]);
/// assert_eq!(terms("查天气"), ["查天", "天气"]);
/// ```
pub fn terms(text: &str) -> Vec<String> {
    let mut terms = Vec::new();
    each_word(text, |word| terms.push(stem(word)));
    terms
}

pub(super) fn is_stop_word(word: &str) -> bool {
    STOP_WORDS.binary_search(&word).is_ok()
}

pub(super) fn stem(word: &str) -> String {
    if word.bytes().all(|byte| byte.is_ascii_lowercase()) {
        Stemmer::new(Algorithm::English).stem(word).into()
    } else {
        word.into()
    }
}

/// Gives `take` each word of `text`, in lower case.
pub(super) fn each_word(text: &str, mut take: impl FnMut(&str)) {
    let mut letters = Vec::new();
    let mut word = String::new();
    let mut emit = |letters: &[char]| {
        word.clear();
        word.extend(letters.iter().take(MAX_WORD_BYTES).flat_map(|letter| letter.to_lowercase()));
        take(text::head(&word, MAX_WORD_BYTES));
    };
    for run in plain(text).split(|c: char| !c.is_alphanumeric()) {
        letters.clear();
        letters.extend(run.chars());
        for script in letters.chunk_by(|a, b| has_no_spaces(*a) == has_no_spaces(*b)) {
            if has_no_spaces(script[0]) {
                script.windows(script.len().min(2)).for_each(&mut emit);
            } else {
                split_identifier(script, &mut emit);
            }
        }
    }
}

/// `text` with one spelling for what has several: accents, wide letters, and names that end in a sign.
fn plain(text: &str) -> Cow<'_, str> {
    let mut text = Cow::from(text);
    if !text.is_ascii() {
        let parts = DecomposingNormalizerBorrowed::new_nfkd().normalize_iter(text.chars());
        let letters = parts.filter(|part| !matches!(part, '\u{300}'..='\u{36f}'));
        let letters = letters.map(|letter| if letter == 'ς' { 'σ' } else { letter });
        text = ComposingNormalizerBorrowed::new_nfc()
            .normalize_iter(letters)
            .collect::<String>()
            .replace('ß', "ss")
            .into();
    }
    if text.contains(['+', '#']) {
        for (name, word) in [("C++", "cpp"), ("c++", "cpp"), ("C#", "csharp"), ("c#", "csharp")] {
            text = text.replace(name, word).into();
        }
    }
    text
}

/// Whether `word` is one character of a script whose texts are indexed in pairs.
pub(super) fn is_half_a_pair(word: &str) -> bool {
    word.chars().count() == 1 && word.starts_with(has_no_spaces)
}

/// `parseHTTPHeader` has the parts `parse`, `HTTP` and `Header`. The whole counts too, for `GitHub`.
fn split_identifier(letters: &[char], emit: &mut impl FnMut(&[char])) {
    let mut start = 0;
    for at in 1..letters.len().min(MAX_WORD_BYTES) {
        // The `s` of `URLs` is no part of its own.
        let opens_a_word = match &letters[at + 1..] {
            [] | ['s'] => false,
            [next, ..] => next.is_lowercase(),
        };
        if letters[at].is_uppercase() && (letters[at - 1].is_lowercase() || opens_a_word) {
            emit(&letters[start..at]);
            start = at;
        }
    }
    emit(&letters[start..]);
    if start > 0 {
        emit(letters);
    }
}

/// Thai, Japanese and Chinese. Korean has spaces, but sticks its particles to its words.
fn has_no_spaces(letter: char) -> bool {
    matches!(letter, '\u{e00}'..='\u{e7f}' | '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}')
}

/// `text` if it has at most `most` characters, and otherwise its two ends. The question in a long
/// message stands before or after what was pasted.
pub(super) fn both_ends(text: &str, most: usize) -> String {
    if text.chars().nth(most).is_none() {
        return text.into();
    }
    let head: String = text.chars().take(most / 2).collect();
    let tail = text.char_indices().nth_back(most / 2 - 2).map_or("", |(at, _)| &text[at..]);
    format!("{head} {tail}")
}

/// An identifier with spaces between its words, which is how an embedder understands it.
pub(crate) fn spaced(name: &str) -> String {
    let mut spaced = String::new();
    for letter in name.chars() {
        if letter.is_uppercase() && spaced.ends_with(char::is_lowercase) {
            spaced.push(' ');
        }
        spaced.push(if letter.is_alphanumeric() { letter } else { ' ' });
    }
    spaced
}
