//! Reads the public sets of tools and questions. docs/performance.md says where they come from.

use std::path::Path;

use autoclaw_core::{
    Error, Result, Skills, Value,
    message::parse_schema,
    skill::{Definition, DynSkill},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;

/// A tool as its set has it.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Tool {
    /// Its name.
    pub name: String,
    /// What it does.
    pub description: String,
    /// Its schema, as text so that the order of its fields is kept.
    pub parameters: Box<RawValue>,
}

/// A question, with the labels of its set's authors.
#[derive(Clone, Debug, Deserialize)]
pub struct Question {
    /// What the user says.
    pub query: String,
    /// The tools that are right for it.
    pub want: Vec<String>,
    /// The tools that come with it.
    #[serde(default)]
    pub tools: Vec<Tool>,
    /// The names of those, if they are in a catalogue.
    #[serde(default)]
    pub offered: Vec<String>,
    /// The right values of each argument.
    #[serde(default)]
    pub allowed: Value,
}

/// The rows of `NAME.jsonl` in `folder`.
pub fn rows<T: DeserializeOwned>(folder: &Path, name: &str) -> Result<Vec<T>> {
    let path = folder.join(format!("{name}.jsonl"));
    let text =
        std::fs::read_to_string(&path).map_err(|why| Error::from(why).context(path.display()))?;
    text.lines().map(|line| Ok(serde_json::from_str(line)?)).collect()
}

/// A skill for each of `tools`, which does nothing.
pub fn skills(tools: &[Tool]) -> Result<Skills> {
    let skill = |Tool { name, description, parameters }: &Tool| {
        let schema = parse_schema(parameters.get())?;
        DynSkill::new(Definition::new(name, description), schema, |_, _| async { Ok("Done.") })
    };
    tools.iter().map(skill).collect()
}
