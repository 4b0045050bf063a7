//! Opens a connection over standard streams or HTTP.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use reqwest::{
    Url,
    header::{HeaderName, HeaderValue},
};
use rmcp::{
    Peer, RoleClient,
    model::{ProtocolVersion, SubscriptionFilter},
    service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService},
    transport::{
        StreamableHttpClientTransport, async_rw::AsyncRwTransport,
        common::client_side_sse::FixedInterval,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    process::Child,
    task::JoinSet,
    time::timeout,
};

use super::{callbacks::Callbacks, failure};
use crate::{
    error::{Error, Result},
    local::{Group, Process},
    mcp::{Connection, MAX_MESSAGE_BYTES, config::Target},
    message::text,
    net,
};

type Service = RunningService<RoleClient, Callbacks>;
/// The outer error is ours, and the inner one is the handshake's.
type Handshake = Result<Result<Live, (ClientInitializeError, String)>>;

/// A connection that has made its handshake. Dropping it ends the server's program.
pub(super) struct Live {
    service: Service,
    program: tokio::sync::Mutex<Option<(Child, Group)>>,
    tasks: JoinSet<String>,
    broken: AtomicBool,
}

impl Live {
    pub(super) async fn open(connection: &Connection) -> Result<Self> {
        // Every server up to protocol 2025-11-25 takes `initialize`, and some die of anything else.
        let mut opened = handshake(connection, ClientLifecycleMode::Initialize).await?;
        if let Err((refusal, _)) = &opened
            && failure::may_be_too_old(refusal)
        {
            let newer =
                ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
            if let Ok(mut live) = handshake(connection, newer).await? {
                live.subscribe();
                opened = Ok(live);
            }
        }
        opened.map_err(|(error, last_words)| failure::of_handshake(error, &last_words))
    }

    fn new(service: Service, program: Option<(Child, Group)>, tasks: JoinSet<String>) -> Self {
        Self { service, program: program.into(), tasks, broken: false.into() }
    }

    /// Without `initialize`, a client has to ask to hear of changes.
    fn subscribe(&mut self) {
        let peer = self.peer().clone();
        let callbacks = self.callbacks().clone();
        self.tasks.spawn(async move {
            if let Ok(mut news) =
                peer.listen(SubscriptionFilter::builder().tools_list_changed().build()).await
            {
                while let Ok(Some(_)) = news.next().await {
                    callbacks.note_change();
                }
            }
            String::new()
        });
    }

    pub(super) fn peer(&self) -> &Peer<RoleClient> {
        self.service.peer()
    }

    pub(super) fn callbacks(&self) -> &Callbacks {
        self.service.service()
    }

    pub(super) fn is_broken(&self) -> bool {
        self.broken.load(Relaxed) || self.peer().is_transport_closed()
    }

    pub(super) fn set_broken(&self) {
        self.broken.store(true, Relaxed);
    }

    pub(super) async fn close(&self) {
        self.service.cancellation_token().cancel();
        if let Some((mut child, _group)) = self.program.lock().await.take() {
            let _ = timeout(Duration::from_secs(2), child.wait()).await;
        }
    }
}

async fn handshake(connection: &Connection, mode: ClientLifecycleMode) -> Handshake {
    match &connection.target {
        Target::Url(url) => over_http(url, connection, mode).await,
        Target::Program { command, arguments, folder } => {
            let process = Process::new(command, folder).args(arguments);
            over_stdio(
                connection.settings.iter().fold(process, |p, (name, value)| p.env(name, value)),
                mode,
            )
            .await
        }
    }
}

async fn over_stdio(process: Process, mode: ClientLifecycleMode) -> Handshake {
    let process = crate::background::unblock(move || Ok(process.guarding_its_code())).await?;
    let (mut child, group) = process.spawn().await?;
    let pipes = child.stdout.take().zip(child.stdin.take()).zip(child.stderr.take());
    let ((output, input), errors) =
        pipes.ok_or_else(|| Error::failed("the program has no pipes"))?;
    let mut tasks = JoinSet::new();
    tasks.spawn(last_words(errors));
    let transport =
        AsyncRwTransport::new_client(output, input).with_max_line_length(MAX_MESSAGE_BYTES);
    Ok(match Callbacks::default().serve_with_lifecycle(transport, mode).await {
        Ok(service) => Ok(Live::new(service, Some((child, group)), tasks)),
        Err(error) => {
            drop(group);
            let said = timeout(Duration::from_millis(500), tasks.join_next()).await;
            Err((error, said.ok().flatten().and_then(Result::ok).unwrap_or_default()))
        }
    })
}

/// Drains a stream, so that a noisy program never waits on it, and returns its end.
async fn last_words(mut stream: impl AsyncRead + Unpin) -> String {
    const KEPT_BYTES: usize = 2000;
    let mut kept = Vec::new();
    let mut chunk = vec![0; 8192];
    while let Ok(size @ 1..) = stream.read(&mut chunk).await {
        kept.extend_from_slice(&chunk[..size]);
        kept.drain(..kept.len().saturating_sub(2 * KEPT_BYTES));
    }
    text::ending(String::from_utf8_lossy(&kept).trim(), KEPT_BYTES).into()
}

async fn over_http(url: &str, connection: &Connection, mode: ClientLifecycleMode) -> Handshake {
    let url = Url::parse(url.trim()).ok().filter(|url| url.scheme().starts_with("http"));
    let url =
        url.ok_or_else(|| Error::config("its URL is not a whole http:// or https:// address"))?;
    let mut headers = HashMap::new();
    for (name, value) in &connection.settings {
        let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value.trim()).ok());
        let (name, mut value) =
            header.ok_or_else(|| Error::config(format!("the header {name:?} is not valid")))?;
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    let mut config =
        StreamableHttpClientTransportConfig::with_uri(url.as_str()).custom_headers(headers);
    config.max_sse_event_size = MAX_MESSAGE_BYTES;
    config.max_json_response_size = MAX_MESSAGE_BYTES;
    // A stream that cannot be resumed has to fail its call, rather than use up the call's deadline.
    let mut retries = FixedInterval::default();
    retries.max_times = Some(3);
    retries.duration = Duration::from_millis(500);
    config.retry_config = Arc::new(retries);
    let transport = StreamableHttpClientTransport::with_client(
        net::client(&url, |client| client).await?,
        config,
    );
    let service = Callbacks::default().serve_with_lifecycle(transport, mode).await;
    Ok(service
        .map(|service| Live::new(service, None, JoinSet::new()))
        .map_err(|error| (error, String::new())))
}
