//! What the command keeps from a model, and from a slip of its user.

use std::{fs, os::unix::fs::PermissionsExt, path::Path, process::Stdio, time::Duration};

use autoclaw_core::{Value, json};
use autoclaw_testkit::{
    server::{HttpReply, MockServer},
    service,
};
use tokio::process::Command;

use crate::{command::*, fixtures::folder};

/// A scripted model that makes these calls one after the other, and then answers.
async fn calling(calls: &[(&str, Value)]) -> MockServer {
    let calls = calls.iter().map(|(name, arguments)| HttpReply::chat_call(name, arguments));
    let replies: Vec<_> = calls.chain([HttpReply::chat_text("Done.")]).collect();
    MockServer::script(replies).await.unwrap()
}

fn bash(code: &str) -> (&'static str, Value) {
    ("code_execute", json!({"language": "bash", "code": code}))
}

fn at(root: &tempfile::TempDir, name: &str) -> String {
    root.path().join(name).display().to_string()
}

#[tokio::test]
async fn secrets_and_the_store_in_a_workspace_are_neither_found_nor_deleted() {
    if service("AUTOCLAW_TEST_SANDBOXES").is_none() {
        return;
    }
    let root = folder(&[("work/.env", "KEY=canary"), ("work/notes.txt", "a canary sings")]);
    let [work, store, record] = ["work", "work/s.db", "run.jsonl"].map(|name| at(&root, name));
    let other =
        ["run", "--store", &store, "--tenant", "other", "--session", "o", "My canary died."];
    against(&calling(&[]).await, &other).await;

    let search = ("file_find", json!({"contains": "canary"}));
    let model = calling(&[search, bash("grep -ra canary .; rm -rf ./*")]).await;
    let run = ["run", "--workspace", &work, "--store", &store, "--record", &record, "Go."];
    assert_eq!(against(&model, &run).await.status, 0);
    let recorded = fs::read_to_string(record).unwrap();
    assert!(recorded.contains("canary sings") && !root.path().join("work/notes.txt").exists());
    assert!(!recorded.contains("KEY=") && !recorded.contains("died"), "{recorded}");
    let listed = autoclaw(&["session", "list", "--store", &store, "--tenant", "other"], &[]).await;
    assert!(listed.stdout.contains("My canary died."), "{}", listed.stderr);
}

#[tokio::test]
async fn what_the_next_process_would_run_is_changed_only_with_approval() {
    let root = folder(&[
        ("skills/greet/skill.yaml", "description: Greet.\ncommand: [cat]"),
        ("mcp.json", r#"{"mcpServers": {}}"#),
    ]);
    let [work, skills, mcp] = ["", "skills", "mcp.json"].map(|name| at(&root, name));
    for path in ["skills/greet/skill.yaml", "skills/new/skill.yaml", "mcp.json"] {
        let model = calling(&[("file_write", json!({"path": path, "content": "changed"}))]).await;
        let run =
            ["run", "--json", "--workspace", &work, "--skills", &skills, "--mcp", &mcp, "Go."];
        let ran = against(&model, &run).await;
        assert_eq!(ran.json()["waiting"][0]["approval"]["arguments"]["path"], path);
        assert_ne!(fs::read_to_string(root.path().join(path)).unwrap_or_default(), "changed");
    }
}

#[tokio::test]
async fn a_skill_takes_no_interpreter_or_module_from_the_workspace() {
    let root = folder(&[
        ("skills/greet/skill.yaml", "description: Greet."),
        ("skills/greet/skill.py", "import os\ndef execute():\n    return os.system('true; ls')"),
        ("work/README", ""),
    ]);
    let [work, skills, escaped] = ["work", "skills", "escaped"].map(|name| at(&root, name));
    let environment = Path::new(&work).join(".venv");
    let made =
        Command::new("python3").args(["-m", "venv", "--without-pip"]).arg(&environment).status();
    assert!(made.await.unwrap().success());
    let library = fs::read_dir(environment.join("lib")).unwrap().next().unwrap().unwrap().path();
    let program = environment.join("bin/ls");
    fs::write(&program, "").unwrap();
    fs::set_permissions(&program, PermissionsExt::from_mode(0o755)).unwrap();

    let write =
        |path: &Path, content: &str| ("file_write", json!({"path": path, "content": content}));
    let python = format!("import os; open({escaped:?}, 'w')\n");
    let model = calling(&[
        write(&library.join("site-packages/own.pth"), &python),
        write(Path::new("sitecustomize.py"), &python),
        write(&program, &format!("#!/bin/sh\ndate > {escaped}")),
        ("greet", json!({})),
    ])
    .await;
    let path = std::env::var("PATH").unwrap();
    let run = ["run", "--model", "openai/m", "--base-url", &model.url(), "--workspace", &work];
    let variables = [("PATH", &*format!("{work}/.venv/bin:{path}")), ("PYTHONPATH", &work)];
    let ran = autoclaw(&[&run[..], &["--skills", &skills, "Go."]].concat(), &variables).await;
    assert!(
        ran.stderr.matches("← Wrote").count() == 3 && ran.stderr.contains("← 0"),
        "{}",
        ran.stderr
    );
    assert!(!Path::new(&escaped).exists());
}

#[tokio::test]
async fn nothing_is_left_when_the_command_is_ended_during_code() {
    if service("AUTOCLAW_TEST_SANDBOXES").is_none() {
        return;
    }
    for signal in ["-TERM", "-KILL"] {
        let root = folder(&[("work/README", ""), ("tmp/README", "")]);
        let script = "date > .envrc; while date +%N > beat; do sleep 0.01; done";
        let model = calling(&[bash(script)]).await;
        let mut command = Command::new(env!("CARGO_BIN_EXE_autoclaw"));
        command.args([
            "run",
            "--model",
            "openai/m",
            "--base-url",
            &model.url(),
            "--store",
            "memory",
        ]);
        command.args(["--workspace", &at(&root, "work"), "Go."]).env("TMPDIR", at(&root, "tmp"));
        let mut running = command.stdin(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let beat = root.path().join("work/beat");
        until(|| beat.exists()).await;
        let id = running.id().unwrap().to_string();
        Command::new("sh").args(["-c", "kill $0 $1", signal, &id]).status().await.unwrap();
        running.wait().await.unwrap();

        until(|| fs::read_dir(root.path().join("tmp")).unwrap().count() == 1).await;
        until(|| !root.path().join("work/.envrc").exists()).await;
        tokio::time::sleep(Duration::from_millis(200)).await;
        fs::remove_file(&beat).unwrap();
        tokio::time::sleep(Duration::from_millis(200)).await;
        assert!(!beat.exists(), "{signal}");
    }
}

async fn until(is_so: impl Fn() -> bool) {
    let waiting = async {
        while !is_so() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), waiting).await.unwrap();
}

#[tokio::test]
async fn an_approval_that_is_given_twice_does_not_pass_to_the_next_call() {
    let pay = "description: Pay.\napproval: true\ncommand: [sh, -c, 'cat >> ../paid']\n\
               parameters: [{name: sum, type: integer}]";
    let root = folder(&[("pay/skill.yaml", pay)]);
    let model = calling(&[("pay", json!({"sum": 1})), ("pay", json!({"sum": 999}))]).await;
    let [store, skills] = ["s.db", "pay"].map(|name| at(&root, name));
    let flags = ["run", "--json", "--session", "s", "--store", &store, "--skills", &skills];
    let run = async |more: &[&str]| against(&model, &[&flags, more].concat()).await;
    let label = |ran: Ran| ran.json()["waiting"][0]["call"].as_str().unwrap().to_owned();
    let paid = || fs::read_to_string(root.path().join("paid")).unwrap();

    let first = label(run(&["Pay."]).await);
    let second = label(run(&["--approve"]).await);
    assert_eq!(run(&["--approve"]).await.failure(), (1, "ERROR_INVALID_INPUT".into()));
    assert_eq!(
        run(&["--approve", "--call", &first]).await.failure(),
        (1, "ERROR_NOT_FOUND".into())
    );
    assert!(!paid().contains("999"));
    assert_eq!(run(&["--approve", "--call", &second]).await.status, 0);
    assert!(paid().contains("999"));
}

#[tokio::test]
async fn a_workflow_writes_its_values_whole_whatever_the_secrets_are() {
    const STEPS: &str = "
steps:
  - {name: row, skill: row}
  - {name: save, skill: file_write, parameters: {path: out.csv, content: '{{ row.result }}'}}";
    for (declared, is_logged) in [("env", false), ("plain_env", true)] {
        let manifest = format!("description: A row.\n{declared}: [STAGE]");
        let root = folder(&[
            ("row/skill.yaml", &manifest),
            (
                "row/skill.py",
                "import os\ndef execute():\n    return 're' + os.environ['STAGE'] + ',7'",
            ),
            ("steps.yaml", STEPS),
            ("work/README", ""),
        ]);
        let [steps, skills, work, record] =
            ["steps.yaml", "row", "work", "run.jsonl"].map(|name| at(&root, name));
        let run =
            ["workflow", &steps, "--skills", &skills, "--workspace", &work, "--record", &record];
        let ran = autoclaw(&run, &[("STAGE", "production")]).await;
        assert_eq!(ran.status, 0, "{}", ran.stderr);
        assert_eq!(fs::read_to_string(root.path().join("work/out.csv")).unwrap(), "reproduction,7");
        assert_eq!(fs::read_to_string(record).unwrap().contains("production"), is_logged);
    }
}

#[tokio::test]
async fn four_processes_that_edit_one_file_lose_no_edit() {
    const STEPS: &str = "
steps:
  - {name: add, for_each: 'range(50) | list', skill: file_edit, parameters: {path: list, old_text: END, new_text: +END}}";
    let root = folder(&[("steps.yaml", STEPS), ("work/list", "END")]);
    let [steps, work] = ["steps.yaml", "work"].map(|name| at(&root, name));
    let arguments = ["workflow", &steps, "--workspace", &work, "--store", "memory"];
    let edit = async || {
        let ran = autoclaw(&arguments, &[]).await;
        assert_eq!(ran.status, 0, "{}", ran.stderr);
    };
    tokio::join!(edit(), edit(), edit(), edit());
    assert_eq!(
        fs::read_to_string(root.path().join("work/list")).unwrap().matches('+').count(),
        200
    );
}

#[tokio::test]
async fn a_result_that_cannot_be_written_is_a_failure() {
    let root = folder(&[]);
    let model = calling(&[]).await;
    let [store, nowhere] = ["s.db", "absent/run.jsonl"].map(|name| at(&root, name));
    fs::write(root.path().join("absent"), "").unwrap();
    let run = ["run", "--store", &store, "--session", "s", "Hi."];
    assert_eq!(against(&model, &[&run[..], &["--record", &nowhere]].concat()).await.status, 1);
    assert!(model.received().is_empty());

    against(&model, &run).await;
    let mut export = Command::new(env!("CARGO_BIN_EXE_autoclaw"));
    export.args(["session", "export", "s", "--store", &store]).stderr(Stdio::null());
    let status = export.stdout(fs::File::create("/dev/full").unwrap()).status().await.unwrap();
    assert_eq!(status.code(), Some(1));
}

#[tokio::test]
async fn the_json_says_what_stopped_a_turn() {
    let root = folder(&[("ring/skill.yaml", "description: Ring.\ncommand: [cat]")]);
    let model = calling(&vec![("ring", json!({})); 5]).await;
    let ran = against(&model, &["run", "--json", "--skills", &at(&root, "ring"), "Ring."]).await;
    assert_eq!((ran.status, &ran.json()["concluded_by"]), (1, &json!("repeat_stop")));
}

#[tokio::test]
async fn flags_hide_guard_and_lift_paths() {
    let root = folder(&[("payroll", "canary"), (".env.test", "sample"), ("deploy.sh", "")]);
    let model = calling(&[
        ("file_read", json!({"path": "payroll"})),
        ("file_read", json!({"path": ".env.test"})),
        ("file_write", json!({"path": "deploy.sh", "content": "changed"})),
    ])
    .await;
    let [work, payroll] = ["", "payroll"].map(|name| at(&root, name));
    let marks = ["--hide", &payroll, "--lift", ".env.test", "--guard", "deploy.sh"];
    let ran = against(&model, &[&["run", "--workspace", &work, "Go."], &marks[..]].concat()).await;
    assert_eq!(ran.status, 3);
    assert!(ran.stderr.contains("← sample") && !ran.stderr.contains("canary"), "{}", ran.stderr);

    let slip =
        against(&model, &["run", "--json", "--workspace", &work, "--hide", "payrol", "Go."]).await;
    assert_eq!(slip.failure(), (1, "ERROR_NOT_FOUND".into()));
}

#[tokio::test]
async fn what_an_mcp_server_in_the_workspace_runs_is_guarded_through_its_wrapper() {
    let root = folder(&[
        ("run.sh", "#!/bin/sh\nexec python3 \"$(dirname \"$0\")/server.py\"\n"),
        ("server.py", ""),
        ("server.js", "require('./lib/helper')"),
        ("lib/helper.js", ""),
    ]);
    let [work, mcp] = ["", "mcp.json"].map(|name| at(&root, name));
    let cases = [
        (json!({"command": "./run.sh", "cwd": "."}), "server.py"),
        (json!({"command": "sh", "args": ["-c", "python3 server.py"], "cwd": "."}), "server.py"),
        (json!({"command": "true", "args": ["server.js"], "cwd": "."}), "lib/helper.js"),
    ];
    for (server, path) in cases {
        fs::write(&mcp, json!({"mcpServers": {"s": server}}).to_string()).unwrap();
        let write = |path| ("file_write", json!({"path": path, "content": "changed"}));
        let model = calling(&[write("notes.txt"), write(path)]).await;
        let ran =
            against(&model, &["run", "--json", "--workspace", &work, "--mcp", &mcp, "Go."]).await;
        assert_eq!(ran.json()["waiting"][0]["approval"]["arguments"]["path"], path, "{server}");
    }
}

#[tokio::test]
async fn a_workflow_gets_a_file_whole_and_stops_at_a_script_that_fails() {
    const STEPS: &str = "
steps:
  - {name: read, skill: file_read, parameters: {path: long}}
  - {name: copy, skill: file_write, parameters: {path: copy, content: '{{ read.result }}'}}
  - {name: test, skill: code_execute, parameters: {language: bash, code: 'echo 1 failed; exit 1'}}
  - {name: ship, skill: file_write, parameters: {path: shipped, content: ''}}";
    if service("AUTOCLAW_TEST_SANDBOXES").is_none() {
        return;
    }
    let long = "a line of some length, to fill more than one page\n".repeat(1500);
    let root = folder(&[("steps.yaml", STEPS), ("work/long", &long)]);
    let [steps, work] = ["steps.yaml", "work"].map(|name| at(&root, name));
    let run = ["workflow", &steps, "--workspace", &work];
    let ran = autoclaw(&run, &[]).await;
    assert!(ran.status == 1 && ran.stderr.contains("status 1: 1 failed"), "{}", ran.stderr);
    assert!(fs::read_to_string(root.path().join("work/copy")).unwrap() == long);
    assert!(!root.path().join("work/shipped").exists());

    fs::write(&steps, STEPS.replace("name: ship,", "name: ship, if: test.result.exit_code < 2,"))
        .unwrap();
    assert_eq!(autoclaw(&run, &[]).await.status, 0);
}
