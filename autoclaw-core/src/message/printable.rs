//! Shows a person what a text really holds.

use std::borrow::Cow;

/// `text` made safe for a terminal. Control characters other than line feed and tab, those that
/// reverse the direction of text, and those that hide text are shown as escapes.
///
/// The joiners and marks that emoji and many scripts need are kept. Where a person decides on the
/// text, use [`visible`].
pub fn printable(text: &str) -> Cow<'_, str> {
    escaped(text, |c| is_invisible(c) && !shapes_letters(c))
}

/// `text` with an escape for every character that [cannot be seen](is_invisible), so that two
/// texts which differ do not look the same.
///
/// ```
/// assert_eq!(autoclaw_core::message::visible("pay\u{200d}ee"), r"pay\u{200d}ee");
/// ```
pub fn visible(text: &str) -> Cow<'_, str> {
    escaped(text, is_invisible)
}

/// Whether `c` commands a terminal, or is one that Unicode lets a display leave out.
pub fn is_invisible(c: char) -> bool {
    let hides = matches!(
        c,
        '\u{115f}'..='\u{1160}'
            | '\u{200b}'
            | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}'
            | '\u{3164}'
            | '\u{feff}'
            | '\u{ffa0}'
            | '\u{fff0}'..='\u{fffb}'
            | '\u{1bca0}'..='\u{1bca3}'
            | '\u{1d173}'..='\u{1d17a}'
            | '\u{e0000}'..='\u{e0fff}'
    );
    hides || shapes_letters(c) || c.is_control() && c != '\n' && c != '\t'
}

/// Joiners, marks of direction and selectors of a variant, which ordinary writing uses.
fn shapes_letters(c: char) -> bool {
    matches!(
        c,
        '\u{ad}'
            | '\u{34f}'
            | '\u{61c}'
            | '\u{17b4}'..='\u{17b5}'
            | '\u{180b}'..='\u{180f}'
            | '\u{200c}'..='\u{200f}'
            | '\u{fe00}'..='\u{fe0f}'
    )
}

fn escaped(text: &str, needs_escape: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.contains(&needs_escape) {
        return text.into();
    }
    let mut shown = String::new();
    for c in text.replace("\r\n", "\n").chars() {
        if needs_escape(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown.into()
}
