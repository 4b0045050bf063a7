//! Reaches the host's user through elicitation.
//!
//! Up to protocol 2025-11-25 the server asks while the call is open. From 2026-07-28 the call ends
//! with the question, and the host calls again with the answer.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use rmcp::{
    Peer, RoleServer,
    model::{
        CallToolRequestParams, ClientResult, ElicitRequest, ElicitResult, ElicitationAction,
        InputRequest, InputRequiredResult, ServerRequest,
    },
    service::RequestContext,
};
use serde_json::{Value, json};

use super::rounds::{Digest, Tickets, request_key};
use crate::{
    error::{Code, Error, Result},
    human::{Answer, Approval, Human, Question, Verdict},
    message::visible,
    state::SessionKey,
};

pub(super) struct Asker {
    /// `None` if the host cannot ask its user.
    peer: Option<Peer<RoleServer>>,
    /// `None` if the host can be asked while the call is open.
    rounds: Option<Mutex<Rounds>>,
}

struct Rounds {
    tickets: Arc<Tickets>,
    call: Digest,
    /// The earlier rounds' questions, with their replies.
    answered: Vec<(Digest, Value)>,
    /// How many of them this round has used.
    used: usize,
    needed: Option<(Digest, ElicitRequest)>,
}

impl Asker {
    pub(super) fn new(
        request: &CallToolRequestParams,
        host: &RequestContext<RoleServer>,
        tickets: &Arc<Tickets>,
    ) -> Self {
        // A host that names no mode takes forms, as before there were modes.
        let modes = host.client_capabilities().and_then(|offers| offers.elicitation.clone());
        let takes_forms = modes.is_some_and(|modes| modes.form.is_some() || modes.url.is_none());
        let rounds =
            host.protocol_version().filter(|version| !version.has_initialize()).map(|_| {
                let call = tickets.digest_of_call(request);
                let answered = tickets.redeem(request, call);
                Mutex::new(Rounds {
                    tickets: tickets.clone(),
                    call,
                    answered,
                    used: 0,
                    needed: None,
                })
            });
        Self { peer: takes_forms.then(|| host.peer.clone()), rounds }
    }

    /// The question with which the call has to end, if there is one.
    pub(super) fn needed(&self) -> Option<InputRequiredResult> {
        let rounds = &mut *self.rounds.as_ref()?.lock();
        let (asked, question) = rounds.needed.take()?;
        let answered = rounds.answered[..rounds.used].to_vec();
        let request = (request_key(answered.len()), InputRequest::Elicitation(question));
        let ticket = rounds.tickets.issue(rounds.call, answered, asked);
        Some(InputRequiredResult::new(Some([request].into()), Some(ticket)))
    }

    /// The value that the user gives to a form of one field.
    async fn elicit(&self, message: &str, field: Value, can_wait: bool) -> Result<Value> {
        let peer = self
            .peer
            .as_ref()
            .ok_or_else(|| refused("a person has to be asked, and this host cannot ask"))?;
        let form =
            json!({"type": "object", "properties": {"answer": field}, "required": ["answer"]});
        let request = ElicitRequest::new(serde_json::from_value(
            json!({"message": message, "requestedSchema": form}),
        )?);
        let reply: ElicitResult = match &self.rounds {
            None => match peer.send_request(ServerRequest::ElicitRequest(request)).await {
                Ok(ClientResult::ElicitResult(reply)) => reply,
                _ => return Err(refused("the host did not answer")),
            },
            Some(_) if !can_wait => {
                return Err(refused("a skill with side effects cannot ask through this host"));
            }
            Some(rounds) => {
                let rounds = &mut *rounds.lock();
                let asked = rounds.tickets.digest(message);
                let earlier = rounds.answered.get(rounds.used).filter(|(then, _)| *then == asked);
                let Some((_, reply)) = earlier else {
                    rounds.needed = Some((asked, request));
                    return Err(refused("the question has not been answered"));
                };
                rounds.used += 1;
                serde_json::from_value(reply.clone())?
            }
        };
        let content = reply.content.filter(|_| reply.action == ElicitationAction::Accept);
        content
            .map(|content| content["answer"].clone())
            .ok_or_else(|| refused("the person declined"))
    }
}

#[async_trait]
impl Human for Asker {
    async fn approve(&self, _session: &SessionKey, approval: &Approval) -> Result<Verdict> {
        let mut message = format!("Run `{}` with {:#}?", approval.skill, approval.arguments);
        if approval.by_skill {
            message += &format!("\nYou are asked because {}.", approval.reason);
        }
        let field = json!({"type": "boolean", "title": "Run it"});
        Ok(match self.elicit(&visible(&message), field, true).await? {
            Value::Bool(true) => Verdict::Allow,
            _ => Verdict::Deny { reason: "the person said no".into() },
        })
    }

    async fn ask(&self, _session: &SessionKey, question: &Question) -> Result<Option<Answer>> {
        let choice = json!({"type": "string", "enum": question.options});
        let field = match (question.options.is_empty(), question.multiple) {
            (true, _) => json!({"type": "string"}),
            (false, false) => choice,
            (false, true) => json!({"type": "array", "items": choice}),
        };
        let answer = match self.elicit(&question.text, field, question.can_wait).await? {
            Value::String(text) => question.read_answer(&text),
            Value::Array(chosen) => Answer::choose(chosen.iter().filter_map(Value::as_str)),
            _ => Answer::default(),
        };
        question.check(&answer).map(|()| Some(answer))
    }
}

fn refused(why: &str) -> Error {
    Error::new(Code::PermissionDenied, why)
}
