//! One server: its connection, which is made again when it breaks, and its latest list of tools.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use rmcp::model::Tool;
use tokio::time::{Instant, timeout};

use super::{failure, transport::Live};
use crate::{
    backoff::Backoff,
    error::{Code, Error, Result},
    mcp::Connection,
};

const MAX_PAGES: usize = 1000;
const BACKOFF: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(60));

#[derive(Default)]
pub(super) struct Catalogue {
    pub(super) tools: Vec<Tool>,
    pub(super) has_resources: bool,
    /// The server has listed its tools, and does not say that it tells of changes.
    is_final: bool,
}

pub(super) struct Link {
    pub(super) name: String,
    pub(super) connection: Connection,
    /// Held while connecting or listing.
    busy: tokio::sync::Mutex<()>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    live: Option<Arc<Live>>,
    /// It outlasts a broken connection, so that the prefix of requests does too.
    catalogue: Arc<Catalogue>,
    setback: Option<Setback>,
}

struct Setback {
    error: Error,
    /// How many attempts in a row have failed.
    failures: u32,
    retry_at: Instant,
}

/// A change to a server's tools that has been taken on and not yet listed.
struct Unlisted<'a>(&'a Live);

impl Drop for Unlisted<'_> {
    fn drop(&mut self) {
        self.0.callbacks().note_change();
    }
}

impl Link {
    pub(super) fn new(name: String, connection: Connection) -> Self {
        Self { name, connection, busy: Default::default(), state: Mutex::default() }
    }

    pub(super) fn problem(&self) -> Option<Error> {
        self.state.lock().setback.as_ref().map(|setback| setback.error.clone())
    }

    pub(super) fn may_change(&self) -> bool {
        !self.state.lock().catalogue.is_final
    }

    /// The connection or the last failure, unless it is time to connect again.
    fn known(&self) -> Option<Result<Arc<Live>>> {
        let mut state = self.state.lock();
        state.live.take_if(|live| live.is_broken());
        let setback = state.setback.as_ref().filter(|setback| Instant::now() < setback.retry_at);
        let failure = setback
            .map(|last| Err(last.error.clone().with_retry_after(last.retry_at - Instant::now())));
        state.live.clone().map(Ok).or(failure)
    }

    pub(super) async fn live(&self) -> Result<Arc<Live>> {
        let _alone = self.busy.lock().await;
        if let Some(known) = self.known() {
            return known;
        }
        let connect = async {
            let live = Arc::new(Live::open(&self.connection).await?);
            self.list(&live).await.map(|()| live)
        };
        let result = self.in_time(connect).await.map_err(|error| self.blame(error));
        let mut state = self.state.lock();
        let failures = state.setback.take().map_or(1, |last| last.failures.saturating_add(1));
        match result.clone() {
            Ok(live) => state.live = Some(live),
            Err(error) => {
                let retry_at = Instant::now() + BACKOFF.wait(failures);
                state.setback = Some(Setback { error, failures, retry_at });
            }
        }
        result
    }

    /// The tools, listed afresh if the server has said that they changed. A server that is down is
    /// connected in the background, so that it holds up no step.
    pub(super) async fn catalogue(self: &Arc<Self>) -> Arc<Catalogue> {
        match self.known() {
            Some(Ok(live)) if live.callbacks().take_change() => {
                // If this future is dropped, the next caller has to list them.
                let unlisted = Unlisted(&live);
                let _alone = self.busy.lock().await;
                if let Err(error) = self.in_time(self.list(&live)).await {
                    tracing::warn!(error = %self.blame(error), "the tools were not listed again");
                    live.set_broken();
                }
                std::mem::forget(unlisted);
            }
            None if self.busy.try_lock().is_ok() => {
                let link = self.clone();
                tokio::spawn(async move { link.live().await.map(drop) });
            }
            _ => {}
        }
        self.state.lock().catalogue.clone()
    }

    async fn list(&self, live: &Live) -> Result<()> {
        let offers =
            live.peer().peer_info().map(|server| server.capabilities.clone()).unwrap_or_default();
        let tools = match live.peer().list_all_tools_with_max_pages(MAX_PAGES).await {
            // Some servers have tools without saying so.
            Err(_) if offers.tools.is_none() => Vec::new(),
            listed => listed.map_err(failure::of_request)?.items,
        };
        let is_final = offers.tools.is_none_or(|tools| tools.list_changed != Some(true));
        self.state.lock().catalogue =
            Arc::new(Catalogue { tools, has_resources: offers.resources.is_some(), is_final });
        Ok(())
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let limit = self.connection.startup_timeout;
        let late =
            |_| Error::new(Code::NetworkTimeout, format!("it was not ready within {limit:?}"));
        timeout(limit, work).await.map_err(late)?
    }

    pub(super) fn blame(&self, error: Error) -> Error {
        self.connection.scrubbed(error).context(format_args!("MCP server `{}`", self.name))
    }

    pub(super) async fn close(&self) {
        let live = self.state.lock().live.take();
        if let Some(live) = live {
            live.close().await;
        }
    }
}
