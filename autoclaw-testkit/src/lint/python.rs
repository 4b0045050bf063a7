//! The rules for `skill.py`. One Python process parses all of the skills.

use std::{
    io::Write,
    path::PathBuf,
    process::{Command, Stdio},
};

use autoclaw_core::{Code, Error, Result, folder::Manifest, json, skill::find_program};
use serde::Deserialize;

use super::{Finding, Rule, imports::Provided};

#[derive(Deserialize)]
struct Survey {
    errors: Vec<Place>,
    imports: Vec<Place>,
    execute: Option<Signature>,
    /// How many there are, if not exactly one.
    entry_points: Option<usize>,
}

#[derive(Deserialize, PartialEq)]
struct Place {
    file: String,
    line: u64,
    what: String,
}

#[derive(Deserialize)]
struct Signature {
    line: u64,
    takes_any: bool,
    parameters: Vec<Parameter>,
}

#[derive(Deserialize)]
struct Parameter {
    name: String,
    required: bool,
    by_name: bool,
}

/// Each skill comes with the path of its manifest.
pub(super) fn check(skills: &[(PathBuf, Manifest)]) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for ((path, manifest), mut survey) in skills.iter().zip(survey(skills)?) {
        let mut add = |file: &str, line, finding: Finding| {
            findings
                .push(finding.at(&path.with_file_name(file), line).about(&manifest.definition.name))
        };
        for Place { file, line, what } in survey.errors {
            add(&file, Some(line), Finding::new(Rule::PythonSyntax, what, "Correct the syntax."));
        }
        if let Some(count) = survey.entry_points {
            let message = if count == 0 {
                "there is no `execute`".into()
            } else {
                format!("{count} classes have an `execute`")
            };
            add(
                "skill.py",
                Some(1),
                Finding::new(
                    Rule::SignatureMismatch,
                    message,
                    "Define a function `execute`, or one class with that method.",
                ),
            );
        }
        if let Some(signature) = &survey.execute {
            for finding in mismatches(signature, manifest) {
                add("skill.py", Some(signature.line), finding);
            }
        }
        survey.imports.dedup();
        match (!survey.imports.is_empty()).then(|| Provided::of(manifest)) {
            None => {}
            Some(Err(error)) => add(
                "requirements.txt",
                None,
                Finding::new(
                    Rule::InvalidManifest,
                    error.message(),
                    error.hint().unwrap_or("Check the file."),
                ),
            ),
            Some(Ok(provided)) => {
                for Place { file, line, what } in
                    survey.imports.into_iter().filter(|import| !provided.has(&import.what))
                {
                    let message = format!(
                        "`{what}` is not a standard module, a local one or in requirements.txt"
                    );
                    add(
                        &file,
                        Some(line),
                        Finding::new(
                            Rule::UndeclaredImport,
                            message,
                            "Add its package to requirements.txt in the skill's folder.",
                        ),
                    );
                }
            }
        }
    }
    Ok(findings)
}

/// It uses the machine's Python, since a skill's `.venv` is the skill's own code.
fn survey(skills: &[(PathBuf, Manifest)]) -> Result<Vec<Survey>> {
    if skills.is_empty() {
        return Ok(Vec::new());
    }
    let needed = |what: &str| {
        Error::new(
            Code::MissingRequirement,
            format!("linting Python skills needs Python 3.10 or later: {what}"),
        )
    };
    let mut python =
        Command::new(find_program("python3").ok_or_else(|| needed("there is no python3 on PATH"))?);
    python
        .args(["-I", "-S", "-c", include_str!("survey.py")])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut python = python.spawn()?;
    let folders: Vec<_> = skills.iter().map(|(_, skill)| skill.folder.to_string_lossy()).collect();
    // If it has died, its own words below say more than a broken pipe would.
    let _ =
        python.stdin.take().map(|mut stdin| stdin.write_all(json!(folders).to_string().as_bytes()));
    let output = python.wait_with_output()?;
    serde_json::from_slice(&output.stdout).map_err(|_| {
        needed(String::from_utf8_lossy(&output.stderr).lines().last().unwrap_or_default())
    })
}

fn mismatches(signature: &Signature, manifest: &Manifest) -> Vec<Finding> {
    let mut findings = Vec::new();
    let schema = &manifest.schema;
    let mut add = |message, fix| findings.push(Finding::new(Rule::SignatureMismatch, message, fix));
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let always_given = field.get("default").is_some()
            || schema["required"].as_array().is_some_and(|all| all.contains(&json!(name)));
        match signature.parameters.iter().find(|parameter| parameter.name == *name) {
            None if signature.takes_any => {}
            None => add(
                format!("`execute` does not take the declared parameter `{name}`"),
                format!("Add `{name}` to it, or remove that from `parameters`."),
            ),
            Some(own) if !own.by_name => add(
                format!("`{name}` cannot be passed by name"),
                "Remove the `/` from the signature.".into(),
            ),
            Some(own) if own.required && !always_given => add(
                format!("`{name}` is optional, but `execute` requires it"),
                format!("Write `{name}=None`."),
            ),
            Some(_) => {}
        }
    }
    for Parameter { name, .. } in signature
        .parameters
        .iter()
        .filter(|own| own.required && !Manifest::SUPPLIED.contains(&&*own.name))
    {
        if schema["properties"].get(name).is_none() {
            add(
                format!("`execute` requires `{name}`, which is not declared"),
                format!("Add `{name}` to `parameters`, or give it a default."),
            );
        }
    }
    findings
}
