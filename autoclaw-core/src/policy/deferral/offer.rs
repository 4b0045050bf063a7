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
        offering.tools.extend(unkept.map(|catalogue| with_a_short_list(catalogue, settings, turn)));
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
        let named = findable.iter().flat_map(|skill| match skill.entries() {
            [] => std::slice::from_ref(*skill),
            entries => entries,
        });
        search.description +=
            &topics::describe(&named.filter(|it| turn.may_use(it)).collect::<Vec<_>>());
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

/// `catalogue`, listing only the entries that are kept.
fn with_a_short_list(catalogue: &DynSkill, settings: &Deferral, turn: &Turn) -> ToolSpec {
    let mut description =
        String::from("Load a skill's instructions before doing a task that it covers.");
    let kept =
        catalogue.entries().iter().filter(|it| settings.keeps(it.name()) && turn.may_use(it));
    description.extend(kept.map(DynSkill::as_list_item));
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
