use std::sync::Arc;

use serde::Serialize;

use super::{
    CallFigures, ContextUse, Figures, PrefixBreak, StepReport, TurnReport,
    savings::{self, Removed},
};
use crate::{
    error::Result,
    message::{CALL_SKILL, Cost, Response, ToolMode, Usage, text},
    session::{Compacted, Event, Occasion, Outcome, Record, Timing, View},
};

const EXCERPT_BYTES: usize = 200;
/// Hosted services cache nothing shorter, so a miss on less is no loss.
const CACHEABLE_TOKENS: u64 = 1024;

/// The figures of a session, for each step, each turn and the whole.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The whole session, compactions between turns included.
    pub totals: Figures,
    /// What the next request would hold.
    pub context: ContextUse,
    /// The turns.
    pub turns: Vec<TurnReport>,
    #[serde(skip)]
    view: View,
    /// What has happened on the way to the next reply.
    #[serde(skip)]
    next: StepReport,
    /// The prompt tokens of the last step.
    #[serde(skip)]
    reusable: u64,
    /// Whether the next reply follows a draft, which has its counts.
    #[serde(skip)]
    has_draft: bool,
    #[serde(skip)]
    removed: Removed,
}

impl Report {
    /// The report on a session's log.
    pub fn of<R: AsRef<Record>>(records: impl IntoIterator<Item = R>) -> Result<Self> {
        let mut report = Self::default();
        records.into_iter().try_for_each(|record| report.push(record.as_ref()))?;
        Ok(report)
    }

    /// The report on a transcript's events, which have no times.
    pub fn of_events<'a>(events: impl IntoIterator<Item = &'a Event>) -> Result<Self> {
        let mut report = Self::default();
        events.into_iter().try_for_each(|event| report.take(event, None))?;
        Ok(report)
    }

    /// Takes in the next record, for a report that is kept up to date while the session runs.
    pub fn push(&mut self, record: &Record) -> Result<()> {
        self.take(&record.event, record.timing)
    }

    /// Every step of every turn.
    pub fn steps(&self) -> impl Iterator<Item = &StepReport> {
        self.turns.iter().flat_map(|turn| &turn.steps)
    }

    fn take(&mut self, event: &Event, timing: Option<Timing>) -> Result<()> {
        self.view.check(event)?;
        let ms = timing.map(|timing| timing.total_us as f64 / 1000.0);
        let nothing = Figures::default();
        let mut was_sent = false;
        match event {
            Event::TurnStarted { replaces, .. } => {
                self.turns.push(TurnReport::default());
                if *replaces {
                    self.reusable = 0;
                }
            }
            Event::User(input) => self.update_turn(|turn| {
                if turn.request.is_empty() {
                    turn.request = text::excerpt(&input.text(), EXCERPT_BYTES).into();
                }
            }),
            Event::TurnEnded { outcome } => {
                self.update_turn(|turn| (turn.outcome, turn.error) = (Some(*outcome), None))
            }
            Event::TurnPaused => self.update_turn(|turn| turn.outcome = Some(Outcome::Waiting)),
            Event::TurnFailed { error } => {
                self.update_turn(|turn| turn.error = Some(error.code().clone()))
            }
            Event::Prompt(prompt) => {
                self.broke(PrefixBreak::SystemPrompt, prompt.system != self.view.prompt().system);
            }
            // Without `call_skill`, a skill that is loaded may have to join the list of tools.
            Event::SkillsLoaded { .. } => {
                let route = self.view.route();
                let is_listed =
                    route.is_none_or(|it| it.tool_mode == ToolMode::Native && !it.adds_tools);
                self.broke(PrefixBreak::Tools, is_listed && !self.view.has_skill(CALL_SKILL));
            }
            Event::Route(new) => {
                let same = self
                    .view
                    .route()
                    .is_none_or(|old| (&old.model, old.tool_mode) == (&new.model, new.tool_mode));
                self.broke(PrefixBreak::Model, !same);
            }
            Event::Compacted(compacted) => {
                was_sent = self.touches_what_was_sent(compacted);
                let cause = match compacted.occasion {
                    Some(Occasion::Expiry) => PrefixBreak::CacheLost,
                    _ => PrefixBreak::Compaction,
                };
                self.broke(cause, was_sent);
                self.next.compactions.push(compacted.method);
                self.before_reply(Figures { compactions: 1, ..nothing });
            }
            Event::Retrying { .. } => self.before_reply(Figures { retries: 1, ..nothing }),
            Event::RequestFailed { partial, .. } => {
                let usage = partial.as_ref().map(|partial| partial.usage).unwrap_or_default();
                let used = Figures::of_tokens(&Response { usage, ..Response::default() });
                let cache_saved =
                    partial.as_ref().and_then(|it| self.cache_saved(&it.model, usage));
                self.before_reply(Figures { overhead_ms: ms, cache_saved, ..used });
            }
            Event::Aside { request, model, response } => {
                let summary = response.usage.cost.filter(|_| request.purpose == "summary");
                self.before_reply(Figures {
                    asides: 1,
                    overhead_ms: ms,
                    cache_saved: self.cache_saved(model, response.usage),
                    compaction_saved: summary.map(Cost::dollars).map(|cost| -cost),
                    ..Figures::of_tokens(response)
                });
            }
            Event::Draft { response, .. } => {
                let mut figures = figures_of(response, timing);
                self.check_cache(&mut figures, response.usage);
                self.before_reply(figures);
                self.has_draft = true;
            }
            Event::Reply(response) => self.reply(response, timing),
            Event::Delegated { call, name, usage, .. } => {
                let usage = self.view.newly_used(*call, name, usage).total();
                self.add(Figures::of_tokens(&Response { usage, ..Response::default() }));
            }
            Event::Result(result) => {
                let figures = Figures { skill_ms: ms, ..nothing };
                let error = result.result.as_ref().err().map(|error| error.code().clone());
                self.add(figures);
                if let Some(step) = self.turns.last_mut().and_then(|turn| turn.steps.last_mut()) {
                    step.figures += figures;
                    step.calls.push(CallFigures { skill: result.skill.clone(), ms, error });
                }
            }
            _ => {}
        }
        let before = self.view.fixed_prompt().clone();
        let tokens = self.view.tokens();
        self.view.apply(event, 0)?;
        if let Event::Compacted(_) = event {
            self.removed.add(tokens.saturating_sub(self.view.tokens()), was_sent);
        }
        let now = self.view.fixed_prompt();
        self.broke(PrefixBreak::Tools, !Arc::ptr_eq(&before, now) && before.tools != now.tools);
        self.context = ContextUse::of(&self.view);
        Ok(())
    }

    fn reply(&mut self, response: &Response, timing: Option<Timing>) {
        let mut figures = Figures { steps: 1, ..figures_of(response, timing) };
        let follows_a_draft = std::mem::take(&mut self.has_draft);
        if figures.input.is_some() || !follows_a_draft {
            self.check_cache(&mut figures, response.usage);
        }
        self.before_reply(figures);

        let size = figures.input.filter(|input| *input > 0).unwrap_or_else(|| self.view.tokens());
        let step = StepReport {
            number: self.totals.steps,
            model: self.view.route().map(|route| route.model.clone()).unwrap_or_default(),
            text: text::excerpt(&response.text(), EXCERPT_BYTES).into(),
            context: ContextUse::counted(&self.view, size),
            ..std::mem::take(&mut self.next)
        };
        self.update_turn(|turn| turn.steps.push(step));
    }

    /// Takes in the `figures` of a step's request, and notes if it missed the cache for no known cause.
    /// They get what the cache and compaction saved on it.
    fn check_cache(&mut self, figures: &mut Figures, usage: Usage) {
        // A server that has never reused anything has no cache to lose.
        let has_cache = self.totals.cache_read.is_some_and(|read| read > 0)
            || self.totals.cache_write > Some(0);
        let missed = self.reusable >= CACHEABLE_TOKENS
            && figures.cache_read.is_some_and(|read| read < self.reusable / 2);
        self.broke(
            PrefixBreak::CacheLost,
            has_cache && missed && self.next.prefix_breaks.is_empty(),
        );
        if let Some(route) = self.view.route() {
            // After a draft, the step's breaks have been paid for.
            let is_first = self.next.figures.break_cost.is_none();
            let breaks = if is_first { &self.next.prefix_breaks[..] } else { &[] };
            *figures += self.removed.settle(usage, self.reusable, breaks, route);
            figures.cache_saved = savings::by_the_cache(usage, route);
        }
        self.reusable = figures.input.unwrap_or(0);
    }

    /// The log has the price only of the model that takes the steps.
    fn cache_saved(&self, model: &str, usage: Usage) -> Option<f64> {
        savings::by_the_cache(usage, self.view.route().filter(|route| route.model == model)?)
    }

    fn touches_what_was_sent(&self, compacted: &Compacted) -> bool {
        let unsent = self.view.history().get(self.view.seen()).map(|entry| entry.handle());
        compacted.summary.is_some()
            || !compacted.unloaded.is_empty()
            || compacted.edits.iter().any(|edit| unsent.is_none_or(|first| edit.handle() < first))
    }

    fn broke(&mut self, cause: PrefixBreak, happened: bool) {
        if happened && self.totals.steps > 0 && !self.next.prefix_breaks.contains(&cause) {
            self.next.prefix_breaks.push(cause);
        }
    }

    fn before_reply(&mut self, figures: Figures) {
        self.add(figures);
        if self.view.turn().is_some() {
            self.next.figures += figures;
        }
    }

    fn add(&mut self, figures: Figures) {
        self.totals += figures;
        self.update_turn(|turn| turn.totals += figures);
    }

    fn update_turn(&mut self, change: impl FnOnce(&mut TurnReport)) {
        if let Some(turn) = self.turns.last_mut().filter(|_| self.view.turn().is_some()) {
            change(turn);
        }
    }
}

fn figures_of(response: &Response, timing: Option<Timing>) -> Figures {
    let total = timing.map(|timing| timing.total_us);
    let first = timing.map(|timing| timing.first_token_us.unwrap_or(timing.total_us));
    Figures {
        first_token_ms: first.map(|us| us as f64 / 1000.0),
        decode_ms: total
            .zip(first)
            .map(|(total, first)| total.saturating_sub(first) as f64 / 1000.0),
        ..Figures::of_tokens(response)
    }
}

impl AsRef<Self> for Record {
    fn as_ref(&self) -> &Self {
        self
    }
}
