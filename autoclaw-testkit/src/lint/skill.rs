//! The rules for any skill that a model calls, wherever it comes from.

use std::path::Path;

use autoclaw_core::{
    provider::Vendor,
    skill::{Definition, DynSkill, RESERVED_NAMES},
};

use super::{Finding, Rule, schema, wording};

const MAX_TOKENS: u64 = 1000;

pub(super) fn check(skill: &DynSkill, vendors: &[Vendor]) -> Vec<Finding> {
    let findings = [definition(skill.definition()), arguments(skill, vendors)].concat();
    findings.into_iter().map(|finding| finding.about(skill.name())).collect()
}

pub(super) fn duplicate(name: &str, other: Option<&Path>) -> Finding {
    let other = other.map_or("another skill".into(), |file| file.display().to_string());
    Finding::new(Rule::DuplicateName, format!("{other} has the name `{name}` too"), "Rename one.")
        .about(name)
        .on("name")
}

pub(super) fn reserved(name: &str) -> Finding {
    Finding::new(
        Rule::IllegalName,
        format!("the name `{name}` is reserved"),
        "Choose another name.",
    )
    .on("name")
}

pub(super) fn definition(definition: &Definition) -> Vec<Finding> {
    let Definition { name, description, .. } = definition;
    let mut findings: Vec<_> =
        wording::check(description).into_iter().map(|finding| finding.on("description")).collect();
    if !definition.has_legal_name() {
        let fix = "Use up to 64 ASCII letters, digits, `_` or `-`, starting with a letter.";
        findings.push(
            Finding::new(Rule::IllegalName, format!("providers reject the name {name:?}"), fix)
                .on("name"),
        );
    } else if RESERVED_NAMES.contains(&name.as_str()) {
        findings.push(reserved(name));
    }
    if description.trim().is_empty() {
        let fix = "Say what it does and when to use it. That is all a model has to choose by.";
        findings.push(
            Finding::new(Rule::MissingDescription, "the skill has no description", fix)
                .on("description"),
        );
    }
    findings
}

pub(super) fn arguments(skill: &DynSkill, vendors: &[Vendor]) -> Vec<Finding> {
    let mut findings = schema::check(skill.schema().source(), vendors);
    let spec = skill.spec();
    for example in &skill.definition().examples {
        let checked = serde_json::from_str(example)
            .map_err(Into::into)
            .and_then(|json| skill.schema().check(json));
        if let Some(fault) = checked
            .map_or_else(|error| Some(error.message().into()), |ok| ok.repairs.into_iter().next())
        {
            let fix = "Correct the example, since a model will copy it.";
            findings.push(
                Finding::new(
                    Rule::InvalidExample,
                    format!("the example {example} does not fit: {fault}"),
                    fix,
                )
                .on("example"),
            );
        }
    }
    let tokens = skill.tokens();
    // The catalogue of instructions grows with their number, which is no fault of its own.
    if tokens > MAX_TOKENS && skill.entries().is_empty() {
        let fix = "Shorten the descriptions and enums, or split the skill.";
        findings.push(
            Finding::new(
                Rule::CostlySchema,
                format!("the skill costs about {tokens} tokens in every request"),
                fix,
            )
            .on("parameters"),
        );
    }
    let own =
        spec.parameters["properties"].as_object().into_iter().flat_map(|fields| fields.keys());
    let sent: Vec<_> = vendors.iter().map(|vendor| (vendor, vendor.tool_schema(&spec))).collect();
    for field in own {
        let renaming = sent.iter().find(|(_, schema)| schema["properties"].get(field).is_none());
        if let Some((vendor, _)) = renaming {
            let message = format!(
                "{} rejects the field name {field:?}, so it is sent under another",
                vendor.name()
            );
            let fix = "Use up to 64 ASCII letters, digits, `_`, `.` or `-`.";
            findings.push(Finding::new(Rule::RejectedSchema, message, fix).on("parameters"));
        }
    }
    findings
}
