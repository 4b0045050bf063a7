use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use autoclaw_core::{Value, json, session::SessionId};
use autoclaw_testkit::{
    server::{HttpReply, MockServer},
    service,
};
use futures_util::{StreamExt, stream};

struct Worker {
    process: Child,
    url: String,
    client: reqwest::Client,
}

impl Worker {
    /// Each tenant's token is its name backwards.
    fn start(store: &str, model: &MockServer, tenants: &[&str]) -> Self {
        let tokens: Vec<_> = tenants.iter().map(|name| format!("{name}={}", token(name))).collect();
        let mut process = Command::new(env!("CARGO_BIN_EXE_service"))
            .env_clear()
            .envs([("AUTOCLAW_MODEL", "openai/m"), ("OPENAI_BASE_URL", &model.url())])
            .envs([("AUTOCLAW_STORE", store), ("SERVICE_TOKENS", &tokens.join(",")), ("PORT", "0")])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let url = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        Self { process, url, client }
    }

    async fn request(&self, tenant: &str, path: &str, body: Option<Value>) -> reqwest::Response {
        let url = format!("{}/sessions/{path}", self.url);
        let request = match body {
            Some(body) => self
                .client
                .post(url)
                .header("content-type", "application/json")
                .body(body.to_string()),
            None => self.client.get(url),
        };
        request.bearer_auth(token(tenant)).send().await.unwrap()
    }

    /// The data of a turn's last event.
    async fn turn(&self, tenant: &str, path: &str, body: Value) -> Value {
        let events = self.request(tenant, path, Some(body)).await.text().await.unwrap();
        events.trim().rsplit_once("data: ").expect(&events).1.parse().unwrap()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

fn token(tenant: &str) -> String {
    tenant.chars().rev().collect()
}

/// A scripted model that calls the skill which the user names, and then repeats its result.
async fn model(stall: Arc<AtomicBool>) -> MockServer {
    let server = MockServer::start(move |request| {
        let body = request.json();
        let last = body["messages"].as_array().unwrap().last().unwrap();
        match last["content"].as_str().unwrap() {
            _ if last["role"] == "tool" && stall.load(SeqCst) => HttpReply::silence(),
            result if last["role"] == "tool" => HttpReply::chat_text(result),
            "reimburse" => HttpReply::chat_call("reimburse", json!({"cents": 250})),
            skill => HttpReply::chat_call(skill, "{}"),
        }
    });
    server.await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn an_approval_arrives_by_post_after_a_deploy_and_only_from_its_own_tenant() {
    let folder = tempfile::TempDir::new().unwrap();
    let model = model(Arc::default()).await;
    let store = folder.path().join("service.db").display().to_string();
    let old = Worker::start(&store, &model, &["acme", "rival"]);
    let waiting = old.turn("acme", "s/messages", json!({"text": "reimburse"})).await;
    assert_eq!(waiting["waiting"][0]["approval"]["arguments"], json!({"cents": 250}));
    drop(old);

    let new = Worker::start(&store, &model, &["acme", "rival"]);
    let approval = format!("s/approvals/{}", waiting["waiting"][0]["handle"]);
    for (path, body) in
        [("s", None), ("s/resume", Some(json!({}))), (&approval, Some(json!("allow")))]
    {
        assert_eq!(new.request("rival", path, body.clone()).await.status(), 404);
        assert_eq!(new.request("stranger", path, body).await.status(), 401);
    }
    assert_eq!(new.turn("acme", &approval, json!("allow")).await["outcome"], "answered");
    for (tenant, total) in [("acme", "250"), ("rival", "0")] {
        assert_eq!(new.turn(tenant, "t/messages", json!({"text": "total"})).await["text"], total);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn two_workers_run_a_thousand_sessions_and_one_finishes_what_the_other_left() {
    let Some(store) = service("AUTOCLAW_TEST_POSTGRES") else { return };
    let stall = Arc::new(AtomicBool::new(false));
    let tenant = SessionId::random().to_string();
    let model = model(stall.clone()).await;
    let [doomed, survivor] = [(); 2].map(|()| Worker::start(&store, &model, &[&tenant]));
    let tenant = &tenant;
    let question = || json!({"text": "total"});
    let finished = stream::iter(0..800).for_each_concurrent(50, async |n| {
        let worker = if n % 2 == 0 { &doomed } else { &survivor };
        assert_eq!(worker.turn(tenant, &format!("{n}/messages"), question()).await["text"], "0");
    });
    finished.await;

    stall.store(true, SeqCst);
    for n in 800..1000 {
        doomed.request(tenant, &format!("{n}/messages"), Some(question())).await;
    }
    while model.received().len() < 2000 {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    assert_eq!(survivor.request(tenant, "999/resume", Some(json!({}))).await.status(), 409);
    stall.store(false, SeqCst);
    drop(doomed);

    for n in 0..1000 {
        let kinds = loop {
            let log = survivor.request(tenant, &n.to_string(), None).await.text().await.unwrap();
            let log: Value = log.parse().unwrap();
            let records = log["records"].as_array().unwrap();
            let kinds: Vec<_> = records.iter().map(|r| r["event"]["type"].to_string()).collect();
            let kinds = kinds.join(" ").replace('"', "");
            if kinds.contains("turn_ended") || kinds.contains("turn_failed") {
                break kinds;
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        };
        let resumed = if n < 800 { "" } else { "turn_resumed " };
        assert_eq!(
            kinds,
            format!("prompt turn_started user route reply result {resumed}reply turn_ended")
        );
    }
}
