//! Makes a session's log from a list of messages.

use crate::{
    agent::Session,
    error::{Code, Error, Result},
    message::{Handle, Message, Output, Response, ToolCall, ToolResult},
    session::{CallResult, Event, Numbering, Outcome, scrubbed},
};

impl Session {
    /// Gives a new session its past, such as a conversation that another program has kept.
    ///
    /// Nothing is run and no model is asked. If the list does not end with an answer,
    /// [`resume`](Self::resume) gets one. Each call needs its result.
    ///
    /// ```
    /// use autoclaw_core::{message::Message, prelude::*};
    ///
    /// async fn move_in(agent: &Agent) -> Result<Reply> {
    ///     let session = agent.open("ticket-4711");
    ///     session.start_from([Message::user("I am Ada."), Message::assistant("Hello.")]).await?;
    ///     session.send("Who am I?").await
    /// }
    /// ```
    pub async fn start_from(&self, messages: impl IntoIterator<Item = Message>) -> Result<()> {
        let mut log = Seed::default();
        for (index, message) in messages.into_iter().enumerate() {
            log.take(message).map_err(|error| error.context(format_args!("message {index}")))?;
        }
        log.check_all_are_answered()?;
        log.end_an_answered_turn();
        if log.events.is_empty() {
            return Ok(());
        }
        for event in &mut log.events {
            scrubbed::rewrite(event, &|text| self.agent().secrets().scrub(text));
        }
        self.agent().archive().import_events(&log.events, self.id().clone()).await
    }
}

#[derive(Default)]
struct Seed {
    events: Vec<Event>,
    numbering: Numbering,
    /// The calls that have no result yet.
    open: Vec<(Handle, ToolCall)>,
}

impl Seed {
    fn take(&mut self, message: Message) -> Result<()> {
        let event = match message {
            Message::Results(results) => {
                return results.into_iter().try_for_each(|it| self.result(it));
            }
            Message::User(input) if input.is_blank() => return Err(invalid("it is empty".into())),
            Message::User(input) => {
                self.end_an_answered_turn();
                Event::User(input)
            }
            Message::Assistant(parts) => Event::Reply(Response::new(parts)),
        };
        self.check_all_are_answered()?;
        if matches!(self.events.last(), None | Some(Event::TurnEnded { .. })) {
            self.events.push(Event::plain_turn());
        }
        let handle = self.numbering.take(&event).unwrap_or_default();
        if let Event::Reply(reply) = &event {
            let calls = reply.calls().cloned().enumerate();
            self.open = calls.map(|(at, call)| (Numbering::of_call(handle, at), call)).collect();
        }
        self.events.push(event);
        Ok(())
    }

    fn result(&mut self, result: ToolResult) -> Result<()> {
        let place = self.open.iter().position(|(_, call)| call.id == result.id);
        let unasked = || invalid(format!("no call before it waits for the result `{}`", result.id));
        let (handle, call) = self.open.remove(place.ok_or_else(unasked)?);
        let outcome = if result.is_error {
            Err(Error::new(Code::SkillFailed, result.text()))
        } else {
            Ok(result
                .content
                .attachments()
                .cloned()
                .fold(Output::text(result.text()), Output::with))
        };
        self.events.push(Event::Result(CallResult::new(handle, &call.name, outcome)));
        Ok(())
    }

    fn check_all_are_answered(&self) -> Result<()> {
        match self.open.first() {
            Some((_, call)) => Err(invalid(format!("the call to `{}` has no result", call.name))),
            None => Ok(()),
        }
    }

    fn end_an_answered_turn(&mut self) {
        if matches!(self.events.last(), Some(Event::Reply(_))) && self.open.is_empty() {
            self.events.push(Event::TurnEnded { outcome: Outcome::Answered });
        }
    }
}

fn invalid(message: String) -> Error {
    Error::new(Code::InvalidInput, message)
}
