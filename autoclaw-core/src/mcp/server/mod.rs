//! Serves skills to MCP hosts.

mod asker;
mod handler;
mod http;
mod memory;
mod peer;
mod rounds;
mod sharing;

use std::{fmt, sync::Arc};

use rmcp::{ServiceExt, transport::async_rw::AsyncRwTransport};
use tokio::io::{AsyncRead, AsyncWrite};

pub use self::http::HttpServer;
use self::{handler::Handler, memory::Memory, rounds::Tickets};
use super::MAX_MESSAGE_BYTES;
use crate::{
    error::{Code, Error, Result},
    policy::Permissions,
    session::{Log, MemoryStore, Store},
    skill::Skills,
    state::{SecretString, Secrets, SessionId, SessionKey, Tenant},
};

/// An MCP server whose tools are skills. Their arguments are validated and their deadlines kept, as
/// in an agent.
#[derive(Clone)]
#[must_use = "call `stdio` or `http`"]
pub struct Server {
    skills: Skills,
    permissions: Permissions,
    secrets: Secrets,
    token: Option<SecretString>,
    origins: Vec<String>,
    store: Arc<dyn Store>,
    tenant: Tenant,
    session: Option<SessionId>,
    /// The state of `session`, once the server has started.
    shared: Option<Arc<Memory>>,
    tickets: Arc<Tickets>,
}

impl Server {
    /// A server for `skills`, under [`Permissions::Workspace`].
    pub fn new(skills: impl Into<Skills>) -> Self {
        Self {
            skills: skills.into(),
            permissions: Permissions::default(),
            secrets: Secrets::default(),
            token: None,
            origins: Vec::new(),
            store: Arc::new(MemoryStore::new()),
            tenant: Tenant::default(),
            session: None,
            shared: None,
            tickets: Arc::default(),
        }
    }

    /// Sets what may run. Where a person has to be asked, the host is asked to ask its user.
    pub fn permissions(self, permissions: Permissions) -> Self {
        Self { permissions, ..self }
    }

    /// Supplies a secret to the skills that declare `name`, and keeps it out of every result.
    pub fn secret(mut self, name: impl Into<String>, value: impl Into<SecretString>) -> Self {
        self.secrets.insert(name, value);
        self
    }

    /// Runs the skills for `tenant`, whose state is kept in `store`. By default it is in memory.
    pub fn store(self, store: Arc<dyn Store>, tenant: impl Into<Tenant>) -> Self {
        Self { store, tenant: tenant.into(), ..self }
    }

    /// Gives every host the state of this stored session. By default each has its own, which ends
    /// when it hangs up.
    pub fn session(self, id: impl Into<SessionId>) -> Self {
        Self { session: Some(id.into()), ..self }
    }

    /// Demands this bearer token over HTTP. Without one, only this user's own programs are served,
    /// on loopback.
    pub fn token(self, token: impl Into<SecretString>) -> Self {
        Self { token: Some(token.into()), ..self }
    }

    /// Lets web pages of `origin` call over HTTP, such as `https://app.example.com:443`.
    pub fn allow_origin(mut self, origin: impl Into<String>) -> Self {
        self.origins.push(origin.into());
        self
    }

    /// Serves one host on standard input and output, until it hangs up. Nothing else may print
    /// there.
    pub async fn stdio(self) -> Result<()> {
        self.streams(tokio::io::stdin(), tokio::io::stdout()).await
    }

    /// Serves one host on any pair of streams, until it hangs up.
    pub async fn streams(
        self,
        input: impl AsyncRead + Send + Unpin + 'static,
        output: impl AsyncWrite + Send + Unpin + 'static,
    ) -> Result<()> {
        let transport =
            AsyncRwTransport::new_server(input, output).with_max_line_length(MAX_MESSAGE_BYTES);
        let running = Handler::new(self.checked().await?).serve(transport).await;
        let running = running.map_err(|why| Error::new(Code::InvalidRequest, why.to_string()))?;
        running.waiting().await.map(drop).map_err(Error::failed)
    }

    async fn checked(mut self) -> Result<Arc<Self>> {
        self.skills.check()?;
        let id = self.session.clone().unwrap_or_else(SessionId::random);
        let key = SessionKey::new(&self.tenant, id).checked()?;
        if self.session.is_some() {
            self.shared =
                Some(Memory::stored(Log::new(self.store.clone(), key, Arc::default())).into());
        }
        crate::background::unblock(move || {
            for skill in &self.skills {
                skill.add_secrets(&mut self.secrets);
                skill
                    .definition()
                    .missing_requirements(&self.secrets)
                    .into_iter()
                    .try_for_each(Err)?;
            }
            Ok(Arc::new(self))
        })
        .await
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server")
            .field("skills", &self.skills)
            .field("permissions", &self.permissions)
            .field("tenant", &self.tenant)
            .field("session", &self.session)
            .finish_non_exhaustive()
    }
}
