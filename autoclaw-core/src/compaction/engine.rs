//! Decides what to do to a history, in the order that loses least.

use super::{
    Compaction, Limits, Policy, SummaryJob,
    carried::{self, DIGEST_HEADING, HEADING},
    cut, digest,
    in_use::InUse,
    meter::Meter,
    outage::{Outage, is_outage},
    pace::Pace,
    prune::{self, Pruning},
    recall, render,
};
use crate::{
    error::{Code, Error, Overflow, Result},
    hook::{ModelCall, Turn},
    message::{Entry, Handle, Lifetime, Message, Route, ToolKind},
    session::{Compacted, Edit, Event, Method, Summary, View},
};

/// The share of the room that a step's new results may always have.
const NEW_RESULTS: f64 = 0.4;

pub(super) struct Engine<'a> {
    settings: &'a Compaction,
    pub(super) turn: &'a Turn,
    pub(super) call: &'a ModelCall,
    pub(super) route: Route,
}

impl<'a> Engine<'a> {
    pub(super) async fn new(
        settings: &'a Compaction,
        turn: &'a Turn,
        call: &'a ModelCall,
    ) -> Result<Self> {
        let mut route = turn.route(&call.model).await?;
        route.max_output = call.sampling.max_output.or(route.max_output);
        Ok(Self { settings, turn, call, route })
    }

    /// Makes the next request fit. Each stage does nothing unless it has to.
    pub(super) async fn fit(&self) -> Result<()> {
        self.drop_outdated_instructions().await?;
        self.offer_recall().await?;
        let limits = self.settings.limits(&self.turn.view(), &self.route)?;
        if let Some(limits) = &limits {
            self.admit_requests(&self.turn.view(), limits)?;
        }
        let edits = self.oversized_results(&self.turn.view(), limits.as_ref());
        self.cut(edits).await?;
        self.compact_by_price(limits.as_ref()).await?;
        self.offer_recall().await?;
        let Some(limits) = limits.filter(|limits| self.used() > limits.high) else { return Ok(()) };

        let plan = self.shrink(&self.turn.view(), &limits).await?;
        self.commit(plan).await?;
        self.offer_recall().await?;
        for last_resort in [Self::shorten_calls, Self::squeeze] {
            if self.explained() > limits.room {
                let edits = last_resort(self, &self.turn.view(), &limits);
                self.cut(edits).await?;
            }
        }
        if self.explained() > limits.room {
            let everything = self.digest_everything(&self.turn.view(), &limits);
            self.commit(Some(everything)).await?;
        }
        self.offer_recall().await
    }

    /// The request, with its plan for the cache.
    pub(super) fn planned_call(&self) -> Result<ModelCall> {
        let mut call = self.call.clone();
        let pace = self.turn.fold::<Pace>()?;
        call.cache.settled = pace.settled_in(self.turn.view().history());
        call.cache.settled_before = pace.settled_before_in(self.turn.view().history());
        let has_choice = self.route.cache.is_some_and(|terms| terms.long.is_some());
        // Middleware further out may have chosen already.
        if has_choice && call.cache.lifetime == Lifetime::Short {
            let by_pauses = || pace.lifetime_at(self.turn.now());
            call.cache.lifetime = self.policy().cache_lifetime.unwrap_or_else(by_pauses);
        }
        Ok(call)
    }

    pub(super) fn policy(&self) -> &Policy {
        self.settings.policy_of(&self.route)
    }

    /// Until something has left the window, `recall` would only distract.
    async fn offer_recall(&self) -> Result<()> {
        let view = self.turn.view();
        let is_needed = view.is_compacted() && !view.has_skill(recall::NAME);
        drop(view);
        if is_needed && self.can_recall()? {
            self.turn.load_skills([recall::NAME]).await?;
        }
        Ok(())
    }

    /// Whether the model can be given `recall`, and may use it.
    pub(super) fn can_recall(&self) -> Result<bool> {
        let skills = self.turn.skills();
        let is_allowed =
            skills.contains(recall::NAME) && self.turn.may_use(skills.get(recall::NAME)?);
        let has_hosted_tools =
            self.turn.view().prompt().tools.iter().any(|tool| tool.kind == ToolKind::Hosted);
        Ok(is_allowed && (!has_hosted_tools || self.call.model.profile()?.mixes_hosted_tools))
    }

    /// An answer to a part of the user's message would pass for an answer to the whole.
    fn admit_requests(&self, view: &View, limits: &Limits) -> Result<()> {
        let tokens = self.meter(view).unread_requests();
        if tokens <= limits.room {
            return Ok(());
        }
        let Limits { window, room, fixed, .. } = *limits;
        let message = format!(
            "the message has about {tokens} tokens, and a window of {window} has room for {room}"
        );
        Err(Error::new(Code::ContextOverflow, message)
            .with_overflow(Overflow { window: Some(window), prompt: Some(fixed + tokens) })
            .with_hint("Use a larger window, send less, or let a skill read the text in parts."))
    }

    /// Lowers the window after an overflow, so that the next [`fit`](Self::fit) has to shrink.
    /// If nothing smaller could be sent, the overflow stands.
    pub(super) async fn learn_from(&self, overflow: Error) -> Result<()> {
        let (tokens, guessed) = {
            let view = self.turn.view();
            let meter = self.meter(&view);
            let policy = self.policy();
            let limits = |window| Limits::new(policy, window, meter.fixed(), self.route.max_output);
            let explains = |window: &u64| {
                limits(*window).ok().is_none_or(|limits| meter.explained() > limits.high)
            };
            let is_news =
                |window: u64| view.window_of(&self.route).is_none_or(|known| window < known);
            let guess =
                meter.fixed() + meter.explained() * 3 / 4 + self.route.max_output.unwrap_or(0);
            match overflow.overflow().window.filter(explains) {
                Some(stated) if is_news(stated) => (stated, false),
                // The window was right and the estimate low, which the error's count has corrected.
                Some(_) if overflow.overflow().prompt.is_some() && self.is_over_room(&view) => {
                    return Ok(());
                }
                _ if limits(guess).is_ok_and(|limits| meter.unread_requests() <= limits.room) => {
                    (guess, true)
                }
                _ => return Err(overflow),
            }
        };
        self.turn.log(Event::window_learned(&self.route.model, tokens, guessed)).await
    }

    pub(super) async fn on_demand(&self) -> Result<Option<Compacted>> {
        let plan = {
            let view = self.turn.view();
            let meter = self.meter(&view);
            let policy = self.policy();
            let limits = match self.settings.limits(&view, &self.route)? {
                Some(limits) => limits,
                // What has been sent so far fits, and a model this little known is no tiny one.
                None => Limits::new(policy, meter.total() + 16_384, meter.fixed(), None)?,
            };
            let start = tail_start(meter, &view, limits.tail.min(meter.used() / 6));
            self.summarize(&view, &limits, start, false).await?
        };
        self.commit(plan.clone()).await?;
        Ok(plan.map(Compacted::into_stock))
    }

    pub(super) fn meter<'v>(&'v self, view: &'v View) -> Meter<'v> {
        self.settings.meter(view, &self.route)
    }

    pub(super) fn used(&self) -> u64 {
        self.meter(&self.turn.view()).used()
    }

    fn explained(&self) -> u64 {
        self.meter(&self.turn.view()).explained()
    }

    fn is_over_room(&self, view: &View) -> bool {
        let limits = self.settings.limits(view, &self.route).ok().flatten();
        limits.is_none_or(|limits| self.explained() > limits.room)
    }

    pub(super) async fn commit(&self, plan: Option<Compacted>) -> Result<()> {
        let Some(mut compacted) = plan else { return Ok(()) };
        if self.call.model.profile()?.thinking_is_bound {
            let voided = prune::voided_thinking(&self.turn.view(), &compacted);
            compacted.edits.extend(voided);
        }
        self.turn.compact(compacted.into_stock()).await
    }

    async fn cut(&self, edits: Vec<Edit>) -> Result<()> {
        if edits.is_empty() {
            return Ok(());
        }
        self.commit(Some(Compacted::edits(Method::Cut, edits))).await?;
        self.offer_recall().await
    }

    /// Results that have never been sent can be cut without touching the cached prefix.
    fn oversized_results(&self, view: &View, limits: Option<&Limits>) -> Vec<Edit> {
        let meter = self.meter(view);
        let cap = self.policy().max_result;
        let unseen = &view.history()[view.seen()..];
        let new = meter.entries(unseen);
        let allowed = limits.map_or(u64::MAX, |limits| {
            let free = limits.high.saturating_sub(meter.used().saturating_sub(new));
            free.max((limits.room as f64 * NEW_RESULTS) as u64)
        });
        if new <= allowed.min(cap) {
            return Vec::new();
        }
        // So can a message that an earlier turn failed to send.
        let first = view.turn().and_then(|turn| turn.requests.first()).map(|(handle, _)| *handle);
        let is_left_over = |entry: &Entry| {
            matches!(entry.message(), Message::User(_)) && Some(entry.handle()) < first
        };
        let results = cut::pieces(meter, unseen, is_left_over);
        let others = new.saturating_sub(results.iter().map(|piece| piece.tokens).sum());
        // The margin is for the estimate, which is at its least sure on a large new text.
        let budget = allowed.saturating_sub(others).max(allowed / 2);
        cut::within(
            meter,
            &results,
            if new > allowed { budget - budget / 8 } else { u64::MAX },
            cap,
        )
    }

    /// A prune if that is enough, and otherwise a summary. Either breaks the prefix once.
    async fn shrink(&self, view: &View, limits: &Limits) -> Result<Option<Compacted>> {
        let meter = self.meter(view);
        let start = tail_start(meter, view, limits.tail);
        let (idle, unloaded) = self.idle_skills(view, limits, view.seen());
        let opening = carried::with_pins(meter, view, limits);
        let mut size = meter.used().saturating_sub(unloaded);
        if let Some(new) = &opening {
            let old = view.summary().map_or(0, |old| meter.text(&old.carried));
            size = (size + meter.text(&new.carried)).saturating_sub(old);
        }
        // A summary could not shorten the tail either, so its excess does not count against a
        // prune.
        let excess = meter.entries(&view.history()[start..]).saturating_sub(limits.tail);
        let needed = size.saturating_sub((limits.low + excess).min(limits.high));
        let settled = self.turn.fold::<Pace>()?.settled_in(view.history()).min(start);
        let mut pruning = Pruning::of(meter, view, settled..start, &self.turn.skills());
        pruning.take_only(needed);
        let saved: u64 = pruning.savings().into_iter().sum();
        if saved + unloaded > 0 && saved >= needed {
            let mut plan = pruning.into_plan(view);
            plan.summary = opening;
            plan.unloaded = idle;
            return Ok(Some(plan));
        }
        // While the request still fits, a summary that meets an outage waits for the next step.
        let urgent = meter.explained() > limits.room;
        if !urgent && self.turn.fold::<Outage>()?.is_on {
            return Ok(None);
        }
        match self.summarize(view, limits, start, urgent).await {
            Err(error) if is_outage(error.code()) => Ok(None),
            summary => summary,
        }
    }

    /// Replaces the messages before `start`. `None` if that would gain nothing. Unless it is
    /// `urgent`, an outage is an error.
    pub(super) async fn summarize(
        &self,
        view: &View,
        limits: &Limits,
        start: usize,
        urgent: bool,
    ) -> Result<Option<Compacted>> {
        let meter = self.meter(view);
        let leaving = &view.history()[..start];
        let before = super::handle_at(view, start);
        let size = meter.entries(leaving);
        let index = digest::index(meter, &render::lines(leaving), limits.summary / 8);
        let carried = carried::compose(meter, view, limits, before) + &index + HEADING;
        let opening = meter.message(&carried);
        if size <= opening || leaving.iter().all(|entry| entry.handle() == Handle::default()) {
            return Ok(None);
        }
        let turn = self.turn;
        let mut call = self.planned_call()?;
        // What this request writes is about to be replaced.
        call.cache.lifetime = call.cache.lifetime.min(Lifetime::Mixed);
        let call = &call;
        let max_output = self.route.max_output;
        let job = SummaryJob { turn, call, view, meter, limits, max_output, leaving };
        match self.settings.summarizer.summarize(&job).await {
            Ok(text) if !text.trim().is_empty() && opening + meter.text(&text) < size => {
                // A model that overshoots its budget still did better than a digest would.
                let text = cut::head_and_tail(
                    meter,
                    &text,
                    None,
                    (limits.summary * 2).max(limits.room / 5),
                );
                let mut plan =
                    Compacted::summary(Method::Summary, Summary { before, carried, text });
                plan.unloaded = self.idle_skills(view, limits, view.seen()).0;
                return Ok(Some(plan));
            }
            // An outage passes, and the detail that a digest drops does not come back.
            Err(error) if !urgent && is_outage(error.code()) => return Err(error),
            // The turn is ending, and a digest would drop detail for nothing.
            Err(error) if error.code() == Code::Cancelled => return Err(error),
            Err(error) => {
                tracing::warn!(code = %error.code(), "no usable summary came, so a digest is made")
            }
            Ok(_) => {}
        }
        let digest = self.digest(view, limits, start);
        let smaller =
            |summary: &Summary| meter.message(&summary.carried) + meter.text(&summary.text) < size;
        Ok(digest.summary.as_ref().is_some_and(smaller).then_some(digest))
    }

    pub(super) fn digest(&self, view: &View, limits: &Limits, start: usize) -> Compacted {
        let meter = self.meter(view);
        let before = super::handle_at(view, start);
        let lines = render::lines(&view.history()[..start.min(view.history().len())]);
        let earlier = view.summary().map(|summary| summary.text.as_str());
        let text = digest::digest(meter, earlier, &lines, limits.summary);
        let carried = carried::compose(meter, view, limits, before) + DIGEST_HEADING;
        let mut plan = Compacted::summary(Method::Digest, Summary { before, carried, text });
        plan.unloaded = self.idle_skills(view, limits, start.max(view.seen())).0;
        plan
    }

    /// The skills that came with the first `messages` and are not in use, and their tokens.
    fn idle_skills(&self, view: &View, limits: &Limits, messages: usize) -> (Vec<String>, u64) {
        self.idle_among(view, limits, &view.history()[..messages.min(view.history().len())])
    }

    pub(super) fn idle_among(
        &self,
        view: &View,
        limits: &Limits,
        entries: &[Entry],
    ) -> (Vec<String>, u64) {
        view.fold::<InUse>().unwrap_or_default().idle(self.meter(view), entries, limits)
    }
}

/// Where the protected tail starts: never between a call and its results, and never after a message
/// that the model has not seen.
fn tail_start(meter: Meter<'_>, view: &View, budget: u64) -> usize {
    let history = view.history();
    let mut start = view.seen();
    let mut size = meter.entries(&history[start..]);
    for index in (0..start).rev() {
        size += meter.entries(&history[index..=index]);
        if size > budget {
            break;
        }
        if !matches!(history[index].message(), Message::Results(_)) {
            start = index;
        }
    }
    start
}
