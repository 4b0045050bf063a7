//! The turns that run in this process, so that any handle on a session, and any delegate, can reach its turn.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::runtime;

use super::{inbox::Inbox, mail::Mailroom};
use crate::{
    engine::Turn,
    session::{Store, store_address},
    skill::Context,
    state::SessionKey,
};

/// By the address of each store. A turn keeps its store alive, so no other can have that address.
static DIRECTORY: Mutex<BTreeMap<usize, Turns>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
struct Turns {
    running: BTreeMap<SessionKey, (Turn, Arc<Inbox>)>,
    /// One for each runtime, because a runtime that nobody drives would hold up the others' mail.
    mailrooms: HashMap<runtime::Id, Weak<Mailroom>>,
}

/// The turn that has made the call behind `cx`, if an agent runs that turn.
pub(crate) fn turn_of<D>(cx: &Context<D>) -> Option<Turn> {
    find(cx.call.store.as_ref()?, &cx.call.session).map(|(turn, _)| turn)
}

/// The turn that `session` of `store` is running here, and its inbox.
pub(super) fn find(store: &Arc<dyn Store>, session: &SessionKey) -> Option<(Turn, Arc<Inbox>)> {
    DIRECTORY.lock().get(&store_address(store))?.running.get(session).cloned()
}

/// Keeps a turn in the directory until it is dropped.
pub(super) struct Listing {
    store: Arc<dyn Store>,
    session: SessionKey,
}

impl Listing {
    pub(super) fn new(turn: &Turn, inbox: Arc<Inbox>) -> Self {
        let store = turn.store().clone();
        let session = turn.session().clone();
        let mut directory = DIRECTORY.lock();
        let turns = directory.entry(store_address(&store)).or_default();
        turns.running.insert(session.clone(), (turn.clone(), inbox));
        Self { store, session }
    }

    /// The mailroom that the store's turns on `runtime` share.
    pub(super) fn mailroom(&self, runtime: runtime::Id) -> Arc<Mailroom> {
        let mut directory = DIRECTORY.lock();
        let mailrooms = &mut directory.entry(store_address(&self.store)).or_default().mailrooms;
        if let Some(shared) = mailrooms.get(&runtime).and_then(Weak::upgrade) {
            return shared;
        }
        let mailroom = Arc::new(Mailroom::new());
        mailrooms.retain(|_, other| other.strong_count() > 0);
        mailrooms.insert(runtime, Arc::downgrade(&mailroom));
        mailroom
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        let mut directory = DIRECTORY.lock();
        let Some(turns) = directory.get_mut(&store_address(&self.store)) else { return };
        turns.running.remove(&self.session);
        if turns.running.is_empty() {
            directory.remove(&store_address(&self.store));
        }
    }
}
