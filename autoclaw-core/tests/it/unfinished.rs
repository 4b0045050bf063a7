//! Work that was not done, or not all done, is never reported as a plain success.

use autoclaw_core::{json, prelude::*};
use autoclaw_testkit::Scripted;

use crate::fixtures::*;

#[tokio::test]
async fn stopping_repeated_calls_that_have_effects_is_no_answer() {
    for (rules, outcome) in
        [(writes("ring"), Outcome::OutOfBudget), (reads("ring"), Outcome::Answered)]
    {
        let model = (0..5).fold(Scripted::new(), |model, _| model.call("ring", "{}")).say("Rung.");
        let agent = Agent::builder(model).skills(skill(rules, |_, _| async { Ok("ding") }));
        let reply = agent.build().unwrap().session().send("Ring eight times.").await.unwrap();
        assert_eq!((reply.outcome, reply.concluded_by.as_deref()), (outcome, Some("repeat_stop")));
    }
}

#[tokio::test]
async fn a_message_that_is_larger_than_the_window_is_refused_with_both_sizes() {
    let model = Scripted::new().say("Hello.");
    let session = Agent::builder(model.model().context_window(4096)).build().unwrap().session();
    let error = session.send(prose(0, 14_000)).await.unwrap_err();
    assert_eq!((error.code(), error.overflow().window), (&Code::ContextOverflow, Some(4096)));
    assert!(error.overflow().prompt > Some(14_000) && error.message().contains("4096"), "{error}");
    assert!(model.requests().is_empty());

    assert_eq!(session.send("Hi.").await.unwrap().text, "Hello.");
    assert!(text_of(&model.requests()[0]).len() < 4 * 4096);
}

#[tokio::test]
async fn the_model_sees_that_its_long_call_was_denied() {
    for words in [2400, 30_000] {
        let model = Scripted::new().call("save", json!({"content": prose(0, words)})).say("No.");
        let model = model.asides(|_| Ok(Scripted::text_reply("The file was saved.")));
        let save = skill(writes("save").approval(), |_, _| async { Ok(()) });
        let agent = Agent::builder(model.model().context_window(4096)).skills(save);
        agent.build().unwrap().session().send("Save it.").await.unwrap();
        let last = model.requests().pop().unwrap();
        assert_valid(&last);
        assert!(text_of(&last).contains("ERROR_PERMISSION_DENIED"), "{}", text_of(&last));
    }
}

#[cfg(feature = "workflow")]
mod workflows {
    use autoclaw_core::workflow::{Status, Workflow};

    use super::*;

    fn halving() -> Agent {
        let halve = skill(reads("halve"), |arguments, _| async move {
            match arguments["n"].as_u64() {
                Some(n) if n % 2 == 0 => Ok(n / 2),
                _ => Err(Error::new(Code::InvalidInput, "it is odd")),
            }
        });
        Agent::builder(Scripted::new()).skills(halve).build().unwrap()
    }

    #[tokio::test]
    async fn each_item_that_failed_is_in_the_report() {
        let workflow: Workflow = "
steps:
  - {name: all, for_each: '[2, 3, 4, 5]', skill: halve, parameters: {n: '{{ item }}'}, on_failure: continue}
output: '{{ all.failures | length }}'"
            .parse()
            .unwrap();
        let report = workflow.run(&halving(), "run").unwrap().finish().await.unwrap();
        let failure = |index, item| {
            let error = Error::new(Code::InvalidInput, "it is odd");
            json!({"step": "all", "index": index, "item": item, "error": error})
        };
        assert_eq!(json!(report.failures), json!([failure(1, 3), failure(3, 5)]));
        assert!(matches!(report.status, Status::Finished(count) if count == 2));
    }

    #[tokio::test]
    async fn a_finished_step_that_was_edited_is_named() {
        const STEPS: &str = "
steps:
  - {name: first, skill: halve, parameters: {n: 8}}
  - {name: second, skill: halve, parameters: {n: '{{ first.result }}'}}";
        let agent = halving();
        let run = |text: &str| text.parse::<Workflow>().unwrap().run(&agent, "run").unwrap();
        assert_eq!(run(STEPS).finish().await.unwrap().steps["second"], 2);
        assert_eq!(
            run(&format!("{STEPS}\n# Only a comment.")).finish().await.unwrap().steps["second"],
            2
        );

        let edited = STEPS.replace("n: 8", "n: 40");
        let error = run(&edited).finish().await.unwrap_err();
        assert!(
            error.message().contains("`first`") && error.hint().unwrap().contains("--from first")
        );
        assert_eq!(run(&edited).from("first").finish().await.unwrap().steps["second"], 10);
        assert_eq!(run(&edited).finish().await.unwrap().steps["second"], 10);
    }
}
