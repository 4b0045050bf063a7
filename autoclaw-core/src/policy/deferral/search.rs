//! Finds the deferred skills that suit a text, for a user's message and for the model's own search.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Deferral, offer::is_findable};
use crate::{
    error::{Code, Error, Result},
    hook::Turn,
    session::View,
    skill::{Context, Entry, Execute, Skill},
};

/// The most that the skills of one search may take, unless the best alone takes more.
const MAX_TOKENS: u64 = 2000;
const USUAL_MATCHES: usize = 5;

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

#[derive(Default)]
pub(super) struct Found {
    pub(super) tools: Vec<String>,
    pub(super) entries: Vec<Entry>,
}

/// The result names the skills. They are loaded from it, so a crash in between loses nothing.
pub(super) async fn serve(arguments: Value, turn: Turn, settings: Deferral) -> Result<Value> {
    let SearchSkills { query } = serde_json::from_value(arguments)?;
    let limit = if settings.matches == 0 { USUAL_MATCHES } else { settings.matches };
    let Found { tools, entries } = find(&settings, &turn, &query, limit).await?;
    let mut result = json!({"loaded": tools});
    if !entries.is_empty() {
        let lines: Vec<_> = entries.iter().map(|entry| entry.line().trim().to_owned()).collect();
        result["for_load_skill"] = lines.into();
    } else if tools.is_empty() {
        result["note"] = "Nothing matches. Try other words, in the language of the tools.".into();
    }
    Ok(result)
}

/// The best `limit` of the skills that `turn` may load, as far as the window has room for them.
pub(super) async fn find(
    settings: &Deferral,
    turn: &Turn,
    query: &str,
    limit: usize,
) -> Result<Found> {
    let index = settings.indexes.of(&turn.skills()).await?;
    let offering = turn.view().offering().clone();
    let ranking =
        index.rank(turn.ranker(), query, limit, |it| is_findable(turn, &offering, it)).await;

    let view = turn.view();
    let free = free_tokens(&view);
    let mut found = Found::default();
    let mut used = 0;
    for best in ranking.best {
        let tokens =
            best.entry.map_or_else(|| best.skill.tokens(), |it| view.meter().text(&it.line()));
        let most = if used == 0 { free } else { MAX_TOKENS.min(free / 4) };
        if used + tokens > most {
            continue;
        }
        used += tokens;
        match best.entry {
            Some(entry) => found.entries.push(entry.clone()),
            None => found.tools.push(best.skill.name().into()),
        }
    }
    Ok(found)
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
