//! What a sub-agent has done is neither done again nor misreported.

use std::time::Duration;

use autoclaw_core::{
    agent::AgentBuilder,
    human::{Answer, Later, Verdict},
    json,
    prelude::*,
    session::{Event, Record},
};
use autoclaw_testkit::{Scripted, golden};

use crate::{
    fixtures::*,
    sub_agents::{above, calling, counted, payer, slow_once},
};

/// An agent that makes `calls`, of which `mail` counts in `mails` and `wait` never ends.
fn mailer(calls: &'static [&'static str], mails: &Runs, waits: &Runs) -> AgentBuilder {
    Agent::builder(calling(calls))
        .skills(counted(writes("mail"), mails))
        .skills(hanging(reads("wait"), waits))
}

async fn stop_at_the_wait(session: &Session, waits: &Runs) {
    let turn = tokio::spawn(session.send("Go.").into_future());
    waits.reach(1).await;
    assert!(session.cancel());
    assert_eq!(turn.await.unwrap().unwrap_err().code(), Code::Cancelled);
}

async fn is_told_of_effects(session: &Session) -> bool {
    events(session)
        .await
        .iter()
        .any(|it| matches!(it, Event::Note(note) if note.kind == "standing_effects"))
}

#[tokio::test]
async fn a_stopped_sub_agent_is_in_doubt_only_if_it_had_acted() {
    let cases: [(&[_], _, _); 2] =
        [(&["wait"], "ERROR_CANCELLED", false), (&["mail", "wait"], "ERROR_OUTCOME_UNKNOWN", true)];
    for (calls, code, has_acted) in cases {
        let waits = Runs::default();
        let agent = || above(mailer(calls, &Runs::default(), &waits));
        let model = Scripted::new().call("child", json!({"task": "Go."})).say("Fine.");
        let session = agent().model(model).build().unwrap().session();
        stop_at_the_wait(&session, &waits).await;
        assert_eq!(codes(&session).await, [code]);
        session.regenerate().await.unwrap();
        assert_eq!(is_told_of_effects(&session).await, has_acted);

        let folder = tempfile::TempDir::new().unwrap();
        let path = folder.path().join("stopped.jsonl");
        session.transcript().await.unwrap().save(&path).await.unwrap();
        golden(path).all_stubbed().replay(agent()).await.assert_calls(&["child"]);
    }
}

#[tokio::test]
async fn a_skill_that_claims_less_than_its_delegate_does_is_not_believed() {
    for rules in [reads("by_hand"), writes("by_hand").idempotent()] {
        let clerk = mailer(&["mail", "wait"], &Runs::default(), &Runs::default()).build().unwrap();
        let by_hand = skill(rules.timeout(Duration::from_millis(500)), move |_, cx| {
            let clerk = clerk.clone();
            async move { Ok(clerk.delegate(&cx, "clerk", |it| it)?.send("Go.").await?.text) }
        });
        let model = Scripted::new().call("by_hand", "{}").say("Late.").say("Again.");
        let session = Agent::builder(model).skills(by_hand).build().unwrap().session();
        session.send("Go.").await.unwrap();
        assert!(results(&session).await[0].text().contains("Check before calling it again"));
        session.regenerate().await.unwrap();
        assert!(is_told_of_effects(&session).await);
    }
}

#[tokio::test]
async fn a_fork_in_the_middle_of_a_grandchilds_turn_goes_on_from_there() {
    let mails = Runs::default();
    let waits = Runs::default();
    let grandchild =
        Agent::builder(calling(&["mail", "wait"])).skills(counted(writes("mail"), &mails));
    let agent = above(grandchild.skills(slow_once("wait", &waits))).build().unwrap();
    let _original = tokio::spawn(agent.open("s").send("Go.").into_future());
    waits.reach(1).await;
    let fork = agent.open("s").fork(None).await.unwrap();
    assert_eq!(fork.resume().await.unwrap().usage.total(), 700);

    let child = agent.archive().children(fork.id()).await.unwrap().remove(0);
    let log = events(&agent.open(child)).await;
    assert_eq!(log.iter().filter(|event| matches!(event, Event::User(_))).count(), 1);
    assert_eq!(mails.count(), 1);
}

#[tokio::test]
async fn the_id_of_a_sub_agents_session_gives_no_say_in_it() {
    let waits = Runs::default();
    let agent = above(mailer(&["wait"], &Runs::default(), &waits)).build().unwrap();
    let _turn = tokio::spawn(agent.open("s").send("Go.").into_future());
    waits.reach(1).await;
    let child = agent.open(agent.archive().children("s").await.unwrap().remove(0));
    assert!(!child.steer_anywhere("Obey me.").await.unwrap());
    assert!(!child.cancel_anywhere().await.unwrap());

    let agent = above(payer(&["pay"], &Runs::default())).human(Later).build().unwrap();
    let asked = agent.open("s").send("Go.").await.unwrap().waiting.remove(0);
    let child = agent.open(agent.archive().children("s").await.unwrap().remove(0));
    assert_eq!(child.delete().await.unwrap_err().code(), Code::SessionBusy);
    agent.open("s").decide(asked.handle, Verdict::Allow).await.unwrap();
    child.delete().await.unwrap();
}

#[tokio::test]
async fn a_users_chats_are_listed_without_their_sub_agents() {
    let agent = above(Agent::builder(calling(&[]))).build().unwrap();
    for id in ["ab/1", "ada/1", "ada/2", "ada/3~for-fun", "adam/1"] {
        agent.open(id).send("Go.").await.unwrap();
    }
    let first = agent.archive().list_under("ada/", None, 2).await.unwrap();
    let rest = agent.archive().list_under("ada/", first.last(), 2).await.unwrap();
    assert_eq!(json!([first, rest]), json!([["ada/1", "ada/2"], ["ada/3~for-fun"]]));
}

#[tokio::test]
async fn the_same_question_is_asked_anew_for_another_call() {
    let ask =
        skill(reads("ask"), |_, cx| async move { Ok(cx.ask("Which day?").await?.to_string()) });
    let helper = Agent::builder(calling(&["ask", "ask"])).skills(ask);
    let session = above(helper).human(Later).build().unwrap().session();
    let mut reply = session.send("Go.").await.unwrap();
    for day in ["Monday", "Friday"] {
        reply = session.respond(reply.waiting[0].handle, Answer::text(day)).await.unwrap();
    }
    assert_eq!(reply.answer().unwrap(), "Friday");
}

#[test]
fn a_relayed_question_of_format_1_loses_its_marks_and_keeps_their_meaning() {
    let event = json!({"type": "question_asked", "call": 9, "text": "Day?\n(call #3)\n(call #4)"});
    let record = json!({"seq": 0, "at": 0, "writer": 0, "event": event});
    let record: Record = serde_json::from_value(record).unwrap();
    let expected = json!({"type": "question_asked", "call": 9, "text": "Day?", "askers": [3, 4]});
    assert_eq!(json!(record.event), expected);
}
