//! The short index that tells a model what there is to search for.

use std::{cmp::Reverse, collections::BTreeMap};

use crate::{message::text, skill::DynSkill};

const MAX_TOPICS: usize = 24;
/// Words with which a name begins that say nothing of its subject.
const VERBS: [&str; 18] = [
    "add", "api", "by", "check", "create", "delete", "fetch", "find", "generate", "get", "list",
    "read", "remove", "run", "search", "send", "set", "update",
];

/// A sentence on the largest groups among `skills`.
pub(super) fn describe(skills: &[&DynSkill]) -> String {
    let mut groups = BTreeMap::<String, usize>::new();
    for name in skills.iter().map(|skill| skill.name()) {
        if let Some(topic) = topic(name) {
            *groups.entry(text::head(topic, 24).to_lowercase()).or_default() += 1;
        }
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|(_, count)| Reverse(*count));
    let more = if groups.len() > MAX_TOPICS { " and more" } else { "" };
    let mut topics: Vec<_> = groups.into_iter().take(MAX_TOPICS).map(|(topic, _)| topic).collect();
    topics.sort();
    if topics.is_empty() { String::new() } else { format!(" Topics: {}{more}.", topics.join(", ")) }
}

/// The server of an MCP tool, and otherwise the first word of the name that is no common verb.
fn topic(name: &str) -> Option<&str> {
    if let Some((server, _)) = name.strip_prefix("mcp__").and_then(|rest| rest.split_once("__")) {
        return Some(server);
    }
    let is_verb = |word: &str| VERBS.iter().any(|verb| verb.eq_ignore_ascii_case(word));
    name.split(|c: char| !c.is_alphanumeric()).find(|word| word.len() > 1 && !is_verb(word))
}
