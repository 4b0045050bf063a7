//! The skills with which a model keeps its user's notes. None of them takes a user as an argument.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Memory, Notes};
use crate::{
    agent::turn_of,
    error::{Code, Error, Result},
    skill::{Context, Execute, Skill, Skills},
};

pub(super) const SEARCH: &str = "search_memory";
const HITS: usize = 10;

pub(super) fn all(memory: &Memory) -> Skills {
    Skills::new()
        .skill_with::<Remember, _>(memory.clone())
        .skill_with::<SearchMemory, _>(memory.clone())
        .skill_with::<Forget, _>(memory.clone())
        .map(|skill| skill.with_definition(|rules| rules.stub_in_replay = true))
}

fn notes(cx: &Context<Memory>) -> Result<Notes> {
    let outside = || Error::new(Code::Config, "memory can be reached only in an agent's turn");
    cx.deps().notes_in(&turn_of(cx).ok_or_else(outside)?)
}

/// Remember a lasting fact about the user for later conversations.
#[derive(Deserialize, JsonSchema, Skill)]
#[skill(__stock, idempotent)]
struct Remember {
    /// The fact, as one whole sentence.
    fact: String,
}

impl Execute<Memory> for Remember {
    type Output = String;

    async fn execute(self, cx: &Context<Memory>) -> Result<String> {
        Ok(format!("Kept as note {}.", notes(cx)?.add(&self.fact).await?))
    }
}

/// Search the notes from earlier conversations with the user.
#[derive(Deserialize, JsonSchema, Skill)]
#[skill(__stock, read_only)]
struct SearchMemory {
    /// Words to look for. Leave it out for the latest notes.
    query: Option<String>,
}

impl Execute<Memory> for SearchMemory {
    type Output = Value;

    async fn execute(self, cx: &Context<Memory>) -> Result<Value> {
        let found = match self.query.filter(|query| !query.trim().is_empty()) {
            Some(query) => notes(cx)?.search(&query, HITS).await?,
            None => notes(cx)?.list(None, HITS).await?,
        };
        Ok(found.iter().map(|note| json!({"id": note.id, "text": note.text})).collect())
    }
}

/// Forget a note that is wrong, or that the user wants forgotten.
#[derive(Deserialize, JsonSchema, Skill)]
#[skill(__stock, idempotent)]
struct Forget {
    /// The note's number.
    id: u64,
}

impl Execute<Memory> for Forget {
    type Output = &'static str;

    async fn execute(self, cx: &Context<Memory>) -> Result<&'static str> {
        if notes(cx)?.delete(self.id).await? {
            return Ok("Forgotten.");
        }
        Err(Error::new(Code::NotFound, format!("there is no note {}", self.id))
            .with_hint(format!("Find its number with `{SEARCH}`.")))
    }
}
