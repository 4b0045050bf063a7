//! The skill with which a model says that it is done, and which then runs the checks.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Claim, Finding, Goal, GoalProgress, KEY, Status};
use crate::{
    error::Result,
    skill::{Context, Definition, DynSkill, Execute, Skill},
};

pub(super) const NAME: &str = "goal_claim";

/// Say that the goal is complete, which runs its checks, or that you are blocked.
#[derive(Deserialize, JsonSchema, Skill)]
#[skill(__stock, read_only)]
struct GoalClaim {
    /// What you claim.
    status: Claimed,
    /// What you did, or what blocks you.
    summary: String,
}

#[derive(Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Claimed {
    Complete,
    Blocked,
}

pub(super) fn skill(goal: Goal) -> Result<DynSkill> {
    // Each check has a deadline of its own, and may reach a model or what stubbed skills never
    // made.
    let rules =
        |skill: &mut Definition| (skill.timeout, skill.stub_in_replay) = (Duration::MAX, true);
    Ok(DynSkill::of_with::<GoalClaim, _>(goal)?.with_definition(rules))
}

impl Execute<Goal> for GoalClaim {
    type Output = Value;

    async fn execute(self, cx: &Context<Goal>) -> Result<Value> {
        let goal = cx.deps();
        let progress = cx.state().get::<GoalProgress>(KEY)?;
        let mut progress = GoalProgress {
            summary: self.summary,
            findings: Vec::new(),
            ..progress.unwrap_or_default()
        };
        if self.status == Claimed::Blocked {
            progress.status = Status::Blocked;
            return cx.state().set(KEY, &progress).map(|()| json!("Noted."));
        }
        let mut checks = Vec::new();
        for index in 0..goal.checks.len() {
            let criterion = &goal.checks[index].0;
            cx.progress(format!("checking: {criterion}"));
            let unchecked = |error| Finding::fail(format!("The check could not be made: {error}"));
            let finding = match verify(goal, index, &progress.summary, cx).await {
                Err(waiting) if waiting == crate::skill::unanswered() => return Err(waiting),
                found => found.unwrap_or_else(unchecked),
            };
            checks.push(
                json!({"check": criterion, "passed": finding.passed, "evidence": finding.evidence}),
            );
            progress.findings.push(finding);
        }
        let accepted = progress.findings.iter().all(|finding| finding.passed);
        if accepted {
            progress.status = Status::Complete
        } else {
            progress.rejections += 1
        }
        cx.state().set(KEY, &progress)?;
        cx.state().set(super::pursuit::UNMARKED, &true)?;
        Ok(json!({"accepted": accepted, "checks": checks}))
    }
}

/// Runs one check as a skill of its own, which contains its panics and keeps its deadline.
async fn verify(goal: &Goal, index: usize, summary: &str, cx: &Context<Goal>) -> Result<Finding> {
    let (criterion, verifier) = goal.checks[index].clone();
    let objective = goal.objective.clone();
    let claim = Claim { objective, criterion, summary: summary.into(), cx: Context::default() };
    let rules = Definition::new("the check", "").read_only().timeout(goal.check_timeout);
    let check = DynSkill::new(rules, json!({}), move |_, cx| {
        let verifier = verifier.clone();
        let claim = Claim { cx, ..claim.clone() };
        async move { verifier.verify(claim).await }
    })?;
    Ok(Finding::deserialize(check.call(json!({}), &cx.clone().with_deps(())).await?.value())?)
}
