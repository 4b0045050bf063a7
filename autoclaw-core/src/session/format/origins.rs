//! Works out what started each turn of a log of format 1, which did not say.

use crate::session::{Event, Origin};

/// Reads a log in order.
#[derive(Default)]
pub(in crate::session) struct Origins {
    is_workflow: bool,
}

impl Origins {
    /// The origin of the latest turn, if `event` gives it away.
    pub(in crate::session) fn take(&mut self, event: &Event) -> Option<Origin> {
        match event {
            Event::Prompt(prompt) => {
                let mut tools = prompt.tools.iter();
                self.is_workflow = tools.any(|tool| tool.stock && tool.name == "workflow_recover");
                None
            }
            Event::TurnStarted { .. } if self.is_workflow => Some(Origin::Workflow),
            Event::Note(note) if note.stock && note.kind == "goal" => Some(Origin::Goal),
            Event::User(input) if input.text() == "A background job has ended." => {
                Some(Origin::Job)
            }
            _ => None,
        }
    }
}
