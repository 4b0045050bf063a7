//! Serves an agent to editors over the Agent Client Protocol. Needs the `acp` feature.
//!
#![cfg_attr(doc, doc = include_str!("../../docs/acp.md"))]

mod conversation;
mod prompt;
mod updates;

use std::{collections::HashMap, fmt, io, path::Path, sync::Arc};

use agent_client_protocol::{
    self as protocol, Lines, on_receive_notification, on_receive_request,
    v1::schema::{
        CancelNotification, InitializeRequest, LoadSessionRequest, McpServer, NewSessionRequest,
        NewSessionResponse, PromptRequest, PromptResponse,
    },
};
use futures_util::{SinkExt, TryStreamExt};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::codec::{FramedRead, FramedWrite, LinesCodec};

use self::conversation::Conversation;
use crate::{
    agent::{Agent, AgentBuilder},
    error::{Code, Error, Result},
    human::Later,
    mcp::{Config, Connection, MAX_MESSAGE_BYTES, Mcp},
    state::{Permissions, SessionId},
};

type Client = protocol::v1::ConnectionTo<protocol::Client>;
type PerSession = Arc<dyn Fn(AgentBuilder, &Path) -> Result<AgentBuilder> + Send + Sync>;

/// An ACP server for one editor. The editor's user is the agent's person.
#[derive(Clone)]
#[must_use = "call `stdio`"]
pub struct Server {
    agent: Agent,
    per_session: PerSession,
    limit: Option<Permissions>,
    /// The id for the next new session, if one was chosen.
    first: Arc<Mutex<Option<SessionId>>>,
    open: Arc<Mutex<HashMap<String, Arc<Conversation>>>>,
}

impl Server {
    /// A server for `agent`. Its store decides which sessions can be loaded.
    pub fn new(agent: Agent) -> Self {
        let per_session = Arc::new(|agent, _: &Path| Ok(agent));
        Self { agent, per_session, limit: None, first: Arc::default(), open: Arc::default() }
    }

    /// Names the first session that the editor starts. If the store has it already, the model goes
    /// on from its history.
    pub fn first_session(self, id: impl Into<SessionId>) -> Self {
        Self { first: Arc::new(Some(id.into()).into()), ..self }
    }

    /// Calls [`set_permissions`](crate::Session::set_permissions) on each session before its prompts,
    /// which replaces any limit that the session had.
    pub fn set_permissions(self, limit: Permissions) -> Self {
        Self { limit: Some(limit), ..self }
    }

    /// Adapts the agent to the folder that the editor gives for each session, as by adding file
    /// skills.
    pub fn per_session(
        self,
        adapt: impl Fn(AgentBuilder, &Path) -> Result<AgentBuilder> + Send + Sync + 'static,
    ) -> Self {
        Self { per_session: Arc::new(adapt), ..self }
    }

    /// Serves on standard input and output, until the editor hangs up. Nothing else may print
    /// there.
    pub async fn stdio(self) -> Result<()> {
        self.streams(tokio::io::stdin(), tokio::io::stdout()).await
    }

    /// Serves on any pair of streams, until the editor hangs up.
    pub async fn streams(
        self,
        input: impl AsyncRead + Send + 'static,
        output: impl AsyncWrite + Send + 'static,
    ) -> Result<()> {
        let input = FramedRead::new(input, LinesCodec::new_with_max_length(MAX_MESSAGE_BYTES))
            .map_err(io::Error::other);
        let output = SinkExt::<String>::sink_map_err(
            FramedWrite::new(output, LinesCodec::new()),
            io::Error::other,
        );
        let [on_new, on_load, on_prompt, on_cancel] = [(); 4].map(|()| self.clone());
        // Whatever waits is spawned, because no other message is read while a handler runs.
        protocol::Agent
            .v1()
            .name("autoclaw")
            .on_receive_request(
                async move |_: InitializeRequest, responder, _| {
                    responder.respond_with_result(typed(abilities()).map_err(refusal))
                },
                on_receive_request!(),
            )
            .on_receive_request(
                async move |request: NewSessionRequest, responder, client: Client| {
                    let id = on_new.first.lock().take().unwrap_or_else(SessionId::random);
                    let server = on_new.clone();
                    let id = id.to_string();
                    client.spawn(async move {
                        let opened = server.open(&id, &request.cwd, request.mcp_servers).await;
                        responder.respond_with_result(
                            opened.map(|_| NewSessionResponse::new(id)).map_err(refusal),
                        )
                    })
                },
                on_receive_request!(),
            )
            .on_receive_request(
                async move |request: LoadSessionRequest, responder, client: Client| {
                    let server = on_load.clone();
                    let editor = client.clone();
                    client.spawn(async move {
                        let loaded = server.load(request, &editor).await;
                        responder.respond_with_result(
                            loaded.map(|()| Default::default()).map_err(refusal),
                        )
                    })
                },
                on_receive_request!(),
            )
            .on_receive_request(
                async move |request: PromptRequest, responder, client: Client| {
                    let found = on_prompt.find(&request.session_id.0);
                    let editor = client.clone();
                    let found =
                        found.map(|conversation| (conversation.cancellation(), conversation));
                    client.spawn(async move {
                        let turn = async {
                            let (cancel, conversation) = found?;
                            conversation
                                .prompt(prompt::input(request.prompt)?, &editor, &cancel)
                                .await
                        };
                        responder.respond_with_result(
                            turn.await.map(PromptResponse::new).map_err(refusal),
                        )
                    })
                },
                on_receive_request!(),
            )
            .on_receive_notification(
                async move |notice: CancelNotification, _| {
                    on_cancel
                        .find(&notice.session_id.0)
                        .iter()
                        .for_each(|conversation| conversation.cancel());
                    Ok(())
                },
                on_receive_notification!(),
            )
            .connect_to(Lines::new(Box::pin(output), Box::pin(input)))
            .await
            .map_err(broken)
    }

    async fn open(
        &self,
        id: &str,
        folder: &Path,
        servers: Vec<McpServer>,
    ) -> Result<Arc<Conversation>> {
        let mcp = Mcp::connect(
            servers
                .into_iter()
                .filter_map(connection)
                .fold(Config::new(), |all, (name, one)| all.server(name, one)),
        )
        .await;
        let agent =
            (self.per_session)(self.agent.to_builder(), folder)?.source(mcp.clone()).human(Later);
        let conversation =
            Arc::new(Conversation::new(agent.build()?.open(id), self.limit, mcp.problems()));
        self.open.lock().insert(id.into(), conversation.clone());
        Ok(conversation)
    }

    async fn load(&self, request: LoadSessionRequest, editor: &Client) -> Result<()> {
        let records = self.agent.archive().records(&*request.session_id.0).await?;
        self.open(&request.session_id.0, &request.cwd, request.mcp_servers)
            .await?
            .retell(&records, editor)
    }

    fn find(&self, id: &str) -> Result<Arc<Conversation>> {
        let unknown = || Error::new(Code::NotFound, format!("session `{id}` is not open"));
        self.open.lock().get(id).cloned().ok_or_else(unknown)
    }
}

fn abilities() -> Value {
    let offers = json!({
        "loadSession": true,
        "promptCapabilities": {"image": true, "embeddedContext": true},
        "mcpCapabilities": {"http": true},
    });
    let identity = json!({"name": "autoclaw", "version": env!("CARGO_PKG_VERSION")});
    json!({"protocolVersion": 1, "agentCapabilities": offers, "agentInfo": identity})
}

fn connection(server: McpServer) -> Option<(String, Connection)> {
    Some(match server {
        McpServer::Stdio(server) => {
            let arguments: Vec<_> = server.args.iter().map(String::as_str).collect();
            let program = Connection::stdio(server.command.to_string_lossy(), &arguments);
            (
                server.name,
                server
                    .env
                    .into_iter()
                    .fold(program, |program, one| program.env(one.name, one.value)),
            )
        }
        McpServer::Http(server) => {
            let remote = Connection::http(server.url);
            (
                server.name,
                server
                    .headers
                    .into_iter()
                    .fold(remote, |remote, one| remote.header(one.name, one.value)),
            )
        }
        _ => return None,
    })
}

fn typed<T: DeserializeOwned>(message: Value) -> Result<T> {
    Ok(serde_json::from_value(message)?)
}

/// Our error object goes along as the data, so that its code survives.
fn refusal(error: Error) -> protocol::Error {
    let number = match error.code() {
        Code::InvalidInput => -32602,
        Code::NotFound => -32002,
        _ => -32603,
    };
    protocol::Error::new(number, error.to_string()).data(error.to_json())
}

fn broken(error: protocol::Error) -> Error {
    Error::new(Code::NetworkUnreachable, format!("the connection to the editor failed: {error}"))
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Server").field(&self.agent).finish()
    }
}
