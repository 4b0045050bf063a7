//! The three ways to wait for a turn: whole, streamed, or typed.

use std::{fmt, sync::Arc};

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    Answers, Reply, Session, Typed, Updates,
    run::Driver,
    settings::Settings,
    start::{Action, Start},
};
use crate::{
    engine::{Feed, TurnConfig},
    error::Result,
    message::{ToolChoice, json},
    session::Origin,
    skill::Schema,
};

/// A turn that has not started. Await it for the [`Reply`].
///
/// Dropping it at any point is safe: the turn stops, and the session's next request is still valid.
#[must_use = "a turn does nothing until it is awaited or streamed"]
pub struct TurnBuilder {
    session: Session,
    /// An error if its context could not be serialized.
    start: Result<Start>,
}

impl TurnBuilder {
    pub(super) fn new(session: Session, action: Action) -> Self {
        Self { session, start: Ok(Start::new(action)) }
    }

    fn set(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        if let Ok(start) = &mut self.start {
            change(&mut start.settings);
        }
        self
    }

    /// Gives the turn a value that skills and middleware can read, such as who is asking.
    ///
    /// No model sees it, and no skill can change it. It is logged, so a turn that is resumed has the
    /// one that it began with, and takes no other. A delegate gets its caller's.
    ///
    /// ```
    /// use autoclaw_core::prelude::*;
    ///
    /// #[derive(Serialize, Deserialize)]
    /// struct User {
    ///     id: String,
    /// }
    ///
    /// async fn ask(session: &Session) -> Result<Reply> {
    ///     session.send("How much leave have I left?").context(User { id: "ada".into() }).await
    /// }
    ///
    /// fn in_a_skill(cx: &Context) -> Result<String> {
    ///     Ok(cx.context::<User>()?.id)
    /// }
    /// ```
    pub fn context(self, context: impl Serialize) -> Self {
        match json::canonical(&context) {
            Ok(value) => self.set(|turn| turn.context = Some(Arc::new(value))),
            Err(error) => Self { start: Err(error.context("the context")), ..self },
        }
    }

    /// Tells the model something that holds for this turn, such as the user's language or the date.
    ///
    /// It follows the message, so the cached prefix stays valid. It is not sent again while it stays the
    /// same, and the model is told when it changes or lapses. A second call adds a line.
    ///
    /// ```
    /// use autoclaw_core::prelude::*;
    ///
    /// async fn ask(session: &Session) -> Result<Reply> {
    ///     let turn = session.send("What is on today?").instructions("Answer in French.");
    ///     turn.only_skills(["calendar_*"]).without_skills(["calendar_delete"]).await
    /// }
    /// ```
    pub fn instructions(self, instructions: impl AsRef<str>) -> Self {
        self.set(|turn| {
            let all = turn.instructions.get_or_insert_default();
            if !all.is_empty() {
                all.push('\n');
            }
            all.push_str(instructions.as_ref());
        })
    }

    /// Lets the turn use only these skills. A `*` at the end of a name stands for any ending.
    ///
    /// A call to another is denied, and no search finds it. Skills that start every request stay there,
    /// for the cache's sake. A sub-agent that is named keeps all of its own. It is an error to name a
    /// skill that the agent cannot have.
    pub fn only_skills(self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.set(|turn| {
            let only = turn.skills.get_or_insert_default().only.get_or_insert_default();
            only.extend(names.into_iter().map(Into::into));
        })
    }

    /// Keeps these skills from the turn and from its sub-agents, as [`only_skills`](Self::only_skills)
    /// keeps all others.
    pub fn without_skills(self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.set(|turn| {
            turn.skills.get_or_insert_default().without.extend(names.into_iter().map(Into::into));
        })
    }

    /// Gives the message an id of yours, of up to 256 bytes, which [`Session::conversation`] gives back.
    pub fn message_id(self, id: impl Into<String>) -> Self {
        self.set(|turn| turn.message_id = Some(id.into()))
    }

    /// Makes the model call some skill, one skill or none in the turn's first step. After that it is
    /// free, so it cannot be held in a loop.
    ///
    /// The server enforces it where it can. Either way the reply is checked, and one that goes against
    /// the choice is not used: the model is asked twice more, and then the turn fails.
    ///
    /// ```
    /// use autoclaw_core::{message::ToolChoice, prelude::*};
    ///
    /// async fn look_up(session: &Session) -> Result<Reply> {
    ///     session.send("When is high tide?").tool_choice(ToolChoice::skill("tide")).await
    /// }
    /// ```
    pub fn tool_choice(self, tool_choice: ToolChoice) -> Self {
        self.set(|turn| turn.tool_choice = Some(tool_choice))
    }

    /// Says who or what starts the turn, if that is not the user. It holds for a new turn only.
    pub fn origin(self, origin: Origin) -> Self {
        self.set(|turn| turn.origin = Some(origin))
    }

    /// Runs the turn as a stream of [`Update`](super::Update)s, which ends with `Done` or with an
    /// error.
    pub fn stream(self) -> Updates {
        Updates::of(|feed| self.run(Some(feed), None))
    }

    /// Runs the turn until the model gives a `T`, which is validated like a skill's arguments.
    ///
    /// An answer that does not fit goes back to the model with its faults, twice at most. Any
    /// outcome but an answer is an error.
    pub async fn answer<T: DeserializeOwned + JsonSchema + 'static>(self) -> Result<Typed<T>> {
        let schema = Schema::of::<T>()?;
        let Typed { value, reply } = self.answer_json(schema.clone()).await?;
        Ok(Typed { value: schema.parse(&value)?, reply })
    }

    /// As [`answer`](Self::answer), with the value as it grows.
    ///
    /// ```
    /// use autoclaw_core::{agent::AnswerUpdate, prelude::*};
    ///
    /// async fn list(session: &Session) -> Result<()> {
    ///     let mut updates = session.send("Name ten ports.").stream_answer::<Vec<String>>();
    ///     while let Some(update) = updates.next().await {
    ///         match update? {
    ///             AnswerUpdate::Partial(so_far) => println!("{so_far}"),
    ///             AnswerUpdate::Done(answer) => println!("{} ports", answer.value.len()),
    ///             _ => {}
    ///         }
    ///     }
    ///     Ok(())
    /// }
    /// ```
    pub fn stream_answer<T: DeserializeOwned + JsonSchema + 'static>(mut self) -> Answers<T> {
        let schema = Schema::of::<T>();
        self.start = schema.clone().and(self.start);
        Answers::new(Updates::of(|feed| self.run(Some(feed), schema.clone().ok())), schema)
    }

    /// As [`answer`](Self::answer), for a schema that is made at run time.
    pub async fn answer_json(self, schema: Schema) -> Result<Typed<Value>> {
        let reply = self.run(None, Some(schema.clone())).await?;
        Ok(Typed { value: schema.read_answer(reply.answer()?)?, reply })
    }

    /// Boxed, because the loop's own future is nested deeply enough to overflow the compiler's
    /// recursion limit in a user's crate.
    fn run(self, feed: Option<Feed>, answer: Option<Schema>) -> BoxFuture<'static, Result<Reply>> {
        Box::pin(async move {
            let start = self.start?;
            self.session.agent().check_requirements().await?;
            let config = TurnConfig { feed, answer, ..TurnConfig::default() };
            Driver::open(&self.session, config).await?.run(start).await
        })
    }
}

impl IntoFuture for TurnBuilder {
    type Output = Result<Reply>;
    type IntoFuture = BoxFuture<'static, Result<Reply>>;

    fn into_future(self) -> Self::IntoFuture {
        self.run(None, None)
    }
}

impl fmt::Debug for TurnBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TurnBuilder").field(&self.session).finish()
    }
}
