//! Which skills a turn may use. No error here tells of one that it may not.

use super::Turn;
use crate::{
    error::{Code, Error, Result},
    message::text,
    skill::{DynSkill, RESERVED_NAMES, not_found},
};

impl Turn {
    /// Whether the turn's [filter](crate::agent::TurnBuilder::only_skills) lets `skill` through, and every
    /// middleware [permits](crate::hook::Middleware::permits) it.
    pub fn may_use(&self, skill: &DynSkill) -> bool {
        self.includes(skill)
            && !self.excludes(skill.name())
            && self.middleware().iter().all(|middleware| middleware.permits(self, skill))
    }

    /// The skills that only lead to others need not be named.
    fn includes(&self, skill: &DynSkill) -> bool {
        self.view().turn().is_none_or(|turn| {
            turn.skills.includes(skill.name())
                || RESERVED_NAMES.contains(&skill.name())
                || skill.entries().iter().any(|entry| turn.skills.includes(entry.name()))
        })
    }

    fn excludes(&self, name: &str) -> bool {
        self.view().turn().is_some_and(|turn| turn.skills.excludes(name))
            || self.caller().is_some_and(|caller| caller.turn().excludes(name))
    }

    /// The same, as an `ERROR_PERMISSION_DENIED`.
    pub fn check_may_use(&self, skill: &DynSkill) -> Result<()> {
        if self.may_use(skill) {
            return Ok(());
        }
        Err(Error::new(Code::PermissionDenied, format!("`{}` may not be used here", skill.name())))
    }

    /// Refuses a call to `catalogue` for the entry `name`, unless that is one which the turn may use.
    pub fn check_may_load(&self, catalogue: &DynSkill, name: &str) -> Result<()> {
        if let Some(entry) = catalogue.entries().iter().find(|entry| entry.name() == name) {
            return self.check_may_use(entry);
        }
        let error =
            Error::new(Code::NotFound, format!("there is no skill `{}`", text::excerpt(name, 100)));
        let usable = catalogue.entries().iter().filter(|entry| self.may_use(entry));
        Err(match text::nearest(name, usable.map(DynSkill::name)) {
            _ if self.view().has_skill(name) => error.with_hint("That is a tool. Call it."),
            Some(near) => error.with_hint(format!("Did you mean `{near}`?")),
            None => error,
        })
    }

    /// The skill that a call names.
    pub(crate) fn skill_called(&self, name: &str) -> Result<DynSkill> {
        let skills = self.skills();
        if skills.contains(name) {
            return skills.get(name).cloned();
        }
        let view = self.view();
        let is_known = |skill: &&DynSkill| skill.is_listed() || view.has_skill(skill.name());
        let usable: Vec<_> = skills.iter().filter(is_known).filter(|it| self.may_use(it)).collect();
        let known: Vec<_> = usable.iter().map(|skill| skill.name()).collect();
        let at_hand: Vec<_> = known.iter().copied().filter(|it| view.has_skill(it)).collect();
        let error = not_found(name, &known, &at_hand);
        let lists_it =
            |it: &&DynSkill| it.entries().iter().any(|it| it.name() == name && self.may_use(it));
        Err(match usable.into_iter().find(lists_it) {
            Some(catalogue) => {
                error.with_hint(format!("Give that name to `{}`.", catalogue.name()))
            }
            None if view.has_skill(name) => error.with_hint("It has been taken away."),
            None => error,
        })
    }
}
