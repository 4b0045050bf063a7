//! MCP and the built-in skills, through the command.

use std::process::Stdio;

use autoclaw_core::{Value, json};
use autoclaw_testkit::server::{HttpReply, MockServer};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::Command,
};

use crate::{command::*, fixtures::folder};

#[tokio::test]
async fn one_command_serves_a_workspace_and_another_lints_uses_and_replays_it() {
    let home = folder(&[("work/note.txt", "Buy tea."), ("other/list.txt", "")]);
    let path = |name: &str| home.path().join(name).display().to_string();
    let config = path("mcp.json");
    let file = path("run.jsonl");
    let other = path("other");
    let serve = ["serve", "mcp", "--workspace", &path("work"), "--permissions", "read-only"];
    let serve = [&serve[..], &["--store", "memory"]].concat();
    let files = json!({
        "command": env!("CARGO_BIN_EXE_autoclaw"),
        "args": serve,
        "readOnlyTools": ["file_read"],
    });
    std::fs::write(&config, json!({"mcpServers": {"files": files, "bad": {}}}).to_string())
        .unwrap();

    let linted = autoclaw(&["lint", "--json", "--mcp", &config], &[]).await.json();
    assert_eq!(linted["skills"], json!(["mcp__files__file_find", "mcp__files__file_read"]));
    assert_eq!(
        linted["findings"].as_array().unwrap().iter().map(|f| &f["rule"]).collect::<Vec<_>>(),
        ["mcp-server"]
    );

    let model = MockServer::script([
        HttpReply::chat_call("mcp__files__file_read", json!({"path": "note.txt"})),
        HttpReply::chat_call("file_find", json!({"pattern": "*.txt"})),
        HttpReply::chat_text("Done."),
    ]);
    let model = model.await.unwrap();
    let ran = against(
        &model,
        &["run", "--mcp", &config, "--workspace", &other, "--record", &file, "Go."],
    )
    .await;
    assert!(
        ran.status == 0 && ran.stderr.contains("← Buy tea.") && ran.stderr.contains("← list.txt"),
        "{}",
        ran.stderr
    );
    let replayed = autoclaw(&["replay", &file, "--workspace", &other], &[]).await;
    assert_eq!(replayed.status, 0, "{}", replayed.stderr);
}

#[tokio::test]
async fn call_never_runs_a_neighbour_of_the_skill_that_is_broken() {
    let skills =
        [("a/skill.yaml", "description: [a"), ("b/skill.yaml", "description: B.\ncommand: [cat]")];
    let root = folder(&skills);
    let ran = autoclaw(&["call", "--json", root.path().to_str().unwrap()], &[]).await;
    assert_eq!(ran.failure(), (1, "ERROR_CONFIG".into()));
}

/// Runs the command as a JSON-RPC server on its standard streams, and returns each result.
async fn served(arguments: &[&str], requests: &[(&str, Value)]) -> Vec<Value> {
    let mut server = Command::new(env!("CARGO_BIN_EXE_autoclaw"));
    server.args(arguments).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    let mut server =
        server.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut input = server.stdin.take().unwrap();
    let output = server.stdout.take().unwrap();
    let mut lines = BufReader::new(output).lines();
    let mut results = Vec::new();
    for (id, (method, params)) in requests.iter().enumerate() {
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        input.write_all(format!("{request}\n").as_bytes()).await.unwrap();
        while results.len() == id {
            let line = lines.next_line().await.unwrap().unwrap();
            let message: Value = serde_json::from_str(&line).unwrap();
            results.extend((message["id"] == id).then(|| message["result"].clone()));
        }
    }
    results
}

fn hello() -> (&'static str, Value) {
    let host = json!({"name": "test", "version": "1"});
    ("initialize", json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": host}))
}

#[tokio::test]
async fn a_read_only_session_stays_so_when_it_is_served() {
    let home = folder(&[("work/note.txt", "")]);
    let path = |name: &str| home.path().join(name).display().to_string();
    let work = path("work");
    let store = path("s.db");
    let write = json!({"path": "new.txt", "content": "x"});
    let tries = || [HttpReply::chat_call("file_write", &write), HttpReply::chat_text("No.")];
    let replies = [HttpReply::chat_text("Hi.")].into_iter().chain(tries()).chain(tries());
    let model = MockServer::script(replies).await.unwrap();
    let flags = ["--workspace", &work, "--store", &store, "--session", "s"];
    let first = ["run", "--permissions", "read-only", "Hello."];
    assert_eq!(against(&model, &[&first[..], &flags].concat()).await.status, 0);

    let editor = ["serve", "acp", "--model", "openai/m", "--base-url", &model.url()];
    for start in ["session/load", "session/new"] {
        let prompt = json!({"sessionId": "s", "prompt": [{"type": "text", "text": "Write."}]});
        let requests = [
            ("initialize", json!({"protocolVersion": 1})),
            (start, json!({"sessionId": "s", "cwd": work, "mcpServers": []})),
            ("session/prompt", prompt),
        ];
        let results = served(&[&editor[..], &flags].concat(), &requests).await;
        assert_eq!(results[2]["stopReason"], "end_turn");
        let told = model.received().last().unwrap().json()["messages"].clone();
        let result = told.as_array().unwrap().last().unwrap().to_string();
        assert!(told.to_string().contains("Hello.") && result.contains("is not read-only"));
    }

    let requests = [hello(), ("tools/call", json!({"name": "file_write", "arguments": write}))];
    let results = served(&[&["serve", "mcp"], &flags[..]].concat(), &requests).await;
    assert!(results[1].to_string().contains("ERROR_PERMISSION_DENIED"), "{}", results[1]);
    assert!(!home.path().join("work/new.txt").exists());
}

#[tokio::test]
async fn a_served_skill_finds_its_state_again_in_the_session_that_is_named() {
    let code = "def execute(state):\n    state['n'] = state.get('n', 0) + 1\n    return state['n']";
    let home = folder(&[("count/skill.yaml", "description: Count."), ("count/skill.py", code)]);
    let path = |name: &str| home.path().join(name).display().to_string();
    let serve = ["serve", "mcp", "--skills", &path("count"), "--store", &path("s.db")];
    for (session, tenant, count) in
        [("a", "t", "1"), ("a", "t", "2"), ("b", "t", "1"), ("a", "u", "1")]
    {
        let flags = [&serve[..], &["--session", session, "--tenant", tenant]].concat();
        let results = served(&flags, &[hello(), ("tools/call", json!({"name": "count"}))]).await;
        assert_eq!(results[1]["content"][0]["text"], count);
    }
}
