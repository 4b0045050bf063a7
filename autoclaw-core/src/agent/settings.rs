//! What the application gives a new turn beside its message.

use std::sync::Arc;

use serde_json::Value;

use super::Session;
use crate::{
    engine::Turn,
    error::{Code, Error, Result},
    message::{ToolChoice, text},
    session::{Event, Origin, SkillFilter},
    skill::DynSkill,
    state::check_name,
};

#[derive(Default)]
pub(super) struct Settings {
    pub(super) origin: Option<Origin>,
    pub(super) context: Option<Arc<Value>>,
    pub(super) tool_choice: Option<ToolChoice>,
    pub(super) instructions: Option<String>,
    pub(super) skills: Option<SkillFilter>,
    pub(super) message_id: Option<String>,
}

impl Settings {
    /// Those with which a turn `started`.
    pub(super) fn of(started: Event) -> Self {
        let Event::TurnStarted {
            origin,
            context,
            tool_choice,
            instructions,
            skills,
            message_id,
            ..
        } = started
        else {
            return Self::default();
        };
        Self {
            origin: Some(origin),
            context,
            tool_choice: Some(tool_choice),
            instructions,
            skills: Some(skills),
            message_id,
        }
    }

    pub(super) fn or(self, other: Self) -> Self {
        Self {
            origin: self.origin.or(other.origin),
            context: self.context.or(other.context),
            tool_choice: self.tool_choice.or(other.tool_choice),
            instructions: self.instructions.or(other.instructions),
            skills: self.skills.or(other.skills),
            message_id: self.message_id.or(other.message_id),
        }
    }

    /// Refuses any that a new turn could not keep to.
    pub(super) fn check(&self, session: &Session, turn: &Turn) -> Result<()> {
        if let Some(filter) = &self.skills {
            check_filter(filter, turn)?;
        }
        if let Some(id) = &self.message_id {
            check_name("message id", id)?;
        }
        match &self.tool_choice {
            Some(ToolChoice::Skill(name)) => turn.skill_called(name).map(drop),
            Some(ToolChoice::Required) if !has_tools(session, turn) => Err(Error::new(
                Code::InvalidInput,
                "a call is required, and the agent has no skills",
            )),
            _ => Ok(()),
        }
    }

    /// Refuses any that a turn which is resumed has already.
    pub(super) fn check_for_resuming(&self) -> Result<()> {
        let given = [
            ("context", self.context.is_some()),
            ("tool choice", self.tool_choice.as_ref().is_some_and(|it| !it.is_auto())),
            ("instructions", self.instructions.is_some()),
            ("filter on skills", self.skills.is_some()),
        ];
        match given.into_iter().find(|(_, is_given)| *is_given) {
            Some((what, _)) => {
                let message = format!("a turn that is resumed keeps the {what} that it began with");
                Err(Error::new(Code::InvalidInput, message))
            }
            None => Ok(()),
        }
    }
}

/// A slip in a name would leave the skill that was meant within reach, or out of it.
fn check_filter(filter: &SkillFilter, turn: &Turn) -> Result<()> {
    if turn.skills_may_change() {
        return Ok(());
    }
    let skills = turn.skills();
    let own = || skills.iter().flat_map(|it| it.entries().iter().chain([it])).map(DynSkill::name);
    let further_down = || skills.iter().flat_map(|it| &it.definition().reaches).map(String::as_str);
    let only = filter.only.iter().flatten().map(|name| (name, false));
    for (name, reaches_down) in only.chain(filter.without.iter().map(|name| (name, true))) {
        let mut known = own().chain(further_down().filter(|_| reaches_down));
        if !known.any(|skill| text::fits(name, skill) || text::fits(skill, name)) {
            let error =
                Error::config(format!("the filter names `{name}`, and there is no such skill"));
            return Err(match text::nearest(name, own()) {
                Some(near) => error.with_hint(format!("Did you mean `{near}`?")),
                None => error,
            });
        }
    }
    Ok(())
}

/// Whether the model has anything to call but what every agent has.
pub(super) fn has_tools(session: &Session, turn: &Turn) -> bool {
    session.agent().has_hosted_tools() || turn.skills().iter().any(DynSkill::is_listed)
}
