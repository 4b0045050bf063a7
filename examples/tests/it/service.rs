use std::{
    io::{BufRead, BufReader},
    path::Path,
    process::{Child, Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use autoclaw_core::{
    Value, json,
    session::{Archive, SessionId, open_store},
};
use autoclaw_testkit::{server::MockServer, service};
use futures_util::{StreamExt, stream};

use crate::obedient_model;

struct Worker {
    process: Child,
    url: String,
    client: reqwest::Client,
}

impl Worker {
    /// Each caller is `tenant/user`, which is also their token. A request costs a cent.
    fn start(store: &str, model: &MockServer, callers: &[&str], daily_dollars: &str) -> Self {
        let tokens: Vec<_> = callers.iter().map(|caller| format!("{caller}={caller}")).collect();
        let mut process = Command::new(env!("CARGO_BIN_EXE_service"))
            .env_clear()
            .envs([("AUTOCLAW_MODEL", "openai/m"), ("OPENAI_BASE_URL", &model.url())])
            .envs([("AUTOCLAW_STORE", store), ("SERVICE_TOKENS", &tokens.join(",")), ("PORT", "0")])
            .envs([("SERVICE_PRICE", "0,10000"), ("SERVICE_DAILY_DOLLARS", daily_dollars)])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let url = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        Self { process, url, client }
    }

    /// Posts an AG-UI run with `fields`.
    async fn run(&self, caller: &str, chat: &str, mut fields: Value) -> reqwest::Response {
        fields["threadId"] = chat.into();
        fields["runId"] = "run".into();
        let request = self.client.post(format!("{}/ag-ui", self.url)).bearer_auth(caller);
        let request = request.header("content-type", "application/json").body(fields.to_string());
        request.send().await.unwrap()
    }

    async fn events(&self, caller: &str, chat: &str, fields: Value) -> Vec<Value> {
        let body = self.run(caller, chat, fields).await.text().await.unwrap();
        body.lines().filter_map(|line| line.strip_prefix("data: ")?.parse().ok()).collect()
    }

    /// The last words that answer `text`.
    async fn ask(&self, caller: &str, chat: &str, text: &str) -> Value {
        let events = self.events(caller, chat, saying(text)).await;
        let last = events.iter().rfind(|event| event["type"] == "TEXT_MESSAGE_CONTENT");
        last.map_or_else(|| json!(events), |event| event["delta"].clone())
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

fn saying(text: &str) -> Value {
    json!({"messages": [{"id": SessionId::random(), "role": "user", "content": text}]})
}

fn sqlite(folder: &tempfile::TempDir) -> String {
    folder.path().join("service.db").display().to_string()
}

#[tokio::test(flavor = "multi_thread")]
async fn the_makers_own_clients_drive_two_workers() {
    let Some(packages) = service("AUTOCLAW_TEST_CLIENTS") else { return };
    let folder = tempfile::TempDir::new().unwrap();
    let model = obedient_model::start(Arc::default()).await;
    let callers = ["acme/ada", "acme/bo"];
    let workers = [(); 2].map(|()| Worker::start(&sqlite(&folder), &model, &callers, "100"));

    // Node looks for a script's packages beside it.
    for script in
        std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/clients")).unwrap()
    {
        let script = script.unwrap();
        std::fs::copy(script.path(), folder.path().join(script.file_name())).unwrap();
    }
    let mut node = Command::new("sh");
    node.args(["-c", "ln -s \"$0/node_modules\" . && node --test --test-timeout=60000", &packages]);
    node.current_dir(&folder)
        .envs([("WORKER", &workers[0].url), ("OTHER_WORKER", &workers[1].url)]);
    let output = tokio::task::spawn_blocking(move || node.output().unwrap()).await.unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && !report.contains("pass 0"), "{report}");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_approval_arrives_after_a_deploy_and_only_from_its_own_user() {
    let folder = tempfile::TempDir::new().unwrap();
    let model = obedient_model::start(Arc::default()).await;
    let callers = ["acme/ada", "acme/bo", "rival/ada"];
    let old = Worker::start(&sqlite(&folder), &model, &callers, "100");
    let order = r#"!expenses {"task": "!reimburse {\"cents\": 250}"}"#;
    let last = old.events("acme/ada", "c", saying(order)).await.pop().unwrap();
    let interrupt = &last["outcome"]["interrupts"][0];
    assert_eq!(interrupt["metadata"]["arguments"], json!({"cents": 250}));
    drop(old);

    let new = Worker::start(&sqlite(&folder), &model, &callers, "100");
    let reply = json!({"interruptId": interrupt["id"], "status": "resolved", "payload": {"approved": true}});
    let approve = || json!({"resume": [reply]});
    for (caller, status) in [
        ("acme/bo", 404),
        ("rival/ada", 404),
        ("stranger", 401),
        ("acme/ada", 200),
        ("acme/ada", 404),
    ] {
        let response = new.run(caller, "c", approve()).await;
        assert_eq!(response.status(), status);
        response.text().await.unwrap();
    }
    for (caller, total) in callers.into_iter().zip(["250", "0", "0"]) {
        assert_eq!(new.ask(caller, "d", r#"!expenses {"task": "!total {}"}"#).await, total);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_tenant_that_has_spent_its_limit_is_stopped_and_no_other_is() {
    let folder = tempfile::TempDir::new().unwrap();
    let model = obedient_model::start(Arc::default()).await;
    let worker =
        Worker::start(&sqlite(&folder), &model, &["acme/ada", "acme/bo", "rival/cy"], "0.04");
    assert_eq!(worker.ask("acme/ada", "c", r#"!expenses {"task": "!total {}"}"#).await, "0");
    let last = worker.events("acme/bo", "c", saying("Hello.")).await.pop().unwrap();
    assert_eq!((&last["type"], &last["code"]), (&json!("RUN_ERROR"), &json!("ERROR_QUOTA")));
    assert_eq!(worker.ask("rival/cy", "c", "!fleet_tasks_list {}").await, "[]");
}

#[tokio::test(flavor = "multi_thread")]
async fn two_workers_run_a_thousand_sessions_and_one_finishes_what_the_other_left() {
    let Some(store) = service("AUTOCLAW_TEST_POSTGRES") else { return };
    let stall = Arc::new(AtomicBool::new(false));
    let tenant = SessionId::random().to_string();
    let caller = &format!("{tenant}/ada");
    let model = obedient_model::start(stall.clone()).await;
    let [doomed, survivor] = [(); 2].map(|()| Worker::start(&store, &model, &[caller], "100"));
    let question = "!it_tasks_list {}";
    let finished = stream::iter(0..800).for_each_concurrent(50, async |n| {
        let worker = if n % 2 == 0 { &doomed } else { &survivor };
        assert_eq!(worker.ask(caller, &n.to_string(), question).await, "[]");
    });
    finished.await;

    stall.store(true, SeqCst);
    for n in 800..1000 {
        doomed.run(caller, &n.to_string(), saying(question)).await;
    }
    while model.received().len() < 2000 {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    assert_eq!(survivor.run(caller, "999", json!({})).await.status(), 409);
    stall.store(false, SeqCst);
    drop(doomed);

    let archive = Archive::new(open_store(&store).await.unwrap(), tenant);
    for n in 0..1000 {
        let kinds = loop {
            let records = archive.records(format!("ada/{n}")).await.unwrap();
            let kinds =
                records.iter().skip(1).map(|record| json!(record.event)["type"].to_string());
            let kinds = kinds.collect::<Vec<_>>().join(" ").replace('"', "");
            if kinds.contains("turn_ended") || kinds.contains("turn_failed") {
                break kinds;
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        };
        let resumed = if n < 800 { "" } else { "turn_resumed " };
        let ending = kinds.split_once(" reply ").unwrap().1;
        assert_eq!(ending, format!("result {resumed}reply turn_ended"));
    }
}
