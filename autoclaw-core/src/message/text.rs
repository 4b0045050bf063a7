//! Shortening text at character boundaries, as middleware does before it shows a model a part.

use std::borrow::Cow;

/// The longest start of `text` within `bytes`.
pub fn head(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// The longest end of `text` within `bytes`.
pub fn tail(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}

/// `text`, ending in an ellipsis if it is longer than `bytes`. By that mark, scrubbing finds the
/// start of a secret that was cut.
pub fn excerpt(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes { text.into() } else { format!("{}…", head(text, bytes)).into() }
}

/// The end of `text`, after an ellipsis if it is longer than `bytes`.
#[cfg(feature = "local")]
pub(crate) fn ending(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes { text.into() } else { format!("…{}", tail(text, bytes)).into() }
}

/// The candidate that `wrong` is most likely a slip for.
pub(crate) fn nearest<'a>(
    wrong: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let wrong = head(wrong, 128).to_lowercase();
    candidates
        .into_iter()
        .map(|name| (strsim::jaro_winkler(&wrong, &name.to_lowercase()), name))
        .filter(|(likeness, _)| *likeness > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}

/// The inside of a Markdown code fence, if the fence is all that `text` holds.
pub(crate) fn unfenced(text: &str) -> Option<&str> {
    let inside = text.trim().strip_circumfix("```", "```")?;
    let language = inside.get(..4).filter(|word| word.eq_ignore_ascii_case("json"));
    Some(inside[language.map_or(0, str::len)..].trim())
}

/// As [`excerpt`], for a server's text. It never ends inside a word, since the start of a key would
/// then get past the scrubbing that looks for the whole.
pub(crate) fn quoted(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes {
        return text.into();
    }
    format!("{}…", head(text, bytes).trim_end_matches(|c: char| c.is_ascii_graphic() && c != '"'))
        .into()
}

/// Whether `name` is `pattern`, in which a `*` at the end stands for any ending.
pub fn fits(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start))
}
