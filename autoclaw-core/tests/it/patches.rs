//! A write to a large value of the state logs the change.

use autoclaw_core::{Value, json, prelude::*, session::Transcript};
use autoclaw_testkit::Scripted;
use proptest::{collection, prelude::*};

use crate::{fixtures::*, properties::seeded};

/// Few distinct values, so that two of them have much in common.
fn value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        (0..3).prop_map(Value::from),
        "[a猫]{0,3}".prop_map(Value::from)
    ];
    leaf.prop_recursive(3, 24, 5, |inner| {
        let fields = collection::btree_map("[a/~0]{0,2}", inner.clone(), 0..4);
        prop_oneof![
            collection::vec(inner, 0..6).prop_map(Value::from),
            fields.prop_map(Value::from_iter)
        ]
    })
}

async fn written(values: &[Value]) -> Session {
    let session = Agent::builder(Scripted::new()).build().unwrap().session();
    for value in values {
        session.write_state(|state| state.set("key", value)).await.unwrap();
        assert_eq!(session.view().await.unwrap().values()["key"], *value);
    }
    session
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn the_log_gives_back_each_value_that_was_written(parts in collection::vec(value(), 2..8)) {
        let whole = |part| json!({"ballast": "x".repeat(4000), "part": part});
        let values: Vec<_> = parts.into_iter().map(whole).collect();
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
            let session = written(&values).await;
            let text = session.transcript().await.unwrap().to_string();
            assert_eq!(text.matches("ballast").count(), 1);
            let archive = session.agent().archive();
            archive.import(&text.parse().unwrap(), "copy").await.unwrap();
            assert_eq!(archive.view("copy").await.unwrap().values().get("key"), values.last());
        });
    }
}

#[tokio::test]
async fn the_usual_ways_of_growing_a_value_take_linear_space() {
    let item = |n: usize| format!("{n:0200}");
    let shapes: [fn(Vec<String>) -> Value; 5] = [
        |items| json!(items),
        |items| json!(items.concat()),
        |items| items.into_iter().rev().collect(),
        |items| json!({"latest": items[items.len().saturating_sub(30)..]}),
        |items| items.into_iter().map(|item| (item, true)).collect(),
    ];
    for shape in shapes {
        let values: Vec<_> = (1..=100).map(|count| shape((0..count).map(item).collect())).collect();
        let size = written(&values).await.transcript().await.unwrap().to_string().len();
        assert!(size < 100 * 500, "{size} bytes for {}", values[1]);
    }
}

#[tokio::test]
async fn a_secret_inside_a_patched_value_comes_back_and_is_never_logged() {
    let add = skill(reads("add"), |arguments, cx| async move {
        let note = format!("{} hunter2! {}", arguments["n"], "x".repeat(300));
        cx.state().update("notes", move |notes: &mut Vec<String>| notes.push(note.clone()))?;
        let notes = cx.state().get::<Vec<String>>("notes")?.unwrap_or_default();
        Ok(notes.iter().filter(|note| note.contains("hunter2!")).count())
    });
    let model = (0..6).fold(Scripted::new(), |model, n| model.call("add", json!({"n": n})));
    let agent = Agent::builder(model.say("Done.")).skills(add).secret("KEY", "hunter2!");
    let session = agent.build().unwrap().session();
    session.send("Go.").await.unwrap();
    let last = results(&session).await.pop().unwrap();
    assert!(last.text() == "6" && last.state.is_empty() && !last.patches.is_empty());
    assert!(!json!(session.records().await.unwrap()).to_string().contains("hunter2"));
}

#[tokio::test]
async fn a_patch_that_does_not_fit_is_damage() {
    let values = [3, 4].map(|count| json!(vec!["x".repeat(200); count]));
    let text = written(&values).await.transcript().await.unwrap().to_string();
    let error = text.replace(r#""start":3"#, r#""start":9"#).parse::<Transcript>().unwrap_err();
    assert!(error.message().starts_with("line 3: a change to the state"), "{error}");
}

#[tokio::test]
async fn a_zero_keeps_its_sign() {
    let with = |zero: f64| json!({"ballast": "x".repeat(4000), "list": [1, {"zero": zero}]});
    let session = written(&[with(0.0), with(-0.0)]).await;
    assert!(session.view().await.unwrap().values()["key"].to_string().contains("-0.0"));
}
