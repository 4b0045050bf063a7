//! Sends requests to one server, and explains its failures.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use parking_lot::Mutex;
use reqwest::{
    Client, ClientBuilder, Request, Url,
    header::{CONTENT_TYPE, LOCATION},
};
use tokio::time::timeout;

use super::{
    binding::Binding,
    endpoint::{self, Endpoint},
    frames,
};
use crate::{
    error::{Code, Error, Result},
    message::Response,
    provider::{
        Credentials, Profile, Sink, Vendor,
        classify::{self, classify},
        options::{Options, header},
        profile::Known,
        vendor::Host,
    },
    state::{ExposeSecret, Secrets},
};

const CREDENTIALS_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct Connection {
    pub(super) vendor: Vendor,
    pub(super) name: String,
    pub(super) endpoint: Endpoint,
    pub(super) options: Options,
    pub(super) known: Arc<Known>,
    client: Client,
    /// That of the last profile that was used.
    binding: Mutex<Arc<Binding>>,
    /// What the credentials have last given, which must not appear in an error.
    tokens: Mutex<Secrets>,
    /// The server has answered before, so a request may go out on a connection that was kept.
    has_answered: AtomicBool,
}

impl Connection {
    pub(super) async fn new(
        vendor: Vendor,
        name: String,
        options: Options,
        known: Arc<Known>,
    ) -> Result<Self> {
        options.check()?;
        let endpoint = Endpoint::resolve(&vendor, &options)?;
        let binding = Binding::new(&vendor, &name, &endpoint, &options, known.profile())?;
        let client = match &options.client {
            Some(client) => Client::clone(client),
            None => {
                let timeout = options.connect_timeout;
                let direct = options.local_only.is_some();
                let adjust = move |builder: ClientBuilder| {
                    if direct { builder.no_proxy() } else { builder }.connect_timeout(timeout)
                };
                crate::net::client(&endpoint.base, adjust).await?
            }
        };
        Ok(Self {
            vendor,
            name,
            endpoint,
            options,
            known,
            client,
            binding: Mutex::new(Arc::new(binding)),
            tokens: Mutex::default(),
            has_answered: false.into(),
        })
    }

    /// The binding of the profile as it is known now.
    pub(super) fn binding(&self) -> Result<Arc<Binding>> {
        let profile = self.known.profile();
        let mut last = self.binding.lock();
        if !Arc::ptr_eq(&last.profile, &profile) {
            *last = self.bind(profile)?;
        }
        Ok(last.clone())
    }

    pub(super) fn bind(&self, profile: Arc<Profile>) -> Result<Arc<Binding>> {
        Binding::new(&self.vendor, &self.name, &self.endpoint, &self.options, profile).map(Arc::new)
    }

    pub(super) async fn exchange(
        &self,
        binding: &Binding,
        body: Bytes,
        sink: &mut Sink<'_>,
    ) -> Result<Response> {
        let request = self.request(binding, binding.url.clone(), Some(body))?;
        let response = self.send(request).await?;
        frames::read(frames::read_ahead(response), binding.wire.decoder(), &self.options, sink)
            .await
    }

    /// A POST of the JSON in `body`, or a GET if there is none.
    pub(super) fn request(
        &self,
        binding: &Binding,
        url: Url,
        body: Option<Bytes>,
    ) -> Result<Request> {
        let request = match body {
            Some(body) => self.client.post(url).header(CONTENT_TYPE, "application/json").body(body),
            None => self.client.get(url),
        };
        Ok(request.headers(binding.headers.clone()).build().map_err(reqwest::Error::without_url)?)
    }

    /// Sends a request, and turns any status but success into an error.
    pub(super) async fn send(&self, request: Request) -> Result<reqwest::Response> {
        match &self.endpoint.credentials {
            None => self.send_as_it_is(request, &Secrets::default()).await,
            Some(credentials) => Box::pin(self.send_with(&**credentials, request)).await,
        }
    }

    /// A token can be revoked, or expire sooner than it said. So a refusal earns one fresh one.
    async fn send_with(
        &self,
        credentials: &dyn Credentials,
        request: Request,
    ) -> Result<reqwest::Response> {
        let spare = request.try_clone();
        match (self.authorize_and_send(credentials, request).await, spare) {
            (Err(error), Some(spare)) if matches!(error.status(), Some(401 | 403)) => {
                credentials.refused().await;
                self.authorize_and_send(credentials, spare).await
            }
            (result, _) => result,
        }
    }

    async fn authorize_and_send(
        &self,
        credentials: &dyn Credentials,
        mut request: Request,
    ) -> Result<reqwest::Response> {
        let authorizing = credentials.authorize(&request, SystemTime::now());
        let headers = timeout(CREDENTIALS_TIMEOUT, authorizing).await.map_err(|_| {
            Error::new(Code::Auth, format!("no credentials came within {CREDENTIALS_TIMEOUT:?}"))
        })??;
        let mut tokens = Secrets::default();
        for (name, value) in headers {
            let value = value.expose_secret();
            tokens.insert(&name, value.trim_prefix("Bearer "));
            let (name, value) = header(&name, value)?;
            request.headers_mut().insert(name, value);
        }
        *self.tokens.lock() = tokens.clone();
        self.send_as_it_is(request, &tokens).await
    }

    async fn send_as_it_is(&self, request: Request, tokens: &Secrets) -> Result<reqwest::Response> {
        let limit = self.options.reply_timeout();
        let response = match timeout(limit, self.deliver(request)).await {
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
                .and_then(|to| response.url().join(to.to_str().ok()?).ok());
            let to = to.map_or_else(|| "elsewhere".into(), |to| endpoint::shown(&to));
            return Err(Error::config(format!("the server redirects to {to}"))
                .with_status(status.as_u16())
                .with_hint(
                    "Redirects are not followed. If you trust that address, use it as the base \
                     URL.",
                ));
        }
        let headers = response.headers().clone();
        let mut body = frames::error_body(response).await;
        self.endpoint.secrets.scrub(&mut body);
        tokens.scrub(&mut body);
        Err(classify::with_advice(classify(Some(status.as_u16()), &body), &headers))
    }

    /// A server may close a kept connection just as it is used again, as llama-server does after a
    /// stream. That says nothing about the server, so the request goes out once more.
    async fn deliver(&self, request: Request) -> reqwest::Result<reqwest::Response> {
        let spare = self.has_answered.load(Relaxed).then(|| request.try_clone()).flatten();
        let response = match (self.client.execute(request).await, spare) {
            (Err(error), Some(spare))
                if error.is_request() && !error.is_connect() && !error.is_timeout() =>
            {
                self.client.execute(spare).await
            }
            (sent, _) => sent,
        };
        response.inspect(|_| self.has_answered.store(true, Relaxed))
    }

    fn unreachable(&self, error: reqwest::Error) -> Error {
        let error = Error::from(error.without_url());
        let hint = match (error.code(), self.vendor.host) {
            (Code::SslCertificate, _) => {
                "Check that the server speaks TLS for this name. To trust a private authority, set \
                 SSL_CERT_FILE."
            }
            (_, Host::LlamaCpp) => "Start `llama-server`, or give its address as the base URL.",
            (_, Host::Ollama) => "Start `ollama serve`, or give its address in OLLAMA_HOST.",
            (_, Host::LmStudio) => "Run `lms server start`, or give its address as the base URL.",
            (_, Host::Vllm) => "Start `vllm serve`, or give its address as the base URL.",
            _ if self.endpoint.is_loopback() => "Start the server, or correct the base URL.",
            _ => "Check the base URL, the network and any proxy variables.",
        };
        error.with_hint(hint)
    }

    /// Says which server failed, adds the usual fix, and keeps the key out.
    pub(super) fn explain(&self, mut error: Error) -> Error {
        error.rewrite(|text| self.endpoint.secrets.scrub(text));
        error.rewrite(|text| self.tokens.lock().scrub(text));
        let hint = match error.code() {
            _ if error.hint().is_some() => None,
            Code::Auth => Some(self.endpoint.key_hint.clone()),
            Code::ModelNotFound if self.vendor.host == Host::Ollama => {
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
