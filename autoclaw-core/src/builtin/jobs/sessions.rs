//! The sessions that are running a turn, since a job has to wake its own when it ends.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;

use crate::{agent::Session, state::SessionKey};

#[derive(Clone, Default)]
pub(super) struct RunningSessions(Arc<Mutex<HashMap<SessionKey, Session>>>);

/// Keeps a session among them until it is dropped.
pub(super) struct Registration {
    sessions: RunningSessions,
    key: SessionKey,
}

impl RunningSessions {
    pub(super) fn register(&self, session: &Session) -> Registration {
        let key = SessionKey::new(session.agent().tenant(), session.id());
        self.0.lock().insert(key.clone(), session.clone());
        Registration { sessions: self.clone(), key }
    }

    pub(super) fn get(&self, key: &SessionKey) -> Option<Session> {
        self.0.lock().get(key).cloned()
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.sessions.0.lock().remove(&self.key);
    }
}
