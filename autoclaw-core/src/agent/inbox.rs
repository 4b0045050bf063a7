//! How a running turn is reached from outside, to steer or to cancel it.

use std::collections::VecDeque;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::message::Input;

#[derive(Default)]
pub(super) struct Inbox {
    contents: Mutex<Contents>,
    /// Held while mail from another worker is on its way in, so that the inbox does not close then.
    pub(super) delivery: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Contents {
    /// Steering messages that are not yet in the log.
    messages: VecDeque<Input>,
    /// Cancels the turn that will read them. The inbox is open while there is one.
    running: Option<CancellationToken>,
}

impl Inbox {
    pub(super) fn open(&self, cancel: CancellationToken) {
        self.contents.lock().running = Some(cancel);
    }

    pub(super) fn is_open(&self) -> bool {
        self.contents.lock().running.is_some()
    }

    pub(super) async fn close(&self) {
        let _none_is_on_its_way = self.delivery.lock().await;
        self.contents.lock().running = None;
    }

    /// Closes it, unless a message has just come. Returns whether it did.
    pub(super) async fn close_if_empty(&self) -> bool {
        let _none_is_on_its_way = self.delivery.lock().await;
        let mut contents = self.contents.lock();
        if contents.messages.is_empty() {
            contents.running = None;
        }
        contents.messages.is_empty()
    }

    /// Closes it for a turn that is gone. The next one may already have opened it again.
    pub(super) fn close_if_cancelled(&self) {
        self.contents.lock().running.take_if(|running| running.is_cancelled());
    }

    /// Returns whether a turn is running. If none is, the message is not kept.
    pub(super) fn steer(&self, message: &Input) -> bool {
        let mut contents = self.contents.lock();
        if contents.running.is_some() && !message.is_blank() {
            contents.messages.push_back(message.clone());
        }
        contents.running.is_some()
    }

    /// Returns whether a turn is running.
    pub(super) fn cancel(&self) -> bool {
        self.contents.lock().running.as_ref().map(CancellationToken::cancel).is_some()
    }

    pub(super) fn first(&self) -> Option<Input> {
        self.contents.lock().messages.front().cloned()
    }

    pub(super) fn remove_first(&self) {
        self.contents.lock().messages.pop_front();
    }

    pub(super) fn take_all(&self) -> VecDeque<Input> {
        std::mem::take(&mut self.contents.lock().messages)
    }
}
