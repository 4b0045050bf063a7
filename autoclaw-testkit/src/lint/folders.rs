//! Lints skills in folders, and gives each finding its file and line.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use autoclaw_core::{
    Result,
    folder::{self, Instructions, Manifest, Program, Reading, Remark, RemarkKind, SkillFile},
    provider::Vendor,
    skill::Definition,
    state::Secrets,
    yaml,
};

use super::{Finding, Rule, alike, instructions, python, skill};

/// The names of the skills, and the findings.
pub(super) fn check(
    paths: &[impl AsRef<Path>],
    vendors: &[Vendor],
) -> Result<(Vec<String>, Vec<Finding>)> {
    let mut all = Vec::new();
    let mut findings = Vec::new();
    let mut pythons = Vec::new();
    let mut owners = BTreeMap::<(bool, String), PathBuf>::new();
    for found in folder::scan(paths)? {
        let is_markdown = matches!(found, SkillFile::Instructions(_));
        let (SkillFile::Instructions(file) | SkillFile::Manifest(file)) = found;
        let (named, mut found) = if is_markdown {
            let reading = Instructions::read(&file);
            let is_readable =
                !reading.remarks.iter().any(|remark| remark.kind == RemarkKind::Invalid);
            let own = reading
                .skill
                .iter()
                .filter(|_| is_readable)
                .flat_map(|skill| instructions::check(skill, &file));
            (
                reading.skill.as_ref().map(|skill| {
                    Named::new(&skill.name, &skill.description, &file, |key| skill.line_of_key(key))
                }),
                remarks(&reading).chain(own).collect::<Vec<_>>(),
            )
        } else {
            let reading = Manifest::read(&file);
            let found = remarks(&reading)
                .chain(reading.skill.iter().flat_map(|skill| manifest(skill, &file, vendors)))
                .collect();
            let named = reading.skill.as_ref().map(|skill| {
                let Definition { name, description, .. } = &skill.definition;
                Named::new(name, description, &file, |key| skill.line_of_key(key))
            });
            pythons.extend(
                reading
                    .skill
                    .filter(|skill| {
                        skill.program == Program::Python && skill.folder.join("skill.py").is_file()
                    })
                    .map(|skill| (file.clone(), skill)),
            );
            (named, found)
        };
        if let Some(named) = named {
            let name = &named.name;
            if let Some(other) = owners.insert((is_markdown, name.clone()), file.clone()) {
                found.push(skill::duplicate(name, Some(&other)).at(&file, named.name_line));
            }
            found = found.into_iter().map(|finding| finding.about(name)).collect();
            all.push(named);
        }
        findings.extend(found);
    }
    findings.extend(python::check(&pythons)?);
    for (place, finding) in alike::check(all.iter().map(|it| (&*it.name, &*it.description))) {
        findings.push(finding.at(&all[place].file, all[place].description_line));
    }
    Ok((all.into_iter().map(|skill| skill.name).collect(), with_sources(findings)))
}

/// What the rules that compare skills need of one.
struct Named {
    name: String,
    description: String,
    file: PathBuf,
    name_line: Option<u64>,
    description_line: Option<u64>,
}

impl Named {
    fn new(
        name: &str,
        description: &str,
        file: &Path,
        line_of: impl Fn(&str) -> Option<u64>,
    ) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            file: file.into(),
            name_line: line_of("name"),
            description_line: line_of("description"),
        }
    }
}

pub(super) fn remarks<T>(reading: &Reading<T>) -> impl Iterator<Item = Finding> {
    reading.remarks.iter().map(|remark| finding(remark).at(&reading.path, remark.line))
}

pub(super) fn finding(remark: &Remark) -> Finding {
    let rule = match remark.kind {
        RemarkKind::MisspeltKey => Rule::MisspeltKey,
        RemarkKind::UnknownKey => Rule::UnknownKey,
        RemarkKind::Nonstandard => Rule::Nonstandard,
        RemarkKind::UnknownSkill => Rule::UnknownSkill,
        RemarkKind::BadParameters => Rule::BadParameters,
        RemarkKind::BadReference => Rule::BadReference,
        RemarkKind::BadTemplate => Rule::BadTemplate,
        _ => Rule::InvalidManifest,
    };
    Finding::new(rule, &remark.message, &remark.fix)
}

fn manifest(manifest: &Manifest, file: &Path, vendors: &[Vendor]) -> Vec<Finding> {
    let mut findings = skill::definition(&manifest.definition);
    if manifest.definition.name == "load_skill" {
        findings.push(skill::reserved("load_skill"));
    }
    match manifest.clone().into_skill() {
        Ok(skill) => findings.extend(skill::arguments(&skill, vendors)),
        Err(error) => findings.push(
            Finding::new(Rule::InvalidSchema, error.message(), "Correct `parameters`.")
                .on("parameters"),
        ),
    }
    // The short form gives nested fields a line each, and their parent says what they are for.
    findings.retain(|finding| {
        finding.rule != Rule::UndescribedField || finding.subject.matches('/').count() == 1
    });
    for error in manifest.missing_requirements(&Secrets::default()) {
        let (rule, key) = match error.paths().first().map(String::as_str) {
            Some("/env") => (Rule::MissingVariable, "env"),
            Some("/requires") => (Rule::MissingProgram, "requires"),
            _ => (Rule::MissingProgram, "command"),
        };
        findings
            .push(Finding::new(rule, error.message(), error.hint().unwrap_or_default()).on(key));
    }
    let place = |finding: Finding| {
        let subject = &finding.subject;
        let line = manifest.line_of_field(subject).or_else(|| manifest.line_of_key(subject));
        let parent = if subject == "example" {
            "examples"
        } else if subject.starts_with('/') {
            "parameters"
        } else {
            "name"
        };
        let line = line.or_else(|| manifest.line_of_key(parent)).or(Some(1));
        finding.at(file, line)
    };
    findings.into_iter().map(place).collect()
}

/// Gives each finding the text of its line, and drops those that a comment in its file allows.
pub(super) fn with_sources(findings: Vec<Finding>) -> Vec<Finding> {
    let mut texts = BTreeMap::new();
    let keep = |mut finding: Finding| {
        let Some(file) = &finding.file else { return Some(finding) };
        let text: &String =
            texts.entry(file.clone()).or_insert_with(|| yaml::read_text(file).unwrap_or_default());
        let mut allowed = text
            .split("autoclaw: allow(")
            .skip(1)
            .filter_map(|rest| Some(rest.split_once(')')?.0.split(',')))
            .flatten();
        // A skill cannot vouch for itself in what it might be hiding.
        let may_allow = !matches!(finding.rule, Rule::InvisibleUnicode | Rule::EmbeddedKey);
        if may_allow
            && allowed.any(|name| name.trim().parse().is_ok_and(|rule: Rule| rule == finding.rule))
        {
            return None;
        }
        finding.source = finding
            .line
            .and_then(|line| text.lines().nth((line as usize).checked_sub(1)?))
            .map(Into::into);
        Some(finding)
    };
    findings.into_iter().filter_map(keep).collect()
}
