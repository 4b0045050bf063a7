use std::{
    sync::{Arc, OnceLock},
    time::{Duration, SystemTime},
};

use autoclaw_core::{
    json,
    message::{Finish, Part, Response},
    policy::{Budget, RepeatGuard},
    prelude::*,
    session::Event,
};
use autoclaw_testkit::Scripted;

use crate::fixtures::*;

/// A model that calls until it is forbidden to, with `arguments` of the request's number.
fn caller(arguments: impl Fn(usize) -> usize + Send + Sync + 'static) -> Scripted {
    let requests = Runs::default();
    Scripted::new().otherwise(move |request| {
        let call = ("find_note", json!({"query": arguments(requests.add()).to_string()}));
        let mut reply = if request.answer_only {
            Scripted::text_reply("so far")
        } else {
            Scripted::calls_reply([call])
        };
        reply.usage.output = 100;
        Ok(reply)
    })
}

#[tokio::test]
async fn a_turn_calls_and_answers_and_the_next_one_remembers() {
    let model =
        Scripted::new().call("save_note", json!({"note": "milk"})).say("Saved.").say("Milk.");
    let agent = notes_agent(&model, &Runs::default()).system("Be brief.").build().unwrap();
    let reply = agent.open("a").send("Note milk").await.unwrap();
    assert_eq!((reply.answer().unwrap(), reply.steps), ("Saved.", 2));

    assert_eq!(agent.open("a").send("What was it?").await.unwrap().steps, 1);
    let last = model.requests().remove(2);
    assert_eq!((last.prompt.system.as_str(), last.history.len()), ("Be brief.", 5));
    assert!(text_of(&last).contains("saved milk"));
}

#[tokio::test]
async fn only_an_answer_is_a_success() {
    for (finish, outcome) in
        [(Finish::CutOff, Outcome::CutOff), (Finish::Refused, Outcome::Refused)]
    {
        let mut response = Scripted::text_reply("partly");
        response.finish = finish;
        let reply = Agent::builder(Scripted::new().reply(response))
            .build()
            .unwrap()
            .session()
            .send("go")
            .await
            .unwrap();
        assert_eq!((reply.outcome, reply.text.as_str()), (outcome, "partly"));
        assert!(reply.answer().is_err());
    }
}

#[tokio::test]
async fn calls_in_a_refused_reply_do_not_run() {
    let runs = Runs::default();
    let mut response = Scripted::calls_reply([("save_note", r#"{"note":"a"}"#)]);
    response.finish = Finish::Refused;
    let session = notes_agent(Scripted::new().reply(response), &runs).build().unwrap().session();
    assert_eq!((session.send("go").await.unwrap().outcome, runs.count()), (Outcome::Refused, 0));
}

#[tokio::test]
async fn an_empty_reply_is_not_an_answer() {
    let model = Scripted::new().reply(Response::default()).say("Here.");
    assert_eq!(
        Agent::builder(&model).build().unwrap().session().send("go").await.unwrap().text,
        "Here."
    );
    assert_valid(&model.requests()[1]);

    let mute = Agent::builder(Scripted::new().otherwise(|_| Ok(Scripted::text_reply(" "))))
        .build()
        .unwrap();
    assert_eq!(mute.session().send("go").await.unwrap_err().code(), Code::BadResponse);
    assert_eq!(mute.session().send(" ").await.unwrap_err().code(), Code::InvalidInput);
}

#[tokio::test]
async fn each_budget_ends_the_turn_after_one_request_for_an_answer() {
    let ticks = Runs::default();
    let clock = move || SystemTime::UNIX_EPOCH + Duration::from_secs(ticks.add() as u64);
    let budgets = [
        (Budget::default(), "step_budget", 101),
        (Budget::unlimited().tokens(250), "token_budget", 4),
        (Budget::unlimited().time(Duration::from_secs(9)), "time_budget", 5),
    ];
    for (budget, by, steps) in budgets {
        let agent = notes_agent(caller(|n| n), &Runs::default())
            .budget(budget)
            .clock(clock.clone())
            .build()
            .unwrap();
        let reply = agent.session().send("go").await.unwrap();
        assert_eq!(
            (reply.outcome, reply.concluded_by.as_deref(), reply.steps),
            (Outcome::OutOfBudget, Some(by), steps)
        );
        assert_eq!(
            (reply.text.as_str(), reply.answer().unwrap_err().code()),
            ("so far", &Code::BudgetExceeded)
        );
    }
}

#[tokio::test]
async fn repeats_and_cycles_earn_reminders_and_then_a_stop() {
    for cycle in 1..=3 {
        let session =
            notes_agent(caller(move |n| n % cycle), &Runs::default()).build().unwrap().session();
        let reply = session.send("go").await.unwrap();
        assert_eq!((reply.outcome, reply.steps as usize), (Outcome::Answered, 5 * cycle + 1));
        let notes = events(&session)
            .await
            .into_iter()
            .filter_map(|e| if let Event::Note(n) = e { Some(n.kind) } else { None });
        assert_eq!(
            notes.collect::<Vec<_>>(),
            [vec!["repeat_reminder"; 2 * cycle], vec!["repeat_stop"]].concat()
        );
    }
    let free = notes_agent(caller(|_| 0), &Runs::default()).repeat_guard(RepeatGuard::off());
    assert_eq!(free.build().unwrap().session().send("go").await.unwrap().steps, 101);
}

#[tokio::test]
async fn a_model_that_will_not_stop_calling_is_stopped() {
    let runs = Runs::default();
    let model = Scripted::new()
        .otherwise(|_| Ok(Scripted::calls_reply([("save_note", r#"{"note":"a"}"#)])));
    let session = notes_agent(&model, &runs).build().unwrap().session();
    assert_eq!(
        (session.send("go").await.unwrap().outcome, runs.count()),
        (Outcome::OutOfBudget, 5)
    );
    session.send("again").await.unwrap();
    model.requests().iter().for_each(assert_valid);
}

#[tokio::test]
async fn a_stream_shows_text_progress_and_events_in_order() {
    let work = skill(reads("work"), |_, cx| async move {
        cx.progress("halfway");
        Ok(())
    });
    let agent = Agent::builder(Scripted::new().call("work", "{}").say("Finished."))
        .skills(work)
        .build()
        .unwrap();
    let mut updates = agent.session().send("go").stream();
    let mut seen = Vec::new();
    while let Some(update) = updates.next().await {
        seen.push(match update.unwrap() {
            Update::Text(text) | Update::Progress { message: text, .. } => text,
            Update::Logged(record) => json!(record.event)["type"].as_str().unwrap().into(),
            Update::Done(reply) => format!("{:?}", reply.outcome),
            Update::Call { call, .. } | Update::Result { call, .. } => call.to_string(),
            Update::Started { .. } => "(started)".into(),
            Update::Replied => "(replied)".into(),
            other => panic!("{other:?}"),
        });
    }
    assert_eq!(
        seen.join(" "),
        "prompt turn_started user (started) route reply (replied) #3 halfway result #3 Finished. reply \
         (replied) turn_ended Answered"
    );
}

#[tokio::test]
async fn steering_follows_the_open_results_and_reopens_a_finished_answer() {
    let running = Arc::new(OnceLock::<Session>::new());
    let requests = Runs::default();
    let user = running.clone();
    // The user speaks while the model is writing its first two replies.
    let model = Scripted::new().otherwise(move |_| match requests.add() {
        1 if user.get().unwrap().steer("hurry") => {
            Ok(Scripted::calls_reply([("save_note", r#"{"note":"a"}"#)]))
        }
        2 if user.get().unwrap().steer("in French") => Ok(Scripted::text_reply("Done.")),
        _ => Ok(Scripted::text_reply("Fini.")),
    });
    let session =
        running.get_or_init(|| notes_agent(&model, &Runs::default()).build().unwrap().session());
    assert!(!session.steer("too early") && !session.cancel());
    assert_eq!(session.send("go").await.unwrap().text, "Fini.");

    let last = model.requests().remove(2);
    assert_valid(&last);
    let lines: Vec<_> =
        text_of(&last).lines().filter(|line| !line.starts_with('[')).map(String::from).collect();
    assert_eq!(lines, ["go", "saved a", "hurry", "in French"]);
}

#[tokio::test]
async fn cancelling_or_dropping_a_turn_leaves_a_result_for_every_call() {
    for cancel in [true, false] {
        let runs = Runs::default();
        let model = Scripted::new().calls([("pay", "{}"), ("pay", "{}")]).say("ok");
        let session =
            Agent::builder(&model).skills(hanging(writes("pay"), &runs)).build().unwrap().session();
        let turn = tokio::spawn(session.send("go").into_future());
        runs.reach(1).await;
        assert_eq!(session.send("meanwhile").await.unwrap_err().code(), Code::SessionBusy);
        assert!(session.steer("keep this"));
        if cancel {
            session.cancel();
            assert_eq!(turn.await.unwrap().unwrap_err().code(), Code::Cancelled);
        } else {
            turn.abort();
            turn.await.unwrap_err();
        }

        session.send("next").await.unwrap();
        assert_eq!(
            (codes(&session).await, runs.count()),
            (vec!["ERROR_OUTCOME_UNKNOWN".into(), "ERROR_CANCELLED".to_owned()], 1)
        );
        assert_valid(&model.requests()[1]);
        assert!(text_of(&model.requests()[1]).ends_with("keep this\nnext"));
    }
}

#[tokio::test]
async fn resuming_repeats_only_the_calls_that_are_safe_to_repeat() {
    for (definition, expected, total) in [
        (reads("x"), "ok", 2),
        (writes("x").idempotent(), "ok", 2),
        (writes("x"), "ERROR_OUTCOME_UNKNOWN", 1),
    ] {
        let runs = Runs::default();
        let counted = runs.clone();
        let first_hangs = skill(definition, move |_, _| {
            let run = counted.add();
            async move { if run == 1 { std::future::pending().await } else { Ok(()) } }
        });
        let agent = Agent::builder(Scripted::new().call("x", "{}").say("ok"))
            .skills(first_hangs)
            .build()
            .unwrap();
        tokio::select! {
            _ = agent.open("s").send("go").into_future() => panic!(),
            () = runs.reach(1) => {}
        }
        assert_eq!(agent.open("s").resume().await.unwrap().steps, 2);
        assert_eq!(
            (codes(&agent.open("s")).await.concat().as_str(), runs.count()),
            (expected, total)
        );
        assert_eq!(agent.open("s").resume().await.unwrap_err().code(), Code::NotFound);
    }
}

#[tokio::test]
async fn a_failed_turn_can_be_resumed() {
    let model = Scripted::new().fail(Error::new(Code::Auth, "bad key")).say("ok");
    let session = Agent::builder(&model).build().unwrap().session();
    assert_eq!(session.send("go").await.unwrap_err().code(), Code::Auth);
    assert_eq!(session.resume().await.unwrap().text, "ok");
    assert_eq!(model.requests()[0], model.requests()[1]);
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Rating {
    #[schemars(range(min = 1, max = 5))]
    stars: u8,
}

#[tokio::test]
async fn a_typed_answer_is_mended_validated_and_corrected() {
    let model = Scripted::new().say(r#"{"stars": 9}"#).say("```json\n{\"stars\": \"4\"}\n```");
    let session = notes_agent(&model, &Runs::default()).build().unwrap().session();
    let rating = session.send("Rate it").answer::<Rating>().await.unwrap();
    assert_eq!((rating.value, rating.reply.steps), (Rating { stars: 4 }, 2));

    let [first, second] = &model.requests()[..] else { panic!() };
    assert!(text_of(second).contains("/stars: expected an integer from 1 to 5, got 9"));
    assert!(first.format().is_none() && second.format().is_some());
}

#[tokio::test]
async fn a_typed_answer_that_never_fits_is_an_error() {
    let model = Scripted::new().otherwise(|_| Ok(Response::new([Part::Text("five stars".into())])));
    let agent = Agent::builder(&model).build().unwrap();
    let error = agent.session().send("Rate it").answer::<Rating>().await.unwrap_err();
    assert_eq!((error.code(), model.requests().len()), (&Code::InvalidInput, 3));
    assert_eq!(
        agent.session().send("Rate it").answer::<String>().await.unwrap().value,
        "five stars"
    );
}

#[tokio::test]
async fn work_that_the_guard_cuts_short_is_no_success() {
    let items = Runs::default();
    let next = skill(writes("next"), move |_, _| std::future::ready(Ok(items.add())));
    let model = Scripted::new().otherwise(|request| {
        Ok(if request.answer_only {
            Scripted::text_reply("some")
        } else {
            Scripted::calls_reply([("next", "{}")])
        })
    });
    let reply =
        Agent::builder(model).skills(next).build().unwrap().session().send("go").await.unwrap();
    assert_eq!((reply.outcome, reply.steps), (Outcome::OutOfBudget, 16));
}

#[tokio::test]
async fn resuming_after_unusable_answers_asks_the_model_again() {
    let session = Agent::builder(Scripted::new().say("").say("").say("").say("At last."))
        .build()
        .unwrap()
        .session();
    session.send("go").await.unwrap_err();
    assert_eq!(session.resume().await.unwrap().text, "At last.");
}

#[tokio::test]
async fn a_turn_can_be_cancelled_while_it_waits_for_a_source_of_skills() {
    struct Stalled(Runs);

    #[autoclaw_core::async_trait]
    impl autoclaw_core::skill::SkillSource for Stalled {
        async fn skills(&self) -> std::sync::Arc<Skills> {
            if self.0.add() == 1 {
                std::future::pending::<()>().await;
            }
            Skills::new().into()
        }
    }
    let asked = Runs::default();
    let agent = Agent::builder(Scripted::new().say("Hello.")).source(Stalled(asked.clone()));
    let session = agent.build().unwrap().session();
    let cancel = async {
        asked.reach(1).await;
        session.cancel()
    };
    let (reply, was_running) = tokio::join!(session.send("Hi.").into_future(), cancel);
    assert_eq!((reply.unwrap_err().code(), was_running), (&Code::Cancelled, true));
    assert_eq!(session.resume().await.unwrap().text, "Hello.");
}
