use std::env;

use autoclaw_core::{Agent, Skills, acp, builtin::TodoWrite, mcp::Server, skill::SkillSource};
use autoclaw_testkit::Scripted;
use clap::{Args, Subcommand};

use crate::{
    console::{Console, Failure},
    setup::{self, Setup},
};

#[derive(Args)]
pub(crate) struct Serve {
    #[command(subcommand)]
    protocol: Protocol,
}

#[derive(Subcommand)]
enum Protocol {
    /// Serve skills to an MCP host, on standard input and output or over HTTP.
    Mcp(Mcp),
    /// Serve an agent to an editor, on standard input and output.
    Acp(Acp),
}

#[derive(Args)]
struct Acp {
    /// The system prompt.
    #[arg(long, value_name = "TEXT", default_value = "")]
    system: String,
    #[command(flatten)]
    setup: Setup,
}

#[derive(Args)]
struct Mcp {
    /// Listen on this port of loopback, or at this address.
    #[arg(long, value_name = "PORT|HOST:PORT")]
    http: Option<String>,
    /// The environment variable that holds the bearer token to demand.
    #[arg(long, value_name = "VARIABLE", requires = "http")]
    token_env: Option<String>,
    /// An origin whose web pages may call. It can be repeated.
    #[arg(long, value_name = "ORIGIN", requires = "http")]
    allow_origin: Vec<String>,
    #[command(flatten)]
    setup: Setup,
}

impl Serve {
    pub(crate) async fn execute(self, console: Console) -> Result<(), Failure> {
        match self.protocol {
            Protocol::Mcp(mcp) => mcp.execute(console).await,
            Protocol::Acp(acp) => acp.execute(console).await,
        }
    }
}

impl Mcp {
    async fn execute(self, console: Console) -> Result<(), Failure> {
        let (skills, supplies) = self.setup.skills(console).await?;
        let skills = skills.with(Skills::clone(&*supplies.mcp.skills().await));
        if skills.iter().len() == 0 {
            return Err(setup::usage("there is nothing to serve: give --skills or --workspace"));
        }
        let store = self.setup.store.open().await?;
        let tenant = self.setup.store.tenant.as_str();
        let mut server = Server::new(skills)
            .permissions(self.setup.permissions.unwrap_or_default())
            .store(store.clone(), tenant);
        if let Some(id) = self.setup.session.as_deref() {
            if self.setup.permissions.is_some() {
                self.setup.open(Agent::builder(Scripted::new()).shared_store(store)).await?;
            }
            server = server.session(id);
        }
        let mut server = self.allow_origin.iter().fold(server, Server::allow_origin);
        if let Some(variable) = &self.token_env {
            let token = env::var(variable).ok().filter(|token| !token.is_empty());
            server =
                server.token(token.ok_or_else(|| setup::usage(&format!("{variable} is not set")))?);
        }
        let listening = match self.http {
            None => return Ok(server.stdio().await?),
            Some(port) if let Ok(port) = port.parse() => server.http(port).await?,
            Some(address) => server.http_at(address).await?,
        };
        console.progress(&listening.url());
        listening.run().await;
        Ok(())
    }
}

impl Acp {
    async fn execute(mut self, console: Console) -> Result<(), Failure> {
        // The editor puts questions to its user.
        self.setup.ask_later = true;
        let (mut agent, _supplies) = self.setup.agent(self.setup.model.model()?, console).await?;
        if !agent.clone().build()?.skills().contains("todo_write") {
            agent = agent.skill::<TodoWrite>();
        }
        let agent =
            agent.system(self.system).build()?.for_tenant(self.setup.store.tenant.as_str())?;
        let mut server = acp::Server::new(agent);
        if let Some(limit) = self.setup.session_limit() {
            server = server.set_permissions(limit);
        }
        Ok(self.setup.session.into_iter().fold(server, acp::Server::first_session).stdio().await?)
    }
}
