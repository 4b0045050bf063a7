use autoclaw_core::{
    Value, json,
    message::{Finish, Message, Part},
    prelude::*,
    session::Event,
    skill::{DynSkill, Schema},
};
use autoclaw_testkit::Scripted;

use crate::fixtures::*;

fn notes() -> Skills {
    Skills::new().skill::<FindNote>().skill_with::<SaveNote, _>(Runs::default())
}

fn schema() -> Schema {
    Schema::new(json!({
        "type": "object",
        "properties": {
            "ids": {"type": "array", "items": {"type": "integer"}},
            "note": {"type": "string"},
            "either": {"type": ["string", "integer"]},
            "flag": {"type": "boolean"},
            "ratio": {"type": "number"},
            "mail": {"type": "string", "format": "email"},
            "filters": {
                "type": "object",
                "properties": {"year": {"type": "integer"}},
                "required": ["year"],
            },
        },
    }))
    .unwrap()
}

#[tokio::test]
async fn a_violated_range_is_named_and_nothing_runs() {
    let error =
        one_call(notes(), "find_note", json!({"query": "a", "limit": 5000})).await.unwrap_err();
    assert_eq!((error.code(), error.paths()), (&Code::InvalidInput, &["/limit".to_owned()][..]));
    assert_eq!(error.message(), "/limit: expected an integer from 1 to 50 or null, got 5000");
}

#[test]
fn every_fault_is_reported_at_once() {
    let error = schema()
        .check(json!({"filters": {}, "note": 7, "ids": [1, "x"], "mail": "nobody"}))
        .unwrap_err();
    insta::assert_snapshot!(error.message(), @r#"
    /filters/year: missing; expected an integer
    /ids/1: expected an integer, got "x"
    /mail: the value is not a "email"
    /note: expected a string, got 7
    "#);
}

#[test]
fn lossless_slips_are_mended_and_text_stays_text() {
    let sent = json!({
        "ids": "[4,\"9\"]",
        "note": "[4,9]",
        "either": "5",
        "flag": "true",
        "ratio": "0.5",
        "filters": "{\"year\":\"5\"}",
    });
    let meant = json!({
        "ids": [4, 9],
        "note": "[4,9]",
        "either": "5",
        "flag": true,
        "ratio": 0.5,
        "filters": {"year": 5},
    });
    assert_eq!(schema().check(sent).unwrap().value, meant);
}

#[test]
fn a_repair_that_would_lose_or_guess_is_not_made() {
    for id in [
        json!("007"),
        json!("5.5"),
        json!(5.5),
        json!("99999999999999999999999"),
        json!("five"),
        json!(null),
    ] {
        assert_eq!(schema().check(json!({"ids": [id]})).unwrap_err().paths(), ["/ids/0"]);
    }
    assert!(schema().check(json!({"ids": 4})).is_err());
    assert!(schema().check(json!({"flag": "yes"})).is_err());
}

#[test]
fn a_foreign_schema_may_allow_unknown_fields() {
    assert_eq!(schema().check(json!({"extra": "5"})).unwrap().value, json!({"extra": "5"}));
}

#[tokio::test]
async fn fences_and_double_encoding_are_removed_for_any_skill() {
    for text in
        ["```json\n{\"note\":\"a\"}\n```", "```{\"note\":\"a\"}```", r#""{\"note\":\"a\"}""#]
    {
        assert_eq!(one_call(notes(), "save_note", text).await.unwrap().to_text(), "saved a");
    }
}

#[tokio::test]
async fn closers_are_guessed_only_for_a_read_only_skill() {
    for text in
        [r#"{"query":"a}]""#, r#"{"query":"a}]"]"#, r#"{"query":"a}]"}"}"#, r#"{"query":"a}]"}}"#]
    {
        assert_eq!(
            one_call(notes(), "find_note", text).await.unwrap().value(),
            &json!({"query": "a}]"}),
            "{text}"
        );
    }
    let error = one_call(notes(), "save_note", r#"{"note":"a""#).await.unwrap_err();
    assert_eq!(error.code(), Code::InvalidInput);
}

#[tokio::test]
async fn arguments_that_stop_mid_value_never_run() {
    for text in [
        r#"{"query":"ab"#,
        r#"{"query":"a","#,
        r#"{"query":"a","limit":"#,
        r#"{"query":"a","limit""#,
        "{",
    ] {
        assert_eq!(
            one_call(notes(), "find_note", text).await.unwrap_err().code(),
            Code::InvalidInput,
            "{text}"
        );
    }
}

#[tokio::test]
async fn nothing_is_guessed_in_a_reply_that_was_cut_off() {
    let anything = skill(reads("list"), |_, _| async { Ok(()) });
    let mut cut = Scripted::calls_reply([
        ("find_note", r#"{"query":"a"}"#),
        ("find_note", r#"{"query":"a""#),
        ("list", ""),
    ]);
    cut.finish = Finish::CutOff;
    let agent =
        Agent::builder(Scripted::new().reply(cut).say("ok")).skills(notes()).skills(anything);
    let session = agent.build().unwrap().session();
    session.send("go").await.unwrap();
    assert_eq!(codes(&session).await, ["ok", "ERROR_INVALID_INPUT", "ERROR_INVALID_INPUT"]);
}

#[tokio::test]
async fn requests_carry_valid_json_while_the_log_keeps_the_original() {
    let sent = [("save_note", r#"{"note":"ab"#), ("find_note", r#"{"query":"a","limit":"5""#)];
    let model = Scripted::new().calls(sent).say("ok");
    let session = Agent::builder(&model).skills(notes()).build().unwrap().session();
    session.send("go").await.unwrap();

    let request = model.requests().remove(1);
    let Message::Assistant(parts) = request.history[1].message() else { panic!() };
    let carried: Vec<_> =
        parts.iter().filter_map(Part::as_call).map(|call| &call.arguments).collect();
    assert_eq!(carried, ["{}", r#"{"limit":5,"query":"a"}"#]);
    assert!(events(&session).await.contains(&Event::Reply(Scripted::calls_reply(sent))));
    assert_eq!(
        results(&session).await[1].repairs,
        ["supplied the closing brackets", "/limit: read the string as the integer in it"]
    );
}

#[tokio::test]
async fn an_unknown_name_gets_a_suggestion() {
    let error = one_call(notes(), "find_notes", "{}").await.unwrap_err();
    assert_eq!(
        (error.code(), error.hint()),
        (&Code::ToolNotFound, Some("Did you mean `find_note`?"))
    );
    let error = one_call(notes(), "multi.tool use", "{}").await.unwrap_err();
    assert_eq!(error.hint(), Some("The tools are: find_note, save_note"));
}

#[tokio::test]
async fn absurd_arguments_are_refused_briefly() {
    let echo =
        DynSkill::new(reads("echo"), schema().source().clone(), |arguments: Value, _| async {
            Ok(arguments)
        });
    let deep = format!("{}1{}", "{\"a\":".repeat(100), "}".repeat(100));
    let many = json!({"ids": vec!["x"; 5000]}).to_string();
    for text in ["[".repeat(100_000), deep, many] {
        let error = one_call(echo.clone().unwrap(), "echo", text).await.unwrap_err();
        assert!(error.code() == Code::InvalidInput && error.message().len() < 4000);
    }
}
