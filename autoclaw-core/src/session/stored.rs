//! Brings an event into the form in which it is stored.

use std::sync::Arc;

use serde_json::Value;

use super::{CallResult, Event, Offering};
use crate::{
    error::Result,
    human::Verdict,
    message::{Blob, Block, json},
    state::{Patch, Patches, Values},
};

impl Event {
    /// Sorts the keys of its free-form JSON, and refuses any that is too deep to read back.
    pub(super) fn normalize(&mut self) -> Result<()> {
        let values: Vec<&mut Value> = match self {
            // An agent's own prompt is sorted already, and its sessions share it.
            Self::Prompt(prompt) if prompt.tools.iter().all(|t| json::is_sorted(&t.parameters)) => {
                Vec::new()
            }
            Self::Prompt(prompt) => {
                Arc::make_mut(prompt).tools.iter_mut().map(|tool| &mut tool.parameters).collect()
            }
            Self::Offering(Offering { tools, .. })
            | Self::SkillsLoaded { definitions: tools, .. } => {
                tools.iter_mut().map(|tool| &mut tool.parameters).collect()
            }
            Self::TurnStarted { answer, context, .. } => {
                answer.iter_mut().chain(context).map(Arc::make_mut).collect()
            }
            Self::Result(CallResult { arguments, result, state, patches, .. }) => {
                let output = result.iter_mut().map(|output| &mut output.value);
                arguments.iter_mut().chain(output).chain(written(state, patches)).collect()
            }
            Self::State { writes, patches } => written(writes, patches).collect(),
            Self::ApprovalAnswered { verdict: Verdict::Edit { arguments }, .. } => vec![arguments],
            Self::Custom { data, .. } => vec![data],
            _ => Vec::new(),
        };
        for value in values {
            *value = json::sorted(value.take())?;
        }
        Ok(())
    }

    /// The blobs of its attachments.
    pub(crate) fn blobs_mut(&mut self) -> impl Iterator<Item = &mut Blob> {
        let blocks = match self {
            Self::User(input) => &mut input.content.blocks_mut()[..],
            Self::Result(CallResult { result: Ok(output), .. }) => &mut output.attachments[..],
            _ => &mut [],
        };
        blocks.iter_mut().filter_map(Block::blob_mut)
    }

    /// Leaves references in the place of its attachments, and returns their blobs.
    pub(super) fn detach(&mut self) -> Vec<Blob> {
        self.blobs_mut().map(Blob::detach).collect()
    }

    /// Its whole writes to the state and its patches, if it is an event that has them.
    pub(crate) fn state_mut(&mut self) -> Option<(&mut Values, &mut Patches)> {
        match self {
            Self::State { writes, patches } => Some((writes, patches)),
            Self::Result(CallResult { state, patches, .. }) => Some((state, patches)),
            _ => None,
        }
    }

    /// Turns each write that changes little of a large value in `state` into patches.
    pub(super) fn shorten_writes(&mut self, state: &Values) {
        let Some((writes, patches)) = self.state_mut() else { return };
        writes.retain(|key, new| match state.get(key).and_then(|old| Patch::between(old, new)) {
            Some(changes) => {
                patches.insert(key.clone(), changes);
                false
            }
            None => true,
        });
    }
}

fn written<'a>(
    writes: &'a mut Values,
    patches: &'a mut Patches,
) -> impl Iterator<Item = &'a mut Value> {
    writes.values_mut().chain(patches.values_mut().flatten().flat_map(Patch::values_mut))
}
