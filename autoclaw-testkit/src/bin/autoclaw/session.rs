use std::{
    path::PathBuf,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use autoclaw_core::{
    Agent, Result, json,
    session::{Archive, SessionId, Transcript},
};
use autoclaw_testkit::{Scripted, inspect};
use clap::{Args, Subcommand};

use crate::{
    console::{Console, Failure},
    flags::StoreFlags,
};

#[derive(Args)]
pub(crate) struct Sessions {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    store: StoreFlags,
}

#[derive(Subcommand)]
enum Action {
    /// Show each session's id, state and first request, in order of id.
    List {
        /// Start after this id.
        #[arg(long, value_name = "ID")]
        after: Option<String>,
        /// Show this many at most.
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Show what the tenant's sessions have used and cost, for each model.
    Usage {
        /// Count only the requests of the last N days.
        #[arg(long, value_name = "N")]
        days: Option<u32>,
    },
    /// Write a session as a transcript.
    Export {
        id: String,
        /// The default is standard output.
        file: Option<PathBuf>,
    },
    /// Make a session from a transcript, and print its id.
    Import {
        file: PathBuf,
        /// The default is a random one.
        id: Option<String>,
    },
    /// Copy a session, and print the id of the copy.
    Fork {
        id: String,
        /// The default is a random one.
        new_id: Option<String>,
        /// Copy only the first N events.
        #[arg(long, value_name = "N")]
        at: Option<u64>,
    },
    /// Remove a session.
    Delete { id: String },
}

impl Sessions {
    pub(crate) async fn execute(self, console: Console) -> Result<(), Failure> {
        let archive = self.store.archive(matches!(self.action, Action::Import { .. })).await?;
        let named = |id: Option<String>| id.map_or_else(SessionId::random, Into::into);
        let made = |id: SessionId| console.result(&json!({"session": id}), id.as_str());
        match self.action {
            Action::List { after, limit } => {
                let after = after.map(Into::into);
                let limit = limit.unwrap_or(usize::MAX);
                list(&archive, archive.list(after.as_ref(), limit).await?, console).await;
            }
            Action::Usage { days } => usage(&archive, days, console).await?,
            Action::Export { id, file } => {
                // Any agent knows the providers' keys, which a model may have repeated.
                let agent = Agent::builder(Scripted::new()).build()?;
                export(archive.export(id).await?.scrubbed(agent.secrets())?, file, console).await?;
            }
            Action::Import { file, id } => {
                let id = named(id);
                archive.import(&Transcript::load(file).await?.localized()?, &id).await?;
                made(id);
            }
            Action::Fork { id, new_id, at } => {
                let new_id = named(new_id);
                archive.fork(id, at, &new_id).await?;
                made(new_id);
            }
            Action::Delete { id } => {
                archive.delete(id.as_str()).await?;
                console.result(&json!({"deleted": id}), "");
            }
        }
        Ok(())
    }
}

async fn usage(archive: &Archive, days: Option<u32>, console: Console) -> Result<()> {
    let ago = days.map(|days| Duration::from_secs(u64::from(days) * 86_400));
    let since = ago.and_then(|ago| SystemTime::now().checked_sub(ago)).unwrap_or(UNIX_EPOCH);
    let by_model = archive.usage(since..).await?;
    let total = by_model.total();
    let mut text = String::new();
    for (model, usage) in by_model.iter().chain([("In all", total)]) {
        text += &format!("{model}: {}\n", inspect::usage(usage));
    }
    console.result(&json!({"usage": total, "models": by_model}), &text);
    Ok(())
}

async fn export(transcript: Transcript, file: Option<PathBuf>, console: Console) -> Result<()> {
    match file {
        Some(file) => {
            transcript.save(&file).await?;
            console.result(&json!({"file": file.to_string_lossy()}), "");
        }
        None if console.json => {
            console.result(&json!({"header": transcript.header, "events": transcript.events}), "");
        }
        None => {
            for line in transcript.lines() {
                console.json_line(&line?);
            }
        }
    }
    Ok(())
}

async fn list(archive: &Archive, ids: Vec<SessionId>, console: Console) {
    let mut rows = Vec::new();
    let mut text = String::new();
    for id in ids {
        let view = archive.view(&id).await;
        let (state, about) = match &view {
            Ok(view) => {
                let waits = view.waiting().next().is_some();
                let state = match (waits, view.is_resumable()) {
                    (true, _) => "waiting",
                    (false, true) => "unfinished",
                    (false, false) => "idle",
                };
                (state, view.first_request().unwrap_or_default().1)
            }
            Err(error) => ("unreadable", error.message()),
        };
        let about: String = about.lines().next().unwrap_or_default().chars().take(80).collect();
        text += &format!("{id}  {state:<10}  {about}\n");
        let events = view.as_ref().ok().map(|view| view.len());
        rows.push(json!({"id": id, "state": state, "events": events, "about": about}));
    }
    console.result(&json!({"sessions": rows}), &text);
}
