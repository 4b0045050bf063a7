use std::{any::Any, collections::BTreeMap, fmt, sync::Arc};

use serde::{Serialize, de::DeserializeOwned};

use super::Record;
use crate::error::{Error, Result};

/// What middleware remembers of a session, worked out from its log.
///
/// It is given every record in order, and is saved with the session's snapshot. So it is the same
/// after a restart, on another worker and in a fork, and no skill can change it.
///
/// ```
/// use autoclaw_core::{
///     async_trait,
///     hook::{Fold, Folds, Middleware, NextCall, SkillCall, Turn},
///     message::Output,
///     prelude::*,
///     session::{Event, Record},
/// };
///
/// #[derive(Clone, Default, Serialize, Deserialize)]
/// struct Refunds(u32);
///
/// impl Fold for Refunds {
///     const NAME: &str = "shop/refunds 1";
///
///     fn apply(&mut self, record: &Record) {
///         if let Event::Result(call) = &record.event {
///             self.0 += u32::from(call.skill == "refund" && call.result.is_ok());
///         }
///     }
/// }
///
/// struct ThreeRefunds;
///
/// #[async_trait]
/// impl Middleware for ThreeRefunds {
///     fn folds(&self, folds: &mut Folds) {
///         folds.add::<Refunds>();
///     }
///
///     async fn around_call(&self, turn: &Turn, mut call: SkillCall, next: NextCall<'_>) -> Result<Output> {
///         if call.name() == "refund" && turn.fold::<Refunds>()?.0 >= 3 {
///             call.require_approval("there have been three refunds already");
///         }
///         next.run(call).await
///     }
/// }
/// ```
pub trait Fold: Clone + Default + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// The name under which it is saved. Change it whenever [`apply`](Self::apply) changes, and each
    /// session is then folded again from its start.
    const NAME: &str;

    /// Takes in the next record. It must depend on nothing else, and do nothing else. The record is
    /// already stored, so a panic here comes again whenever the session is read.
    fn apply(&mut self, record: &Record);
}

/// The [`Fold`]s that an agent keeps of each of its sessions.
#[derive(Clone, Default)]
pub struct Folds(Vec<Arc<dyn Erased>>);

/// The folds in a snapshot, as JSON text by their names.
pub(super) type SavedFolds = BTreeMap<String, String>;

impl Folds {
    /// Adds `F`, unless it is there already.
    pub fn add<F: Fold>(&mut self) {
        if self.get::<F>().is_none() {
            self.0.push(Arc::new(F::default()));
        }
    }

    /// Refuses two folds that a snapshot would mix up.
    pub(crate) fn checked(self) -> Result<Self> {
        for (index, fold) in self.0.iter().enumerate() {
            if self.0[..index].iter().any(|earlier| earlier.name() == fold.name()) {
                return Err(Error::config(format!("two folds are called `{}`", fold.name())));
            }
        }
        Ok(self)
    }

    pub(super) fn get<F: Fold>(&self) -> Option<Arc<F>> {
        let found = self.0.iter().find(|fold| (&***fold as &dyn Any).is::<F>())?;
        (found.clone() as Arc<dyn Any + Send + Sync>).downcast().ok()
    }

    pub(super) fn apply(&mut self, record: &Record) {
        for fold in &mut self.0 {
            if Arc::get_mut(fold).is_none() {
                *fold = fold.copy();
            }
            if let Some(own) = Arc::get_mut(fold) {
                own.take(record);
            }
        }
    }

    /// One that does not serialize is left out, and so is folded again when it is next needed.
    pub(super) fn save(&self) -> SavedFolds {
        self.0.iter().filter_map(|fold| Some((fold.name().into(), fold.save()?))).collect()
    }

    /// These folds as they were `saved`. `None` unless every one of them was.
    pub(super) fn restore(&self, saved: &SavedFolds) -> Option<Self> {
        let restored = self.0.iter().map(|fold| fold.restore(saved.get(fold.name())?));
        restored.collect::<Option<_>>().map(Self)
    }
}

trait Erased: Any + Send + Sync {
    fn name(&self) -> &'static str;
    fn take(&mut self, record: &Record);
    fn copy(&self) -> Arc<dyn Erased>;
    fn save(&self) -> Option<String>;
    fn restore(&self, json: &str) -> Option<Arc<dyn Erased>>;
}

impl<F: Fold> Erased for F {
    fn name(&self) -> &'static str {
        F::NAME
    }

    fn take(&mut self, record: &Record) {
        self.apply(record);
    }

    fn copy(&self) -> Arc<dyn Erased> {
        Arc::new(self.clone())
    }

    fn save(&self) -> Option<String> {
        serde_json::to_string(self).ok()
    }

    fn restore(&self, json: &str) -> Option<Arc<dyn Erased>> {
        Some(Arc::new(serde_json::from_str::<F>(json).ok()?))
    }
}

impl fmt::Debug for Folds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|fold| fold.name())).finish()
    }
}
