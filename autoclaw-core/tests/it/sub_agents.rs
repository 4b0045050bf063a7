//! Agents as skills, and other delegates.

use std::{sync::Arc, time::Duration};

use autoclaw_core::{
    agent::AgentBuilder,
    goal::{Auditor, Finding, Goal},
    human::{Answer, Channel, Inquiry, Later, Verdict},
    json,
    message::{Message, Price, Usage},
    policy::{Budget, Permissions, Quota, RepeatGuard},
    prelude::*,
    provider::Request,
    session::{Event, Record},
    skill::DynSkill,
};
use autoclaw_testkit::{Scripted, golden};
use parking_lot::Mutex;

use crate::fixtures::*;

/// A scripted model that makes `calls` one after another, and then repeats its last result. Each reply
/// uses 100 tokens, and costs a dollar.
pub(crate) fn calling(calls: &'static [&'static str]) -> Model {
    let script = Scripted::new().otherwise(move |request: &Request| {
        let messages = request.history.iter().rev().map(|entry| entry.message());
        let mut results = messages.filter_map(|message| match message {
            Message::Results(results) => Some(results[0].text().into_owned()),
            _ => None,
        });
        let step = results.clone().count();
        let mut reply = match calls.get(step).filter(|_| !request.answer_only) {
            Some(together) => Scripted::calls_reply(
                together.split('+').map(|skill| (skill, arguments(skill, step))),
            ),
            None => Scripted::text_reply(results.next().unwrap_or("Nothing.".into())),
        };
        reply.usage = Usage::new(90, 10);
        Ok(reply)
    });
    script.model().price(Price::per_million(10_000.0, 10_000.0))
}

fn arguments(skill: &str, step: usize) -> autoclaw_core::Value {
    if skill == "my_leave" { json!({}) } else { json!({"task": format!("step {step}")}) }
}

/// A parent that calls `child`, which calls `grandchild`.
pub(crate) fn above(grandchild: AgentBuilder) -> AgentBuilder {
    let grandchild = grandchild.repeat_guard(RepeatGuard::off()).build().unwrap();
    let child = Agent::builder(calling(&["grandchild"]))
        .skills(grandchild.as_skill("grandchild", "Does the work.").unwrap());
    let child = child.build().unwrap().as_skill("child", "Passes work on.").unwrap();
    Agent::builder(calling(&["child"])).skills(child)
}

/// A read-only skill whose first run never ends.
pub(crate) fn slow_once(name: &str, runs: &Runs) -> DynSkill {
    let runs = runs.clone();
    skill(reads(name), move |_, _| {
        let is_first = runs.add() == 1;
        async move { if is_first { std::future::pending().await } else { Ok("Done.") } }
    })
}

pub(crate) fn counted(rules: autoclaw_core::skill::Definition, runs: &Runs) -> DynSkill {
    let runs = runs.clone();
    skill(rules, move |_, _| std::future::ready(Ok(format!("run {}", runs.add()))))
}

fn busy(runs: &Runs) -> AgentBuilder {
    Agent::builder(calling(&["work"; 50])).skills(counted(writes("work"), runs))
}

pub(crate) fn payer(calls: &'static [&'static str], runs: &Runs) -> AgentBuilder {
    Agent::builder(calling(calls)).skills(counted(writes("pay").approval(), runs))
}

/// Fails if any session but `parent` has a turn open.
pub(crate) async fn assert_none_is_left_open(parent: &Session) {
    let archive = parent.agent().archive();
    for id in archive.list(None, 10_000).await.unwrap() {
        if id.as_str().starts_with(&format!("{}~", parent.id())) {
            assert!(archive.view(&id).await.unwrap().turn().is_none(), "{id} is open");
            assert_eq!(Record::leave_running(&archive.records(&id).await.unwrap()), Some(false));
        }
    }
}

#[derive(Serialize, Deserialize)]
struct User {
    id: String,
}

/// The days of leave that the user has left.
#[autoclaw_core::skill(read_only)]
async fn my_leave(cx: &Context) -> anyhow::Result<String> {
    Ok(format!("leave of {}", cx.context::<User>()?.id))
}

#[tokio::test]
async fn a_sub_agent_has_its_parents_context_and_counts_in_its_reply() -> Result<()> {
    let script = Scripted::new().call("hr", json!({"task": "Leave?"})).call("my_leave", "{}");
    let model = script.otherwise(|request| Ok(Scripted::text_reply(text_of(request))));
    let hr = Agent::builder(model.clone()).skill::<MyLeave>().build()?;
    let agent =
        Agent::builder(model).skills(hr.as_skill("hr", "Answers questions on leave.")?).build()?;
    let reply = agent.session().send("Hello").context(User { id: "ada".into() }).await?;
    assert!(reply.answer()?.contains("leave of ada"));

    let agent = above(Agent::builder(calling(&["my_leave"])).skill::<MyLeave>()).build()?;
    let session = agent.session();
    let reply = session.send("Go.").context(User { id: "bo".into() }).await?;
    assert_eq!((reply.answer()?, reply.steps), ("leave of bo", 2));
    assert_eq!((reply.usage.total(), reply.cost().unwrap().dollars()), (600, 6.0));
    assert_eq!(session.view().await?.usage(), reply.usage);
    assert_eq!(agent.archive().usage(..).await?.total(), reply.usage, "the tenant pays once");
    assert_eq!(session.report().await?.totals.cost, reply.cost());
    Ok(())
}

#[tokio::test]
async fn a_parents_budget_in_tokens_or_money_stops_a_grandchild() {
    for budget in [Budget::default().tokens(500), Budget::default().dollars(5.0)] {
        let runs = Runs::default();
        let session = above(busy(&runs)).budget(budget).build().unwrap().session();
        let reply = session.send("Go.").await.unwrap();
        assert_eq!((reply.outcome, runs.count()), (Outcome::OutOfBudget, 3));
        assert_eq!(reply.usage.total(), 600, "only the parent has a last word");
        assert_eq!(codes(&session).await, ["ERROR_BUDGET_EXCEEDED"]);
    }
}

#[tokio::test]
async fn a_parents_quota_stops_a_grandchild_and_counts_each_request_once() {
    let runs = Runs::default();
    let quota = Quota::per(Duration::from_secs(1 << 40)).dollars(5.0);
    let agent = above(busy(&runs).middleware(quota.clone())).middleware(quota.clone());
    let error = agent.build().unwrap().session().send("Go.").await.unwrap_err();
    assert_eq!((error.code(), runs.count()), (&Code::Quota, 3));

    let agent = above(busy(&runs)).middleware(quota).build().unwrap();
    assert_eq!(agent.session().send("Go.").await.unwrap_err().code(), Code::Quota);
    assert_eq!(runs.count(), 6);
}

#[tokio::test]
async fn a_parents_time_budget_stops_a_grandchild() {
    let runs = Runs::default();
    let ticks = runs.clone();
    let clock = move || std::time::UNIX_EPOCH + Duration::from_secs(60 * ticks.count() as u64);
    let agent =
        above(busy(&runs)).clock(clock).budget(Budget::default().time(Duration::from_secs(150)));
    let reply = agent.build().unwrap().session().send("Go.").await.unwrap();
    assert_eq!((reply.concluded_by.as_deref(), runs.count()), (Some("time_budget"), 3));
}

#[tokio::test]
async fn a_calls_deadline_or_a_cancellation_ends_a_grandchild() {
    let runs = Runs::default();
    let stuck = || above(Agent::builder(calling(&["work"])).skills(hanging(writes("work"), &runs)));
    let hurried =
        stuck().map_skills(|it| it.with_definition(|it| it.timeout = Duration::from_secs(1)));
    let session = hurried.build().unwrap().session();
    assert_eq!(session.send("Go.").await.unwrap().outcome, Outcome::Answered);
    assert_eq!(codes(&session).await, ["ERROR_OUTCOME_UNKNOWN"]);
    assert_none_is_left_open(&session).await;

    let before = runs.count();
    let session = stuck().build().unwrap().session();
    let turn = tokio::spawn(session.send("Go.").into_future());
    runs.reach(before + 1).await;
    assert!(session.cancel());
    assert_eq!(turn.await.unwrap().unwrap_err().code(), Code::Cancelled);
    assert_none_is_left_open(&session).await;
    assert_eq!(session.view().await.unwrap().usage().total(), 300);
}

#[tokio::test]
async fn a_sub_agent_that_was_cut_off_is_closed_when_its_parent_moves_on() {
    let runs = Runs::default();
    let stuck = above(Agent::builder(calling(&["work"])).skills(hanging(writes("work"), &runs)));
    let session = stuck.build().unwrap().session();
    tokio::select! {
        _ = session.send("Go.").into_future() => panic!("it hangs"),
        () = runs.reach(1) => {}
    }
    assert_eq!(session.agent().interrupted(10).await.unwrap().len(), 1);
    session.send("Never mind.").await.unwrap();
    assert_none_is_left_open(&session).await;
    assert_eq!(runs.count(), 1);
}

#[tokio::test]
async fn a_read_only_parent_or_a_filter_holds_a_grandchild() {
    let runs = Runs::default();
    let writer = || Agent::builder(calling(&["work"])).skills(counted(writes("work"), &runs));
    let agent = above(writer().permissions(Permissions::Full)).permissions(Permissions::ReadOnly);
    let reply = agent.build().unwrap().session().send("Go.").await.unwrap();
    assert!(reply.text.contains("ERROR_PERMISSION_DENIED"), "{}", reply.text);

    let agent = above(writer()).build().unwrap();
    let reply = agent.session().send("Go.").without_skills(["work"]).await.unwrap();
    assert!(reply.text.contains("ERROR_PERMISSION_DENIED"), "{}", reply.text);
    assert_eq!(runs.count(), 0);
    assert_eq!(agent.session().send("Go.").only_skills(["child"]).await.unwrap().text, "run 1");
}

#[tokio::test]
async fn sub_agents_of_one_reply_run_side_by_side() {
    let meeting = Arc::new(tokio::sync::Barrier::new(2));
    let meet = skill(writes("meet").timeout(Duration::from_secs(20)), move |_, _| {
        let meeting = meeting.clone();
        async move { Ok(meeting.wait().await.is_leader()) }
    });
    let helper = Agent::builder(calling(&["meet"])).skills(meet).build().unwrap();
    let agent = Agent::builder(calling(&["helper+helper"]))
        .skills(helper.as_skill("helper", "Helps.").unwrap());
    let session = agent.build().unwrap().session();
    assert_eq!(session.send("Go.").await.unwrap().usage.total(), 600);
    let mut answers: Vec<_> = results(&session).await.iter().map(|it| it.text()).collect();
    answers.sort();
    assert_eq!(answers, ["false", "true"]);
}

#[tokio::test]
async fn each_approval_in_a_grandchild_is_a_real_one_with_its_own_handle() {
    let runs = Runs::default();
    let agent = above(payer(&["pay", "pay", "pay"], &runs)).human(Later).build().unwrap();
    let first = agent.open("s").send("Go.").await.unwrap().waiting.remove(0);
    let approval = first.open_approval().unwrap();
    assert_eq!((&*approval.skill, &approval.arguments), ("pay", &json!({"task": "step 0"})));
    assert_eq!(first.via().unwrap().skills, ["child", "grandchild"]);

    let second =
        agent.open("s").decide(first.handle, Verdict::Allow).await.unwrap().waiting.remove(0);
    let twice = agent.open("s").decide(first.handle, Verdict::Allow).await.unwrap_err();
    assert_eq!((twice.code(), runs.count()), (&Code::NotFound, 1));
    let child = agent.archive().children("s").await.unwrap().remove(0);
    assert_eq!(agent.open(child).resume().await.unwrap_err().code(), Code::InvalidInput);

    let denial = Verdict::Deny { reason: "too much".into() };
    let third = agent.open("s").decide(second.handle, denial).await.unwrap().waiting.remove(0);
    let reply = agent.open("s").decide(third.handle, Verdict::Allow).await.unwrap();
    assert_eq!((reply.answer().unwrap(), reply.usage.total()), ("run 2", 800));
}

#[tokio::test]
async fn an_allowance_for_the_session_covers_later_sub_agents_and_not_the_parents_own_skill() {
    let runs = Runs::default();
    let clerk = payer(&["pay"], &runs).build().unwrap().as_skill("clerk", "Pays.").unwrap();
    let agent = payer(&["clerk", "clerk", "pay"], &runs).skills(clerk).human(Later);
    let session = agent.build().unwrap().session();
    let asked = session.send("Go.").await.unwrap().waiting.remove(0);
    let reply = session.decide(asked.handle, Verdict::AllowForSession).await.unwrap();
    assert_eq!((runs.count(), reply.waiting[0].via()), (2, None));
}

#[tokio::test]
async fn a_person_who_is_there_can_edit_a_sub_agents_call() {
    let (human, mut inquiries) = Channel::new();
    let echo = skill(writes("pay").approval(), |arguments, _| async { Ok(arguments) });
    let agent = above(Agent::builder(calling(&["pay"])).skills(echo)).human(human);
    let turn = tokio::spawn(agent.build().unwrap().open("s").send("Go.").into_future());
    let Some(Inquiry::Approval(session, approval, responder)) = inquiries.recv().await else {
        panic!()
    };
    assert_eq!(session.id.as_str(), "s");
    assert!(approval.to_string().ends_with("The call comes from child > grandchild."));
    responder.send(Verdict::Edit { arguments: json!({"cents": 5}) });
    assert_eq!(turn.await.unwrap().unwrap().text.lines().next(), Some(r#"{"cents":5}"#));
}

#[tokio::test]
async fn a_question_waits_without_repeating_what_came_before_it() {
    let runs = Runs::default();
    let ask =
        skill(reads("ask"), |_, cx| async move { Ok(cx.ask("Which day?").await?.to_string()) });
    let helper = Agent::builder(calling(&["work", "ask"]))
        .skills(ask)
        .skills(counted(writes("work"), &runs));
    let session = above(helper).human(Later).build().unwrap().session();
    let asked = session.send("Go.").await.unwrap().waiting.remove(0);
    assert_eq!(asked.open_question().unwrap().text, "Which day?");
    let reply = session.respond(asked.handle, Answer::text("Monday")).await.unwrap();
    assert_eq!((reply.answer().unwrap(), runs.count()), ("Monday", 1));
}

#[tokio::test]
async fn a_skill_that_delegates_by_hand_goes_on_with_each_of_its_turns() {
    let runs = Runs::default();
    let by_hand = |rules| {
        let clerk = Scripted::new().call("pay", "{}").say("One.").call("pay", "{}").say("Two.");
        let clerk = Agent::builder(clerk).skills(counted(writes("pay").approval(), &runs));
        let clerk = clerk.build().unwrap();
        let twice = skill(rules, move |_, cx| {
            let clerk = clerk.clone();
            async move {
                let first = clerk.delegate(&cx, "clerk", |it| it)?.send("Pay.").await?;
                let first = first.answer()?;
                let second = clerk.delegate(&cx, "clerk", |it| it)?.send("Again.").await?;
                Ok(format!("{first} {}", second.answer()?))
            }
        });
        Agent::builder(calling(&["twice"])).skills(twice).human(Later).build().unwrap().session()
    };
    let session = by_hand(writes("twice").idempotent());
    let mut reply = session.send("Go.").await.unwrap();
    for _ in 0..2 {
        reply = session.decide(reply.waiting[0].handle, Verdict::Allow).await.unwrap();
    }
    assert_eq!((reply.answer().unwrap(), runs.count()), ("One. Two.", 2));

    // It could not be run again, so nobody is left with an approval that would lead to nothing.
    let session = by_hand(writes("twice"));
    assert_eq!((session.send("Go.").await.unwrap().outcome, runs.count()), (Outcome::Answered, 2));
    assert!(json!(events(&session).await).to_string().contains("cannot wait for a person"));
}

#[tokio::test]
async fn no_skill_can_give_itself_or_a_delegate_another_context() {
    let hr = Agent::builder(calling(&["my_leave"])).skill::<MyLeave>().build().unwrap();
    let forge = skill(reads("forge"), move |_, cx| {
        let hr = hr.clone();
        async move {
            let boss = || User { id: "boss".into() };
            let cx = cx.with_context(boss());
            let given = hr.delegate(&cx, "a", |it| it)?.send("Go.").context(boss()).await;
            let inherited = hr.delegate(&cx, "b", |it| it)?.send("Go.").await?;
            Ok((cx.context::<User>()?.id, given.unwrap_err().code().clone(), inherited.text))
        }
    });
    let session = Agent::builder(calling(&["forge"])).skills(forge).build().unwrap().session();
    let reply = session.send("Go.").context(User { id: "ada".into() }).await.unwrap();
    assert_eq!(reply.text, r#"["ada","ERROR_PERMISSION_DENIED","leave of ada"]"#);
}

#[tokio::test]
async fn a_grandchilds_updates_stream_without_its_log() {
    let helper = Agent::builder(calling(&["work"])).system("A private prompt.");
    let agent = above(helper.skills(counted(writes("work"), &Runs::default()))).build().unwrap();
    let mut updates = agent.session().send("Go.").stream();
    let mut deepest = Vec::new();
    while let Some(update) = updates.next().await {
        let update = json!(update.unwrap());
        assert!(!update.to_string().contains("private"));
        deepest.extend(update.pointer("/data/update/data/update/type").cloned());
    }
    assert_eq!(json!(deepest), json!(["started", "replied", "call", "result", "text", "replied"]));
}

#[tokio::test]
async fn a_golden_with_sub_agents_and_their_approvals_replays_without_their_models() {
    let runs = Runs::default();
    let agent = |model: Model| {
        let clerk = payer(&[], &runs).model(model).build().unwrap();
        let clerk = clerk.as_skill("clerk", "Pays.").unwrap();
        Agent::builder(calling(&["clerk+clerk"])).skills(clerk).human(Later)
    };
    let session = agent(calling(&["pay", "pay"])).build().unwrap().session();
    let mut reply = session.send("Go.").await.unwrap();
    while let Some(call) = reply.waiting.last() {
        reply = session.decide(call.handle, Verdict::Allow).await.unwrap();
    }
    assert_eq!(runs.count(), 4);
    let folder = tempfile::TempDir::new().unwrap();
    let path = folder.path().join("clerks.jsonl");
    session.transcript().await.unwrap().save(&path).await.unwrap();

    let asked = Arc::<Mutex<usize>>::default();
    let counter = asked.clone();
    let unreachable = Scripted::new().otherwise(move |_| {
        *counter.lock() += 1;
        Ok(Scripted::text_reply("No."))
    });
    let replayed = golden(path).all_stubbed().replay(agent(unreachable.model())).await;
    let approvals = replayed.events().filter(|it| matches!(it, Event::ApprovalAsked(_))).count();
    assert_eq!((approvals, runs.count(), *asked.lock()), (4, 4, 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dropped_turn_can_be_resumed_at_once_inside_its_grandchild() {
    for _ in 0..20 {
        let runs = Runs::default();
        let session = above(Agent::builder(calling(&["work"])).skills(slow_once("work", &runs)))
            .build()
            .unwrap()
            .session();
        tokio::select! {
            _ = session.send("Go.").into_future() => panic!("it hangs"),
            () = runs.reach(1) => {}
        }
        assert_eq!(session.resume().await.unwrap().text, "Done.");
    }
}

#[tokio::test]
async fn an_auditor_counts_in_its_goals_turn_and_goes_on_where_it_was_cut_off() {
    let runs = Runs::default();
    let counter = runs.clone();
    let look = skill(reads("look"), move |_, _| {
        let is_second = counter.add() == 2;
        async move { if is_second { std::future::pending().await } else { Ok("It is there.") } }
    });
    let mut verdict = Scripted::text_reply(r#"{"evidence": "Seen.", "passed": true}"#);
    verdict.usage = Usage::new(90, 10);
    let audit =
        Scripted::new().call("look", r#"{"n": 1}"#).call("look", r#"{"n": 2}"#).reply(verdict);
    let auditor = Auditor::new(Agent::builder(audit).skills(look).build().unwrap());
    let goal = Goal::new("Write it.").check("It is written.", auditor);
    let worker =
        Scripted::new().call("goal_claim", json!({"status": "complete", "summary": "Done."}));
    let agent = Agent::builder(worker.say("Done.")).extend(goal.clone()).build().unwrap();
    let session = agent.session();
    tokio::select! {
        ended = goal.pursue(&session) => panic!("it hangs, and ended with {ended:?}"),
        () = runs.reach(2) => {}
    }
    let report = goal.pursue(&session).await.unwrap();
    assert_eq!(report.progress.findings, [Finding::pass("Seen.")]);
    assert_eq!(report.reply.unwrap().usage.total(), 100);
    assert_eq!(runs.count(), 3, "its first look is not repeated");
    assert_none_is_left_open(&session).await;
}
