use std::{collections::VecDeque, sync::Arc, time::Duration};

use autoclaw_core::{
    Value, async_trait,
    human::{Answer, Approval, Human, Question, Verdict},
    json,
    prelude::*,
    session::SessionKey,
    skill::{Definition, DynSkill},
};
use autoclaw_testkit::Scripted;
use parking_lot::Mutex;

use crate::fixtures::*;

/// A scripted person, who takes an hour over each question.
#[derive(Clone, Default)]
struct Person {
    verdicts: Arc<Mutex<VecDeque<Result<Verdict>>>>,
    answers: Arc<Mutex<VecDeque<Answer>>>,
    shown: Arc<Mutex<Vec<Value>>>,
}

#[async_trait]
impl Human for Person {
    async fn approve(&self, _: &SessionKey, approval: &Approval) -> Result<Verdict> {
        self.shown.lock().push(approval.arguments.clone());
        self.verdicts.lock().pop_front().unwrap_or(Ok(Verdict::Later))
    }

    async fn ask(&self, _: &SessionKey, question: &Question) -> Result<Option<Answer>> {
        self.shown.lock().push(json!(question.text));
        tokio::time::sleep(Duration::from_secs(3600)).await;
        Ok(self.answers.lock().pop_front())
    }
}

fn guarded(model: &Scripted, runs: &Runs) -> autoclaw_core::agent::AgentBuilder {
    let save = DynSkill::of_with::<SaveNote, _>(runs.clone()).unwrap();
    Agent::builder(model).skills(save.with_definition(|definition| definition.approval = true))
}

fn saves(count: usize) -> Scripted {
    Scripted::new()
        .calls((0..count).map(|n| ("save_note", json!({"note": n.to_string()}))))
        .say("ok")
}

fn interviewer(definition: Definition) -> DynSkill {
    skill(definition, |_, cx| async move {
        let size = cx.ask(Question::new("Size?").options(["S", "M"])).await?;
        Ok(format!("{size} {}", cx.ask("Name?").await?))
    })
}

#[tokio::test]
async fn with_nobody_there_the_answer_is_no() {
    let runs = Runs::default();
    let session = guarded(&saves(1), &runs).build().unwrap().session();
    session.send("go").await.unwrap();
    assert_eq!(
        (codes(&session).await.concat().as_str(), runs.count()),
        ("ERROR_PERMISSION_DENIED", 0)
    );
    assert_eq!(
        one_call(interviewer(reads("ask")), "ask", "{}").await.unwrap_err().code(),
        Code::PermissionDenied
    );
}

#[tokio::test]
async fn each_verdict_has_its_effect() {
    let runs = Runs::default();
    let person = Person::default();
    person.verdicts.lock().extend([
        Ok(Verdict::Allow),
        Ok(Verdict::Deny { reason: "not now".into() }),
        Err(Error::failed("the chat service is down")),
        Ok(Verdict::Edit { arguments: json!({"note": "mine"}) }),
        Ok(Verdict::Edit { arguments: json!({}) }),
        Ok(Verdict::AllowForSession),
    ]);
    let session = guarded(&saves(7), &runs).human(person.clone()).build().unwrap().session();
    session.send("go").await.unwrap();

    let denied = "ERROR_PERMISSION_DENIED";
    assert_eq!(
        codes(&session).await,
        ["ok", denied, denied, "ok", "ERROR_INVALID_INPUT", "ok", "ok"]
    );
    assert_eq!(
        (results(&session).await[3].text().as_str(), person.shown.lock().len()),
        ("saved mine", 6)
    );
}

#[tokio::test]
async fn a_turn_waits_for_a_decision_without_holding_the_session() {
    let runs = Runs::default();
    let agent = guarded(&saves(2), &runs).human(Person::default()).build().unwrap();
    let reply = agent.open("s").send("go").await.unwrap();
    assert_eq!((reply.outcome, reply.waiting.len(), runs.count()), (Outcome::Waiting, 1, 0));
    let first = reply.waiting[0].handle;

    let slip = agent.open("s").decide(first, Verdict::Edit { arguments: json!({}) }).await;
    assert_eq!(slip.unwrap_err().code(), Code::InvalidInput);
    let second = agent.open("s").decide(first, Verdict::Allow).await.unwrap().waiting[0].handle;
    assert_eq!(
        agent.open("s").decide(first, Verdict::Allow).await.unwrap_err().code(),
        Code::NotFound
    );
    let reply = agent.open("s").decide(second, Verdict::Allow).await.unwrap();
    assert_eq!((reply.outcome, runs.count()), (Outcome::Answered, 2));
}

#[tokio::test(start_paused = true)]
async fn a_question_stops_the_deadline() {
    let person = Person::default();
    person.answers.lock().extend([Answer::choose(["M"]), Answer::text("Ada")]);
    let agent = Agent::builder(Scripted::new().call("ask", "{}").say("ok"))
        .skills(interviewer(writes("ask")));
    let session = agent.human(person).build().unwrap().session();
    session.send("go").await.unwrap();
    assert_eq!(results(&session).await[0].text(), "M Ada");
}

#[tokio::test(start_paused = true)]
async fn a_skill_that_is_safe_to_repeat_runs_again_with_the_logged_answers() {
    let person = Person::default();
    let agent = Agent::builder(Scripted::new().call("ask", "{}").say("ok"))
        .skills(interviewer(reads("ask")));
    let session = agent.human(person.clone()).build().unwrap().session();
    let call = session.send("go").await.unwrap().waiting[0].handle;

    assert_eq!(
        session.respond(call, Answer::choose(["XL"])).await.unwrap_err().code(),
        Code::InvalidInput
    );
    let reply = session.respond(call, Answer::choose(["S"])).await.unwrap();
    assert_eq!(reply.waiting[0].open_question().unwrap().text, "Name?");
    session.respond(call, Answer::text("Ada")).await.unwrap();
    assert_eq!(results(&session).await[0].text(), "S Ada");
    assert_eq!(*person.shown.lock(), ["Size?", "Name?"]);
}

#[tokio::test]
async fn a_wait_for_a_person_is_no_part_of_the_time_budget() {
    let runs = Runs::default();
    let now = Arc::new(Mutex::new(std::time::SystemTime::now()));
    let clock = now.clone();
    let hour = Duration::from_secs(3600);
    let agent = guarded(&saves(1), &runs)
        .human(autoclaw_core::human::Later)
        .clock(move || *clock.lock())
        .budget(autoclaw_core::policy::Budget::default().time(hour));
    let session = agent.clone().build().unwrap().open("s");
    let call = session.send("go").await.unwrap().waiting[0].handle;
    *now.lock() += 2 * hour;
    session.write_state(|state| state.set("seen", &true)).await.unwrap();
    *now.lock() += 2 * hour;
    let deployed = agent.system("A new prompt.").build().unwrap().open("s");
    assert_eq!(deployed.decide(call, Verdict::Allow).await.unwrap().outcome, Outcome::Answered);
}
