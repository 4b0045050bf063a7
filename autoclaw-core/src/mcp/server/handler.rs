//! Answers one host's requests.

use std::sync::Arc;

use parking_lot::Mutex;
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

use super::{Memory, Server, asker::Asker};
use crate::{
    error::{Code, Error, Result},
    mcp::identity,
    message::{Block, Handle, Output, numbers},
    policy::{Permissions, placeholders},
    skill::{Context, DynSkill, Effect},
    state::{SessionId, SessionKey, State},
};

pub(super) struct Handler {
    server: Arc<Server>,
    /// What the host's calls share, as the calls of one session do.
    session: Context,
    last_call: Mutex<Handle>,
    memory: Arc<Memory>,
}

impl Handler {
    pub(super) fn new(server: Arc<Server>) -> Self {
        // Each host numbers its calls from the start, so even beside a stored session it needs an
        // id of its own. Otherwise two calls would have the same idempotency key.
        let mut session =
            Context::default().with_session(SessionKey::new(&server.tenant, SessionId::random()));
        session.call.tenant_store = server.store.clone();
        session.call.secrets = Arc::new(server.secrets.clone());
        session.call.permissions = server.permissions;
        let memory = server.shared.clone().unwrap_or_default();
        Self { server, session, last_call: Mutex::default(), memory }
    }

    async fn run(
        &self,
        skill: &DynSkill,
        arguments: Value,
        asker: Arc<Asker>,
        host: &RequestContext<RoleServer>,
    ) -> Result<Output> {
        let must_ask = skill.definition().needs_approval(self.server.permissions)?;
        if let Some(number) = numbers::first_rounded(&arguments) {
            let message = format!("a number near {number} has too many digits to be read exactly");
            return Err(Error::new(Code::InvalidInput, message).with_hint("Send it as a string."));
        }
        let arguments = skill.schema().check(arguments)?.value;
        placeholders::refuse(skill, &arguments, &self.server.secrets)?;
        let mut cx = self.session.clone();
        let concern = skill.concern(&arguments, &cx).await?;
        if must_ask || concern.is_some() && self.server.permissions != Permissions::Full {
            asker.approve(skill.name(), &arguments, concern.as_deref()).await?;
        }
        cx.call.approved = concern;
        (cx.call.human, cx.call.cancel) = (asker, host.ct.clone());
        cx.call.handle = self.last_call.lock().advance();
        let attempt = |state: &State| {
            let mut cx = cx.clone();
            cx.call.state = state.clone();
            run_with_progress(skill, arguments.clone(), cx, host)
        };

        // Read-only calls run side by side. Any other has the session to itself, and so has one
        // that must run again because what it read has changed.
        let mut first = None;
        if skill.definition().effect == Effect::ReadOnly {
            let state = self.memory.read(&self.server.secrets).await?;
            let output = attempt(&state).await?;
            if !state.has_writes() {
                return Ok(output);
            }
            first = Some((output, state));
        }
        let held = self.memory.hold(&self.server.secrets).await?;
        let (output, state) =
            match first.filter(|(_, state)| !state.is_stale(held.state().committed())) {
                Some(first) => first,
                None => {
                    let state = held.state();
                    (attempt(&state).await?, state)
                }
            };
        held.commit(state).await.map_err(|error| {
            error.context("the skill ran, but its state was not saved").with_retryable(false)
        })?;
        Ok(output)
    }
}

async fn run_with_progress(
    skill: &DynSkill,
    arguments: Value,
    mut cx: Context,
    host: &RequestContext<RoleServer>,
) -> Result<Output> {
    let (progress, mut reports) = mpsc::channel(64);
    cx.call.progress = Arc::new(move |message| _ = progress.try_send(message));
    let (mut running, mut sent) = (Box::pin(skill.run(arguments, cx)), 0.0);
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
        let may_run =
            |skill: &&DynSkill| skill.definition().needs_approval(self.server.permissions).is_ok();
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
    let (spec, effect) = (skill.spec(), skill.definition().effect);
    let hints = ToolAnnotations::new()
        .read_only(effect == Effect::ReadOnly)
        .idempotent(effect != Effect::SideEffects);
    // A schema that names its dialect was written for others to read as it is.
    let written = Some(skill.schema().source()).filter(|schema| schema.get("$schema").is_some());
    Tool::new(
        spec.name,
        spec.description,
        written.unwrap_or(&spec.parameters).as_object().cloned().unwrap_or_default(),
    )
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
