//! Finds the hidden and the guarded paths of a workspace, and undoes the making of new ones.

mod git;
mod names;
mod rules;
mod survey;
mod watch;

pub(crate) use self::names::is_secret;
pub(crate) use self::watch::{Watch, finish_all};
pub(crate) use self::{
    git::settings_for_home,
    rules::Rules,
    survey::{Kind, Survey},
};
