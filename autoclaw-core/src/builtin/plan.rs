//! A list of what is to do, and a mode in which nothing changes before a person has seen the plan.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    agent::{AgentBuilder, Extension, Session},
    error::{Code, Error, Result},
    hook::{Middleware, NextCall, SkillCall, StepDecision, Turn},
    message::{Note, Output},
    skill::{Context, DynSkill, Execute, Permissions, Skill},
};

const APPROVED: &str = "autoclaw:plan";
const PROPOSE: &str = "propose_plan";

/// Replace your list of things to do. Use it for work of several steps, and keep it current.
#[derive(Debug, Deserialize, JsonSchema, Skill)]
#[skill(__stock, read_only)]
pub struct TodoWrite {
    /// The whole list, in order.
    #[schemars(length(max = 100))]
    todos: Vec<Todo>,
}

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
struct Todo {
    /// What is to be done.
    #[schemars(length(min = 1))]
    content: String,
    /// How far it has got.
    status: Status,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Status {
    Pending,
    InProgress,
    Completed,
}

impl Execute for TodoWrite {
    type Output = String;

    async fn execute(self, cx: &Context) -> Result<String> {
        let line = |todo: &Todo| {
            let mark = match todo.status {
                Status::Pending => ' ',
                Status::InProgress => '~',
                Status::Completed => 'x',
            };
            format!("[{mark}] {}\n", todo.content)
        };
        if self.todos.is_empty() {
            cx.state().unpin("to do")
        } else {
            cx.state().pin("to do", self.todos.iter().map(line).collect::<String>())
        }
        cx.state().set("todos", &self.todos)?;
        let done = self.todos.iter().filter(|todo| todo.status == Status::Completed).count();
        Ok(format!("{done} of {} done.", self.todos.len()))
    }
}

/// Ask the user to approve your plan. Until they do, you can change nothing.
#[derive(Deserialize, JsonSchema, Skill)]
#[skill(__stock, read_only)]
struct ProposePlan {
    /// What you will do, step by step.
    #[schemars(length(min = 1))]
    plan: String,
}

impl Execute for ProposePlan {
    type Output = String;

    async fn execute(self, cx: &Context) -> Result<String> {
        cx.state().set(APPROVED, &self.plan)?;
        cx.state().pin("approved plan", &self.plan);
        // The person may have edited it.
        Ok(format!("Approved. Carry out this plan:\n{}", self.plan))
    }
}

/// An [`Extension`] under which only read-only skills run until a person approves the model's plan.
///
/// The person is asked under any permissions. The approval holds for the rest of the session.
#[derive(Clone, Copy, Debug, Default)]
pub struct PlanMode;

impl PlanMode {
    /// Withdraws the approval, so that the session needs a new plan.
    pub async fn withdraw(session: &Session) -> Result<()> {
        let withdraw = |state: &crate::state::State| {
            state.unpin("approved plan");
            state.set(APPROVED, &())
        };
        session.write_state(withdraw).await
    }
}

impl Extension for PlanMode {
    fn install(self, agent: AgentBuilder) -> Result<AgentBuilder> {
        let propose =
            DynSkill::of::<ProposePlan>()?.with_definition(|skill| skill.approval_each_time = true);
        Ok(agent.skills(propose).middleware(Gate))
    }
}

struct Gate;

fn is_approved(turn: &Turn) -> bool {
    turn.view().values().contains_key(APPROVED)
}

#[async_trait]
impl Middleware for Gate {
    async fn before_step(&self, turn: &Turn) -> Result<StepDecision> {
        if is_approved(turn) || turn.view().turn().is_some_and(|turn| turn.notes("plan_mode") > 0) {
            return Ok(StepDecision::Proceed);
        }
        let text = format!(
            "Only tools that change nothing work for now. To change anything, first call \
             `{PROPOSE}`."
        );
        Ok(StepDecision::Add(vec![Note::stock("plan_mode", text)]))
    }

    async fn around_call(
        &self,
        turn: &Turn,
        mut call: SkillCall,
        next: NextCall<'_>,
    ) -> Result<Output> {
        if call.name() == PROPOSE {
            call.require_approval("it is the plan for the work");
            return next.run(call).await;
        }
        if !call.skill().definition().may_run_read_only() && !is_approved(turn) {
            return Err(Error::new(Code::PermissionDenied, "no plan has been approved")
                .with_hint(format!("Call `{PROPOSE}` first.")));
        }
        if !is_approved(turn) {
            call.restrict(Permissions::ReadOnly);
        }
        next.run_without_writing(call, APPROVED).await
    }
}
