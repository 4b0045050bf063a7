//! How often the right skill is among the best five, and how long a search takes.
//!
//! `search DATA [EMBEDDER_URL]`

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use autoclaw_benches::{
    data::{self, Question, Tool},
    median,
};
use autoclaw_core::{Agent, Error, Model, Result, Skills, search::Ranker, skill::SkillIndex};
use autoclaw_testkit::Scripted;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let folder =
        arguments.next().ok_or_else(|| Error::failed("usage: search DATA [EMBEDDER_URL]"))?;
    let folder = PathBuf::from(folder);
    let mut rankers = vec![("words", Ranker::default())];
    if let Some(url) = arguments.next() {
        rankers.push((
            "hybrid",
            Ranker::new(Model::new("llamacpp/minilm").base_url(url)).patience(Duration::MAX),
        ));
    }
    for (name, ranker) in &rankers {
        for set in ["bfcl", "metatool"] {
            println!("{set}, {name}: {}", found(&folder, set, ranker).await?);
        }
    }
    speed(&folder, &rankers).await
}

async fn found(folder: &Path, set: &str, ranker: &Ranker) -> Result<String> {
    let index = SkillIndex::new(&data::skills(&data::rows(folder, &format!("{set}.tools"))?)?);
    let questions: Vec<Question> = data::rows(folder, &format!("{set}.queries"))?;
    let mut places = Vec::new();
    for Question { query, want, .. } in &questions {
        let ranking = index.rank(ranker, query, 5, |_| true).await;
        ranking.embedder_error.map_or(Ok(()), Err)?;
        places.extend(ranking.best.iter().position(|it| want.iter().any(|name| name == it.name())));
    }
    let share = |count: usize| 100.0 * count as f64 / questions.len() as f64;
    let first = share(places.iter().filter(|place| **place == 0).count());
    Ok(format!("top five {:.1}%, first {first:.1}%, of {}", share(places.len()), questions.len()))
}

/// The 3,000 skills are those of all three sets, over again under other names.
async fn speed(folder: &Path, rankers: &[(&str, Ranker)]) -> Result<()> {
    let mut tools = Vec::<Tool>::new();
    for set in ["bfcl", "metatool", "mcp"] {
        tools.extend(data::rows(folder, &format!("{set}.tools"))?);
    }
    let renamed = |(number, tool): (usize, &Tool)| Tool {
        // A name has at most 64 characters.
        name: format!("{:.58}_{number}", tool.name),
        ..tool.clone()
    };
    let tools: Vec<_> = tools.iter().cycle().take(3000).enumerate().map(renamed).collect();

    let start = Instant::now();
    let skills = data::skills(&tools)?;
    println!("making 3,000 skills: {:.1?}", start.elapsed());
    let start = Instant::now();
    let index = SkillIndex::new(&skills);
    println!("indexing them: {:.1?}", start.elapsed());

    let questions: Vec<Question> = data::rows(folder, "bfcl.queries")?;
    for (name, ranker) in rankers {
        index.rank(ranker, "This makes the vectors of the skills.", 5, |_| true).await;
        let mut times = Vec::new();
        for Question { query, .. } in &questions {
            let start = Instant::now();
            index.rank(ranker, query, 5, |_| true).await.embedder_error.map_or(Ok(()), Err)?;
            times.push(start.elapsed());
        }
        let slowest = times.iter().max().copied().unwrap_or_default();
        println!("a search, {name}: median {:.1?}, slowest {slowest:.1?}", median(times));
    }
    turns(skills, &questions).await
}

/// Whole turns on a scripted model, each of which searches and loads.
async fn turns(skills: Skills, questions: &[Question]) -> Result<()> {
    let model = Scripted::new().otherwise(|_| Ok(Scripted::text_reply("Done.")));
    let agent = Agent::builder(model).skills(skills).build()?;
    let mut firsts = Vec::new();
    let mut seconds = Vec::new();
    for pair in questions.chunks(2).take(50) {
        let session = agent.session();
        for (question, times) in pair.iter().zip([&mut firsts, &mut seconds]) {
            let start = Instant::now();
            session.send(&question.query).await?;
            times.push(start.elapsed());
        }
    }
    println!("a session's first turn: {:.1?}; its second: {:.1?}", median(firsts), median(seconds));
    Ok(())
}
