//! The turns that run in this process, so that any handle on a session can reach its turn.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;

use super::{inbox::Inbox, mail::Mailroom};
use crate::{
    session::{Store, epilogue::address},
    state::SessionKey,
};

/// By the address of each store. A turn keeps its store alive, so no other can have that address.
static DIRECTORY: Mutex<BTreeMap<usize, Turns>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
struct Turns {
    inboxes: BTreeMap<SessionKey, Arc<Inbox>>,
    mailroom: Arc<Mailroom>,
}

/// The inbox of the turn that `session` of `store` is running here.
pub(super) fn find(store: &Arc<dyn Store>, session: &SessionKey) -> Option<Arc<Inbox>> {
    DIRECTORY.lock().get(&address(store))?.inboxes.get(session).cloned()
}

/// Keeps a turn in the directory until it is dropped.
pub(super) struct Listing {
    store: Arc<dyn Store>,
    session: SessionKey,
    pub(super) mailroom: Arc<Mailroom>,
}

impl Listing {
    pub(super) fn new(store: Arc<dyn Store>, session: SessionKey, inbox: Arc<Inbox>) -> Self {
        let mut directory = DIRECTORY.lock();
        let turns = directory.entry(address(&store)).or_default();
        turns.inboxes.insert(session.clone(), inbox);
        Self { store, session, mailroom: turns.mailroom.clone() }
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        let mut directory = DIRECTORY.lock();
        let Some(turns) = directory.get_mut(&address(&self.store)) else { return };
        turns.inboxes.remove(&self.session);
        if turns.inboxes.is_empty() {
            directory.remove(&address(&self.store));
        }
    }
}
