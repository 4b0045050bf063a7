use std::net::{IpAddr, SocketAddr};

use encoding_rs::{Encoding, UTF_8};
use reqwest::{Response, Url, header};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::{body, html, is_public, web_url};
use crate::{
    builtin::attached::for_a_model,
    error::{Code, Error, Result},
    message::{Document, Image, Output},
    net,
    skill::{Context, Execute, Skill},
};

const MAX_REDIRECTS: usize = 10;

/// Read a web page as text.
#[derive(Debug, Deserialize, JsonSchema, Skill)]
#[skill(__stock, read_only, timeout = "30s")]
pub struct WebFetch {
    /// An http or https address.
    url: String,
}

/// What [`WebFetch`] depends on. It reaches only public addresses, and the hosts that are allowed.
///
/// It uses no proxy, because a proxy would resolve names out of sight of that check.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Fetcher {
    allowed: Vec<String>,
}

impl Fetcher {
    /// A fetcher for the public web.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets it reach `host` or `host:port`, as URLs spell it, whatever its address.
    pub fn allow_host(mut self, host: impl Into<String>) -> Self {
        self.allowed.push(host.into().to_lowercase());
        self
    }

    /// The request goes to the very addresses that were checked, so the name cannot change in
    /// between.
    async fn get(&self, url: &Url) -> Result<Response> {
        let host = url.host_str().unwrap_or_default().to_owned();
        let port = url.port_or_known_default().unwrap_or_default();
        let addresses: Vec<_> = match host.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) => vec![SocketAddr::new(address, port)],
            Err(_) => tokio::net::lookup_host((host.as_str(), port))
                .await
                .map_err(|why| Error::new(Code::NetworkUnreachable, format!("{host}: {why}")))?
                .collect(),
        };
        let allowed =
            self.allowed.contains(&host) || self.allowed.contains(&format!("{host}:{port}"));
        if !allowed && !addresses.iter().all(|address| is_public(address.ip())) {
            return Err(Error::new(
                Code::PermissionDenied,
                format!("{host} is not a public address"),
            ));
        }
        let client =
            net::client(url, move |client| client.no_proxy().resolve_to_addrs(&host, &addresses));
        Ok(client
            .await?
            .get(url.clone())
            .header(header::ACCEPT_ENCODING, "identity")
            .send()
            .await?)
    }
}

impl Execute<Fetcher> for WebFetch {
    type Output = Output;

    async fn execute(self, cx: &Context<Fetcher>) -> Result<Output> {
        let mut url = web_url(Url::parse(self.url.trim()))?;
        for _ in 0..=MAX_REDIRECTS {
            let response = cx.deps().get(&url).await?;
            match response
                .headers()
                .get(header::LOCATION)
                .filter(|_| response.status().is_redirection())
            {
                Some(next) => url = web_url(url.join(&String::from_utf8_lossy(next.as_bytes())))?,
                None => {
                    let page = read(response.error_for_status()?, cx.cancellation()).await?;
                    return for_a_model(page, cx);
                }
            }
        }
        Err(Error::new(Code::BadResponse, format!("there are more than {MAX_REDIRECTS} redirects")))
    }
}

async fn read(response: Response, cancel: &CancellationToken) -> Result<Output> {
    let content_type =
        response.headers().get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    let content_type = content_type.unwrap_or("text/plain").to_lowercase();
    let mut parts = content_type.split(';').map(str::trim);
    let kind = parts.next().unwrap_or_default();
    let url = response.url().to_string();
    if kind.starts_with("image/") && !kind.ends_with("xml") {
        return Ok(Output::text(url).image(Image::new(kind, body(response).await?)?));
    }
    if kind == "application/pdf" {
        let document = Document::new(&url, body(response).await?)?;
        return Ok(Output::text(url).document(document));
    }
    if !["text/", "json", "xml", "javascript", "yaml"].iter().any(|word| kind.contains(word)) {
        return Err(Error::new(
            Code::InvalidInput,
            format!("the page is {kind}, which is not text"),
        ));
    }
    if response.headers().get(header::CONTENT_ENCODING).is_some_and(|coding| coding != "identity") {
        return Err(Error::new(
            Code::BadResponse,
            "the page came compressed, which was not asked for",
        ));
    }
    let label = parts.find_map(|part| part.strip_prefix("charset="));
    let bytes = body(response).await?;
    let stated = label.and_then(|label| Encoding::for_label(label.trim_matches('"').as_bytes()));
    let declared = || {
        html::declared_encoding(&bytes).filter(|_| kind.ends_with("html") || kind.ends_with("xml"))
    };
    let (text, ..) = stated.or_else(declared).unwrap_or(UTF_8).decode(&bytes);
    // A page's links are relative to its address.
    Ok(Output::text(if kind.contains("html") {
        format!("{url}\n\n{}", html::to_text(&text, cancel)?)
    } else {
        text.into()
    }))
}
