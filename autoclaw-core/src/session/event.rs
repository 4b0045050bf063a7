use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Compacted;
use crate::{
    error::{Code, Error},
    human::{Answer, Approval, Question, Verdict},
    message::{Handle, Input, Note, Output, Prompt, Response, Route, json},
    state::{Redactions, Values},
};

/// An [`Event`] in its place in the log. Clock values live here, and nowhere in the event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// The position in the log, from 0.
    pub seq: u64,
    /// When it was logged, in milliseconds since 1970.
    pub at: u64,
    /// A random number that all records written under one lease share. It tells a log from another
    /// that had the same id before a deletion.
    pub writer: u32,
    /// How long the request or call took.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timing: Option<Timing>,
    /// What happened.
    pub event: Event,
    /// Where secrets were taken out of the event.
    #[serde(default, skip_serializing_if = "Redactions::is_empty")]
    pub redactions: Redactions,
}

impl Record {
    /// Whether a turn is running after `records`, or `None` if they do not change that.
    pub fn leave_running(records: &[Arc<Self>]) -> Option<bool> {
        records.iter().rev().find_map(|record| match record.event {
            Event::TurnStarted { .. } | Event::TurnResumed => Some(true),
            Event::TurnPaused | Event::TurnEnded { .. } | Event::TurnFailed { .. } => Some(false),
            _ => None,
        })
    }
}

/// How long a request or a call took.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timing {
    /// Microseconds from start to end.
    pub total_us: u64,
    /// Microseconds until the first output, for a streamed request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_token_us: Option<u64>,
}

impl Timing {
    pub(crate) fn new(total: Duration, first_token: Option<Duration>) -> Self {
        let micros = |time: Duration| u64::try_from(time.as_micros()).unwrap_or(u64::MAX);
        Self { total_us: micros(total), first_token_us: first_token.map(micros) }
    }
}

/// One thing that happened in a session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// The system prompt and tools from here on. Logged only when they change.
    Prompt(Arc<Prompt>),
    /// The model from here on. Logged only when it changes.
    Route(Route),
    /// A turn begins.
    TurnStarted {
        /// The schema of the typed answer that the turn must give.
        #[serde(skip_serializing_if = "Option::is_none")]
        answer: Option<Arc<Value>>,
    },
    /// The turn is put aside until a person has replied.
    TurnPaused,
    /// A turn that was waiting, was interrupted or had failed goes on.
    TurnResumed,
    /// A message from the user: the request of a turn, or one that steers it.
    User(Input),
    /// A message from middleware.
    Note(Note),
    /// The model's reply to a step's request.
    Reply(Response),
    /// A request beside the conversation, such as for a summary, and its reply.
    Aside {
        /// What was asked.
        #[serde(flatten)]
        request: Aside,
        /// The model that was asked.
        model: String,
        /// Its reply. Calls in it are never run.
        response: Response,
    },
    /// A request to a model failed.
    RequestFailed {
        /// Why.
        error: Error,
        /// The request, if it was an aside.
        #[serde(skip_serializing_if = "Option::is_none")]
        aside: Option<Aside>,
    },
    /// The failed request is about to be sent again.
    Retrying {
        /// 1 for the first retry.
        attempt: u32,
    },
    /// The request goes to the next model of the fallback chain.
    FellBack {
        /// That model.
        to: String,
        /// Why the one before could not serve.
        because: Code,
    },
    /// A call waits for a person.
    ApprovalAsked(Approval),
    /// The person decided.
    ApprovalAnswered {
        /// The call.
        call: Handle,
        /// The decision.
        verdict: Verdict,
    },
    /// A running skill asked a person.
    QuestionAsked(Question),
    /// The person answered the call's last question.
    QuestionAnswered {
        /// The call.
        call: Handle,
        /// The answer.
        answer: Answer,
    },
    /// A call with side effects is about to run. Without a result, its outcome is unknown.
    CallStarted {
        /// The call.
        call: Handle,
    },
    /// A call ended.
    Result(CallResult),
    /// The application or middleware changed the state.
    State {
        /// The new values.
        writes: Values,
    },
    /// The history that the model sees was made smaller.
    Compacted(Compacted),
    /// An overflow error showed how large a model's window is.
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
    Concluding {
        /// The kind of the note that told the model so.
        by: String,
        /// How the turn ends if that reply is an answer.
        outcome: Outcome,
    },
    /// The turn ended with a reply.
    TurnEnded {
        /// How.
        outcome: Outcome,
    },
    /// The turn ended with an error.
    TurnFailed {
        /// The error.
        error: Error,
    },
    /// An application's own event. A model never sees it.
    Custom {
        /// What sort of event it is.
        name: String,
        /// Its content.
        data: Value,
    },
}

impl Event {
    /// The call that this event is about, if it is about one.
    pub fn call(&self) -> Option<Handle> {
        match self {
            Self::ApprovalAsked(Approval { call, .. })
            | Self::ApprovalAnswered { call, .. }
            | Self::QuestionAsked(Question { call, .. })
            | Self::QuestionAnswered { call, .. }
            | Self::CallStarted { call }
            | Self::Result(CallResult { call, .. }) => Some(*call),
            _ => None,
        }
    }
}

/// Sorts the keys of the free-form JSON in `event`, and refuses any that is too deep to read back.
pub(super) fn normalize(event: &mut Event) -> Result<(), Error> {
    let values: Vec<&mut Value> = match event {
        Event::Prompt(prompt) => {
            Arc::make_mut(prompt).tools.iter_mut().map(|tool| &mut tool.parameters).collect()
        }
        Event::TurnStarted { answer } => answer.iter_mut().map(Arc::make_mut).collect(),
        Event::Result(CallResult { arguments, result, state, .. }) => {
            let output = result.iter_mut().map(|output| &mut output.value);
            arguments.iter_mut().chain(output).chain(state.values_mut()).collect()
        }
        Event::State { writes } => writes.values_mut().collect(),
        Event::ApprovalAnswered { verdict: Verdict::Edit { arguments }, .. } => vec![arguments],
        Event::Custom { data, .. } => vec![data],
        _ => Vec::new(),
    };
    for value in values {
        *value = json::sorted(value.take())?;
    }
    Ok(())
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
}

impl Aside {
    /// A request of one message, with no system prompt and no tools.
    pub fn new(purpose: impl Into<String>, instruction: impl Into<String>) -> Self {
        Self { purpose: purpose.into(), keep: None, instruction: instruction.into() }
    }

    /// Puts the session's prompt and its first `messages` in front of the instruction.
    #[must_use]
    pub fn after(mut self, messages: usize) -> Self {
        self.keep = Some(messages);
        self
    }
}

/// How a call ended, and everything that is committed with that.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CallResult {
    /// The call.
    pub call: Handle,
    /// The skill's name, as the model wrote it.
    pub skill: String,
    /// The arguments after repairs and edits, if they differ from the model's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Value>,
    /// The slips that were mended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub repairs: Vec<String>,
    /// The whole output, or the error.
    #[serde(flatten, with = "output_or_error")]
    pub result: Result<Output, Error>,
    /// Whether middleware changed what a skill with effects returned.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replaced: bool,
    /// The call's writes to the state.
    #[serde(default, skip_serializing_if = "Values::is_empty")]
    pub state: Values,
}

impl CallResult {
    pub(crate) fn new(call: Handle, skill: &str, result: Result<Output, Error>) -> Self {
        let skill = skill.to_owned();
        Self {
            call,
            skill,
            arguments: None,
            repairs: Vec::new(),
            result,
            replaced: false,
            state: Values::new(),
        }
    }

    /// The text that the model reads: the output, or the error's code, message and hint as JSON.
    pub fn text(&self) -> String {
        match &self.result {
            Ok(output) => output.to_text().into_owned(),
            Err(error) => {
                let field = |name, text| format!(",\"{name}\":{}", Value::from(text));
                format!(
                    "{{\"error\":{{\"code\":{}{}{}}}}}",
                    Value::from(error.code().as_str()),
                    field("message", error.message()),
                    error.hint().map(|hint| field("hint", hint)).unwrap_or_default(),
                )
            }
        }
    }
}

/// Why a turn ended. Only `Answered` is a success.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// The model gave its answer.
    Answered,
    /// The model declined, or a content filter stopped it.
    Refused,
    /// The answer reached the output limit, and is incomplete.
    CutOff,
    /// A budget or guard stopped the turn. The text is the model's last word.
    OutOfBudget,
    /// A call waits for a person. The turn can be resumed.
    Waiting,
}

mod output_or_error {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use crate::{error::Error, message::Output};

    #[derive(Serialize, Deserialize)]
    #[serde(untagged, expecting = "a result has an `output` or an `error`")]
    enum Either<O, E> {
        Failed { error: E },
        Done(O),
    }

    pub(super) fn serialize<S: Serializer>(
        result: &Result<Output, Error>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        result
            .as_ref()
            .map_or_else(|error| Either::Failed { error }, Either::Done)
            .serialize(serializer)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Result<Output, Error>, D::Error> {
        Ok(match Either::deserialize(deserializer)? {
            Either::Failed { error } => Err(error),
            Either::Done(output) => Ok(output),
        })
    }
}
