//! The attachments of a history, and the order in which they are suspected.

use std::collections::BTreeMap;

use crate::{
    message::Handle,
    policy::attachments::Attachment,
    session::{Edit, View},
};

/// How many attachments are tried alone, of the new ones and again of the old, and how many in pairs.
const MAX_SINGLES: usize = 16;
const MAX_PAIRED: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Suspect {
    /// The message or result that holds it, and its place there.
    handle: Handle,
    position: usize,
    is_image: bool,
    /// Whether a request that held it has been answered.
    is_seen: bool,
    /// Whether the user sent it in this turn.
    pub(super) is_in_request: bool,
    is_of_this_turn: bool,
}

/// Every attachment of a history, the newest first.
pub(super) struct Suspects(Vec<Suspect>);

impl Suspects {
    pub(super) fn of(view: &View) -> Self {
        let suspect = |attachment: Attachment<'_>| Suspect {
            handle: attachment.handle,
            position: attachment.position,
            is_image: attachment.block.as_image().is_some(),
            is_seen: attachment.is_seen,
            is_in_request: attachment.is_in_request,
            is_of_this_turn: attachment.is_of_this_turn,
        };
        Self(Attachment::all(view).into_iter().rev().map(suspect).collect())
    }

    fn all(&self) -> Vec<Suspect> {
        self.0.clone()
    }

    pub(super) fn images(&self) -> Vec<Suspect> {
        self.those(|suspect| suspect.is_image)
    }

    /// Those that an earlier turn failed to send.
    pub(super) fn left_over(&self) -> Vec<Suspect> {
        self.those(|suspect| !suspect.is_seen && !suspect.is_of_this_turn)
    }

    /// Those that the model has seen, or else those that the user did not just send, or else all.
    pub(super) fn least_needed(&self) -> Vec<Suspect> {
        let seen = self.those(|suspect| suspect.is_seen && !suspect.is_in_request);
        let results = self.those(|suspect| !suspect.is_in_request);
        [seen, results].into_iter().find(|some| !some.is_empty()).unwrap_or_else(|| self.all())
    }

    /// The sets to try leaving out, the smallest and likeliest first. An image that a provider has
    /// accepted once is seldom the one.
    pub(super) fn sets_to_try(&self) -> Vec<Vec<Suspect>> {
        let new = self.those(|suspect| !suspect.is_seen && !suspect.is_in_request);
        let old = self.those(|suspect| suspect.is_seen && !suspect.is_in_request);
        let alone =
            |some: &[Suspect]| Vec::from_iter(some.iter().take(MAX_SINGLES).map(|one| vec![*one]));
        let mut sets = alone(&new);
        let paired = &new[..new.len().min(MAX_PAIRED)];
        for (index, first) in paired.iter().enumerate() {
            sets.extend(paired[index + 1..].iter().map(|second| vec![*first, *second]));
        }
        sets.push(new.clone());
        if self.those(|suspect| suspect.is_in_request && !suspect.is_seen).is_empty() {
            sets.extend(alone(&old));
        }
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
    pub(super) fn leave_out(&self, some: &[Suspect]) -> Vec<Edit> {
        let mut by_handle = BTreeMap::<_, Vec<_>>::new();
        for suspect in some.iter().rev() {
            by_handle.entry(suspect.handle).or_default().push(suspect.position);
        }
        let edit = |(handle, positions): (Handle, Vec<usize>)| {
            let numbers: Vec<_> = positions.iter().map(|at| (at + 1).to_string()).collect();
            let held = self.those(|suspect| suspect.handle == handle);
            let noun = if held.iter().all(|one| one.is_image) { "images" } else { "attachments" };
            let note = match held.len() {
                count if count == positions.len() => format!("The {noun} are"),
                count => format!("Of {count} {noun}, number {} is", numbers.join(" and ")),
            };
            let note = format!("\n[{note} left out, because the provider rejected the request.]");
            Edit::LeaveOut { handle, positions, note }
        };
        by_handle.into_iter().map(edit).collect()
    }

    fn those(&self, wanted: impl Fn(&Suspect) -> bool) -> Vec<Suspect> {
        self.0.iter().copied().filter(wanted).collect()
    }
}
