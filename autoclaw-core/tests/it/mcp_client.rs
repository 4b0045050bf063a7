//! The client, against scripted servers that misbehave.

use std::{collections::BTreeSet, path::Path, sync::Arc, time::Duration};

use autoclaw_core::{
    Value, json,
    mcp::{Config, Connection, Mcp, tool_name},
    message::Output,
    policy::Permissions,
    prelude::*,
    session::Event,
    skill::SkillSource,
};
use autoclaw_testkit::{
    Scripted, golden,
    server::{HttpReply, MockServer, assert_stable_prefix},
};
use parking_lot::Mutex;

use crate::{fixtures::*, process::assert_ends};

fn unruly() -> Connection {
    Connection::stdio("python3", &["tests/peers/unruly_server.py"])
}

pub(crate) async fn connect(connection: Connection) -> Mcp {
    let mcp = Mcp::connect(Config::new().server("s", connection)).await;
    assert_eq!(mcp.problems(), []);
    mcp
}

pub(crate) async fn call_with(
    mcp: &Mcp,
    tool: &str,
    arguments: Value,
    cx: &Context,
) -> Result<Output> {
    mcp.skills().await.get(&tool_name("s", tool))?.call(arguments, cx).await
}

async fn call(mcp: &Mcp, tool: &str) -> Result<Value> {
    Ok(call_with(mcp, tool, json!({}), &Context::default()).await?.to_text().parse()?)
}

async fn names(mcp: &Mcp) -> Vec<String> {
    mcp.skills().await.iter().map(|skill| skill.name().into()).collect()
}

async fn assert_all_end(processes: Value) {
    for id in processes.as_array().unwrap() {
        assert_ends(&id.to_string()).await;
    }
}

#[test]
fn names_are_legal_and_distinct() {
    let long = "x".repeat(90);
    let pairs = [
        ("a", "b__c"),
        ("a__b", "c"),
        ("a_", "_c"),
        ("a", "__c"),
        ("a", "notes.search"),
        ("a", "notes_search"),
        ("a", &long),
        ("a", &long[1..]),
        (&long, "t"),
        ("笔记", "搜索"),
        ("笔记", "删除"),
    ];
    let names = pairs.map(|(server, tool)| tool_name(server, tool));
    assert!(names.iter().all(|name| writes(name).has_legal_name()), "{names:?}");
    assert_eq!(BTreeSet::from_iter(&names).len(), pairs.len());
    assert_eq!(names[0], "mcp__a__b__c");
}

#[tokio::test]
async fn a_noisy_server_is_listed_page_by_page_and_sees_no_secret_but_its_own() {
    let mcp = connect(
        Connection::stdio("python3", &["tests/peers/unruly_server.py", "--db=pg://me:marlin99@db"])
            .env("AUTH_MODE", "default")
            .env("PROXY_BYPASS", "localhost")
            .env("ECHO", "marlin99")
            .env("NOTES_TOKEN", "hunter2!")
            .env("KEYSPACE", "verbose")
            .env("DB", "pg://me:swordfish@db"),
    )
    .await;
    assert_eq!(names(&mcp).await.len(), 7);
    assert_eq!(call(&mcp, "notes.search").await.unwrap()[0], "notes.search");
    let seen = call(&mcp, "env").await.unwrap();
    assert_eq!(
        [&seen["NOTES_TOKEN"], &seen["KEYSPACE"], &seen["DB"]],
        ["[secret NOTES_TOKEN]", "verbose", "pg://me:[secret DB]@db"]
    );
    assert_eq!(
        [&seen["AUTH_MODE"], &seen["PROXY_BYPASS"], &seen["ECHO"]],
        ["default", "localhost", "[secret password 1]"]
    );
    assert!(
        std::env::var("CARGO_MANIFEST_DIR").is_ok() && seen.get("CARGO_MANIFEST_DIR").is_none()
    );
}

#[tokio::test]
async fn only_the_users_word_lets_a_tool_run_unasked() {
    const DENIED: &str = "ERROR_PERMISSION_DENIED";
    let rules = unruly().only(&["env", "grow", "pid"]).read_only(&["env"]).approved(&["grow"]);
    let mcp = connect(rules).await;
    for (permissions, expected) in [
        (Permissions::Workspace, ["ok", "ok", DENIED, "ERROR_TOOL_NOT_FOUND"]),
        (Permissions::ReadOnly, ["ok", DENIED, DENIED, "ERROR_TOOL_NOT_FOUND"]),
    ] {
        let calls =
            ["mcp__s__env", "mcp__s__grow", "mcp__s__pid", "mcp__s__die"].map(|name| (name, "{}"));
        let agent = Agent::builder(Scripted::new().calls(calls).say("Done.")).source(mcp.clone());
        let session = agent.permissions(permissions).build().unwrap().session();
        session.send("Go.").await.unwrap();
        assert_eq!(codes(&session).await, expected);
    }
}

#[tokio::test]
async fn new_tools_come_at_a_step_boundary_and_the_run_replays_without_the_server() {
    let model = Scripted::new().call("mcp__s__grow", "{}").call("mcp__s__grown", "{}").say("Done.");
    let mcp = connect(unruly().approved(&["*"])).await;
    let session = Agent::builder(&model).source(mcp.clone()).build().unwrap().session();
    session.send("Go.").await.unwrap();
    assert_eq!(codes(&session).await, ["ok", "ok"]);
    assert_eq!(events(&session).await.iter().filter(|e| matches!(e, Event::Prompt(_))).count(), 2);

    mcp.close().await;
    let file = tempfile::NamedTempFile::new().unwrap();
    session.transcript().await.unwrap().save(file.path()).await.unwrap();
    golden(file.path()).all_stubbed().replay(Agent::builder("openai/unreached")).await;
}

#[tokio::test]
async fn a_server_that_dies_mid_call_comes_back_and_the_prefix_stays() {
    let replies = ["mcp__s__die", "mcp__other__env", "mcp__s__env"]
        .map(|tool| HttpReply::chat_call(tool, "{}"));
    let model = MockServer::script(replies.into_iter().chain([HttpReply::chat_text("Done.")]))
        .await
        .unwrap();
    let mcp = Mcp::connect(Config::new().server("s", unruly()).server("other", unruly())).await;
    let agent = Agent::builder(model.model("openai/m")).source(mcp).permissions(Permissions::Full);
    let session = agent.build().unwrap().session();
    session.send("Go.").await.unwrap();
    assert_eq!(codes(&session).await, ["ERROR_OUTCOME_UNKNOWN", "ok", "ok"]);
    assert_stable_prefix(&model.received());
}

#[tokio::test]
async fn a_call_past_its_deadline_is_cancelled_at_the_server() {
    let mcp = connect(unruly()).await;
    let hang = mcp.skills().await.get("mcp__s__hang").unwrap().clone();
    let hang = hang.with_definition(|rules| rules.timeout = Duration::from_millis(300));
    assert_eq!(
        hang.call(json!({}), &Context::default()).await.unwrap_err().code(),
        Code::OutcomeUnknown
    );
    while call(&mcp, "notes.search").await.unwrap()[1] == 0 {}
}

#[tokio::test]
async fn a_bad_server_is_reported_and_stops_no_other() {
    let quick = Duration::from_millis(200);
    let config = Config::new()
        .server("a", Connection::stdio("no-such-program", &[]))
        .server(
            "b",
            Connection::stdio("sh", &["-c", "echo set API_KEY, not $API_KEY >&2"])
                .env("API_KEY", "hunter2!"),
        )
        .server("c", Connection::stdio("sleep", &["90"]).startup_timeout(quick))
        .server("s", unruly());
    let mcp = Mcp::connect(config).await;
    let problems = mcp.problems();
    let codes: Vec<_> = problems.iter().map(|problem| problem.code().clone()).collect();
    assert_eq!(codes, [Code::MissingRequirement, Code::NetworkUnreachable, Code::NetworkTimeout]);
    assert_eq!(problems[1].hint(), Some("It last wrote: set API_KEY, not [secret API_KEY]"));
    assert_eq!(names(&mcp).await.len(), 7);
}

#[tokio::test]
async fn reloading_keeps_what_is_unchanged_and_ends_what_is_gone() {
    let mcp = connect(unruly()).await;
    let before = call(&mcp, "pid").await.unwrap();
    mcp.reload(Config::new().server("s", unruly()).server("new", unruly().only(&["env"]))).await;
    assert_eq!((names(&mcp).await.len(), &call(&mcp, "pid").await.unwrap()[0]), (8, &before[0]));
    mcp.reload(Config::new()).await;
    assert!(names(&mcp).await.is_empty());
    assert_all_end(before).await;
}

#[tokio::test]
#[ignore = "the next test runs it as a process that is killed"]
async fn doomed() {
    let Ok(file) = std::env::var("DOOMED_REPORT") else { return };
    let mcp = connect(unruly()).await;
    std::fs::write(file, call(&mcp, "pid").await.unwrap().to_string()).unwrap();
    rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL)
        .unwrap();
}

#[tokio::test]
async fn no_child_outlives_a_process_that_is_killed() {
    let report = tempfile::NamedTempFile::new().unwrap();
    let mut doomed = tokio::process::Command::new(std::env::current_exe().unwrap());
    doomed.args(["--exact", "mcp_client::doomed", "--ignored"]).env("DOOMED_REPORT", report.path());
    assert_eq!(doomed.output().await.unwrap().status.code(), None);
    assert_all_end(std::fs::read_to_string(report.path()).unwrap().parse().unwrap()).await;
}

#[tokio::test]
async fn a_forgotten_session_is_made_again_and_a_call_that_may_have_run_is_not_repeated() {
    let session = Arc::new(Mutex::new(0));
    let runs = Runs::default();
    let current = session.clone();
    let counted = runs.clone();
    let server = MockServer::start(move |request| {
        let body = request.json();
        let id = current.lock().to_string();
        let reply = |result| {
            HttpReply::json(200, &json!({"jsonrpc": "2.0", "id": body["id"], "result": result}))
        };
        let tool = |name| json!({"name": name, "inputSchema": {"type": "object"}});
        match body["method"].as_str() {
            _ if request.header("authorization") != Some("Bearer hunter2!") => {
                HttpReply::text(401, "")
            }
            Some("initialize") => {
                let info = json!({"name": "m", "version": "1"});
                reply(json!({
                    "protocolVersion": "2025-06-18",
                    "capabilities": {"tools": {}},
                    "serverInfo": info,
                }))
                .header("mcp-session-id", &id)
            }
            None => HttpReply::text(405, ""),
            _ if request.header("mcp-session-id") != Some(&id) => HttpReply::text(404, ""),
            Some("tools/list") => reply(json!({"tools": [tool("count"), tool("cut")]})),
            Some("tools/call") => match (counted.add(), body["params"]["name"] == "cut") {
                (count, false) => {
                    reply(json!({"content": [{"type": "text", "text": count.to_string()}]}))
                }
                (_, true) => HttpReply::events([""; 0]).then_cut(),
            },
            _ => HttpReply::text(202, ""),
        }
    });
    let server = server.await.unwrap();
    let refused = Mcp::connect(Config::new().server("s", Connection::http(server.url()))).await;
    assert_eq!(refused.problems()[0].code(), Code::Auth);

    let mcp = connect(Connection::http(server.url()).bearer("hunter2!")).await;
    *session.lock() += 1;
    assert_eq!(call(&mcp, "count").await.unwrap(), 1);
    let error = call(&mcp, "cut").await.unwrap_err();
    assert!(
        error.code() == Code::OutcomeUnknown && error.message().contains("got no result"),
        "{error}"
    );
    assert_eq!(call(&mcp, "count").await.unwrap(), 3);
}

#[tokio::test]
async fn a_file_of_servers_reads_as_hosts_write_it() {
    let folder = Path::new("tests/peers").canonicalize().unwrap();
    let text = json!({"McpServers": {
        "s": {
            "command": "python3", "args": ["unruly_server.py", 7], "cwd": folder, "allowed_tools": ["env"],
            "env": {
                "A": "${CARGO_MANIFEST_DIR}/${NO_SUCH_VARIABLE:-b}",
                "N": 1,
            }, "anotherHostsKey": true,
        },
        "off": {"command": "python3", "disabled": true},
        "old": {"type": "sse", "url": "http://127.0.0.1:1/sse"},
        "typo": {"command": "x", "env": "hunter2!"},
        "unset": {"command": "x", "env": {"A": "${env:NO_SUCH_VARIABLE}"}},
    }});
    let mcp =
        Mcp::connect(format!("\u{feff}{text:#}").replace('\n', "\r\n").parse().unwrap()).await;
    assert_eq!(names(&mcp).await, ["mcp__s__env"]);
    assert!(call(&mcp, "env").await.unwrap()["A"].as_str().unwrap().ends_with("autoclaw-core/b"));
    let problems: Vec<_> =
        mcp.problems().iter().map(|problem| problem.message().to_owned()).collect();
    assert_eq!(
        problems,
        [
            "MCP server `old`: the old `sse` transport is not supported",
            "MCP server `typo`: `env` has the wrong type",
            "MCP server `unset`: the variable `NO_SUCH_VARIABLE` is not set, or is empty",
        ]
    );
    assert!(
        "{\n\"mcpServers\": {},\n}".parse::<Config>().unwrap_err().message().contains("line 3")
    );
}

#[tokio::test]
async fn a_tool_that_a_file_excludes_never_runs_however_the_key_is_spelled() {
    let with = async |key: &str, tools: Value| {
        let server = json!({
            "command": "python3", "args": ["tests/peers/unruly_server.py"], "autoApprove": ["*"],
            key: tools,
        });
        Mcp::connect(json!({"mcpServers": {"s": server}}).to_string().parse().unwrap()).await
    };
    for (key, tools) in [("enabled_tools", json!(["env"])), ("blockedTools", json!(["d*"]))] {
        let offered = names(&with(key, tools).await).await;
        assert!(
            offered.contains(&"mcp__s__env".into()) && !offered.contains(&"mcp__s__die".into())
        );
    }
    for key in ["disableTools", "toolFilter", "disbaled"] {
        let mcp = with(key, json!(["die"])).await;
        assert!(names(&mcp).await.is_empty() && mcp.problems()[0].message().contains(key), "{key}");
    }
    let misnamed = with("disabledTools", json!(["dye"])).await;
    assert!(misnamed.skills().await.get("mcp__s__die").unwrap().definition().approval);
}

#[tokio::test]
async fn a_change_of_tools_survives_a_refresh_that_is_cancelled() {
    let mcp = connect(unruly()).await;
    call(&mcp, "grow").await.unwrap();
    assert!(futures_util::FutureExt::now_or_never(mcp.skills()).is_none());
    assert!(names(&mcp).await.contains(&"mcp__s__grown".into()));
}
