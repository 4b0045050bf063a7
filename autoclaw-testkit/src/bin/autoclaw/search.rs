use std::{num::NonZeroUsize, path::PathBuf, time::Duration};

use autoclaw_core::{
    Skills,
    folder::Loader,
    json,
    mcp::Mcp,
    message::text,
    provider::Vendor,
    skill::{Match, SkillIndex, SkillSource},
};
use clap::Args;

use crate::{
    console::{Console, Failure},
    embedder::EmbedderFlags,
    flags::LocalFlags,
    setup::usage,
    tools,
};

#[derive(Args)]
pub(crate) struct Search {
    /// A message, as a user would write it.
    query: String,
    /// A skill's folder, or a folder of them. It can be repeated.
    #[arg(long, value_name = "DIR", required_unless_present = "mcp")]
    skills: Vec<PathBuf>,
    /// Start the servers of this `mcpServers` file, and search their tools. It can be repeated.
    #[arg(long, value_name = "FILE")]
    mcp: Vec<PathBuf>,
    /// How many to show. An agent loads up to five.
    #[arg(long, value_name = "N", default_value = "5")]
    limit: NonZeroUsize,
    #[command(flatten)]
    embedder: EmbedderFlags,
    #[command(flatten)]
    local: LocalFlags,
}

impl Search {
    pub(crate) async fn execute(self, console: Console) -> Result<(), Failure> {
        if self.query.trim().is_empty() {
            return Err(usage("the query is empty"));
        }
        let ranker = self.embedder.ranker(&self.local, console)?.patience(Duration::MAX);
        let index = SkillIndex::new(&self.skills(console).await?);
        let ranking = index.rank(&ranker, &self.query, self.limit.get(), |_| true).await;
        if ranking.best.is_empty() {
            console.progress("No skill shares a word with the query.");
        }
        let names: Vec<_> = ranking.best.iter().map(Match::name).collect();
        let width = names.iter().map(|name| name.chars().count()).max().unwrap_or(0).min(64);
        let line = |found: &Match<'_>| {
            let about = found
                .skill
                .definition()
                .description
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" ");
            let name = found.name().replace(char::is_whitespace, " ");
            format!("{name:width$}  {}\n", text::excerpt(&about, 100))
        };
        console
            .result(&json!({"skills": names}), &ranking.best.iter().map(line).collect::<String>());
        Ok(())
    }

    async fn skills(&self, console: Console) -> Result<Skills, Failure> {
        let loader = self.skills.iter().fold(Loader::default(), Loader::and);
        // Nothing is run, so a skill's key and requirements do not matter here.
        let keys = Vendor::built_in().iter().flat_map(Vendor::key_variables);
        let loaded = keys.fold(loader, Loader::grant).skip_requirements().load().await?;
        let mcp = Mcp::connect(tools::mcp_config(&self.mcp).await?).await;
        for problem in loaded.problems.iter().chain(&mcp.problems()) {
            console.progress(&format!("Left out of the search. {problem}"));
        }
        let skills = loaded.skills.with(Skills::clone(&*mcp.skills().await));
        mcp.close().await;
        Ok(skills)
    }
}
