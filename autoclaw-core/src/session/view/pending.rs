//! A reply that waits for the results of its calls.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{
    human::{Answer, Approval, Question, Verdict, Via},
    message::{
        Finish, Handle, Input, Message, Part, Response, ToolCall, ToolResult, UsageByModel, json,
    },
    session::{CallResult, Numbering},
};

/// A call that has no result yet.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PendingCall {
    /// The handle that its result will have.
    pub handle: Handle,
    /// The call, as the model wrote it.
    pub call: ToolCall,
    /// Whether the reply that held it was cut off.
    pub cut_off: bool,
    /// What had to be mended in order to read it as a call.
    #[serde(default)]
    pub repairs: Vec<String>,
    /// Whether it has side effects and has begun to run.
    pub started: bool,
    /// What a person was asked about it.
    pub approval: Option<Approval>,
    /// When, in milliseconds since 1970.
    pub asked_at: u64,
    /// What they decided.
    pub verdict: Option<Verdict>,
    /// What the skill has asked so far, and the answers.
    pub questions: Vec<(Question, Option<Answer>)>,
    /// The delegates that have worked for it, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) delegates: BTreeMap<String, Delegate>,
}

/// What a delegate has last reported.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Delegate {
    pub(crate) usage: UsageByModel,
    pub(crate) is_open: bool,
    pub(crate) has_acted: bool,
}

impl PendingCall {
    fn new(handle: Handle, call: ToolCall) -> Self {
        Self {
            handle,
            call,
            cut_off: false,
            repairs: Vec::new(),
            started: false,
            approval: None,
            asked_at: 0,
            verdict: None,
            questions: Vec::new(),
            delegates: BTreeMap::new(),
        }
    }

    /// The way by which it has come, if it is a sub-agent's call.
    pub fn via(&self) -> Option<&Via> {
        self.approval.as_ref()?.via.as_ref()
    }

    /// Whether any of its delegates has begun a call with effects.
    pub(crate) fn has_a_delegate_acted(&self) -> bool {
        self.delegates.values().any(|delegate| delegate.has_acted)
    }

    /// The approval that the call is waiting for.
    pub fn open_approval(&self) -> Option<&Approval> {
        self.approval.as_ref().filter(|_| self.verdict.is_none())
    }

    /// The question whose answer the call is waiting for.
    pub fn open_question(&self) -> Option<&Question> {
        self.questions.last().filter(|(_, answer)| answer.is_none()).map(|(question, _)| question)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Pending {
    handle: Handle,
    /// The reply, mended so that any provider takes it back.
    parts: Vec<Part>,
    slots: Vec<Slot>,
    /// Sub-agents' calls about which a person has been asked.
    pub(super) relayed: Vec<PendingCall>,
    /// Messages that came while calls were open. They follow the results.
    deferred: Vec<(Handle, Input)>,
    /// The model goes on from it, so it is sent back even if it says nothing.
    #[serde(default)]
    is_paused: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Slot {
    call: PendingCall,
    /// Where the call is in `parts`.
    part: usize,
    result: Option<ToolResult>,
}

impl Pending {
    pub(super) fn new(handle: Handle, response: &Response, taken: &BTreeSet<String>) -> Self {
        let mut parts = response.parts.clone();
        let mut slots = Vec::new();
        let mut fresh = BTreeSet::new();
        for (index, part) in parts.iter_mut().enumerate() {
            let Part::Call(call) = part else { continue };
            let handle = Numbering::of_call(handle, slots.len());
            if call.id.is_empty() {
                call.id = format!("call_{}", handle.0);
            }
            while taken.contains(&call.id) || !fresh.insert(call.id.clone()) {
                call.id = format!("{}_{}", call.id, handle.0);
            }
            let repairs = response.repairs.iter().filter(|(place, _)| *place == slots.len());
            let pending = PendingCall {
                cut_off: response.finish != Finish::Complete,
                repairs: repairs.map(|(_, repair)| repair.clone()).collect(),
                ..PendingCall::new(handle, call.clone())
            };
            slots.push(Slot { call: pending, part: index, result: None });
            call.name = legal_name(&call.name);
        }
        let is_paused = response.finish == Finish::Paused;
        Self { handle, parts, slots, relayed: Vec::new(), deferred: Vec::new(), is_paused }
    }

    pub(super) fn open(&self) -> impl Iterator<Item = &PendingCall> {
        self.slots.iter().filter(|slot| slot.result.is_none()).map(|slot| &slot.call)
    }

    fn index(&self, handle: Handle) -> Option<usize> {
        let index = usize::try_from(handle.0.checked_sub(self.handle.0 + 1)?).ok()?;
        self.slots.get(index)?.result.is_none().then_some(index)
    }

    pub(super) fn get(&self, handle: Handle) -> Option<&PendingCall> {
        match self.index(handle) {
            Some(index) => Some(&self.slots[index].call),
            None => self.relayed.iter().find(|call| call.handle == handle),
        }
    }

    pub(super) fn get_mut(&mut self, handle: Handle) -> Option<&mut PendingCall> {
        match self.index(handle) {
            Some(index) => Some(&mut self.slots[index].call),
            None => self.relayed.iter_mut().find(|call| call.handle == handle),
        }
    }

    /// Takes in a sub-agent's call, in the place of any earlier form of it.
    pub(super) fn relay(&mut self, approval: &Approval) {
        self.relayed.retain(|earlier| earlier.via() != approval.via.as_ref());
        let call = ToolCall::new(&approval.skill, approval.arguments.to_string());
        self.relayed.push(PendingCall::new(approval.call, call));
    }

    pub(super) fn defer(&mut self, handle: Handle, input: Input) {
        self.deferred.push((handle, input));
    }

    pub(super) fn resolve(&mut self, result: &CallResult) {
        let Some(index) = self.index(result.call) else { return };
        self.relayed.retain(|call| call.via().is_some_and(|via| via.call != result.call));
        let slot = &mut self.slots[index];
        let Some(Part::Call(call)) = self.parts.get_mut(slot.part) else { return };
        // Servers reject broken arguments for as long as they stay in the history.
        if !json::is_object(&call.arguments) {
            let mended = result.arguments.as_ref().filter(|value| value.is_object());
            call.arguments = mended.map_or_else(|| "{}".into(), ToString::to_string);
        }
        slot.result = Some(ToolResult {
            handle: result.call,
            id: call.id.clone(),
            name: call.name.clone(),
            content: result.content(),
            is_error: result.result.is_err(),
        });
    }

    pub(super) fn into_messages(self) -> impl Iterator<Item = (Handle, Message)> {
        // Providers reject an assistant message that says nothing.
        let speaks = self.parts.iter().any(|part| match part {
            Part::Text(text) | Part::Refusal(text) => !text.trim().is_empty(),
            Part::Call(_) => true,
            Part::Reasoning(_) => false,
            Part::Opaque(_) => self.is_paused,
        });
        let reply = speaks.then_some((self.handle, Message::Assistant(self.parts)));
        let results: Vec<_> = self.slots.into_iter().filter_map(|slot| slot.result).collect();
        let results =
            results.first().map(|first| first.handle).zip(Some(Message::Results(results)));
        let deferred =
            self.deferred.into_iter().map(|(handle, input)| (handle, Message::User(input)));
        reply.into_iter().chain(results).chain(deferred)
    }
}

/// A model can invent a name that its own provider then refuses to read back.
fn legal_name(name: &str) -> String {
    let legal = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    if name.is_empty() { "unnamed".into() } else { name.chars().take(64).map(legal).collect() }
}
