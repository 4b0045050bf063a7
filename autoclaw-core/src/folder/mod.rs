//! Skills in folders: `skill.yaml` with a program, and `SKILL.md`. Needs the `local` feature.
//!
#![cfg_attr(doc, doc = include_str!("../../docs/folders.md"))]

mod catalogue;
pub(crate) mod fields;
mod front_matter;
mod instructions;
mod loader;
mod manifest;
mod packages;
pub(crate) mod parameters;
mod program;
mod scan;

use std::path::PathBuf;

pub use instructions::Instructions;
pub use loader::{Loaded, Loader};
pub use manifest::{Manifest, Program};
pub use scan::{SkillFile, scan, scan_for};

use crate::error::{Code, Error};

/// What reading a skill's file gave: the skill if it can be used, and whatever was amiss.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reading<T> {
    /// The file.
    pub path: PathBuf,
    /// As much of the skill as was understood. After a fatal remark it is good only for linting.
    pub skill: Option<T>,
    /// What is wrong with the file, or unusual.
    pub remarks: Vec<Remark>,
}

/// Something amiss in a skill's file.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Remark {
    /// What sort of thing.
    pub kind: RemarkKind,
    /// Where.
    pub line: Option<u64>,
    /// What is amiss.
    pub message: String,
    /// What to do.
    pub fix: String,
}

/// What sort of thing a [`Remark`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RemarkKind {
    /// The file cannot be read or understood. This is fatal.
    Invalid,
    /// A key is probably a slip for one that matters, such as `approval`. This is fatal.
    MisspeltKey,
    /// A key means nothing here, and is ignored.
    UnknownKey,
    /// It is understood, but other tools may not understand it.
    Nonstandard,
    /// A workflow's step names a skill that there is not.
    UnknownSkill,
    /// A step's parameters do not fit its skill.
    BadParameters,
    /// A template uses a later step, or a name that stands for nothing.
    BadReference,
    /// A template cannot be compiled.
    BadTemplate,
}

impl Remark {
    pub(crate) fn new(
        kind: RemarkKind,
        line: Option<u64>,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self { kind, line, message: message.into(), fix: fix.into() }
    }

    pub(crate) fn unreadable(error: &Error) -> Self {
        Self::new(
            RemarkKind::Invalid,
            None,
            error.message(),
            error.hint().unwrap_or("Check the file."),
        )
    }

    fn is_fatal(&self) -> bool {
        !matches!(self.kind, RemarkKind::UnknownKey | RemarkKind::Nonstandard)
    }
}

impl<T> Reading<T> {
    pub(crate) fn new(path: PathBuf, skill: Option<T>, remarks: Vec<Remark>) -> Self {
        Self { path, skill, remarks }
    }

    /// The skill, or the first fatal remark as an `ERROR_CONFIG` that names the file and the line.
    pub fn into_result(self) -> Result<T, Error> {
        let fatal = self.remarks.iter().find(|remark| remark.is_fatal());
        self.skill.filter(|_| fatal.is_none()).ok_or_else(|| {
            let line = fatal
                .and_then(|remark| remark.line)
                .map(|line| format!(":{line}"))
                .unwrap_or_default();
            let (message, fix) = fatal.map_or(("", ""), |remark| (&remark.message, &remark.fix));
            Error::new(Code::Config, format!("{}{line}: {message}", self.path.display()))
                .with_hint(fix)
        })
    }
}
