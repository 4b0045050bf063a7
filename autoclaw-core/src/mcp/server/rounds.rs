//! Keeps a call's questions and answers between the rounds of protocol 2026-07-28.
//!
//! The host gets only a random ticket, which is good once and for the same call. So an approval can
//! neither be moved to other arguments nor used twice.

use std::{
    collections::VecDeque,
    hash::{BuildHasher, RandomState},
};

use parking_lot::Mutex;
use rmcp::model::CallToolRequestParams;
use serde_json::Value;

use crate::state::SessionId;

/// Past this many open tickets the oldest is forgotten, and its user is asked again.
const MAX_OPEN: usize = 4096;

/// A keyed hash of a call or a question, which no host can predict.
pub(super) type Digest = u64;

#[derive(Default)]
pub(super) struct Tickets {
    key: RandomState,
    open: Mutex<VecDeque<Ticket>>,
}

struct Ticket {
    id: String,
    call: Digest,
    answered: Vec<(Digest, Value)>,
    asked: Digest,
}

/// The key under which the one question of a round is sent, and its reply comes back.
pub(super) fn request_key(answered: usize) -> String {
    (answered + 1).to_string()
}

impl Tickets {
    pub(super) fn digest(&self, text: &str) -> Digest {
        self.key.hash_one(text)
    }

    pub(super) fn digest_of_call(&self, request: &CallToolRequestParams) -> Digest {
        let mut arguments = Value::from(request.arguments.clone().unwrap_or_default());
        arguments.sort_all_objects();
        self.key.hash_one((&request.name, arguments.to_string()))
    }

    /// A ticket for `call`, which has `answered` so far and now waits for the reply to `asked`.
    pub(super) fn issue(
        &self,
        call: Digest,
        answered: Vec<(Digest, Value)>,
        asked: Digest,
    ) -> String {
        let id = SessionId::random().to_string();
        let mut open = self.open.lock();
        if open.len() == MAX_OPEN {
            open.pop_front();
        }
        open.push_back(Ticket { id: id.clone(), call, answered, asked });
        id
    }

    /// Each question that has been put for this very call, with its reply.
    pub(super) fn redeem(
        &self,
        request: &CallToolRequestParams,
        call: Digest,
    ) -> Vec<(Digest, Value)> {
        let mut open = self.open.lock();
        let fits = |ticket: &Ticket| {
            Some(&ticket.id) == request.request_state.as_ref() && ticket.call == call
        };
        let Some(mut ticket) = open.iter().position(fits).and_then(|at| open.remove(at)) else {
            return Vec::new();
        };
        let key = request_key(ticket.answered.len());
        if let Some(reply) = request.input_responses.as_ref().and_then(|replies| replies.get(&key))
        {
            ticket.answered.push((ticket.asked, reply.clone()));
        }
        ticket.answered
    }
}
