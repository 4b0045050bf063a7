//! A bearer token says who is calling. A real service would ask its identity provider here.

use std::{collections::HashMap, sync::Arc};

use autoclaw_core::{
    agent::TurnBuilder,
    memory::{Memory, Notes},
    prelude::*,
};
use axum::{
    extract::FromRequestParts,
    http::{StatusCode, request::Parts},
};

/// The context of each turn.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct User {
    pub(crate) name: String,
}

/// All that a handler gets, so that none can reach another tenant's or another user's data.
#[derive(Clone)]
pub(crate) struct Caller {
    agent: Agent,
    user: User,
    pub(crate) notes: Notes,
}

/// By their tokens.
pub(crate) type Callers = Arc<HashMap<String, Caller>>;

impl Caller {
    pub(crate) fn session(&self, chat: &str) -> Session {
        self.agent.open(format!("{}/{chat}", self.user.name))
    }

    pub(crate) async fn chats(&self, after: Option<&str>, limit: usize) -> Result<Vec<String>> {
        let prefix = format!("{}/", self.user.name);
        let after = after.map(|chat| format!("{prefix}{chat}").into());
        let ids = self.agent.archive().list_under(&prefix, after.as_ref(), limit).await?;
        Ok(ids.iter().map(|id| id.as_str().trim_prefix(&prefix).into()).collect())
    }

    pub(crate) fn identify(&self, turn: TurnBuilder) -> TurnBuilder {
        turn.context(&self.user).instructions(format!("You are talking to {}.", self.user.name))
    }
}

impl FromRequestParts<Callers> for Caller {
    type Rejection = StatusCode;

    async fn from_request_parts(
        request: &mut Parts,
        callers: &Callers,
    ) -> Result<Self, StatusCode> {
        let header = request.headers.get("authorization").and_then(|value| value.to_str().ok());
        let caller = header.and_then(|header| callers.get(header.strip_prefix("Bearer ")?));
        caller.cloned().ok_or(StatusCode::UNAUTHORIZED)
    }
}

pub(crate) fn read_tokens(list: &str, agent: &Agent, memory: &Memory) -> Result<Callers> {
    let mut callers = HashMap::new();
    for entry in list.split(',') {
        let malformed = || Error::new(Code::Config, "SERVICE_TOKENS is tenant/user=token,…");
        let (who, token) = entry.split_once('=').ok_or_else(malformed)?;
        let (tenant, name) = who.trim().rsplit_once('/').ok_or_else(malformed)?;
        if token.trim().is_empty() {
            return Err(malformed());
        }
        let agent = agent.for_tenant(tenant)?;
        let notes = memory.notes(&agent, name);
        callers
            .insert(token.trim().into(), Caller { agent, user: User { name: name.into() }, notes });
    }
    Ok(Arc::new(callers))
}
