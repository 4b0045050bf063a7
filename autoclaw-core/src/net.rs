//! What every outgoing connection shares: the HTTP client, the TLS set-up, and what counts as this
//! machine.

use std::{fmt, net::IpAddr, sync::Arc};

use reqwest::{Client, ClientBuilder, Url, redirect::Policy};
use rustls::{
    ClientConfig, RootCertStore,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, pem::PemObject},
};
use rustls_platform_verifier::BuilderVerifierExt;

use crate::error::{Code, Error, Result};

/// A client for `url` that follows no redirect, and uses no proxy on the way to this machine.
pub(crate) async fn client(
    url: &Url,
    adjust: impl FnOnce(ClientBuilder) -> ClientBuilder + Send + 'static,
) -> Result<Client> {
    let local = url.host_str().is_some_and(is_loopback);
    let secure = url.scheme() == "https";
    let make = move || {
        let mut tls = tls(secure, None)?;
        tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        let builder = Client::builder()
            .tls_backend_preconfigured(tls)
            .user_agent(concat!("autoclaw/", env!("CARGO_PKG_VERSION")))
            // A redirect would carry the key, and the conversation, to an address nobody chose.
            .redirect(Policy::none());
        Ok(adjust(if local { builder.no_proxy() } else { builder }).build()?)
    };
    // Loading the system's certificates reads files.
    crate::background::unblock(make).await
}

/// Trusts the PEM file `authority` if there is one, and otherwise what the system trusts. This
/// blocks.
///
/// Unless the connection is `secure` it loads nothing, so a local server works on a machine that
/// has no certificates.
pub(crate) fn tls(secure: bool, authority: Option<&str>) -> Result<ClientConfig> {
    fn failed(why: impl fmt::Display) -> Error {
        Error::new(Code::SslCertificate, format!("TLS cannot be set up: {why}"))
    }
    // An application may have installed a provider of its own, as for FIPS.
    let bundled = || Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let provider = CryptoProvider::get_default().cloned().unwrap_or_else(bundled);
    let builder = ClientConfig::builder_with_provider(provider);
    let builder = builder.with_safe_default_protocol_versions().map_err(failed)?;
    let mut roots = RootCertStore::empty();
    match authority.filter(|_| secure) {
        None if secure => {
            return Ok(builder.with_platform_verifier().map_err(failed)?.with_no_client_auth());
        }
        None => {}
        Some(file) => {
            for certificate in CertificateDer::pem_file_iter(file)
                .map_err(|why| failed(format_args!("{file}: {why}")))?
            {
                roots.add(certificate.map_err(failed)?).map_err(failed)?;
            }
        }
    }
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}

pub(crate) fn is_loopback(host: &str) -> bool {
    match host.trim_matches(['[', ']']).parse::<IpAddr>().map(|address| address.to_canonical()) {
        // Connecting to the unspecified address reaches this machine.
        Ok(address) => address.is_loopback() || address.is_unspecified(),
        Err(_) => host.trim_end_matches('.').eq_ignore_ascii_case("localhost"),
    }
}
