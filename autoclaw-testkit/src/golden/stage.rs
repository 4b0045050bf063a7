//! The middleware and stubs that hold an agent to a recording.

use std::{collections::BTreeSet, sync::Arc};

use autoclaw_core::{
    Code, Context, Error, Result, Value, async_trait,
    hook::{
        Middleware, ModelCall, NextCall, NextRequest, SkillCall, StepDecision, StopDecision, Turn,
    },
    human::Verdict,
    message::{Output, Response},
    replay,
    session::{Ending, Event},
    skill::DynSkill,
    state::{ExposeSecret, Secrets},
};

use super::{compare::Comparer, mask::Masks, outgrown, player::Player};

/// `skill` with its results taken from the recording. It needs no programs or secrets.
pub(super) fn stubbed(skill: &DynSkill, player: &Player) -> DynSkill {
    let recording = player.clone();
    let player = player.clone();
    let stub = skill.with_handler(move |_, cx: Context| {
        let player = player.clone();
        async move {
            player.progress().reached.insert(cx.handle());
            player.progress().stubbed.insert(cx.handle());
            ask_as_recorded(&player, &cx).await?;
            if player.was_interrupted(cx.handle()) {
                return player.cancel(|| cx.cancellation().is_cancelled()).await;
            }
            let recorded = player.result(cx.handle()).map(|recorded| recorded.result.clone());
            recorded.unwrap_or_else(|| {
                Err(Error::new(Code::NotFound, "the recording has no result for this call"))
            })
        }
    });
    // Whether a file is guarded, or a sandbox can protect it, depends on the machine.
    let as_recorded =
        move |_: &_, cx: &Context| std::future::ready(Ok(recording.concern(cx.handle())));
    let stub = if skill.sometimes_asks() { stub.approval_when(as_recorded) } else { stub };
    stub.with_definition(|definition| (definition.requires, definition.env) = Default::default())
}

async fn ask_as_recorded(player: &Player, cx: &Context) -> Result<()> {
    let mut is_waiting = false;
    for inquiry in player.inquiries(cx.handle()) {
        match inquiry {
            Event::QuestionAsked(question) => drop(cx.ask(question.clone()).await?),
            // A later one may not have been asked yet.
            Event::ApprovalAsked(approval) if player.has_come_to(approval.call) => {
                is_waiting |= replay::relay(cx, approval).await? == Verdict::Later;
            }
            _ => {}
        }
    }
    if is_waiting && !player.was_interrupted(cx.handle()) {
        return Err(Error::new(Code::SessionBusy, "the call is waiting for a person"));
    }
    Ok(())
}

/// `skill` as it is, but noting which calls reach it.
pub(super) fn watched(skill: &DynSkill, player: &Player) -> DynSkill {
    let player = player.clone();
    skill.wrap(move |arguments, cx, inner| {
        let player = player.clone();
        async move {
            player.progress().reached.insert(cx.handle());
            if player.was_interrupted(cx.handle()) && player.inquiries(cx.handle()).next().is_none()
            {
                return player.cancel(|| cx.cancellation().is_cancelled()).await;
            }
            inner(arguments, cx).await
        }
    })
}

/// A recorded value as it was given, since a skill that really runs may read it.
pub(super) fn with_secrets(recorded: &Value, secrets: &Secrets) -> Result<Value> {
    let text = recorded.to_string();
    let mut whole = text.clone();
    for (name, _) in text.split("[secret ").skip(1).filter_map(|rest| rest.split_once(']')) {
        if let Some(secret) = secrets.get(name) {
            let quoted = Value::from(secret.expose_secret()).to_string();
            whole = whole.replace(&format!("[secret {name}]"), &quoted[1..quoted.len() - 1]);
        }
    }
    Ok(serde_json::from_str(&whole)?)
}

/// Outside the application's middleware: where a result matches, the recorded one goes onward, so
/// that masked values cannot change the rest of the run.
pub(super) struct Substitute {
    pub(super) player: Player,
    pub(super) masks: Masks,
    pub(super) own_skills: Arc<BTreeSet<String>>,
}

#[async_trait]
impl Middleware for Substitute {
    async fn before_step(&self, turn: &Turn) -> Result<StepDecision> {
        let early = std::mem::take(&mut self.player.progress().early);
        for input in early {
            replay::append(turn, Event::User(input)).await?;
        }
        // The clock stands still in a replay, and a transcript has no retried requests. So a
        // budget of time or tokens runs out where it did before.
        let timed_out = self.player.upcoming().windows(2).find_map(|pair| match pair {
            [Event::Note(note), Event::Concluding { by, outcome, .. }]
                if by == "time_budget" || by == "token_budget" =>
            {
                Some(StepDecision::Conclude { note: note.clone(), outcome: *outcome })
            }
            [Event::Note(note), Event::Concluding { by, outcome, .. }]
                if outgrown::is_conclusion(by, *outcome) =>
            {
                Some(StepDecision::Conclude { note: note.clone(), outcome: *outcome })
            }
            _ => None,
        });
        Ok(timed_out.unwrap_or(StepDecision::Proceed))
    }

    async fn around_request(
        &self,
        _turn: &Turn,
        call: ModelCall,
        next: NextRequest<'_>,
    ) -> Result<Response> {
        let is_step = call.aside().is_none();
        let start = self.player.played();
        let response = next.run(call).await?;
        if is_step {
            self.player.end_step(start);
        }
        Ok(response)
    }

    /// The Rust type of a typed answer is not in the recording, but the verdicts on it are.
    async fn before_stop(&self, turn: &Turn, _ending: &Ending) -> Result<StopDecision> {
        let is_typed = turn.view().turn().is_some_and(|turn| turn.answer.is_some());
        match self.player.upcoming().first().filter(|_| is_typed) {
            Some(Event::Note(note)) if note.stock => Ok(StopDecision::Continue(note.clone())),
            Some(Event::TurnFailed { error, .. }) if error.code() == Code::InvalidInput => {
                Err(error.clone())
            }
            _ => Ok(StopDecision::Stop),
        }
    }

    async fn around_call(
        &self,
        turn: &Turn,
        mut call: SkillCall,
        next: NextCall<'_>,
    ) -> Result<Output> {
        outgrown::let_through(&mut call, &self.player);
        let handle = call.handle();
        let skill = call.name().to_owned();
        let state = call.state().clone();
        // The stub of a call that was interrupted never returns.
        if call.skill().definition().is_sub_agent() && self.player.was_interrupted(handle) {
            report(turn, self.player.reports(handle)).await?;
        }
        let now = next.run(call).await;
        if self.player.progress().stubbed.contains(&handle) {
            report(turn, self.player.reports(handle)).await?;
        }
        let Some(recorded) = self.player.result(handle) else { return now };
        let progress = self.player.progress();
        let stubbed = progress.stubbed.contains(&handle);
        let reached = progress.reached.contains(&handle);
        let comparer = Comparer {
            masks: &self.masks,
            own_skills: &self.own_skills,
            reached: &progress.reached,
        };
        // A stub returns what middleware made of the result, which that middleware has now changed
        // again.
        if !(stubbed && recorded.replaced
            || outgrown::is_a_steps_result(&skill, &recorded.result, &now))
            && comparer.outcome(&skill, reached, &now)
                != comparer.outcome(&skill, reached, &recorded.result)
        {
            return now;
        }
        for (key, value) in &recorded.state {
            if stubbed || self.masks.hides_state(key) && state.get::<Value>(key)?.is_some() {
                state.set(key, &with_secrets(value, &replay::secrets(turn))?)?;
            }
        }
        recorded.result.clone()
    }
}

/// Logs what a stub's delegates had reported in the recording.
async fn report(turn: &Turn, reports: Vec<Event>) -> Result<()> {
    for report in reports {
        replay::append(turn, report).await?;
    }
    Ok(())
}
