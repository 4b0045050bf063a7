use std::{fmt, sync::Arc};

use async_trait::async_trait;
use serde_json::{Value, json};

use crate::{
    error::Result,
    message::Handle,
    skill::{Context, Definition, DynSkill},
    state::SessionKey,
};

/// Where the `message` skill delivers: a chat window, a mailbox, a queue.
#[async_trait]
pub trait MessageSink: Send + Sync + 'static {
    /// Gets the message to the session's user.
    async fn deliver(&self, message: Outgoing) -> Result<()>;
}

#[async_trait]
impl MessageSink for tokio::sync::mpsc::Sender<Outgoing> {
    async fn deliver(&self, message: Outgoing) -> Result<()> {
        self.send(message).await.map_err(|_| crate::error::Error::failed("nobody is listening"))
    }
}

/// A message from the model to the user, in the middle of a turn.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Outgoing {
    /// Whose session it comes from.
    pub session: SessionKey,
    /// The call that sent it.
    pub call: Handle,
    /// The words.
    pub text: String,
    /// The file that goes with them.
    pub file: Option<Attachment>,
}

/// A file of at most 25 MiB.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Attachment {
    /// Its name, without any folder.
    pub name: String,
    /// Its content.
    pub bytes: Vec<u8>,
}

/// Makes the `message` skill, with which a model reaches the user before its turn is over.
#[derive(Clone)]
pub struct Messenger {
    sink: Arc<dyn MessageSink>,
    read: Option<Reader>,
}

type Reader = Arc<dyn Fn(&str) -> Result<Attachment> + Send + Sync>;

impl Messenger {
    /// A messenger that sends text to `sink`.
    pub fn new(sink: impl MessageSink) -> Self {
        Self { sink: Arc::new(sink), read: None }
    }

    /// Lets the model send files from `workspace` too.
    #[cfg(feature = "local")]
    #[must_use]
    pub fn files_from(self, workspace: crate::local::Workspace) -> Self {
        let read = move |path: &str| {
            let file = workspace.resolve(path)?;
            let name = file.path().file_name().unwrap_or_default().to_string_lossy().into();
            Ok(Attachment { name, bytes: file.read(25 << 20)? })
        };
        Self { read: Some(Arc::new(read)), ..self }
    }

    /// Makes the `message` skill, for an agent to be given.
    pub fn skill(self) -> Result<DynSkill> {
        let mut fields = json!({"text": {"type": "string", "description": "What to say."}});
        if self.read.is_some() {
            fields["file"] =
                json!({"type": "string", "description": "The path of a file to attach."});
        }
        let schema = json!({
            "type": "object",
            "properties": fields,
            "required": ["text"],
            "additionalProperties": false,
        });
        let definition = Definition::new(
            "message",
            "Send the user a message now, and go on working. It is not your final answer.",
        )
        .stock();
        DynSkill::new(definition, schema, move |arguments, cx| self.clone().send(arguments, cx))
    }

    async fn send(self, arguments: Value, cx: Context) -> Result<&'static str> {
        let file =
            self.read.zip(arguments["file"].as_str()).map(|(read, path)| read(path)).transpose()?;
        let session = SessionKey::new(cx.tenant(), cx.session_id());
        let text = arguments["text"].as_str().unwrap_or_default().into();
        self.sink
            .deliver(Outgoing { session, call: cx.handle(), text, file })
            .await
            .map(|()| "Sent.")
    }
}

impl fmt::Debug for Messenger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Messenger").finish_non_exhaustive()
    }
}
