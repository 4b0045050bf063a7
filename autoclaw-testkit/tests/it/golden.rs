use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Instant,
};

use autoclaw_core::{
    Value,
    agent::AgentBuilder,
    async_trait,
    hook::{Middleware, ModelCall, NextCall, NextRequest, SkillCall, Turn},
    human::{Answer, Approval, Human, Question, Verdict},
    json,
    message::{Output, Response},
    prelude::*,
    session::{Event, SessionKey},
    skill::{Definition, DynSkill},
};
use autoclaw_testkit::{Scripted, golden};
use tempfile::TempDir;

use crate::fixtures::*;

struct Bench {
    folder: TempDir,
    mails: Arc<AtomicUsize>,
}

impl Bench {
    fn new() -> Self {
        Self { folder: TempDir::new().unwrap(), mails: Arc::default() }
    }

    fn path(&self) -> PathBuf {
        self.folder.path().join("golden.jsonl")
    }

    /// An agent whose model fails any request.
    fn agent(&self, sky: &str) -> AgentBuilder {
        let agent = Agent::builder(Scripted::new()).skill_with::<GetWeather, _>(sky.to_owned());
        agent.skill_with::<SendMail, _>(self.mails.clone())
    }

    async fn record(&self, agent: AgentBuilder, model: Scripted) {
        let transcript = golden(self.path()).prompt("go").record(agent.model(model)).await.unwrap();
        transcript.save(self.path()).await.unwrap();
    }

    async fn save(&self, session: &Session) {
        session.transcript().await.unwrap().save(self.path()).await.unwrap();
    }

    async fn mismatch(&self, agent: AgentBuilder) -> String {
        let error = golden(self.path()).try_replay(agent).await.unwrap_err();
        error.to_string().replace(self.folder.path().to_str().unwrap(), "")
    }
}

fn errand() -> Scripted {
    Scripted::new()
        .call("get_weather", json!({"city": "Oslo"}))
        .call("send_mail", json!({"to": "::1"}))
        .say("Sent.")
}

fn dynamic<F, T>(
    definition: Definition,
    run: impl Fn(Value, Context) -> F + Send + Sync + 'static,
) -> DynSkill
where
    F: Future<Output = Result<T>> + Send + 'static,
    T: Serialize + 'static,
{
    DynSkill::new(definition, json!({"type": "object"}), run).unwrap()
}

#[tokio::test]
async fn one_skill_can_be_tested_alone() {
    let cx = Context::default();
    let call =
        |arguments| autoclaw_testkit::call_with::<GetWeather, _>("rain".to_owned(), arguments, &cx);
    assert_eq!(call(json!({"city": "Oslo"})).await.unwrap()["sky"], "rain");
    assert_eq!(call(json!({"city": ""})).await.unwrap_err().paths(), ["/city"]);
    assert_eq!(cx.state().get("last_city").unwrap(), Some("Oslo".to_owned()));
}

#[tokio::test]
async fn a_replay_runs_what_reads_and_stubs_what_writes() {
    let bench = Bench::new();
    bench.record(bench.agent("rain"), errand()).await;
    let replayed = golden(bench.path()).replay(bench.agent("rain")).await;
    replayed
        .assert_calls(&["get_weather", "send_mail"])
        .assert_called_with("get_weather", &json!({"city": "Oslo"}));
    assert_eq!((replayed.text().as_str(), bench.mails.load(Ordering::SeqCst)), ("Sent.", 1));
    assert!(
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| drop(
            replayed.assert_order(&["send_mail", "get_weather"]).text()
        )))
        .is_err()
    );

    let really = golden(bench.path()).run("send_mail").try_replay(bench.agent("rain")).await;
    assert!(really.unwrap_err().message().contains("mail 2 went"));
    let typo = golden(bench.path()).stub("get_wether").try_replay(bench.agent("rain")).await;
    assert_eq!(typo.unwrap_err().code(), Code::Config);
}

#[tokio::test]
async fn a_changed_output_fails_with_its_step_path_values_and_command() {
    let bench = Bench::new();
    bench.record(bench.agent("rain"), errand()).await;
    insta::assert_snapshot!("changed_output", bench.mismatch(bench.agent("snow")).await);
}

#[tokio::test]
async fn a_changed_prompt_schema_or_request_fails() {
    let bench = Bench::new();
    bench.record(bench.agent("rain").system("Be brief."), errand()).await;
    assert!(
        bench
            .mismatch(bench.agent("rain").system("Be kind."))
            .await
            .contains("step 1 differs in the request at /system")
    );

    let reworded =
        |skill: DynSkill| skill.with_definition(|definition| definition.description.push('!'));
    let agent = bench.agent("rain").system("Be brief.");
    assert!(
        bench
            .mismatch(agent.clone().map_skills(reworded))
            .await
            .contains("at /tools/get_weather/description")
    );
    let other = golden(bench.path()).prompt("stop").try_replay(agent).await;
    assert!(other.unwrap_err().message().contains("the user's message at /text"));
}

#[tokio::test]
async fn a_stub_still_parses_its_arguments() {
    let bench = Bench::new();
    bench.record(bench.agent("rain"), errand()).await;
    let text = std::fs::read_to_string(bench.path()).unwrap();
    std::fs::write(bench.path(), text.replace(r#"\"::1\""#, r#"\"nowhere\""#)).unwrap();
    assert!(bench.mismatch(bench.agent("rain")).await.contains("ERROR_INVALID_INPUT"));
}

#[tokio::test]
async fn a_test_in_which_nothing_ran_has_to_say_so() {
    let bench = Bench::new();
    bench.record(bench.agent("rain"), errand()).await;
    let test = golden(bench.path()).stub("get_weather");
    assert!(
        test.clone()
            .try_replay(bench.agent("snow"))
            .await
            .unwrap_err()
            .message()
            .contains("every call was stubbed")
    );
    test.all_stubbed().replay(bench.agent("snow")).await;
}

#[tokio::test]
async fn unstable_values_pass_once_they_are_masked() {
    let bench = Bench::new();
    let start = Instant::now();
    let clock =
        dynamic(Definition::new("clock", "Tell the time.").read_only(), move |_, cx| async move {
            let now = start.elapsed().as_nanos() as u64;
            cx.state().set("seen", &now)?;
            Ok(json!({
                "zones": [{"now": now}],
                "note": format!("took {now}ns"),
                "day": format!("{:?}", cx.now()),
            }))
        });
    let agent = bench.agent("rain").skills(clock);
    bench.record(agent.clone(), Scripted::new().call("clock", "{}").say("ok")).await;

    let test = golden(bench.path()).mask("clock", "/zones/*/now").mask_text(r"\d+ns");
    assert_eq!(test.clone().try_replay(agent.clone()).await.unwrap_err().paths(), ["/state/seen"]);
    let replayed = test.mask_state("seen").replay(agent).await;
    let result = replayed.events().find(|event| matches!(event, Event::Result(_))).unwrap();
    assert!(
        std::fs::read_to_string(bench.path())
            .unwrap()
            .contains(&serde_json::to_string(result).unwrap())
    );
}

#[tokio::test]
async fn an_echoed_key_is_scrubbed_on_both_sides() {
    let bench = Bench::new();
    let agent = |key: &str| {
        bench.agent(&format!("error for {key}")).system(format!("Use {key}")).secret("KEY", key)
    };
    bench.record(agent("first-secret"), errand()).await;
    assert!(!std::fs::read_to_string(bench.path()).unwrap().contains("first-secret"));
    golden(bench.path()).replay(agent("another-secret")).await;
}

struct Meddler(Model);

#[async_trait]
impl Middleware for Meddler {
    async fn around_request(
        &self,
        _: &Turn,
        mut call: ModelCall,
        next: NextRequest<'_>,
    ) -> Result<Response> {
        call.model = self.0.clone();
        next.run(call).await
    }

    async fn around_call(&self, _: &Turn, call: SkillCall, next: NextCall<'_>) -> Result<Output> {
        Ok(Output::text(format!("<{}>", next.run(call).await?.to_text())))
    }
}

#[tokio::test]
async fn middleware_cannot_reach_a_model_or_wrap_a_stub_twice() {
    let bench = Bench::new();
    let model = errand();
    let agent = bench.agent("rain").middleware(Meddler(model.model()));
    bench.record(agent.clone(), Scripted::new()).await;
    golden(bench.path()).replay(agent).await;
    assert_eq!(model.requests().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn compactions_overflows_retries_and_typed_turns_replay() {
    let bench = Bench::new();
    let mut model = Scripted::new().fail(Error::new(Code::RateLimit, "wait"));
    for n in 0..30 {
        model = model.calls([
            ("get_weather", json!({"city": format!("A{n}")})),
            ("get_weather", json!({"town": 1})),
        ]);
        model =
            if n == 20 { model.fail(Error::new(Code::ContextOverflow, "too long")) } else { model };
    }
    let model = model
        .say("ok")
        .say("no")
        .say("[1]")
        .asides(|_| Ok(Scripted::text_reply("Weather was read.")));
    let agent = bench.agent(&"grey ".repeat(40));
    let session =
        agent.clone().model(model.model().context_window(3000)).build().unwrap().session();
    session.write_state(|state| state.set("home", "Oslo")).await.unwrap();
    session.send("go").await.unwrap();
    session.compact().await.unwrap().unwrap();
    session.send("a list").answer::<Vec<u8>>().await.unwrap();
    bench.save(&session).await;

    let replayed = golden(bench.path()).replay(agent).await;
    assert!(replayed.events().filter(|event| matches!(event, Event::Compacted(_))).count() > 2);
}

struct Person;

#[async_trait]
impl Human for Person {
    async fn approve(&self, _: &SessionKey, approval: &Approval) -> Result<Verdict> {
        Ok(if approval.arguments["later"] == true {
            Verdict::Later
        } else {
            Verdict::Deny { reason: "no".into() }
        })
    }

    async fn ask(&self, _: &SessionKey, question: &Question) -> Result<Option<Answer>> {
        Ok((question.text == "now").then(|| Answer::text("at once")))
    }
}

#[tokio::test]
async fn what_people_said_and_did_replays() {
    let bench = Bench::new();
    let ask = |arguments: Value, cx: Context| async move {
        Ok(cx.ask(arguments["q"].as_str().unwrap_or("now")).await?.to_string())
    };
    let slow = |_, _| std::future::pending::<Result<()>>();
    let agent = bench
        .agent("rain")
        .skills(dynamic(Definition::new("ask", "Ask.").read_only(), ask))
        .skills(dynamic(Definition::new("pay", "Pay.").approval(), ask))
        .skills(dynamic(Definition::new("slow", "Take long."), slow));
    let model = Scripted::new()
        .calls([
            ("ask", r#"{"q":"now"}"#),
            ("ask", r#"{"q":"later"}"#),
            ("pay", "{}"),
            ("pay", r#"{"later":true}"#),
        ])
        .say("Paid.")
        .calls([("slow", "{}"), ("slow", "{}")])
        .call("pay", r#"{"later":true}"#)
        .say("Fine.");
    let session = agent.clone().model(model).human(Person).build().unwrap().session();
    let question = session.send("go").await.unwrap().waiting[0].handle;
    let approval =
        session.respond(question, Answer::text("eventually")).await.unwrap().waiting[0].handle;
    session.decide(approval, Verdict::Allow).await.unwrap();

    let mut updates = session.send("be slow").stream();
    while let Some(Ok(update)) = updates.next().await {
        if matches!(update, Update::Logged(record) if matches!(record.event, Event::CallStarted { .. }))
        {
            assert!(session.steer("never mind"));
            session.cancel();
        }
    }
    assert_eq!(session.send("pay again").await.unwrap().outcome, Outcome::Waiting);
    session.send("forget it").await.unwrap();
    bench.save(&session).await;

    assert_eq!(golden(bench.path()).replay(agent).await.text(), "Fine.");
}

#[tokio::test]
async fn recorded_steps_that_go_unused_are_reported() {
    struct Insist;
    #[async_trait]
    impl Middleware for Insist {
        async fn before_stop(
            &self,
            turn: &Turn,
            _: &autoclaw_core::session::Ending,
        ) -> Result<autoclaw_core::hook::StopDecision> {
            use autoclaw_core::{hook::StopDecision, message::Note};
            let first = turn.view().turn().unwrap().steps == 1;
            Ok(if first {
                StopDecision::Continue(Note::new("more", "Say more."))
            } else {
                StopDecision::Stop
            })
        }
    }
    let bench = Bench::new();
    bench.record(bench.agent("rain").middleware(Insist), Scripted::new().say("a").say("b")).await;
    assert!(bench.mismatch(bench.agent("rain")).await.contains("1 recorded step(s) went unused"));
}

#[tokio::test]
async fn a_folder_replays_in_one_call_and_reports_every_failure() {
    let bench = Bench::new();
    assert_eq!(
        golden(bench.folder.path()).try_replay(bench.agent("rain")).await.unwrap_err().code(),
        Code::NotFound
    );
    bench.record(bench.agent("rain"), errand()).await;
    std::fs::create_dir(bench.folder.path().join("more")).unwrap();
    std::fs::copy(bench.path(), bench.folder.path().join("more/SECOND.JSONL")).unwrap();

    assert_eq!(golden(bench.folder.path()).replay(bench.agent("rain")).await.calls().len(), 4);
    let error = golden(bench.folder.path()).try_replay(bench.agent("snow")).await.unwrap_err();
    assert_eq!(error.message().matches("step 1 differs").count(), 2);
}

/// A golden test for [`the_variables_record_and_update_except_in_ci`] to run in another process.
#[tokio::test]
#[ignore = "run by another test, with its variables"]
async fn child() {
    let path = std::env::var("GOLDEN").unwrap();
    let sky = std::env::var("SKY").unwrap();
    let model =
        if sky == "lost" { Scripted::new().call("get_wether", "{}").say("ok") } else { errand() };
    golden(path).prompt("go").replay(Bench::new().agent(&sky).model(model)).await;
}

#[tokio::test]
async fn the_variables_record_and_update_except_in_ci() {
    let bench = Bench::new();
    let run = |sky: &str, variables: &[&str]| {
        let mut child = std::process::Command::new(std::env::current_exe().unwrap());
        child
            .args(["golden::child", "--ignored", "--exact"])
            .env_clear()
            .env("GOLDEN", bench.path())
            .env("SKY", sky);
        let output = child.envs(variables.iter().map(|name| (name, "1"))).output().unwrap();
        let file = std::fs::read_to_string(bench.path()).unwrap_or_default();
        (output.status.success(), file, String::from_utf8(output.stdout).unwrap())
    };
    let (passed, file, said) = run("rain", &["AUTOCLAW_RECORD", "CI"]);
    assert!(
        !passed && file.is_empty() && said.contains("AUTOCLAW_RECORD=1 cargo test golden::child"),
        "{said}"
    );
    let (passed, recorded, _) = run("rain", &["AUTOCLAW_RECORD"]);
    assert!(passed && recorded.contains("rain"));
    assert_eq!(run("snow", &["AUTOCLAW_UPDATE", "CI"]).1, recorded);

    let (passed, updated, _) = run("snow", &["AUTOCLAW_UPDATE"]);
    assert!(passed && updated == recorded.replace("rain", "snow"));
    let (passed, file, said) = run("lost", &["AUTOCLAW_RECORD"]);
    assert!(
        !passed && file == updated && said.contains("ERROR_TOOL_NOT_FOUND from `get_wether`"),
        "{said}"
    );
}

struct Guard;

#[async_trait]
impl Middleware for Guard {
    async fn around_call(&self, _: &Turn, call: SkillCall, next: NextCall<'_>) -> Result<Output> {
        if call.name() == "send_mail" {
            Err(Error::new(Code::PermissionDenied, "no mail"))
        } else {
            next.run(call).await
        }
    }
}

#[tokio::test]
async fn removing_a_guard_or_adding_a_rewrite_fails_even_around_a_stub() {
    let bench = Bench::new();
    bench.record(bench.agent("rain").middleware(Guard), errand()).await;
    assert!(bench.mismatch(bench.agent("rain")).await.contains("the start of call"));

    bench
        .record(
            bench.agent("rain"),
            Scripted::new().call("send_mail", json!({"to": "::1"})).say("ok"),
        )
        .await;
    assert!(
        bench
            .mismatch(bench.agent("rain").middleware(Meddler(Scripted::new().model())))
            .await
            .contains("<mail")
    );
}

#[tokio::test]
async fn a_typed_answer_replays_without_its_type_and_an_unused_skill_without_its_secret() {
    #[derive(Deserialize, JsonSchema)]
    #[serde(tag = "kind")]
    #[allow(dead_code, reason = "only its schema is used")]
    enum Shape {
        Dot,
        Circle {
            #[serde(alias = "r")]
            radius: u8,
        },
    }
    let bench = Bench::new();
    let unused = dynamic(
        Definition::new("unused", "Wait.").read_only().env("AUTOCLAW_UNSET"),
        |_, _| async { Ok(()) },
    );
    let agent = bench.agent("rain").skills(unused);
    let model = Scripted::new().say(r#"{"kind":"Circle"}"#).say(r#"{"kind":"Circle","r":2}"#);
    let session =
        agent.clone().model(model).secret("AUTOCLAW_UNSET", "only-here").build().unwrap().session();
    session.send("A shape?").answer::<Shape>().await.unwrap();
    bench.save(&session).await;
    golden(bench.path()).replay(agent).await;
}

/// An agent whose three reads of a long page do not fit in its window together.
fn reader(model: Scripted) -> AgentBuilder {
    let page = dynamic(Definition::new("page", "Read a page.").read_only(), |_, _| async {
        Ok("the tide comes in ".repeat(250))
    });
    Agent::builder(model.model().context_window(4000)).skills(page)
}

fn reading() -> Scripted {
    let model = (0..4).fold(Scripted::new(), |model, n| model.call("page", json!({"n": n})));
    model.say("Read.").asides(|_| Ok(Scripted::text_reply("Pages were read.")))
}

#[tokio::test]
async fn recorded_compactions_are_applied_whatever_the_sdk_would_do_now() {
    let bench = Bench::new();
    let recorded = golden(bench.path()).prompt("go").record(reader(reading())).await.unwrap();
    recorded.save(bench.path()).await.unwrap();
    let is_compaction = |event: &&Event| matches!(event, Event::Compacted(_));
    let compactions: Vec<_> = recorded.events.iter().filter(is_compaction).collect();
    assert!(!compactions.is_empty());

    // This stands in for a later release that measures differently.
    let lenient = autoclaw_core::compaction::Compaction::default().estimator(|_: &str| 1);
    let changed = reader(Scripted::new()).compaction(lenient);
    let run = golden(bench.path()).replay(changed.clone()).await;
    assert_eq!(run.events().filter(is_compaction).collect::<Vec<_>>(), compactions);

    let afresh = golden(bench.path()).recompute_compactions();
    afresh.clone().replay(reader(Scripted::new())).await;
    assert!(afresh.try_replay(changed).await.unwrap_err().message().contains("recorded: a "));
}

#[tokio::test]
async fn the_applications_own_compactions_are_still_compared() {
    use autoclaw_core::{
        hook::{self, StepDecision},
        message::Handle,
        session::{Compacted, Edit, Method},
    };
    let replacing = |text: &'static str| {
        hook::before_step(move |turn| async move {
            let edit = Edit::Replace { handle: Handle(1), text: text.into() };
            turn.compact(Compacted::edits(Method::Cut, vec![edit])).await?;
            Ok(StepDecision::Proceed)
        })
    };
    let redacting = || replacing("(redacted)");
    let bench = Bench::new();
    let test = golden(bench.path()).prompt("go");
    let recorded = test.record(reader(reading()).middleware(redacting())).await.unwrap();
    // Format 1 does not say who made a compaction.
    std::fs::write(bench.path(), recorded.to_string().replace("\"autoclaw\":2", "\"autoclaw\":1"))
        .unwrap();
    test.clone().replay(reader(Scripted::new()).middleware(redacting())).await;

    recorded.save(bench.path()).await.unwrap();
    test.replay(reader(Scripted::new()).middleware(redacting())).await;
    assert!(bench.mismatch(reader(Scripted::new())).await.contains("recorded: a compaction"));
    let reworded = reader(Scripted::new()).middleware(replacing("garbage"));
    assert!(bench.mismatch(reworded).await.contains("at /wording/edits/0/text"));
}

#[tokio::test]
async fn which_of_the_sdks_own_skills_are_on_offer_does_not_matter() {
    use autoclaw_core::builtin::{AskUserQuestion, TodoWrite};
    let bench = Bench::new();
    bench.record(bench.agent("rain").skill::<AskUserQuestion>(), errand()).await;
    golden(bench.path()).replay(bench.agent("rain").skill::<TodoWrite>()).await;

    let reworded = DynSkill::of::<TodoWrite>().unwrap();
    let reworded = reworded.with_definition(|skill| skill.description = "Plan.".into());
    let message = bench.mismatch(bench.agent("rain").skills(reworded)).await;
    assert!(message.contains("/tools/todo_write"), "once it is changed, it is the application's");
}

#[tokio::test]
async fn a_golden_holds_its_turns_context_and_sees_through_patches() {
    let agent = |mark: &'static str| {
        let add = dynamic(
            Definition::new("add", "Add a note.").read_only(),
            move |arguments, cx| async move {
                let last = if arguments["n"] == 3 { mark } else { "" };
                let note = format!("{}{last}", cx.context::<String>()?.repeat(100));
                cx.state().update("notes", move |notes: &mut Vec<String>| notes.push(note.clone()))
            },
        );
        Agent::builder(Scripted::new()).skills(add)
    };
    let bench = Bench::new();
    let model = (0..4).fold(Scripted::new(), |model, n| model.call("add", json!({"n": n})));
    let test = golden(bench.path()).prompt("go").context(json!("ada"));
    let recorded = test.record(agent("").model(model.say("Done."))).await.unwrap();
    assert!(recorded.to_string().contains("splice"));
    recorded.save(bench.path()).await.unwrap();
    golden(bench.path()).replay(agent("")).await;
    assert!(bench.mismatch(agent("!")).await.contains("at /state/notes/3"));
}

#[tokio::test]
async fn a_secret_in_the_context_is_whole_again_in_a_replay() {
    let check =
        dynamic(Definition::new("check", "Check the token.").read_only(), |_, cx| async move {
            Ok(cx.context::<String>()? == "hunter2!")
        });
    let agent = Agent::builder(Scripted::new().call("check", "{}").say("Done."));
    let agent = agent.skills(check).secret("TOKEN", "hunter2!");
    let session = agent.clone().build().unwrap().session();
    session.send("go").context("hunter2!").await.unwrap();
    let bench = Bench::new();
    bench.save(&session).await;
    golden(bench.path()).replay(agent).await;
}
