use autoclaw_core::{
    builtin::{PlanMode, TodoWrite},
    human::{Later, Verdict},
    json,
    policy::Permissions,
    prelude::*,
};
use autoclaw_testkit::Scripted;

use crate::fixtures::*;

#[tokio::test]
async fn only_read_only_skills_run_until_a_person_approves_the_plan() {
    const DENIED: &str = "ERROR_PERMISSION_DENIED";
    let runs = Runs::default();
    let save = ("save_note", r#"{"note":"a"}"#);
    let plan = ("propose_plan", r#"{"plan":"Save."}"#);
    let model = Scripted::new()
        .calls([("find_note", r#"{"query":"a"}"#), save, plan, save, plan, save])
        .say("Saved.");
    let model = model.calls([save]).say("I may not.");
    let agent =
        notes_agent(&model, &runs).extend(PlanMode).permissions(Permissions::Full).human(Later);
    let session = agent.build().unwrap().session();
    let first = session.send("Go.").await.unwrap().waiting[0].handle;
    let second =
        session.decide(first, Verdict::Deny { reason: "no".into() }).await.unwrap().waiting[0]
            .handle;
    session
        .decide(second, Verdict::Edit { arguments: json!({"plan": "Save one."}) })
        .await
        .unwrap();
    assert!(text_of(&model.requests()[1]).contains("Carry out this plan:\nSave one."));

    PlanMode::withdraw(&session).await.unwrap();
    session.send("Again.").await.unwrap();
    assert_eq!(codes(&session).await, ["ok", DENIED, DENIED, DENIED, "ok", "ok", DENIED]);
    assert_eq!(runs.count(), 1);
}

#[tokio::test]
async fn the_list_of_things_to_do_outlasts_compaction() {
    let todos = json!({
        "todos": [
            {"content": "Read", "status": "completed"},
            {"content": "Write", "status": "in_progress"},
        ],
    });
    let model = Scripted::new()
        .call("todo_write", todos)
        .say(prose(1, 600))
        .say("Fine.")
        .say("A summary.")
        .say("Yes.");
    let session = Agent::builder(&model).skill::<TodoWrite>().build().unwrap().session();
    session.send("Go.").await.unwrap();
    session.send("And?").await.unwrap();
    session.compact().await.unwrap().unwrap();
    session.send("Still there?").await.unwrap();
    assert!(text_of(&model.requests()[4]).contains("[x] Read\n[~] Write"));
}
