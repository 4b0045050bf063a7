use std::{
    sync::Arc,
    time::{Duration, UNIX_EPOCH},
};

use autoclaw_core::{
    Value,
    agent::AgentBuilder,
    human::{Later, Verdict},
    json,
    prelude::*,
    workflow::{OnFailure, Report, Run, Status, Step, Workflow},
};
use autoclaw_testkit::{Scripted, golden};
use parking_lot::Mutex;

use crate::fixtures::*;

/// The arguments of each call to `post`, and the errors that its next calls give.
#[derive(Clone, Default)]
struct Post(Arc<Mutex<(Vec<Value>, Vec<Code>)>>);

impl Post {
    fn failing(codes: &[Code]) -> Self {
        Self(Arc::new(Mutex::new((Vec::new(), codes.iter().rev().cloned().collect()))))
    }

    fn calls(&self) -> Value {
        self.0.lock().0.iter().map(|arguments| arguments["v"].clone()).collect()
    }

    fn agent(&self, model: Scripted) -> AgentBuilder {
        let post = self.clone();
        let post = skill(writes("post"), move |arguments, _| {
            let (calls, failures) = &mut *post.0.lock();
            calls.push(arguments.clone());
            std::future::ready(
                failures
                    .pop()
                    .map_or(Ok(arguments["v"].clone()), |code| Err(Error::new(code, "down"))),
            )
        });
        let echo = skill(reads("echo"), |arguments, _| async move { Ok(arguments["v"].clone()) });
        let pay = skill(writes("pay").approval(), |_, _| async { Ok("paid") });
        Agent::builder(model)
            .skills(Skills::from_iter([post, echo, pay]))
            .skill::<FindNote>()
            .human(Later)
    }

    fn run(&self, yaml: &str) -> Run {
        yaml.parse::<Workflow>()
            .unwrap()
            .run(&self.agent(Scripted::new()).build().unwrap(), "run")
            .unwrap()
    }
}

fn output(report: Result<Report>) -> Value {
    match report.unwrap().status {
        Status::Finished(output) => output,
        other => panic!("{other:?}"),
    }
}

async fn answer(run: &Run, text: &str) -> Result<Report> {
    let Status::Waiting(calls) = run.finish().await?.status else { panic!("it is not waiting") };
    let question = calls[0].open_question().unwrap();
    run.report_after(
        run.session().respond(question.call, question.read_answer(text)).await.map(drop),
    )
    .await
}

#[tokio::test]
async fn a_whole_expression_keeps_its_type_and_a_result_is_never_a_template() {
    let yaml = r#"
inputs: {n: {type: integer}, text: {type: string, default: "{{ 7 * 7 }}"}}
steps:
  - {name: a, skill: echo, parameters: {v: "{{ {'list': [inputs.n, {'x': none}], 'text': inputs.text} }}"}}
  - {name: skipped, if: inputs.n > 5, skill: post}
  - {name: each, for_each: "[1, 2, 3]", if: item != inputs.n, skill: echo, parameters: {v: "{{ item * 10 }}"}}
output: ["{{ a.result.list }}", "{{ inputs.n }} {{ a.result.text }}", "{{ skipped.skipped }}", "{{ each.result }}", 02134, "{{ now | date('%Y') }}"]
"#;
    let agent = Post::default()
        .agent(Scripted::new())
        .clock(|| UNIX_EPOCH + Duration::from_secs(1_750_000_000));
    let run = yaml.parse::<Workflow>().unwrap().run(&agent.build().unwrap(), "run").unwrap();
    assert_eq!(run.finish().await.unwrap_err().paths(), ["/n"]);
    let expected = json!([[2, {"x": null}], "2 {{ 7 * 7 }}", true, [10, 30], "02134", "2025"]);
    assert_eq!(output(run.input("n", "2").finish().await), expected);
}

#[tokio::test]
async fn a_missing_field_or_an_endless_template_fails_its_step_before_the_call() {
    for template in [
        "{{ [a.result.typo] }}",
        "x {{ a.result.typo }}",
        "{% for x in range(99999) %}{% for y in range(99999) %}{% endfor %}{% endfor %}",
    ] {
        let post = Post::default();
        let yaml = format!(
            "steps:\n- {{name: a, skill: echo, parameters: {{v: {{}}}}}}\n- {{name: b, skill: \
             post, parameters: {{v: '{template}'}}}}"
        );
        assert!(
            post.run(&yaml).finish().await.unwrap_err().message().starts_with("step `b`: in `")
        );
        assert_eq!(post.calls(), json!([]));
    }
}

fn three(policy: &str) -> String {
    format!(
        "inputs: {{first: {{default: 1}}, last: {{default: 3}}}}\nsteps:
        - {{name: a, skill: echo, parameters: {{v: '{{{{ inputs.first }}}}'}}}}
        - {{name: b, skill: post, parameters: {{v: '{{{{ a.result + 1 }}}}'}}, on_failure: \
         {policy}, retries: 2}}
        - {{name: c, skill: echo, parameters: {{v: '{{{{ [b.result, b.error and b.error.code, \
         inputs.last] }}}}'}}}}"
    )
}

#[tokio::test(start_paused = true)]
async fn each_policy_does_what_it_says() {
    use Code::{Auth, OutcomeUnknown, Server};
    for (policy, failures, calls, expected) in [
        ("fail", &[Server][..], 1, Err(Server)),
        ("continue", &[Server], 1, Ok(json!([null, "ERROR_SERVER", 3]))),
        ("retry", &[Server, Server], 3, Ok(json!([2, null, 3]))),
        ("retry", &[Server, Server, Server], 3, Err(Server)),
        ("retry", &[Auth], 1, Err(Auth)),
        ("retry", &[OutcomeUnknown], 1, Err(OutcomeUnknown)),
    ] {
        let post = Post::failing(failures);
        let result = post.run(&three(policy)).finish().await.map(|report| output(Ok(report)));
        assert_eq!(result.map_err(|error| error.code().clone()), expected, "{policy} {failures:?}");
        assert_eq!(post.calls().as_array().unwrap().len(), calls);
    }
}

#[tokio::test]
async fn a_person_can_retry_skip_stop_or_give_the_result() {
    for (text, expected) in [
        ("retry", Ok(json!([2, null, 3]))),
        ("skip", Ok(json!([null, "ERROR_SERVER", 3]))),
        ("by hand", Ok(json!(["by hand", null, 3]))),
        ("stop", Err(Code::Server)),
    ] {
        let result = answer(&Post::failing(&[Code::Server]).run(&three("ask_user")), text).await;
        assert_eq!(
            result.map(|report| output(Ok(report))).map_err(|error| error.code().clone()),
            expected
        );
    }
}

#[tokio::test]
async fn a_run_resumes_at_the_failed_step_or_from_a_named_one_and_repeats_nothing() {
    let post = Post::failing(&[Code::Server, Code::Server]);
    let run = post.run(&three("save_draft"));
    for _ in 0..2 {
        let draft = run.finish().await.unwrap();
        assert!(
            matches!(draft.status, Status::Draft { arguments, .. } if arguments == json!({"v": 2}))
        );
    }
    for _ in 0..2 {
        assert_eq!(output(run.finish().await), json!([2, null, 3]));
    }
    let stale = run.clone().input("first", 5).from("c").finish().await.unwrap_err();
    assert_eq!(stale.hint(), Some("Resume from `a`, or start a new run."));
    assert_eq!(output(run.clone().input("last", 9).from("c").finish().await), json!([2, null, 9]));
    assert_eq!(output(run.clone().input("first", 5).from("a").finish().await), json!([6, null, 9]));
    assert_eq!(post.calls(), json!([2, 2, 2, 6]));
}

#[tokio::test]
async fn a_step_that_may_have_happened_runs_again_only_by_name() {
    let post = Post::failing(&[Code::OutcomeUnknown]);
    let run = post.run(&three("save_draft"));
    for _ in 0..2 {
        assert_eq!(run.finish().await.unwrap_err().code(), Code::OutcomeUnknown);
    }
    assert_eq!(post.calls(), json!([2]));
    assert_eq!(output(run.from("b").finish().await), json!([2, null, 3]));
}

#[tokio::test]
async fn a_loop_resumes_at_its_failed_item() {
    let (post, yaml) = (
        Post::default(),
        "steps: [{name: all, for_each: [1, 2, 3], skill: post, parameters: {v: '{{ item }}'}}]",
    );
    let breaks = post.clone();
    let agent = post.agent(Scripted::new()).map_skills(|skill| {
        let breaks = breaks.clone();
        skill.wrap(move |arguments, cx, inner| {
            if breaks.calls() == json!([1]) {
                breaks.0.lock().1.push(Code::OutcomeUnknown);
            }
            inner(arguments, cx)
        })
    });
    let run = yaml.parse::<Workflow>().unwrap().run(&agent.build().unwrap(), "run").unwrap();
    run.finish().await.unwrap_err();
    assert_eq!(
        (output(run.from("all").finish().await), post.calls()),
        (json!([1, 2, 3]), json!([1, 2, 2, 3]))
    );
}

#[tokio::test]
async fn nothing_runs_if_a_later_step_is_wrong_or_the_session_is_anothers() {
    let post = Post::default();
    let error = post
        .run("steps:\n- {name: a, skill: post}\n- name: b\n  skill: find_notes\n")
        .finish()
        .await
        .unwrap_err();
    assert_eq!(
        (error.message(), error.hint()),
        (
            "the workflow:4: step `b`: there is no skill `find_notes`",
            Some("Did you mean `find_note`?")
        )
    );

    let agent = post.agent(Scripted::new().say("Hello.")).build().unwrap();
    agent.open("chat").send("Hi.").await.unwrap();
    let run = three("fail").parse::<Workflow>().unwrap().run(&agent, "chat").unwrap();
    assert_eq!(
        (run.finish().await.unwrap_err().code(), post.calls()),
        (&Code::InvalidInput, json!([]))
    );
}

fn order() -> Workflow {
    Workflow::new("order", "Order a drink.")
        .input("guest", json!({"type": "string"}))
        .step(Step::ask("drink", "What for {{ inputs.guest }}?", json!(["tea", "coffee"])))
        .step(Step::agent("note", "Pay twice for the {{ drink.result }}."))
        .step(
            Step::skill("sent", "post", json!({"v": "{{ note.result }}"}))
                .on_failure(OnFailure::SaveDraft),
        )
        .step(Step::skill("found", "find_note", json!({"query": "{{ sent.result }}"})))
}

#[tokio::test]
async fn a_run_with_a_question_an_agent_and_a_draft_replays_as_a_golden_transcript() {
    let model = Scripted::new().call("pay", "{}").call("pay", "{}").say("Paid once.");
    let agent = Post::failing(&[Code::Server]).agent(model.clone()).build().unwrap();
    let run = order().run(&agent, "run").unwrap().input("guest", "Ada");
    // The second approval is just like the first, and still has to be asked for.
    drop(answer(&run, "2").await.unwrap());
    for verdict in [Verdict::Allow, Verdict::Deny { reason: "once is enough".into() }] {
        let Status::Waiting(calls) = run.finish().await.unwrap().status else { panic!() };
        drop(run.session().decide(calls[0].handle, verdict).await);
    }
    assert_eq!(output(run.finish().await), json!({"query": "Paid once."}));
    let seen = text_of(&model.requests()[2]);
    assert!(
        seen.starts_with("Pay twice for the coffee.")
            && seen.contains("paid")
            && seen.contains("not approved")
    );

    let file = tempfile::NamedTempFile::new().unwrap();
    let unused = Post::default();
    run.session().transcript().await.unwrap().save(file.path()).await.unwrap();
    golden(file.path()).replay(unused.agent(Scripted::new()).extend(order())).await;
    let longer = order().step(Step::skill("more", "echo", json!({})));
    golden(file.path()).try_replay(unused.agent(Scripted::new()).extend(longer)).await.unwrap_err();
    assert_eq!(unused.calls(), json!([]));

    assert_eq!(agent.archive().list(None, 9).await.unwrap().len(), 2);
    run.session().delete().await.unwrap();
    assert!(agent.archive().list(None, 9).await.unwrap().is_empty());
}

#[tokio::test]
async fn as_a_skill_it_waits_for_the_callers_person_without_repeating_a_step() {
    let workflow = Workflow::new("settle", "Settle a bill.")
        .input("bill", json!({"type": "integer"}))
        .step(Step::skill("notice", "post", json!({"v": "{{ inputs.bill }}"})))
        .step(Step::skill("payment", "pay", json!({})));
    let post = Post::default();
    let model = Scripted::new().call("settle", json!({"bill": 7})).say("Settled.");
    let settle = workflow.skill(&post.agent(Scripted::new()).build().unwrap()).unwrap();
    let agent = Agent::builder(model)
        .skills(settle)
        .human(Later)
        .build()
        .unwrap()
        .for_tenant("acme")
        .unwrap();
    let call = agent.open("s").send("Settle.").await.unwrap().waiting[0].handle;
    agent.open("s").decide(call, Verdict::Allow).await.unwrap();
    assert_eq!(
        (results(&agent.open("s")).await[0].text(), post.calls()),
        ("paid".into(), json!([7]))
    );
    assert_eq!(agent.archive().list(None, 9).await.unwrap().len(), 2);
}

#[tokio::test]
async fn an_edit_between_runs_never_hands_one_steps_work_to_another() {
    let post = Post::failing(&[Code::Server]);
    let agent = post.agent(Scripted::new()).build().unwrap();
    let run = |first: &str, default, list| {
        let yaml = format!(
            "inputs: {{w: {{default: {default}}}}}\nsteps:\n{first}
            \r- {{name: b, for_each: {list}, skill: post, parameters: {{v: '{{{{ inputs.w }}}}{{{{ \
             item }}}}'}}, on_failure: save_draft}}"
        );
        yaml.parse::<Workflow>().unwrap().run(&agent, "run").unwrap()
    };
    drop(run("", "old", "[p, q]").finish().await.unwrap());
    let inserted =
        run("- {name: a, skill: post, parameters: {v: a}}", "old", "[p, q]").finish().await;
    assert!(inserted.unwrap_err().message().contains("`b` was run without this step"));
    assert_eq!(output(run("", "new", "[o, p, q]").finish().await), json!(["oldp", "oldq"]));
    assert_eq!(
        run("", "new", "[p]").input("w", "new").finish().await.unwrap_err().code(),
        Code::InvalidInput
    );
    assert_eq!(post.calls(), json!(["oldp", "oldp", "oldq"]));
}

#[tokio::test]
async fn another_try_at_an_agent_step_or_a_workflow_skill_repeats_no_side_effect() {
    let post = Post::failing(&[]);
    let busy = Error::new(Code::Overloaded, "busy").with_retry_after(Duration::ZERO);
    let model =
        Scripted::new().call("post", json!({"v": 1})).fail(busy.clone()).fail(busy).say("Posted.");
    let inner = post.agent(model).retry(autoclaw_core::policy::Retry::times(0)).build().unwrap();
    let workflow = Workflow::new("flow", "Post.")
        .step(Step::skill("first", "post", json!({"v": 0})))
        .step(Step::agent("second", "Post.").on_failure(OnFailure::Retry).retries(1));
    let model = Scripted::new().calls([("flow", "{}"); 3]).say("Done.");
    let session =
        Agent::builder(model).skills(workflow.skill(&inner).unwrap()).build().unwrap().session();
    session.send("Go.").await.unwrap();
    // The third call follows a finished run, so it is a new one, for which the script has run out.
    assert_eq!(codes(&session).await, ["ERROR_OVERLOADED", "ok", "ERROR_CONFIG"]);
    assert_eq!(post.calls(), json!([0, 1, 0]));
}

#[tokio::test]
async fn white_space_control_is_no_minus_sign() {
    let yaml = "name: w\nsteps: [{name: a, skill: post, parameters: {v: ['{{- 5 }}', '{{ 5 -}}', '{{ -5 }}']}}]";
    let post = Post::default();
    output(post.run(yaml).finish().await);
    assert_eq!(post.calls(), json!([[5, 5, -5]]));
}

#[tokio::test]
async fn a_replay_passes_over_a_scripts_failure_only_if_the_recording_had_it() {
    const STEPS: &str = "name: test\nsteps: [{name: test, skill: code_execute}]";
    let agent = |steps: &str, code: i32| {
        let script =
            skill(reads("code_execute"), move |_, _| async move { Ok(json!({"exit_code": code})) });
        Agent::builder(Scripted::new()).skills(script).extend(steps.parse::<Workflow>().unwrap())
    };
    let tolerant = format!("{STEPS}\noutput: '{{{{ test.result.exit_code }}}}'");
    let folder = tempfile::TempDir::new().unwrap();
    let file = folder.path().join("run.jsonl");
    let test = golden(&file).prompt(STEPS.parse::<Workflow>().unwrap().prompt(json!({})));
    for (recorded, replays) in [(1, true), (0, false), (2, false)] {
        test.record(agent(&tolerant, recorded)).await.unwrap().save(&file).await.unwrap();
        let replayed = test.clone().try_replay(agent(STEPS, 1)).await;
        assert_eq!(replayed.is_ok(), replays, "recorded with the exit code {recorded}");
    }
}
