//! How much a store takes on disk, and a turn in memory, for the work that could make either large.
//!
//! Each figure for memory is the peak of a process of its own, which runs one of the `STAGES`.

use std::{env, fs, path::Path, process::Command};

use autoclaw_core::{
    Agent, Context, Error, Result, Skills, Value,
    agent::AgentBuilder,
    json,
    message::{Image, Input},
    policy::Budget,
    session::{Transcript, open_store},
    skill::{Definition, DynSkill},
};
use autoclaw_testkit::{
    Scripted,
    server::{HttpReply, MockServer},
};

const STAGES: [(&str, &str); 5] = [
    ("photos", "80 turns, each with an image of 5 MB"),
    ("plain", "a plain turn after them, over HTTP"),
    ("export", "exporting that session"),
    ("import", "importing it"),
    ("batch", "one reply that reads 100 images of 15 MB"),
];

async fn agent(file: &Path, model: Scripted) -> Result<AgentBuilder> {
    let model = model.otherwise(|_| Ok(Scripted::text_reply("Hello.")));
    let store = open_store(&file.to_string_lossy()).await?;
    Ok(Agent::builder(model).budget(Budget::unlimited()).shared_store(store))
}

/// The size of a database with its write-ahead log.
fn bytes_on_disk(file: &Path) -> u64 {
    let parts = [file.to_owned(), file.with_extension("db-wal")];
    parts.iter().filter_map(|part| part.metadata().ok()).map(|part| part.len()).sum()
}

async fn short_sessions(file: &Path) -> Result<()> {
    let skill = |number| {
        let about =
            format!("Skill {number}. {}", "It looks something up for the user. ".repeat(12));
        let schema = json!({"type": "object", "properties": {"query": {"type": "string"}}});
        DynSkill::new(Definition::new(format!("skill_{number}"), about), schema, |_, _| async {
            Ok(())
        })
    };
    let skills: Skills = (0..284).map(skill).collect::<Result<_>>()?;
    let agent = agent(file, Scripted::new()).await?.skills(skills).build()?;
    for _ in 0..1000 {
        agent.session().send("Hi.").await?;
    }
    Ok(())
}

async fn appends(file: &Path) -> Result<()> {
    let add = |_, cx: Context| async move {
        cx.state().update("notes", |notes: &mut Vec<String>| notes.push("x".repeat(200)))
    };
    let add = DynSkill::new(Definition::new("add", "Add a note."), json!({"type": "object"}), add)?;
    let model = (0..1000).fold(Scripted::new(), |model, n| model.call("add", json!({"n": n})));
    agent(file, model).await?.skills(add).build()?.session().send("Go.").await.map(drop)
}

fn photo(seed: u64, size: usize) -> Result<Image> {
    let mut bytes = vec![0; size];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    Image::new("image/png", bytes)
}

async fn stage(name: &str, folder: &Path, url: &str) -> Result<()> {
    let model = autoclaw_core::Model::new("openai/scripted").base_url(url);
    let builder = agent(&folder.join("photos.db"), Scripted::new()).await?;
    let over_http = builder.clone().model(model).build()?;
    let export = folder.join("photos.jsonl");
    match name {
        "photos" => {
            for seed in 0..80 {
                let message = Input::new("Look.").image(photo(seed, 5_000_000)?);
                over_http.open("photos").send(message).await?;
            }
        }
        "plain" => drop(over_http.open("photos").send("Hello.").await?),
        "export" => over_http.archive().export("photos").await?.save(export).await?,
        "import" => over_http.archive().import(&Transcript::load(export).await?, "copy").await?,
        _ => {
            let look = |arguments: Value, _| async move {
                photo(arguments["n"].as_u64().unwrap_or(0), 15_000_000)
            };
            let rules = Definition::new("look", "Look at a photo.").read_only();
            let look = DynSkill::new(rules, json!({"type": "object"}), look)?;
            let model =
                Scripted::new().calls((0..100).map(|n| ("look", json!({"n": n})))).say("Seen.");
            builder.model(model).skills(look).build()?.session().send("Look.").await?;
        }
    }
    Ok(())
}

fn peak_megabytes() -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap_or_default();
    let kibibytes: f64 = line.trim_end_matches("kB").trim().parse().map_err(Error::failed)?;
    Ok(kibibytes * 1024.0 / 1e6)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    if let [_, name, folder, url] = &env::args().collect::<Vec<_>>()[..] {
        stage(name, folder.as_ref(), url).await?;
        print!("{:.0}", peak_megabytes()?);
        return Ok(());
    }
    let folder = tempfile::TempDir::new()?;
    let file = folder.path().join("short.db");
    short_sessions(&file).await?;
    println!("one of 1,000 short sessions with 284 skills: {} bytes", bytes_on_disk(&file) / 1000);
    let file = folder.path().join("appends.db");
    appends(&file).await?;
    println!("1,000 appends of 200 bytes: {:.2} MB", bytes_on_disk(&file) as f64 / 1e6);

    let server = MockServer::start(|_| HttpReply::chat_text("Seen.")).await?;
    for (name, what) in STAGES {
        let mut command = Command::new(env::current_exe()?);
        command.arg(name).arg(folder.path()).arg(server.url());
        let ran = tokio::task::spawn_blocking(move || command.output()).await;
        let ran = ran.map_err(Error::failed)??;
        if !ran.status.success() {
            return Err(Error::failed(String::from_utf8_lossy(&ran.stderr)));
        }
        println!("{what}: {} MB at the peak", String::from_utf8_lossy(&ran.stdout));
    }
    Ok(())
}
