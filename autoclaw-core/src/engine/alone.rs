//! A call that no model made, such as one from an MCP host.

use std::sync::Arc;

use super::{AgentConfig, Turn, TurnConfig};
use crate::{
    error::{Code, Error, Result},
    message::{Output, Part, Response, ToolCall},
    session::{Event, Log, MemoryStore, Scrubbed},
    state::SessionKey,
};

impl AgentConfig {
    /// Takes `call` through the pipeline, as the only call of a turn that is not kept.
    pub(crate) async fn call_alone(
        self,
        session: SessionKey,
        own: TurnConfig,
        call: ToolCall,
    ) -> Result<Output> {
        let log = Log::new(Arc::new(MemoryStore::new()), session, self.empty_view()?);
        let turn = Turn::open(Arc::new(log), Arc::new(self), own).await?;
        let reply = Event::Reply(Response::new([Part::Call(call)]));
        turn.journal().append([Scrubbed::as_it_is(reply)], None).await?;
        let open = turn.view().pending_calls().next().cloned();
        let unanswered = || Error::new(Code::PermissionDenied, "the call is waiting for a person");
        let finished = turn.run_call(&open.ok_or_else(unanswered)?).await;
        finished.ok_or_else(unanswered)?.result.result
    }
}
