//! How a running turn is reached from outside, to steer or to cancel it.

use std::collections::VecDeque;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::{
    engine::Turn,
    error::{Code, Result},
    message::{Block, Input},
    session::Event,
};

pub(super) struct Inbox {
    contents: Mutex<Contents>,
    cancel: CancellationToken,
    /// Held while mail from another worker is on its way in, so that the inbox does not close then.
    pub(super) delivery: tokio::sync::Mutex<()>,
}

struct Contents {
    /// Steering messages that are not yet in the log.
    messages: VecDeque<Input>,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// The turn can be cancelled. It takes no message, since it may yet fail to start.
    Starting,
    Open,
    Closed,
}

impl Inbox {
    pub(super) fn new(cancel: CancellationToken) -> Self {
        let contents = Contents { messages: VecDeque::new(), stage: Stage::Starting };
        Self { contents: Mutex::new(contents), cancel, delivery: Default::default() }
    }

    pub(super) fn open(&self) {
        self.contents.lock().stage = Stage::Open;
    }

    pub(super) fn is_open(&self) -> bool {
        self.contents.lock().stage == Stage::Open
    }

    pub(super) async fn close(&self) {
        let _none_is_on_its_way = self.delivery.lock().await;
        self.contents.lock().stage = Stage::Closed;
    }

    /// Closes it, unless a message has just come. Returns whether it did.
    pub(super) async fn close_if_empty(&self) -> bool {
        let _none_is_on_its_way = self.delivery.lock().await;
        self.close_unless_it_has_messages()
    }

    /// Closes it, unless a message has come or is on its way. Returns whether it did.
    pub(super) fn try_close(&self) -> bool {
        let none_is_on_its_way = self.delivery.try_lock();
        none_is_on_its_way.is_ok() && self.close_unless_it_has_messages()
    }

    fn close_unless_it_has_messages(&self) -> bool {
        let mut contents = self.contents.lock();
        if contents.messages.is_empty() {
            contents.stage = Stage::Closed;
        }
        contents.messages.is_empty()
    }

    /// Returns whether the turn takes messages. If not, this one is not kept.
    pub(super) fn steer(&self, message: &Input) -> bool {
        let mut contents = self.contents.lock();
        let is_open = contents.stage == Stage::Open;
        if is_open && !message.is_blank() {
            contents.messages.push_back(message.clone());
        }
        is_open
    }

    /// Returns whether the turn is still running.
    pub(super) fn cancel(&self) -> bool {
        let contents = self.contents.lock();
        let is_running = contents.stage != Stage::Closed;
        if is_running {
            self.cancel.cancel();
        }
        is_running
    }

    /// Moves the messages to the log. Each leaves the inbox only once it is there.
    pub(super) async fn log_messages(&self, turn: &Turn) -> Result<()> {
        while let Some(message) = self.first() {
            match turn.append(Event::User(message.clone())).await {
                // Its sender has been told that it arrived, so its words have to.
                Err(error) if error.code() == Code::NotFound && has_references(&message) => {
                    self.contents.lock().messages[0] = without_references(message);
                }
                logged => {
                    logged?;
                    self.contents.lock().messages.pop_front();
                }
            }
        }
        Ok(())
    }

    /// Closes it for a turn that was cut off, and logs all that the turn had yet to.
    pub(super) async fn close_and_log(&self, turn: &Turn) -> Result<()> {
        self.close().await;
        // A message that was stored just as the turn was cut off is still in the inbox.
        for record in turn.journal().settle().await? {
            let first = self.first().map(|message| turn.scrubbed(Event::User(message)));
            if first.as_ref() == Some(&record.event) {
                self.contents.lock().messages.pop_front();
            }
        }
        turn.log_leftovers().await?;
        self.log_messages(turn).await
    }

    fn first(&self) -> Option<Input> {
        self.contents.lock().messages.front().cloned()
    }
}

fn has_references(message: &Input) -> bool {
    message.content.iter().any(Block::is_reference)
}

fn without_references(mut message: Input) -> Input {
    message.content.blocks_mut().retain(|block| !block.is_reference());
    message.content.append_text("\n[Error: an attachment of this message was not found.]");
    message
}
