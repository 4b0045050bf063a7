//! The chain around a request to a model.

use std::{fmt, sync::Arc};

use tokio::time::Instant;
use tracing::Instrument;

use super::{Live, Middleware, Turn, spans};
use crate::{
    error::{Code, Error, Result},
    message::{Finish, Response},
    provider::{Delta, Model, Request, Sampling},
    session::{Aside, Event, Scrubbed, Timing, View},
};

type Watcher = Arc<dyn Fn(Delta<'_>) + Send + Sync>;

/// A request on its way to a model.
///
/// It holds no messages. Those are built from the log at the last moment, so middleware changes
/// what the model sees only by logging.
#[derive(Clone)]
pub struct ModelCall {
    /// Where it goes.
    pub model: Model,
    /// Settings that override the model's own.
    pub sampling: Sampling,
    aside: Option<Aside>,
    watchers: Vec<Watcher>,
}

impl ModelCall {
    pub(super) fn new(model: Model) -> Self {
        Self { model, sampling: Sampling::default(), aside: None, watchers: Vec::new() }
    }

    /// What is asked, if this is a request beside the conversation rather than a step.
    pub fn aside(&self) -> Option<&Aside> {
        self.aside.as_ref()
    }

    /// Makes this a request beside the conversation, to the same model with the same sampling.
    #[must_use]
    pub fn into_aside(self, aside: Aside) -> Self {
        Self { aside: Some(aside), watchers: Vec::new(), ..self }
    }

    /// Shows `watcher` each piece of the reply as it arrives.
    pub fn watch(&mut self, watcher: impl Fn(Delta<'_>) + Send + Sync + 'static) {
        self.watchers.push(Arc::new(watcher));
    }
}

impl Request {
    /// The request that `view` gives rise to: the next step's, or with `aside`, that one.
    ///
    /// This is the only way in which an agent builds a request, so any of them can be rebuilt from
    /// the events before it.
    pub fn from_view(view: &View, aside: Option<&Aside>) -> Self {
        if let Some(aside) = aside {
            let (prompt, history) = view.aside(aside);
            return Self { prompt, history, aside: true, ..Self::default() };
        }
        Self {
            prompt: view.prompt().clone(),
            history: view.history().clone(),
            answer: view.turn().and_then(|turn| turn.answer.clone()),
            answer_only: view.turn().is_some_and(|turn| turn.answer_only),
            ..Self::default()
        }
    }
}

/// The middleware further in, and then the model. It can be run more than once.
#[derive(Clone, Copy)]
pub struct NextRequest<'a> {
    turn: &'a Turn,
    rest: &'a [Arc<dyn Middleware>],
}

impl<'a> NextRequest<'a> {
    pub(super) fn new(turn: &'a Turn) -> Self {
        Self { turn, rest: turn.middleware() }
    }

    /// Passes `call` on.
    pub async fn run(self, call: ModelCall) -> Result<Response> {
        match self.rest.split_first() {
            Some((first, rest)) => {
                first.around_request(self.turn, call, Self { rest, ..self }).await
            }
            None => self.turn.send(call).await,
        }
    }
}

impl Turn {
    /// Asks the model for the next step, and logs its reply.
    pub(crate) async fn step(&self) -> Result<()> {
        let response = self.request(self.model_call()).await?;
        let attempt = std::mem::take(&mut *self.0.attempt.lock());
        // Middleware may have answered in the model's place.
        if !attempt.shown && self.0.feed.is_some() && !response.text().is_empty() {
            self.show(|| Live::Text(response.text()));
        }
        let reply = Event::Reply(response);
        let is_from_a_model = attempt.timing.is_some();
        if is_from_a_model {
            self.journal().append([Scrubbed::as_it_is(reply)], attempt.timing).await
        } else {
            self.log(reply).await
        }
    }

    async fn send(&self, call: ModelCall) -> Result<Response> {
        let ModelCall { model, sampling, mut aside, watchers } = call;
        if let Some(aside) = &mut aside {
            self.secrets().scrub(&mut aside.instruction);
        }
        let (is_step, span) =
            (aside.is_none(), self.request_span(&model, &sampling, aside.as_ref()));
        let (mut started, mut first_token) = (Instant::now(), None);
        let exchange = async {
            let route = if is_step {
                self.route(&model).await?
            } else {
                self.admit(&model)?.route().await?
            };
            if is_step && std::mem::take(&mut self.0.attempt.lock().shown) {
                self.show(|| Live::Restart);
            }
            let mut request = Request::from_view(&self.view(), aside.as_ref());
            if self.view().has_attachments() {
                request.history = self.journal().log.with_bytes(&request.history).await?;
            }
            started = Instant::now();
            let mut sink = |delta: Delta<'_>| {
                if !matches!(delta, Delta::Usage(_)) {
                    first_token.get_or_insert_with(|| started.elapsed());
                }
                watchers.iter().for_each(|watcher| watcher(delta));
                if is_step {
                    self.show_delta(delta);
                }
            };
            let response = model
                .complete(Request { sampling, window: route.window, ..request }, &mut sink)
                .await?;
            if response.finish == Finish::Failed {
                let message = format!(
                    "{} stopped with `{}`",
                    model.id(),
                    response.raw_finish.unwrap_or_default()
                );
                return Err(Error::new(Code::BadResponse, message).with_retryable(true));
            }
            Response::admit_calls(response.calls().count()).map(|()| response)
        };
        let result = exchange.instrument(span.clone()).await;
        match &result {
            Ok(response) => self.record_response(&span, response),
            Err(error) => spans::record_error(&span, error),
        }
        let timing = Some(Timing::new(started.elapsed(), first_token));
        match (&result, aside) {
            (Ok(_), None) => self.0.attempt.lock().timing = timing,
            (Ok(response), Some(request)) => {
                let (model, response) = (model.id().into(), response.clone());
                self.log_timed(Event::Aside { request, model, response }, timing).await?;
            }
            (Err(error), aside) => {
                self.log_timed(
                    Event::RequestFailed { error: error.clone(), aside, partial: None },
                    timing,
                )
                .await?;
            }
        }
        result
    }

    fn show_delta(&self, delta: Delta<'_>) {
        let Some(feed) = &self.0.feed else { return };
        feed(match delta {
            Delta::Text(text) => Live::Text(text.into()),
            Delta::Reasoning(text) => Live::Reasoning(text.into()),
            Delta::Call { .. } | Delta::Other(_) | Delta::Usage(_) => return,
        });
        self.0.attempt.lock().shown = true;
    }
}

impl fmt::Debug for ModelCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut call = f.debug_struct("ModelCall");
        call.field("model", &self.model)
            .field("sampling", &self.sampling)
            .field("aside", &self.aside)
            .finish()
    }
}
