//! Streamable HTTP.

use std::{convert::Infallible, net::SocketAddr, sync::Arc, time::Duration};

use http_body_util::combinators::BoxBody;
use hyper::{
    Request, Response, StatusCode, body::Incoming, header, server::conn::http1, service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use rmcp::transport::streamable_http_server::{
    StreamableHttpServerConfig, StreamableHttpService, session::local::LocalSessionManager,
};
use tokio::{
    net::{TcpListener, ToSocketAddrs},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;

use super::{Handler, Server, peer};
use crate::{
    background::unblock,
    error::{Error, Result},
    mcp::MAX_MESSAGE_BYTES,
    state::ExposeSecret,
};

/// A [`Server`] that is listening. It stops when it is dropped.
#[derive(Debug)]
#[must_use = "the server stops when this is dropped"]
pub struct HttpServer {
    address: SocketAddr,
    task: JoinSet<()>,
}

impl HttpServer {
    /// Such as `http://127.0.0.1:8931/mcp`.
    pub fn url(&self) -> String {
        format!("http://{}/mcp", self.address)
    }

    /// Serves until this future is dropped.
    pub async fn run(mut self) {
        self.task.join_next().await;
    }
}

impl Server {
    /// Listens on loopback. With port 0 the system picks one.
    pub async fn http(self, port: u16) -> Result<HttpServer> {
        self.http_at(("127.0.0.1", port)).await
    }

    /// Listens at `address`. Any but loopback needs a [`token`](Self::token), and TLS in front.
    pub async fn http_at(self, address: impl ToSocketAddrs) -> Result<HttpServer> {
        let server = self.checked().await?;
        let addresses = Vec::from_iter(tokio::net::lookup_host(address).await?);
        let guarded = server.token.as_ref().is_some_and(|token| !token.expose_secret().is_empty());
        if !guarded && !addresses.iter().all(|address| address.ip().is_loopback()) {
            return Err(Error::config("other machines could call these skills")
                .with_hint("Set a token, or use loopback."));
        }
        if !guarded && !peer::CAN_TELL {
            return Err(Error::config("other users of this machine could call these skills")
                .with_hint("Set a token."));
        }
        let listener = TcpListener::bind(&*addresses)
            .await
            .map_err(|why| Error::config(format!("cannot listen: {why}")))?;
        let address = listener.local_addr()?;
        let mut task = JoinSet::new();

        let stop = CancellationToken::new();
        let config = StreamableHttpServerConfig::default()
            .with_allowed_origins(
                ["localhost", "127.0.0.1", "[::1]"]
                    .map(|host| format!("http://{host}:{}", address.port()))
                    .into_iter()
                    .chain(server.origins.clone()),
            )
            .with_max_request_body_bytes(MAX_MESSAGE_BYTES)
            .with_cancellation_token(stop.clone());
        // The check of `Host` stops a page that has pointed its own name here. So does a token.
        let config = if guarded { config.disable_allowed_hosts() } else { config };
        let shared = server.clone();
        let sessions = Arc::<LocalSessionManager>::default();
        let mcp =
            StreamableHttpService::new(move || Ok(Handler::new(shared.clone())), sessions, config);
        let service_for = move |is_stranger: bool| {
            service_fn(move |request| {
                let refusal = (is_stranger || !server.admits(&request)).then(unauthorized);
                let mcp = mcp.clone();
                async move {
                    Ok::<_, Infallible>(match refusal {
                        Some(refusal) => refusal,
                        None => mcp.handle(request).await,
                    })
                }
            })
        };
        task.spawn(async move {
            let _stops_sessions = stop.drop_guard();
            let mut connections = JoinSet::new();
            loop {
                let Ok((socket, caller)) = listener.accept().await else {
                    // The process is out of files for the moment.
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                };
                while connections.try_join_next().is_some() {}
                let _ = socket.set_nodelay(true);
                let service_for = service_for.clone();
                connections.spawn(async move {
                    let is_this_user = move || Ok(peer::is_this_user(caller, address));
                    let is_stranger = !guarded && !unblock(is_this_user).await.unwrap_or(false);
                    http1::Builder::new()
                        .timer(TokioTimer::new())
                        .serve_connection(TokioIo::new(socket), service_for(is_stranger))
                        .await
                });
            }
        });
        Ok(HttpServer { address, task })
    }

    /// Whether `request` has the token, if there is one.
    fn admits(&self, request: &Request<Incoming>) -> bool {
        let Some(token) = &self.token else { return true };
        let expected = format!("Bearer {}", token.expose_secret());
        let given =
            request.headers().get(header::AUTHORIZATION).map_or(&[][..], |value| value.as_bytes());
        subtle::ConstantTimeEq::ct_eq(given, expected.as_bytes()).into()
    }
}

fn unauthorized() -> Response<BoxBody<bytes::Bytes, Infallible>> {
    let mut response = Response::default();
    *response.status_mut() = StatusCode::UNAUTHORIZED;
    response
        .headers_mut()
        .insert(header::WWW_AUTHENTICATE, header::HeaderValue::from_static("Bearer"));
    response
}
