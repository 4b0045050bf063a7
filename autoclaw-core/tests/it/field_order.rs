//! Fields reach a model in their author's order. `.ci/downstream` runs this file again without
//! serde_json's `preserve_order`, so it uses no fixture.

#![allow(dead_code, reason = "the types are here for their schemas")]

use autoclaw_core::{
    json,
    message::{InOrder, ToolMode, parse_schema},
    prelude::*,
    skill::{Definition, DynSkill, Schema},
};
use autoclaw_testkit::server::MockServer;

#[track_caller]
fn assert_in_order(text: &str, fields: &[&str]) {
    let text = text.replace(['\\', ' '], "");
    let places = fields.iter().map(|field| text.find(&format!("\"{field}\":{{")));
    assert!(places.clone().all(|place| place.is_some()) && places.is_sorted(), "{text}");
    assert!(!text.contains("x-field-order"), "{text}");
}

/// Give a verdict.
#[derive(Deserialize, JsonSchema, Skill)]
struct Verdict {
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<String>,
    points: Vec<Point>,
    #[serde(rename = "answer")]
    result: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Point {
    weight: Option<u8>,
    claim: String,
}

impl Execute for Verdict {
    type Output = ();

    async fn execute(self, _: &Context) -> Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn a_skill_and_a_typed_answer_keep_their_order_on_every_protocol() -> Result<()> {
    let fields = ["reasoning", "points", "weight", "claim", "answer"];
    let models =
        ["openai/gpt-4o", "openai/gpt-5.6", "anthropic/m", "gemini/m", "ollama/m", "llamacpp/m"];
    for id in models {
        for mode in [ToolMode::Native, ToolMode::Action] {
            let server = MockServer::script([]).await?;
            let agent = Agent::builder(server.model(id).tool_mode(mode).context_window(9000));
            let _refused = agent.clone().skill::<Verdict>().build()?.session().send("Judge.").await;
            let _refused = agent.build()?.session().send("Judge.").answer::<Verdict>().await;

            let sent = server.received();
            assert_eq!(sent.len(), 2);
            for request in &sent {
                assert_in_order(
                    &String::from_utf8_lossy(&request.body).replace("final_answer", ""),
                    &fields[..4],
                );
            }
            let typed = String::from_utf8_lossy(&sent[1].body).into_owned();
            assert_in_order(&typed, &fields);
            let (_, in_the_note) = typed.split_once("this schema").unwrap_or_default();
            assert_in_order(in_the_note, &fields);
        }
    }
    Ok(())
}

#[test]
fn flattened_fields_and_variants_keep_their_order() -> Result<()> {
    #[derive(Deserialize, JsonSchema)]
    struct Trip {
        why: Option<String>,
        #[serde(flatten)]
        point: Point,
        legs: Vec<Leg>,
    }
    #[derive(Deserialize, JsonSchema)]
    #[serde(tag = "mode")]
    enum Leg {
        Sail { to: String, from: Option<String>, boat: String },
    }
    let text = InOrder(Schema::of::<Trip>()?.advertised()).to_string();
    assert_in_order(&text, &["why", "weight", "claim", "legs", "mode", "to", "from", "boat"]);
    Ok(())
}

#[test]
fn a_schema_that_is_written_by_hand_keeps_its_order() -> Result<()> {
    let text = r#"{"type": "object", "properties": {"to": {}, "properties": {"anyOf": [{"properties": {"y": {}, "x": {}}}]}, "at": {}}}"#;
    let required =
        json!({"properties": {"to": {}, "from": {}, "at": {}}, "required": ["to", "from"]});
    for (schema, fields) in
        [(parse_schema(text)?, &["to", "y", "x", "at"][..]), (required, &["to", "from", "at"])]
    {
        let skill = DynSkill::new(Definition::new("go", "Go."), schema, |_, _| async { Ok(()) })?;
        assert_in_order(&InOrder(&skill.spec().parameters).to_string(), fields);
    }
    Ok(())
}

#[test]
fn a_manifest_keeps_its_order_in_each_of_its_forms() -> Result<()> {
    for parameters in [
        "[{name: to, type: string}, {name: from, type: string, required: false}, at]",
        "{to: string, from: {type: string, required: false}, at: string}",
        "{type: object, properties: {to: {}, from: {}, at: {}}, required: [at]}",
    ] {
        let folder = tempfile::TempDir::new()?;
        let manifest =
            format!("name: go\ndescription: Go.\ncommand: [sh]\nparameters: {parameters}");
        std::fs::write(folder.path().join("skill.yaml"), manifest)?;
        let skills = autoclaw_core::folder::Loader::new(folder.path()).load_blocking()?.all()?;
        assert_in_order(
            &InOrder(&skills.get("go")?.spec().parameters).to_string(),
            &["to", "from", "at"],
        );
    }
    Ok(())
}
