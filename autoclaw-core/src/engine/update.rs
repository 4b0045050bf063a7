use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Reply;
use crate::{
    message::Handle,
    session::{Event, PendingCall, Record},
};

/// Something that happened in a streamed turn.
///
/// A call has one id, its [`Handle`], from its first delta to its result. In JSON an update is
/// `{"type": …, "data": …}`. `Logged` holds all that the log does, the system prompt and the turn's
/// context too, so do not pass that one on to a browser.
///
/// ```
/// use autoclaw_core::{Update, json};
///
/// let update = Update::Text("Hel".into());
/// assert_eq!(json!(update), json!({"type": "text", "data": "Hel"}));
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", content = "data", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Update {
    /// The turn has begun, or goes on. It comes before any other update but `Logged`.
    #[non_exhaustive]
    Started {
        /// The place in the log at which it began, which stays the same when it is resumed.
        turn: u64,
        /// How many replies it has had.
        steps: u64,
        /// The calls that it goes on with, and those of sub-agents about which a person was asked.
        open: Vec<PendingCall>,
        /// Whether it had failed or been stopped in the middle of some words, which it now writes anew.
        broke_off: bool,
    },
    /// More of the model's words.
    Text(String),
    /// More of the model's thinking.
    Reasoning(String),
    /// More of a call that the model is still writing. Not every provider streams its calls.
    #[non_exhaustive]
    CallDelta {
        /// The call.
        call: Handle,
        /// The skill's name.
        skill: String,
        /// More of the arguments, which are not yet valid JSON.
        arguments: String,
    },
    /// Discard the text, reasoning and call deltas since the last `Replied`. The request is being
    /// sent again, middleware has changed its reply, or the words have turned out to be thinking.
    Restart,
    /// The model's reply is whole, and no `Restart` can take it back. Its calls come next.
    Replied,
    /// The model has made a call.
    #[non_exhaustive]
    Call {
        /// The call.
        call: Handle,
        /// The skill's name.
        skill: String,
        /// The whole arguments, as the model wrote them.
        arguments: String,
    },
    /// A running skill says how it is getting on.
    Progress {
        /// The call.
        call: Handle,
        /// What it says.
        message: String,
    },
    /// A call has ended.
    #[non_exhaustive]
    Result {
        /// The call.
        call: Handle,
        /// The output, or the error as JSON.
        text: String,
        /// Whether it failed.
        is_error: bool,
    },
    /// Something happened in a sub-agent or another delegate. It is never `Logged` or `Done`, and its
    /// handles are those of the delegate's own session.
    #[non_exhaustive]
    Delegate {
        /// The call that it works for.
        call: Handle,
        /// What tells it from that call's other delegates.
        name: String,
        /// What happened.
        update: Box<Update>,
    },
    /// An event was logged: a reply with its calls, a result, a compaction and so on.
    Logged(Arc<Record>),
    /// The turn is over.
    Done(Reply),
}

pub(crate) type Feed = Arc<dyn Fn(Update) + Send + Sync>;

/// Tells `feed` of a record that has just been logged.
pub(super) fn announce(feed: &Feed, record: &Arc<Record>) {
    feed(Update::Logged(record.clone()));
    if let Event::Result(result) = &record.event {
        let is_error = result.result.is_err();
        feed(Update::Result { call: result.call, text: result.text(), is_error });
    }
}
