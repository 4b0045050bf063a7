//! A transcript as lines of text. An attachment's bytes are on the first line that has it, and any
//! later line refers to them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    io::{BufRead, Read},
    iter::once,
    str::FromStr,
};

use serde_json::Value;

use super::{Header, Transcript};
use crate::{
    error::{Code, Error, Result},
    message::{Blob, BlobId},
    session::{
        Event, FORMAT, View,
        format::{self, Origins},
    },
};

const LAST_LINE: &str = r#"{"type":"end"}"#;
/// A file can have any length, since every export has to be readable.
const MAX_LINE_BYTES: u64 = 512 << 20;

impl Transcript {
    /// The lines of its file, without their ends. Each is made when it is asked for.
    pub fn lines(&self) -> impl Iterator<Item = Result<String>> {
        let mut written = BTreeSet::new();
        let events = self.events.iter().map(move |event| {
            let mut event = event.clone();
            for blob in event.blobs_mut() {
                if !written.insert(blob.id().clone()) {
                    blob.detach();
                }
            }
            serde_json::to_string(&event)
        });
        let lines = once(serde_json::to_string(&self.header)).chain(events);
        lines.map(|line| Ok(line?)).chain(once(Ok(LAST_LINE.into())))
    }
}

impl fmt::Display for Transcript {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines().try_for_each(|line| writeln!(f, "{}", line.map_err(|_| fmt::Error)?))
    }
}

impl FromStr for Transcript {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        read(text.as_bytes())
    }
}

pub(super) fn read(mut source: impl BufRead) -> Result<Transcript> {
    let damaged = |number, why: &str| Error::new(Code::Storage, format!("line {number}: {why}"));
    let mut reader = Reader::default();
    let mut bytes = Vec::new();
    let mut last_with_text = 1;
    for number in 1_usize.. {
        bytes.clear();
        match source.by_ref().take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut bytes)? as u64 {
            0 => break,
            1..=MAX_LINE_BYTES => {}
            _ => return Err(damaged(number, "a line can have at most 512 MiB")),
        }
        let text = str::from_utf8(&bytes).map_err(|_| damaged(number, "it is not UTF-8 text"))?;
        let lines = text.trim_start_matches('\u{feff}').split('\r').map(str::trim);
        for line in lines.filter(|line| !line.is_empty()) {
            last_with_text = number;
            reader.take(line).map_err(|why| damaged(number, &why))?;
        }
    }
    reader.finish().map_err(|why| damaged(last_with_text, &why))
}

#[derive(Default)]
struct Reader {
    header: Option<Header>,
    events: Vec<Event>,
    has_ended: bool,
    /// Shows that each event fits those before it.
    view: View,
    blobs: BTreeMap<BlobId, Blob>,
    origins: Origins,
}

impl Reader {
    fn take(&mut self, line: &str) -> Result<(), String> {
        match &self.header {
            _ if self.has_ended => return Err("there is text after the end line".into()),
            None => self.header = Some(header(line)?),
            Some(_) if line.split_whitespace().flat_map(str::chars).eq(LAST_LINE.chars()) => {
                self.has_ended = true;
            }
            Some(header) => self.take_event(line, header.format)?,
        }
        Ok(())
    }

    fn take_event(&mut self, line: &str, version: u32) -> Result<(), String> {
        let event = serde_json::from_str(line).and_then(|json| format::read_event(version, json));
        let mut event = event.map_err(|why| plain(&why))?;
        event.normalize().map_err(|why| why.message().to_owned())?;
        for blob in event.blobs_mut() {
            if blob.bytes().is_some() {
                self.blobs.entry(blob.id().clone()).or_insert_with(|| blob.clone());
            }
            let whole = self.blobs.get(blob.id());
            *blob = whole.ok_or("no earlier line has the bytes of this attachment")?.clone();
        }
        self.view.apply(&event, 0).map_err(|why| why.message().to_owned())?;
        let found = self.origins.take(&event).filter(|_| version < 2);
        self.events.push(event);
        if let Some(found) = found {
            let latest = self.events.iter_mut().rev().find_map(|event| match event {
                Event::TurnStarted { origin, .. } => Some(origin),
                _ => None,
            });
            if let Some(origin) = latest {
                *origin = found;
            }
        }
        Ok(())
    }

    fn finish(self) -> Result<Transcript, String> {
        let header = self.header.ok_or("the transcript is empty")?;
        if !self.has_ended {
            return Err(format!("the file is cut short: {LAST_LINE} should follow"));
        }
        Ok(Transcript { header: Header { format: FORMAT, ..header }, events: self.events })
    }
}

fn header(line: &str) -> Result<Header, String> {
    let not_ours =
        |why| format!("this is not the header of an AutoClaw transcript: {}", plain(&why));
    let json: Value = serde_json::from_str(line).map_err(not_ours)?;
    format::admit(json["autoclaw"].as_u64().unwrap_or(0), "transcript")?;
    serde_json::from_value(json).map_err(not_ours)
}

/// serde_json counts lines within the one line that it was given.
fn plain(error: &serde_json::Error) -> String {
    error.to_string().replace(" at line 1 column ", " at column ")
}
