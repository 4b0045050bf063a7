//! Keeps each reply of a model until it is known what middleware has made of it, so that every reply
//! that was paid for is logged once.

use super::Turn;
use crate::{
    error::{Error, Result},
    message::{Response, Usage},
    session::{Event, PartialReply, Scrubbed, Timing},
};

/// A model's reply on its way out through the middleware.
pub(super) struct Draft {
    pub(super) model: String,
    pub(super) response: Response,
    pub(super) timing: Timing,
}

impl Draft {
    /// What is logged for it if its turn is cut off. How far a turn has then got depends on the moment,
    /// so it counts as a request that was cancelled.
    fn into_cancelled(self) -> Event {
        let Self { model, response, .. } = self;
        let partial = PartialReply { model, text: response.text(), usage: response.usage };
        Event::RequestFailed {
            error: Error::cancelled(),
            aside: None,
            partial: Some(partial.into()),
        }
    }
}

impl Turn {
    /// Logs the `response` that has come out of the middleware, and any reply that has not.
    pub(super) async fn log_reply(&self, mut response: Response) -> Result<()> {
        self.log_drafts(Some(&response)).await?;
        let same = self.running.attempt.lock().drafts.pop_front();
        if let Some(draft) = same {
            let reply = Scrubbed::as_it_is(Event::Reply(response));
            return self.journal().append([reply], Some(draft.timing)).await;
        }
        if self.running.attempt.lock().has_answered {
            // The drafts have it.
            response.usage = Usage::default();
        }
        // These are the words of middleware, which may know secrets.
        self.append(Event::Reply(response)).await
    }

    /// Logs the drafts, but for the last one if it is `passed_on`.
    pub(super) async fn log_drafts(&self, passed_on: Option<&Response>) -> Result<()> {
        while let Some(Draft { model, response, timing }) = self.take_draft(passed_on) {
            self.append_timed(Event::Draft { model, response }, Some(timing)).await?;
        }
        Ok(())
    }

    fn take_draft(&self, passed_on: Option<&Response>) -> Option<Draft> {
        let view = self.view();
        let drafts = &mut self.running.attempt.lock().drafts;
        let Draft { model, response, .. } = drafts.front()?;
        let is_passed_on = drafts.len() == 1
            && passed_on
                .is_some_and(|it| it.parts == response.parts && it.finish == response.finish)
            && view.route().is_some_and(|route| route.model == *model);
        if is_passed_on { None } else { drafts.pop_front() }
    }

    /// Whether a step that was cut off has left a reply, or part of one, that is not in the log.
    pub(crate) fn has_leftovers(&self) -> bool {
        let attempt = self.running.attempt.lock();
        !attempt.drafts.is_empty() || !attempt.dropped.is_empty()
    }

    /// Logs those.
    pub(crate) async fn log_leftovers(&self) -> Result<()> {
        if !self.has_leftovers() {
            return Ok(());
        }
        if !self.cancellation().is_cancelled() {
            self.log_drafts(None).await?;
        }
        let events: Vec<_> = {
            let attempt = &mut *self.running.attempt.lock();
            let replies = attempt.drafts.drain(..).map(Draft::into_cancelled);
            replies.chain(attempt.dropped.drain(..)).collect()
        };
        if events.is_empty() {
            return Ok(());
        }
        self.append_together(events).await
    }
}
