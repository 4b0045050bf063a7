//! Keeps the index of each of the last few sets of skills, which an agent's tenants and turns share.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::{
    error::Result,
    skill::{SkillIndex, Skills},
};

const KEPT: usize = 16;

/// The one that was used last comes first.
#[derive(Debug, Default)]
pub(super) struct Indexes(Mutex<Vec<Arc<SkillIndex>>>);

impl Indexes {
    pub(super) async fn of(&self, skills: &Skills) -> Result<Arc<SkillIndex>> {
        let known = self.0.lock().iter().find(|index| index.is_of(skills)).cloned();
        let index = match known {
            Some(index) => index,
            None => Arc::new(SkillIndex::build(skills).await?),
        };
        let mut all = self.0.lock();
        all.retain(|other| !Arc::ptr_eq(other, &index));
        all.truncate(KEPT - 1);
        all.insert(0, index.clone());
        Ok(index)
    }
}
