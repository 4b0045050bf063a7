//! Changes the text of a whole transcript: to take secrets out, and to make its paths portable.

use regex::{Captures, Regex};

use super::Transcript;
use crate::{
    error::{Error, Result},
    message::{Blob, json},
    session::Event,
    state::{Patch, Secrets},
};

const HERE: &str = "${CWD}";
/// Text that only looks like [`HERE`], and how it is kept apart.
const LOOKALIKE: [&str; 2] = ["${CWD", "${CWD_"];

impl Transcript {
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
        let names_it = |event: &Event| {
            let mut event = event.clone();
            event.detach();
            serde_json::to_string(&event).is_ok_and(|line| whole.is_match(&line))
        };
        if self.header.portable || !self.events.iter().any(names_it) {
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
            rewrite_event(event, &rewrite)?;
        }
        Ok(self)
    }
}

/// Tags, hashes and the places that patches name are ours, whatever a secret happens to spell. So
/// they are set aside meanwhile.
fn rewrite_event(event: &mut Event, rewrite: &impl Fn(&mut String)) -> Result<()> {
    let empty = || Blob::new(Vec::new());
    let blobs: Vec<_> = event.blobs_mut().map(|blob| std::mem::replace(blob, empty())).collect();
    let mut patches = event.state_mut().map(|(_, own)| std::mem::take(own)).unwrap_or_default();
    let mut value = serde_json::to_value(&*event)?;
    let tag = value["type"].take();

    json::rewrite_values(&mut value, rewrite);
    for value in patches.values_mut().flatten().flat_map(Patch::values_mut) {
        json::rewrite_values(value, rewrite);
    }

    value["type"] = tag;
    value.sort_all_objects();
    *event = serde_json::from_value(value)?;
    for (place, blob) in event.blobs_mut().zip(blobs) {
        *place = blob;
    }
    if let Some((_, place)) = event.state_mut() {
        *place = patches;
    }
    Ok(())
}
