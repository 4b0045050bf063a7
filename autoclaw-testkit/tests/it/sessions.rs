//! Stored sessions, through the command.

use autoclaw_core::json;
use autoclaw_testkit::server::{HttpReply, MockServer, assert_stable_prefix};

use crate::{command::*, fixtures::folder};

const PAY: &str =
    "name: pay\ndescription: Pay a bill.\napproval: true\ncommand: [sh, -c, 'echo x >> ../paid']\n";

#[tokio::test]
async fn a_turn_waits_in_one_process_and_is_answered_in_others() {
    let home = folder(&[("pay/skill.yaml", PAY)]);
    let path = |name: &str| home.path().join(name).display().to_string();
    let store = path("s.db");
    let skills = path("pay");
    let file = path("run.jsonl");
    let server = MockServer::script([
        HttpReply::chat_call(
            "ask_user_question",
            json!({"question": "Which?", "options": ["gas", "rent"]}),
        ),
        HttpReply::chat_call("pay", "{}"),
        HttpReply::chat_text("Paid."),
    ]);
    let server = server.await.unwrap();
    let flags = ["run", "--json", "--session", "s", "--store", &store, "--skills", &skills];
    let run = async |more: &[&str]| against(&server, &[&flags, more].concat()).await;

    let asked = run(&["--system", "Be brief.", "Pay."]).await;
    assert_eq!(
        (asked.status, &asked.json()["waiting"][0]["question"]["text"]),
        (3, &json!("Which?"))
    );
    assert_eq!(run(&["--approve"]).await.failure(), (1, "ERROR_NOT_FOUND".into()));
    assert_eq!(run(&["--answer", "2"]).await.json()["waiting"][0]["approval"]["skill"], "pay");
    assert_eq!(run(&[]).await.status, 3);
    assert!(!home.path().join("paid").exists());
    assert_eq!(run(&["--approve", "--record", &file]).await.json()["text"], "Paid.");
    assert_eq!(run(&[]).await.status, 2);

    assert_stable_prefix(&server.received());
    assert!(server.received()[1].json().to_string().contains(r#"[\"rent\"]"#));
    let replayed = autoclaw(&["replay", &file, "--skills", &skills], &[]).await;
    assert_eq!(replayed.status, 0, "{}", replayed.stderr);
    assert_eq!(std::fs::read_to_string(path("paid")).unwrap(), "x\n");
}

#[tokio::test]
async fn sessions_are_listed_forked_exported_imported_inspected_and_deleted() {
    let home = folder(&[]);
    let server = MockServer::start(|_| HttpReply::chat_text("Hello\u{9b}.")).await.unwrap();
    let url = server.url();
    let file = home.path().join("a.jsonl").display().to_string();
    let variables = [("HOME", home.path().to_str().unwrap())];
    let run = async |arguments: &[&str]| autoclaw(arguments, &variables).await;
    run(&["run", "--model", "openai/m", "--base-url", &url, "--session", "a", "Hi."]).await;

    let exported = run(&["session", "export", "a"]).await.stdout;
    std::fs::write(&file, &exported).unwrap();
    assert_eq!(run(&["session", "import", &file, "b"]).await.stdout, "b\n");
    assert_eq!(run(&["session", "export", "b"]).await.stdout, exported);
    assert_eq!(
        run(&["session", "fork", "a", "b", "--json"]).await.failure().1,
        "ERROR_INVALID_INPUT"
    );
    run(&["session", "fork", "a", "c", "--at", "3"]).await;
    assert!(run(&["inspect", "a", "--json"]).await.json()["totals"]["first_token_ms"].is_number());
    run(&["session", "delete", "a"]).await;
    assert_eq!(run(&["session", "list"]).await.stdout, "b  idle        Hi.\nc  unfinished  Hi.\n");
    assert_eq!(run(&["session", "list", "--tenant", "other"]).await.stdout, "");
    assert_eq!(run(&["inspect", "a", "--json"]).await.failure(), (1, "ERROR_NOT_FOUND".into()));
}

#[tokio::test]
async fn a_later_run_cannot_lose_the_permissions_or_the_skills_by_leaving_out_a_flag() {
    let home = folder(&[("pay/skill.yaml", &PAY.replace("approval: true\n", ""))]);
    let [store, skills] = ["s.db", "pay"].map(|name| home.path().join(name).display().to_string());
    let call = |name, arguments| json!({"function": {"name": name, "arguments": arguments}});
    let calls = [call("ask_user_question", json!({"question": "Now?"})), call("pay", json!({}))];
    let both = HttpReply::json(
        200,
        &json!({"choices": [{"message": {"tool_calls": calls}, "finish_reason": "tool_calls"}]}),
    );
    let server = MockServer::script([both, HttpReply::chat_text("I may not.")]).await.unwrap();
    let run = async |more: &[&str]| {
        against(&server, &[&["run", "--session", "s", "--store", &store], more].concat())
            .await
            .status
    };
    assert_eq!(run(&["--skills", &skills, "--permissions", "read-only", "Pay."]).await, 3);
    assert_eq!(run(&["--answer", "yes"]).await, 2);
    assert_eq!(run(&["--skills", &skills, "--answer", "yes"]).await, 0);
    assert!(!home.path().join("paid").exists());
}
