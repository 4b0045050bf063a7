//! The rules for `SKILL.md`, after the Agent Skills specification.

use std::path::Path;

use autoclaw_core::{folder::Instructions, state::Secrets};
use pulldown_cmark::{Event, Parser, Tag};

use super::{Finding, Rule, wording};

pub(super) fn check(skill: &Instructions, file: &Path) -> Vec<Finding> {
    let mut findings = Vec::new();
    let stated = &skill.front_matter;
    let mut add = |key: &str, finding: Finding| {
        findings.push(finding.at(file, skill.line_of_key(key).or(Some(1))))
    };
    for finding in wording::check(&skill.description) {
        add("description", finding);
    }

    if stated["description"].is_null()
        || stated["description"].as_str().is_some_and(|text| text.trim().is_empty())
    {
        let fix =
            "Add a `description` to the front matter that says what it does and when to use it.";
        add(
            "description",
            Finding::new(Rule::MissingDescription, "the skill has no description", fix),
        );
    }
    for (key, limit) in [("name", 64), ("description", 1024), ("compatibility", 500)] {
        if let Some(length) = stated[key]
            .as_str()
            .map(|text| text.trim().chars().count())
            .filter(|length| *length > limit)
        {
            add(
                key,
                Finding::new(
                    Rule::SpecBreach,
                    format!("`{key}` has {length} characters"),
                    format!("Keep it to {limit}."),
                ),
            );
        }
    }
    let name = &skill.name;
    let is_word = |word: &str| {
        !word.is_empty()
            && word.chars().all(|c| {
                !c.is_uppercase() && (c.is_alphanumeric() || !c.is_ascii() && !c.is_whitespace())
            })
    };
    if stated["name"].is_null() {
        // That has been remarked on already.
    } else if !name.split('-').all(is_word) {
        let fix = "Use lowercase letters and digits, with single hyphens between words.";
        add(
            "name",
            Finding::new(
                Rule::SpecBreach,
                format!("the name {name:?} is not in the standard form"),
                fix,
            ),
        );
    } else if ![file.parent(), Some(&skill.folder)]
        .iter()
        .flatten()
        .any(|folder| folder.ends_with(name))
    {
        add(
            "name",
            Finding::new(
                Rule::NameMismatch,
                format!("the folder is not called `{name}`"),
                "Give the folder and the skill one name.",
            ),
        );
    }
    if skill.suits_this_system() {
        for error in skill.missing_requirements(&Secrets::default()) {
            add(
                "metadata",
                Finding::new(Rule::UnmetGate, error.message(), error.hint().unwrap_or_default()),
            );
        }
    }
    findings.extend(broken_links(skill, file));
    findings
}

fn broken_links(skill: &Instructions, file: &Path) -> Vec<Finding> {
    let mut line = skill.body_line;
    let mut counted = 0;
    let broken = |(event, span): (Event<'_>, std::ops::Range<usize>)| {
        let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event else {
            return None;
        };
        let target =
            dest_url.split(['#', '?']).next()?.trim_start_matches("{baseDir}/").replace("%20", " ");
        // Addresses, anchors and placeholders such as `url` or `{{path}}` are not bundled files.
        let is_file = target.contains(['.', '/'])
            && !target.starts_with(['/', '~'])
            && !target.contains([':', '{', '<', '$', '@', '*']);
        if !is_file || skill.folder.join(&target).exists() {
            return None;
        }
        line += skill.body.get(counted..span.start)?.matches('\n').count() as u64;
        counted = span.start;
        Some(
            Finding::new(
                Rule::BrokenLink,
                format!("there is no file {target}"),
                "Add the file, or correct the link.",
            )
            .at(file, Some(line)),
        )
    };
    Parser::new(&skill.body).into_offset_iter().filter_map(broken).collect()
}
