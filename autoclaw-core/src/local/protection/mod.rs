//! Finds the hidden and the guarded paths of a workspace, and undoes the making of new ones.

mod git;
mod git_home;
mod mask;
mod names;
mod rules;
pub(crate) mod scripts;
mod survey;
mod watch;

pub(crate) use self::names::is_secret;
pub(crate) use self::watch::{Watch, finish_all};
pub(crate) use self::{
    git_home::settings_for_home,
    mask::write_mask,
    rules::Rules,
    survey::{Kind, Survey},
};
