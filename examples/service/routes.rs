//! The HTTP side: a bearer token picks the tenant, and a turn is a stream of server-sent events.

use std::{collections::HashMap, convert::Infallible, sync::Arc};

use autoclaw_core::{
    Value,
    agent::TurnBuilder,
    human::{Answer, Verdict},
    json,
    message::Handle,
    prelude::*,
};
use axum::{
    Extension, Json, Router,
    extract::{Path, Request, State},
    http::StatusCode,
    middleware::{Next, from_fn_with_state},
    response::{IntoResponse, Response, Sse, sse},
    routing::{get, post},
};
use futures_util::{StreamExt, stream};
use tokio::sync::mpsc;

/// Tenants by their tokens.
type Tenants = HashMap<String, String>;
type Answered<T = Response> = std::result::Result<T, Failure>;

pub(crate) fn read_tokens(list: &str) -> Result<Tenants> {
    let entry = |pair: &str| {
        let (tenant, token) = pair.split_once('=').map(|(a, b)| (a.trim(), b.trim()))?;
        (!token.is_empty()).then(|| (token.to_owned(), tenant.to_owned()))
    };
    let malformed = || Error::new(Code::Config, "SERVICE_TOKENS is tenant=token,tenant=token");
    list.split(',').map(entry).collect::<Option<_>>().ok_or_else(malformed)
}

pub(crate) fn router(agent: Agent, tenants: Tenants) -> Router {
    Router::new()
        .route("/sessions/{id}", get(show))
        .route("/sessions/{id}/messages", post(send))
        .route("/sessions/{id}/approvals/{call}", post(decide))
        .route("/sessions/{id}/answers/{call}", post(respond))
        .route("/sessions/{id}/resume", post(resume))
        .layer(from_fn_with_state((agent, Arc::new(tenants)), authenticate))
}

/// Handlers get only the tenant's own agent, so none of them can reach another's sessions.
async fn authenticate(
    State((agent, tenants)): State<(Agent, Arc<Tenants>)>,
    mut request: Request,
    next: Next,
) -> Answered {
    let header = request.headers().get("authorization").and_then(|value| value.to_str().ok());
    let tenant = header.and_then(|header| tenants.get(header.strip_prefix("Bearer ")?));
    let tenant = tenant.ok_or_else(|| Error::new(Code::Auth, "the bearer token is not known"))?;
    request.extensions_mut().insert(agent.for_tenant(tenant.as_str())?);
    Ok(next.run(request).await)
}

async fn show(Extension(agent): Extension<Agent>, Path(id): Path<String>) -> Answered<Json<Value>> {
    Ok(Json(json!({"records": agent.archive().records(id).await?})))
}

#[derive(Deserialize)]
struct Message {
    text: String,
}

async fn send(
    Extension(agent): Extension<Agent>,
    Path(id): Path<String>,
    Json(message): Json<Message>,
) -> Answered {
    events(agent.open(id).send(message.text)).await
}

async fn decide(
    Extension(agent): Extension<Agent>,
    Path((id, call)): Path<(String, Handle)>,
    Json(verdict): Json<Verdict>,
) -> Answered {
    events(agent.open(id).decide(call, verdict)).await
}

async fn respond(
    Extension(agent): Extension<Agent>,
    Path((id, call)): Path<(String, Handle)>,
    Json(answer): Json<Answer>,
) -> Answered {
    events(agent.open(id).respond(call, answer)).await
}

async fn resume(Extension(agent): Extension<Agent>, Path(id): Path<String>) -> Answered {
    events(agent.open(id).resume()).await
}

/// The turn has a task of its own, so it goes on if the client hangs up.
async fn events(turn: TurnBuilder) -> Answered {
    let (sender, mut receiver) = mpsc::unbounded_channel();
    tokio::spawn(turn.stream().for_each(move |update| {
        let _ = sender.send(update);
        async {}
    }));
    // A turn that cannot start is an HTTP error rather than an event.
    let first = receiver.recv().await.transpose()?.map(Ok);
    let updates = stream::iter(first).chain(stream::poll_fn(move |cx| receiver.poll_recv(cx)));
    let events = updates.filter_map(|update| async { event(update).map(Ok::<_, Infallible>) });
    Ok(Sse::new(events).keep_alive(sse::KeepAlive::new()).into_response())
}

fn event(update: Result<Update>) -> Option<sse::Event> {
    let (name, data) = match update {
        Ok(Update::Text(text)) => ("text", json!(text)),
        Ok(Update::Restart) => ("restart", json!({})),
        Ok(Update::Logged(record)) => ("record", json!(record)),
        Ok(Update::Done(Reply { outcome, text, waiting, .. })) => {
            ("done", json!({"outcome": outcome, "text": text, "waiting": waiting}))
        }
        Ok(_) => return None,
        Err(error) => ("error", error.to_json()),
    };
    Some(sse::Event::default().event(name).data(data.to_string()))
}

struct Failure(Error);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let status = match self.0.code() {
            Code::Auth => StatusCode::UNAUTHORIZED,
            Code::InvalidInput => StatusCode::BAD_REQUEST,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::SessionBusy => StatusCode::CONFLICT,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        (status, Json(self.0.to_json())).into_response()
    }
}
