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
use tokio_util::sync::CancellationToken;

use super::inbox::Inbox;
use crate::{
    error::Result,
    message::{Blob, Input},
    session::{Log, Record, Store},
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
pub(super) async fn send(log: &Log, letter: &Letter) -> Result<bool> {
    let view = log.latest().await?;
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

/// What the turns of one store in this process know of the waiting letters.
#[derive(Default)]
pub(super) struct Mailroom {
    last_look: tokio::sync::Mutex<Option<(Instant, Arc<[String]>)>>,
}

impl Mailroom {
    /// Puts the letters for one writer of a session into `inbox`, until its turn has `ended`.
    ///
    /// It is a task of its own, so a stream that nobody polls holds up no mail. It keeps real time,
    /// so a test that has paused tokio's clock is not driven on by it.
    pub(super) async fn deliver(
        self: Arc<Self>,
        log: Weak<Log>,
        writer: u32,
        inbox: Arc<Inbox>,
        ended: CancellationToken,
    ) {
        while ended.run_until_cancelled(Delay::new(ROUND)).await.is_some()
            && let Some(log) = log.upgrade()
        {
            if let Err(error) = self.deliver_waiting(&log, writer, &inbox).await {
                tracing::warn!(code = %error.code(), "the mail from other workers was not read");
            }
        }
    }

    async fn deliver_waiting(&self, log: &Log, writer: u32, inbox: &Inbox) -> Result<()> {
        let keys = self.keys(&*log.store).await?;
        if keys.is_empty() {
            return Ok(());
        }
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

    async fn keys(&self, store: &dyn Store) -> Result<Arc<[String]>> {
        let mut last_look = self.last_look.lock().await;
        if let Some((_, keys)) = last_look.as_ref().filter(|(at, _)| at.elapsed() < ROUND) {
            return Ok(keys.clone());
        }
        let asked = Instant::now();
        let keys: Arc<[String]> = store.keys(&post_office()).await?.into();
        for key in keys.iter() {
            let posted = key.split(' ').nth(1).and_then(|seconds| seconds.parse::<u64>().ok());
            if posted.is_some_and(|at| seconds_since_1970().saturating_sub(at) > STALE.as_secs()) {
                take(store, key).await?;
            }
        }
        *last_look = Some((asked, keys.clone()));
        Ok(keys)
    }
}

/// Takes a letter out of the store, unless somebody else does so first.
async fn take(store: &dyn Store, key: &str) -> Result<Option<String>> {
    let office = post_office();
    let Some(text) = store.value(&office, key).await? else { return Ok(None) };
    let is_ours = store.swap(&office, key, Some(&text), None).await?;
    Ok(is_ours.then_some(text))
}
