//! The seam through which an agent reaches a person.
//!
#![cfg_attr(doc, doc = include_str!("../../docs/humans.md"))]

mod channel;
mod terminal;

use std::fmt;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::{
    channel::{Channel, Inquiry, Responder},
    terminal::Terminal,
};
use crate::{
    error::{Code, Error, Result},
    message::{Handle, visible},
    state::SessionKey,
};

/// Someone who approves calls and answers questions.
///
/// The defaults are what [`Nobody`] does, so implement only the method that you need. An error from
/// [`approve`](Self::approve) denies the call.
#[async_trait]
pub trait Human: Send + Sync + 'static {
    /// Decides whether a call may run. The arguments shown are exactly those that would run.
    async fn approve(&self, _session: &SessionKey, _approval: &Approval) -> Result<Verdict> {
        Ok(Verdict::Deny { reason: "nobody is there to approve it".into() })
    }

    /// Answers a question from a running skill. `None` means not yet: see [`Question::can_wait`].
    async fn ask(&self, _session: &SessionKey, _question: &Question) -> Result<Option<Answer>> {
        Err(Error::new(Code::PermissionDenied, "nobody is there to answer the question"))
    }

    /// Whether a question can get an answer, now or later. If not, the model is not offered
    /// `ask_user_question`.
    fn can_answer(&self) -> bool {
        true
    }
}

/// The default [`Human`]: denies every call that needs approval, and answers no question.
#[derive(Clone, Copy, Debug, Default)]
pub struct Nobody;

impl Human for Nobody {
    fn can_answer(&self) -> bool {
        false
    }
}

/// A [`Human`] who always replies later. The turn ends as waiting and holds nothing, and any
/// process can go on with it through `Session::decide` or `Session::respond`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Later;

#[async_trait]
impl Human for Later {
    async fn approve(&self, _session: &SessionKey, _approval: &Approval) -> Result<Verdict> {
        Ok(Verdict::Later)
    }

    async fn ask(&self, _session: &SessionKey, _question: &Question) -> Result<Option<Answer>> {
        Ok(None)
    }
}

/// A call that waits for a person's decision.
///
/// It displays as all that the person has to see, with escapes for the characters that they could
/// not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Approval {
    /// The call.
    pub call: Handle,
    /// The skill's name.
    pub skill: String,
    /// The validated arguments.
    pub arguments: Value,
    /// Why a person is asked.
    pub reason: String,
    /// Whether the skill itself found a reason in this call, such as a guarded file.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_skill: bool,
    /// Where it comes from, if a sub-agent made the call. [`call`](Self::call) is then a handle that
    /// this session has set aside for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub via: Option<Via>,
}

/// The way by which a sub-agent's [`Approval`] has come.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Via {
    /// The call of this session that the sub-agent works for.
    pub call: Handle,
    /// The skills that delegated, the outermost first.
    pub skills: Vec<String>,
    /// The name of the delegate, and the approval's handle in its session.
    pub(crate) asker: (String, Handle),
}

impl Approval {
    /// A request to approve `call`. `reason` completes "You are asked because …".
    pub fn new(
        call: Handle,
        skill: impl Into<String>,
        arguments: Value,
        reason: impl Into<String>,
    ) -> Self {
        Self {
            call,
            skill: skill.into(),
            arguments,
            reason: reason.into(),
            by_skill: false,
            via: None,
        }
    }
}

impl fmt::Display for Approval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { skill, arguments, reason, .. } = self;
        let mut text = format!("{skill} {arguments:#}\nYou are asked because {reason}.");
        if let Some(via) = &self.via {
            text += &format!(" The call comes from {}.", via.skills.join(" > "));
        }
        f.write_str(&visible(&text))
    }
}

/// A person's decision on an [`Approval`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// Run this call.
    Allow,
    /// Run this call, and do not ask again in this session about this skill for this reason.
    AllowForSession,
    /// Run the call with these arguments instead. They are validated first.
    Edit {
        /// The new arguments.
        arguments: Value,
    },
    /// Do not run it.
    Deny {
        /// What the model is told.
        reason: String,
    },
    /// No decision yet. The turn ends as waiting, and asks again when it is resumed.
    Later,
}

/// A question for a person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Question {
    /// The call that asks. It is filled in when the question is put.
    pub call: Handle,
    /// What is asked.
    pub text: String,
    /// Answers to choose from. The person can always use their own words instead.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub options: Vec<String>,
    /// Whether more than one option may be chosen.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub multiple: bool,
    /// Whether the turn can be put aside until the answer comes. A skill with side effects cannot
    /// be run again, so its question has to be answered while it runs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub can_wait: bool,
    /// The calls in delegates' sessions through which it has come, the innermost first. They keep the
    /// logged answer to one question from being taken for a later one just like it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) askers: Vec<Handle>,
}

impl Question {
    /// An open question.
    pub fn new(text: impl Into<String>) -> Self {
        Self {
            call: Handle::default(),
            text: text.into(),
            options: Vec::new(),
            multiple: false,
            can_wait: false,
            askers: Vec::new(),
        }
    }

    /// Offers answers to choose from.
    #[must_use]
    pub fn options(mut self, options: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.options = options.into_iter().map(Into::into).collect();
        self
    }

    /// Lets the person choose more than one option.
    #[must_use]
    pub fn multiple(self) -> Self {
        Self { multiple: true, ..self }
    }

    /// What a person means by typing `line`: options by their names or numbers, or else their own
    /// words.
    pub fn read_answer(&self, line: &str) -> Answer {
        let option = |word: &str| {
            let named = self.options.iter().find(|option| option.eq_ignore_ascii_case(word.trim()));
            named
                .or_else(|| self.options.get(word.trim().parse::<usize>().ok()?.checked_sub(1)?))
                .cloned()
        };
        let several = |separators: &[char]| {
            line.split(separators)
                .filter(|word| !word.is_empty())
                .map(option)
                .collect::<Option<Vec<_>>>()
        };
        let chosen = option(line)
            .map(|one| vec![one])
            .or_else(|| several(&[',']).or_else(|| several(&[',', ' '])).filter(|_| self.multiple));
        chosen
            .filter(|chosen| !chosen.is_empty())
            .map_or_else(|| Answer::text(line.trim()), Answer::choose)
    }

    /// Refuses an answer that chooses what was not offered.
    pub(crate) fn check(&self, answer: &Answer) -> Result<()> {
        let fault = match answer.chosen.iter().find(|choice| !self.options.contains(choice)) {
            Some(choice) => format!("{choice:?} is not one of the options"),
            None if answer.chosen.len() > 1 && !self.multiple => {
                "only one option may be chosen".into()
            }
            None => return Ok(()),
        };
        Err(Error::new(Code::InvalidInput, fault))
    }
}

impl From<&str> for Question {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<String> for Question {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}

/// A person's reply to a [`Question`]. It displays as the choices and then the words.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Answer {
    /// The options that were chosen.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub chosen: Vec<String>,
    /// The person's own words.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub text: String,
}

impl Answer {
    /// An answer in the person's own words.
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// An answer that chooses among the options.
    pub fn choose(options: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { chosen: options.into_iter().map(Into::into).collect(), ..Self::default() }
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = self.chosen.iter().chain([&self.text]).filter(|part| !part.is_empty());
        f.write_str(&parts.map(String::as_str).collect::<Vec<_>>().join(", "))
    }
}
