//! Puts back what `file_read` does not show: a byte order mark, and carriage returns.

use std::collections::{HashMap, VecDeque};

const BYTE_ORDER_MARK: char = '\u{feff}';

/// `new`, laid out as `old` was. Text that has carriage returns of its own keeps its line ends.
pub(super) fn like(old: &str, new: &str) -> String {
    let mut text = String::with_capacity(new.len());
    if old.starts_with(BYTE_ORDER_MARK) && !new.starts_with(BYTE_ORDER_MARK) {
        text.push(BYTE_ORDER_MARK);
    }
    if !old.contains("\r\n") || new.contains("\r\n") {
        return text + new;
    }
    // In a file with both kinds, a line that stays keeps its own, and a new one gets the usual.
    let mut ends = HashMap::<&str, VecDeque<&str>>::new();
    let with_return = old.matches("\r\n").count();
    let all = old.matches('\n').count();
    if with_return < all {
        for line in old.trim_start_matches(BYTE_ORDER_MARK).split_inclusive('\n') {
            let Some(words) = line.strip_suffix("\r\n").or_else(|| line.strip_suffix('\n')) else {
                break;
            };
            ends.entry(words).or_default().push_back(&line[words.len()..]);
        }
    }
    let usual = if with_return * 2 >= all { "\r\n" } else { "\n" };
    for line in new.split_inclusive('\n') {
        match line.strip_suffix('\n') {
            Some(words) => text.extend([
                words,
                ends.get_mut(words).and_then(VecDeque::pop_front).unwrap_or(usual),
            ]),
            None => text += line,
        }
    }
    text
}
