//! Sends a request to a model, and logs what comes of it.

use std::future::pending;

use tracing::{Instrument, Span};

use super::{ModelCall, Turn, Update, drafts::Draft, exchange::Exchange, spans, truncation};
use crate::{
    error::{Error, Result},
    message::Response,
    provider::{Delta, Request},
    session::Event,
};

impl Turn {
    /// Asks the model for the next step, and logs its reply.
    pub(crate) async fn step(&self) -> Result<()> {
        self.running.attempt.lock().has_answered = false;
        let response = self.request(self.model_call()).await?;
        response.check()?;
        self.show_what_was_not_streamed(&response);
        self.log_reply(response).await?;
        self.show(|| Update::Replied);
        for open in self.view().pending_calls() {
            self.show(|| Update::Call {
                call: open.handle,
                skill: open.call.name.clone(),
                arguments: open.call.arguments.clone(),
            });
        }
        Ok(())
    }

    fn show_what_was_not_streamed(&self, response: &Response) {
        let shown = self.running.attempt.lock().shown.take();
        match shown {
            Some(shown) if shown.holds_for(response, self.view().numbering().next()) => return,
            Some(_) => self.show(|| Update::Restart),
            None => {}
        }
        if response.parts.iter().any(|part| part.as_text().is_some_and(|text| !text.is_empty())) {
            self.show(|| Update::Text(response.text()));
        }
    }

    /// The end of the chain: one attempt at `call`.
    pub(crate) async fn send(&self, mut call: ModelCall) -> Result<Response> {
        if self.cancellation().is_cancelled() {
            // The loop is about to drop this future. An error would only invite a retry.
            return pending().await;
        }
        if let Some(aside) = &mut call.aside {
            self.secrets().scrub(&mut aside.instruction);
        }
        let span = self.request_span(&call.model, &call.sampling, call.aside());
        let result = self.attempt(&call).instrument(span.clone()).await;
        match &result {
            Ok(response) => self.record_response(&span, response),
            Err(error) => spans::record_error(&span, error),
        }
        result
    }

    async fn attempt(&self, call: &ModelCall) -> Result<Response> {
        self.log_drafts(None).await?;
        let request = match self.build_request(call).await {
            Ok(request) => request,
            Err(error) => {
                let aside = call.aside.clone();
                self.append(Event::RequestFailed { error: error.clone(), aside, partial: None })
                    .await?;
                return Err(error);
            }
        };
        if call.aside.is_none() && self.running.attempt.lock().shown.take().is_some() {
            self.show(|| Update::Restart);
        }

        let mut exchange = Exchange::begin(self, call);
        let mut sink = |delta: Delta<'_>| exchange.take(delta);
        let sending = call.model.complete_unpriced(request, &mut sink);
        let sent = self.cancellation().run_until_cancelled(sending).await;
        let was_given_up = sent.is_none();
        let result = sent.unwrap_or_else(|| Err(Error::cancelled())).and_then(|mut response| {
            exchange.count(&mut response);
            self.admit_reply(call, &response).map(|()| response)
        });

        let timing = exchange.timing();
        match (&result, &call.aside) {
            (Ok(response), None) if response.finish.is_correctable() => {
                exchange.succeed(response);
                self.running.attempt.lock().has_answered = true;
                let model = call.model.id().into();
                let event = Event::Draft { model, response: response.clone() };
                self.append_timed(event, Some(timing)).await?;
            }
            (Ok(response), None) => {
                exchange.succeed(response);
                let model = call.model.id().into();
                let mut attempt = self.running.attempt.lock();
                attempt.has_answered = true;
                attempt.drafts.push_back(Draft { model, response: response.clone(), timing });
            }
            (Ok(response), Some(aside)) => {
                exchange.succeed(response);
                let model = call.model.id().into();
                let event =
                    Event::Aside { request: aside.clone(), model, response: response.clone() };
                self.append_timed(event, Some(timing)).await?;
            }
            (Err(error), _) => {
                let event = exchange.fail(error.clone(), was_given_up);
                if let Event::RequestFailed { partial: Some(partial), .. } = &event {
                    spans::record_usage(&Span::current(), partial.usage);
                }
                self.append_timed(event, Some(timing)).await?;
            }
        }
        result
    }

    async fn build_request(&self, call: &ModelCall) -> Result<Request> {
        let route = match call.aside {
            None => self.route(&call.model).await?,
            Some(_) => self.admit(&call.model)?.route().await?,
        };
        if let Some(limit) = call.needs_price {
            call.model.check_priced(limit)?;
        }
        let mut request = Request::from_view(&self.view(), call.aside());
        if self.view().has_attachments() {
            request.history = self.journal().log.with_bytes(&request.history).await?;
        }
        Ok(Request {
            sampling: call.sampling.clone(),
            cache: call.cache,
            window: route.window,
            session: Some(self.session().clone()),
            ..request
        })
    }

    /// Fails for a reply that middleware could do nothing with.
    fn admit_reply(&self, call: &ModelCall, response: &Response) -> Result<()> {
        let named = |error: Error| error.context(call.model.id());
        if call.aside.is_some() {
            return response.check().map_err(named);
        }
        if !response.finish.is_correctable() {
            response.check().map_err(named)?;
        }
        // A recording is replayed as it was taken.
        if call.model.is_stand_in() {
            return Ok(());
        }
        truncation::check(&self.view(), response.usage).map_err(named)
    }

    /// Whether a model is being waited for.
    pub(crate) fn is_requesting(&self) -> bool {
        self.running.attempt.lock().in_flight > 0
    }
}
