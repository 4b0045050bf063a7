//! Middleware from a closure. Each gets what its method of [`Middleware`] gets, but owns it, so that
//! `async move` is all that it takes.

use async_trait::async_trait;

use super::{
    Middleware, ModelCall, NextCall, NextRequest, SkillCall, StepDecision, StopDecision, Turn,
};
use crate::{
    error::Result,
    message::{Output, Response},
    session::Ending,
    skill::DynSkill,
};

/// Middleware whose [`permits`](Middleware::permits) is `hook`.
///
/// ```
/// let staff_only = autoclaw_core::hook::permits(|turn, skill| {
///     !skill.name().starts_with("payroll_") || turn.context::<String>().is_ok_and(|role| role == "staff")
/// });
/// ```
pub fn permits(hook: impl Fn(&Turn, &DynSkill) -> bool + Send + Sync + 'static) -> impl Middleware {
    Permits(hook)
}

struct Permits<H>(H);

impl<H: Fn(&Turn, &DynSkill) -> bool + Send + Sync + 'static> Middleware for Permits<H> {
    fn permits(&self, turn: &Turn, skill: &DynSkill) -> bool {
        (self.0)(turn, skill)
    }
}

/// Middleware whose [`before_step`](Middleware::before_step) is `hook`.
///
/// ```
/// use autoclaw_core::{Code, Error, hook::{self, StepDecision}};
///
/// let cap = hook::before_step(|turn| async move {
///     if turn.view().usage().total() > 5_000_000 {
///         return Ok(StepDecision::Reject(Error::new(Code::Quota, "start a new conversation")));
///     }
///     Ok(StepDecision::Proceed)
/// });
/// ```
pub fn before_step<H, F>(hook: H) -> impl Middleware
where
    H: Fn(Turn) -> F + Send + Sync + 'static,
    F: Future<Output = Result<StepDecision>> + Send,
{
    BeforeStep(hook)
}

/// Middleware whose [`around_request`](Middleware::around_request) is `hook`.
///
/// ```
/// let careful = autoclaw_core::hook::around_request(|_turn, mut call, next| async move {
///     call.sampling.temperature = Some(0.0);
///     next.run(call).await
/// });
/// ```
pub fn around_request<H, F>(hook: H) -> impl Middleware
where
    H: Fn(Turn, ModelCall, OwnedNextRequest) -> F + Send + Sync + 'static,
    F: Future<Output = Result<Response>> + Send,
{
    AroundRequest(hook)
}

/// Middleware whose [`around_call`](Middleware::around_call) is `hook`.
///
/// ```
/// let refunds = autoclaw_core::hook::around_call(|_turn, mut call, next| async move {
///     if call.name() == "refund" {
///         call.require_approval("it moves money");
///     }
///     next.run(call).await
/// });
/// ```
pub fn around_call<H, F>(hook: H) -> impl Middleware
where
    H: Fn(Turn, SkillCall, OwnedNextCall) -> F + Send + Sync + 'static,
    F: Future<Output = Result<Output>> + Send,
{
    AroundCall(hook)
}

/// Middleware whose [`before_stop`](Middleware::before_stop) is `hook`.
///
/// ```
/// use autoclaw_core::{hook::{self, StopDecision}, message::Note};
///
/// let sourced = hook::before_stop(|_turn, ending| async move {
///     if ending.text.contains("https://") {
///         return Ok(StopDecision::Stop);
///     }
///     Ok(StopDecision::Continue(Note::new("source", "Name your source.")))
/// });
/// ```
pub fn before_stop<H, F>(hook: H) -> impl Middleware
where
    H: Fn(Turn, Ending) -> F + Send + Sync + 'static,
    F: Future<Output = Result<StopDecision>> + Send,
{
    BeforeStop(hook)
}

/// A [`NextRequest`] that borrows nothing, for a closure.
#[derive(Clone, Debug)]
pub struct OwnedNextRequest {
    turn: Turn,
    /// How much of the turn's middleware has been passed.
    passed: usize,
}

impl OwnedNextRequest {
    /// Passes `call` on. It can be run more than once.
    pub async fn run(&self, call: ModelCall) -> Result<Response> {
        NextRequest { turn: &self.turn, rest: &self.turn.middleware()[self.passed..] }
            .run(call)
            .await
    }
}

/// A [`NextCall`] that borrows nothing, for a closure.
#[derive(Clone, Debug)]
pub struct OwnedNextCall {
    turn: Turn,
    /// How much of the turn's middleware has been passed.
    passed: usize,
}

impl OwnedNextCall {
    /// Passes `call` on. It can be run more than once.
    pub async fn run(&self, call: SkillCall) -> Result<Output> {
        NextCall { turn: &self.turn, rest: &self.turn.middleware()[self.passed..] }.run(call).await
    }
}

struct BeforeStep<H>(H);

#[async_trait]
impl<H, F> Middleware for BeforeStep<H>
where
    H: Fn(Turn) -> F + Send + Sync + 'static,
    F: Future<Output = Result<StepDecision>> + Send,
{
    async fn before_step(&self, turn: &Turn) -> Result<StepDecision> {
        self.0(turn.clone()).await
    }
}

struct AroundRequest<H>(H);

#[async_trait]
impl<H, F> Middleware for AroundRequest<H>
where
    H: Fn(Turn, ModelCall, OwnedNextRequest) -> F + Send + Sync + 'static,
    F: Future<Output = Result<Response>> + Send,
{
    async fn around_request(
        &self,
        turn: &Turn,
        call: ModelCall,
        next: NextRequest<'_>,
    ) -> Result<Response> {
        let passed = next.turn.middleware().len() - next.rest.len();
        self.0(turn.clone(), call, OwnedNextRequest { turn: next.turn.clone(), passed }).await
    }
}

struct AroundCall<H>(H);

#[async_trait]
impl<H, F> Middleware for AroundCall<H>
where
    H: Fn(Turn, SkillCall, OwnedNextCall) -> F + Send + Sync + 'static,
    F: Future<Output = Result<Output>> + Send,
{
    async fn around_call(
        &self,
        turn: &Turn,
        call: SkillCall,
        next: NextCall<'_>,
    ) -> Result<Output> {
        let passed = next.turn.middleware().len() - next.rest.len();
        self.0(turn.clone(), call, OwnedNextCall { turn: next.turn.clone(), passed }).await
    }
}

struct BeforeStop<H>(H);

#[async_trait]
impl<H, F> Middleware for BeforeStop<H>
where
    H: Fn(Turn, Ending) -> F + Send + Sync + 'static,
    F: Future<Output = Result<StopDecision>> + Send,
{
    async fn before_stop(&self, turn: &Turn, ending: &Ending) -> Result<StopDecision> {
        self.0(turn.clone(), ending.clone()).await
    }
}
