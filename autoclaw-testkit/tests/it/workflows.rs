//! Workflows, through the command.

use autoclaw_core::json;

use crate::{command::*, fixtures::folder};

const SEND: &str = "name: send\ndescription: Send.\ncommand: [sh, -c, 'cat >> ../outbox/sent && echo ok']\nparameters:\n- {name: text, type: string, description: Words.}\n";

const GOOD: &str = r#"name: relay
description: Pass a note on.
inputs: {copies: {type: integer, default: 1}}
steps:
  - name: locate
    skill: file_find
    parameters: {pattern: "*.txt"}
  - name: greeting
    ask: How shall it start?
  - name: post
    skill: send
    parameters: {text: "{{ greeting.result }} {{ locate.result }} x{{ inputs.copies }}"}
    on_failure: save_draft
"#;

const BAD: &str = r#"name: bad
steps:
  - name: a
    skill: file_fnd
  - name: b
    skill: file_read
    parameters:
      path: "{{ c.result }}"
      limit: many
      ofset: "{{ a.result }}"
  - name: c
    skill: send
    if: a.output
    parameters:
      text: "{{ b.result | shout }}"
  - name: d
    agent: "{{ b.result"
    on_failure: explode
    If: "{{ b.result }} == live"
"#;

#[tokio::test]
async fn a_workflow_waits_saves_a_draft_finishes_and_replays() {
    let home = folder(&[("send/skill.yaml", SEND), ("flow.yaml", GOOD), ("work/note.txt", "")]);
    let path = |name: &str| home.path().join(name).display().to_string();
    let flow = path("flow.yaml");
    let store = path("s.db");
    let skills = path("send");
    let work = path("work");
    let file = path("run.jsonl");
    let tools = ["--skills", &skills, "--workspace", &work];
    let flags =
        [&["workflow", &flow, "--json", "--session", "r", "--store", &store], &tools[..]].concat();
    let run = async |more: &[&str]| autoclaw(&[&flags, more].concat(), &[]).await;

    assert_eq!(run(&["--input", "copies=many"]).await.failure(), (1, "ERROR_INVALID_INPUT".into()));
    assert_eq!(run(&["--input", "copies=2"]).await.status, 3);
    let draft = run(&["--answer", "Dear"]).await;
    assert_eq!(
        (draft.status, &draft.json()["draft"]["arguments"]),
        (1, &json!({"text": "Dear note.txt x2"}))
    );
    std::fs::create_dir(path("outbox")).unwrap();
    let steps = json!({"locate": "note.txt", "greeting": "Dear", "post": "ok"});
    assert_eq!(
        run(&["--record", &file]).await.json(),
        json!({"session": "r", "steps": steps, "output": "ok"})
    );

    let replayed =
        autoclaw(&[&["replay", &file, "--workflow", &flow], &tools[..]].concat(), &[]).await;
    assert_eq!(replayed.status, 0, "{}", replayed.stderr);
    assert_eq!(std::fs::read_to_string(path("outbox/sent")).unwrap().lines().count(), 1);
}

#[tokio::test]
async fn lint_finds_each_fault_of_a_workflow_on_its_line() {
    let home = folder(&[
        ("send/skill.yaml", SEND),
        ("good.yaml", GOOD),
        ("bad.yml", BAD),
        ("ci.yaml", "steps:\n- task: x\n"),
    ]);
    let report = autoclaw(&["lint", "--json", home.path().to_str().unwrap()], &[]).await.json();
    assert_eq!(report["skills"], json!(["send", "bad", "relay"]));
    let found: Vec<_> = report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|f| json!([f["line"], f["rule"]]))
        .collect();
    assert_eq!(
        json!(found),
        json!([
            [4, "unknown-skill"],
            [8, "bad-reference"],
            [9, "bad-parameters"],
            [10, "bad-parameters"],
            [13, "bad-reference"],
            [15, "bad-template"],
            [16, "bad-template"],
            [18, "invalid-manifest"],
            [19, "nonstandard"],
            [19, "bad-template"],
        ])
    );
}

#[tokio::test]
async fn lint_knows_a_skill_that_asks_for_a_providers_key() {
    let root = folder(&[
        ("s/skill.yaml", "description: Ask another model.\nenv: [OPENAI_API_KEY]\ncommand: [cat]"),
        ("flow.yaml", "name: flow\nsteps: [{name: a, skill: s}, {name: b, skill: gone}]"),
    ]);
    let linted = autoclaw(&["lint", "--json", root.path().to_str().unwrap()], &[]).await.stdout;
    assert!(linted.contains("no skill `gone`") && !linted.contains("no skill `s`"), "{linted}");
}
