//! Skills: what a model can call.
//!
#![cfg_attr(doc, doc = include_str!("../../docs/skills.md"))]

mod catalogue;
mod context;
mod definition;
#[doc(hidden)]
#[allow(missing_docs)]
pub mod derive;
mod dynamic;
mod index;
mod isolate;
mod registry;
mod requirements;
mod schema;
mod source;

use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};

pub use autoclaw_macros::Skill;
pub use context::Context;
pub(crate) use context::{CallScope, Unanswered, read_context, unanswered};
pub use definition::{Definition, Effect};
pub(crate) use dynamic::outcome_unknown;
pub use dynamic::{DynSkill, Handler};
pub use index::{Match, SkillIndex};
pub(crate) use isolate::panic_message;
pub use registry::Skills;
pub(crate) use registry::not_found;
pub use requirements::{find_program, search_path};
#[cfg(feature = "local")]
pub(crate) use requirements::{whole_search_path, without_exposed};
pub(crate) use schema::Trust;
pub use schema::{Checked, Schema};
pub(crate) use source::Filtered;
pub use source::{Requester, SkillSource};

pub use crate::state::Permissions;
use crate::{
    error::Result,
    message::{CALL_SKILL, SEARCH_SKILLS},
};

/// The names that an agent keeps for itself: the end of a turn in action mode, compaction's
/// skill, and the two through which deferred skills are found and called.
pub const RESERVED_NAMES: [&str; 4] = ["final_answer", "recall", SEARCH_SKILLS, CALL_SKILL];

/// A type that holds the arguments of a skill. Derive it, and implement [`Execute`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a skill",
    note = "add `#[derive(Deserialize, JsonSchema, Skill)]` to `{Self}`"
)]
pub trait Skill: DeserializeOwned + JsonSchema + Send + 'static {
    /// The skill's name, description and rules.
    fn definition() -> Definition;
}

/// What a [`Skill`] does. `D` is what it depends on, such as a connection pool.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be run with the dependency `{D}`",
    note = "write `impl Execute for {Self}` and register it with `.skill::<{Self}>()`",
    note = "or write `impl Execute<Db> for {Self}` and register it with `.skill_with::<{Self}, \
            _>(db)`"
)]
pub trait Execute<D = ()>: Skill {
    /// What the model gets back. A string is sent as text, an [`Image`](crate::message::Image) or
    /// a [`Document`](crate::message::Document) as an attachment, and anything else as JSON.
    type Output: Serialize + 'static;

    /// Runs the skill on arguments that have passed validation. Write it as an `async fn`.
    fn execute(self, cx: &Context<D>) -> impl Future<Output = Result<Self::Output>> + Send;
}
