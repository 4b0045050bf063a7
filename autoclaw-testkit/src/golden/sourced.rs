//! Stands in for the skills that came from a source, so that a replay needs no MCP server.

use std::{collections::BTreeSet, sync::Arc};

use autoclaw_core::{
    Result, Skills, async_trait,
    message::{ToolKind, ToolSpec},
    session::{Event, Transcript},
    skill::{Definition, DynSkill, SkillSource},
};

use super::{player::Player, stage};

pub(super) struct Sourced {
    player: Player,
    /// The stubs of each recorded prompt, with its place among the events.
    offers: Vec<(usize, Arc<Skills>)>,
}

impl Sourced {
    pub(super) fn new(
        recorded: &Transcript,
        player: &Player,
        own: &BTreeSet<String>,
        has_sources: bool,
    ) -> Result<Self> {
        let mut asks = BTreeSet::new();
        let mut writes = BTreeSet::new();
        for event in &recorded.events {
            match event {
                Event::ApprovalAsked(approval) if approval.via.is_none() => {
                    asks.insert(&approval.skill);
                }
                Event::CallStarted { call, .. } => {
                    writes.extend(player.result(*call).map(|r| &r.skill))
                }
                _ => {}
            }
        }
        let is_sourced = |tool: &&ToolSpec| {
            let is_known = own.contains(&tool.name) || tool.stock || tool.kind == ToolKind::Hosted;
            !is_known && (has_sources || tool.name.starts_with("mcp__"))
        };
        let stub = |tool: &ToolSpec| {
            let mut rules = Definition::new(&tool.name, &tool.description);
            rules.deferred = tool.kind == ToolKind::Deferred;
            rules.approval = asks.contains(&tool.name);
            let rules = if writes.contains(&tool.name) { rules } else { rules.read_only() };
            let skill = DynSkill::new(rules, tool.parameters.clone(), |_, _| async { Ok(()) })?;
            Ok(stage::stubbed(&skill, player))
        };
        let mut offers = vec![(0, Arc::default())];
        for (index, event) in recorded.events.iter().enumerate() {
            if let Event::Prompt(prompt) = event {
                let skills: Result<Skills> =
                    prompt.tools.iter().filter(is_sourced).map(stub).collect();
                offers.push((index, Arc::new(skills?)));
            }
        }
        Ok(Self { player: player.clone(), offers })
    }
}

#[async_trait]
impl SkillSource for Sourced {
    async fn skills(&self) -> Arc<Skills> {
        let position = self.player.position();
        let latest = self.offers.iter().rfind(|(index, _)| *index < position);
        latest.map(|(_, skills)| skills.clone()).unwrap_or_default()
    }

    fn may_change(&self) -> bool {
        self.offers.iter().any(|(_, skills)| skills.iter().len() > 0)
    }
}
