//! Which skills are deferred, found and loaded. `loading.rs` has how that goes over the wire.

use autoclaw_core::{
    Value,
    agent::AgentBuilder,
    builtin::AskUserQuestion,
    hook::{self, StepDecision},
    human::Later,
    json,
    message::ToolChoice,
    policy::{Deferral, Permissions},
    prelude::*,
    provider::Request,
    session::{Event, Method},
    skill::Definition,
};
use autoclaw_testkit::Scripted;

use crate::{compaction::methods, fixtures::*};

fn listed(request: &Request) -> Vec<&str> {
    request.prompt.tools.iter().map(|tool| &*tool.name).collect()
}

/// The tools of the first request of `agent`, on a scripted model that `adjust` has changed.
async fn first_tools(
    agent: AgentBuilder,
    adjust: fn(Model) -> Model,
    message: &str,
) -> Vec<String> {
    let model = Scripted::new().say("Done.");
    agent.model(adjust(model.model())).build().unwrap().session().send(message).await.unwrap();
    listed(&model.requests()[0]).into_iter().map(Into::into).collect()
}

fn agent(skills: impl Into<Skills>) -> AgentBuilder {
    Agent::builder(Scripted::new()).skills(skills)
}

async fn at_hand(session: &Session) -> Vec<String> {
    session.view().await.unwrap().prompt().tools.iter().map(|tool| tool.name.clone()).collect()
}

#[tokio::test]
async fn skills_are_deferred_past_the_threshold_or_a_cap_and_not_before() {
    let all = harbour(&Runs::default());
    let some = |count| all.iter().take(count).cloned().collect::<Skills>();
    let sent = async |agent, adjust| first_tools(agent, adjust, "Hello.").await.len();
    assert_eq!(sent(agent(some(24)), |model| model).await, 24);
    assert_eq!(sent(agent(some(40)), |model| model).await, 2);
    assert_eq!(sent(agent(some(20)), |model| model.context_window(16_000)).await, 20);
    assert_eq!(sent(agent(some(21)), |model| model.context_window(16_000)).await, 2);
    assert_eq!(sent(agent(some(9)), |model| model.profile_field("max_tools", 8)).await, 2);
    assert_eq!(sent(agent(some(40)).deferral(Deferral::off()), |model| model).await, 40);

    let kept = agent(all).deferral(Deferral::default().keep("tide_0").keep("fuel_1*").matches(1));
    assert_eq!(
        first_tools(kept, |model| model, "Is crane 13 free?").await,
        ["fuel_15", "tide_0", "call_skill", "search_skills", "crane_13"]
    );
}

#[tokio::test]
async fn a_small_window_gets_one_skill_for_each_part_of_a_message_and_no_lookalikes() {
    let agent = agent(harbour(&Runs::default()));
    let small = |model: Model| model.context_window(16_000);
    assert_eq!(first_tools(agent.clone(), |model| model, "Crane 13?").await.len(), 6);
    assert_eq!(first_tools(agent.clone(), small, "Crane 13?").await[2..], ["crane_13"]);
    let both = first_tools(agent, small, "Crane 13, then the ferry.").await;
    assert!(
        both[2] == "crane_13" && both[3..].iter().any(|it| it.starts_with("ferry")),
        "{both:?}"
    );
}

#[tokio::test]
async fn a_search_loads_what_it_finds_and_the_call_is_logged_as_the_real_skills() {
    let runs = Runs::default();
    let through = |arguments: Value| json!({"name": "buoy_7", "arguments": arguments});
    let model = Scripted::new()
        .call("search_skills", json!({"query": "buoys"}))
        .call("call_skill", through(json!({"port": 7, "colour": "red"})))
        .call("call_skill", json!({"arguments": {}}))
        .call("call_skill", through(json!({"port": "Brest"})))
        .say("Done.");
    let session = agent(harbour(&runs)).model(&model).build().unwrap().session();
    session.send("Hello.").await.unwrap();

    let results = results(&session).await;
    assert_eq!(results[0].result.as_ref().unwrap().value()["loaded"].as_array().unwrap().len(), 4);
    assert_eq!(codes(&session).await, ["ok", "ERROR_INVALID_INPUT", "ok"]);
    assert_eq!((&*results[2].skill, runs.count()), ("buoy_7", 1));
    let last = model.requests().pop().unwrap();
    assert_eq!(listed(&last), ["call_skill", "search_skills"]);
    assert_eq!(text_of(&last).matches(r#"{"name": "buoy_7", "description""#).count(), 1);
}

#[tokio::test]
async fn a_call_to_a_skill_that_is_not_loaded_loads_it() {
    let model =
        Scripted::new().call("pilot_2", "{}").call("pilot_12", r#"{"port": "A"}"#).say("Done.");
    let session = agent(harbour(&Runs::default())).model(&model).build().unwrap().session();
    session.send("Hello.").await.unwrap();
    assert_eq!(codes(&session).await, ["ERROR_INVALID_INPUT", "ok"]);
    assert!(text_of(&model.requests()[1]).contains("Look up the pilot."));
    assert_eq!(at_hand(&session).await[2..], ["pilot_2", "pilot_12"]);
}

#[tokio::test]
async fn a_chosen_skill_is_loaded_in_any_turn() {
    let model =
        Scripted::new().say("Hello.").call("call_skill", json!({"name": "fuel_5", "port": "A"}));
    let model = model.say("Done.");
    let session = agent(harbour(&Runs::default())).model(&model).build().unwrap().session();
    session.send("Hello.").await.unwrap();
    session.send("And the ferry?").tool_choice(ToolChoice::skill("fuel_5")).await.unwrap();
    assert_eq!(model.requests()[1].tool_choice, ToolChoice::skill("call_skill"));
    assert_eq!(codes(&session).await, ["ok"]);
    assert!(at_hand(&session).await.contains(&"ferry_6".into()));
}

#[tokio::test]
async fn a_forbidden_skill_cannot_be_chosen_loaded_or_probed() {
    let load = hook::before_step(|turn| async move {
        assert_eq!(turn.load_skills(["fuel_5"]).await.unwrap_err().code(), Code::PermissionDenied);
        Ok(StepDecision::Proceed)
    });
    let model = Scripted::new().call("fuel_5", "{}").say("Done.");
    let agent = agent(harbour(&Runs::default())).model(&model).middleware(load);
    let session =
        agent.middleware(hook::permits(|_, it| it.name() != "fuel_5")).build().unwrap().session();
    let error = session.send("Go.").tool_choice(ToolChoice::skill("fuel_5")).await.unwrap_err();
    assert!(error.code() == Code::PermissionDenied && model.requests().is_empty());
    session.send("Go.").await.unwrap();
    assert_eq!(codes(&session).await, ["ERROR_PERMISSION_DENIED"]);
}

#[tokio::test]
async fn a_search_says_that_a_skill_is_too_large_for_the_window() {
    let huge = skill(Definition::new("glyphs", prose(0, 5000)), |_, _| async { Ok(()) });
    let model = Scripted::new().call("search_skills", json!({"query": "glyphs"})).say("Done.");
    let agent = agent(huge).deferral(Deferral::always()).model(model.model().context_window(4000));
    let session = agent.build().unwrap().session();
    session.send("Glyphs.").await.unwrap();
    assert_eq!(
        results(&session).await[0].text(),
        r#"{"loaded":[],"too_large_to_load":["glyphs"]}"#
    );
}

#[tokio::test]
async fn a_skill_that_the_caller_may_not_use_is_never_found_named_or_run() {
    let runs = Runs::default();
    let payroll = tide(Definition::new("payroll_pay", "Pay the wages of the crew."), &runs);
    let base = agent(harbour(&runs).with(payroll));
    let staff_only = || {
        hook::permits(|turn, skill| {
            skill.name() != "payroll_pay" || turn.context::<bool>().unwrap()
        })
    };
    for (agent, is_allowed) in [
        (base.clone().permissions(Permissions::ReadOnly), false),
        (base.clone().retain_skills(|skill| skill.name() != "payroll_pay"), false),
        (base.clone().middleware(staff_only()), false),
        (base.clone().middleware(staff_only()), true),
    ] {
        let model = Scripted::new().call("search_skills", json!({"query": "wages"}));
        let model =
            model.call("payrol_pai", "{}").call("payroll_pay", r#"{"port": "A"}"#).say("Done.");
        let session = agent.model(&model).build().unwrap().session();
        session.send("Pay the wages.").context(is_allowed).await.unwrap();

        let before_the_guess = &model.requests()[2];
        let seen = json!(*before_the_guess.prompt).to_string() + &text_of(before_the_guess);
        assert_eq!(seen.contains("payroll"), is_allowed, "{seen}");
        assert_eq!(at_hand(&session).await.contains(&"payroll_pay".into()), is_allowed);
        assert_eq!(runs.count(), usize::from(is_allowed));
    }
}

#[tokio::test]
async fn a_skill_in_use_outlives_compactions_and_the_others_make_room() {
    for (words, method) in [(20, Method::Prune), (900, Method::Summary)] {
        assert!(change_topics_in_a_small_window(words).await.contains(&method), "{method:?}");
    }
}

/// How the session was compacted, if each answer has this many `words`.
async fn change_topics_in_a_small_window(words: usize) -> Vec<Method> {
    let model = (0..12).fold(Scripted::new(), |model, _| {
        model.call("tide_0", json!({"port": "Brest"})).say(prose(1, words))
    });
    let model = model.asides(|_| Ok(Scripted::text_reply("A summary.")));
    let agent = agent(harbour(&Runs::default())).model(model.model().context_window(6000));
    let agent = agent.build().unwrap();
    for subject in SUBJECTS.iter().chain(&SUBJECTS[1..3]) {
        // Each turn reads the session afresh.
        let session = agent.open("s");
        session.send(format!("And the {subject}?")).await.unwrap();
        let at_hand = at_hand(&session).await;
        assert!(at_hand.contains(&"tide_0".into()) && at_hand.len() < 14, "{at_hand:?}");
        assert!(at_hand.iter().any(|name| name.starts_with(subject)), "{subject}: {at_hand:?}");
        assert!(session.view().await.unwrap().tokens() < 6000);
    }
    for request in model.requests() {
        assert_valid(&request);
    }
    methods(&agent.open("s")).await
}

#[tokio::test]
async fn middleware_can_load_a_skill_and_it_is_there_after_a_restart() {
    let load = hook::before_step(|turn| async move {
        assert_eq!(turn.load_skills(["nope"]).await.unwrap_err().code(), Code::ToolNotFound);
        turn.load_skills(["almanac"]).await?;
        Ok(StepDecision::Proceed)
    });
    let almanac = skill(reads("almanac").deferred(), |_, _| async { Ok(()) });
    let model = Scripted::new().say("One.").say("Two.").say("Three.");
    let agent = agent(almanac).model(&model).deferral(Deferral::off());
    agent.clone().build().unwrap().open("s").send("Go.").await.unwrap();
    agent.clone().middleware(load).build().unwrap().open("s").send("More.").await.unwrap();
    agent.build().unwrap().open("s").send("Again.").await.unwrap();
    let requests = model.requests();
    assert_eq!(Vec::from_iter(requests.iter().map(listed)), [&[][..], &["almanac"], &["almanac"]]);
}

#[tokio::test]
async fn stock_skills_are_offered_only_when_they_can_help() {
    let asking = agent(Skills::new().skill::<AskUserQuestion>());
    assert!(first_tools(asking.clone(), |model| model, "Hello.").await.is_empty());
    assert_eq!(
        first_tools(asking.human(Later), |model| model, "Hello.").await,
        ["ask_user_question"]
    );

    let read = skill(reads("read"), |arguments, _| async move {
        Ok(prose(0, arguments["words"].as_u64().unwrap() as usize))
    });
    let model =
        Scripted::new().call("read", json!({"words": 9})).call("read", json!({"words": 9000}));
    let model = model.say("Done.");
    let session = agent(read).model(model.model().context_window(4000)).build().unwrap().session();
    session.send("Read.").await.unwrap();
    let requests = model.requests();
    assert_eq!(
        Vec::from_iter(requests.iter().map(listed)),
        [&["read"][..], &["read"], &["read", "recall"]]
    );
    assert!(events(&session).await.iter().all(|event| !matches!(event, Event::Offering(_))));
}

#[cfg(feature = "local")]
#[tokio::test]
async fn hundreds_of_instructions_are_suggested_rather_than_listed() {
    let root = tempfile::TempDir::new().unwrap();
    for number in 0..390 {
        let name = format!("{}-{number}", SUBJECTS[number % 10]);
        std::fs::create_dir(root.path().join(&name)).unwrap();
        let about = prose(number as u64, 50);
        let text = format!("---\nname: {name}\ndescription: {about}\n---\nThe steps of {name}.");
        std::fs::write(root.path().join(name).join("SKILL.md"), text).unwrap();
    }
    let skills =
        autoclaw_core::folder::Loader::new(root.path()).load().await.unwrap().all().unwrap();
    let model =
        Scripted::new().call("load_skill", json!({"name": "ferry-16"})).say("One.").say("Two.");
    let model = model.call("search_skills", json!({"query": "cargo 99"})).say("Three.");
    let session = agent(skills.clone()).model(&model).build().unwrap().session();
    session.send("Book ferry 16.").await.unwrap();
    assert!(session.view().await.unwrap().tokens() < 800);
    session.send("Book ferry 16.").await.unwrap();
    session.send("Hello.").await.unwrap();

    let last = model.requests().pop().unwrap();
    assert_eq!(listed(&last), ["load_skill", "search_skills"]);
    let text = text_of(&last);
    assert_eq!(text.matches("- ferry-16: ").count(), 1);
    assert!(text.contains("The steps of ferry-16.") && text.contains("- cargo-99: "), "{text}");

    let load = |name| ("load_skill", json!({"name": name}));
    let model = Scripted::new()
        .calls([load("ferry-16"), load("fery-16"), ("ferry-26", json!({}))])
        .say("One.");
    let agent = agent(skills.with(harbour(&Runs::default()))).model(&model);
    let agent = agent.deferral(Deferral::default().keep("fuel-5"));
    let session =
        agent.middleware(hook::permits(|_, it| it.name() != "ferry-16")).build().unwrap().session();
    session.send("Book ferry 16.").await.unwrap();
    let first = &model.requests()[0];
    assert!(
        first.prompt.tools[0].description.contains("- fuel-5: ")
            && listed(first).contains(&"ferry_16")
    );
    assert!(text_of(first).contains("- ferry-") && !text_of(first).contains("ferry-16"));
    let results = results(&session).await;
    assert!(
        results[0].text().contains("ERROR_PERMISSION_DENIED")
            && !results[1].text().contains("ferry-16")
    );
    assert!(results[2].text().contains("Give that name to `load_skill`"));
}
