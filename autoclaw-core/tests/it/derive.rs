use std::{collections::BTreeMap, time::Duration};

use autoclaw_core::{
    Value, json,
    message::{Image, Output},
    prelude::*,
    skill::{DynSkill, Effect, Schema},
};
use autoclaw_testkit::call;

use crate::fixtures::*;

macro_rules! echoes {
    ($($skill:ty),+) => {$(
        impl Execute for $skill {
            type Output = Self;

            async fn execute(self, _cx: &Context) -> Result<Self> {
                Ok(self)
            }
        }
    )+};
}

echoes!(Everything, Draw, HTTPPingV2, Evaluate, Light);

/// Search the archive.
///
/// It is slow.
#[derive(Deserialize, Serialize, JsonSchema, Skill)]
#[serde(rename_all = "camelCase")]
#[skill(name = "search", idempotent, approval, timeout = "1m 30s")]
#[skill(requires = ["git", "jq"], env("TOKEN"), example = r#"{"searchText": "tax"}"#)]
struct Everything {
    /// What to find.
    #[serde(alias = "q")]
    search_text: String,
    /// Which page.
    #[serde(default)]
    page: u32,
    /// Narrows the search.
    filters: Option<Filters>,
    /// Weights by field.
    #[serde(default)]
    weights: BTreeMap<String, f32>,
    /// Where to start.
    cursor: Option<i64>,
    #[serde(skip)]
    _cache: (),
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Filters {
    /// The years.
    #[serde(alias = "yrs")]
    years: Vec<i32>,
    /// The order.
    order: Option<Order>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Order {
    /// The latest first.
    #[serde(alias = "desc")]
    Newest,
    /// The earliest first.
    Oldest,
}

/// Draw a shape.
#[derive(Deserialize, Serialize, JsonSchema, Skill)]
struct Draw {
    /// The colour.
    colour: String,
    #[serde(flatten)]
    shape: Shape,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Shape {
    /// A circle.
    Circle { radius: u8 },
    /// A rectangle.
    Rectangle { width: u8, height: Option<u8> },
}

#[derive(Deserialize, Serialize, JsonSchema, Skill)]
#[skill(description = "Check the server.", read_only)]
struct HTTPPingV2;

/// Evaluate an expression.
#[derive(Deserialize, Serialize, JsonSchema, Skill)]
struct Evaluate {
    expression: Expression,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(tag = "op", rename_all = "snake_case")]
enum Expression {
    Number { value: u8 },
    Add { args: Vec<Expression> },
    Multiply { args: Vec<Expression> },
    Subtract { args: Vec<Expression> },
}

/// Switch the light.
#[derive(Deserialize, Serialize, JsonSchema, Skill)]
#[serde(tag = "action", rename_all = "snake_case")]
enum Light {
    Off,
    Dim { percent: u8 },
}

async fn echo<S: Execute>(arguments: Value) -> Result<Value> {
    call::<S>(arguments, &Context::default()).await
}

#[test]
fn every_attribute_reaches_the_definition() {
    let all = Everything::definition();
    assert_eq!(
        (all.name.as_str(), all.description.as_str()),
        ("search", "Search the archive.\n\nIt is slow.")
    );
    assert_eq!(
        (all.effect, all.approval, all.timeout),
        (Effect::Idempotent, true, Duration::from_secs(90))
    );
    assert_eq!(
        (all.requires, all.env),
        (vec!["git".into(), "jq".into()], vec!["TOKEN".to_owned()])
    );

    let ping = HTTPPingV2::definition();
    assert_eq!((ping.name.as_str(), ping.effect), ("http_ping_v2", Effect::ReadOnly));
    assert_eq!(Draw::definition().effect, Effect::SideEffects);
}

#[test]
fn schemas_are_pinned() {
    insta::assert_json_snapshot!("nested", DynSkill::of::<Everything>().unwrap().spec());
    insta::assert_json_snapshot!("flattened_enum", DynSkill::of::<Draw>().unwrap().spec());
    insta::assert_json_snapshot!("no_arguments", DynSkill::of::<HTTPPingV2>().unwrap().spec());
    insta::assert_json_snapshot!("recursive", DynSkill::of::<Evaluate>().unwrap().spec());
}

#[test]
fn authoring_mistakes_name_their_fix() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}

#[tokio::test]
async fn aliases_are_accepted_at_every_depth() {
    let got =
        echo::<Everything>(json!({"q": "tax", "filters": {"yrs": "[2020]", "order": "desc"}}))
            .await
            .unwrap();
    assert_eq!(
        (&got["searchText"], &got["filters"]),
        (&json!("tax"), &json!({"years": [2020], "order": "newest"}))
    );

    let checked = Schema::of::<Everything>()
        .unwrap()
        .check(json!({"q": "", "filters": {"years": [], "order": "desc"}}));
    assert_eq!(
        checked.unwrap().value["filters"]["order"],
        "newest",
        "middleware sees the variant's own name"
    );

    let both = echo::<Everything>(json!({"q": "a", "searchText": "b"})).await.unwrap_err();
    assert_eq!(both.paths(), ["/q"]);
    let wrong = echo::<Everything>(json!({"q": "a", "filters": {"years": [], "order": "asc"}}))
        .await
        .unwrap_err();
    assert_eq!(wrong.message(), r#"/filters/order: expected "newest" or "oldest", got "asc""#);
}

#[tokio::test]
async fn the_schema_and_the_parser_agree_on_numbers_and_nulls() {
    let got =
        echo::<Everything>(json!({"searchText": "", "page": 5.0, "weights": null})).await.unwrap();
    assert_eq!((&got["page"], &got["weights"]), (&json!(5), &json!({})));

    let schema = Schema::of::<Everything>().unwrap();
    let too_big =
        json!({"searchText": "", "page": 1_u64 << 32, "cursor": u64::MAX, "weights": {"a": 1e300}});
    assert_eq!(schema.check(too_big).unwrap_err().paths(), ["/cursor", "/page", "/weights/a"]);
    assert_eq!(schema.check(json!({"searchText": null})).unwrap_err().paths(), ["/searchText"]);
}

#[tokio::test]
async fn an_unknown_field_is_a_fault_at_every_depth() {
    let error =
        echo::<Everything>(json!({"searchText": "", "pgae": 1, "filters": {"years": [], "x": 1}}))
            .await;
    insta::assert_snapshot!(error.unwrap_err().message(), @r"
    /filters/x: unknown field; the fields are order, years
    /pgae: unknown field; did you mean `page`?
    ");
}

#[tokio::test]
async fn a_flattened_enum_is_checked_variant_by_variant() {
    let circle = json!({"colour": "red", "kind": "circle", "radius": 2});
    assert_eq!(echo::<Draw>(circle.clone()).await.unwrap(), circle);
    let strict =
        json!({"colour": "red", "kind": "circle", "radius": "2", "width": null, "height": null});
    assert_eq!(echo::<Draw>(strict).await.unwrap(), circle);

    let mixed =
        echo::<Draw>(json!({"colour": "red", "kind": "circle", "width": 2})).await.unwrap_err();
    assert_eq!(mixed.paths(), ["/radius", "/width"]);
    let unknown = echo::<Draw>(json!({"colour": "red", "kind": "star"})).await.unwrap_err();
    assert_eq!(unknown.message(), r#"/kind: expected "circle" or "rectangle", got "star""#);
}

#[tokio::test]
async fn a_tagged_enum_can_be_a_skill() {
    assert_eq!(echo::<Light>(json!({"action": "off"})).await.unwrap(), json!({"action": "off"}));
    assert_eq!(
        echo::<Light>(json!({"action": "dim", "percent": 300})).await.unwrap_err().paths(),
        ["/percent"]
    );
}

#[tokio::test]
async fn deep_recursion_is_checked_without_trying_every_path() {
    let nest =
        |leaf: Value| (0..30).fold(leaf, |inner, _| json!({"op": "subtract", "args": [inner]}));
    echo::<Evaluate>(json!({"expression": nest(json!({"op": "number", "value": 1}))}))
        .await
        .unwrap();
    let error =
        echo::<Evaluate>(json!({"expression": nest(json!({"op": "number", "value": -1}))})).await;
    assert_eq!(error.unwrap_err().paths(), [format!("/expression{}/value", "/args/0".repeat(30))]);
}

#[test]
fn untagged_recursion_is_refused_before_it_takes_for_ever() {
    let variant = |name: &str| {
        json!({
            "type": "object",
            "properties": {"next": {"$ref": "#"}},
            "required": [name],
        })
    };
    let schema = Schema::new(json!({"anyOf": [variant("x"), variant("y")]})).unwrap();
    let nest = |depth| (0..depth).fold(json!({"y": 1}), |next, _| json!({"y": 1, "next": next}));
    schema.check(nest(8)).unwrap();
    assert!(schema.check(nest(60)).unwrap_err().message().contains("too deeply"));
}

#[tokio::test]
async fn a_skill_without_arguments_takes_every_way_of_saying_none() {
    for nothing in ["", "{}", "null", " \n"] {
        let output = one_call(Skills::new().skill::<HTTPPingV2>(), "http_ping_v2", nothing).await;
        assert_eq!(output.unwrap().value(), &Value::Null);
    }
    assert_eq!(echo::<HTTPPingV2>(json!({"x": 1})).await.unwrap_err().paths(), ["/x"]);
}

#[tokio::test]
async fn outputs_are_text_json_or_images() {
    async fn returned<T: Serialize + Clone + Send + Sync + 'static>(value: T) -> Output {
        one_call(
            skill(reads("get"), move |_, _| std::future::ready(Ok(value.clone()))),
            "get",
            "{}",
        )
        .await
        .unwrap()
    }
    assert_eq!(returned("a \"b\"").await.to_text(), "a \"b\"");
    assert_eq!(returned(()).await.to_text(), "Done.");
    let unordered = std::collections::HashMap::from([("b", 0.1_f32), ("a", 2.0), ("c", 3.0)]);
    assert_eq!(returned(unordered).await.to_text(), r#"{"a":2.0,"b":0.1,"c":3.0}"#);
    let image = Image::new("image/PNG", b"bytes").unwrap();
    assert_eq!(returned(image.clone()).await.attachments(), [image.into()]);
    assert_eq!(Image::new("image/tiff", b"bytes").unwrap_err().code(), Code::InvalidInput);
}

#[test]
fn a_schema_made_at_run_time_must_be_a_valid_local_object() {
    let build = |schema| DynSkill::new(reads("x"), schema, |_, _| async { Ok(()) }).map(drop);
    for bad in
        [json!({"type": "objet"}), json!({"type": "string"}), json!({"$ref": "file:///etc/hosts"})]
    {
        assert_eq!(build(bad).unwrap_err().code(), Code::Config);
    }
    build(json!({})).unwrap();
}

#[test]
fn mistakes_in_the_set_are_refused_when_the_agent_is_built() {
    let refusal = |skills: Skills| {
        Agent::builder("llamacpp/m").skills(skills).build().unwrap_err().to_string()
    };
    let named = |name| skill(reads(name), |_, _| async { Ok(()) });
    assert!(
        refusal(Skills::new().skill::<FindNote>().with(named("find_note")))
            .contains("two skills are called `find_note`")
    );
    assert!(refusal(named("notes.search").into()).contains("not a legal skill name"));
    assert!(refusal(named("recall").into()).contains("reserved"));
    assert!(Agent::builder("olama/x").build().unwrap_err().code() == Code::Config);
}

#[test]
fn an_untagged_variant_that_serde_would_never_choose_is_refused() {
    #[derive(Deserialize, JsonSchema)]
    #[serde(untagged)]
    #[allow(dead_code, reason = "only its schema is used")]
    enum Target {
        Plain { id: u8 },
        Careful { id: u8, dry_run: bool },
    }
    assert!(Schema::of::<Target>().unwrap_err().message().contains("would drop `dry_run`"));
}
