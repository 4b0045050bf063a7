//! A session as JSON Lines, for review and for replay.

use std::{fmt, io::Write, path::Path, str::FromStr};

use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Event, FORMAT, View};
use crate::{
    error::{Code, Error, Result},
    message::{Part, Response, Route, json},
    state::Secrets,
};

const LAST_LINE: &str = r#"{"type":"end"}"#;
const HERE: &str = "${CWD}";
/// Text that only looks like [`HERE`], and how it is kept apart.
const LOOKALIKE: [&str; 2] = ["${CWD", "${CWD_"];
const MAX_BYTES: u64 = 512 << 20;

/// An exported session: a header, one event on each line, and a last line that shows it is whole.
///
/// It holds no clock values, call ids, signatures or retried failures, so recording the same
/// conversation twice gives the same file.
#[derive(Clone, Debug, PartialEq)]
pub struct Transcript {
    /// The first line.
    pub header: Header,
    /// The events.
    pub events: Vec<Event>,
}

/// Says what a [`Transcript`] was recorded with, so that a replay can use the same.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Header {
    /// The version of the format.
    #[serde(rename = "autoclaw")]
    pub format: u32,
    /// The model of the first step, with its window and tool mode.
    #[serde(flatten)]
    pub route: Route,
    /// The settings of compaction and the budgets.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub policy: Value,
    /// Whether `${CWD}` stands for the working folder.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub portable: bool,
}

impl Transcript {
    /// The transcript of a session's `events`.
    pub fn new<'a>(events: impl IntoIterator<Item = &'a Event>, policy: Value) -> Self {
        let (mut kept, mut route) = (Vec::new(), None);
        for event in events {
            let mut event = event.clone();
            match &mut event {
                Event::Retrying { .. } => {
                    kept.pop_if(|last| matches!(last, Event::RequestFailed { .. }));
                    continue;
                }
                Event::Route(first) if route.is_none() => route = Some(first.clone()),
                Event::Reply(response) | Event::Aside { response, .. } => steady(response),
                _ => {}
            }
            kept.push(event);
        }
        let header =
            Header { format: FORMAT, route: route.unwrap_or_default(), policy, portable: false };
        Self { header, events: kept }
    }

    /// Replaces each of `secrets` wherever it appears, even in what the user or the model wrote.
    pub fn scrubbed(self, secrets: &Secrets) -> Result<Self> {
        if secrets.is_empty() { Ok(self) } else { self.rewritten(|text| secrets.scrub(text)) }
    }

    /// Replaces the path of the working folder with `${CWD}`, so that another checkout can replay
    /// it.
    pub fn portable(mut self) -> Result<Self> {
        let here = std::env::current_dir()?;
        // A path as short as `/app` is also part of much other text.
        let Some(here) = here.to_str().filter(|_| here.components().count() > 2) else {
            return Ok(self);
        };
        // `/srv/app` is no part of `/srv/apple` or `/old/srv/app`.
        let whole =
            Regex::new(&format!(r"(\\[nt]|^|[^\w.-]){}($|[^\w.-]|\.$|\.\s)", regex::escape(here)));
        let whole = whole.map_err(Error::failed)?;
        if self.header.portable || !whole.is_match(&self.to_string()) {
            return Ok(self);
        }
        self.header.portable = true;
        self.rewritten(|text| {
            *text = text.replace(LOOKALIKE[0], LOOKALIKE[1]);
            // Twice, because two paths can share the character between them.
            for _ in 0..2 {
                *text = whole
                    .replace_all(text, |found: &Captures<'_>| [&found[1], HERE, &found[2]].concat())
                    .into();
            }
        })
    }

    /// Undoes [`portable`](Self::portable), with this process's working folder.
    pub fn localized(mut self) -> Result<Self> {
        if !std::mem::take(&mut self.header.portable) {
            return Ok(self);
        }
        let here = std::env::current_dir()?;
        self.rewritten(|text| {
            *text = text.replace(HERE, &here.to_string_lossy()).replace(LOOKALIKE[1], LOOKALIKE[0])
        })
    }

    fn rewritten(mut self, rewrite: impl Fn(&mut String)) -> Result<Self> {
        for event in &mut self.events {
            let mut value = serde_json::to_value(&*event)?;
            // The tag is ours, whatever a secret happens to spell.
            let tag = value["type"].take();
            json::rewrite_values(&mut value, &rewrite);
            value["type"] = tag;
            value.sort_all_objects();
            *event = serde_json::from_value(value)?;
        }
        Ok(self)
    }

    /// Reads a file of at most 512 MiB. Damage is an error that names its line.
    pub async fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref().to_owned();
        crate::background::unblock(move || {
            read(&path).map_err(|error| error.context(path.display()))
        })
        .await
    }

    /// Fails if [`save`](Self::save) could not write to `path`, so that no turn is run in vain.
    pub async fn check_destination(path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref().to_owned();
        crate::background::unblock(move || {
            draft_for(&path).map(drop).map_err(|error| error.context(path.display()))
        })
        .await
    }

    /// Writes the file whole or not at all, and makes its folder if need be.
    pub async fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (path, text) = (path.as_ref().to_owned(), self.to_string());
        crate::background::unblock(move || {
            write(&path, &text).map_err(|error| error.context(path.display()))
        })
        .await
    }
}

/// Removes what differs between two recordings of the same reply.
fn steady(response: &mut Response) {
    response.id = None;
    for part in &mut response.parts {
        match part {
            Part::Call(call) => call.id.clear(),
            Part::Reasoning(reasoning) => reasoning.seal.iter_mut().for_each(|seal| seal.erase()),
            _ => {}
        }
    }
}

fn read(path: &Path) -> Result<Transcript> {
    if std::fs::metadata(path)?.len() > MAX_BYTES {
        return Err(Error::new(Code::InvalidInput, "a transcript can have at most 512 MiB"));
    }
    std::fs::read_to_string(path)?.parse()
}

/// An empty file that can take the place of `path`.
fn draft_for(path: &Path) -> Result<tempfile::NamedTempFile> {
    let is_folders_name = path.as_os_str().as_encoded_bytes().ends_with(b"/");
    if is_folders_name || path.metadata().is_ok_and(|existing| !existing.is_file()) {
        return Err(Error::new(Code::InvalidInput, "it is not a regular file"));
    }
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    std::fs::create_dir_all(folder)?;
    // A name that is too long shows only when it is used.
    if let Err(error) = path.symlink_metadata()
        && error.kind() != std::io::ErrorKind::NotFound
    {
        return Err(error.into());
    }
    Ok(tempfile::NamedTempFile::new_in(folder)?)
}

fn write(path: &Path, text: &str) -> Result<()> {
    let mut file = draft_for(path)?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(path).map_err(std::io::Error::from)?;
    Ok(())
}

impl FromStr for Transcript {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let damaged = |number: usize, why: &dyn fmt::Display| {
            Error::new(Code::Storage, format!("line {number}: {why}"))
        };
        let lines = text.trim_start_matches('\u{feff}').lines().zip(1..);
        let lines = lines
            .flat_map(|(line, number)| line.split('\r').map(move |line| (line.trim(), number)));
        let mut lines = lines.filter(|(line, _)| !line.is_empty());
        let (first, mut last) =
            lines.next().ok_or_else(|| damaged(1, &"the transcript is empty"))?;
        let header = header(first).map_err(|why| damaged(last, &why))?;
        let (mut events, mut view) = (Vec::new(), View::default());
        while let Some((line, number)) = lines.next() {
            last = number;
            if line.split_whitespace().flat_map(str::chars).eq(LAST_LINE.chars()) {
                return match lines.next() {
                    None => Ok(Self { header, events }),
                    Some((_, number)) => Err(damaged(number, &"there is text after the end line")),
                };
            }
            let mut event =
                serde_json::from_str(line).map_err(|why| damaged(number, &plain(&why)))?;
            super::event::normalize(&mut event).map_err(|why| damaged(number, &why.message()))?;
            view.apply(&event, 0).map_err(|why| damaged(number, &why.message()))?;
            events.push(event);
        }
        Err(damaged(last, &format_args!("the file is cut short: {LAST_LINE} should follow")))
    }
}

fn header(line: &str) -> Result<Header, String> {
    let not_ours =
        |why| format!("this is not the header of an AutoClaw transcript: {}", plain(&why));
    let json: Value = serde_json::from_str(line).map_err(not_ours)?;
    match json["autoclaw"].as_u64() {
        Some(format) if format > FORMAT.into() => Err(format!(
            "the transcript has format {format}, and this version of AutoClaw reads up to format \
             {FORMAT}"
        )),
        _ => serde_json::from_value(json).map_err(not_ours),
    }
}

/// serde_json counts lines within the one line that it was given.
fn plain(error: &serde_json::Error) -> String {
    error.to_string().replace(" at line 1 column ", " at column ")
}

impl fmt::Display for Transcript {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", serde_json::to_string(&self.header).map_err(|_| fmt::Error)?)?;
        for event in &self.events {
            writeln!(f, "{}", serde_json::to_string(event).map_err(|_| fmt::Error)?)?;
        }
        writeln!(f, "{LAST_LINE}")
    }
}
