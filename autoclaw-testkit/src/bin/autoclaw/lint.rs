use std::path::PathBuf;

use autoclaw_core::{
    Code, Error, Skills,
    folder::{Loader, scan},
    json,
    mcp::Mcp,
    provider::Vendor,
    skill::SkillSource,
};
use autoclaw_testkit::lint::{Linter, Report, Rule, Severity, find_workflows};
use clap::{Args, ValueEnum};

use crate::{
    console::{Console, Failure},
    tools,
};

#[derive(Args)]
pub(crate) struct Lint {
    /// Skill folders, workflows, or folders that hold them.
    #[arg(required_unless_present = "mcp", value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Start the servers of this `mcpServers` file, and lint their tools.
    #[arg(long, value_name = "FILE")]
    mcp: Vec<PathBuf>,
    /// More skills that workflows may use. Those under PATH, the MCP tools and the built-in ones
    /// count.
    #[arg(long, value_name = "DIR")]
    skills: Vec<PathBuf>,
    /// Fail on warnings too.
    #[arg(long)]
    deny_warnings: bool,
    /// Leave a rule out. It can be repeated.
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    allow: Vec<Rule>,
    /// Check schemas against this provider only. It can be repeated.
    #[arg(long, value_name = "PROVIDER", value_delimiter = ',')]
    provider: Vec<String>,
    /// How to print the findings.
    #[arg(long, default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
    Github,
}

impl Lint {
    pub(crate) async fn execute(self, mut console: Console) -> Result<(), Failure> {
        console.json |= self.format == Format::Json;
        let mut linter = self.allow.iter().copied().fold(Linter::new(), Linter::allow);
        for name in &self.provider {
            let vendor = Vendor::built_in().iter().find(|vendor| vendor.name() == name);
            let unknown = || {
                Failure::Usage(Error::new(
                    Code::Config,
                    format!("there is no provider called `{name}`"),
                ))
            };
            linter = linter.provider(vendor.ok_or_else(unknown)?.clone());
        }
        let mcp = Mcp::connect(tools::mcp_config(&self.mcp).await?).await;
        let report = self.check(&linter, &mcp).await?;
        mcp.close().await;
        let text = match self.format {
            _ if console.json => String::new(),
            Format::Github => report.github(),
            _ => report.to_string(),
        };
        console.result(&json!(report), &text);
        let failed =
            report.count(Severity::Error) > 0 || self.deny_warnings && !report.findings.is_empty();
        if failed { Err(Failure::Status(1)) } else { Ok(()) }
    }

    async fn check(&self, linter: &Linter, mcp: &Mcp) -> Result<Report, Error> {
        let mut folders = Vec::new();
        let mut workflows = Vec::new();
        for path in &self.paths {
            let found = find_workflows(path)?;
            // A path that holds nothing at all is reported by the linter.
            if found.is_empty() || scan(&[path]).is_ok() {
                folders.push(path);
            }
            workflows.extend(found);
        }
        let report = linter.check_paths(&folders)?.and(linter.check_mcp(mcp).await);
        if workflows.is_empty() {
            return Ok(report);
        }
        let loader = folders.into_iter().chain(&self.skills).fold(Loader::default(), Loader::and);
        // Nothing is run, so a skill's key and requirements do not matter here.
        let loader =
            Vendor::built_in().iter().flat_map(Vendor::key_variables).fold(loader, Loader::grant);
        let loaded = loader.skip_requirements().load().await?;
        let skills = loaded.skills.with(Skills::clone(&*mcp.skills().await));
        let skills = tools::with_built_in(skills, &tools::every_built_in()?);
        Ok(workflows
            .iter()
            .fold(report, |report, file| report.and(linter.check_workflow_file(file, &skills))))
    }
}
