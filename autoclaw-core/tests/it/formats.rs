//! What each released format wrote. The samples in `tests/formats` are never to be made again.

use std::{
    env,
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use autoclaw_core::{
    agent::AgentBuilder,
    builtin::AskUserQuestion,
    hook::{self, StepDecision},
    human::{Answer, Later, Verdict},
    json,
    message::Output,
    policy::Permissions,
    prelude::*,
    session::{Archive, Event, Origin, Record, SessionId, Tenant, Transcript, open_store},
    skill::{Definition, DynSkill},
    workflow::{Status, Workflow},
};
use autoclaw_testkit::{Scripted, golden};

use crate::{databases::Database, fixtures::*, stores::paying};

async fn sample(folder: &str) -> Transcript {
    let path = format!("tests/formats/{folder}/transcript.jsonl");
    let transcript = Transcript::load(&path).await.unwrap();
    assert_eq!(transcript.events.len(), std::fs::read_to_string(path).unwrap().lines().count() - 2);
    transcript
}

async fn archive(database: &Database) -> Archive {
    Archive::new(database.open().await, Tenant::default())
}

#[tokio::test]
async fn format_1_opens_whole_and_goes_on() {
    for database in Database::each_with("1").await {
        let stored = archive(&database).await.export("kept").await.unwrap();
        assert_eq!(stored.events, sample("1").await.events);

        let model = Scripted::new().say("Done.");
        let session = paying(&database, model.clone()).await;
        let view = session.view().await.unwrap();
        assert_eq!(view.state().get("city").unwrap(), Some("Köln".to_owned()));
        assert_eq!(session.agent().tenant_state().get("plan").await.unwrap(), Some(3));
        let call = view.pending_calls().next().unwrap().handle;
        assert_eq!(session.decide(call, Verdict::Allow).await.unwrap().text, "Done.");
        assert_valid(&model.requests()[0]);
    }
}

#[tokio::test]
async fn a_migrated_session_of_format_1_replays() {
    let recorded = sample("1").await;
    let Event::Prompt(prompt) = &recorded.events[0] else { panic!() };
    let own = |name: &str, rules: fn(Definition) -> Definition| {
        let tool = prompt.tools.iter().find(|tool| tool.name == name).unwrap();
        let rules = rules(Definition::new(name, &tool.description));
        DynSkill::new(rules, tool.parameters.clone(), |_, _| async { Ok("Paid.") }).unwrap()
    };
    let agent = Agent::builder(Scripted::new())
        .system("Be brief.")
        .skill::<AskUserQuestion>()
        .skills(own("note", Definition::read_only))
        .skills(own("pay", Definition::approval));
    let folder = tempfile::TempDir::new().unwrap();
    let mut files = vec!["tests/formats/1/transcript.jsonl".into()];
    for (number, database) in Database::each_with("1").await.iter().enumerate() {
        let file = folder.path().join(format!("{number}.jsonl"));
        archive(database).await.export("kept").await.unwrap().save(&file).await.unwrap();
        files.push(file);
    }
    for file in files {
        let run = golden(file).stub("note").run("pay").replay(agent.clone()).await;
        run.assert_order(&["note", "ask_user_question", "pay", "pay"]);
    }
}

/// The command of 0.1.0 wrote this store, on a scripted model.
#[tokio::test]
async fn what_format_1_kept_in_state_ids_and_text_becomes_part_of_the_log() {
    for database in Database::each_with("1/command").await {
        let archive = archive(&database).await;
        assert_eq!(archive.view("guarded").await.unwrap().permissions(), Permissions::ReadOnly);
        assert_eq!(
            archive.export("picture").await.unwrap().events,
            sample("1/command").await.events
        );
        let logged = json!(archive.records("picture").await.unwrap()).to_string();
        assert!(logged.contains("sha256") && !logged.contains("base64"), "{logged}");
        archive.delete("gift").await.unwrap();
        assert!(archive.view("gift~for-mum").await.is_ok(), "it only looks like a child");
        let [child] = &archive.children("bills").await.unwrap()[..] else { panic!() };
        assert_eq!(archive.view(child).await.unwrap().origin(), Some(&Origin::Delegate));

        let agent = paying(&database, Scripted::new().say("Settled.")).await.agent().clone();
        let as_a_chat = agent.open("bills").resume().await.unwrap_err();
        assert!(as_a_chat.message().contains("a run of a workflow"), "{as_a_chat}");
        let workflow = Workflow::load("tests/formats/1/command/bills.yaml").await.unwrap();
        let run = workflow.run(&agent, "bills").unwrap();
        let Status::Waiting(calls) = run.report().await.unwrap().status else { panic!() };
        run.session().respond(calls[0].handle, Answer::choose(["yes"])).await.unwrap();
        assert_eq!(run.report().await.unwrap().steps["settle"], "Settled.");
        assert_eq!(codes(&agent.open(child)).await, ["ok"]);
        archive.delete("bills").await.unwrap();
        let left = ["gift~for-mum", "guarded", "picture"].map(SessionId::from);
        assert_eq!(archive.list(None, 9).await.unwrap(), left);
    }
}

#[test]
fn a_record_of_format_1_is_upgraded_for_any_store_and_a_later_one_is_refused() {
    let event = json!({"type": "user", "text": "Hi.", "images": [{"media_type": "image/png", "base64": "AAAA"}]});
    let mut record = json!({"seq": 0, "at": 1, "writer": 2, "event": event});
    let Event::User(input) = Record::deserialize(&record).unwrap().event else { panic!() };
    assert_eq!((&*input.text(), input.content.images().count()), ("Hi.", 1));
    record["format"] = json!(3);
    assert!(Record::deserialize(&record).unwrap_err().to_string().contains("has format 3"));
}

#[tokio::test]
async fn a_worker_of_format_1_is_told_to_upgrade_and_changes_nothing() {
    for database in Database::each_with("1").await {
        let archive = archive(&database).await;
        // Each of its reads, leases, appends and deletions begins with one of these.
        let mut statements = vec![
            "SELECT id, len FROM $.sessions WHERE tenant = 'default' AND name = 'kept'",
            "SELECT holder, token FROM $.sessions WHERE tenant = 'default' AND name = 'new'",
        ];
        if database.file().is_none() {
            statements.extend([
                "INSERT INTO $.sessions AS old (tenant, name, holder, token) VALUES ('default', \
                 'new', 1, 1) ON CONFLICT (tenant, name) DO UPDATE SET holder = 1",
                "UPDATE $.sessions SET len = 0 WHERE id = 1",
            ]);
        }
        for statement in statements {
            let error = database.try_execute(statement).await.unwrap_err();
            assert!(error.contains("upgrade AutoClaw"), "{statement}: {error}");
        }
        assert_eq!(archive.export("kept").await.unwrap().events, sample("1").await.events);
    }
}

#[tokio::test]
async fn a_damaged_row_is_not_migrated_into_a_sound_one() {
    for database in Database::each_with("1/command").await {
        database.execute("UPDATE $.events SET body = replace(body, 'dot.png', 'dog.png')").await;
        let archive = archive(&database).await;
        let error = archive.view("picture").await.unwrap_err();
        assert!(error.message().contains("does not match its checksum"), "{error}");
        assert!(archive.view("gift").await.is_ok());
    }
}

#[tokio::test]
#[ignore = "the next test runs it as a process to kill"]
async fn migrator() {
    let Ok(location) = env::var("WORKER_STORE") else { return };
    println!("\nmigrating");
    open_store(&location).await.unwrap();
}

/// Migrates in another process, which is killed after `limit`. Returns how long it ran.
fn migrate(database: &Database, limit: Option<Duration>) -> Duration {
    let mut child = Command::new(env::current_exe().unwrap())
        .args(["--exact", "formats::migrator", "--ignored", "--nocapture"])
        .env("WORKER_STORE", &database.location)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    lines.find(|line| line.as_ref().unwrap() == "migrating").unwrap().unwrap();
    let started = Instant::now();
    if let Some(limit) = limit {
        std::thread::sleep(limit);
        child.kill().unwrap();
    }
    child.wait().unwrap();
    started.elapsed()
}

/// The sample of format 1, with twenty more copies of its session.
async fn twenty_copies() -> Vec<Database> {
    let databases = Database::each_with("1").await;
    let copy = |number| {
        format!(
            "INSERT INTO $.sessions (tenant, name, len, token) VALUES ('default', 'copy {number}', \
             32, 1); INSERT INTO $.events SELECT (SELECT max(id) FROM $.sessions), seq, body, \
             checksum FROM $.events WHERE session = 1;"
        )
    };
    for database in &databases {
        database.execute(&(0..20).map(copy).collect::<String>()).await;
    }
    databases
}

/// `AUTOCLAW_TEST_KILLS` sets the number of points.
#[tokio::test(flavor = "multi_thread")]
async fn a_migration_that_is_killed_at_any_point_loses_nothing() {
    let kills = env::var("AUTOCLAW_TEST_KILLS").map_or(6, |kills| kills.parse().unwrap());
    let expected = sample("1").await.events;
    let whole: Vec<_> = twenty_copies().await.iter().map(|store| migrate(store, None)).collect();
    let mut undone = 0;
    for point in 0..kills {
        for (database, whole) in twenty_copies().await.iter().zip(&whole) {
            migrate(database, Some(*whole * point / kills));
            undone += u32::from(database.try_execute("SELECT len FROM $.sessions").await.is_ok());
            let archive = archive(database).await;
            let ids = archive.list(None, 99).await.unwrap();
            assert_eq!(ids.len(), 21);
            for id in ids {
                assert_eq!(archive.export(id).await.unwrap().events, expected, "point {point}");
            }
        }
    }
    eprintln!("{undone} of {} kills left format 1", kills as usize * whole.len());
    assert!(undone > 0, "no kill came before the commit");
}

/// The agent that wrote the sample of format 2, on a scripted model.
fn clerk(model: Scripted) -> AgentBuilder {
    let note = skill(reads("note"), |_, cx| async move {
        cx.state().update("notes", |notes: &mut Vec<String>| notes.push("word ".repeat(30)))?;
        cx.context::<String>()
    });
    let scan = skill(reads("scan").deferred(), |_, _| async {
        Ok(Output::text("Scanned.").document(pdf("bill.pdf", 2, 0)))
    });
    let pay = skill(writes("pay").approval(), |_, _| async { Ok("Paid.") });
    let load = hook::before_step(|turn| async move {
        turn.load_skills(["scan"]).await?;
        Ok(StepDecision::Proceed)
    });
    let shorten = hook::around_request(|_, call, next| async move {
        let mut response = next.run(call).await?;
        response.parts.retain(|part| part.as_text() != Some("Hm."));
        Ok(response)
    });
    Agent::builder(model)
        .middleware(shorten)
        .skills(Skills::from_iter([note, scan, pay]))
        .hosted_tool("search", json!({"type": "web_search"}))
        .middleware(load)
        .human(Later)
}

#[tokio::test]
async fn format_2_opens_whole_goes_on_and_replays() {
    let transcript = sample("2").await;
    for database in Database::each_with("2").await {
        assert_eq!(
            archive(&database).await.export("kept").await.unwrap().events,
            transcript.events
        );

        let model = Scripted::new().call("note", "{}").say("Done.");
        let agent = clerk(model.clone()).shared_store(database.open().await).build().unwrap();
        let session = agent.open("kept");
        let view = session.view().await.unwrap();
        assert_eq!(view.state().get::<Vec<String>>("notes").unwrap().unwrap().len(), 4);
        assert_eq!(view.permissions(), Permissions::Workspace);
        let call = view.pending_calls().next().unwrap().handle;
        assert_eq!(session.decide(call, Verdict::Allow).await.unwrap().text, "Done.");
        assert_eq!(results(&session).await.pop().unwrap().text(), "ada");
        let requests = model.requests();
        assert!(attachments(&requests[0])[0].blob().unwrap().bytes().unwrap().starts_with(b"%PDF"));
        assert_eq!(agent.archive().children("kept").await.unwrap(), ["helper".into()]);
    }
    golden("tests/formats/2/transcript.jsonl").replay(clerk(Scripted::new())).await;
}
