//! How long it takes to lint 1,000 Python skills, and to replay a transcript of 100 steps.

use std::{
    fs,
    time::{Duration, Instant},
};

use autoclaw_benches::median;
use autoclaw_core::{
    Agent, Result, json,
    policy::Budget,
    skill::{Definition, DynSkill},
};
use autoclaw_testkit::{Scripted, golden, lint::Linter};

const RUNS: usize = 9;

fn lint() -> Result<Duration> {
    let root = tempfile::TempDir::new()?;
    let helpers: String = (0..10).map(|n| format!("def step{n}(rows):\n    kept = [r for r in rows if r]\n    return json.dumps(kept)\n\n")).collect();
    for number in 0..1000 {
        let folder = root.path().join(format!("skill_{number}"));
        fs::create_dir(&folder)?;
        let fields = "- {name: query, type: string, description: Words.}\n- {name: limit, type: integer, description: Count., default: 5}";
        fs::write(
            folder.join("skill.yaml"),
            format!(
                "name: skill_{number}\ndescription: Search.\nrequires: [sh]\nparameters:\n{fields}\n"
            ),
        )?;
        fs::write(
            folder.join("skill.py"),
            format!(
                "import json\nimport requests\n\n{helpers}def execute(query, limit=5):\n    return {number}\n"
            ),
        )?;
        fs::write(folder.join("requirements.txt"), "requests\n")?;
    }
    let run = |_| {
        let started = Instant::now();
        Linter::new().check_paths(&[root.path()])?.assert_clean();
        Ok(started.elapsed())
    };
    (0..RUNS).map(run).collect::<Result<_>>().map(median)
}

async fn replay() -> Result<Duration> {
    let folder = tempfile::TempDir::new()?;
    let file = folder.path().join("long.jsonl");
    let mut times = Vec::new();
    let read = DynSkill::new(
        Definition::new("read", "Read a page.").read_only(),
        json!({}),
        |arguments, _| async move {
            Ok(json!({"page": arguments["page"], "text": "word ".repeat(400)}))
        },
    )?;
    let model = (0..99)
        .fold(Scripted::new(), |model, page| model.call("read", json!({"page": page})))
        .say("Done.");
    let agent = Agent::builder(model).skills(read).budget(Budget::unlimited());
    golden(&file).prompt("Read.").record(agent.clone()).await?.save(&file).await?;
    for _ in 0..RUNS {
        let started = Instant::now();
        golden(&file).try_replay(agent.clone()).await?;
        times.push(started.elapsed());
    }
    Ok(median(times))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    println!("lint of 1,000 Python skills: {:.2?}", lint()?);
    println!("replay of 100 steps: {:.1?}", replay().await?);
    Ok(())
}
