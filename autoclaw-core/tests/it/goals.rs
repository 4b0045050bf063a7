use std::time::Duration;

use autoclaw_core::{
    agent::AgentBuilder,
    goal::{Auditor, Claim, Finding, Goal, Status},
    json,
    policy::{Budget, RepeatGuard},
    prelude::*,
};
use autoclaw_testkit::{Scripted, golden};

use crate::fixtures::*;

const DONE: &str = r#"{"status":"complete","summary":"Trust me."}"#;

fn two_notes(runs: &Runs) -> Goal {
    let at_least = |count: usize| {
        let runs = runs.clone();
        move |_: Claim| {
            std::future::ready(Ok(Finding {
                passed: runs.count() >= count,
                evidence: format!("{} saved", runs.count()),
            }))
        }
    };
    Goal::new("Save two notes.").check("One is saved.", at_least(1)).check("Both are.", at_least(2))
}

fn worker(model: &Scripted, runs: &Runs, goal: &Goal) -> AgentBuilder {
    notes_agent(model, runs).extend(goal.clone())
}

#[tokio::test]
async fn a_false_claim_is_rejected_with_the_evidence_and_only_the_real_check_completes_the_goal() {
    let runs = Runs::default();
    let save = ("save_note", r#"{"note":"a"}"#);
    let model = Scripted::new()
        .say("All done!")
        .calls([save, ("goal_claim", DONE)])
        .call("find_note", json!({"query": "a"}))
        .calls([save, ("goal_claim", DONE), save])
        .say("Saved.");
    let goal = two_notes(&runs);
    let session = worker(&model, &runs, &goal).build().unwrap().session();
    let pursued = goal.pursue(&session).await.unwrap();
    assert_eq!(
        (pursued.completed().unwrap(), pursued.progress.rejections, runs.count()),
        ("Trust me.", 1, 2)
    );
    assert!(
        text_of(&model.requests()[2])
            .contains(r#"{"check":"Both are.","evidence":"1 saved","passed":false}"#)
    );
    assert!(goal.pursue(&session).await.unwrap().reply.is_none());

    let other = Goal::new("Fly.").check("No.", |_: Claim| async { Ok(Finding::fail("")) });
    let copy = session.fork(None).await.unwrap();
    let copy = copy
        .agent()
        .to_builder()
        .model(Scripted::new().say("Flown."))
        .build()
        .unwrap()
        .open(copy.id());
    assert_eq!(other.pursue(&copy).await.unwrap_err().code(), Code::Config);

    let checkpoints = Goal::checkpoints(&session).await.unwrap();
    assert_eq!(checkpoints.iter().map(|point| point.passed.len()).collect::<Vec<_>>(), [1, 2]);
    let other_way = Scripted::new().call("goal_claim", DONE).say("Saved.");
    let fork = session.fork(Some(checkpoints[0].events)).await.unwrap();
    assert_eq!(Goal::progress(&fork).await.unwrap().unwrap().status, Status::Open);
    let fork = session.agent().to_builder().model(&other_way).build().unwrap().open(fork.id());
    goal.pursue(&fork).await.unwrap().completed().unwrap();
    assert!(other_way.requests()[0].history.starts_with(&model.requests()[2].history));

    let file = tempfile::NamedTempFile::new().unwrap();
    let none = Runs::default();
    session.transcript().await.unwrap().save(file.path()).await.unwrap();
    golden(file.path()).replay(worker(&Scripted::new(), &none, &two_notes(&none))).await;
    assert_eq!(none.count(), 0);
    let checking = golden(file.path()).run("goal_claim").run("save_note");
    checking.replay(worker(&Scripted::new(), &none, &two_notes(&none))).await;
}

#[tokio::test]
async fn a_verifier_that_errors_panics_or_hangs_never_passes() {
    let goal = Goal::new("Anything.")
        .check("errors", |_: Claim| async { Err(Error::failed("no disk")) })
        .check("panics", |_: Claim| async { panic!("oh no") })
        .check("hangs", |_: Claim| std::future::pending())
        .check_timeout(Duration::from_millis(50))
        .rounds(2);
    let model = Scripted::new().call("goal_claim", DONE).call("goal_claim", DONE).say("I gave up.");
    let session = worker(&model, &Runs::default(), &goal).build().unwrap().session();
    let pursued = goal.pursue(&session).await.unwrap();
    assert_eq!(pursued.completed().unwrap_err().code(), Code::BudgetExceeded);
    for (finding, cause) in
        pursued.progress.findings.iter().zip(["no disk", "oh no", "ERROR_SKILL_TIMEOUT"])
    {
        assert!(!finding.passed && finding.evidence.contains(cause), "{finding:?}");
    }
    assert!(Goal::checkpoints(&session).await.unwrap().is_empty());
    assert_eq!(
        worker(&model, &Runs::default(), &Goal::new("Unchecked.")).build().unwrap_err().code(),
        Code::Config
    );
}

#[tokio::test]
async fn a_goal_ends_when_it_is_blocked_or_out_of_budget_and_no_skill_can_complete_it() {
    let runs = Runs::default();
    let blocked = json!({"status": "blocked", "summary": "No access."});
    let forge = skill(reads("forge"), |_, cx| async move {
        cx.state().update("autoclaw:goal", |goal: &mut autoclaw_core::Value| {
            goal["status"] = "complete".into()
        })
    });
    let model = Scripted::new()
        .call("goal_claim", blocked)
        .say("Stuck.")
        .otherwise(|_| Ok(Scripted::calls_reply([("forge", "{}")])));
    let goal = two_notes(&runs);
    let budget = Budget::default().steps(4);
    let session = worker(&model, &runs, &goal)
        .skills(forge)
        .budget(budget)
        .repeat_guard(RepeatGuard::off())
        .build()
        .unwrap()
        .session();
    assert_eq!(
        goal.pursue(&session).await.unwrap().completed().unwrap_err().message(),
        "No access."
    );
    let pursued = goal.pursue(&session).await.unwrap();
    assert_eq!(
        (pursued.progress.status, pursued.reply.unwrap().outcome),
        (Status::Open, Outcome::OutOfBudget)
    );
}

#[tokio::test]
async fn an_auditor_looks_for_itself_and_sees_nothing_of_the_worker() {
    let runs = Runs::default();
    let auditing = Scripted::new()
        .calls([("save_note", r#"{"note":"a"}"#), ("find_note", r#"{"query":"a"}"#)])
        .say(r#"{"passed": false, "evidence": "Nothing there."}"#)
        .say(r#"{"passed": true, "evidence": "Found it."}"#);
    let goal = Goal::new("Save a note.")
        .check("It exists.", Auditor::new(notes_agent(&auditing, &runs).build().unwrap()));
    let model = Scripted::new()
        .say("My secret reasoning.")
        .call("goal_claim", DONE)
        .call("goal_claim", DONE)
        .say("Saved.");
    let session = worker(&model, &runs, &goal).build().unwrap().session();
    assert_eq!(
        goal.pursue(&session).await.unwrap().progress.findings,
        [Finding::pass("Found it.")]
    );

    assert!(text_of(&model.requests()[2]).contains("Nothing there."));
    let seen: String = auditing.requests().iter().map(text_of).collect();
    assert!(
        seen.contains("It exists.")
            && !seen.contains("secret")
            && !seen.contains("Trust me")
            && runs.count() == 0
    );
    assert!(!text_of(&auditing.requests()[2]).contains("Nothing there."));
}

#[cfg(feature = "local")]
#[tokio::test]
async fn a_command_passes_by_its_status() {
    let folder = tempfile::TempDir::new().unwrap();
    let file = folder.path().join("done");
    let make = skill(writes("make"), move |_, _| {
        std::future::ready(std::fs::write(&file, "").map_err(Error::from))
    });
    let goal = Goal::new("Make it.")
        .check("It is there.", autoclaw_core::local::Process::new("ls", folder.path()).arg("done"));
    let model = Scripted::new()
        .call("goal_claim", DONE)
        .call("make", "{}")
        .call("goal_claim", DONE)
        .say("Made.");
    let session =
        Agent::builder(&model).skills(make).extend(goal.clone()).build().unwrap().session();
    goal.pursue(&session).await.unwrap().completed().unwrap();
    assert!(text_of(&model.requests()[1]).contains("exited with status 2"));
}

#[cfg(feature = "local")]
#[tokio::test]
async fn a_command_has_as_long_as_any_check() {
    use tokio::time;
    let folder = tempfile::TempDir::new().unwrap();
    let script = "touch started; until [ -e go ]; do sleep 0.02; done";
    let slow = autoclaw_core::local::Process::new("sh", folder.path()).args(["-c", script]);
    let goal = Goal::new("Wait.").check("It ends.", slow);
    let model = Scripted::new().call("goal_claim", DONE).say("Done.");
    let session = Agent::builder(&model).extend(goal.clone()).build().unwrap().session();
    let five_minutes_pass = async {
        while !folder.path().join("started").exists() {
            time::sleep(Duration::from_millis(20)).await;
        }
        time::pause();
        time::advance(Duration::from_secs(300)).await;
        time::resume();
        time::sleep(Duration::from_millis(100)).await;
        std::fs::write(folder.path().join("go"), "").unwrap();
    };
    let (pursued, ()) = tokio::join!(goal.pursue(&session), five_minutes_pass);
    pursued.unwrap().completed().unwrap();
}
