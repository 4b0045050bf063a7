//! Keeps each reply of a model until it is known what middleware has made of it, so that every reply
//! that was paid for is logged once.

use super::Turn;
use crate::{
    error::Result,
    message::{Response, Usage},
    session::{Event, Scrubbed, Timing},
};

/// A model's reply on its way out through the middleware.
pub(super) struct Draft {
    pub(super) model: String,
    pub(super) response: Response,
    pub(super) timing: Timing,
}

impl Turn {
    /// Logs the `response` that has come out of the middleware, and any reply that has not.
    pub(super) async fn log_reply(&self, mut response: Response) -> Result<()> {
        if let Some(draft) = self.take_draft_that_is(&response) {
            self.log_drafts().await?;
            let reply = Scrubbed::as_it_is(Event::Reply(response));
            return self.journal().append([reply], Some(draft.timing)).await;
        }
        self.log_drafts().await?;
        if self.running.attempt.lock().has_answered {
            // The drafts have it.
            response.usage = Usage::default();
        }
        // These are the words of middleware, which may know secrets.
        self.append(Event::Reply(response)).await
    }

    fn take_draft_that_is(&self, response: &Response) -> Option<Draft> {
        let view = self.view();
        self.running.attempt.lock().drafts.pop_if(|draft| {
            draft.response.parts == response.parts
                && draft.response.finish == response.finish
                && view.route().is_some_and(|route| route.model == draft.model)
        })
    }

    pub(super) async fn log_drafts(&self) -> Result<()> {
        let drafts = std::mem::take(&mut self.running.attempt.lock().drafts);
        for Draft { model, response, timing } in drafts {
            self.append_timed(Event::Draft { model, response }, Some(timing)).await?;
        }
        Ok(())
    }

    /// Whether a step that was cut off has left a reply, or part of one, that is not in the log.
    pub(crate) fn has_leftovers(&self) -> bool {
        let attempt = self.running.attempt.lock();
        !attempt.drafts.is_empty() || !attempt.dropped.is_empty()
    }

    /// Logs those.
    pub(crate) async fn log_leftovers(&self) -> Result<()> {
        self.log_drafts().await?;
        let dropped = std::mem::take(&mut self.running.attempt.lock().dropped);
        if dropped.is_empty() {
            return Ok(());
        }
        self.append_together(dropped).await
    }
}
