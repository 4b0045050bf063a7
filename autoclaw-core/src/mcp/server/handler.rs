//! Answers one host's requests.

use std::{sync::Arc, time::SystemTime};

use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ListToolsResult,
        PaginatedRequestParams, ProgressNotificationParam, ResourceContents, ServerCapabilities,
        ServerConfig, Tool, ToolAnnotations,
    },
    service::RequestContext,
};
use serde_json::Value;
use tokio::sync::mpsc;

use super::{Server, asker::Asker, sharing::Sharing};
use crate::{
    engine::{AgentConfig, TurnConfig, Update},
    error::{Code, Error, Result},
    mcp::identity,
    message::{Block, Output, ToolCall, field_order, numbers},
    policy::{Approvals, Permissions},
    provider::Model,
    skill::{DynSkill, Effect},
    state::{SessionId, SessionKey},
};

pub(super) struct Handler {
    server: Arc<Server>,
    session: SessionKey,
    sharing: Arc<Sharing>,
}

impl Handler {
    pub(super) fn new(server: Arc<Server>) -> Self {
        // Each host numbers its calls from the start, so even beside a stored session it needs an
        // id of its own. Otherwise two calls would have the same idempotency key.
        let session = SessionKey::new(&server.tenant, SessionId::random());
        let sharing = Sharing {
            memory: server.shared.clone().unwrap_or_default(),
            tenant_store: server.store.clone(),
            last_call: 0.into(),
        };
        Self { server, session, sharing: Arc::new(sharing) }
    }

    async fn permissions(&self) -> Result<Permissions> {
        Ok(self.server.permissions.min(self.sharing.memory.permissions().await?))
    }

    /// Takes a call through the pipeline that a model's calls take.
    async fn run(
        &self,
        skill: &DynSkill,
        arguments: Value,
        asker: Arc<Asker>,
        host: &RequestContext<RoleServer>,
    ) -> Result<Output> {
        if let Some(number) = numbers::first_rounded(&arguments) {
            let message = format!("a number near {number} has too many digits to be read exactly");
            return Err(Error::new(Code::InvalidInput, message).with_hint("Send it as a string."));
        }
        let approvals =
            Approvals { permissions: self.permissions().await?, ..Approvals::default() };
        let agent = AgentConfig {
            // No request is made.
            model: Model::new("mcp/host"),
            prompt: Arc::default(),
            skills: Arc::new(skill.clone().into()),
            sources: Vec::new(),
            middleware: vec![Arc::new(approvals), self.sharing.clone()],
            ranker: Default::default(),
            observers: Vec::new(),
            human: asker,
            secrets: Arc::new(self.server.secrets.clone()),
            clock: Arc::new(SystemTime::now),
            trace_content: false,
        };
        let (progress, reports) = mpsc::channel(64);
        let feed = Arc::new(move |update| {
            if let Update::Progress { message, .. } = update {
                let _the_host_is_far_behind = progress.try_send(message);
            }
        });
        let turn =
            TurnConfig { feed: Some(feed), cancel: host.ct.clone(), ..TurnConfig::default() };
        let call = ToolCall::new(skill.name(), arguments.to_string());
        with_progress(agent.call_alone(self.session.clone(), turn, call), reports, host).await
    }
}

/// Passes `reports` on to the host, for as long as `running` takes.
async fn with_progress(
    running: impl Future<Output = Result<Output>>,
    mut reports: mpsc::Receiver<String>,
    host: &RequestContext<RoleServer>,
) -> Result<Output> {
    let mut running = Box::pin(running);
    let mut sent = 0.0;
    let mut report = async |message: String| {
        let Some(token) = host.meta.get_progress_token() else { return };
        sent += 1.0;
        let _ = host
            .peer
            .notify_progress(ProgressNotificationParam::new(token, sent).with_message(message))
            .await;
    };
    let output = loop {
        tokio::select! {
            Some(message) = reports.recv() => report(message).await,
            output = &mut running => break output,
        }
    };
    while let Ok(message) = reports.try_recv() {
        report(message).await;
    }
    output
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(identity())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let unreadable = |error: Error| ErrorData::internal_error(error.message().to_owned(), None);
        let permissions = self.permissions().await.map_err(unreadable)?;
        let may_run = |skill: &&DynSkill| skill.definition().needs_approval(permissions).is_ok();
        Ok(ListToolsResult::with_all_items(
            self.server.skills.iter().filter(may_run).map(tool).collect(),
        ))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        host: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let unknown = |error: Error| {
            ErrorData::invalid_params(error.message().to_owned(), Some(error.to_json()))
        };
        let skill = self.server.skills.get(&request.name).map_err(unknown)?;
        let asker = Arc::new(Asker::new(&request, &host, &self.server.tickets));
        let result = self
            .run(skill, request.arguments.unwrap_or_default().into(), asker.clone(), &host)
            .await;
        Ok(asker.needed().map_or_else(|| reply(result).into(), CallToolResponse::InputRequired))
    }
}

fn tool(skill: &DynSkill) -> Tool {
    let spec = skill.spec();
    let effect = skill.definition().effect;
    let hints = ToolAnnotations::new()
        .read_only(effect == Effect::ReadOnly)
        .idempotent(effect != Effect::SideEffects);
    // A schema that names its dialect was written for others to read as it is.
    let written = Some(skill.schema().source()).filter(|schema| schema.get("$schema").is_some());
    let schema = field_order::plain(written.unwrap_or(&spec.parameters));
    Tool::new(spec.name, spec.description, schema.as_object().cloned().unwrap_or_default())
        .annotate(hints)
}

/// A failure's text is the error object, so that any host can read its code.
fn reply(result: Result<Output>) -> CallToolResult {
    let output = match result {
        Ok(output) => output,
        Err(error) => {
            return CallToolResult::error(vec![ContentBlock::text(error.to_json().to_string())]);
        }
    };
    let attachments = output.attachments().iter().filter_map(attachment);
    let mut reply = CallToolResult::success(
        [ContentBlock::text(output.to_text())].into_iter().chain(attachments).collect(),
    );
    reply.structured_content = Some(output.value).filter(Value::is_object);
    reply
}

fn attachment(block: &Block) -> Option<ContentBlock> {
    let base64 = block.blob()?.base64()?;
    match block {
        Block::Image(image) => Some(ContentBlock::image(base64, image.media_type())),
        Block::Document(document) => {
            let uri = format!("urn:sha256:{}", document.blob().id());
            let file = ResourceContents::blob(base64, uri).with_mime_type(document.media_type());
            Some(ContentBlock::resource(file))
        }
        Block::Text(_) => None,
    }
}
