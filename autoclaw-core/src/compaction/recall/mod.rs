//! The skill that gets back whatever has left the window.

mod index;
mod original;
mod search;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

pub(super) use self::index::Indexes;
use super::Compaction;
use crate::{
    error::{Code, Error, Result},
    hook::Turn,
    message::{Handle, Output},
    skill::{Context, Execute, Skill},
};

pub(super) const NAME: &str = "recall";
const MAX_PAGE_TOKENS: u64 = 4000;

/// Get back earlier text that was cut, pruned or summarized.
#[derive(Deserialize, JsonSchema, Skill)]
#[skill(__stock, read_only)]
pub(super) struct Recall {
    /// Words to search for.
    #[serde(default)]
    #[schemars(skip_serializing_if = "String::is_empty")]
    query: String,
    /// Or the handle to read.
    #[serde(default)]
    #[schemars(skip_serializing_if = "is_zero")]
    handle: u64,
    #[serde(default)]
    #[schemars(skip_serializing_if = "is_zero")]
    offset: u64,
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

impl Execute for Recall {
    type Output = Output;

    /// It reads the turn's log, so [`serve`] takes the place of this.
    async fn execute(self, _cx: &Context) -> Result<Output> {
        Err(Error::new(Code::Config, "`recall` runs only behind the compaction middleware"))
    }
}

pub(super) async fn serve(arguments: Value, turn: Turn, settings: Compaction) -> Result<Output> {
    let Recall { query, handle, offset } = serde_json::from_value(arguments)?;
    let offset = usize::try_from(offset).unwrap_or(usize::MAX);
    let wanted = (handle > 0).then_some(Handle(handle));
    let view = turn.view();
    let limits = view.route().and_then(|route| settings.limits(&view, route).ok()?);
    let tokens = limits.map_or(MAX_PAGE_TOKENS, |limits| (limits.room / 4).min(MAX_PAGE_TOKENS));
    let meter = settings.meter(&view, &view.route().cloned().unwrap_or_default());

    if query.trim().is_empty() && wanted.is_none() {
        let error = Error::new(Code::InvalidInput, "give a `query` or a `handle`");
        return Err(error.with_paths(["/query"]));
    }
    let index = settings.indexes.of(turn.session());
    let mut index = index.lock().await;
    index.catch_up(&turn).await?;
    match wanted {
        Some(wanted) if query.trim().is_empty() => {
            Ok(index.read(&turn, wanted).await?.page(meter, offset, tokens))
        }
        _ => {
            let hits = search::find(&index, &turn, &query, wanted).await?;
            Ok(Output::text(search::report(&hits, meter, offset, tokens)))
        }
    }
}
