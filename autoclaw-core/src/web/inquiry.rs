//! Gives each thing that a person is asked an id, which a reply has to name. No later one has it, so a
//! reply that is sent twice decides nothing else.

use crate::{
    conversation::Call,
    human::{Approval, Question},
    message::Handle,
    session::PendingCall,
};

#[derive(Clone, Copy)]
pub(super) enum Inquiry<'a> {
    Approval(&'a Approval),
    /// With its number among its call's, from 1.
    Question(&'a Question, usize),
}

impl<'a> Inquiry<'a> {
    /// What `call` is waiting for.
    pub(super) fn of_pending(call: &'a PendingCall) -> Option<Self> {
        let question = || Some(Self::Question(call.open_question()?, call.questions.len()));
        call.open_approval().map(Self::Approval).or_else(question)
    }

    /// The same, for a call of a turn that is waiting.
    pub(super) fn of_shown(call: &'a Call) -> Option<Self> {
        match (&call.approval, call.questions.last()) {
            _ if call.result.is_some() => None,
            (Some(approval), _) if call.is_approved.is_none() => Some(Self::Approval(approval)),
            (_, Some((question, None))) => Some(Self::Question(question, call.questions.len())),
            _ => None,
        }
    }

    pub(super) fn id(self) -> String {
        match self {
            Self::Approval(Approval { call: Handle(call), .. }) => call.to_string(),
            Self::Question(Question { call: Handle(call), .. }, number) => {
                format!("{call}.{number}")
            }
        }
    }
}
