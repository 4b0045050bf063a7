//! Carries steering and cancellation to a turn on another worker.
//!
//! A letter is a value in the store, under a tenant that no application can have. The worker that
//! runs the turn takes it out, or else the sender takes it back. Only one of them can, so the sender
//! always knows whether it arrived.

use std::{
    sync::{Arc, Weak},
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use futures_timer::Delay;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::inbox::Inbox;
use crate::{
    error::{Error, Result},
    message::{Blob, Input},
    session::{Log, Record, Store, View},
    state::{SessionId, SessionKey, Tenant},
};

/// How often a worker looks for mail. One query serves all of its turns.
const ROUND: Duration = Duration::from_millis(200);
/// How long a sender waits, before it takes the turn's worker for dead.
const PATIENCE: Duration = Duration::from_secs(5);
/// A letter of this age has lost its sender too, and any worker deletes it.
const STALE: Duration = Duration::from_secs(3600);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Letter {
    Steer(Input),
    Cancel,
}

impl Letter {
    /// Returns whether a turn is running behind `inbox`.
    pub(super) fn put_in(&self, inbox: &Inbox) -> bool {
        match self {
            Self::Steer(message) => inbox.steer(message),
            Self::Cancel => inbox.cancel(),
        }
    }
}

/// A tenant's name cannot have a control character.
fn post_office() -> Tenant {
    "\u{1}mail".into()
}

/// How the keys of the letters start that are for one writer of a session, and for no later one.
fn address(session: &SessionKey, writer: u32) -> String {
    format!("{} ", Blob::new(format!("{}\n{}\n{writer}", session.tenant, session.id)).id())
}

fn seconds_since_1970() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}

/// Returns whether a running turn has taken `letter`. If none has, none ever will.
pub(super) async fn send(log: &Log, view: &View, letter: &Letter) -> Result<bool> {
    if view.turn().is_none_or(|turn| turn.is_paused()) {
        return Ok(false);
    }
    let Log { store, key: session, .. } = log;
    let office = post_office();
    let address = address(session, view.last_writer());
    let key = format!("{address}{} {}", seconds_since_1970(), SessionId::random());
    let text = serde_json::to_string(letter)?;
    store.swap(&office, &key, None, Some(&text)).await?;

    let posted = Instant::now();
    let mut read = view.len();
    while posted.elapsed() < PATIENCE && store.keys(&office).await?.contains(&key) {
        let news = store.read(session, read..read + 512).await?;
        if Record::leave_running(&news) == Some(false) {
            break;
        }
        read += news.len() as u64;
        Delay::new(ROUND / 4).await;
    }
    let is_taken_back = store.swap(&office, &key, Some(&text), None).await?;
    Ok(!is_taken_back)
}

/// Looks for letters on behalf of all the turns of one store on one runtime.
pub(super) struct Mailroom {
    /// The task that holds this does the looking, and another takes over when its turn ends. It keeps
    /// real time, so a test that has paused tokio's clock is not driven on by it.
    next_look: tokio::sync::Mutex<Delay>,
    /// The keys of the letters, after each look that found any.
    found: watch::Sender<Vec<String>>,
}

impl Mailroom {
    pub(super) fn new() -> Self {
        Self { next_look: Delay::new(ROUND).into(), found: watch::Sender::default() }
    }

    /// Puts the letters for one writer of a session into `inbox`, until its turn has `ended`.
    ///
    /// It is a task of its own, so a stream that nobody polls holds up no mail.
    pub(super) async fn deliver(
        self: Arc<Self>,
        log: Weak<Log>,
        writer: u32,
        inbox: Arc<Inbox>,
        ended: CancellationToken,
    ) {
        let mut found = self.found.subscribe();
        loop {
            tokio::select! {
                biased;
                () = ended.cancelled() => return,
                _ = found.changed() => {}
                () = self.keep_looking(&log) => return,
            }
            let Some(log) = log.upgrade() else { return };
            let keys = found.borrow_and_update().clone();
            if let Err(error) = deliver_own(&keys, &log, writer, &inbox).await {
                warn_of(&error);
            }
        }
    }

    /// Waits until no other task is looking, and then looks for as long as `log` lives.
    async fn keep_looking(&self, log: &Weak<Log>) {
        let mut next_look = self.next_look.lock().await;
        loop {
            (&mut *next_look).await;
            let Some(log) = log.upgrade() else { return };
            match look(&*log.store).await {
                Ok(keys) if keys.is_empty() => {}
                Ok(keys) => drop(self.found.send_replace(keys)),
                Err(error) => warn_of(&error),
            }
            next_look.reset(ROUND);
        }
    }
}

fn warn_of(error: &Error) {
    tracing::warn!(code = %error.code(), "the mail from other workers was not read");
}

/// Returns the keys of the waiting letters, and deletes the stale ones.
async fn look(store: &dyn Store) -> Result<Vec<String>> {
    let keys = store.keys(&post_office()).await?;
    for key in &keys {
        let posted = key.split(' ').nth(1).and_then(|seconds| seconds.parse::<u64>().ok());
        if posted.is_some_and(|at| seconds_since_1970().saturating_sub(at) > STALE.as_secs()) {
            take(store, key).await?;
        }
    }
    Ok(keys)
}

/// Puts those of the letters at `keys` into `inbox` that are for `writer`.
async fn deliver_own(keys: &[String], log: &Log, writer: u32, inbox: &Inbox) -> Result<()> {
    let address = address(&log.key, writer);
    for key in keys.iter().filter(|key| key.starts_with(&address)) {
        let _keeps_it_open = inbox.delivery.lock().await;
        if inbox.is_open()
            && let Some(text) = take(&*log.store, key).await?
        {
            serde_json::from_str::<Letter>(&text)?.put_in(inbox);
        }
    }
    Ok(())
}

/// Takes a letter out of the store, unless somebody else does so first.
async fn take(store: &dyn Store, key: &str) -> Result<Option<String>> {
    let office = post_office();
    let Some(text) = store.value(&office, key).await? else { return Ok(None) };
    let is_ours = store.swap(&office, key, Some(&text), None).await?;
    Ok(is_ours.then_some(text))
}
