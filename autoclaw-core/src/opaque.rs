//! A shared value whose fields the compiler does not look through.

use std::{borrow::Borrow, ops::Deref, sync::Arc};

/// An `Arc<T>` that is known to be `Send` and `Sync` without a look at `T`.
///
/// For each `#[async_trait]` method, the compiler proves anew that what the method holds can be sent, field by
/// field. Through a turn or an HTTP client, that would take up to half a second for every method of every
/// middleware, in our users' crates too.
pub(crate) struct Opaque<T>(Arc<dyn Borrow<T> + Send + Sync>);

impl<T: Send + Sync + 'static> Opaque<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Arc::new(value))
    }
}

impl<T> Clone for Opaque<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Deref for Opaque<T> {
    type Target = T;

    fn deref(&self) -> &T {
        (*self.0).borrow()
    }
}
