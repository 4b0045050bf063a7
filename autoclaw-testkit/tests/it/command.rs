use autoclaw_core::{Value, json, session::Transcript};
use autoclaw_testkit::server::{HttpReply, MockServer};
use tokio::process::Command;

pub(crate) struct Ran {
    pub(crate) status: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Ran {
    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|_| panic!("{}{}", self.stdout, self.stderr))
    }

    #[track_caller]
    pub(crate) fn failure(&self) -> (i32, String) {
        (self.status, self.json()["error"]["code"].as_str().unwrap_or("none").into())
    }
}

/// Runs the command in an empty home, with nothing in its environment but `PATH` and `variables`.
pub(crate) async fn autoclaw(arguments: &[&str], variables: &[(&str, &str)]) -> Ran {
    let home = tempfile::TempDir::new().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_autoclaw"));
    command
        .args(arguments)
        .env_clear()
        .env("HOME", home.path())
        .env("PATH", std::env::var_os("PATH").unwrap());
    let output = command
        .envs(variables.iter().copied())
        .stdin(std::process::Stdio::null())
        .output()
        .await
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran {
        status: output.status.code().unwrap(),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

pub(crate) async fn against(server: &MockServer, arguments: &[&str]) -> Ran {
    autoclaw(&[arguments, &["--model", "openai/m", "--base-url", &server.url()]].concat(), &[])
        .await
}

#[tokio::test]
async fn ask_prints_the_reply_as_one_json_value() {
    let busy = HttpReply::text(503, "").header("retry-after", "0");
    let server = MockServer::script([busy, HttpReply::chat_call("f", r#"{"a":1}"#)]).await.unwrap();
    let ran = against(&server, &["ask", "--json", "hi"]).await;
    let usage = json!({"input": 0, "output": 0, "cache_read": 0, "cache_write": 0});
    let calls = json!([{"id": null, "name": "f", "arguments": {"a": 1}}]);
    assert_eq!(
        ran.json(),
        json!({
            "text": "",
            "reasoning": "",
            "tool_calls": calls,
            "finish": "tool_calls",
            "usage": usage,
        })
    );
    assert!(ran.status == 0 && ran.stderr.contains("ERROR_OVERLOADED"));
}

#[tokio::test]
async fn a_model_cannot_command_the_terminal() {
    let server = MockServer::start(|_| HttpReply::chat_text("a\u{1b}[2J\u{9b}b")).await.unwrap();
    for command in ["ask", "run"] {
        assert_eq!(against(&server, &[command, "hi"]).await.stdout, "a\\u{1b}[2J\\u{9b}b\n");
        assert!(
            !against(&server, &[command, "--json", "hi"])
                .await
                .stdout
                .contains(['\u{1b}', '\u{9b}'])
        );
    }
}

#[tokio::test]
async fn run_takes_a_turn_and_records_it() {
    let server =
        MockServer::script([HttpReply::chat_call("nope", "{}"), HttpReply::chat_text("Done.")])
            .await
            .unwrap();
    let folder = tempfile::TempDir::new().unwrap();
    let file = folder.path().join("run.jsonl");
    let ran = against(
        &server,
        &["run", "--json", "--system", "Be brief.", "--record", file.to_str().unwrap(), "hi"],
    )
    .await;
    assert_eq!(
        (ran.status, &ran.json()["text"], &ran.json()["steps"]),
        (0, &json!("Done."), &json!(2))
    );
    assert!(ran.stderr.contains("ERROR_TOOL_NOT_FOUND"));
    assert_eq!(server.received()[0].json()["messages"][0]["content"], "Be brief.");
    assert_eq!(Transcript::load(file).await.unwrap().header.route.model, "openai/m");
}

#[tokio::test]
async fn the_exit_status_tells_failure_from_wrong_usage() {
    let server = MockServer::start(|_| HttpReply::chat_call("nope", "{}")).await.unwrap();
    assert_eq!(
        against(&server, &["run", "--json", "--max-steps", "1", "hi"]).await.failure(),
        (1, "ERROR_BUDGET_EXCEEDED".into())
    );
    for wrong in [
        &["ask", "--json", "hi"][..],
        &["ask", "--json", "--model", "gpt-5", "hi"],
        &["--json", "frobnicate"],
    ] {
        assert_eq!(autoclaw(wrong, &[]).await.failure(), (2, "ERROR_CONFIG".into()));
    }
    assert_eq!(against(&server, &["run"]).await.status, 2);
}

#[tokio::test]
async fn a_dead_local_server_sends_nothing_to_a_proxy_or_another_vendor() {
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let dead = format!("http://{}/v1", closed.local_addr().unwrap());
    let elsewhere = MockServer::start(|_| HttpReply::chat_text("from the cloud")).await.unwrap();
    let url = elsewhere.url();
    let variables = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "OPENAI_BASE_URL", "OPENAI_API_KEY"]
        .map(|name| (name, &*url));
    let ran = autoclaw(
        &["run", "--json", "--retries", "0", "--model", "llamacpp/m", "--base-url", &dead, "hi"],
        &variables,
    )
    .await;
    assert_eq!(ran.failure(), (1, "ERROR_NETWORK_UNREACHABLE".into()));
    assert!(
        ran.stdout.contains(&dead)
            && ran.json()["error"]["hint"].is_string()
            && elsewhere.received().is_empty()
    );
}

#[tokio::test]
async fn a_key_goes_only_where_it_was_meant_to() {
    let server = MockServer::start(|_| HttpReply::chat_text("ok")).await.unwrap();
    let url = server.url();
    let key = ("OPENAI_API_KEY", "sk-from-the-environment\n");
    let ask =
        ["ask", "--model", "openai/m", "hi", "--base-url", &url, "--api-key-env", "OPENAI_API_KEY"];
    autoclaw(&ask[..6], &[key]).await;
    autoclaw(&ask, &[key]).await;
    autoclaw(&ask[..4], &[key, ("OPENAI_BASE_URL", &url)]).await;
    let sent: Vec<_> = server
        .received()
        .iter()
        .map(|request| request.header("authorization").map(String::from))
        .collect();
    let bearer = Some("Bearer sk-from-the-environment".to_owned());
    assert_eq!(sent, [None, bearer.clone(), bearer]);
}

#[tokio::test]
async fn inspect_shows_what_the_file_holds_and_keeps_markup_as_text() {
    let markup = "</title></svg><script>alert(1)</script><img src=x>";
    let server =
        MockServer::script([HttpReply::chat_call(markup, "{}"), HttpReply::chat_text(markup)])
            .await
            .unwrap();
    let folder = tempfile::TempDir::new().unwrap();
    let [file, page] =
        ["run.jsonl", "run.html"].map(|name| folder.path().join(name).display().to_string());
    against(&server, &["run", "--record", &file, markup]).await;

    let figures = autoclaw(&["inspect", &file, "--json"], &[]).await.json();
    assert_eq!(
        (&figures["totals"]["steps"], &figures["totals"]["cache_read"]),
        (&json!(2), &Value::Null)
    );
    let shown = autoclaw(&["inspect", &file, "--html", &page], &[]).await.stdout;
    assert!(
        shown.contains("ERROR_TOOL_NOT_FOUND") && shown.contains("unknown hit rate"),
        "{shown}"
    );
    let page = std::fs::read_to_string(page).unwrap();
    assert!(page.contains("&lt;script&gt;") && !page.contains("<script") && !page.contains("<img"));
}

#[tokio::test]
async fn a_files_bytes_say_how_it_is_attached_and_any_other_is_refused_before_a_request() {
    let server = MockServer::start(|_| HttpReply::chat_text("Seen.")).await.unwrap();
    let folder = tempfile::TempDir::new().unwrap();
    let run = async |model: &str, name: &str, bytes: &[u8]| {
        let file = folder.path().join(name);
        std::fs::write(&file, bytes).unwrap();
        let url = server.url();
        let flags = ["run", "--json", "--store", "memory", "--model", model, "--base-url", &url];
        autoclaw(&[&flags[..], &["--attach", file.to_str().unwrap(), "Look."]].concat(), &[]).await
    };
    let pdf = b"%PDF-1.4\n\
        1 0 obj <</Type /Catalog /Pages 2 0 R>> endobj\n\
        2 0 obj <</Type /Pages /Kids [3 0 R] /Count 1>> endobj\n\
        3 0 obj <</Type /Page /Parent 2 0 R /MediaBox [0 0 9 9]>> endobj\n\
        trailer <</Root 1 0 R>>\n%%EOF\n";
    let refused = [
        (run("openai/model", "notes.txt", b"words").await, "ERROR_INVALID_INPUT"),
        (run("openai/model", "empty.pdf", b"").await, "ERROR_INVALID_INPUT"),
        (run("openai/model", "cut.pdf", &pdf[..20]).await, "ERROR_INVALID_INPUT"),
        (run("groq/model", "lease.pdf", pdf).await, "ERROR_INVALID_REQUEST"),
    ];
    for (ran, code) in refused {
        assert_eq!(ran.failure(), (1, code.into()));
    }
    assert!(server.received().is_empty());

    run("openai/model", "lease.png", pdf).await;
    run("openai/model", "door.pdf", b"\x89PNG\r\n\x1a\n").await;
    let sent = |index: usize| server.received()[index].json()["messages"][0]["content"][1].take();
    assert_eq!(sent(0)["file"]["filename"], "lease.png.pdf");
    assert!(sent(1)["image_url"]["url"].as_str().unwrap().starts_with("data:image/png;"));
}
