use std::{fmt, str::FromStr};

use autoclaw_core::{Code, Error};
use serde::{Serialize, Serializer};

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// The skill works, but worse than it could.
    Warning,
    /// The skill will fail, or should not be trusted.
    Error,
}

macro_rules! rules {
    ($(#[doc = $doc:literal] $variant:ident = $name:literal, $severity:ident;)+) => {
        /// A kind of fault. Its name is stable.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Rule {
            $(#[doc = concat!("`", $name, "`:", $doc)] $variant,)+
        }

        impl Rule {
            /// Every rule.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// Such as `missing-description`.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)+ }
            }

            /// How much a breach matters.
            pub fn severity(self) -> Severity {
                match self { $(Self::$variant => Severity::$severity,)+ }
            }
        }
    };
}

rules! {
    /// a skill has no description.
    MissingDescription = "missing-description", Error;
    /// a field has no description.
    UndescribedField = "undescribed-field", Warning;
    /// a name is reserved, or is one that providers reject.
    IllegalName = "illegal-name", Error;
    /// two skills have one name.
    DuplicateName = "duplicate-name", Error;
    /// two skills have descriptions that are too alike to tell them apart.
    TooAlike = "too-alike", Warning;
    /// a schema is not valid, or is not that of an object.
    InvalidSchema = "invalid-schema", Error;
    /// an example fails its own schema.
    InvalidExample = "invalid-example", Error;
    /// a default fails its own schema.
    InvalidDefault = "invalid-default", Error;
    /// a skill's description and schema cost over 1,000 tokens in every request.
    CostlySchema = "costly-schema", Warning;
    /// a provider rejects a field's name, so it is sent under another.
    RejectedSchema = "rejected-schema", Warning;
    /// a local server cannot enforce a huge length or a complex pattern, and is not sent it.
    BeyondGrammar = "beyond-grammar", Warning;
    /// a description holds characters that a reviewer cannot see.
    InvisibleUnicode = "invisible-unicode", Error;
    /// a description holds what looks like a key.
    EmbeddedKey = "embedded-key", Error;
    /// a skill's file cannot be read or understood.
    InvalidManifest = "invalid-manifest", Error;
    /// a key of a manifest is probably a slip for a real one.
    MisspeltKey = "misspelt-key", Error;
    /// a key is ignored.
    UnknownKey = "unknown-key", Warning;
    /// a file loads here, but is not written in the standard way.
    Nonstandard = "nonstandard", Warning;
    /// a program in `requires`, or the skill's own, is not on `PATH`.
    MissingProgram = "missing-program", Error;
    /// a variable in `env` is not set.
    MissingVariable = "missing-variable", Error;
    /// a Python file does not parse.
    PythonSyntax = "python-syntax", Error;
    /// `execute` is missing, or disagrees with the declared parameters.
    SignatureMismatch = "signature-mismatch", Error;
    /// an import is not standard, not local, and not in `requirements.txt`.
    UndeclaredImport = "undeclared-import", Error;
    /// a `SKILL.md` breaks the Agent Skills specification's rules for a name or a length.
    SpecBreach = "spec-breach", Error;
    /// a `SKILL.md` has another name than its folder.
    NameMismatch = "name-mismatch", Warning;
    /// a `SKILL.md` will not load here, because of `metadata.openclaw.requires`.
    UnmetGate = "unmet-gate", Warning;
    /// a `SKILL.md` links to a bundled file that is absent.
    BrokenLink = "broken-link", Warning;
    /// a workflow's step names a skill that there is not.
    UnknownSkill = "unknown-skill", Error;
    /// a step's parameters do not fit its skill.
    BadParameters = "bad-parameters", Error;
    /// a template uses a later step, or a name that stands for nothing.
    BadReference = "bad-reference", Error;
    /// a template does not compile, or uses an unknown filter.
    BadTemplate = "bad-template", Error;
    /// an MCP server cannot be reached, or one of its tools cannot be used.
    McpServer = "mcp-server", Error;
}

impl FromStr for Rule {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let found =
            Self::ALL.iter().find(|rule| rule.name() == name.to_lowercase().replace('_', "-"));
        found.copied().ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|rule| rule.name()).collect();
            Error::new(Code::Config, format!("there is no lint rule `{name}`"))
                .with_hint(format!("The rules are {}.", names.join(", ")))
        })
    }
}

impl Serialize for Rule {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Error { "error" } else { "warning" })
    }
}
