//! The commands for authors.

use std::path::Path;

use autoclaw_core::json;
use autoclaw_testkit::server::{HttpReply, MockServer};

use crate::{command::*, fixtures::folder};

fn at(root: &tempfile::TempDir, path: &str) -> String {
    root.path().join(path).display().to_string()
}

#[tokio::test]
async fn a_new_folder_skill_lints_clean_and_passes_its_tests_anywhere() {
    let root = folder(&[]);
    for (kind, name, made) in
        [("python", "word_count", "word_count"), ("prompt", "Release_Notes", "release-notes")]
    {
        assert_eq!(autoclaw(&["new", &at(&root, name), "--kind", kind], &[]).await.status, 0);
        assert_eq!(
            autoclaw(&["new", &at(&root, name), "--kind", kind], &[]).await.status,
            1,
            "it must not overwrite"
        );
        let skill = at(&root, &format!("moved/{made}"));
        std::fs::create_dir_all(at(&root, "moved")).unwrap();
        std::fs::rename(at(&root, made), &skill).unwrap();

        let lint = autoclaw(&["lint", &skill, "--deny-warnings", "--json"], &[]).await;
        assert_eq!((lint.status, lint.json()), (0, json!({"skills": [made], "findings": []})));
        let replay =
            autoclaw(&["replay", &format!("{skill}/tests"), "--skills", &skill, "--json"], &[])
                .await;
        assert_eq!(replay.json(), json!({"passed": 1, "failed": 0}), "{}", replay.stderr);
    }
    let tests = std::process::Command::new("python3")
        .args(["-m", "unittest"])
        .current_dir(at(&root, "moved/word_count"))
        .output();
    assert!(String::from_utf8(tests.unwrap().stderr).unwrap().contains("Ran 2 tests"));
    assert_eq!(autoclaw(&["new", &at(&root, "two words")], &[]).await.status, 2);
}

#[tokio::test]
async fn a_skill_sees_only_the_variables_that_it_declares() {
    let yaml = |more: &str| format!("description: Show it.\ncommand: env\n{more}");
    let root = folder(&[
        ("a/skill.yaml", &yaml("env: [DEMO_TOKEN]")),
        ("b/skill.yaml", &yaml("")),
        ("c/skill.yaml", &yaml("env: [OPENAI_API_KEY]")),
    ]);
    let variables = [("DEMO_TOKEN", "demo-secret"), ("OPENAI_API_KEY", "sk-provider-key")];
    let call = async |skill: &str, more: &[&str]| {
        autoclaw(&[&["call", "--json", &at(&root, skill), "{}"], more].concat(), &variables).await
    };

    assert!(call("a", &[]).await.stdout.contains("DEMO_TOKEN=[secret DEMO_TOKEN]"));
    let others = call("b", &[]).await.stdout;
    assert!(
        others.contains("HOME=") && !others.contains("DEMO_TOKEN") && !others.contains("OPENAI")
    );
    assert_eq!(call("c", &[]).await.failure(), (1, "ERROR_PERMISSION_DENIED".into()));
    assert!(
        call("c", &["--grant", "OPENAI_API_KEY"]).await.stdout.contains("OPENAI_API_KEY=[secret")
    );
}

#[tokio::test]
async fn lint_and_call_find_a_program_in_the_home_folder() {
    let root = folder(&[
        ("home/bin/greet", "#!/bin/sh\necho hello"),
        ("s/skill.yaml", "name: s\ndescription: Greet.\ncommand: greet"),
    ]);
    let skill = at(&root, "s");
    let home = at(&root, "home");
    let short = [("PATH", "/usr/bin:/bin"), ("HOME", &*home)];
    assert_eq!(autoclaw(&["lint", &skill], &short).await.status, 0);
    assert_eq!(
        autoclaw(&["call", &skill, "--json"], &short).await.json(),
        json!({"result": "hello"})
    );

    let lint = autoclaw(&["lint", &skill, "--json"], &short[..1]).await;
    assert_eq!(
        (lint.status, &lint.json()["findings"][0]["rule"], &lint.json()["findings"][0]["line"]),
        (1, &json!("missing-program"), &json!(3))
    );
    assert!(autoclaw(&["call", &skill], &short[..1]).await.stderr.contains("PATH=/usr/bin:/bin:"));
}

#[tokio::test]
async fn a_recorded_run_replays_until_the_skill_changes() {
    let root = folder(&[
        ("s/skill.yaml", "name: s\ndescription: Say.\nread_only: true"),
        ("s/skill.py", "def execute(): return {'n': 1}"),
    ]);
    let skill = at(&root, "s");
    let file = at(&root, "run.jsonl");
    let server =
        MockServer::script([HttpReply::chat_call("s", "{}"), HttpReply::chat_text("Done.")])
            .await
            .unwrap();
    against(
        &server,
        &["run", "--skills", &skill, "--system", "Be brief.", "--record", &file, "go"],
    )
    .await;
    let replay = async |more: &[&str]| {
        autoclaw(&[&["replay", &file, "--skills", &skill, "--json"], more].concat(), &[]).await
    };
    assert_eq!(replay(&[]).await.json(), json!({"passed": 1, "failed": 0}));

    std::fs::write(Path::new(&skill).join("skill.py"), "def execute(): return {'n': 2}").unwrap();
    let failed = replay(&[]).await;
    assert!(
        failed.status == 1
            && failed.json()["failed"] == 1
            && failed.stderr.contains("at /output/n")
    );
    assert!(failed.stderr.contains("autoclaw run --record"), "{}", failed.stderr);
    assert_eq!(replay(&["--mask", "s/n"]).await.status, 0);
}

#[tokio::test]
async fn doctor_names_each_interpreter_and_what_it_lacks() {
    let old =
        "#!/bin/sh\necho '{\"executable\": \"scripted\", \"version\": [3, 8, 0], \"missing\": []}'";
    let mut files = vec![("b/requirements.txt", "no-such-package>=1"), ("c/.venv/bin/python", old)];
    let names =
        ["a", "b", "c"].map(|name| [format!("{name}/skill.yaml"), format!("{name}/skill.py")]);
    files.extend(
        names
            .iter()
            .flat_map(|[yaml, py]| [(yaml.as_str(), "description: Do it."), (py.as_str(), "")]),
    );
    let root = folder(&files);
    let checks =
        autoclaw(&["doctor", "--json", "--skills", &at(&root, "")], &[]).await.json()["checks"]
            .clone();
    for (index, (ok, words)) in [
        (true, " is Python 3."),
        (false, "lacks no-such-package"),
        (false, "scripted is Python 3.8.0"),
    ]
    .into_iter()
    .enumerate()
    {
        assert!(
            checks[index]["ok"] == ok && checks[index]["detail"].as_str().unwrap().contains(words),
            "{checks}"
        );
    }
}
