//! Replies that middleware changes, refuses or asks for again.

use std::task::Poll;

use autoclaw_core::{
    agent::AgentBuilder,
    hook, json,
    message::{Part, Response, Usage},
    prelude::*,
    session::{Archive, Aside, Event, Tenant, View},
    telemetry::PrefixBreak,
};
use autoclaw_testkit::{
    Scripted, golden,
    server::{HttpReply, MockServer},
};

use crate::{databases::Database, fixtures::*, properties::count};

fn costly(text: &str) -> Response {
    let mut reply = Scripted::text_reply(text);
    reply.usage = Usage::new(1000, 100);
    reply
}

fn model() -> Scripted {
    let model = Scripted::new().reply(costly("One.")).reply(costly("Two."));
    model.asides(|_| Ok(costly("Harmless.")))
}

fn with_a_footer(agent: AgentBuilder) -> AgentBuilder {
    agent.middleware(hook::around_request(|_, call, next| async move {
        let mut response = next.run(call).await?;
        response.parts = vec![Part::Text(response.text() + " (AI)")];
        Ok(response)
    }))
}

fn with_a_veto(agent: AgentBuilder) -> AgentBuilder {
    agent.middleware(hook::around_request(|_, call, next| async move {
        let response = next.run(call).await?;
        Err(Error::new(Code::PermissionDenied, format!("{} is rude", response.text())))
    }))
}

fn with_the_first_of_two(agent: AgentBuilder) -> AgentBuilder {
    agent.middleware(hook::around_request(|_, call, next| async move {
        let first = next.run(call.clone()).await;
        next.run(call).await.and(first)
    }))
}

fn with_the_second_of_two(agent: AgentBuilder) -> AgentBuilder {
    agent.middleware(hook::around_request(|_, call, next| async move {
        next.run(call.clone()).await?;
        next.run(call).await
    }))
}

fn with_a_judge(agent: AgentBuilder) -> AgentBuilder {
    agent.middleware(hook::around_request(|_, call, next| async move {
        let response = next.run(call.clone()).await?;
        next.run(call.into_aside(Aside::new("judge", response.text()))).await?;
        Ok(response)
    }))
}

type Adjust = fn(AgentBuilder) -> AgentBuilder;

/// Each hook, the answer that it leads to, and how many requests it makes.
const HOOKS: [(Adjust, Option<&str>, u64); 5] = [
    (with_a_footer, Some("One. (AI)"), 1),
    (with_a_veto, None, 1),
    (with_the_first_of_two, Some("One."), 2),
    (with_the_second_of_two, Some("Two."), 2),
    (with_a_judge, Some("One."), 2),
];

#[tokio::test]
async fn every_reply_is_counted_once() {
    for (adjust, answer, requests) in HOOKS {
        let session = adjust(Agent::builder(model())).build().unwrap().session();
        assert_eq!(session.send("Go.").await.ok().map(|reply| reply.text).as_deref(), answer);
        assert_eq!(session.view().await.unwrap().usage().total(), 1100 * requests);
        assert_eq!(session.report().await.unwrap().totals.output, Some(100 * requests));
    }
}

#[tokio::test]
async fn a_golden_passes_with_its_hook_and_fails_without() {
    let folder = tempfile::TempDir::new().unwrap();
    let path = folder.path().join("golden.jsonl");
    for (adjust, ..) in HOOKS {
        let model = Scripted::new().call("find_note", "{}").otherwise(|_| Ok(costly("Done.")));
        let model = model.asides(|_| Ok(costly("Harmless.")));
        let agent = || notes_agent(&model, &Runs::default());
        let session = adjust(agent()).build().unwrap().session();
        for prompt in ["Go.", "Again."] {
            let _in_the_log = session.send(prompt).await;
        }
        session.transcript().await.unwrap().save(&path).await.unwrap();
        golden(&path).replay(adjust(agent())).await;
        let error = golden(&path).try_replay(agent()).await.unwrap_err();
        assert!(error.message().contains("did not pass straight on"), "{error}");
    }
}

/// What a front end ends up showing.
async fn shown(session: Session) -> String {
    let mut updates = session.send("Go.").stream();
    let mut shown = String::new();
    while let Some(update) = updates.next().await {
        match update.unwrap() {
            Update::Text(more) => shown += &more,
            Update::Restart => shown.clear(),
            _ => {}
        }
    }
    shown
}

#[tokio::test]
async fn streamed_words_are_taken_back_if_middleware_changes_them() {
    for (adjust, answer, _) in HOOKS.into_iter().filter(|(_, answer, _)| answer.is_some()) {
        let session = adjust(Agent::builder(model())).build().unwrap().session();
        assert_eq!(Some(&*shown(session).await), answer);
    }
}

#[tokio::test]
async fn of_two_replies_at_once_only_one_is_streamed() {
    let both = hook::around_request(|_, call, next| async move {
        let (first, second) = tokio::join!(next.run(call.clone()), next.run(call));
        first.and(second)
    });
    let server = MockServer::start(|_| HttpReply::chat_text("Done.")).await.unwrap();
    let agent = Agent::builder(server.model("openai/model")).middleware(both);
    assert_eq!(shown(agent.build().unwrap().session()).await, "Done.");
}

#[tokio::test]
async fn a_reply_and_steering_are_logged_once_wherever_their_turn_is_dropped() {
    for database in Database::each().await {
        let store = database.open().await;
        let other = Archive::new(database.open().await, Tenant::default());
        for (adjust, ..) in HOOKS {
            for polls in 1..16 {
                let model = model();
                let agent = adjust(Agent::builder(&model).shared_store(store.clone()));
                let session = agent.build().unwrap().session();
                let mut turn = session.send("Go.").into_future();
                let mut polls_left = polls;
                let poll = |cx: &mut std::task::Context<'_>| {
                    polls_left -= 1;
                    let is_over = turn.as_mut().poll(cx).is_ready() || polls_left == 0;
                    if is_over { Poll::Ready(()) } else { Poll::Pending }
                };
                std::future::poll_fn(poll).await;
                let is_steered = session.steer("Left.");
                drop(turn);
                session.agent().flush().await;

                let used = other.view(session.id()).await.map_or(0, |view| view.usage().total());
                assert_eq!(used, 1100 * model.requests().len() as u64, "after {polls} polls");
                let said = events(&session).await.into_iter();
                let said = said.filter(|event| *event == Event::User("Left.".into()));
                assert_eq!(said.count(), usize::from(is_steered), "after {polls} polls");
            }
        }
    }
}

#[tokio::test]
async fn a_changed_reply_corrects_the_estimate_as_an_unchanged_one_does() {
    async fn estimate(adjust: Adjust) -> u64 {
        // A count this far below the estimate is believed only when the next one agrees.
        let model = Scripted::new().otherwise(|request| {
            let mut reply = Scripted::text_reply("Seen.");
            reply.usage.input = count(request, 12);
            Ok(reply)
        });
        let session = adjust(Agent::builder(model.model())).build().unwrap().session();
        session.send(prose(0, 4000)).await.unwrap();
        session.send(prose(1, 4000)).await.unwrap();
        session.view().await.unwrap().tokens()
    }
    let plain = estimate(|agent| agent).await;
    let changed = estimate(with_a_footer).await;
    assert!(changed.abs_diff(plain) < 20, "{changed} tokens against {plain}");
}

#[test]
fn a_guessed_window_grows_to_hold_the_request_of_a_draft() {
    let route = json!({"type": "route", "model": "m", "tool_mode": "native"});
    let mut reply = Scripted::text_reply("Seen.");
    reply.usage.input = 1000;
    let draft = json!({"type": "draft", "model": "m", "response": reply});
    let events = [
        serde_json::from_value(route).unwrap(),
        Event::User(prose(0, 600).into()),
        Event::window_learned("m", 500, true),
        serde_json::from_value(draft).unwrap(),
    ];
    let mut view = View::default();
    for event in &events {
        view.apply(event, 0).unwrap();
    }
    assert_eq!(view.window_of(view.route().unwrap()), Some(1000));
}

#[tokio::test]
async fn a_lost_cache_is_reported_though_the_replies_are_changed() {
    let reply = |input, cached| {
        let mut reply = Scripted::text_reply("Seen.");
        reply.usage.input = input;
        reply.usage.cache_read = cached;
        reply.counts_cache = true;
        reply
    };
    let model =
        Scripted::new().reply(reply(2000, 0)).reply(reply(2020, 2000)).reply(reply(2040, 0));
    let session = with_a_footer(Agent::builder(model)).build().unwrap().session();
    for _ in 0..3 {
        session.send("Go.").await.unwrap();
    }
    let report = session.report().await.unwrap();
    let breaks: Vec<_> = report.steps().map(|step| &step.prefix_breaks[..]).collect();
    assert_eq!(breaks, [&[][..], &[], &[PrefixBreak::CacheLost]]);
}
