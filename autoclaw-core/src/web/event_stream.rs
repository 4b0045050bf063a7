//! Runs a turn for a browser, as server-sent events.

use std::{
    convert::Infallible,
    fmt::{self, Write},
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::{
    Stream, StreamExt,
    stream::{self, BoxStream},
};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use crate::{
    agent::{TurnBuilder, Update},
    error::{Error, Result},
};

/// Proxies close a connection that has been silent for long.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

/// The body of a response. Send it with its [`headers`](Self::headers).
///
/// The turn has a task of its own, so it goes on if the browser hangs up. To stop it, use
/// [`Session::cancel_anywhere`](crate::Session::cancel_anywhere).
pub struct EventStream {
    protocol: Protocol,
    frames: BoxStream<'static, Result<String, Infallible>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Protocol {
    AiSdk,
    AgUi,
}

impl EventStream {
    /// The response's headers.
    pub fn headers(&self) -> Vec<(&'static str, &'static str)> {
        let mut headers = vec![
            ("content-type", "text/event-stream"),
            ("cache-control", "no-cache"),
            ("x-accel-buffering", "no"),
        ];
        if self.protocol == Protocol::AiSdk {
            headers.push(("x-vercel-ai-ui-message-stream", "v1"));
        }
        headers
    }

    /// Starts `turn`. If it cannot start, that is the error, and nothing has been sent.
    pub(super) async fn of(
        turn: TurnBuilder,
        protocol: Protocol,
        mut encode: impl FnMut(&Result<Update>) -> Vec<Value> + Send + 'static,
    ) -> Result<Self> {
        let (sender, receiver) = mpsc::unbounded_channel();
        let (report_start, start) = oneshot::channel();
        let mut report_start = Some(report_start);
        let mut updates = turn.stream();
        tokio::spawn(async move {
            while let Some(update) = updates.next().await {
                if !matches!(update, Ok(Update::Logged(_)))
                    && let Some(report) = report_start.take()
                {
                    let _caller_may_be_gone = report.send(update.clone().map(drop));
                }
                let frames = encode(&update).iter().fold(String::new(), |mut frames, event| {
                    let _never_fails = write!(frames, "data: {event}\n\n");
                    frames
                });
                if !frames.is_empty() {
                    let _browser_may_be_gone = sender.send(frames);
                }
            }
            if protocol == Protocol::AiSdk {
                let _browser_may_be_gone = sender.send("data: [DONE]\n\n".into());
            }
        });
        start.await.unwrap_or_else(|_| Err(Error::failed("the turn's task has ended")))?;

        let frames = stream::unfold(receiver, async |mut receiver| {
            let next = tokio::time::timeout(KEEP_ALIVE, receiver.recv()).await;
            let frames = next.unwrap_or_else(|_| Some(":\n\n".into()))?;
            Some((Ok(frames), receiver))
        });
        Ok(Self { protocol, frames: frames.fuse().boxed() })
    }
}

impl Stream for EventStream {
    type Item = Result<String, Infallible>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.frames.poll_next_unpin(cx)
    }
}

impl fmt::Debug for EventStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EventStream").finish_non_exhaustive()
    }
}
