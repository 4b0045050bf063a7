//! Secrets stay out of the log and the model, and the user's data stays as it is.

use autoclaw_core::{json, prelude::*};
use autoclaw_testkit::Scripted;

use crate::fixtures::*;

const KEY: &str = "sk-Zq7/9+Xw&\"4Lm=Tt2Vb8Nc";

/// Whether `text` holds any eight characters of the key in a row.
fn leaks(text: &str) -> bool {
    (0..=KEY.len() - 8).any(|start| text.contains(&KEY[start..start + 8]))
}

async fn log_of(session: &Session) -> String {
    json!(events(session).await).to_string()
}

#[tokio::test]
async fn a_secret_is_scrubbed_however_it_is_spelled() {
    let spellings = [
        KEY,
        "sk-Zq7%2F9%2BXw%26%224Lm%3DTt2Vb8Nc",
        "sk-Zq7%2f9%2bXw%26%224Lm%3dTt2Vb8Nc",
        "sk-Zq7/9%2BXw%26%224Lm%3DTt2Vb8Nc",
        r#"sk-Zq7\/9+Xw&\"4Lm=Tt2Vb8Nc"#,
        r#"sk-Zq7/9+Xw\u0026\"4Lm=Tt2Vb8Nc"#,
        "sk-Zq7/9+Xw&amp;&quot;4Lm=Tt2Vb8Nc",
    ];
    for spelling in spellings {
        let fetch = skill(reads("fetch"), move |_, _| async move {
            Err::<(), _>(Error::new(Code::Auth, format!("GET /v1?key={spelling}&page=2 failed")))
        });
        let model = Scripted::new().call("fetch", "{}").say("Done.");
        let agent = Agent::builder(&model).skills(fetch).secret("KEY", KEY);
        let session = agent.build().unwrap().session();
        session.send("Go.").await.unwrap();
        for text in [log_of(&session).await, text_of(&model.requests()[1])] {
            assert!(text.contains("key=[secret KEY]&page=2"), "{text}");
        }
    }
}

#[tokio::test]
async fn a_secret_that_the_user_types_is_not_logged() {
    let model = Scripted::new().say("Noted.");
    let session = Agent::builder(&model).secret("KEY", KEY).build().unwrap().session();
    session.send(format!("My key is {KEY}.")).await.unwrap();
    assert!(!leaks(&log_of(&session).await));
    assert_eq!(text_of(&model.requests()[0]), "My key is [secret KEY].");
}

#[tokio::test]
async fn a_cut_result_holds_no_piece_of_a_secret() {
    let dump = skill(reads("dump"), |_, _| async { Ok(KEY.repeat(9000)) });
    let model = Scripted::new().call("dump", "{}").say("Done.");
    let agent = Agent::builder(model.model().context_window(4096)).skills(dump).secret("KEY", KEY);
    agent.build().unwrap().session().send("Go.").await.unwrap();
    assert!(!leaks(&text_of(&model.requests()[1])));
}

#[tokio::test]
async fn a_skill_reads_back_the_state_that_it_wrote() {
    let keep = skill(writes("keep"), |_, cx| async move {
        let earlier = cx.state().get::<String>("url")?;
        cx.state().set("url", &format!("https://example.com/?key={KEY}"))?;
        Ok(earlier.is_some_and(|url| url.ends_with(KEY)))
    });
    let model = Scripted::new().call("keep", "{}").say("One.").call("keep", "{}").say("Two.");
    let agent = Agent::builder(model).skills(keep).secret("KEY", KEY).build().unwrap();
    for _ in 0..2 {
        agent.open("s").send("Go.").await.unwrap();
    }
    assert_eq!(results(&agent.open("s")).await[1].text(), "true");
    assert!(!leaks(&log_of(&agent.open("s")).await));
}

#[cfg(feature = "local")]
mod files {
    use std::fs;

    use autoclaw_core::builtin::file_skills;

    use super::*;
    use crate::workspace::workspace;

    #[tokio::test]
    async fn no_place_to_start_reading_shows_a_piece_of_a_secret() {
        let (outer, workspace) = workspace();
        fs::write(outer.path().join("work/notes"), format!("key={KEY};\n")).unwrap();
        let read = |skipped| ("file_read", json!({"path": "notes", "skip_bytes": skipped}));
        let model = Scripted::new().calls((0..KEY.len() + 4).map(read)).say("Done.");
        let agent = Agent::builder(&model).skills(file_skills(&workspace)).secret("KEY", KEY);
        let session = agent.build().unwrap().session();
        session.send("Go.").await.unwrap();
        for result in results(&session).await {
            assert!(result.text().trim_end().ends_with("[secret KEY];"), "{}", result.text());
        }
    }

    #[tokio::test]
    async fn a_placeholder_is_never_written_and_an_edit_beside_one_works() {
        let (outer, workspace) = workspace();
        let file = outer.path().join("work/tools.txt");
        fs::write(&file, "I use lm-studio daily.").unwrap();
        let write = |content| json!({"path": "tools.txt", "content": content});
        let model = Scripted::new()
            .call("file_read", json!({"path": "tools.txt"}))
            .call("file_write", write("I use [secret API_KEY] weekly."))
            .call("file_write", write("I use [… 9 bytes dropped …] weekly."))
            .call(
                "file_edit",
                json!({"path": "tools.txt", "old_text": "daily", "new_text": "weekly"}),
            )
            .say("Done.");
        let agent = Agent::builder(model).skills(file_skills(&workspace));
        let session = agent.secret("API_KEY", "lm-studio").build().unwrap().session();
        session.send("Go.").await.unwrap();
        assert_eq!(results(&session).await[0].text(), "I use [secret API_KEY] daily.");
        assert_eq!(
            codes(&session).await,
            ["ok", "ERROR_INVALID_INPUT", "ERROR_INVALID_INPUT", "ok"]
        );
        assert_eq!(fs::read_to_string(file).unwrap(), "I use lm-studio weekly.");
    }
}

#[cfg(all(feature = "workflow", feature = "sqlite"))]
#[tokio::test]
async fn a_workflow_resumes_in_another_worker_with_its_values_whole() {
    use autoclaw_core::{
        human::{Later, Verdict},
        session::SqliteStore,
        workflow::{Status, Workflow},
    };
    const STEPS: &str = "
steps:
  - {name: fetch, skill: fetch}
  - {name: pay, skill: pay}
  - {name: save, skill: save, parameters: {row: '{{ fetch.result }}'}}";
    let home = tempfile::TempDir::new().unwrap();
    let (sender, saved) = std::sync::mpsc::channel();
    let skills = Skills::from_iter([
        skill(reads("fetch"), |_, _| async { Ok("reproduction,7") }),
        skill(writes("pay").approval(), |_, _| async { Ok(()) }),
        skill(writes("save"), move |arguments, _| {
            sender.send(arguments["row"].clone()).unwrap();
            async { Ok(()) }
        }),
    ]);
    let worker = async |stage: &str| {
        let store = SqliteStore::open(home.path().join("s.db")).await.unwrap();
        let agent = Agent::builder(Scripted::new()).skills(skills.clone()).store(store);
        let agent = agent.human(Later).secret("STAGE", stage).build().unwrap();
        STEPS.parse::<Workflow>().unwrap().run(&agent, "run").unwrap()
    };
    let first = worker("production").await.finish().await.unwrap();
    let Status::Waiting(calls) = first.status else { panic!("{first:?}") };

    let changed = worker("staging").await;
    let decided = changed.session().decide(calls[0].handle, Verdict::Allow).await;
    let error = changed.report_after(decided.map(drop)).await.unwrap_err();
    assert!(error.message().contains("STAGE") && saved.try_recv().is_err(), "{error}");

    let run = worker("production").await;
    assert!(matches!(run.finish().await.unwrap().status, Status::Finished(_)));
    assert_eq!(saved.try_recv().unwrap(), "reproduction,7");
    assert!(!log_of(run.session()).await.contains("production"));
}

#[tokio::test]
async fn a_delegate_scrubs_its_callers_secrets() {
    let model = Scripted::new().say("Done.");
    let helper = Agent::builder(&model).build().unwrap();
    let ask = skill(reads("ask"), move |_, cx| {
        let child = helper.delegate(&cx, "child", |agent| agent);
        async move { Ok(child?.send(format!("Check {KEY}.")).await?.text) }
    });
    let agent = Agent::builder(Scripted::new().call("ask", "{}").say("Done.")).skills(ask);
    agent.secret("KEY", KEY).build().unwrap().session().send("Go.").await.unwrap();
    assert_eq!(text_of(&model.requests()[0]), "Check [secret KEY].");
}

#[tokio::test]
async fn a_recording_replays_where_a_stub_keeps_a_secret_in_the_state() {
    let skills = Skills::from_iter([
        skill(writes("log_in"), |_, cx| async move { cx.state().set("key", KEY) }),
        skill(reads("check"), |_, cx| async move {
            Ok(cx.state().get::<String>("key")?.as_deref() == Some(KEY))
        }),
    ]);
    let model = Scripted::new().call("log_in", "{}").call("check", "{}").say("Done.");
    let agent = Agent::builder(model).skills(skills).secret("KEY", KEY);
    let folder = tempfile::TempDir::new().unwrap();
    let file = folder.path().join("run.jsonl");
    let test = autoclaw_testkit::golden(&file).prompt("Go.");
    test.record(agent.clone()).await.unwrap().save(&file).await.unwrap();
    assert!(!leaks(&std::fs::read_to_string(&file).unwrap()));
    test.replay(agent).await;
}

#[cfg(feature = "workflow")]
#[tokio::test]
async fn an_input_whose_secret_is_gone_is_not_replaced_by_its_placeholder() {
    let workflow: autoclaw_core::workflow::Workflow = "
inputs: {key: {type: string}}
steps: [{name: post, skill: post, parameters: {key: '{{ inputs.key }}'}}]"
        .parse()
        .unwrap();
    let post = skill(writes("post"), |arguments, _| async move { Ok(arguments["key"] == KEY) });
    let agent = Agent::builder(Scripted::new()).skills(post);
    let run = |key: &str| {
        workflow.run(&agent.clone().secret("KEY", key).build().unwrap(), "run").unwrap()
    };
    assert_eq!(run(KEY).input("key", KEY).finish().await.unwrap().steps["post"], true);
    let error = run("another key").from("post").finish().await.unwrap_err();
    assert_eq!(error.code(), Code::MissingRequirement);
    assert_eq!(run(KEY).from("post").finish().await.unwrap().steps["post"], true);
}
