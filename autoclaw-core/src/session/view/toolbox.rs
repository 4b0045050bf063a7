//! Works out what a model has to be told about its tools, and where, so that the start of its requests
//! stays as it is.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{
    message::{CALL_SKILL, ContentSize, Entry, Prompt, ToolChanges, ToolKind, ToolSpec},
    session::Offering,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Toolbox {
    /// The system prompt and every skill of the agent.
    pub(super) logged: Arc<Prompt>,
    pub(super) offering: Offering,
    /// The names of the deferred skills that are loaded, in that order.
    loaded: Vec<String>,
    /// Those of them that are not in the logged prompt.
    unlisted: Vec<ToolSpec>,
    /// What starts each request. Whatever has changed since it was set is told in the history.
    pub(super) fixed: Arc<Prompt>,
}

impl Toolbox {
    pub(super) fn load(&mut self, names: &[String], definitions: &[ToolSpec]) {
        for name in names {
            if !self.has_loaded(name) {
                self.loaded.push(name.clone());
            }
        }
        self.unlisted.retain(|old| definitions.iter().all(|new| new.name != old.name));
        self.unlisted.extend_from_slice(definitions);
    }

    pub(super) fn unload(&mut self, names: &[String]) {
        self.loaded.retain(|name| !names.contains(name));
    }

    pub(super) fn has_loaded(&self, name: &str) -> bool {
        self.loaded.iter().any(|loaded| loaded == name)
    }

    pub(super) fn is_wanted(&self, offered: &Prompt, name: &str) -> bool {
        self.has_loaded(name) || offered.tools.iter().any(|tool| tool.name == name)
    }

    /// What a new session would start with.
    pub(super) fn offered(&self) -> Arc<Prompt> {
        self.offering.applied_to(&self.logged).map_or_else(|| self.logged.clone(), Arc::new)
    }

    /// Whether every way in which `offered` differs from the fixed start can be told in a message.
    pub(super) fn can_append(&self, offered: &Prompt) -> bool {
        let can_call_any =
            |prompt: &Prompt| prompt.tools.iter().any(|tool| tool.name == CALL_SKILL);
        let is_hosted = |tool: &&ToolSpec| tool.kind == ToolKind::Hosted;
        can_call_any(&self.fixed)
            && can_call_any(offered)
            && self.fixed.system == offered.system
            && self.fixed.tools.iter().filter(is_hosted).eq(offered.tools.iter().filter(is_hosted))
    }

    fn loaded_tools(&self) -> impl Iterator<Item = &ToolSpec> {
        let all = || self.logged.tools.iter().chain(&self.unlisted);
        self.loaded.iter().filter_map(move |name| all().find(|tool| tool.name == *name))
    }

    /// What is left to tell a model that has read the fixed start and `earlier`, and should have
    /// `offered` and the loaded skills.
    pub(super) fn untold(&self, offered: &Prompt, earlier: &[Entry]) -> ToolChanges {
        // A tool that is gone keeps its name, since a request cannot declare one twice.
        let mut told: BTreeMap<&str, Option<&ToolSpec>> =
            self.fixed.tools.iter().map(|tool| (&*tool.name, Some(tool))).collect();
        for changes in earlier.iter().filter_map(Entry::tool_changes) {
            let defined = changes.added.iter().chain(&changes.changed);
            told.extend(defined.map(|tool| (&*tool.name, Some(tool))));
            told.extend(changes.removed.iter().map(|name| (&**name, None)));
        }

        let is_extra = |tool: &&ToolSpec| offered.tools.iter().all(|other| other.name != tool.name);
        let mut untold = ToolChanges::default();
        for tool in offered.tools.iter().chain(self.loaded_tools().filter(is_extra)) {
            match told.remove(&*tool.name) {
                None => untold.added.push(deferred(tool)),
                Some(Some(old)) if reads_the_same(old, tool) => {}
                Some(_) => untold.changed.push(tool.clone()),
            }
        }
        // A skill that has only become deferred since the model was given it still works.
        let exists = |old: &ToolSpec| self.logged.tools.iter().any(|it| reads_the_same(old, it));
        let gone = told.into_values().flatten().filter(|old| !exists(old));
        for old in gone {
            match self.logged.tools.iter().find(|tool| tool.name == old.name) {
                Some(new) => untold.changed.push(new.clone()),
                None => untold.removed.push(old.name.clone()),
            }
        }
        untold
    }

    /// What is still worth telling of `added`, once the fixed start has been brought up to date.
    pub(super) fn restated<'a>(&self, added: impl Iterator<Item = &'a ToolSpec>) -> ToolChanges {
        let unfixed = added.filter(|old| self.fixed.tools.iter().all(|it| it.name != old.name));
        let loaded = unfixed.filter_map(|old| self.loaded_tools().find(|it| it.name == old.name));
        ToolChanges { added: loaded.map(deferred).collect(), ..ToolChanges::default() }
    }

    /// The fixed start, and after its tools those that `history` has added.
    pub(super) fn prompt_with(&self, history: &[Entry]) -> Arc<Prompt> {
        let mut prompt = self.fixed.clone();
        for tool in added_in(history) {
            Arc::make_mut(&mut prompt).tools.push(tool.clone());
        }
        prompt
    }
}

/// The size of `prompt`. An agent's sessions all start with the same one, which can be very large.
pub(super) fn measure(prompt: &Arc<Prompt>) -> ContentSize {
    const WORTH_KEEPING: usize = 20;
    const KEPT: usize = 16;
    static KNOWN: Mutex<Vec<(Weak<Prompt>, ContentSize)>> = Mutex::new(Vec::new());
    if prompt.tools.len() < WORTH_KEEPING {
        return ContentSize::of_prompt(prompt);
    }
    let key = Arc::downgrade(prompt);
    if let Some((_, size)) = KNOWN.lock().iter().find(|(known, _)| known.ptr_eq(&key)) {
        return *size;
    }
    let size = ContentSize::of_prompt(prompt);
    let mut known = KNOWN.lock();
    known.retain(|(prompt, _)| prompt.strong_count() > 0);
    known.truncate(KEPT - 1);
    known.insert(0, (key, size));
    size
}

pub(super) fn added_in(entries: &[Entry]) -> impl Iterator<Item = &ToolSpec> {
    entries.iter().filter_map(Entry::tool_changes).flat_map(|changes| &changes.added)
}

fn deferred(tool: &ToolSpec) -> ToolSpec {
    ToolSpec { kind: ToolKind::Deferred, ..tool.clone() }
}

fn reads_the_same(a: &ToolSpec, b: &ToolSpec) -> bool {
    (&a.name, &a.description, &a.parameters) == (&b.name, &b.description, &b.parameters)
}
