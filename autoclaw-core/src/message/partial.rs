//! Reads JSON that is still being written.

use serde_json::Value;

use super::loose;

/// Past this size, a value is read again only when its text has grown by a share. So a long one takes
/// time in proportion to its length.
const SMALL: usize = 2048;
const PARTS: usize = 32;

/// The text of a value so far, and the last place at which it could be closed.
#[derive(Default)]
pub(crate) struct PartialJson {
    /// What came before the value. Only space and the opening of a code fence may.
    preface: String,
    text: String,
    /// What would close the objects and lists that are open.
    closers: String,
    place: Place,
    expects_a_key: bool,
    /// How much of the text holds nothing unfinished, and whether that ends inside a string.
    sound: (usize, bool),
    /// How much had been read when it was last read.
    read: usize,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Place {
    #[default]
    Before,
    Between,
    /// In a number or a word, which may yet grow into another.
    Scalar,
    String,
    /// In an escape, with this many more characters to come. `None` just after the backslash.
    Escape(Option<u8>),
    /// The value is whole, or the text is no value.
    After,
}

impl PartialJson {
    /// Takes in `more`, and returns the value if there is more of it to show.
    pub(crate) fn push(&mut self, more: &str) -> Option<Value> {
        more.chars().for_each(|next| self.take(next));
        let (end, is_in_a_string) = self.sound;
        let least = if end < SMALL { 1 } else { end / PARTS };
        if end - self.read < least {
            return None;
        }
        self.read = end;
        let mut whole = self.text[..end].to_owned();
        whole.extend(is_in_a_string.then_some('"'));
        whole.extend(self.closers.chars().rev());
        let strict = serde_json::from_str(&whole).ok();
        strict.or_else(|| serde_json::from_str(&loose::whole(&whole)?).ok())
    }

    fn take(&mut self, next: char) {
        match self.place {
            Place::After => return,
            Place::Before if !matches!(next, '{' | '[' | '"') => {
                self.preface.extend(Some(next).filter(|next| !next.is_whitespace()));
                if !"```json".starts_with(&self.preface.to_ascii_lowercase()) {
                    self.place = Place::After;
                }
                return;
            }
            Place::Scalar if next.is_whitespace() || matches!(next, ',' | '}' | ']') => {
                self.place = Place::Between;
                self.mark();
            }
            _ => {}
        }
        self.text.push(next);
        match self.place {
            Place::String | Place::Escape(_) => self.take_in_a_string(next),
            Place::Before | Place::Between => self.take_between(next),
            Place::Scalar | Place::After => {}
        }
    }

    fn take_in_a_string(&mut self, next: char) {
        self.place = match (self.place, next) {
            (Place::String, '\\') => Place::Escape(None),
            (Place::String, '"') if self.closers.is_empty() => Place::After,
            (Place::String, '"') => Place::Between,
            (Place::Escape(None), 'u') => Place::Escape(Some(4)),
            (Place::Escape(Some(left @ 2..)), _) => Place::Escape(Some(left - 1)),
            _ => Place::String,
        };
        if !matches!(self.place, Place::Escape(_)) {
            self.mark();
        }
    }

    fn take_between(&mut self, next: char) {
        self.place = Place::Between;
        match next {
            '{' | '[' => {
                self.closers.push(if next == '{' { '}' } else { ']' });
                self.expects_a_key = next == '{';
                self.sound = (self.text.len(), false);
            }
            '}' | ']' => {
                self.closers.pop();
                self.expects_a_key = false;
                self.mark();
                if self.closers.is_empty() {
                    self.place = Place::After;
                }
            }
            '"' => {
                self.place = Place::String;
                self.mark();
            }
            ',' => self.expects_a_key = self.closers.ends_with('}'),
            ':' => self.expects_a_key = false,
            space if space.is_whitespace() || self.expects_a_key => {}
            _ => self.place = Place::Scalar,
        }
    }

    /// Notes that the text could be closed here, unless a key would be left without its value.
    fn mark(&mut self) {
        if !self.expects_a_key {
            self.sound = (self.text.len(), self.place == Place::String);
        }
    }
}
