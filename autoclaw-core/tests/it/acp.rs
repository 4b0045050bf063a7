//! The server, driven by the protocol's own client library.

use std::sync::Arc;

use agent_client_protocol::{
    self as protocol, ByteStreams, on_receive_notification, on_receive_request,
    schema::ProtocolVersion,
    v1::{ConnectionTo, schema::*},
};
use autoclaw_core::{
    Agent, Value,
    acp::Server,
    builtin::{AskUserQuestion, TodoWrite},
    json,
};
use autoclaw_testkit::Scripted;
use parking_lot::Mutex;
use tokio_util::compat::{TokioAsyncReadCompatExt, TokioAsyncWriteCompatExt};

use crate::fixtures::{Runs, codes, hanging, reads, skill, text_of, writes};

type Editor = ConnectionTo<protocol::Agent>;

/// Runs `script` as an editor whose user allows a payment of 5 and denies any other. Returns all
/// that it was told.
async fn edit(
    agent: &Agent,
    script: impl AsyncFnOnce(Editor) -> protocol::Result<()>,
) -> Vec<String> {
    let (input, to_server) = tokio::io::duplex(4096);
    let (from_server, output) = tokio::io::duplex(4096);
    let server = tokio::spawn(Server::new(agent.clone()).streams(input, output));
    let told = Arc::<Mutex<Vec<String>>>::default();
    let updates = told.clone();
    let requests = told.clone();
    let editor = protocol::Client
        .v1()
        .on_receive_notification(
            async move |notice: SessionNotification, _| {
                let update = json!(notice.update);
                let parts = [
                    &update["sessionUpdate"],
                    &update["title"],
                    &update["status"],
                    &update["content"]["text"],
                ];
                updates.lock().push(
                    parts.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" "),
                );
                Ok(())
            },
            on_receive_notification!(),
        )
        .on_receive_request(
            async move |request: RequestPermissionRequest, responder, _| {
                let euros = json!(request.tool_call)["rawInput"]["euros"].clone();
                requests.lock().push(format!("permission for {euros}"));
                let kind = if euros == 5 {
                    PermissionOptionKind::AllowOnce
                } else {
                    PermissionOptionKind::RejectOnce
                };
                let option = request
                    .options
                    .iter()
                    .find(|option| option.kind == kind)
                    .unwrap()
                    .option_id
                    .clone();
                responder.respond(RequestPermissionResponse::new(
                    RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(option)),
                ))
            },
            on_receive_request!(),
        );
    let talk = editor.connect_with(
        ByteStreams::new(to_server.compat_write(), from_server.compat()),
        async |editor: Editor| {
            let offers = editor
                .send_request(InitializeRequest::new(ProtocolVersion::V1))
                .block_task()
                .await?;
            assert!(offers.agent_capabilities.load_session);
            script(editor).await
        },
    );
    talk.await.unwrap();
    server.await.unwrap().unwrap();
    told.lock().clone()
}

async fn prompt(editor: &Editor, session: &SessionId, text: &str) -> protocol::Result<StopReason> {
    let request =
        PromptRequest::new(session.clone(), vec![ContentBlock::Text(TextContent::new(text))]);
    Ok(editor.send_request(request).block_task().await?.stop_reason)
}

#[tokio::test]
async fn an_editor_drives_a_turn_with_permission_requests_and_a_cancellation() {
    let model = Scripted::new()
        .call("pay", json!({"euros": 5}))
        .call("pay", json!({"euros": 500}))
        .say("Paid 5.");
    let model = model.call("wait", "{}").say("Back.");
    let runs = Runs::default();
    let pay = skill(writes("pay").approval(), |_, _| async { Ok(()) });
    let agent =
        Agent::builder(model).skills(pay).skills(hanging(reads("wait"), &runs)).build().unwrap();
    let told = edit(&agent, async |editor| {
        let id = editor.send_request(NewSessionRequest::new("/")).block_task().await?.session_id;
        assert_eq!(prompt(&editor, &id, "Pay.").await?, StopReason::EndTurn);
        let cancel = async {
            runs.reach(1).await;
            editor.send_notification(CancelNotification::new(id.clone()))
        };
        assert_eq!(
            tokio::try_join!(prompt(&editor, &id, "Wait."), cancel)?.0,
            StopReason::Cancelled
        );
        assert_eq!(prompt(&editor, &id, "Hello?").await?, StopReason::EndTurn);
        assert_eq!(
            codes(&agent.open(&*id.0)).await,
            ["ok", "ERROR_PERMISSION_DENIED", "ERROR_CANCELLED"]
        );
        let failure = prompt(&editor, &id, "Past the script.").await.unwrap_err();
        assert_eq!(failure.data.unwrap()["error"]["code"], "ERROR_CONFIG");
        Ok(())
    });
    assert_eq!(
        told.await,
        [
            "tool_call pay",
            "permission for 5",
            "tool_call_update in_progress",
            "tool_call_update completed",
            "tool_call pay",
            "permission for 500",
            "tool_call_update failed",
            "agent_message_chunk Paid 5.",
            "tool_call wait",
            "tool_call_update failed",
            "agent_message_chunk Back.",
        ]
    );
}

#[tokio::test]
async fn a_loaded_session_is_told_again_and_its_question_can_still_be_answered() {
    let todos = json!({"todos": [{"content": "Order", "status": "pending"}]});
    let question = json!({"question": "Which?", "options": ["tea", "coffee"]});
    let model = Scripted::new()
        .call("todo_write", todos)
        .call("ask_user_question", question)
        .say("Coffee.");
    let agent =
        Agent::builder(&model).skill::<AskUserQuestion>().skill::<TodoWrite>().build().unwrap();
    let mut id = SessionId::new("unknown");
    edit(&agent, async |editor| {
        editor
            .send_request(LoadSessionRequest::new(id.clone(), "/"))
            .block_task()
            .await
            .unwrap_err();
        id = editor.send_request(NewSessionRequest::new("/")).block_task().await?.session_id;
        prompt(&editor, &id, "Order.").await.map(drop)
    })
    .await;
    let told = edit(&agent, async |editor| {
        editor.send_request(LoadSessionRequest::new(id.clone(), "/")).block_task().await?;
        prompt(&editor, &id, "2").await.map(drop)
    });
    assert_eq!(
        told.await,
        [
            "user_message_chunk Order.",
            "tool_call todo_write",
            "tool_call_update completed",
            "plan",
            "tool_call ask_user_question",
            "agent_message_chunk \n\nWhich?\n1. tea\n2. coffee",
            "tool_call_update completed",
            "agent_message_chunk Coffee.",
        ]
    );
    assert!(text_of(&model.requests()[2]).ends_with(r#"{"chosen":["coffee"]}"#));
}
