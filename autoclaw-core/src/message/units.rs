//! Counts text in units that are each about one token: pieces of words, runs of symbols, digits,
//! and bytes outside ASCII.
//!
//! Every byte of every message passes through here, so the rule in [`step`] is made into a table.

pub(super) const WORDS: usize = 0;
const SYMBOLS: usize = 1;
const DIGITS: usize = 2;
const WIDE_BYTES: usize = 3;

/// One byte of each kind that [`step`] tells apart.
const SAMPLES: [u8; 8] = [b'\n', b'a', b'A', b'0', 0x80, b' ', b'.', b'\n'];
const LONGEST_RUN: usize = 12;

/// How long the run is after `byte`, and its class. A run of 1 starts a unit.
const fn step(previous: u8, run: usize, byte: u8) -> (usize, usize) {
    // Each arm gives a class, whether the byte continues a run, and the bytes in one unit.
    let (class, continues, unit) = match byte {
        b'a'..=b'z' => (WORDS, previous.is_ascii_alphabetic(), 8),
        b'A'..=b'Z' => (WORDS, previous.is_ascii_uppercase(), 3),
        b'0'..=b'9' => (DIGITS, false, 1),
        0x80.. => (WIDE_BYTES, false, 1),
        // A single space joins the word after it.
        b' ' if previous != b' ' => return (0, SYMBOLS),
        b' ' => (SYMBOLS, run > 0, LONGEST_RUN),
        _ => (SYMBOLS, previous.is_ascii_punctuation(), 3),
    };
    (if continues && run < unit { run + 1 } else { 1 }, class)
}

/// The index in [`SAMPLES`] of each byte's kind.
const KINDS: [u8; 256] = {
    let mut kinds = [0; 256];
    let mut byte = 0;
    while byte < 256 {
        kinds[byte] = match byte as u8 {
            b'a'..=b'z' => 1,
            b'A'..=b'Z' => 2,
            b'0'..=b'9' => 3,
            0x80.. => 4,
            b' ' => 5,
            other if other.is_ascii_punctuation() => 6,
            _ => 0,
        };
        byte += 1;
    }
    kinds
};

/// By `run << 6 | previous kind << 3 | kind`: the first two for the next byte, and what to add to
/// four counts of 16 bits each.
static STEPS: [(u16, u64); 1024] = {
    let mut steps = [(0, 0); 1024];
    let mut index = 0;
    while index < 1024 {
        let (run, class) = step(SAMPLES[index >> 3 & 7], index >> 6, SAMPLES[index & 7]);
        steps[index] = ((run << 6 | (index & 7) << 3) as u16, ((run == 1) as u64) << (16 * class));
        index += 1;
    }
    steps
};

pub(super) fn count(text: &str) -> [u64; 4] {
    let mut counts = [0; 4];
    let mut state = 0;
    for piece in text.as_bytes().chunks(u16::MAX.into()) {
        let mut packed = 0;
        for byte in piece {
            let (next, count) =
                STEPS[usize::from(state | u16::from(KINDS[usize::from(*byte)])) % 1024];
            state = next;
            packed += count;
        }
        counts
            .iter_mut()
            .zip([0, 16, 32, 48])
            .for_each(|(count, shift)| *count += packed >> shift & 0xffff);
    }
    counts
}
