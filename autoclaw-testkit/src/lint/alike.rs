//! Finds skills whose descriptions give a model, or a search, nothing to tell them apart by.

use std::collections::{BTreeSet, HashMap};

use autoclaw_core::search::terms;

use super::{Finding, Rule};

/// The share of their words that two descriptions have to have in common.
const ALIKE: f64 = 0.8;

struct Described<'a> {
    name: &'a str,
    name_words: BTreeSet<String>,
    words: BTreeSet<String>,
}

/// `skills` are names with their descriptions. Each one that is too like an earlier one gets a finding,
/// which comes with its place.
pub(super) fn check<'a>(
    skills: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Vec<(usize, Finding)> {
    let mut earlier = Vec::<Described<'_>>::new();
    let mut users_of = HashMap::<String, Vec<usize>>::new();
    let mut findings = Vec::new();
    for (place, (name, description)) in skills.into_iter().enumerate() {
        let words = |text| terms(text).into_iter().collect();
        let skill = Described { name, name_words: words(name), words: words(description) };
        let mut shared = vec![0; place];
        for word in &skill.words {
            let users = users_of.entry(word.clone()).or_default();
            for user in users.iter() {
                shared[*user] += 1;
            }
            users.push(place);
        }
        let twin = earlier.iter().zip(shared).find(|(other, shared)| skill.is_like(other, *shared));
        findings.extend(twin.map(|(other, _)| (place, finding(name, other.name))));
        earlier.push(skill);
    }
    findings
}

impl Described<'_> {
    /// The descriptions have `shared` words in common.
    fn is_like(&self, other: &Self, shared: usize) -> bool {
        let in_either = self.words.len() + other.words.len() - shared;
        shared > 0
            && shared as f64 >= ALIKE * in_either as f64
            && self.name != other.name
            && !self.stands_out_from(other)
            && !other.stands_out_from(self)
    }

    /// Whether one word of its name and its description is in neither of the other's, as "jira" or "off"
    /// may be.
    fn stands_out_from(&self, other: &Self) -> bool {
        let mut own = self.name_words.intersection(&self.words);
        own.any(|word| !other.words.contains(word) && !other.name_words.contains(word))
    }
}

fn finding(name: &str, other: &str) -> Finding {
    let message = format!("the description is nearly that of `{other}`");
    let fix = "Say in each when to use it rather than the other, or make one skill of them.";
    Finding::new(Rule::TooAlike, message, fix).about(name).on("description")
}
