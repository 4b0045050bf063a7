//! What a server asks and tells us on its own.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
};

use parking_lot::Mutex;
use rmcp::{
    ClientHandler, ErrorData, RoleClient,
    model::{
        ClientConfig, ElicitRequestParams, ElicitResult, ElicitationAction,
        ProgressNotificationParam, ProtocolVersion,
    },
    service::{NotificationContext, RequestContext},
};
use serde_json::json;

use super::form;
use crate::{mcp::identity, skill::Context};

#[derive(Clone, Default)]
pub(super) struct Callbacks(Arc<Shared>);

#[derive(Default)]
struct Shared {
    changed: AtomicBool,
    /// The calls that are under way, each with its server's name.
    calls: Mutex<BTreeMap<u64, (String, Context)>>,
    last_call: AtomicU64,
}

/// Counts a call as under way until it is dropped.
pub(super) struct UnderWay(Callbacks, u64);

impl Drop for UnderWay {
    fn drop(&mut self) {
        self.0.0.calls.lock().remove(&self.1);
    }
}

impl Callbacks {
    pub(super) fn note_change(&self) {
        self.0.changed.store(true, SeqCst);
    }

    pub(super) fn take_change(&self) -> bool {
        self.0.changed.swap(false, SeqCst)
    }

    pub(super) fn begin(&self, server: &str, cx: &Context) -> UnderWay {
        let id = self.0.last_call.fetch_add(1, SeqCst);
        self.0.calls.lock().insert(id, (server.into(), cx.clone()));
        UnderWay(self.clone(), id)
    }

    /// A server's question does not say which call it is about. So it is put to a person only if
    /// all the calls are one session's, and can never reach another's user.
    fn caller(&self) -> Option<(String, Context)> {
        let calls = self.0.calls.lock();
        let last = calls.values().next_back()?;
        calls.values().all(|(_, cx)| cx.call.session == last.1.call.session).then(|| last.clone())
    }
}

impl ClientHandler for Callbacks {
    fn get_info(&self) -> ClientConfig {
        let offers =
            serde_json::from_value(json!({"elicitation": {"form": {}}})).unwrap_or_default();
        ClientConfig::new(offers, identity())
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let filled = async {
            let (server, cx) = self.caller()?;
            cx.cancellation().run_until_cancelled(form::fill(&server, &request, &cx)).await?.ok()
        };
        let filled = context.ct.run_until_cancelled(filled).await.flatten();
        Ok(filled.unwrap_or_else(|| ElicitResult::new(ElicitationAction::Cancel)))
    }

    async fn on_progress(
        &self,
        progress: ProgressNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        let total = progress.total.map(|total| format!(" of {total}")).unwrap_or_default();
        let message = progress.message.unwrap_or_else(|| format!("{}{total}", progress.progress));
        if let Some((_, cx)) = self.caller() {
            cx.progress(&message);
        }
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.note_change();
    }
}
