use std::sync::{Arc, mpsc};

use autoclaw_core::{
    async_trait,
    hook::{
        Middleware, ModelCall, NextCall, NextRequest, SkillCall, StepDecision, StopDecision, Turn,
    },
    json,
    message::{Note, Output, Response},
    prelude::*,
    provider::Delta,
    session::{Ending, Event},
};
use autoclaw_testkit::Scripted;
use parking_lot::Mutex;

use crate::fixtures::*;

struct BeforeStep(StepDecision);

#[async_trait]
impl Middleware for BeforeStep {
    async fn before_step(&self, _: &Turn) -> Result<StepDecision> {
        Ok(self.0.clone())
    }
}

#[tokio::test]
async fn a_step_can_be_given_messages_or_be_rejected() {
    let model = Scripted::new().say("ok");
    let add = |text| BeforeStep(StepDecision::Add(vec![Note::new("time", text)]));
    let agent = Agent::builder(&model)
        .middleware(add("noon"))
        .middleware(add("Friday"))
        .outer_middleware(add("2025"));
    agent.clone().build().unwrap().session().send("go").await.unwrap();
    assert_eq!(text_of(&model.requests()[0]), "go\n2025\nnoon\nFriday");

    let rejecting =
        agent.middleware(BeforeStep(StepDecision::Reject(Error::new("E_CLOSED", "after hours"))));
    assert_eq!(
        rejecting.build().unwrap().session().send("go").await.unwrap_err().code().as_str(),
        "E_CLOSED"
    );
    assert_eq!(model.requests().len(), 1);
}

struct Reroute(Model, Arc<Mutex<String>>);

#[async_trait]
impl Middleware for Reroute {
    async fn around_request(
        &self,
        _: &Turn,
        mut call: ModelCall,
        next: NextRequest<'_>,
    ) -> Result<Response> {
        let seen = self.1.clone();
        call.watch(move |delta| {
            if let Delta::Text(text) = delta {
                seen.lock().push_str(text);
            }
        });
        if let Ok(response) = next.run(call.clone()).await {
            return Ok(response);
        }
        call.model = self.0.clone();
        call.sampling.temperature = Some(0.5);
        next.run(call).await
    }
}

#[tokio::test]
async fn a_request_can_be_watched_rerouted_and_retried() {
    let second = Scripted::new().say("from the second");
    let seen = Arc::default();
    let reroute = Reroute(Model::custom("scripted/second", second.clone()), Arc::clone(&seen));
    let agent =
        Agent::builder(Scripted::new().fail(Error::new(Code::Quota, "spent"))).middleware(reroute);
    let session = agent.build().unwrap().session();
    session.send("go").await.unwrap();

    assert_eq!(
        (seen.lock().as_str(), second.requests()[0].sampling.temperature),
        ("from the second", Some(0.5))
    );
    let routes = events(&session)
        .await
        .into_iter()
        .filter_map(|e| if let Event::Route(r) = e { Some(r.model) } else { None });
    assert_eq!(routes.collect::<Vec<_>>(), ["scripted/model", "scripted/second"]);
}

struct Gate;

#[async_trait]
impl Middleware for Gate {
    async fn around_call(
        &self,
        turn: &Turn,
        mut call: SkillCall,
        next: NextCall<'_>,
    ) -> Result<Output> {
        match call.arguments()["note"].as_str() {
            Some("deny") => return Err(Error::new(Code::PermissionDenied, "no")),
            Some("replace") => return Ok(Output::text("from the cache")),
            Some("edit") => call.set_arguments(json!({"note": "edited"}))?,
            Some("break") => call.set_arguments(json!({"note": 1}))?,
            Some("ask") => call.require_approval("it looks risky"),
            _ => turn.note(Note::new("aside", "by the way")).await?,
        }
        next.run(call).await
    }
}

#[tokio::test]
async fn a_call_can_be_allowed_denied_edited_replaced_or_put_to_a_person() {
    let notes = ["allow", "deny", "replace", "edit", "break", "ask"];
    let runs = Runs::default();
    let model = Scripted::new().calls(notes.map(|n| ("save_note", json!({"note": n})))).say("ok");
    let session = notes_agent(&model, &runs).middleware(Gate).build().unwrap().session();
    session.send("go").await.unwrap();

    let results = results(&session).await;
    let shown: Vec<_> = results
        .iter()
        .map(|r| r.result.as_ref().map_or_else(|e| e.code().to_string(), |_| r.text()))
        .collect();
    let denied = "ERROR_PERMISSION_DENIED";
    assert_eq!(
        shown,
        ["saved allow", denied, "from the cache", "saved edited", "ERROR_INVALID_INPUT", denied]
    );
    assert_eq!((runs.count(), &results[3].arguments), (2, &Some(json!({"note": "edited"}))));
    assert_valid(&model.requests()[1]);
    assert!(text_of(&model.requests()[1]).ends_with("by the way"));
}

struct TryTwice;

#[async_trait]
impl Middleware for TryTwice {
    async fn around_call(&self, _: &Turn, call: SkillCall, next: NextCall<'_>) -> Result<Output> {
        match next.run(call.clone()).await {
            Err(_) => next.run(call).await,
            done => done,
        }
    }
}

#[tokio::test]
async fn not_even_middleware_repeats_a_call_of_unknown_outcome() {
    let runs = Runs::default();
    let soon = std::time::Duration::from_millis(20);
    let agent = Agent::builder(Scripted::new().call("pay", "{}").say("ok"))
        .skills(hanging(writes("pay").timeout(soon), &runs));
    let session = agent.middleware(TryTwice).build().unwrap().session();
    session.send("go").await.unwrap();
    assert_eq!(
        (codes(&session).await.concat().as_str(), runs.count()),
        ("ERROR_OUTCOME_UNKNOWN", 1)
    );
}

struct Insist;

#[async_trait]
impl Middleware for Insist {
    async fn before_stop(&self, _: &Turn, ending: &Ending) -> Result<StopDecision> {
        Ok(if ending.text.contains("source") {
            StopDecision::Stop
        } else {
            StopDecision::Continue(Note::new("cite", "Cite it."))
        })
    }
}

#[tokio::test]
async fn a_turn_can_be_kept_going_but_not_past_its_budget() {
    let agent =
        Agent::builder(Scripted::new().say("Yes.").say("Yes; see the source.")).middleware(Insist);
    assert_eq!(agent.clone().build().unwrap().session().send("go").await.unwrap().steps, 2);
    let stubborn = agent.model(Scripted::new().otherwise(|_| Ok(Scripted::text_reply("No."))));
    assert_eq!(
        stubborn.build().unwrap().session().send("go").await.unwrap().outcome,
        Outcome::OutOfBudget
    );
}

#[tokio::test]
async fn a_stuck_or_panicking_observer_does_not_stall_the_turn() {
    let (release, stuck) = mpsc::channel::<()>();
    let (sender, seen) = mpsc::channel();
    let agent = Agent::builder(Scripted::new().say("ok"))
        .observe(move |_, _| assert!(stuck.recv().is_err()))
        .observe(move |_, record| {
            sender.send(record.seq).unwrap();
            assert_ne!(record.seq, 1, "this observer panics once");
        })
        .build()
        .unwrap();
    let session = agent.session();
    session.send("go").await.unwrap();
    drop(release);
    agent.flush().await;
    assert_eq!(
        seen.try_iter().collect::<Vec<_>>(),
        Vec::from_iter(0..session.view().await.unwrap().len())
    );
}
