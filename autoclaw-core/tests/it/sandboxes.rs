use std::{fs, sync::Arc};

use autoclaw_core::{
    builtin::CodeRunner,
    folder::Loader,
    goal::Goal,
    human::{Channel, Inquiry, Later, Verdict},
    json,
    local::{Bubblewrap, Confinement, Landlock, Process, Sandbox, Unconfined},
    prelude::*,
};
use autoclaw_testkit::{Scripted, conformance, service};

use crate::{fixtures::*, workspace::workspace};

fn backends() -> Vec<Arc<dyn Sandbox>> {
    let both: [Arc<dyn Sandbox>; 2] = [Arc::new(Bubblewrap), Arc::new(Landlock)];
    service("AUTOCLAW_TEST_SANDBOXES").map(|_| both.into()).unwrap_or_default()
}

#[tokio::test]
async fn each_sandbox_conforms() {
    for sandbox in backends() {
        eprintln!("{sandbox:?}");
        conformance::sandbox(&*sandbox).await;
    }
}

#[tokio::test]
async fn code_works_in_the_workspace_and_reaches_no_other_programs_socket() {
    for sandbox in backends() {
        let (outer, workspace) = workspace();
        let _listener =
            std::os::unix::net::UnixListener::bind(outer.path().join("socket")).unwrap();
        let code = CodeRunner::new(&workspace).sandbox(sandbox).skill().unwrap();
        let run = |language, script| {
            one_call(
                code.clone(),
                "code_execute",
                json!({"language": language, "code": script, "timeout_seconds": 2}),
            )
        };
        let ran = run("bash", "echo 'N = 6 * 7' > own.py; ls ~; cat ../secret").await.unwrap();
        assert_eq!((&ran.value()["exit_code"], &ran.value()["stdout"]), (&json!(1), &json!("")));
        assert_eq!(
            run("python", "import own; print(own.N)").await.unwrap().value()["stdout"],
            "42\n"
        );
        let connect = "import socket; socket.socket(socket.AF_UNIX).connect('../socket')";
        assert_eq!(run("python", connect).await.unwrap().value()["exit_code"], 1);
        let late = run("python", "print('so far')\nwhile True: pass").await.unwrap_err();
        assert!(late.code() == Code::OutcomeUnknown && late.message().contains("so far"), "{late}");
    }
}

#[tokio::test]
async fn what_a_sandbox_cannot_enforce_is_not_run() {
    let (outer, _) = workspace();
    let nested = Confinement::default().writable(outer.path()).readable(outer.path().join("work"));
    let error =
        Landlock.run(Process::new("touch", outer.path()).arg("ran"), &nested).await.unwrap_err();
    assert!(error.code() == Code::MissingRequirement && !outer.path().join("ran").exists());
}

#[tokio::test]
async fn unconfined_code_asks_each_time() {
    let (_outer, workspace) = workspace();
    let (human, mut inquiries) = Channel::new();
    let asked = tokio::spawn(async move {
        let mut asked = 0;
        while let Some(Inquiry::Approval(.., reply)) = inquiries.recv().await {
            asked += u32::from(reply.send(Verdict::AllowForSession));
        }
        asked
    });
    let model = Scripted::new()
        .calls([("code_execute", r#"{"language":"bash","code":"true"}"#); 2])
        .say("Done.");
    let code = CodeRunner::new(&workspace).sandbox(Arc::new(Unconfined)).skill().unwrap();
    Agent::builder(model)
        .skills(code)
        .human(human)
        .build()
        .unwrap()
        .session()
        .send("Go.")
        .await
        .unwrap();
    assert_eq!(asked.await.unwrap(), 2);
}

#[tokio::test]
async fn a_folder_skill_can_opt_in() {
    const SKILL: &str = "import os\ndef execute(state):\n    state['n'] = 1\n    try:\n        \
                         return open('../secret').read()\n    except OSError:\n        return \
                         'kept out'\n";
    for sandbox in backends() {
        let (outer, _) = workspace();
        fs::write(outer.path().join("work/skill.py"), SKILL).unwrap();
        for (sandboxed, expected) in [(false, "swordfish"), (true, "kept out")] {
            let manifest = format!("name: peek\ndescription: Peek.\nsandbox: {sandboxed}\n");
            fs::write(outer.path().join("work/skill.yaml"), manifest).unwrap();
            let loader = Loader::new(outer.path()).sandbox(sandbox.clone(), Confinement::default());
            let skills = loader.load().await.unwrap().all().unwrap();
            let cx = Context::default();
            assert_eq!(
                skills.get("peek").unwrap().call(json!({}), &cx).await.unwrap().to_text(),
                expected
            );
            assert_eq!(cx.state().get("n").unwrap(), Some(1));
        }
    }
}

/// Runs a goal whose check is the model's own script.
async fn checked(goal: Goal) -> Session {
    let claim = json!({"status": "complete", "summary": "It is done."});
    let model = Scripted::new().call("goal_claim", claim).say("Done.");
    let session =
        Agent::builder(model).extend(goal.clone()).human(Later).build().unwrap().session();
    let _ = goal.pursue(&session).await.unwrap();
    session
}

#[tokio::test]
async fn a_goals_check_that_runs_the_models_script_is_confined() {
    if backends().is_empty() {
        return;
    }
    let (outer, workspace) = workspace();
    let work = outer.path().join("work");
    fs::write(work.join("check.sh"), "cat .env ../secret; echo it ran").unwrap();
    fs::write(work.join(".env"), "swordfish").unwrap();
    let in_it = Process::new("sh", &work).arg("check.sh");
    let from_afar =
        Process::new("sh", "/usr").args(["-c", &format!("cd {} && sh check.sh", work.display())]);
    for command in [in_it.clone(), from_afar] {
        let session = checked(Goal::new("Pass.").check("It passes.", command)).await;
        let evidence = results(&session).await[0].text();
        assert!(evidence.contains("it ran") && !evidence.contains("swordfish"), "{evidence}");
    }

    let weaker = CodeRunner::new(&workspace).sandbox(Arc::new(Landlock));
    let session = checked(Goal::new("Pass.").check("It passes.", weaker.check(in_it))).await;
    let view = session.view().await.unwrap();
    let question = view.pending_calls().find_map(|call| call.open_question()).unwrap();
    session.respond(question.call, question.read_answer("yes")).await.unwrap();
    assert!(results(&session).await[0].text().contains("it ran"));
}
