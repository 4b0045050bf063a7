//! Finds faults in skills before a model does. Linting never runs a skill's code.
//!
#![cfg_attr(doc, doc = include_str!("../../docs/lint.md"))]

mod alike;
mod finding;
mod folders;
mod imports;
mod instructions;
mod python;
mod render;
mod rule;
mod schema;
mod skill;
mod wording;
#[cfg(feature = "workflow")]
mod workflows;

use std::{collections::BTreeSet, path::Path};

use autoclaw_core::{Result, Skills, provider::Vendor};

#[cfg(feature = "workflow")]
pub use self::workflows::find_workflows;
pub use self::{
    finding::{Finding, Report},
    rule::{Rule, Severity},
};

/// Panics with every finding, warnings included, unless `skills` are clean.
#[track_caller]
pub fn assert_lint(skills: &Skills) {
    Linter::new().check(skills).assert_clean();
}

/// The linter, and which rules it leaves out.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Linter {
    allowed: BTreeSet<(Rule, Option<String>)>,
    providers: Vec<Vendor>,
}

impl Linter {
    /// A linter with every rule, for every built-in provider.
    pub fn new() -> Self {
        Self::default()
    }

    /// Leaves `rule` out.
    pub fn allow(mut self, rule: Rule) -> Self {
        self.allowed.insert((rule, None));
        self
    }

    /// Leaves `rule` out for one skill.
    pub fn allow_for(mut self, skill: &str, rule: Rule) -> Self {
        self.allowed.insert((rule, Some(skill.into())));
        self
    }

    /// Checks schemas against this provider, and any others that are named, instead of against all.
    pub fn provider(mut self, vendor: Vendor) -> Self {
        self.providers.push(vendor);
        self
    }

    /// Lints a set of skills.
    pub fn check(&self, skills: &Skills) -> Report {
        let broken = skills.faults().iter().map(|fault| {
            Finding::new(
                Rule::InvalidSchema,
                fault.message(),
                fault.hint().unwrap_or("Correct the schema."),
            )
        });
        let mut findings: Vec<_> =
            broken.chain(skills.iter().flat_map(|one| skill::check(one, self.vendors()))).collect();
        let described = skills.iter().map(|one| (one.name(), &*one.definition().description));
        findings.extend(alike::check(described).into_iter().map(|(_, finding)| finding));
        let names: Vec<_> = skills.iter().map(|skill| skill.name().to_owned()).collect();
        findings.extend(
            names
                .windows(2)
                .filter(|pair| pair[0] == pair[1])
                .map(|pair| skill::duplicate(&pair[0], None)),
        );
        self.report(names, findings)
    }

    /// Lints the skill folders at or under `paths`. It is an error if one of them holds no skill.
    ///
    /// This blocks. Python files are parsed, never run, by the `python3` on `PATH`.
    pub fn check_paths(&self, paths: &[impl AsRef<Path>]) -> Result<Report> {
        let (names, findings) = folders::check(paths, self.vendors())?;
        Ok(self.report(names, findings))
    }

    /// Lints the tools of MCP servers, and reports each server that is not connected. Needs the
    /// `mcp` feature.
    #[cfg(feature = "mcp")]
    pub async fn check_mcp(&self, mcp: &autoclaw_core::mcp::Mcp) -> Report {
        let tools = self.check(&*autoclaw_core::skill::SkillSource::skills(mcp).await);
        let problems = mcp.problems().into_iter().map(|problem| {
            let fix = problem.hint().unwrap_or("Check its entry in the configuration.");
            Finding::new(Rule::McpServer, problem.message(), fix)
        });
        self.report(tools.skills, problems.chain(tools.findings).collect())
    }

    fn vendors(&self) -> &[Vendor] {
        if self.providers.is_empty() { Vendor::built_in() } else { &self.providers }
    }

    fn report(&self, mut skills: Vec<String>, mut findings: Vec<Finding>) -> Report {
        let allowed = |rule, skill: Option<String>| self.allowed.contains(&(rule, skill));
        findings.retain(|found| {
            !allowed(found.rule, None) && !allowed(found.rule, found.skill.clone())
        });
        findings.sort_by(|a, b| (&a.file, a.line).cmp(&(&b.file, b.line)));
        skills.sort();
        Report { skills, findings }
    }
}
