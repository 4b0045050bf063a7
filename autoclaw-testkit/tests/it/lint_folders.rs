use std::collections::BTreeSet;

use autoclaw_testkit::lint::{Linter, Report, Rule};

use crate::fixtures::folder;

const YAML: &str = "\
name: find
description: Find things.
requires: [sh]
env: [PATH]
version: 1.0
example: {query: a}
parameters:
  - {name: query, type: string, description: Words., pattern: '^[a-z]+$'}
  - {name: limit, type: integer, description: How many., required: false}
";
const PYTHON: &str = "\
import json, yaml, helper
from dateutil import parser
try:
    import ujson
except ImportError:
    pass
open('ran', 'w')

def execute(query, state, limit=None):
    return query
";
const MARKDOWN: &str = "\
---
name: 整理-logs
description: Tidy logs 👩‍💻, with a key such as sk-xxxxxxxxxxxxxxxxxxxxxxxx1.
argument-hint: any other host's key
metadata: {openclaw: {requires: {bins: [sh]}}}
---
See [the notes](notes/a%20b.md#top), [a site](https://example.invalid) and [a placeholder](url).

    [code](absent.md)
";
const FILES: [(&str, &str); 7] = [
    ("find/skill.yaml", YAML),
    ("find/skill.py", PYTHON),
    ("find/helper.py", "import os\n"),
    (
        "find/requirements.txt",
        "\u{feff}# Pinned\r\nPyYAML==6.0\r\npython-dateutil>=2 ; python_version > '3'\r\n",
    ),
    ("find/.venv/bin/python", "#!/bin/sh\ntouch ran"),
    ("整理-logs/SKILL.md", MARKDOWN),
    ("整理-logs/notes/a b.md", ""),
];

/// Lints the clean files, with `from` replaced by `to` in one.
fn lint(file: &str, from: &str, to: &str) -> Report {
    let texts =
        FILES.map(
            |(name, text)| {
                if name.ends_with(file) { text.replacen(from, to, 1) } else { text.into() }
            },
        );
    let root = folder(
        &FILES
            .iter()
            .zip(&texts)
            .map(|((name, _), text)| (*name, text.as_str()))
            .collect::<Vec<_>>(),
    );
    let mut report = Linter::new().check_paths(&[root.path()]).unwrap();
    assert!(!root.path().join("find/ran").exists(), "linting ran the skill");
    for file in report.findings.iter_mut().filter_map(|finding| finding.file.as_mut()) {
        *file = file.strip_prefix(root.path()).unwrap().into();
    }
    report
}

#[test]
fn each_rule_has_a_failing_sample_with_its_line_and_a_doc_entry() {
    let clean = lint("", "", "");
    clean.assert_clean();
    assert_eq!(clean.skills, ["find", "整理-logs"]);

    let long = format!("description: {}", "猫".repeat(1025));
    let wide = "猫".repeat(900);
    let samples = [
        (Rule::MissingDescription, ".yaml", "Find things.", "''", 2),
        (Rule::UndescribedField, ".yaml", "description: How many., ", "", 9),
        (Rule::IllegalName, ".yaml", "name: find", "name: find things", 1),
        (Rule::InvalidSchema, ".yaml", "required: false", "required: false, minimum: low", 7),
        (Rule::InvalidExample, ".yaml", "{query: a}", "{query: 1}", 6),
        (Rule::InvalidDefault, ".yaml", "required: false", "default: many", 9),
        (Rule::BeyondGrammar, ".yaml", "^[a-z]+$", "[a-z]+", 8),
        (Rule::InvalidManifest, ".yaml", "version: 1.0", "timeout: soon", 5),
        (Rule::InvalidManifest, ".yaml", "version: 1.0", "name: again", 5),
        (Rule::MisspeltKey, ".yaml", "requires", "reqiures", 3),
        (Rule::UnknownKey, ".yaml", "version", "colour", 5),
        (Rule::Nonstandard, ".yaml", "type: integer", "type: int", 9),
        (Rule::MissingProgram, ".yaml", "[sh]", "[no-such-program]", 3),
        (Rule::MissingVariable, ".yaml", "[PATH]", "[AUTOCLAW_UNSET]", 4),
        (Rule::PythonSyntax, "skill.py", "return query", "return (", 10),
        (Rule::PythonSyntax, "helper.py", "import os", "\nreturn 1", 2),
        (Rule::SignatureMismatch, "skill.py", "limit=None", "limit", 9),
        (Rule::SignatureMismatch, "skill.py", ", limit=None", "", 9),
        (Rule::SignatureMismatch, "skill.py", "state,", "page,", 9),
        (Rule::SignatureMismatch, "skill.py", "def execute", "def run", 1),
        (Rule::UndeclaredImport, "skill.py", "from dateutil", "from requests.x", 2),
        (Rule::UndeclaredImport, "helper.py", "import os", "def f():\n    import numpy", 2),
        (Rule::MissingDescription, "SKILL.md", "description: Tidy", "summary: Tidy", 2),
        (Rule::SpecBreach, "SKILL.md", "整理-logs", "Tidy_Logs", 2),
        (Rule::SpecBreach, "SKILL.md", "description:", &long, 3),
        (Rule::NameMismatch, "SKILL.md", "整理-logs", "tidy", 2),
        (Rule::Nonstandard, "SKILL.md", "Tidy logs", "Tidy: logs", 3),
        (Rule::Nonstandard, "SKILL.md", "openclaw", "clawdbot", 5),
        (Rule::UnmetGate, "SKILL.md", "[sh]", "[no-such-program]", 5),
        (Rule::InvisibleUnicode, "SKILL.md", "Tidy", "Ti\u{200b}dy", 3),
        (Rule::EmbeddedKey, "SKILL.md", "xxxxxxxxxxxxxxxxxxxxxxxx", "a1b2c3d4e5f6g7h8i9j0k1l2", 3),
        (Rule::BrokenLink, "SKILL.md", "    [code]", "[text]", 9),
    ];
    for (rule, file, from, to, line) in samples {
        let report = lint(file, from, to);
        let found: Vec<_> = report.findings.iter().map(|found| (found.rule, found.line)).collect();
        assert_eq!(found, [(rule, Some(line))], "{to}\n{report}");
        assert!(
            report.findings[0].file.as_ref().unwrap().to_str().unwrap().ends_with(file)
                && !report.to_string().contains("a1b2c3")
        );
    }
    lint("SKILL.md", "Tidy logs", &wide).assert_clean();

    let elsewhere =
        crate::lint::samples().into_iter().map(|(rule, _)| rule).chain([Rule::RejectedSchema]);
    // These have their samples in the tests of the command.
    let elsewhere = elsewhere.chain([
        Rule::McpServer,
        Rule::UnknownSkill,
        Rule::BadParameters,
        Rule::BadReference,
        Rule::BadTemplate,
    ]);
    let sampled: BTreeSet<_> = samples.iter().map(|sample| sample.0).chain(elsewhere).collect();
    for rule in Rule::ALL {
        assert!(sampled.contains(rule), "{rule} has no sample");
        assert!(
            include_str!("../../docs/lint.md")
                .contains(&format!("| `{rule}` | {} |", rule.severity())),
            "{rule} has no doc entry"
        );
    }
}

#[test]
fn a_schema_is_judged_for_the_providers_that_are_named() {
    let root = folder(&[(
        "a/skill.yaml",
        "name: a\ndescription: A.\ncommand: cat\nparameters: [{name: 城市, description: City.}]",
    )]);
    let rules = |linter: Linter| {
        linter
            .check_paths(&[root.path()])
            .unwrap()
            .findings
            .iter()
            .map(|found| found.rule)
            .collect::<Vec<_>>()
    };
    assert_eq!(rules(Linter::new()), [Rule::RejectedSchema]);
    assert_eq!(
        rules(Linter::new().provider(autoclaw_core::provider::Vendor::built_in()[0].clone())),
        []
    );
}

#[test]
fn a_comment_allows_a_rule_in_its_file_but_cannot_hide_a_key() {
    lint(".yaml", "[PATH]", "[AUTOCLAW_UNSET] # autoclaw: allow(unknown-key, missing-variable)")
        .assert_clean();
    assert_eq!(
        lint(".yaml", "things.", "th\u{200b}ings. # autoclaw: allow(invisible-unicode)")
            .findings
            .len(),
        1
    );
}

#[test]
fn findings_print_like_rustc_or_as_github_annotations() {
    let report = lint(".yaml", "requires", "reqiures");
    insta::assert_snapshot!("lint_text", format!("{report}\n\n{}", report.github()));
}
