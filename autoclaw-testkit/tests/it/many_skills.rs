//! What authors have for a large set of skills: `search`, `assert_found`, lint and goldens.

use std::panic::{AssertUnwindSafe, catch_unwind};

use autoclaw_core::{
    Value,
    folder::Loader,
    json,
    policy::Deferral,
    prelude::*,
    session::Event,
    skill::{Definition, DynSkill},
};
use autoclaw_testkit::{
    Scripted, assert_found, golden,
    lint::{Linter, Rule},
    server::{HttpReply, MockServer},
    service,
};

use crate::{
    command::{against, autoclaw},
    fixtures::*,
    live::ONE_AT_A_TIME,
};

const FILES: [(&str, &str); 3] = [
    (
        "tide/skill.yaml",
        "name: tide\ndescription: The next high water.\ncommand: [echo, six]\nread_only: true",
    ),
    ("pay/skill.yaml", "name: pay\ndescription: Pay a bill for water.\ncommand: [no-such-program]"),
    (
        "mooring/SKILL.md",
        "---\nname: mooring\ndescription: How to tie up a boat.\n---\nUse two lines.",
    ),
];

fn skills(described: &[(&str, &str)]) -> Skills {
    let skill = |(name, about): &(&str, &str)| {
        let definition = Definition::new(*name, *about).read_only();
        DynSkill::new(definition, json!({}), |_, _| async { Ok("Done.") }).unwrap()
    };
    described.iter().map(skill).collect()
}

#[tokio::test]
async fn search_lists_the_best_first_and_says_when_the_embedder_is_down() {
    let root = folder(&FILES);
    let search = async |more: &[&str]| {
        autoclaw(&[&["search", "--skills", root.path().to_str().unwrap()], more].concat(), &[])
            .await
    };
    assert_eq!(search(&["--json", "high water"]).await.json(), json!({"skills": ["tide", "pay"]}));
    assert_eq!(search(&["--json", "zebra"]).await.json(), json!({"skills": []}));
    assert_eq!(search(&["tying boats"]).await.stdout, "mooring  How to tie up a boat.\n");
    assert_eq!(search(&["--json", " "]).await.failure(), (2, "ERROR_CONFIG".into()));

    let server = MockServer::script([]).await.unwrap();
    let down =
        search(&["bills", "--embedder", "llamacpp/e", "--embedder-url", &server.url()]).await;
    assert!(down.stdout.starts_with("pay") && down.stderr.contains("Words alone rank"));
    let hosted = search(&["--json", "bills", "--embedder", "mistral/e", "--local-only"]).await;
    assert_eq!(hosted.failure().1, "ERROR_PERMISSION_DENIED");
}

#[tokio::test]
async fn the_command_offers_questions_only_to_someone_who_will_answer() {
    let server = MockServer::start(|_| HttpReply::chat_text("Hello.")).await.unwrap();
    against(&server, &["run", "Hello."]).await;
    against(&server, &["run", "--ask-later", "Hello."]).await;
    let first_tools =
        server.received().into_iter().map(|it| it.json()["tools"][0]["function"]["name"].clone());
    assert_eq!(Value::from_iter(first_tools), json!([null, "ask_user_question"]));
}

#[test]
fn a_skill_that_is_not_found_fails_with_each_question_and_its_rivals() {
    let root = folder(&FILES);
    let all = Loader::new(root.path()).skip_requirements().load_blocking().unwrap().all().unwrap();
    assert_found(&all, "mooring", ["How do I tie my boat?"]);
    let names = ["a1", "a2", "a3", "a4", "a5"];
    let all = all.with(skills(&names.map(|name| (name, "Water."))));
    let failure = |name, questions: &[&str]| {
        let panic =
            catch_unwind(AssertUnwindSafe(|| assert_found(&all, name, questions))).unwrap_err();
        *panic.downcast::<String>().unwrap()
    };
    let message = failure("pay", &["my bills", "water", "an invoice"]);
    assert!(
        !message.contains("my bills") && message.contains("number 6, after a1, a2"),
        "{message}"
    );
    assert!(message.contains("\"an invoice\": it shares no word"), "{message}");
    assert!(failure("pya", &["my bills"]).contains("there is no skill"));
    assert!(failure("pay", &[]).contains("no questions"));
}

#[test]
fn lint_reports_twins_and_lets_siblings_be() {
    let report = Linter::new().check(&skills(&[
        ("find_customer", "Look up a customer by name or by address."),
        ("get_customer", "Looks up customers by name or address"),
        (
            "jira_issues",
            "List the open issues of a Jira project, with their titles, owners and dates.",
        ),
        (
            "github_issues",
            "List the open issues of a GitHub project, with their titles, owners and dates.",
        ),
        ("light_off", "Turn off the light in the room that the user is in now."),
        ("light_on", "Turn on the light in the room that the user is in now."),
    ]));
    let found: Vec<_> = report.findings.iter().map(|it| (it.rule, it.skill.as_deref())).collect();
    assert_eq!(found, [(Rule::TooAlike, Some("get_customer"))]);

    let twin = "---\nname: docking\ndescription: How to tie up a boat.\n---\nUse a fender.";
    let root = folder(&[FILES[2], ("docking/SKILL.md", twin)]);
    let findings = Linter::new().check_paths(&[root.path()]).unwrap().findings;
    assert_eq!(
        Vec::from_iter(findings.iter().map(|it| (it.rule, it.line))),
        [(Rule::TooAlike, Some(3))]
    );
}

#[tokio::test]
async fn a_golden_replays_the_skills_that_were_loaded_whatever_would_be_loaded_now() {
    let root = folder(&[FILES[0], FILES[2]]);
    let own = Loader::new(root.path()).load().await.unwrap().all().unwrap();
    let agent =
        Agent::builder(Scripted::new()).skills(own).skill_with::<GetWeather, _>("rain".to_owned());
    let model = Scripted::new().call("tide", "{}").say("Six.");
    let model = model.call("search_skills", json!({"query": "weather"}));
    let model =
        model.call("call_skill", json!({"name": "get_weather", "arguments": {"city": "Brest"}}));
    let recording = agent.clone().deferral(Deferral::always()).model(model.say("Rain."));
    let file = root.path().join("golden.jsonl");
    let test = golden(&file).prompt("High water for my boat?").prompt("And outside?");
    let recorded = test.record(recording).await.unwrap();
    assert_eq!(
        recorded.events.iter().filter(|it| matches!(it, Event::SkillsLoaded { .. })).count(),
        2
    );
    recorded.save(&file).await.unwrap();

    let embedder = MockServer::script([]).await.unwrap();
    for deferral in [Deferral::always(), Deferral::always().matches(0), Deferral::off()] {
        let agent = agent.clone().deferral(deferral).embedder(embedder.model("llamacpp/e"));
        assert_eq!(test.clone().replay(agent).await.text(), "Rain.");
    }
    assert!(embedder.received().is_empty());
}

#[tokio::test]
async fn a_real_model_calls_skills_that_are_loaded_for_each_of_two_topics() {
    let Some(url) = service("AUTOCLAW_TEST_GRANITE") else { return };
    let _turn = ONE_AT_A_TIME.lock().await;
    let model = Model::new("llamacpp/granite").base_url(url).temperature(0.0).max_output(60);
    let agent = Agent::builder(model).skill_with::<GetWeather, _>("rain".to_owned());
    let agent =
        agent.skills(skills(&[("roll_dice", "Roll two dice.")])).deferral(Deferral::always());
    let session = agent.build().unwrap().session();
    for message in ["Roll the dice.", "What is the weather in Paris?"] {
        session.send(message).await.unwrap();
    }
    let transcript = session.transcript().await.unwrap();
    assert_eq!(session.view().await.unwrap().values()["last_city"], "Paris", "{transcript}");
    let report = session.report().await.unwrap();
    let later = report.turns[1].steps[0].figures;
    assert!(later.cache_read >= report.turns[0].steps[0].figures.input, "{later:?}");
}
