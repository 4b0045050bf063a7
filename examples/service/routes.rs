//! The HTTP side. One chat can be reached in the protocol of the Vercel AI SDK, and in AG-UI.

use autoclaw_core::{
    Error, Value,
    conversation::Page,
    json,
    web::{EventStream, Failure, ag_ui, ai_sdk},
};
use axum::{
    Json, Router,
    body::Body,
    extract::{DefaultBodyLimit, Path, Query},
    http::StatusCode,
    response::{AppendHeaders, IntoResponse, Response},
    routing::{delete, get, post},
};
use serde::Deserialize;

use crate::auth::{Caller, Callers};

const PAGE: usize = 20;
/// A client sends its uploads in Base64, inside the request.
const MAX_BODY_BYTES: usize = 32 << 20;

type Answer<T = Json<Value>> = Result<T, Refusal>;

pub(crate) fn router(callers: Callers) -> Router {
    Router::new()
        .route("/ai-sdk", post(chat_ai_sdk))
        .route("/ai-sdk/{chat}", get(reload_ai_sdk))
        .route("/ag-ui", post(chat_ag_ui))
        .route("/ag-ui/{chat}", get(reload_ag_ui))
        .route("/chats", get(list_chats))
        .route("/stop/{chat}", post(stop))
        .route("/memory", get(list_notes))
        .route("/memory/{id}", delete(delete_note))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(callers)
}

async fn chat_ai_sdk(caller: Caller, Json(request): Json<ai_sdk::Request>) -> Answer<Response> {
    let session = caller.session(&request.id);
    Ok(respond(request.run(&session, |turn| caller.identify(turn)).await?))
}

async fn chat_ag_ui(caller: Caller, Json(request): Json<ag_ui::Request>) -> Answer<Response> {
    let session = caller.session(&request.thread_id);
    Ok(respond(request.run(&session, |turn| caller.identify(turn)).await?))
}

fn respond(events: EventStream) -> Response {
    (AppendHeaders(events.headers()), Body::from_stream(events)).into_response()
}

#[derive(Deserialize)]
struct Cursor {
    before: Option<u64>,
    after: Option<String>,
}

async fn page(caller: &Caller, chat: &str, cursor: &Cursor) -> Answer<Page> {
    Ok(caller.session(chat).conversation().before(cursor.before).last(PAGE).await?)
}

async fn reload_ai_sdk(caller: Caller, chat: Path<String>, cursor: Query<Cursor>) -> Answer {
    let page = page(&caller, &chat, &cursor).await?;
    Ok(Json(json!({"messages": ai_sdk::messages(&page), "earlier": page.earlier})))
}

async fn reload_ag_ui(caller: Caller, chat: Path<String>, cursor: Query<Cursor>) -> Answer {
    let page = page(&caller, &chat, &cursor).await?;
    Ok(Json(json!({
        "messages": ag_ui::messages(&page),
        "interrupts": ag_ui::interrupts(&page),
        "earlier": page.earlier,
    })))
}

async fn list_chats(caller: Caller, cursor: Query<Cursor>) -> Answer {
    Ok(Json(json!(caller.chats(cursor.after.as_deref(), PAGE).await?)))
}

async fn stop(caller: Caller, chat: Path<String>) -> Answer {
    Ok(Json(json!({"stopped": caller.session(&chat).cancel_anywhere().await?})))
}

async fn list_notes(caller: Caller, cursor: Query<Cursor>) -> Answer {
    Ok(Json(json!(caller.notes.list(cursor.before, PAGE).await?)))
}

async fn delete_note(caller: Caller, Path(id): Path<u64>) -> Answer {
    Ok(Json(json!({"deleted": caller.notes.delete(id).await?})))
}

struct Refusal(Failure);

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        eprintln!("{error}");
        Self(Failure::from(&error))
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.0.status()).unwrap_or_default();
        (status, Json(self.0)).into_response()
    }
}
