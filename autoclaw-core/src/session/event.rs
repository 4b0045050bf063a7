use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{CallResult, Compacted, Offering, Origin, Outcome, SkillFilter};
use crate::{
    error::{Code, Error},
    human::{Answer, Approval, Question, Verdict},
    message::{
        Handle, Input, Note, Prompt, Response, Route, ToolChoice, ToolSpec, Usage, UsageByModel,
    },
    state::{Patches, Permissions, SessionId, Values},
};

/// One thing that happened in a session.
///
/// Later versions add variants and fields, so match with `..` and a last arm for the rest.
///
/// ```
/// use autoclaw_core::session::Event;
///
/// fn describe(event: &Event) -> Option<String> {
///     match event {
///         Event::User(input) => Some(format!("the user said: {}", input.text())),
///         Event::TurnEnded { outcome, .. } => Some(format!("the turn ended: {outcome:?}")),
///         _ => None,
///     }
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// The system prompt and tools from here on. Logged only when they change.
    Prompt(Arc<Prompt>),
    /// The model from here on. Logged only when it changes.
    Route(Route),
    /// Which skills start each request from here on. Logged only when that changes.
    Offering(Offering),
    /// The model has these deferred skills from here on, until a compaction unloads them.
    #[non_exhaustive]
    SkillsLoaded {
        /// Their names.
        names: Vec<String>,
        /// Those of them that are the SDK's own, which the prompt does not list.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        definitions: Vec<ToolSpec>,
        /// Whether the SDK's own middleware chose them. A replay loads such skills as it was recorded.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        stock: bool,
    },
    /// The most that calls may do from here on, whichever agent runs them.
    #[non_exhaustive]
    Permissions {
        /// That limit.
        limit: Permissions,
    },
    /// A turn begins.
    #[non_exhaustive]
    TurnStarted {
        /// The schema of the typed answer that the turn must give.
        #[serde(skip_serializing_if = "Option::is_none")]
        answer: Option<Arc<Value>>,
        /// Who or what started it.
        #[serde(default, skip_serializing_if = "Origin::is_user")]
        origin: Origin,
        /// What the application says about it, such as who is asking. No model sees this.
        #[serde(skip_serializing_if = "Option::is_none")]
        context: Option<Arc<Value>>,
        /// The session whose call this one works for.
        #[serde(skip_serializing_if = "Option::is_none")]
        parent: Option<SessionId>,
        /// What the model has to do in the first step.
        #[serde(default, skip_serializing_if = "ToolChoice::is_auto")]
        tool_choice: ToolChoice,
        /// What the application tells the model for this turn.
        #[serde(skip_serializing_if = "Option::is_none")]
        instructions: Option<String>,
        /// Which skills it may use.
        #[serde(default, skip_serializing_if = "SkillFilter::is_open")]
        skills: SkillFilter,
        /// The application's own id for the user's message.
        #[serde(skip_serializing_if = "Option::is_none")]
        message_id: Option<String>,
        /// Whether it takes the place of the turn before, whose messages and writes are then undone.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        replaces: bool,
    },
    /// The turn is put aside until a person has replied.
    TurnPaused,
    /// A turn that was waiting, was interrupted or had failed goes on.
    TurnResumed,
    /// A message from the user: the request of a turn, or one that steers it.
    User(Input),
    /// A message from middleware.
    Note(Note),
    /// The model's reply to a step's request, as middleware has passed it on.
    Reply(Response),
    /// A model's reply to a step's request that was not passed straight on: it was unusable, or
    /// middleware changed it, refused it or asked something more. It never joins the history, and it
    /// holds the usage.
    #[non_exhaustive]
    Draft {
        /// The model that was asked.
        model: String,
        /// Its reply. Calls in it are never run.
        response: Response,
    },
    /// A request beside the conversation, such as for a summary, and its reply.
    #[non_exhaustive]
    Aside {
        /// What was asked.
        #[serde(flatten)]
        request: Aside,
        /// The model that was asked.
        model: String,
        /// Its reply. Calls in it are never run.
        response: Response,
    },
    /// A request to a model failed, or was cancelled.
    #[non_exhaustive]
    RequestFailed {
        /// Why.
        error: Error,
        /// The request, if it was an aside.
        #[serde(skip_serializing_if = "Option::is_none")]
        aside: Option<Aside>,
        /// What had come of it by then, if it cost anything.
        #[serde(skip_serializing_if = "Option::is_none")]
        partial: Option<Box<PartialReply>>,
    },
    /// The failed request is about to be sent again.
    #[non_exhaustive]
    Retrying {
        /// 1 for the first retry.
        attempt: u32,
    },
    /// The request goes to the next model of the fallback chain.
    #[non_exhaustive]
    FellBack {
        /// That model.
        to: String,
        /// Why the one before could not serve.
        because: Code,
    },
    /// A call waits for a person.
    ApprovalAsked(Approval),
    /// The person decided.
    #[non_exhaustive]
    ApprovalAnswered {
        /// The call.
        call: Handle,
        /// The decision.
        verdict: Verdict,
    },
    /// A running skill asked a person.
    QuestionAsked(Question),
    /// The person answered the call's last question.
    #[non_exhaustive]
    QuestionAnswered {
        /// The call.
        call: Handle,
        /// The answer.
        answer: Answer,
    },
    /// A call with side effects is about to run. Without a result, its outcome is unknown.
    #[non_exhaustive]
    CallStarted {
        /// The call.
        call: Handle,
        /// Whether it is to a sub-agent. That has no effects until a report says that it has acted.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_sub_agent: bool,
    },
    /// How far a delegate has got with its work for a call.
    #[non_exhaustive]
    Delegated {
        /// The call.
        call: Handle,
        /// The delegate's name.
        name: String,
        /// All that it has used for the call so far, with its own delegates.
        usage: UsageByModel,
        /// Whether it has a turn under way, or one that waits.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_open: bool,
        /// Whether it has begun a call with effects, or one of its own delegates has.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        has_acted: bool,
    },
    /// A call ended.
    Result(CallResult),
    /// The application or middleware changed the state.
    #[non_exhaustive]
    State {
        /// The new values that are logged whole.
        #[serde(default, skip_serializing_if = "Values::is_empty")]
        writes: Values,
        /// The changes to large values.
        #[serde(default, skip_serializing_if = "Patches::is_empty")]
        patches: Patches,
    },
    /// The history that the model sees was made smaller.
    Compacted(Compacted),
    /// An overflow error showed how large a model's window is.
    #[non_exhaustive]
    WindowLearned {
        /// The model.
        model: String,
        /// The window.
        tokens: u64,
        /// The error gave no figure. Such a guess lasts only until the turn ends.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        guessed: bool,
    },
    /// The model's next reply is the last of this turn.
    #[non_exhaustive]
    Concluding {
        /// The kind of the note that told the model so.
        by: String,
        /// How the turn ends if that reply is an answer.
        outcome: Outcome,
    },
    /// The turn ended with a reply.
    #[non_exhaustive]
    TurnEnded {
        /// How.
        outcome: Outcome,
    },
    /// The turn ended with an error.
    #[non_exhaustive]
    TurnFailed {
        /// The error.
        error: Error,
    },
    /// An application's own event. A model never sees it.
    #[non_exhaustive]
    Custom {
        /// What sort of event it is.
        name: String,
        /// Its content.
        data: Value,
    },
}

impl Event {
    /// For middleware that loads skills by a policy of the SDK's, which a golden transcript does not pin.
    pub fn stock_skills_loaded(names: Vec<String>, definitions: Vec<ToolSpec>) -> Self {
        Self::SkillsLoaded { names, definitions, stock: true }
    }

    /// For middleware that is about to send a request again. `attempt` is 1 for the first retry.
    pub fn retrying(attempt: u32) -> Self {
        Self::Retrying { attempt }
    }

    /// For middleware that sends a request on to the model `to`.
    pub fn fell_back(to: impl Into<String>, because: Code) -> Self {
        Self::FellBack { to: to.into(), because }
    }

    /// For middleware that has learnt, or only `guessed`, the window of `model`.
    pub fn window_learned(model: impl Into<String>, tokens: u64, guessed: bool) -> Self {
        Self::WindowLearned { model: model.into(), tokens, guessed }
    }

    /// For middleware that has asked a person about `call`.
    pub fn approval_answered(call: Handle, verdict: Verdict) -> Self {
        Self::ApprovalAnswered { call, verdict }
    }

    /// An event of your own.
    pub fn custom(name: impl Into<String>, data: Value) -> Self {
        Self::Custom { name: name.into(), data }
    }

    /// The start of a turn that has nothing but its message.
    pub(crate) fn plain_turn() -> Self {
        Self::TurnStarted {
            answer: None,
            origin: Origin::User,
            context: None,
            parent: None,
            tool_choice: ToolChoice::Auto,
            instructions: None,
            skills: SkillFilter::default(),
            message_id: None,
            replaces: false,
        }
    }

    pub(crate) fn state(writes: Values) -> Self {
        Self::State { writes, patches: Patches::new() }
    }

    /// The call that this event is about, if it is about one.
    pub fn call(&self) -> Option<Handle> {
        match self {
            Self::ApprovalAsked(Approval { call, .. })
            | Self::ApprovalAnswered { call, .. }
            | Self::QuestionAsked(Question { call, .. })
            | Self::QuestionAnswered { call, .. }
            | Self::CallStarted { call, .. }
            | Self::Delegated { call, .. }
            | Self::Result(CallResult { call, .. }) => Some(*call),
            _ => None,
        }
    }
}

/// What a request that failed or was cancelled had brought by then. It never joins the history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PartialReply {
    /// The model that was asked.
    pub model: String,
    /// The words that had been streamed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub text: String,
    /// What the request used, by the provider's count or else by our estimate.
    pub usage: Usage,
}

/// A request whose reply does not join the conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Aside {
    /// What it is for, such as `summary`.
    pub purpose: String,
    /// With `Some(n)`, the request starts with the session's system prompt, its tools and the
    /// first `n` messages, which the server may have cached. With `None` it is the instruction
    /// alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep: Option<usize>,
    /// The last message of the request.
    pub instruction: String,
    /// Whether the SDK's own middleware asked. A replay takes such a request as it was recorded.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stock: bool,
}

impl Aside {
    /// A request of one message, with no system prompt and no tools.
    pub fn new(purpose: impl Into<String>, instruction: impl Into<String>) -> Self {
        Self { purpose: purpose.into(), keep: None, instruction: instruction.into(), stock: false }
    }

    /// Puts the session's prompt and its first `messages` in front of the instruction.
    #[must_use]
    pub fn after(mut self, messages: usize) -> Self {
        self.keep = Some(messages);
        self
    }

    /// Marks it as [`stock`](Self::stock).
    #[must_use]
    pub fn into_stock(self) -> Self {
        Self { stock: true, ..self }
    }
}
