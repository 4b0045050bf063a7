//! Both sides, against the protocol's own servers, client and conformance suite. `.ci/tools`
//! installs them.

use std::{env, process::Stdio};

use autoclaw_core::{
    Value, json,
    local::Process,
    mcp::{Connection, Server},
    message::{Image, Output},
    prelude::*,
    skill::{DynSkill, SkillSource},
};
use autoclaw_testkit::service;
use futures_util::future::join_all;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::{
    fixtures::*,
    mcp_client::{call_with, connect},
    mcp_server::{Answering, served},
};

/// The reference server would listen on every interface, and cannot say which free port it got.
const ON_LOOPBACK: &str = "data:text/javascript,import http from 'node:http';const listen = \
                           http.Server.prototype.listen;http.Server.prototype.listen = function \
                           () {return listen.call(this, 0, '127.0.0.1', () => console.error(`port \
                           ${this.address().port}`));};";

fn package(tools: &str, name: &str) -> String {
    format!("{tools}/node_modules/@modelcontextprotocol/{name}/dist/index.js")
}

async fn use_everything(connection: Connection) {
    let mcp = connect(connection).await;
    let person =
        Answering(|question| if question.contains("full, legal name") { "Ada" } else { "" });
    let cx = Context::default().with_human(person);
    let call = async |tool, arguments| call_with(&mcp, tool, arguments, &cx).await;
    let text = async |tool, arguments| call(tool, arguments).await.unwrap().to_text().into_owned();

    assert!(text("get-sum", json!({"a": 2, "b": "40"})).await.contains("42"));
    assert_eq!(call("get-sum", json!({"a": 2})).await.unwrap_err().code(), Code::InvalidInput);
    assert_eq!(call("get-tiny-image", json!({})).await.unwrap().attachments().len(), 1);
    let weather = call("get-structured-content", json!({"location": "Chicago"})).await.unwrap();
    assert!(weather.value()["temperature"].is_number());
    let listed = call("resources", json!({})).await.unwrap();
    assert!(
        text("resources", json!({"uri": listed.value()["resources"][0]["uri"]})).await.len() > 100
    );
    let elicited = text("trigger-elicitation-request", json!({})).await;
    assert!(elicited.contains("Ada"), "{elicited}");
}

#[tokio::test]
async fn the_reference_server_works_over_both_transports() {
    let Some(tools) = service("AUTOCLAW_TEST_MCP") else { return };
    let everything = package(&tools, "server-everything");
    use_everything(Connection::stdio("node", &[&everything, "stdio"])).await;

    let mut server = tokio::process::Command::new(format!("{tools}/bin/node"));
    server.args(["--import", ON_LOOPBACK, &everything, "streamableHttp"]).env_clear();
    let mut server =
        server.stdout(Stdio::null()).stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut lines = BufReader::new(server.stderr.take().unwrap()).lines();
    let port = loop {
        if let Some(port) = lines.next_line().await.unwrap().unwrap().strip_prefix("port ") {
            break port.to_owned();
        }
    };
    use_everything(Connection::http(format!("http://127.0.0.1:{port}/mcp"))).await;
}

#[tokio::test]
async fn the_reference_time_server_works() {
    let Some(tools) = service("AUTOCLAW_TEST_MCP") else { return };
    let mcp = connect(Connection::stdio(format!("{tools}/python/bin/mcp-server-time"), &[])).await;
    let arguments =
        json!({"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"});
    let converted = call_with(&mcp, "convert_time", arguments, &Context::default()).await.unwrap();
    assert!(converted.to_text().contains("T21:00:00+09:00"));
}

#[tokio::test]
async fn the_python_client_lists_and_calls_a_derived_skill_in_both_eras() {
    let Some(tools) = service("AUTOCLAW_TEST_MCP") else { return };
    let server = Server::new(served()).secret("BANK_KEY", "k").http(0).await.unwrap();
    for mode in ["legacy", "2026-07-28"] {
        let client = Process::new(format!("{tools}/python/bin/python"), "tests/peers");
        let ran = client.args(["official_client.py", &server.url(), mode]).run().await.unwrap();
        let report: Value = ran.success().unwrap().parse().unwrap();
        assert_eq!(report["tools"], json!(["charge", "find_note", "greet"]));
        assert_eq!(report["valid"], json!([false, r#"{"query":"tea"}"#]));
        assert!(
            report["invalid"][0] == true
                && report["invalid"][1].to_string().contains("ERROR_INVALID_INPUT")
        );
        assert_eq!(report["asked"], json!([false, "Hello, Ada."]), "{mode}");
    }
}

async fn assert_conforms(tools: &str, side: [&str; 3], scenario: &str) {
    let folder = tempfile::TempDir::new().unwrap();
    let suite = Process::new("node", folder.path()).arg(package(tools, "conformance")).args(side);
    let ran = suite.args(["--scenario", scenario]).run().await.unwrap();
    let said = format!("{}{}", ran.stdout.text, ran.stderr.text);
    assert!(
        ran.success().is_ok() && said.contains(", 0 failed") && !said.contains("Passed: 0/"),
        "{said}"
    );
}

/// The tools that the suite's scenarios expect.
fn fixture_skills() -> Skills {
    let address = json!({
        "type": "object",
        "properties": {"street": {"type": "string"}, "city": {"type": "string"}},
    });
    let modern = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema", "type": "object", "$defs": {"address": address},
        "properties": {
            "name": {"type": "string"},
            "address": {"$ref": "#/$defs/address"},
        }, "additionalProperties": false,
    });
    Skills::from_iter([
        skill(reads("test_simple_text"), |_, _| async { Ok("Text.") }),
        skill(reads("test_image_content"), |_, _| async {
            Ok(Output::text("A dot.").image(Image::new("image/png", b"\x89PNG")?))
        }),
        skill(reads("test_error_handling"), |_, _| async {
            Err::<(), _>(Error::failed("as it should"))
        }),
        skill(reads("test_elicitation"), |_, cx| async move { cx.ask("Who are you?").await }),
        skill(reads("test_tool_with_progress"), |_, cx| async move {
            for step in ["one", "two", "three"] {
                cx.progress(step);
                tokio::time::sleep(std::time::Duration::from_millis(50)).await;
            }
            Ok(())
        }),
        DynSkill::new(reads("json_schema_2020_12_tool"), modern, |_, _| async { Ok(()) }).unwrap(),
    ])
}

#[tokio::test]
async fn the_server_passes_the_conformance_scenarios_of_its_features() {
    let Some(tools) = service("AUTOCLAW_TEST_MCP") else { return };
    let server = Server::new(fixture_skills()).http(0).await.unwrap();
    let url = server.url();
    let scenarios = [
        "server-initialize",
        "ping",
        "tools-list",
        "tools-call-simple-text",
        "tools-call-image",
        "tools-call-error",
        "tools-call-with-progress",
        "tools-call-elicitation",
        "json-schema-2020-12",
        "server-sse-multiple-streams",
        "dns-rebinding-protection",
    ];
    for pair in scenarios.chunks(2) {
        join_all(
            pair.iter()
                .map(|scenario| assert_conforms(&tools, ["server", "--url", &url], scenario)),
        )
        .await;
    }
}

#[tokio::test]
#[ignore = "the conformance suite runs it, with the URL of a server as the last argument"]
async fn client_under_test() {
    let Some(url) = env::args().next_back().filter(|last| last.starts_with("http")) else { return };
    let mcp = connect(Connection::http(url)).await;
    let cx = Context::default().with_human(Answering(|_| ""));
    for skill in mcp.skills().await.iter() {
        let arguments =
            if skill.name().ends_with("add_numbers") { json!({"a": 5, "b": 3}) } else { json!({}) };
        skill.call(arguments, &cx).await.unwrap();
    }
}

#[tokio::test]
async fn the_client_passes_the_conformance_scenarios_of_its_features() {
    let Some(tools) = service("AUTOCLAW_TEST_MCP") else { return };
    let client = format!(
        "{} --ignored --exact mcp_official::client_under_test",
        env::current_exe().unwrap().display()
    );
    for scenario in ["initialize", "tools_call", "elicitation-sep1034-client-defaults", "sse-retry"]
    {
        assert_conforms(&tools, ["client", "--command", &client], scenario).await;
    }
}
