use std::{
    any::Any,
    fmt,
    ops::Deref,
    sync::{Arc, OnceLock},
};

use serde::{Deserialize, Serialize};

use super::{Blob, Block, Content, ContentSize, Input, Part, ToolChanges, ToolResult};

/// One message of a conversation, as a model sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Message {
    /// From the user, or a note from the application in the user's role.
    User(Input),
    /// From the model.
    Assistant(Vec<Part>),
    /// One result for each call of the message before, in the same order.
    Results(Vec<ToolResult>),
}

impl Message {
    /// A message of the user's.
    pub fn user(input: impl Into<Input>) -> Self {
        Self::User(input.into())
    }

    /// A reply of text.
    pub fn assistant(text: impl Into<String>) -> Self {
        Self::Assistant(vec![Part::Text(text.into())])
    }

    /// The blobs of its attachments.
    pub(crate) fn blobs_mut(&mut self) -> Vec<&mut Blob> {
        let contents: Vec<&mut Content> = match self {
            Self::User(input) => vec![&mut input.content],
            Self::Assistant(_) => Vec::new(),
            Self::Results(results) => results.iter_mut().map(|one| &mut one.content).collect(),
        };
        contents.into_iter().flat_map(Content::blocks_mut).filter_map(Block::blob_mut).collect()
    }
}

/// The number of a message or result in its session, counted from 1 and shown as `#7`.
///
/// Stubs and summaries name handles, and the `recall` skill fetches the original by one.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct Handle(pub u64);

impl fmt::Display for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{}", self.0)
    }
}

/// The messages of a request. Cloning it copies nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct History(Arc<Vec<Entry>>);

impl History {
    /// Adds a message at the end.
    pub fn push(&mut self, entry: impl Into<Entry>) {
        self.edit().push(entry.into());
    }

    pub(crate) fn edit(&mut self) -> &mut Vec<Entry> {
        Arc::make_mut(&mut self.0)
    }
}

impl Deref for History {
    type Target = [Entry];

    fn deref(&self) -> &[Entry] {
        &self.0
    }
}

impl<E: Into<Entry>> FromIterator<E> for History {
    fn from_iter<I: IntoIterator<Item = E>>(entries: I) -> Self {
        Self(Arc::new(entries.into_iter().map(Into::into).collect()))
    }
}

/// A shared, unchanging [`Message`] with its handle. What is worked out from it is kept with it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Entry(Arc<Shared>);

#[derive(Serialize, Deserialize)]
struct Shared {
    handle: Handle,
    message: Message,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    tool_changes: Option<Arc<ToolChanges>>,
    #[serde(skip)]
    size: OnceLock<ContentSize>,
    /// The same entry with the bytes of its attachments, once a request has needed them.
    #[serde(skip)]
    loaded: OnceLock<Entry>,
    #[serde(skip)]
    memos: OnceLock<Box<Memo>>,
}

struct Memo {
    key: u64,
    value: Box<dyn Any + Send + Sync>,
    next: OnceLock<Box<Memo>>,
}

impl Entry {
    pub(crate) fn new(handle: Handle, message: Message) -> Self {
        Self::assemble(handle, message, None)
    }

    /// This entry with another form of its message.
    pub(crate) fn with_message(&self, message: Message) -> Self {
        Self::assemble(self.handle(), message, self.0.tool_changes.clone())
    }

    /// This entry with `changes` in the place of any that it has.
    pub(crate) fn with_tool_changes(&self, changes: ToolChanges) -> Self {
        let changes = (!changes.is_empty()).then(|| Arc::new(changes));
        if changes == self.0.tool_changes {
            return self.clone();
        }
        Self::assemble(self.handle(), self.message().clone(), changes)
    }

    fn assemble(handle: Handle, message: Message, tool_changes: Option<Arc<ToolChanges>>) -> Self {
        Self(Arc::new(Shared {
            handle,
            message,
            tool_changes,
            size: OnceLock::new(),
            loaded: OnceLock::new(),
            memos: OnceLock::new(),
        }))
    }

    /// The message as the model sees it, after any compaction.
    pub fn message(&self) -> &Message {
        &self.0.message
    }

    /// The message's number in its session. For results it is that of the first; a summary has 0.
    pub fn handle(&self) -> Handle {
        self.0.handle
    }

    /// What the model is told about its tools along with this message. Your own
    /// [`Provider`](crate::provider::Provider) can ignore it: what it has to send is in the prompt and
    /// the text.
    pub fn tool_changes(&self) -> Option<&ToolChanges> {
        self.0.tool_changes.as_deref()
    }

    /// The content of a user's message or of each result, with its handle. A reply has none.
    pub fn contents(&self) -> impl Iterator<Item = (Handle, &Content)> {
        let (message, results) = match self.message() {
            Message::User(input) => (Some((self.handle(), &input.content)), &[][..]),
            Message::Assistant(_) => (None, &[][..]),
            Message::Results(results) => (None, &results[..]),
        };
        message.into_iter().chain(results.iter().map(|result| (result.handle, &result.content)))
    }

    pub(crate) fn loaded(&self) -> &OnceLock<Self> {
        &self.0.loaded
    }

    /// Whether both are the very same entry, rather than equal ones.
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// How much the message holds.
    pub(crate) fn size(&self) -> ContentSize {
        *self.0.size.get_or_init(|| {
            let changes = self.tool_changes().into_iter();
            let tools = changes.flat_map(|changes| changes.added.iter().chain(&changes.changed));
            ContentSize::of_message(self.message()) + tools.map(ContentSize::of_tool).sum()
        })
    }

    /// What `make` gives for this message, computed once for each `key` and type.
    ///
    /// A provider keeps its encoding here. `key` stands for every setting that the result depends
    /// on.
    pub fn memo<T: Any + Send + Sync>(&self, key: u64, make: impl Fn(&Message) -> T) -> &T {
        let mut slot = &self.0.memos;
        loop {
            let memo = slot.get_or_init(|| {
                Box::new(Memo { key, value: Box::new(make(self.message())), next: OnceLock::new() })
            });
            if memo.key == key
                && let Some(value) = memo.value.downcast_ref()
            {
                return value;
            }
            slot = &memo.next;
        }
    }
}

impl From<Message> for Entry {
    fn from(message: Message) -> Self {
        Self::new(Handle::default(), message)
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.is(other)
            || (self.message(), self.tool_changes()) == (other.message(), other.tool_changes())
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.handle(), self.message())
    }
}
