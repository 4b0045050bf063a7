//! Keeps a turn going until its goal is verified, blocked or out of rounds.

use async_trait::async_trait;

use super::{Goal, GoalProgress, KEY, Status, claim::NAME};
use crate::{
    error::{Code, Error, Result},
    hook::{Middleware, NextCall, SkillCall, StepDecision, StopDecision, Turn},
    message::{Input, Note, Output},
    session::{Ending, Origin, Outcome},
};

pub(super) const CHECKPOINT: &str = "checkpoint";
/// In the state from a claim until its checkpoint is logged, which waits for the end of its step.
pub(super) const UNMARKED: &str = "autoclaw:unmarked claim";

pub(super) struct Pursuit(pub(super) Goal);

impl Pursuit {
    fn progress(&self, turn: &Turn) -> Result<Option<GoalProgress>> {
        Ok(turn.view().state().get(KEY)?.filter(|progress| self.0.is(progress)))
    }

    /// Whether this turn is a pursuit of the goal, rather than a chat or the news of a job.
    fn is_on(&self, turn: &Turn) -> bool {
        turn.view().origin() == Some(&Origin::Goal)
    }

    async fn begin(&self, turn: &Turn) -> Result<StepDecision> {
        let opening = self.0.opening();
        let checks: String = opening.checks.iter().map(|check| format!("\n- {check}")).collect();
        let goal = format!(
            "Your goal: {}\nIt is complete when all of these hold:{checks}",
            opening.objective
        );
        let text = format!("{goal}\nWhen they do, or if you cannot go on, call `{NAME}`.");
        turn.write_state(|state| {
            state.pin("goal", &goal);
            state.set(KEY, &opening)
        })
        .await?;
        Ok(StepDecision::Add(vec![Note::stock("goal", text)]))
    }

    async fn mark(turn: &Turn, progress: &GoalProgress) -> Result<()> {
        let checks = progress.checks.iter().zip(&progress.findings);
        let passed: Vec<_> =
            checks.filter(|(_, finding)| finding.passed).map(|(check, _)| check).collect();
        turn.write_state(|state| state.set(UNMARKED, &())).await?;
        if passed.is_empty() { Ok(()) } else { turn.record(CHECKPOINT, passed).await }
    }
}

#[async_trait]
impl Middleware for Pursuit {
    /// A golden test, or an application that streams the pursuit, sends the objective itself.
    fn origin(&self, message: &Input) -> Option<Origin> {
        (message.text() == self.0.objective).then_some(Origin::Goal)
    }

    async fn before_step(&self, turn: &Turn) -> Result<StepDecision> {
        if !self.is_on(turn) {
            return Ok(StepDecision::Proceed);
        }
        let has_begun = turn.view().turn().is_some_and(|turn| turn.steps > 0);
        let Some(progress) = self.progress(turn)?.filter(|_| has_begun) else {
            return self.begin(turn).await;
        };
        if turn.view().values().contains_key(UNMARKED) {
            Self::mark(turn, &progress).await?;
        }
        let rounds =
            progress.rejections + turn.view().turn().map_or(0, |turn| turn.notes("goal_open"));
        let (kind, text, outcome) = match progress.status {
            Status::Complete => (
                "goal_complete",
                "The goal is verified. Give your final answer.",
                Outcome::Answered,
            ),
            Status::Blocked => {
                ("goal_blocked", "Tell the user what blocks you.", Outcome::Answered)
            }
            Status::Open if rounds < self.0.rounds => return Ok(StepDecision::Proceed),
            Status::Open => (
                "goal_rounds",
                "There are no more rounds. Say what is left undone.",
                Outcome::OutOfBudget,
            ),
        };
        Ok(StepDecision::Conclude { note: Note::stock(kind, text), outcome })
    }

    async fn around_call(
        &self,
        turn: &Turn,
        call: SkillCall,
        next: NextCall<'_>,
    ) -> Result<Output> {
        let is_settled =
            self.progress(turn)?.is_some_and(|progress| progress.status != Status::Open);
        match (call.name() == NAME, self.is_on(turn)) {
            (true, false) => {
                Err(Error::new(Code::PermissionDenied, "no goal is being pursued in this turn"))
            }
            // A call that follows the claim in the same reply could undo what was verified.
            (_, true) if is_settled => {
                Err(Error::new(Code::PermissionDenied, "not run: the goal has been settled"))
            }
            (true, true) => next.run(call).await,
            (false, _) => next.run_without_writing(call, KEY).await,
        }
    }

    async fn before_stop(&self, turn: &Turn, ending: &Ending) -> Result<StopDecision> {
        let is_open = self.progress(turn)?.is_some_and(|progress| progress.status == Status::Open);
        if !is_open || !self.is_on(turn) || ending.outcome == Outcome::Refused {
            return Ok(StopDecision::Stop);
        }
        let text = format!("The goal is not verified. Go on with it, and then call `{NAME}`.");
        Ok(StopDecision::Continue(Note::stock("goal_open", text)))
    }
}
