//! The images of a history, and the order in which they are suspected.

use std::collections::BTreeMap;

use crate::{
    message::{Handle, Image, Message},
    session::{Edit, View},
};

/// How many images are tried alone, of the new ones and again of the old, and how many in pairs.
const MAX_SINGLES: usize = 16;
const MAX_PAIRED: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Picture {
    /// The message or result that holds it, and its place there.
    handle: Handle,
    position: usize,
    /// Whether a request that held it has been answered.
    is_seen: bool,
    /// Whether the user sent it in this turn.
    pub(super) is_in_request: bool,
    is_of_this_turn: bool,
}

/// Every image of a history, the newest first.
pub(super) struct Pictures(Vec<Picture>);

impl Pictures {
    pub(super) fn of(view: &View) -> Self {
        let current = view.turn().and_then(|turn| turn.requests.first()).map(|(handle, _)| *handle);
        let mut pictures = Vec::new();
        for (index, entry) in view.history().iter().enumerate() {
            let is_seen = index < view.seen();
            let mut add = |handle, images: &[Image], is_in_request| {
                let is_of_this_turn = current.is_none_or(|first| handle >= first);
                let picture = |position| Picture {
                    handle,
                    position,
                    is_seen,
                    is_in_request,
                    is_of_this_turn,
                };
                pictures.extend((0..images.len()).map(picture));
            };
            match entry.message() {
                Message::User(input) => {
                    let is_in_request = current.is_some_and(|first| entry.handle() >= first);
                    add(entry.handle(), &input.images, is_in_request);
                }
                Message::Results(results) => {
                    results.iter().for_each(|result| add(result.handle, &result.images, false));
                }
                Message::Assistant(_) => {}
            }
        }
        pictures.reverse();
        Self(pictures)
    }

    pub(super) fn all(&self) -> Vec<Picture> {
        self.0.clone()
    }

    pub(super) fn in_request(&self) -> Vec<Picture> {
        self.those(|picture| picture.is_in_request)
    }

    /// Those that an earlier turn failed to send.
    pub(super) fn left_over(&self) -> Vec<Picture> {
        self.those(|picture| !picture.is_seen && !picture.is_of_this_turn)
    }

    /// Those that the model has seen, or else those that the user did not just send, or else all.
    pub(super) fn least_needed(&self) -> Vec<Picture> {
        let seen = self.those(|picture| picture.is_seen && !picture.is_in_request);
        let results = self.those(|picture| !picture.is_in_request);
        [seen, results].into_iter().find(|some| !some.is_empty()).unwrap_or_else(|| self.all())
    }

    /// The sets to try leaving out, the smallest and likeliest first. An image that a provider has
    /// accepted once is seldom the one.
    pub(super) fn suspects(&self) -> Vec<Vec<Picture>> {
        let new = self.those(|picture| !picture.is_seen && !picture.is_in_request);
        let old = self.those(|picture| picture.is_seen && !picture.is_in_request);
        let alone =
            |some: &[Picture]| Vec::from_iter(some.iter().take(MAX_SINGLES).map(|one| vec![*one]));
        let mut sets = alone(&new);
        let paired = &new[..new.len().min(MAX_PAIRED)];
        for (index, first) in paired.iter().enumerate() {
            sets.extend(paired[index + 1..].iter().map(|second| vec![*first, *second]));
        }
        sets.push(new.clone());
        sets.extend(alone(&old));
        sets.push([new, old].concat());

        let mut distinct = Vec::new();
        for set in sets {
            if !set.is_empty() && !distinct.contains(&set) {
                distinct.push(set);
            }
        }
        distinct
    }

    /// The edits that take `some` out, and tell the model so.
    pub(super) fn leave_out(&self, some: &[Picture]) -> Vec<Edit> {
        let mut by_handle = BTreeMap::<_, Vec<_>>::new();
        for picture in some.iter().rev() {
            by_handle.entry(picture.handle).or_default().push(picture.position);
        }
        let edit = |(handle, positions): (Handle, Vec<usize>)| {
            let numbers: Vec<_> = positions.iter().map(|at| (at + 1).to_string()).collect();
            let note = match self.those(|picture| picture.handle == handle).len() {
                count if count == positions.len() => "The images are".into(),
                count => format!("Of {count} images, number {} is", numbers.join(" and ")),
            };
            let note = format!("\n[{note} left out, because the provider rejected the request.]");
            Edit::LeaveOutImages { handle, positions, note }
        };
        by_handle.into_iter().map(edit).collect()
    }

    fn those(&self, wanted: impl Fn(&Picture) -> bool) -> Vec<Picture> {
        self.0.iter().copied().filter(wanted).collect()
    }
}
