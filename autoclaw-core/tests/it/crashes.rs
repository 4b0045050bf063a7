//! Turns that are cut off by `kill -9`, a full disk or a restart of the database.

use std::{
    collections::BTreeSet,
    env,
    hash::{DefaultHasher, Hash, Hasher},
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    sync::Arc,
    time::Duration,
};

use autoclaw_core::{
    Value, json,
    message::Message,
    prelude::*,
    provider::Request,
    session::{Store, open_store},
};
use autoclaw_testkit::{Scripted, service};
use parking_lot::Mutex;

use crate::{
    databases::Database,
    fixtures::*,
    sub_agents::{assert_none_is_left_open, calling},
};

const STEPS: usize = 6;

fn hash(value: Value) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.to_string().hash(&mut hasher);
    hasher.finish()
}

/// An agent that tells `report` of each request and each payment as it happens.
fn agent(store: Arc<dyn Store>, report: impl Fn(Value) + Clone + Send + Sync + 'static) -> Agent {
    let asked = report.clone();
    let model = Scripted::new().otherwise(move |request: &Request| {
        assert_valid(request);
        let messages = request.history.iter().map(|entry| entry.message());
        let parts = [json!(request.prompt)].into_iter().chain(messages.clone().map(|m| json!(m)));
        asked(json!({"request": parts.map(hash).collect::<Vec<_>>()}));
        let step = messages.filter(|message| matches!(message, Message::Results(_))).count();
        let calls = ["look", "pay", "file"].map(|skill| (skill, json!({"step": step})));
        Ok(if step < STEPS { Scripted::calls_reply(calls) } else { Scripted::text_reply("Done.") })
    });
    let pay = skill(writes("pay"), move |arguments, _| {
        report(json!({"paid": arguments["step"]}));
        async {
            tokio::time::sleep(Duration::from_millis(1)).await;
            Ok(prose(0, 300))
        }
    });
    let look =
        skill(
            reads("look"),
            |_, cx| async move { cx.state().update("n", |n: &mut usize| *n += 1) },
        );
    let file = skill(writes("file").idempotent(), |_, _| async { Ok(()) });
    Agent::builder(model)
        .skills(Skills::from_iter([look, pay, file]))
        .shared_store(store)
        .build()
        .unwrap()
}

/// An agent whose sub-agent has that one as its own.
fn grandparent(
    store: Arc<dyn Store>,
    report: impl Fn(Value) + Clone + Send + Sync + 'static,
) -> Agent {
    let above = |below: Agent| {
        let below = below.as_skill("below", "Does the work.").unwrap();
        Agent::builder(calling(&["below"]))
            .skills(below)
            .shared_store(store.clone())
            .build()
            .unwrap()
    };
    above(above(agent(store.clone(), report)))
}

#[tokio::test]
#[ignore = "the other tests here run it as a process to kill"]
async fn worker() {
    let (Ok(store), Ok(id)) = (env::var("WORKER_STORE"), env::var("WORKER_SESSION")) else {
        return;
    };
    let build = if id.starts_with("nested") { grandparent } else { agent };
    let agent = build(open_store(&store).await.unwrap(), |line| println!("\n{line}"));
    let mut updates = agent.open(id).send("Go.").stream();
    while let Some(update) = updates.next().await {
        match update {
            Ok(Update::Logged(record)) => {
                println!("\n{}", json!({"logged": [record.seq, hash(json!(record))]}))
            }
            Ok(_) => {}
            Err(error) => println!("\n{}", error.to_json()),
        }
    }
}

/// Runs the worker under `limits`, kills it some microseconds after some lines, and returns them
/// all.
fn run_worker(
    database: &Database,
    id: &str,
    limits: &str,
    kill: Option<(usize, u64)>,
) -> Vec<Value> {
    let mut child = Command::new("sh")
        .args([
            "-c",
            &format!("{limits} exec \"$0\" --exact crashes::worker --ignored --nocapture"),
        ])
        .arg(env::current_exe().unwrap())
        .envs([("WORKER_STORE", database.location.as_str()), ("WORKER_SESSION", id)])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let mut said = Vec::new();
    for line in lines.filter_map(|line| serde_json::from_str(&line.unwrap()).ok()) {
        said.push(line);
        if let Some((_, micros)) = kill.filter(|(lines, _)| *lines == said.len()) {
            std::thread::sleep(Duration::from_micros(micros));
            child.kill().unwrap();
        }
    }
    child.wait().unwrap();
    said
}

/// Finishes the turn of which `before` tells, and checks that nothing was lost or done twice.
/// Returns whether there was anything to finish.
async fn recover(
    database: &Database,
    store: &Arc<dyn Store>,
    id: &str,
    before: Vec<Value>,
) -> bool {
    let after = Arc::<Mutex<Vec<Value>>>::default();
    let report = after.clone();
    let session = agent(store.clone(), move |line| report.lock().push(line)).open(id);
    let unfinished = loop {
        match session.resume().await {
            // The server hears of the closed connection a moment after the kill.
            Err(error) if error.code() == Code::SessionBusy && database.file().is_none() => {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            Err(error) if error.code() == Code::NotFound => break false,
            reply => break reply.unwrap().outcome == Outcome::Answered,
        }
    };
    let all = |lines: &[Value], key| {
        lines.iter().filter_map(|line| line.get(key).cloned()).collect::<Vec<_>>()
    };
    let records = session.records().await.unwrap();
    let after = after.lock().clone();
    for logged in all(&before, "logged") {
        let record = &records[logged[0].as_u64().unwrap() as usize];
        assert_eq!(logged[1], hash(json!(record)), "{id}: an acknowledged event changed");
    }
    let paid = [all(&before, "paid"), all(&after, "paid")].concat();
    assert_eq!(
        paid.iter().map(Value::as_u64).collect::<BTreeSet<_>>().len(),
        paid.len(),
        "{id}: {paid:?}"
    );
    let codes = codes(&session).await;
    let unknown = codes.iter().filter(|code| *code == "ERROR_OUTCOME_UNKNOWN").count();
    assert!(unknown <= 1 && paid.len() + unknown >= STEPS, "{id}: {codes:?}");
    assert_eq!(codes.iter().filter(|code| *code == "ok").count() + unknown, 3 * STEPS, "{id}");
    let view = session.view().await.unwrap();
    assert_eq!((view.is_resumable(), view.state().get("n").unwrap()), (false, Some(STEPS)), "{id}");
    if let (Some(last), Some(next)) =
        (all(&before, "request").last(), all(&after, "request").first())
    {
        assert!(
            next.as_array().unwrap().starts_with(last.as_array().unwrap()),
            "{id}: the prefix moved"
        );
    }
    unfinished
}

/// `AUTOCLAW_TEST_KILLS` sets the number of points.
#[tokio::test(flavor = "multi_thread")]
async fn a_killed_turn_resumes_with_nothing_lost_and_nothing_done_twice() {
    let kills = env::var("AUTOCLAW_TEST_KILLS").map_or(16, |kills| kills.parse().unwrap());
    for database in Database::each().await {
        let store = database.open().await;
        let mut cut_off = 0;
        let lines = run_worker(&database, "whole", "", None).len();
        for seed in 0..kills {
            let mut random = fastrand::Rng::with_seed(seed);
            let id = format!("seed {seed}");
            let point = (random.usize(1..lines - 8), random.u64(..1500));
            let before = run_worker(&database, &id, "", Some(point));
            cut_off += u64::from(recover(&database, &store, &id, before).await);
        }
        eprintln!("{cut_off} of {kills} kills fell inside the turn");
        assert!(cut_off > 0);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_turn_that_fills_the_disk_fails_with_a_code_and_resumes_once_there_is_room() {
    for blocks in [200, 400, 600] {
        let database = Database::sqlite();
        drop(database.open().await);
        let before =
            run_worker(&database, "s", &format!("trap '' XFSZ; ulimit -f {blocks};"), None);
        let error = &before.last().unwrap()["error"];
        assert!(error["code"] == "ERROR_STORAGE" && error["hint"].is_string(), "{before:?}");
        assert!(recover(&database, &database.open().await, "s", before).await);
    }
}

/// A server for one test alone.
struct Server(String);

impl Server {
    fn control(&self, action: &str) -> String {
        let output =
            Command::new(&self.0).arg(action).env("POSTGRES_PORT", "15433").output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.control("stop");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_turn_goes_on_through_a_restart_of_the_database() {
    let Some(script) = service("AUTOCLAW_TEST_POSTGRES_SCRIPT") else { return };
    let server = Arc::new(Server(script));
    let exports = server.control("start").replace('\\', "");
    let url =
        exports.split([' ', '\n']).find_map(|word| word.strip_prefix("AUTOCLAW_TEST_POSTGRES="));
    let database = Database::on_server(url.unwrap()).await;
    let store = database.open().await;
    let lines = Arc::<Mutex<Vec<Value>>>::default();
    let report = lines.clone();
    let restart = Arc::downgrade(&server);
    let agent = agent(store.clone(), move |line| {
        if line["paid"] == 2 {
            restart.upgrade().unwrap().control("restart");
        }
        report.lock().push(line);
    });
    assert_eq!(agent.open("s").send("Go.").await.unwrap().text, "Done.");
    assert_eq!(codes(&agent.open("s")).await, ["ok"; 3 * STEPS]);
    let lines = lines.lock().clone();
    assert!(!recover(&database, &store, "s", lines).await);
}

#[tokio::test]
async fn a_kill_inside_a_sub_agent_repeats_no_effect_and_loses_no_usage() {
    let database = Database::sqlite();
    let store = open_store(&database.location).await.unwrap();
    let lines = run_worker(&database, "nested", "", None).len();
    let mut random = fastrand::Rng::with_seed(17);
    for round in 0..24 {
        let id = format!("nested-{round}");
        let kill = (1 + round * (lines - 2) / 24, random.u64(..4000));
        let said = Arc::new(Mutex::new(run_worker(&database, &id, "", Some(kill))));
        let report = said.clone();
        let agent = grandparent(store.clone(), move |line| report.lock().push(line));
        for session in agent.interrupted(10).await.unwrap() {
            assert_eq!(session.id().as_str(), id, "only the parent is to be resumed");
            let reply = session.resume().await.unwrap();
            assert_eq!((reply.answer().unwrap(), reply.usage.total()), ("Done.", 400));
        }
        let paid: Vec<_> = said.lock().iter().filter_map(|line| line["paid"].as_u64()).collect();
        assert_eq!(paid.len(), BTreeSet::from_iter(&paid).len(), "paid twice in {id}: {paid:?}");
        assert!(paid.len() >= STEPS - 1, "{id} paid only {paid:?}");
        assert_none_is_left_open(&agent.open(id)).await;
    }
}
