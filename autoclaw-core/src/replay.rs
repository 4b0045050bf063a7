//! What the testkit needs in order to replay a transcript. It is no part of the API, and can change in
//! any release.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    agent::{AgentBuilder, Session},
    error::{Error, Result},
    hook::{ModelCall, Turn},
    human::{Approval, Verdict},
    message::{Response, Route, field_order},
    provider::{Model, Provider},
    session::{Event, Transcript, View},
    skill::{Context, DynSkill, Schema},
    state::Secrets,
};

/// A model that passes for `route` while `provider` plays back replies from a log.
pub fn stand_in(route: &Route, provider: impl Provider) -> Model {
    Model::stand_in(route, provider)
}

/// A schema that shows a model `advertised`, and accepts any value.
pub fn unchecked_schema(advertised: Value) -> Result<Schema> {
    Schema::unchecked(advertised)
}

/// `schema` with no word on the order of its fields.
pub fn without_field_order(schema: &Value) -> Value {
    field_order::forgotten(schema.clone())
}

/// `agent` with the policy from a transcript's header.
pub fn pin_policy(agent: AgentBuilder, policy: &Value) -> AgentBuilder {
    agent.pinned_policy(policy)
}

/// Removes the agent's sources of skills. Returns whether it had any.
pub fn remove_sources(agent: &mut AgentBuilder) -> bool {
    !std::mem::take(&mut agent.sources).is_empty()
}

/// The name that format 1 gave `skill`, if its type is generic.
pub fn family(skill: &DynSkill) -> Option<&str> {
    skill.definition().family.as_deref()
}

/// Puts a sub-agent's recorded `approval` to the person behind `cx`.
pub async fn relay(cx: &Context, approval: &Approval) -> Result<Verdict> {
    cx.call.human.approve(&cx.call.session, approval).await
}

/// Logs any event that fits the log so far.
pub async fn append(turn: &Turn, event: Event) -> Result<()> {
    turn.append(event).await
}

/// Logs `events` while no turn is running.
pub async fn append_between_turns(session: &Session, events: Vec<Event>) -> Result<()> {
    session.between_turns(|turn| async move { turn.append_together(events).await }).await
}

/// Sends `call` to its model, past all the middleware further in.
pub async fn send(turn: &Turn, call: ModelCall) -> Result<Response> {
    turn.send(call).await
}

/// Every secret that the turn knows.
pub fn secrets(turn: &Turn) -> Arc<Secrets> {
    turn.secrets()
}

/// `transcript` with each patch of the state replaced by the whole value that it leads to.
pub fn with_whole_state(mut transcript: Transcript) -> Result<Transcript> {
    let mut view = View::default();
    for event in &mut transcript.events {
        view.apply(event, 0)?;
        let Some((writes, patches)) = event.state_mut() else { continue };
        for key in std::mem::take(patches).into_keys() {
            let whole = view.values().get(&key).cloned().unwrap_or_default();
            writes.insert(key, whole);
        }
    }
    Ok(transcript)
}

/// The exit code, if `error` is that of a workflow's step whose script has failed.
#[cfg_attr(not(feature = "workflow"), allow(unused_variables, reason = "no step can fail"))]
pub fn exit_code(error: &Error) -> Option<i64> {
    #[cfg(feature = "workflow")]
    if let Some(failed) = error.caused_by::<crate::workflow::ScriptFailed>() {
        return Some(failed.exit_code);
    }
    None
}

/// The stock middleware that answers an unusable reply, which [`send`] passes by.
pub fn ask_again() -> impl crate::hook::Middleware {
    crate::policy::AskAgain
}
