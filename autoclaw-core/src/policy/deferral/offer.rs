//! Decides which tools start a request.

use serde_json::json;

use super::{Deferral, When, census, topics};
use crate::{
    error::Result,
    hook::Turn,
    message::{CALL_SKILL, SEARCH_SKILLS, ToolKind, ToolSpec},
    session::Offering,
    skill::DynSkill,
};

pub(super) fn decide(
    settings: &Deferral,
    turn: &Turn,
    window: Option<u64>,
    max_tools: Option<usize>,
) -> Result<Offering> {
    let skills = turn.skills();
    let view = turn.view();
    let mut offering = Offering::default();
    let defers = match settings.when {
        When::Never => return Ok(offering),
        When::Always => true,
        // Going back for a model with a larger window would cost the cache, and gain nothing.
        When::PastThreshold if view.offering().only.is_some() => {
            census::are_too_many(&skills, Some(0), max_tools)
        }
        When::PastThreshold => census::are_too_many(&skills, window, max_tools),
    };
    if defers {
        let is_kept = |skill: &&DynSkill| {
            let rules = skill.definition();
            !rules.deferred
                && (rules.is_stock() || settings.keeps(&rules.name))
                && turn.may_use(skill)
        };
        offering.only = Some(skills.iter().filter(is_kept).map(|it| it.name().into()).collect());
        let catalogues = skills.iter().filter(|skill| !skill.entries().is_empty());
        let unkept =
            catalogues.filter(|skill| !settings.keeps(skill.name()) && turn.may_use(skill));
        offering.tools.extend(unkept.map(without_its_list));
    }

    let findable: Vec<_> =
        skills.iter().filter(|skill| is_findable(turn, &offering, skill)).collect();
    let has_deferred = findable.iter().any(|skill| skill.entries().is_empty());
    // Once it is there it stays, since taking it away would cost the cache too.
    if has_deferred || turn.skills_may_change() || view.has_skill(CALL_SKILL) {
        offering.tools.push(call_skill());
    }
    if !findable.is_empty() {
        let mut search = skills.get(SEARCH_SKILLS)?.spec();
        search.kind = ToolKind::Function;
        search.description += &topics::describe(&findable);
        offering.tools.push(search);
    }
    Ok(offering)
}

/// Whether `skill`, or the list that it holds, is left out under `offering` and may be loaded.
pub(super) fn is_findable(turn: &Turn, offering: &Offering, skill: &DynSkill) -> bool {
    let rules = skill.definition();
    let is_left_out = offering.only.as_ref().is_some_and(|kept| !kept.contains(&rules.name));
    (rules.deferred || is_left_out) && !rules.is_stock() && turn.may_use(skill)
}

fn without_its_list(catalogue: &DynSkill) -> ToolSpec {
    let description = "Load a skill's instructions before doing a task that it covers.";
    stock(ToolSpec::new(catalogue.name(), description, catalogue.schema().advertised().clone()))
}

fn call_skill() -> ToolSpec {
    let parameters = json!({
        "type": "object",
        "properties": {"name": {"type": "string"}, "arguments": {"type": "object"}},
        "required": ["name", "arguments"],
        "x-field-order": ["name", "arguments"],
    });
    stock(ToolSpec::new(CALL_SKILL, "Call a tool that was added in a message.", parameters))
}

fn stock(mut tool: ToolSpec) -> ToolSpec {
    tool.stock = true;
    tool
}
