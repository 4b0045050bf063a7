use std::fmt;

use serde_json::{Value, json};

use super::{
    lane::{End, Lane},
    messages::interrupt,
    output::Output,
};
use crate::{
    agent::{Reply, Update},
    conversation::Disclosure,
    error::{Code, Result},
    session::Outcome,
    web::{Failure, inquiry::Inquiry},
};

/// Turns the updates of one turn into the events of one run.
///
/// [`Request::run`](super::Request::run) does this for you. Use it for a transport of your own.
///
/// ```
/// use autoclaw_core::{json, prelude::*, web::ag_ui::Encoder};
///
/// async fn print(session: &Session) {
///     let said = json!({"id": "m1", "role": "user", "content": "Hello."});
///     let mut encoder = Encoder::new("thread", "run", vec![said]);
///     let mut updates = session.send("Hello.").stream();
///     while let Some(update) = updates.next().await {
///         for event in encoder.encode(&update) {
///             println!("{event}");
///         }
///     }
/// }
/// ```
pub struct Encoder {
    thread: String,
    run: String,
    disclosure: Disclosure,
    agent: Lane,
    out: Output,
}

impl Encoder {
    /// An encoder for a run whose client has `messages`. They are sent back if a reply has to start again.
    pub fn new(thread: impl Into<String>, run: impl Into<String>, messages: Vec<Value>) -> Self {
        Self {
            thread: thread.into(),
            run: run.into(),
            disclosure: Disclosure::default(),
            agent: Lane::default(),
            out: Output::new(messages),
        }
    }

    /// Shows more or less than the default.
    #[must_use]
    pub fn disclosing(self, disclosure: Disclosure) -> Self {
        Self { disclosure, ..self }
    }

    /// The events for the turn's next update.
    pub fn encode(&mut self, update: &Result<Update>) -> Vec<Value> {
        match update {
            Ok(Update::Done(reply)) => self.finish(reply),
            Ok(update) => {
                if let Update::Started { .. } = update {
                    self.send_of_the_run(json!({"type": "RUN_STARTED", "protocolVersion": "1.0"}));
                }
                self.agent.take(update, &self.disclosure, &mut self.out);
            }
            Err(error) => self.fail(error.code()),
        }
        std::mem::take(&mut self.out.events)
    }

    fn finish(&mut self, reply: &Reply) {
        let outcome = match reply.answer() {
            Ok(_) => json!({"type": "success"}),
            Err(_) if reply.outcome == Outcome::Waiting => {
                let inquiries = reply.waiting.iter().filter_map(Inquiry::of_pending);
                json!({"type": "interrupt", "interrupts": Value::from_iter(inquiries.map(interrupt))})
            }
            Err(error) => return self.fail(error.code()),
        };
        self.agent.close(End::Suspended, &mut self.out);
        self.send_of_the_run(json!({"type": "RUN_FINISHED", "outcome": outcome}));
    }

    fn fail(&mut self, code: &Code) {
        self.agent.close(End::Failed(code), &mut self.out);
        if *code == Code::Cancelled {
            return self.send_of_the_run(
                json!({"type": "RUN_FINISHED", "outcome": {"type": "cancelled"}}),
            );
        }
        let Failure { code, message } = Failure::of_a_turn(code);
        self.out.send(None, json!({"type": "RUN_ERROR", "code": code, "message": message}));
    }

    fn send_of_the_run(&mut self, mut event: Value) {
        event["threadId"] = self.thread.clone().into();
        event["runId"] = self.run.clone().into();
        self.out.send(None, event);
    }
}

impl fmt::Debug for Encoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Encoder").field("run", &self.run).finish_non_exhaustive()
    }
}
