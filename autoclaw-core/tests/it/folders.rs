use std::{path::Path, time::Duration};

use autoclaw_core::{
    Value,
    folder::{Instructions, Loader, Manifest},
    json,
    prelude::*,
    skill::Effect,
};
use autoclaw_testkit::Scripted;
use tempfile::TempDir;

use crate::{compaction, fixtures::*, process::assert_ends};

const PAPERS: &str = "\
name: find_papers
description: Search the local paper index.
read_only: true
timeout: 20s
parameters:
  - name: query
    type: string
    description: Words to look for.
  - name: limit
    type: integer
    default: 10
  - name: filters
    type: object
    description: Narrows the search.
    required: false
    properties:
      years: {type: array, items: {type: integer}}
      topics: {type: array, items: {type: string}, default: []}
";

fn folder(files: &[(&str, &str)]) -> TempDir {
    let root = TempDir::new().unwrap();
    for (name, text) in files {
        let path = root.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    root
}

async fn load(root: &TempDir) -> Skills {
    Loader::new(root.path()).load().await.unwrap().all().unwrap()
}

async fn python(source: &str) -> Result<Value> {
    let root = folder(&[
        ("skill.yaml", "name: it\ndescription: Do it."),
        ("skill.py", source),
        ("json.py", "raise SystemExit"),
    ]);
    Ok(load(&root).await.get("it")?.call(json!({}), &Context::default()).await?.value().clone())
}

fn manifest(text: &str) -> Result<Manifest> {
    Manifest::read(&folder(&[("skill.yaml", text), ("skill.py", "")]).path().join("skill.yaml"))
        .into_result()
}

fn instructions(text: &str) -> (Instructions, usize) {
    let reading =
        Instructions::read(&folder(&[("tidy/SKILL.md", text)]).path().join("tidy/SKILL.md"));
    (reading.clone().into_result().unwrap(), reading.remarks.len())
}

#[tokio::test]
async fn a_python_skill_goes_through_the_same_pipeline() {
    let root = folder(&[
        ("papers/skill.yaml", PAPERS),
        ("papers/skill.py", "def execute(**params):\n    return params"),
    ]);
    let call = async |arguments: Value| one_call(load(&root).await, "find_papers", arguments).await;
    let output =
        call(json!({"query": "猫'; $(id)", "filters": {"years": "[2020]"}})).await.unwrap();
    assert_eq!(
        output.value(),
        &json!({"query": "猫'; $(id)", "limit": 10, "filters": {"years": [2020], "topics": []}})
    );
    assert_eq!(
        call(json!({"filters": {"x": 1}})).await.unwrap_err().paths(),
        ["/filters/x", "/filters/years", "/query"]
    );
}

#[tokio::test]
async fn execute_can_be_a_function_or_a_method_and_may_print() {
    let sources = [
        "import os\ndef execute():\n    print('{\"result\": 1}'); os.system('echo noise'); return \
         7",
        "async def execute():\n    return 7",
        "class Base:\n    def execute(self): return 1\nclass Skill(Base):\n    async def \
         execute(self): return 7",
        "\u{feff}def execute():\r\n    return 7\r\nif __name__ == '__main__':\r\n    raise \
         SystemExit(1)\r\n",
    ];
    for source in sources {
        assert_eq!(python(source).await.unwrap(), 7, "{source}");
    }
    let rich = "import datetime, pathlib\ndef execute():\n    return [datetime.date(2020, 1, 2), \
                {3}, pathlib.Path('skill.py').exists()]";
    assert_eq!(python(rich).await.unwrap(), json!(["2020-01-02", [3], true]));
}

#[tokio::test]
async fn exceptions_become_codes() {
    let cases = [
        ("raise ValueError('x')", "ERROR_INVALID_INPUT"),
        ("open('absent')", "ERROR_NOT_FOUND"),
        ("raise PermissionError()", "ERROR_PERMISSION_DENIED"),
        ("raise TimeoutError()", "ERROR_NETWORK_TIMEOUT"),
        (
            "import urllib.error; raise urllib.error.URLError(ConnectionRefusedError())",
            "ERROR_NETWORK_UNREACHABLE",
        ),
        ("import ssl; raise ssl.SSLCertVerificationError()", "ERROR_SSL_CERTIFICATE"),
        ("import absent_module", "ERROR_MISSING_REQUIREMENT"),
        ("e = ValueError(); e.code = 'E_OWN'; raise e", "E_OWN"),
        ("1 / 0", "ERROR_SKILL_FAILED"),
        ("raise SystemExit('bye')", "ERROR_SKILL_FAILED"),
        ("import os; os._exit(0)", "ERROR_SKILL_FAILED"),
        ("def", "ERROR_SKILL_FAILED"),
    ];
    for (body, code) in cases {
        assert_eq!(
            python(&format!("def execute():\n    {body}")).await.unwrap_err().code().as_str(),
            code,
            "{body}"
        );
    }
}

#[tokio::test]
async fn python_state_commits_with_the_result_and_loses_no_update() {
    let count = "def execute(state):\n    state['n'] = state.get('n', 0) + 1\n    \
                 state.pop('old', None)\n    return state['n']";
    let root = folder(&[
        ("skill.yaml", "name: count\ndescription: Count.\nread_only: true"),
        ("skill.py", count),
    ]);
    let session = Agent::builder(Scripted::new().calls([("count", "{}"); 4]).say("ok"))
        .skills(load(&root).await);
    let session = session.build().unwrap().session();
    session.write_state(|state| state.set("old", &1)).await.unwrap();
    session.send("go").await.unwrap();
    assert_eq!(json!(session.view().await.unwrap().values()), json!({"n": 4}));
}

#[tokio::test]
async fn any_program_can_be_a_skill() {
    let run = async |script: &str| {
        let yaml = format!(
            "name: it\ndescription: Do it.\nparameters: [word]\ntimeout: 1\ncommand: [sh, -c, {}]",
            json!(script)
        );
        let root = folder(&[("skill.yaml", &yaml)]);
        let result = one_call(load(&root).await, "it", json!({"word": "a"})).await;
        if let Ok(pid) = std::fs::read_to_string(root.path().join("pid")) {
            assert_ends(&pid).await;
        }
        result.map(|output| output.value().clone())
    };
    assert_eq!(run("cat").await.unwrap(), json!({"word": "a"}));
    assert_eq!(run("echo 1.10").await.unwrap(), "1.10");
    assert_eq!(
        run(r#"echo '{"error":{"code":"E_OWN","message":"no"}}'; exit 1"#)
            .await
            .unwrap_err()
            .code()
            .as_str(),
        "E_OWN"
    );
    assert_eq!(
        run("sh -c 'echo $$ >pid; exec sleep 90' | cat").await.unwrap_err().code(),
        Code::OutcomeUnknown
    );
}

#[tokio::test]
async fn one_bad_skill_is_reported_at_load_and_the_rest_load() {
    let yaml = |more: &str| format!("description: Do it.\ncommand: env\n{more}");
    let root = folder(&[
        ("good/skill.yaml", &yaml("")),
        ("key/skill.yaml", &yaml("env: [OPENAI_API_KEY]")),
        ("program/skill.yaml", &yaml("requires: [no-such-program]")),
        ("slip/skill.yaml", &yaml("aproval: true")),
        ("twin/skill.yaml", &yaml("name: good")),
        ("variable/skill.yaml", &yaml("env: [AUTOCLAW_UNSET]")),
        (
            "xgate/SKILL.md",
            "---\nname: xgate\nmetadata: {openclaw: {requires: {anyBins: [no-such-program]}}}\n---",
        ),
        ("xos/SKILL.md", "---\nname: xos\nmetadata: {openclaw: {os: [plan9], always: true}}\n---"),
        (
            "yes/SKILL.md",
            "---\nname: yes\nmetadata: {openclaw: {always: true, requires: {bins: \
             [no-such-program]}}}\n---",
        ),
    ]);
    let loaded = Loader::new(root.path()).load().await.unwrap();
    assert_eq!(
        loaded.skills.iter().map(|skill| skill.name()).collect::<Vec<_>>(),
        ["good", "load_skill"]
    );
    let codes: Vec<_> = loaded.problems.iter().map(|problem| problem.code().clone()).collect();
    let missing = || Code::MissingRequirement;
    assert_eq!(
        codes,
        [
            Code::PermissionDenied,
            missing(),
            Code::Config,
            Code::Config,
            missing(),
            missing(),
            missing()
        ]
    );
    assert!(
        loaded.problems[2].to_string().contains(
            "slip/skill.yaml:3: there is no key `aproval`\nhint: Did you mean `approval`?"
        )
    );

    let lenient =
        Loader::new(root.path()).grant("OPENAI_API_KEY").skip_requirements().load().await.unwrap();
    assert_eq!(lenient.problems.len(), 2);
}

#[test]
fn a_manifest_reads_the_same_however_it_was_saved_or_typed() {
    let plain = manifest(PAPERS).unwrap();
    assert_eq!(
        (plain.definition.effect, plain.definition.timeout),
        (Effect::ReadOnly, Duration::from_secs(20))
    );
    let forms = [
        format!("\u{feff}{PAPERS}"),
        PAPERS.replace('\n', "\r\n"),
        PAPERS.replace('\n', "\r"),
        format!("# A comment\n---\n{}...\n", PAPERS.replace('\n', "  \n\n")),
        PAPERS
            .replace("read_only: true", "Read-Only: Yes")
            .replace("name:", "Name:")
            .replace("20s", "20"),
        PAPERS.replace("integer", "int").replace("type: string", "Type: String"),
    ];
    for form in forms {
        let read = manifest(&form).unwrap();
        assert_eq!((&read.definition, &read.schema), (&plain.definition, &plain.schema), "{form}");
    }
    let as_schema = manifest(&format!("name: a\nparameters: {}", plain.schema)).unwrap();
    assert_eq!(as_schema.schema, plain.schema);
    let odd =
        manifest("name: a\nparameters:\n  on: {type: string, enum: [NO, yes]}\n  type: string")
            .unwrap();
    assert_eq!(
        (&odd.schema["properties"]["on"]["enum"], &odd.schema["required"]),
        (&json!(["NO", "yes"]), &json!(["on", "type"]))
    );
    assert!(
        manifest(&PAPERS.replace("    type: integer", "\ttype: integer"))
            .unwrap_err()
            .message()
            .contains("tab")
    );
}

#[test]
fn a_bomb_and_endless_nesting_are_refused() {
    let levels =
        (1..30).map(|n| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(",")));
    let bomb = format!("a0: &a0 [x, x]\n{}", levels.collect::<String>());
    for text in
        [bomb, format!("a: {}", "[".repeat(10_000)), format!("a:\n  {}x", "- ".repeat(10_000))]
    {
        assert!(manifest(&text).unwrap_err().message().contains("over the limit"));
        let root = folder(&[("SKILL.md", &format!("---\nname: a\n{text}\n---\n"))]);
        assert!(
            Instructions::read(&root.path().join("SKILL.md"))
                .into_result()
                .unwrap_err()
                .message()
                .contains("over the limit")
        );
    }
    assert!(
        Manifest::read(Path::new("/dev/zero"))
            .into_result()
            .unwrap_err()
            .message()
            .contains("regular file")
    );
}

#[test]
fn instructions_read_the_same_however_they_were_written() {
    let plain = "---\nname: tidy\ndescription: \"Tidy logs: trim and \
                 sort\"\n---\nFirst.\n\n---\n\nSecond.\n";
    let described = |description: &str| plain.replace("\"Tidy logs: trim and sort\"", description);
    let forms = [
        (format!("\u{feff}\n{}", plain.replace('\n', "\r\n")), 0),
        (described(">-\n  Tidy logs: trim\n  and sort"), 0),
        (described("Tidy logs: trim and sort"), 1),
        (described("Tidy logs:\n  trim and sort"), 1),
        (plain.replace("name: tidy\n", ""), 1),
        (plain.replace("description", "Description"), 1),
    ];
    for (form, remarks) in forms {
        let (read, noted) = instructions(&form);
        assert_eq!(
            (&*read.name, &*read.description, &*read.text(), noted),
            ("tidy", "Tidy logs: trim and sort", "First.\n\n---\n\nSecond.", remarks),
            "{form}"
        );
    }
    let gated = "---\nname: tidy\nargument-hint: [a] [b]\nmetadata:\n{\n  \"clawdbot\": \
                 {\"requires\": {\"env\": [\"AUTOCLAW_UNSET\",],},},\n}\n---\n";
    assert_eq!(instructions(gated).0.missing_requirements(&Default::default()).len(), 1);
}

#[tokio::test]
async fn instructions_load_on_demand_and_outlast_compaction() {
    let body = "Always run {baseDir}/tidy.sh before anything else, and never delete a log that is \
                younger than a week.";
    let root = folder(&[
        ("tidy/SKILL.md", &format!("---\nname: 整理\ndescription: Tidy logs.\n---\n{body}")),
        ("tidy/notes/more.md", "More."),
        ("tidy/.env", "TOKEN=1"),
        (
            "hidden/SKILL.md",
            "---\nname: hidden\ndescription: Deploy.\ndisable-model-invocation: true\n---\nDeploy.",
        ),
    ]);
    std::os::unix::fs::symlink("../hidden/SKILL.md", root.path().join("tidy/link")).unwrap();
    let files = ["", "notes/more.md", ".env", "../hidden/SKILL.md", "link", "/etc/hostname"]
        .map(|file| json!({"name": "整理", "file": file}));
    let model = Scripted::new().calls(
        files.into_iter().chain([json!({"name": "hidden"})]).map(|call| ("load_skill", call)),
    );
    let model = (0..20)
        .fold(model, |model, page| model.reply(compaction::read(page, 200, 200)))
        .say("done");
    let model = model.asides(|_| Ok(Scripted::text_reply("Pages were read.")));
    let session = compaction::agent(model.model().context_window(5000))
        .skills(load(&root).await)
        .build()
        .unwrap()
        .session();
    session.send("Tidy up.").await.unwrap();

    let denied = "ERROR_PERMISSION_DENIED";
    assert_eq!(
        codes(&session).await[..7],
        ["ok", "ok", denied, denied, denied, denied, "ERROR_NOT_FOUND"]
    );
    let [first, .., last] = &model.requests()[..] else { panic!() };
    let offered = json!(first.prompt).to_string();
    assert!(
        offered.contains("整理: Tidy logs.")
            && !offered.contains("Always run")
            && !offered.contains("Deploy")
    );
    let base = root.path().canonicalize().unwrap().join("tidy");
    assert!(
        text_of(last).contains("Pages were read.")
            && text_of(last).contains(&body.replace("{baseDir}", base.to_str().unwrap()))
    );
}

#[test]
fn the_words_of_a_command_stay_as_they_were_written() {
    let read = manifest("description: Écho.\ncommand: [echo, 3.10, 1e3, 0x10, 5, True]").unwrap();
    let words = ["echo", "3.10", "1e3", "0x10", "5", "True"].map(String::from);
    assert_eq!(read.program, autoclaw_core::folder::Program::Command(words.into()));
}

#[test]
fn a_repeated_key_is_not_taken_for_a_limit() {
    let error = manifest("delimiter: a\ndelimiter: b").unwrap_err();
    assert!(error.message().contains("delimiter"), "{error}");
}

#[tokio::test]
async fn a_skill_may_have_the_name_of_a_folder_that_is_skipped() {
    let skill = "description: Aim.\ncommand: [cat]";
    let root = folder(&[("target/skill.yaml", skill), ("node_modules/other/skill.yaml", skill)]);
    assert_eq!(load(&root).await.iter().map(|skill| skill.name()).collect::<Vec<_>>(), ["target"]);
}

#[tokio::test]
async fn a_python_result_that_json_lacks_a_type_for_is_still_a_result() {
    let cases = [
        ("[float('nan'), 1.5]", json!([null, 1.5])),
        ("{datetime.date(2020, 1, 2): 1}", json!({"2020-01-02": 1})),
        ("enum.Enum('Colour', {'RED': 'red'}).RED", json!("red")),
        ("89014103211118510720", json!("89014103211118510720")),
    ];
    let returning =
        |value: &str| format!("import datetime, enum\ndef execute():\n    return {value}");
    for (value, expected) in cases {
        assert_eq!(python(&returning(value)).await.unwrap(), expected, "{value}");
    }
    let duration = python(&returning("datetime.timedelta(minutes=2)")).await.unwrap();
    assert_eq!(duration, "0:02:00");

    let circular = "def execute():\n    list = []\n    list.append(list)\n    return list";
    let error = python(circular).await.unwrap_err();
    assert!(error.message().starts_with("the skill ran"), "{error}");
}

#[tokio::test]
async fn a_program_reads_the_turns_context_and_the_tenant_state_that_it_names() {
    let manifest = "description: Says who asks.\nparameters: {type: object}\n";
    let source =
        "def execute(context, tenant_state, **rest):\n    return [context, tenant_state]\n";
    let root = folder(&[
        ("who/skill.yaml", &format!("{manifest}tenant_state: [rates/*]\n")),
        ("who/skill.py", source),
        ("unlisted/skill.yaml", manifest),
        ("unlisted/skill.py", source),
        (
            "shell/skill.yaml",
            &format!("{manifest}command: [sh, -c, 'cat \"$AUTOCLAW_CONTEXT\"']\n"),
        ),
    ]);
    let forged = json!({"context": {"id": "boss"}, "tenant_state": {}});
    let model = Scripted::new().calls(["who", "unlisted", "shell"].map(|skill| (skill, &forged)));
    let agent = Agent::builder(model.say("Done.")).skills(load(&root).await);
    let agent = agent.build().unwrap();
    agent.tenant_state().set("rates/car", 30).await.unwrap();
    agent.tenant_state().set("salaries", 1).await.unwrap();
    let session = agent.session();
    session.send("Go.").context(json!({"id": "ada"})).await.unwrap();
    let results = results(&session).await;
    assert_eq!(results[0].text(), r#"[{"id":"ada"},{"rates/car":30}]"#);
    assert!(results[1].text().contains("tenant_state: [KEY]"));
    assert_eq!(results[2].text(), r#"{"id":"ada"}"#);
}
