//! The last appends of turns that were dropped.
//!
//! A destructor cannot wait for the store, so it leaves them to a task, which keeps the lease for
//! that moment. Whoever wants the session in this process waits for the task.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures_util::{
    FutureExt,
    future::{BoxFuture, WeakShared, select},
};
use parking_lot::Mutex;

use super::{Log, Store, store_address};
use crate::state::SessionKey;

/// After this long the store is taken to be stuck, and the lease is let go.
const PATIENCE: Duration = Duration::from_secs(5);

/// The address of a store, and one of its sessions.
type Place = (usize, SessionKey);

static UNDER_WAY: Mutex<BTreeMap<Place, WeakShared<BoxFuture<'static, ()>>>> =
    Mutex::new(BTreeMap::new());

/// Takes an epilogue off the list, however it ends.
struct Listed(Place);

impl Drop for Listed {
    fn drop(&mut self) {
        UNDER_WAY.lock().remove(&self.0);
    }
}

/// Runs `work` on `log` in a task. Without a runtime it is dropped, as in a crash.
pub(crate) fn spawn(log: &Log, work: BoxFuture<'static, ()>) {
    let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
    let place = (store_address(&log.store), log.key.clone());
    let listed = Listed(place.clone());
    let work = async move {
        let _listed = listed;
        select(work, futures_timer::Delay::new(PATIENCE)).await;
    };
    // Whoever waits drives it too, since the task's runtime may be standing still.
    let work = work.boxed().shared();
    UNDER_WAY.lock().extend(work.downgrade().map(|work| (place, work)));
    runtime.spawn(work);
}

/// Waits for the epilogue of `session`, if it has one.
pub(crate) async fn wait(store: &Arc<dyn Store>, session: &SessionKey) {
    let place = (store_address(store), session.clone());
    let work = UNDER_WAY.lock().get(&place).and_then(WeakShared::upgrade);
    if let Some(work) = work {
        work.await;
    }
}

/// Waits for those of all the sessions of `store`.
pub(crate) async fn wait_for_all(store: &Arc<dyn Store>) {
    let places: Vec<_> = UNDER_WAY.lock().keys().cloned().collect();
    for (_, session) in places {
        wait(store, &session).await;
    }
}
