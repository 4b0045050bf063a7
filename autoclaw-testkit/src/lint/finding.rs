use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{Rule, Severity};

/// One fault, and how to fix it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The rule that it breaks.
    pub rule: Rule,
    /// How much it matters.
    pub severity: Severity,
    /// The skill that has it.
    pub skill: Option<String>,
    /// The file, for a skill that has one.
    #[serde(serialize_with = "lossy")]
    pub file: Option<PathBuf>,
    /// The line, from 1.
    pub line: Option<u64>,
    /// What is wrong.
    pub message: String,
    /// What to do.
    pub fix: String,
    /// The manifest key or the field's path that it is about, from which its line is found.
    #[serde(skip)]
    pub(super) subject: String,
    /// The text of the line.
    #[serde(skip)]
    pub(super) source: Option<String>,
}

fn lossy<S: serde::Serializer>(file: &Option<PathBuf>, serializer: S) -> Result<S::Ok, S::Error> {
    file.as_deref().map(Path::to_string_lossy).serialize(serializer)
}

impl Finding {
    pub(super) fn new(rule: Rule, message: impl Into<String>, fix: impl Into<String>) -> Self {
        let message = message.into();
        let fix = fix.into();
        let subject = String::new();
        Self {
            rule,
            severity: rule.severity(),
            skill: None,
            file: None,
            line: None,
            message,
            fix,
            subject,
            source: None,
        }
    }

    pub(super) fn about(self, skill: &str) -> Self {
        Self { skill: Some(skill.into()), ..self }
    }

    pub(super) fn on(self, subject: impl Into<String>) -> Self {
        Self { subject: subject.into(), ..self }
    }

    pub(super) fn at(self, file: &Path, line: Option<u64>) -> Self {
        Self { file: Some(file.into()), line, ..self }
    }
}

/// What the linter looked at, and what it found. It displays in the style of rustc.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
#[must_use]
pub struct Report {
    /// The names of the skills.
    pub skills: Vec<String>,
    /// The faults.
    pub findings: Vec<Finding>,
}

impl Report {
    /// This report and `other` as one.
    pub fn and(mut self, other: Self) -> Self {
        self.skills.extend(other.skills);
        self.findings.extend(other.findings);
        self
    }

    /// How many findings have this severity.
    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }

    /// Panics with every finding, warnings included, if there is any.
    #[track_caller]
    pub fn assert_clean(&self) {
        assert!(self.findings.is_empty(), "the skills are not clean\n\n{self}");
    }
}
