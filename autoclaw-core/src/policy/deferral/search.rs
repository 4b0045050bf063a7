//! Finds the deferred skills that suit a text, for a user's message and for the model's own search.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Deferral, offer::is_findable};
use crate::{
    error::{Code, Error, Result},
    hook::Turn,
    session::View,
    skill::{Context, DynSkill, Execute, Match, Skill},
};

/// The most that the skills of one search may take, unless the best alone takes more.
const MAX_TOKENS: u64 = 2000;
const USUAL_MATCHES: usize = 5;
/// Up to this, a window is taken for that of a small model.
const SMALL_WINDOW: u64 = 32_768;

/// Load more tools. Use it only when none of your other tools fits the request.
#[derive(Deserialize, JsonSchema, Skill)]
#[skill(__stock, read_only)]
pub(super) struct SearchSkills {
    /// What the tool should do.
    query: String,
}

impl Execute for SearchSkills {
    type Output = Value;

    /// It needs the turn, so [`serve`] takes the place of this.
    async fn execute(self, _cx: &Context) -> Result<Value> {
        Err(Error::new(Code::Config, "`search_skills` runs only behind the deferral middleware"))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Query {
    UsersMessage,
    ModelsSearch,
}

#[derive(Default)]
pub(super) struct Found {
    pub(super) tools: Vec<String>,
    pub(super) entries: Vec<DynSkill>,
    /// Those for which the window has no room at all.
    too_large: Vec<String>,
}

/// The result names the skills. They are loaded from it, so a crash in between loses nothing.
pub(super) async fn serve(arguments: Value, turn: Turn, settings: Deferral) -> Result<Value> {
    let SearchSkills { query } = serde_json::from_value(arguments)?;
    let Found { tools, entries, too_large } =
        find(&settings, &turn, &query, Query::ModelsSearch).await?;
    let mut result = json!({"loaded": tools});
    if !entries.is_empty() {
        let lines: Vec<_> =
            entries.iter().map(|entry| entry.as_list_item().trim().to_owned()).collect();
        result["for_load_skill"] = lines.into();
    }
    if !tools.is_empty() {
        result["note"] = "If one of them fits the request, call it now.".into();
    }
    if !too_large.is_empty() {
        result["too_large_to_load"] = too_large.into();
    } else if tools.is_empty() && entries.is_empty() {
        result["note"] = "Nothing matches. Try other words, in the language of the tools.".into();
    }
    Ok(result)
}

/// The best of the skills that `turn` may load, as far as the window has room for them.
pub(super) async fn find(
    settings: &Deferral,
    turn: &Turn,
    query: &str,
    kind: Query,
) -> Result<Found> {
    let limit = if settings.matches == 0 { USUAL_MATCHES } else { settings.matches };
    let index = settings.indexes.of(&turn.skills()).await?;
    let offering = turn.view().offering().clone();
    let may_load = |it: Match<'_>| {
        is_findable(turn, &offering, it.catalogue.unwrap_or(it.skill))
            && (it.catalogue.is_none() || turn.may_use(it.skill))
    };
    // Tools and instructions each have their own places, so that neither crowds the other out.
    let ranking = index.rank(turn.ranker(), query, limit.saturating_mul(4), may_load).await;
    let (entries, mut tools): (Vec<_>, Vec<_>) =
        ranking.best.into_iter().partition(|it| it.catalogue.is_some());

    let view = turn.view();
    let window = view.route().and_then(|route| view.window_of(route));
    tools.truncate(limit);
    if kind == Query::UsersMessage && window.is_some_and(|window| window <= SMALL_WINDOW) {
        index.drop_lookalikes(query, &mut tools);
    }
    let free = free_tokens(&view);
    let mut found = Found::default();
    let mut room = Room { free, used: 0 };
    for Match { skill, .. } in tools {
        if skill.tokens() > free {
            tracing::warn!(skill = skill.name(), "the window has no room to load this skill");
            found.too_large.push(skill.name().into());
        } else if room.take(skill.tokens()) {
            found.tools.push(skill.name().into());
        }
    }
    let mut room = Room { free: free - room.used, used: 0 };
    let entries = entries.into_iter().take(limit).map(|it| it.skill);
    found.entries =
        entries.filter(|it| room.take(view.meter().text(&it.as_list_item()))).cloned().collect();
    Ok(found)
}

/// The tokens for what one search has found. The first may have all that is free.
struct Room {
    free: u64,
    used: u64,
}

impl Room {
    fn take(&mut self, tokens: u64) -> bool {
        let most = if self.used == 0 { self.free } else { MAX_TOKENS.min(self.free / 4) };
        let fits = self.used + tokens <= most;
        if fits {
            self.used += tokens;
        }
        fits
    }
}

/// What no compaction could use otherwise: the window less the prompt, the unread messages and a reply.
fn free_tokens(view: &View) -> u64 {
    let Some(route) = view.route() else { return u64::MAX };
    let Some(window) = view.window_of(route) else { return u64::MAX };
    let meter = view.meter();
    let free = window.saturating_sub(meter.prompt());
    let taken =
        route.max_output.unwrap_or(free / 4) + meter.entries(&view.history()[view.seen()..]);
    free.saturating_sub(taken) * 3 / 4
}
