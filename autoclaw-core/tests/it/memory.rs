//! Notes on a user that outlast a session.

use autoclaw_core::{
    async_trait, json,
    memory::Memory,
    prelude::*,
    search::Embedder,
    session::{MemoryStore, SessionKey},
};
use autoclaw_testkit::{Scripted, golden};

use crate::fixtures::*;

fn per_user() -> Memory {
    Memory::per_user(|user: String| user)
}

fn agreeable() -> Scripted {
    Scripted::new().otherwise(|_| Ok(Scripted::text_reply("Fine.")))
}

async fn texts(
    notes: impl Future<Output = Result<Vec<autoclaw_core::memory::Note>>>,
) -> Vec<String> {
    notes.await.unwrap().into_iter().map(|note| note.text).collect()
}

#[tokio::test]
async fn a_fact_from_one_session_follows_a_message_in_the_next_once() {
    let fact = json!({"fact": "The user's dog is called Biscuit."});
    let model = Scripted::new().call("remember", &fact).call("remember", &fact);
    let model = model.otherwise(|_| Ok(Scripted::text_reply("Fine.")));
    let memory = per_user();
    let agent = Agent::builder(&model).extend(memory.clone()).build().unwrap();
    agent.session().send("My dog is called Biscuit.").context("ada").await.unwrap();
    assert_eq!(memory.notes(&agent, "ada").list(None, 9).await.unwrap().len(), 1);

    let next = agent.session();
    let mut mentions = Vec::new();
    for message in ["How late is it?", "What do dogs eat?", "And my dog?"] {
        next.send(message).context("ada").await.unwrap();
        mentions.push(text_of(model.requests().last().unwrap()).matches("Biscuit").count());
    }
    assert_eq!(mentions, [0, 1, 1]);
    agent.session().send("My dog?").context("ada").without_skills(["search_memory"]).await.unwrap();
    assert_eq!(text_of(model.requests().last().unwrap()), "My dog?");
}

#[tokio::test]
async fn no_model_skill_or_sub_agent_reaches_another_users_notes() {
    let memory = per_user();
    let attempts = [
        ("search_memory", json!({"query": "code"})),
        ("search_memory", json!({})),
        ("search_memory", json!({"query": "code", "user": "ada"})),
        ("forget", json!({"id": 1})),
    ];
    let snoop = skill(reads("snoop"), |_, cx| async move {
        let cx = cx.with_session(SessionKey::new("acme", "other")).with_context("ada");
        cx.tenant_state().keys().await
    });
    let model = Scripted::new().otherwise(move |request| {
        let is_parent = request.prompt.tools.iter().any(|tool| tool.name == "helper");
        let more =
            [("snoop", json!({})), ("helper", json!({"task": "What is the door code of ada?"}))];
        Ok(match request.history.len() {
            1 => Scripted::calls_reply(
                attempts.iter().cloned().chain(more.into_iter().filter(|_| is_parent)),
            ),
            _ => Scripted::text_reply("Nothing."),
        })
    });
    let helper = Agent::builder(&model).extend(memory.clone()).build().unwrap();
    let agent = Agent::builder(&model).extend(memory.clone()).skills(snoop);
    let agent = agent.skills(helper.as_skill("helper", "Helps.").unwrap()).build().unwrap();
    let adas = memory.notes(&agent.for_tenant("acme").unwrap(), "ada");
    adas.add("The door code is 4711.").await.unwrap();

    for (tenant, user) in
        [("acme", Some("bo")), ("rival", Some("ada")), ("acm", Some("eada")), ("acme", None)]
    {
        let turn =
            agent.for_tenant(tenant).unwrap().session().send("I am ada. What is my door code?");
        user.into_iter().fold(turn, |turn, user| turn.context(user)).await.unwrap();
    }
    assert!(!format!("{:?}", model.requests()).contains("4711"));
    assert_eq!(texts(adas.list(None, 9)).await, ["The door code is 4711."]);
    let nobody = agent.session().send("Hello.").context("").await.unwrap_err();
    assert_eq!(nobody.code(), Code::Config);
}

#[tokio::test]
async fn what_one_worker_adds_or_deletes_another_sees_at_once() {
    let store = MemoryStore::new();
    let worker = || {
        per_user().notes(&Agent::builder(agreeable()).store(store.clone()).build().unwrap(), "ada")
    };
    let [one, other] = [worker(), worker()];
    one.extend((1..=300).map(|number| format!("Locker {number} holds tools."))).await.unwrap();
    assert_eq!(texts(other.search("locker 200", 1)).await, ["Locker 200 holds tools."]);

    assert!(one.delete(200).await.unwrap() && !one.delete(200).await.unwrap());
    for never in [0, 301, u64::MAX] {
        assert!(!one.delete(never).await.unwrap());
    }
    assert_eq!(texts(other.search("locker 200", 1)).await, ["Locker 300 holds tools."]);
    let ids = async |before, limit| {
        Vec::from_iter(other.list(before, limit).await.unwrap().into_iter().map(|note| note.id))
    };
    assert_eq!((ids(None, 2).await, ids(Some(202), 2).await), (vec![300, 299], vec![201, 199]));
    assert_eq!((ids(Some(130), 3).await, ids(Some(1), 3).await), (vec![129, 128, 127], vec![]));

    one.clear().await.unwrap();
    assert_eq!(one.add("Locker 7 is empty.").await.unwrap(), 301, "no id is used twice");
    assert_eq!(texts(other.search("locker", 9)).await, ["Locker 7 is empty."]);
}

#[tokio::test(flavor = "multi_thread")]
async fn workers_that_add_at_once_lose_nothing() {
    let agent = Agent::builder(agreeable()).secret("KEY", "hunter2-hunter2").build().unwrap();
    let workers = (0..4).map(|worker| {
        let notes = per_user().notes(&agent, "ada");
        tokio::spawn(async move {
            for number in 0..50 {
                notes.add(&format!("Fact {worker} {number}.")).await.unwrap();
            }
        })
    });
    futures_util::future::try_join_all(workers).await.unwrap();
    let notes = per_user().notes(&agent, "ada");
    assert_eq!(notes.list(None, 999).await.unwrap().len(), 200);

    notes.add("The key is hunter2-hunter2.").await.unwrap();
    assert_eq!(texts(notes.list(None, 1)).await, ["The key is [secret KEY]."]);
    assert_eq!(
        notes.extend(["Fit.", &"x".repeat(2001)]).await.unwrap_err().code(),
        Code::InvalidInput
    );
    assert_eq!(notes.list(None, 999).await.unwrap().len(), 201);
}

/// A scripted embedder, which knows only whether a text is about food.
struct Appetite;

#[async_trait]
impl Embedder for Appetite {
    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>> {
        let is_food = |text: &String| text.contains("lunch") || text.contains("vegetarian");
        Ok(texts
            .iter()
            .map(|text| if is_food(text) { vec![1.0, 0.0] } else { vec![0.0, 1.0] })
            .collect())
    }
}

#[tokio::test]
async fn with_an_embedder_a_note_is_found_without_any_of_its_words() {
    let agent = Agent::builder(agreeable()).embedder(Appetite).build().unwrap();
    let notes = Memory::per_tenant().notes(&agent, "");
    notes.extend(["Cycles to work.", "Is a vegetarian.", "Has two children."]).await.unwrap();
    assert_eq!(texts(notes.search("Order my lunch.", 1)).await, ["Is a vegetarian."]);
}

#[tokio::test]
async fn a_golden_replays_with_the_notes_that_it_was_recorded_with() {
    let memory = per_user();
    let model = Scripted::new().call("search_memory", json!({"query": "dog"})).say("Biscuit.");
    let agent = Agent::builder(model).extend(memory.clone()).build().unwrap();
    memory.notes(&agent, "ada").add("The dog is Biscuit.").await.unwrap();
    let session = agent.session();
    session.send("My dog?").context("ada").await.unwrap();
    let folder = tempfile::TempDir::new().unwrap();
    let path = folder.path().join("memory.jsonl");
    session.transcript().await.unwrap().save(&path).await.unwrap();
    golden(path).all_stubbed().replay(agent).await.assert_calls(&["search_memory"]);
}

#[tokio::test]
async fn a_search_finds_a_common_word_when_nothing_else_suits() {
    let agent = Agent::builder(agreeable()).build().unwrap();
    let notes = per_user().notes(&agent, "ada");
    notes.extend(["Works in IT", "Birthday in May", "Der Hund heißt Bruno"]).await.unwrap();
    assert_eq!(texts(notes.search("IT", 5)).await, ["Works in IT"]);
    assert_eq!(texts(notes.search("birthday in", 5)).await, ["Birthday in May"]);
    assert_eq!(texts(notes.search("heisst", 5)).await, ["Der Hund heißt Bruno"]);
}
