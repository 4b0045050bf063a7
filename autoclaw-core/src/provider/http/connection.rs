//! Sends requests to one server, and explains its failures.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use reqwest::{
    Client, ClientBuilder, RequestBuilder, Url,
    header::{CONTENT_TYPE, HeaderMap, LOCATION},
};

use super::{
    endpoint::{self, Endpoint},
    frames,
};
use crate::{
    error::{Code, Error, Result},
    message::Response,
    provider::{
        Request, Sink, Vendor,
        classify::{self, classify},
        options::Options,
        vendor::Server,
        wire::{self, Target, Wire},
    },
};

pub(super) struct Connection {
    pub(super) vendor: Vendor,
    pub(super) name: String,
    pub(super) endpoint: Endpoint,
    pub(super) options: Options,
    pub(super) client: Client,
    pub(super) wire: Box<dyn Wire>,
    url: Url,
    headers: HeaderMap,
    /// The server has answered before, so a request may go out on a connection that was kept.
    has_answered: AtomicBool,
}

impl Connection {
    pub(super) async fn new(vendor: Vendor, name: String, options: Options) -> Result<Self> {
        options.check()?;
        let endpoint = Endpoint::resolve(&vendor, &options)?;
        let vendor = if endpoint.is_vendors_own { vendor.for_model(&name) } else { vendor };
        let target = Target::new(&vendor, &name, endpoint.is_vendors_own, &options);
        let wire = wire::open(vendor.protocol, target);
        let headers = endpoint.headers(&*wire, &options)?;
        let client = match &options.client {
            Some(client) => client.clone(),
            None => {
                let timeout = options.connect_timeout;
                let direct = options.local_only.is_some();
                let adjust = move |builder: ClientBuilder| {
                    if direct { builder.no_proxy() } else { builder }.connect_timeout(timeout)
                };
                crate::net::client(&endpoint.base, adjust).await?
            }
        };
        let url = wire.url(&endpoint.base);
        let has_answered = false.into();
        Ok(Self { vendor, name, endpoint, options, client, wire, url, headers, has_answered })
    }

    pub(super) async fn exchange(
        &self,
        request: &Request,
        sink: &mut Sink<'_>,
    ) -> Result<Response> {
        let post = self.client.post(self.url.clone()).header(CONTENT_TYPE, "application/json");
        let response = self.send(post.body(self.wire.encode(request)?)).await?;
        frames::read(frames::read_ahead(response), self.wire.decoder(), &self.options, sink).await
    }

    /// Sends a request, and turns any status but success into an error.
    pub(super) async fn send(&self, request: RequestBuilder) -> Result<reqwest::Response> {
        let sending = self.deliver(request.headers(self.headers.clone()));
        let limit = self.options.reply_timeout();
        let response = match tokio::time::timeout(limit, sending).await {
            Ok(sent) => sent.map_err(|error| self.unreachable(error))?,
            Err(_) => return Err(frames::timed_out("no reply began within", limit)),
        };
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        if status.is_redirection() {
            let to = response
                .headers()
                .get(LOCATION)
                .and_then(|to| self.url.join(to.to_str().ok()?).ok());
            let to = to.map_or_else(|| "elsewhere".into(), |to| endpoint::shown(&to));
            return Err(Error::config(format!("the server redirects to {to}"))
                .with_status(status.as_u16())
                .with_hint(
                    "Redirects are not followed. If you trust that address, use it as the base \
                     URL.",
                ));
        }
        let wait = classify::retry_after(response.headers());
        let mut body = frames::error_body(response).await;
        self.endpoint.secrets.scrub(&mut body);
        let error = classify(Some(status.as_u16()), &body);
        Err(wait.into_iter().fold(error, Error::with_retry_after))
    }

    /// A server may close a kept connection just as it is used again, as llama-server does after a
    /// stream. That says nothing about the server, so the request goes out once more.
    async fn deliver(&self, request: RequestBuilder) -> reqwest::Result<reqwest::Response> {
        let spare = self.has_answered.load(Relaxed).then(|| request.try_clone()).flatten();
        let response = match (request.send().await, spare) {
            (Err(error), Some(spare))
                if error.is_request() && !error.is_connect() && !error.is_timeout() =>
            {
                spare.send().await
            }
            (sent, _) => sent,
        };
        response.inspect(|_| self.has_answered.store(true, Relaxed))
    }

    fn unreachable(&self, error: reqwest::Error) -> Error {
        let error = Error::from(error.without_url());
        let hint = match (error.code(), self.vendor.quirks.server) {
            (Code::SslCertificate, _) => {
                "Check that the server speaks TLS for this name. To trust a private authority, set \
                 SSL_CERT_FILE."
            }
            (_, Some(Server::LlamaCpp)) => {
                "Start `llama-server`, or give its address as the base URL."
            }
            (_, Some(Server::Ollama)) => {
                "Start `ollama serve`, or give its address in OLLAMA_HOST."
            }
            (_, Some(Server::Vllm)) => "Start `vllm serve`, or give its address as the base URL.",
            _ if self.endpoint.is_loopback() => "Start the server, or correct the base URL.",
            _ => "Check the base URL, the network and any proxy variables.",
        };
        error.with_hint(hint)
    }

    /// Says which server failed, adds the usual fix, and keeps the key out.
    pub(super) fn explain(&self, mut error: Error) -> Error {
        error.rewrite(|text| self.endpoint.secrets.scrub(text));
        let hint = match error.code() {
            _ if error.hint().is_some() => None,
            Code::Auth => Some(self.endpoint.key_hint.clone()),
            Code::ModelNotFound if self.vendor.quirks.server == Some(Server::Ollama) => {
                Some(format!("Run `ollama pull {}`, or pick one from `ollama list`.", self.name))
            }
            Code::ModelNotFound => {
                Some("Check the name. `autoclaw doctor` lists the server's models.".into())
            }
            Code::Quota => Some("Add credit, or raise the account's limit.".into()),
            _ => None,
        };
        let place = format!(
            "{}/{} at {}",
            self.vendor.name,
            self.name,
            endpoint::shown(&self.endpoint.base)
        );
        hint.into_iter().fold(error.context(place), Error::with_hint)
    }
}
