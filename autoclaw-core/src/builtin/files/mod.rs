//! Skills for the files of a workspace. Like any skill, they run on threads that may block.

mod change;
mod find;
mod layout;
mod read;

pub use self::{
    change::{FileEdit, FileWrite},
    find::FileFind,
    read::FileRead,
};
use crate::{
    background::unblock,
    error::{Code, Error, Result},
    local::{Resolved, Workspace},
    skill::{Context, DynSkill, Skills},
};

/// `file_read`, `file_write`, `file_edit` and `file_find`, confined to `workspace`. A person is
/// asked before a guarded file is changed.
pub fn file_skills(workspace: &Workspace) -> Skills {
    Skills::new()
        .skill_with::<FileEdit, _>(workspace.clone())
        .skill_with::<FileWrite, _>(workspace.clone())
        .map(|skill| asking_for_guarded_paths(skill, workspace.clone()))
        .skill_with::<FileFind, _>(workspace.clone())
        .skill_with::<FileRead, _>(workspace.clone())
}

fn asking_for_guarded_paths(skill: DynSkill, workspace: Workspace) -> DynSkill {
    skill.approval_when(move |arguments, _| {
        // If the path is of no use at all, the skill itself says why.
        let file = workspace.resolve(arguments["path"].as_str().unwrap_or_default());
        unblock(move || Ok(file.ok().and_then(|file| file.concern())))
    })
}

/// Whether a model's search has matched a part of a secret in `text`. If that counted as a match,
/// the model could guess the secret one letter after another.
fn splits_a_secret(found: &regex::Match<'_>, text: &str, cx: &Context<Workspace>) -> bool {
    !cx.call.is_verbatim && cx.call.secrets.widen(text.as_bytes(), found.range()) != found.range()
}

fn text<'a>(file: &Resolved, bytes: &'a [u8]) -> Result<&'a str> {
    str::from_utf8(bytes).map_err(|_| {
        Error::new(Code::InvalidInput, format!("{} is not UTF-8 text", file.path().display()))
            .with_hint("Convert it, or read it with code.")
    })
}
