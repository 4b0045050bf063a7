use serde::{Deserialize, Serialize};

use crate::{
    hook::Fold,
    message::SEARCH_SKILLS,
    session::{Event, Record},
};

/// What has happened since the model's last reply that calls for skills, and is not yet seen to.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Wanted {
    /// The skills that were called, and those that searches found.
    pub(super) names: Vec<String>,
    /// How many of the user's messages have come.
    pub(super) messages: usize,
}

impl Fold for Wanted {
    const NAME: &str = "autoclaw/wanted 1";

    fn apply(&mut self, record: &Record) {
        match &record.event {
            Event::Reply(_) | Event::TurnStarted { .. } => *self = Self::default(),
            Event::SkillsLoaded { stock: true, definitions, .. } if definitions.is_empty() => {
                *self = Self::default()
            }
            Event::User(_) => self.messages += 1,
            Event::Result(search) if search.skill == SEARCH_SKILLS => {
                let found = search.result.iter().filter_map(|it| it.value()["loaded"].as_array());
                self.names.extend(found.flatten().filter_map(|name| name.as_str().map(Into::into)));
            }
            Event::Result(call) => self.names.push(call.skill.clone()),
            _ => {}
        }
    }
}
