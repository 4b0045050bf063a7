//! The session state that a host's calls share.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    backoff::Backoff,
    error::{Code, Result},
    session::{Event, Journal, Log, Scrubbed},
    state::{Permissions, Secrets, State, Values},
};

/// How long a call waits for a session that another process holds.
const PATIENCE: Duration = Duration::from_secs(3);

/// A session's state. It is kept in `log` if there is one, and otherwise in `values`.
#[derive(Default)]
pub(super) struct Memory {
    log: Option<Arc<Log>>,
    values: Mutex<Arc<Values>>,
    writer: tokio::sync::Mutex<()>,
}

/// The sole right to change a [`Memory`].
pub(super) struct Held<'a> {
    memory: &'a Memory,
    secrets: &'a Secrets,
    journal: Option<Journal>,
    _writer: tokio::sync::MutexGuard<'a, ()>,
}

impl Memory {
    pub(super) fn stored(log: Log) -> Self {
        Self { log: Some(log.into()), ..Self::default() }
    }

    /// The limit that a stored session puts on its calls.
    pub(super) async fn permissions(&self) -> Result<Permissions> {
        Ok(match &self.log {
            Some(log) => log.latest().await?.permissions(),
            None => Permissions::Full,
        })
    }

    /// The state as it stands, without waiting for a writer.
    pub(super) async fn read(&self, secrets: &Secrets) -> Result<State> {
        Ok(match &self.log {
            Some(log) => log.latest().await?.whole_state(secrets),
            None => State::over(self.values.lock().clone()),
        })
    }

    pub(super) async fn hold<'a>(&'a self, secrets: &'a Secrets) -> Result<Held<'a>> {
        let _writer = self.writer.lock().await;
        let started = Instant::now();
        let mut attempts = 0;
        let journal = loop {
            let Some(log) = self.log.clone() else { break None };
            match Journal::open(log, Arc::new(SystemTime::now), None, Box::new(|_| ())).await {
                Err(error) if error.code() == Code::SessionBusy && started.elapsed() < PATIENCE => {
                    Backoff::CONTENTION.sleep(&mut attempts).await;
                }
                opened => break Some(opened?),
            }
        };
        Ok(Held { memory: self, secrets, journal, _writer })
    }
}

impl Held<'_> {
    pub(super) fn state(&self) -> State {
        match &self.journal {
            Some(journal) => journal.log.view().whole_state(self.secrets),
            None => State::over(self.memory.values.lock().clone()),
        }
    }

    /// Keeps what a call has written to `state`, and lets go.
    pub(super) async fn commit(self, state: State) -> Result<()> {
        let writes = state.writes_over(self.state().committed())?;
        // While it is held, the whole state has to be copied to change one key.
        drop(state);
        let Some(journal) = &self.journal else {
            Arc::make_mut(&mut self.memory.values.lock()).extend(writes);
            return Ok(());
        };
        if !writes.is_empty() {
            let event = Scrubbed::new(Event::state(writes), self.secrets)?;
            journal.append([event], None).await?;
        }
        journal.close().await;
        Ok(())
    }
}
