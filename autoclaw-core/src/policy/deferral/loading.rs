//! Loads the skills that the next request should have.

use super::{Deferral, SUGGESTIONS, Wanted, offer::is_findable, search};
use crate::{
    error::Result,
    hook::Turn,
    message::{Note, SEARCH_SKILLS, ToolChoice},
    session::{Event, View},
    skill::DynSkill,
};

/// Those that were called or found, the one that the turn has to call, and the best matches for the
/// user's new messages.
pub(super) async fn load_what_is_wanted(settings: &Deferral, turn: &Turn) -> Result<()> {
    let Wanted { mut names, messages } = Wanted::clone(&*turn.fold()?);
    let choice = turn.view().turn().map(|so_far| so_far.tool_choice.clone()).unwrap_or_default();
    let may_call = choice != ToolChoice::None;
    let skills = turn.skills();
    names.retain(|name| {
        let view = turn.view();
        !view.has_skill(name)
            && skills.get(name).is_ok_and(|it| is_findable(turn, view.offering(), it))
    });
    if let ToolChoice::Skill(name) = choice {
        let chosen = skills.get(&name)?;
        turn.check_may_use(chosen)?;
        let is_fixed = turn.view().fixed_prompt().tools.iter().any(|tool| tool.name == name);
        if !is_fixed && chosen.definition().is_stock() {
            turn.load_skills([name]).await?;
        } else if !is_fixed {
            names.push(name);
        }
    }

    let mut entries = Vec::new();
    if messages > 0 && may_call && settings.matches > 0 && turn.view().has_skill(SEARCH_SKILLS) {
        let query = latest_messages(&turn.view(), messages);
        let found = search::find(settings, turn, &query, search::Query::UsersMessage).await?;
        // One that is loaded already is named again, so that no compaction takes it just now.
        let others: Vec<_> = found.tools.into_iter().filter(|it| !names.contains(it)).collect();
        names.extend(others);
        entries = found.entries;
    }
    if !names.is_empty() {
        turn.log(Event::stock_skills_loaded(names, Vec::new())).await?;
    }
    let note = suggestion(&turn.view(), &entries);
    match note {
        Some(note) => turn.note(note).await,
        None => Ok(()),
    }
}

fn latest_messages(view: &View, count: usize) -> String {
    let said = view.turn().map_or(&[][..], |so_far| &so_far.requests);
    let latest = &said[said.len().saturating_sub(count)..];
    latest.iter().map(|(_, text)| &**text).collect::<Vec<_>>().join("\n")
}

/// A note on those of `entries` that the window does not list already.
fn suggestion(view: &View, entries: &[DynSkill]) -> Option<Note> {
    let is_in_the_window = |line: &String| {
        let mut contents = view.history().iter().flat_map(|entry| entry.contents());
        contents.any(|(_, content)| content.text().contains(line))
    };
    let lines: String =
        entries.iter().map(DynSkill::as_list_item).filter(|it| !is_in_the_window(it)).collect();
    let text = format!(
        "If one of these skills covers the request, first call load_skill with its name:{lines}"
    );
    (!lines.is_empty()).then(|| Note::stock(SUGGESTIONS, text))
}
