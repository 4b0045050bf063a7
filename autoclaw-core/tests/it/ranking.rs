use std::time::Duration;

use autoclaw_core::{
    Value, async_trait, json,
    policy::Deferral,
    prelude::*,
    search::{Embedder, Ranker, terms},
    skill::{Definition, SkillIndex},
};
use autoclaw_testkit::{
    Scripted,
    server::{HttpReply, MockServer, Received},
    service,
};

use crate::fixtures::*;

fn three_skills() -> Skills {
    let about = [
        ("getTideTable", "High and low water."),
        ("pay", "Pay a bill."),
        ("forecast", "查询城市的天气预报"),
    ];
    let skill =
        |(name, about): (&str, &str)| skill(Definition::new(name, about), |_, _| async { Ok(()) });
    about.into_iter().map(skill).collect()
}

async fn best(ranker: &Ranker, query: &str) -> (Vec<String>, Option<Code>) {
    let index = SkillIndex::new(&three_skills());
    let ranking = index.rank(ranker, query, 1, |_| true).await;
    let names = ranking.best.iter().map(|found| found.name().into()).collect();
    (names, ranking.embedder_error.map(|error| error.code().clone()))
}

/// A scripted embedder, to which paying and money mean the same. It answers out of order.
fn embeddings(request: &Received, flipped: bool) -> HttpReply {
    let vector = |(index, text): (usize, &Value)| {
        let is_about_money = ["pay", "money"].iter().any(|it| text.as_str().unwrap().contains(it));
        json!({"index": index, "embedding": if is_about_money != flipped { [3, 0] } else { [0, 2] }})
    };
    let data: Value =
        request.json()["input"].as_array().unwrap().iter().enumerate().rev().map(vector).collect();
    HttpReply::json(200, &json!({"data": data}))
}

fn texts_embedded(server: &MockServer) -> usize {
    server.received().iter().map(|it| it.json()["input"].as_array().unwrap().len()).sum()
}

#[tokio::test]
async fn words_are_stemmed_split_and_paired() {
    for (query, wanted) in [
        ("when are the TIDES", &["getTideTable"][..]),
        ("paying bills", &["pay"]),
        ("北京明天天气", &["forecast"]),
        ("ｐａ\u{301}ｙ", &["pay"]),
        ("市", &["forecast"]),
        ("what is it for?", &[]),
        ("", &[]),
    ] {
        assert_eq!(best(&Ranker::default(), query).await.0, wanted, "{query}");
    }
    assert_eq!(
        terms("parseHTTPHeader URLs x_2"),
        ["pars", "http", "header", "parsehttphead", "url", "x", "2"]
    );
    assert_eq!(
        terms("İstanbul ΚΑΙΡΟΣ Hôtel C# が"),
        terms("istanbul καιρός ho\u{302}tel csharp か\u{3099}")
    );
    let pasted = format!("{} Now pay it.", prose(0, 100_000));
    assert_eq!(best(&Ranker::default(), &pasted).await.0, ["pay"]);
}

#[tokio::test]
async fn meaning_finds_what_words_do_not_and_each_vector_is_made_once() {
    let server = MockServer::start(|request| embeddings(request, false)).await.unwrap();
    let folder = tempfile::TempDir::new().unwrap();
    let file = folder.path().join("cache/vectors");
    let ranker = Ranker::new(server.model("llamacpp/e")).cache_file(&file);
    for _ in 0..2 {
        assert_eq!(best(&ranker, "send money").await, (vec!["pay".into()], None));
    }
    assert_eq!(server.received()[0].path, "/embeddings");
    // The text by which the model is known, three skills, and two queries.
    assert_eq!(texts_embedded(&server), 6);

    let later = Ranker::new(server.model("llamacpp/e")).cache_file(&file);
    assert_eq!(best(&later, "send money").await.0, ["pay"]);
    assert_eq!(texts_embedded(&server), 8);

    let other = MockServer::start(|request| embeddings(request, true)).await.unwrap();
    let swapped = Ranker::new(other.model("llamacpp/e")).cache_file(&file);
    assert_eq!(best(&swapped, "send money").await.0, ["pay"]);

    std::fs::write(&file, "Somebody's notes.").unwrap();
    assert_eq!(best(&later.cache_file(&file), "send money").await.0, ["pay"]);
    assert_eq!(std::fs::read_to_string(&file).unwrap(), "Somebody's notes.");
}

#[tokio::test]
async fn words_alone_rank_while_the_embedder_gives_nothing_of_use() {
    let data =
        |embedding: Value| HttpReply::json(200, &json!({"data": [{"embedding": embedding}]}));
    for reply in [
        HttpReply::text(503, ""),
        HttpReply::text(200, "<html>"),
        data(json!([])),
        data(json!([0, 0])),
    ] {
        let server = MockServer::script([reply]).await.unwrap();
        let ranker = Ranker::new(server.model("llamacpp/e"));
        for _ in 0..2 {
            let (names, error) = best(&ranker, "tides").await;
            assert!(names == ["getTideTable"] && error.is_some());
        }
        assert_eq!(server.received().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn an_embedder_that_hangs_holds_up_one_turn_and_is_tried_again_later() {
    struct Hanging(Runs);

    #[async_trait]
    impl Embedder for Hanging {
        async fn embed(&self, _texts: &[String]) -> Result<Vec<Vec<f32>>> {
            self.0.add();
            std::future::pending().await
        }
    }
    let asked = Runs::default();
    let model = Scripted::new().otherwise(|_| Ok(Scripted::text_reply("Done.")));
    let agent = Agent::builder(&model).skills(three_skills()).deferral(Deferral::always());
    let agent = agent.embedder(Hanging(asked.clone())).build().unwrap();
    for (pause, times) in [(0, 1), (1, 1), (60, 2)] {
        tokio::time::sleep(Duration::from_secs(pause)).await;
        agent.session().send("Pay it.").await.unwrap();
        assert_eq!(model.requests().pop().unwrap().prompt.tools[2].name, "pay");
        assert_eq!(asked.count(), times);
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_embedder_is_not_waited_for_and_finishes_meanwhile() {
    struct Slow;

    #[async_trait]
    impl Embedder for Slow {
        async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>> {
            tokio::time::sleep(Duration::from_secs(texts.len() as u64 / 2)).await;
            Ok(vec![vec![1.0]; texts.len()])
        }
    }
    let failures = Runs::default();
    let counter = failures.clone();
    let ranker = Ranker::new(Slow).on_failure(move |_| _ = counter.add());
    let index = SkillIndex::new(&harbour(&Runs::default()));
    for is_ready in [false, true] {
        let ranking = index.rank(&ranker, "tide", 1, |_| true).await;
        assert_eq!((ranking.best.len(), ranking.embedder_error.is_none()), (1, is_ready));
        tokio::time::sleep(Duration::from_secs(11)).await;
    }
    assert_eq!(failures.count(), 1);
}

#[test]
fn an_embedder_is_held_to_the_agents_rules_when_it_is_built() {
    let local = Agent::builder(Model::new("ollama/m").base_url("http://127.0.0.1:1").local_only());
    let refusal =
        |embedder: &str| local.clone().embedder(Model::new(embedder)).build().unwrap_err();
    assert_eq!(refusal("mistral/mistral-embed").code(), Code::PermissionDenied);
    let error = Agent::builder("openai/m").embedder(Model::new("anthropic/m")).build().unwrap_err();
    assert_eq!(error.code(), Code::Config);
}

/// The share of the questions of `set`, or of each `step`th, whose tool is among the best five.
async fn share_found(set: &str, ranker: &Ranker, step: usize) -> Option<f64> {
    let index = SkillIndex::new(&public_skills(set)?);
    let mut hits = Vec::new();
    for question in public_data(&format!("{set}.queries"))?.iter().step_by(step) {
        let ranking = index.rank(ranker, question["query"].as_str()?, 5, |_| true).await;
        assert!(ranking.embedder_error.is_none(), "{:?}", ranking.embedder_error);
        hits.push(ranking.best.iter().any(|found| question["want"][0] == found.name()));
    }
    Some(hits.iter().filter(|is_found| **is_found).count() as f64 / hits.len() as f64)
}

#[tokio::test]
async fn the_right_tool_of_public_questions_is_among_the_best_five() {
    for (set, least) in [("bfcl", 0.91), ("metatool", 0.62)] {
        let Some(share) = share_found(set, &Ranker::default(), 1).await else { return };
        assert!(share >= least, "{set}: {share}");
    }
}

#[tokio::test]
async fn a_real_embedder_finds_more() {
    let Some(url) = service("AUTOCLAW_TEST_MINILM") else { return };
    let ranker = Ranker::new(Model::new("llamacpp/minilm").base_url(url)).patience(Duration::MAX);
    assert_eq!(best(&ranker, "settle what I owe").await, (vec!["pay".into()], None));
    assert_eq!(best(&ranker, &"€;".repeat(5000)).await.1, None);
    if let Some(share) = share_found("metatool", &ranker, 4).await {
        assert!(share >= 0.75, "{share}");
    }
}
