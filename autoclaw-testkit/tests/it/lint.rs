use autoclaw_core::{
    Value, json,
    prelude::*,
    skill::{Definition, DynSkill},
};
use autoclaw_testkit::{
    assert_lint,
    lint::{Linter, Rule},
};

use crate::fixtures::*;

fn skill(definition: Definition, field: Value) -> Skills {
    let schema = json!({"type": "object", "properties": {"n": field}});
    DynSkill::new(definition, schema, |_, _| async {
        Err::<(), _>(Error::failed("linting never runs a skill"))
    })
    .unwrap()
    .into()
}

fn field(more: Value) -> Value {
    let mut field = json!({"type": "integer", "maximum": 5, "description": "A number."});
    field.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    field
}

fn named(name: &str) -> Definition {
    Definition::new(name, "Do it.")
}

/// A scalar.
#[derive(Deserialize, JsonSchema, Skill)]
#[serde(transparent)]
struct Scalar {
    _number: u8,
}

impl Execute for Scalar {
    type Output = ();

    async fn execute(self, _: &Context) -> Result<()> {
        Ok(())
    }
}

/// For each rule, a set that breaks it alone.
pub(crate) fn samples() -> Vec<(Rule, Skills)> {
    let good = || field(json!({}));
    vec![
        (Rule::MissingDescription, skill(Definition::new("a", " "), good())),
        (Rule::UndescribedField, skill(named("a"), json!({"type": "integer"}))),
        (Rule::IllegalName, skill(named("notes.search"), good())),
        (Rule::IllegalName, skill(named("recall"), good())),
        (Rule::DuplicateName, skill(named("a"), good()).with(skill(named("a"), good()))),
        (Rule::TooAlike, skill(named("a"), good()).with(skill(named("b"), good()))),
        (Rule::InvalidSchema, Skills::new().skill::<Scalar>()),
        (Rule::InvalidExample, skill(named("a").example(r#"{"n": 9}"#), good())),
        (Rule::InvalidExample, skill(named("a"), field(json!({"examples": ["3"]})))),
        (Rule::BeyondGrammar, skill(named("a"), field(json!({"maxLength": 100_000})))),
        (Rule::BeyondGrammar, skill(named("a"), field(json!({"pattern": "^\\d+$"})))),
        (Rule::InvisibleUnicode, skill(Definition::new("a", "Do it.\u{e0041}"), good())),
        (
            Rule::EmbeddedKey,
            skill(named("a"), field(json!({"description": format!("Use sk-{}", "a1".repeat(15))}))),
        ),
        (Rule::InvalidDefault, skill(named("a"), field(json!({"default": 9})))),
        (
            Rule::CostlySchema,
            skill(named("a"), field(json!({"description": "word ".repeat(1200)}))),
        ),
    ]
}

#[test]
fn clean_skills_pass() {
    let good =
        skill(named("a").example(r#"{"n": 5}"#), field(json!({"default": 1, "examples": [2]})));
    assert_lint(&good.skill_with::<GetWeather, _>(String::new()));
}

#[test]
fn each_sample_breaks_its_rule_and_can_be_allowed() {
    for (rule, skills) in samples() {
        let report = Linter::new().check(&skills);
        assert_eq!(
            report.findings.iter().map(|finding| finding.rule).collect::<Vec<_>>(),
            [rule],
            "{report}"
        );
        Linter::new().allow(rule).check(&skills).assert_clean();
        assert_eq!(Linter::new().allow_for("another", rule).check(&skills), report);
    }
}

#[test]
#[should_panic(expected = "warning[undescribed-field]: `/n` has no description")]
fn a_warning_fails_the_assertion() {
    assert_lint(&skill(named("a"), json!({"type": "integer"})));
}
