//! The ways in which a secret turns up in text.

use std::ops::Range;

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use memchr::memmem;
use secrecy::{ExposeSecret, SecretString};

/// What follows the kept start of a text that was cut, and what comes before its kept end.
const AFTER_A_START: [&str; 2] = ["…", "\n[…"];
const BEFORE_AN_END: [&str; 2] = ["…", "…]\n"];
/// A shorter piece beside a cut gives little away, and would often be a coincidence.
const MIN_PIECE_BYTES: usize = 4;
/// A secret shorter than this may be a word, whose Base64 and single lines mean nothing.
const MIN_DISTINCT_BYTES: usize = 16;

/// One way to write one secret.
#[derive(Debug)]
pub(super) struct Spelling {
    pub(super) name: String,
    text: SecretString,
}

/// A [`Spelling`] in a text, or a piece of one.
pub(super) struct Found<'a> {
    /// Where it is in the text.
    pub(super) at: Range<usize>,
    pub(super) spelling: &'a Spelling,
    /// Where the piece starts in the spelling.
    pub(super) offset: usize,
}

impl Spelling {
    pub(super) fn all(name: &str, secret: &str) -> impl Iterator<Item = Self> {
        let in_json = json_escaped(secret);
        let in_html = secret.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let mut texts = vec![
            secret.to_owned(),
            json_escaped(&in_json),
            // As PHP writes JSON, and as Go does.
            in_json.replace('/', "\\/"),
            in_json.replace('&', "\\u0026").replace('<', "\\u003c").replace('>', "\\u003e"),
            in_json,
            in_html.replace('"', "&quot;"),
            in_html,
        ];
        // Libraries differ in what they leave alone, in the case of hex digits, and on spaces.
        for kept in ["-_.~", "-_.~/", "-_.~!*'()", "-_.*", "-_.~!*'();/?:@&=+$,#", ""] {
            for is_upper in [true, false] {
                let encoded = percent_encoded(secret, kept, is_upper);
                texts.extend([encoded.replace("%20", "+"), encoded]);
            }
        }
        if secret.len() >= MIN_DISTINCT_BYTES {
            // Inside a longer text, as in HTTP's Basic scheme, it can start at any of three places.
            for skipped in 0..3 {
                let bytes = &secret.as_bytes()[skipped..];
                texts.push(STANDARD_NO_PAD.encode(&bytes[..bytes.len() / 3 * 3]));
            }
        }
        // A private key is read line by line, and with other line ends.
        let lines = secret.lines().map(str::trim).filter(|line| !line.starts_with("-----"));
        texts.extend(lines.filter(|line| line.len() >= MIN_DISTINCT_BYTES).map(Into::into));
        texts.into_iter().map(|text| Self { name: name.into(), text: text.into() })
    }

    pub(super) fn len(&self) -> usize {
        self.text.expose_secret().len()
    }

    pub(super) fn piece(&self, bytes: Range<usize>) -> Option<&str> {
        self.text.expose_secret().get(bytes)
    }

    /// Tells this spelling from others, and from a later value of the secret. Sixteen bits are far
    /// too few to find a secret by. It is FNV-1a, because it has to stay the same in every release.
    pub(super) fn check(&self) -> u16 {
        let step = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
        let hash = self.text.expose_secret().bytes().fold(0x811c_9dc5, step);
        (hash ^ (hash >> 16)) as u16
    }

    /// Adds its occurrences in `text` to `found`. If the text `is_cut`, pieces beside a cut count.
    pub(super) fn find<'a>(&'a self, text: &[u8], is_cut: bool, found: &mut Vec<Found<'a>>) {
        let own = self.text.expose_secret();
        let mut add = |at: Range<usize>, offset| found.push(Found { at, spelling: self, offset });
        for start in memmem::find_iter(text, own) {
            add(start..start + own.len(), 0);
        }
        if !is_cut {
            return;
        }
        let head = &own[..own.ceil_char_boundary(MIN_PIECE_BYTES)];
        for start in memmem::find_iter(text, head) {
            let same = text[start..].iter().zip(own.bytes()).take_while(|(a, b)| **a == *b).count();
            let end = start + own.floor_char_boundary(same);
            if AFTER_A_START.iter().any(|mark| text[end..].starts_with(mark.as_bytes())) {
                add(start..end, 0);
            }
        }
        let tail = &own[own.floor_char_boundary(own.len() - MIN_PIECE_BYTES)..];
        for end in memmem::find_iter(text, tail).map(|start| start + tail.len()) {
            let backwards = text[..end].iter().rev().zip(own.bytes().rev());
            let same = backwards.take_while(|(a, b)| **a == *b).count();
            let offset = own.ceil_char_boundary(own.len() - same);
            let start = end - (own.len() - offset);
            if BEFORE_AN_END.iter().any(|mark| text[..start].ends_with(mark.as_bytes())) {
                add(start..end, offset);
            }
        }
    }
}

impl PartialEq for Spelling {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.text.expose_secret() == other.text.expose_secret()
    }
}

pub(super) fn has_cut(text: &[u8]) -> bool {
    memmem::find(text, "…".as_bytes()).is_some()
}

fn json_escaped(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].into()
}

fn percent_encoded(text: &str, kept: &str, is_upper: bool) -> String {
    let encode = |byte: u8| match char::from(byte) {
        c if c.is_ascii_alphanumeric() || kept.contains(c) => c.to_string(),
        _ if is_upper => format!("%{byte:02X}"),
        _ => format!("%{byte:02x}"),
    };
    text.bytes().map(encode).collect()
}
