//! Functions as skills.

use std::{error::Error as _, io};

use anyhow::Context as _;
use autoclaw_core::{json, prelude::*, skill::DynSkill};
use autoclaw_testkit::{Scripted, call, call_with, golden};

struct Shelf(Vec<&'static str>);

/// Search the notes.
#[autoclaw_core::skill(read_only, timeout = "5s", example = r#"{"query": "tax"}"#)]
async fn find_notes(
    /// Words to look for.
    query: &str,
    cx: &Context<Shelf>,
    /// How many notes at most.
    #[schemars(range(min = 1, max = 50))]
    limit: Option<usize>,
    #[serde(default)] tags: &[String],
    r#type: Option<&str>,
) -> Vec<String> {
    let found = cx.deps().0.iter().filter(|note| note.contains(query));
    found.take(limit.unwrap_or(10)).map(|note| format!("{note} {tags:?} {:?}", r#type)).collect()
}

mod by_hand {
    use super::*;

    /// Search the notes.
    #[derive(Deserialize, JsonSchema, Skill)]
    #[skill(read_only, timeout = "5s", example = r#"{"query": "tax"}"#)]
    #[expect(dead_code)]
    pub(super) struct FindNotes {
        /// Words to look for.
        query: String,
        /// How many notes at most.
        #[schemars(range(min = 1, max = 50))]
        limit: Option<usize>,
        #[serde(default)]
        tags: Vec<String>,
        r#type: Option<String>,
    }
}

#[tokio::test]
async fn a_function_is_the_skill_that_its_struct_would_be() {
    let skill = DynSkill::of_with::<FindNotes, _>(Shelf(Vec::new())).unwrap();
    assert_eq!(*skill.definition(), by_hand::FindNotes::definition());
    let schema = autoclaw_core::skill::Schema::of::<by_hand::FindNotes>().unwrap();
    assert_eq!(skill.schema().advertised(), schema.advertised());

    let shelf = Shelf(vec!["tax", "taxi", "tea"]);
    let arguments = json!({"query": "tax", "limit": "1", "type": "memo"});
    let found = call_with::<FindNotes, _>(shelf, arguments, &Context::default()).await.unwrap();
    assert_eq!(found, json!([r#"tax [] Some("memo")"#]));
    let cx = Context::default().with_deps(Shelf(vec!["tea"]));
    assert_eq!(find_notes("tea", &cx, None, &[], None).await, ["tea [] None"]);
}

#[derive(Debug, thiserror::Error)]
#[error("the ledger is locked")]
struct Locked;

/// Fail through anyhow.
#[autoclaw_core::skill]
fn with_anyhow(how: &str) -> anyhow::Result<()> {
    let declined = Error::new("ERROR_DECLINED", "the bank said no").with_hint("Use another card.");
    match how {
        "ours" => Err(declined)?,
        "ours in context" => Err(declined).context("paying"),
        "io" => Err(io::Error::from(io::ErrorKind::NotFound))?,
        "theirs" => Err(Locked).context("booking"),
        _ => anyhow::bail!("no way"),
    }
}

#[tokio::test]
async fn errors_keep_their_codes_and_causes_through_anyhow() {
    let fail =
        async |how| call::<WithAnyhow>(json!({"how": how}), &Context::default()).await.unwrap_err();
    for (how, code, message) in [
        ("ours", "ERROR_DECLINED", "the bank said no"),
        ("ours in context", "ERROR_DECLINED", "paying: the bank said no"),
        ("io", "ERROR_NOT_FOUND", "entity not found"),
        ("theirs", "ERROR_SKILL_FAILED", "booking: the ledger is locked"),
        ("words", "ERROR_SKILL_FAILED", "no way"),
    ] {
        let error = fail(how).await;
        assert_eq!((error.code().as_str(), error.message()), (code, message));
        assert_eq!(error.hint().is_some(), how.starts_with("ours"));
        assert_eq!(error.is_caused_by::<Locked>(), how == "theirs");
        assert!(error.source().is_some());
    }
}

#[tokio::test]
async fn a_key_in_a_url_does_not_reach_the_model_through_anyhow() {
    /// Fetch.
    #[autoclaw_core::skill]
    async fn fetch(url: String) -> anyhow::Result<()> {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
        client.get(url).send().await?.error_for_status().context("fetching")?;
        Ok(())
    }
    use autoclaw_testkit::server::{HttpReply, MockServer};
    let server = MockServer::start(|_| HttpReply::json(429, &json!({}))).await.unwrap();
    let url = format!("{}/rates?key=hunter2", server.url());
    let error = call::<Fetch>(json!({"url": url}), &Context::default()).await.unwrap_err();
    assert_eq!((error.code(), error.status()), (&Code::RateLimit, Some(429)));
    assert!(error.message().contains("/rates") && !error.message().contains("hunter2"), "{error}");
}

#[tokio::test]
async fn any_other_error_type_will_do() {
    /// Fail.
    #[autoclaw_core::skill]
    fn own() -> Result<u8, Locked> {
        Err(Locked)
    }
    /// Fail.
    #[autoclaw_core::skill]
    fn words() -> Result<u8, String> {
        Err("no".into())
    }
    /// Fail.
    #[autoclaw_core::skill]
    async fn boxed() -> Result<u8, Box<dyn std::error::Error>> {
        Err(io::Error::from(io::ErrorKind::PermissionDenied))?
    }
    /// Fail.
    #[autoclaw_core::skill]
    fn ours() -> Result<u8> {
        Err(Error::new(Code::Quota, "spent"))
    }
    let cx = Context::default();
    assert!(call::<Own>(json!({}), &cx).await.unwrap_err().is_caused_by::<Locked>());
    assert_eq!(call::<Words>(json!({}), &cx).await.unwrap_err().message(), "no");
    assert_eq!(call::<Boxed>(json!({}), &cx).await.unwrap_err().code(), Code::PermissionDenied);
    assert_eq!(call::<Ours>(json!({}), &cx).await.unwrap_err().code(), Code::Quota);
    #[cfg(feature = "anyhow")]
    assert_eq!(Error::from(with_anyhow("io").unwrap_err()).code(), Code::NotFound);
}

#[derive(Deserialize, JsonSchema, Serialize)]
struct Ticket {
    title: String,
}

#[derive(Deserialize, JsonSchema, Serialize)]
struct SalesLead {
    company: String,
}

/// Create a record.
#[autoclaw_core::skill(read_only)]
fn create<T: Serialize>(record: T) -> T {
    record
}

#[tokio::test]
async fn each_instance_of_a_generic_skill_has_its_own_name() {
    type Long<T> = Option<Vec<Option<Vec<Option<Vec<Option<Vec<Option<Vec<Option<T>>>>>>>>>>>;
    let agent = Agent::builder(Scripted::new())
        .skill::<Create<Ticket>>()
        .skill::<Create<SalesLead>>()
        .skill::<Create<Vec<Ticket>>>()
        .skill::<Create<Long<Ticket>>>()
        .skill::<Create<Long<SalesLead>>>();
    let agent = agent.build().unwrap();
    let names: Vec<_> = agent.skills().iter().map(DynSkill::name).collect();
    assert_eq!(names[2..], ["create_sales_lead", "create_ticket", "create_vec_ticket"]);
}

#[tokio::test]
async fn a_transcript_that_knows_a_generic_skill_by_its_bare_name_still_replays() {
    let folder = tempfile::TempDir::new().unwrap();
    let path = folder.path().join("create.jsonl");
    let model = Scripted::new().call("create", json!({"record": {"title": "t"}})).say("Done.");
    let bare =
        DynSkill::of::<Create<Ticket>>().unwrap().with_definition(|it| it.name = "create".into());
    let recorded = golden(&path).prompt("Go.").record(Agent::builder(model).skills(bare)).await;
    recorded.unwrap().save(&path).await.unwrap();
    let agent = Agent::builder(Scripted::new()).skill::<Create<Ticket>>();
    golden(path).replay(agent).await.assert_calls(&["create"]);
}

/// Count the items.
#[autoclaw_core::skill(read_only)]
fn count<T>(first: T, rest: Option<Vec<T>>, #[cfg(false)] absent: u8) -> String
where
    T: std::fmt::Debug + serde::de::DeserializeOwned + JsonSchema + Send + 'static,
{
    format!("{first:?} and {}", rest.map_or(0, |rest| rest.len()))
}

#[tokio::test]
async fn a_generic_function_can_state_its_own_bounds() {
    let skill = DynSkill::of::<Count<u8>>().unwrap();
    let output = skill.call(json!({"first": 1, "rest": [2, 3]}), &Context::default()).await;
    assert_eq!(output.unwrap().to_text(), "1 and 2");
}
