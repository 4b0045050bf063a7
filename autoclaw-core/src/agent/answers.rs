//! A typed answer that is shown while it is written.

use std::{
    fmt,
    marker::PhantomData,
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures_util::{Stream, StreamExt};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Reply, Typed, Update, Updates};
use crate::{error::Result, message::partial::PartialJson, skill::Schema};

/// How far a typed answer has got.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum AnswerUpdate<T> {
    /// All of the answer so far, which nothing has validated. Its last string may be unfinished, and a
    /// number is there only when it is whole.
    ///
    /// Each holds more than the one before, unless the model has had to start again.
    Partial(Value),
    /// The whole answer, validated.
    Done(Box<Typed<T>>),
}

/// A streamed turn that ends with a `T`. It advances only while it is read.
#[must_use = "a turn does nothing until its updates are read"]
pub struct Answers<T> {
    updates: Updates,
    schema: Result<Schema>,
    so_far: PartialJson,
    shown: Value,
    answer: PhantomData<fn() -> T>,
}

impl<T: DeserializeOwned + 'static> Answers<T> {
    pub(super) fn new(updates: Updates, schema: Result<Schema>) -> Self {
        Self {
            updates,
            schema,
            so_far: PartialJson::default(),
            shown: Value::Null,
            answer: PhantomData,
        }
    }

    /// The next update. This is `StreamExt::next`, without the import.
    pub async fn next(&mut self) -> Option<Result<AnswerUpdate<T>>> {
        StreamExt::next(self).await
    }

    fn finish(&self, reply: Reply) -> Result<AnswerUpdate<T>> {
        let schema = self.schema.clone()?;
        let value = schema.parse(&schema.read_answer(reply.answer()?)?)?;
        Ok(AnswerUpdate::Done(Box::new(Typed { value, reply })))
    }
}

impl<T: DeserializeOwned + 'static> Stream for Answers<T> {
    type Item = Result<AnswerUpdate<T>>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        while let Some(update) = ready!(self.updates.poll_next_unpin(cx)) {
            match update? {
                Update::Text(more) => {
                    if let Some(value) = self.so_far.push(&more).filter(|it| *it != self.shown) {
                        self.shown = value.clone();
                        return Poll::Ready(Some(Ok(AnswerUpdate::Partial(value))));
                    }
                }
                Update::Restart | Update::Replied => self.so_far = PartialJson::default(),
                Update::Done(reply) => return Poll::Ready(Some(self.finish(reply))),
                _ => {}
            }
        }
        Poll::Ready(None)
    }
}

impl<T> fmt::Debug for Answers<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Answers").finish_non_exhaustive()
    }
}
