//! Golden transcripts: record a run once, and hold every later run to it.

mod compare;
mod drive;
mod environment;
mod fitting;
mod mask;
mod outgrown;
mod player;
mod record;
mod replay;
mod replayed;
mod settings;
mod sourced;
mod stage;

use std::path::{Path, PathBuf};

use autoclaw_core::{Code, Error, Result, agent::AgentBuilder};
use futures_util::FutureExt;

use self::environment::{Mode, mode};
pub use self::{
    replayed::Replayed,
    settings::{Golden, golden},
};
use crate::printable;

impl Golden {
    /// Replays the file against `agent`, and panics at the first difference. No model is reached.
    ///
    /// With `AUTOCLAW_RECORD=1` it records the file from the agent's real model instead. With
    /// `AUTOCLAW_UPDATE=1` it keeps the model's replies and rewrites everything else. With `CI` set
    /// it does neither.
    pub async fn replay(self, agent: impl Into<AgentBuilder>) -> Replayed {
        match self.try_replay(agent).await {
            Ok(replayed) => replayed,
            Err(error) => {
                let hint = error.hint().map(|hint| format!("\n\n{hint}")).unwrap_or_default();
                panic!("{}", printable(&format!("{}{hint}", error.message())))
            }
        }
    }

    /// As [`replay`](Self::replay), with an error in place of the panic. A difference has the code
    /// `ERROR_GOLDEN_MISMATCH`.
    pub async fn try_replay(self, agent: impl Into<AgentBuilder>) -> Result<Replayed> {
        self.masks.check()?;
        let agent = agent.into();
        let mut all = Replayed::default();
        let mut failures = Vec::new();
        for path in self.files().await? {
            let test = Self { path, ..self.clone() };
            let outcome = match mode() {
                Mode::Record => test.record_file(agent.clone()).boxed().await,
                mode => test.replay_file(agent.clone(), mode == Mode::Update).boxed().await,
            };
            match outcome {
                Ok(transcript) => all.transcripts.push(transcript),
                Err(error) => failures.push(error),
            }
        }
        let join = |first: Error, next: Error| {
            let joined = Error::new(
                first.code().clone(),
                format!("{}\n\n{}", first.message(), next.message()),
            );
            first.hint().or(next.hint()).into_iter().fold(joined, Error::with_hint)
        };
        failures.into_iter().reduce(join).map_or(Ok(all), Err)
    }

    /// The files that this test stands for, in order of name.
    pub async fn files(&self) -> Result<Vec<PathBuf>> {
        let mut folders = vec![self.path.clone()];
        let mut files = Vec::new();
        if !tokio::fs::metadata(&self.path).await.is_ok_and(|found| found.is_dir()) {
            return Ok(folders);
        }
        while let Some(folder) = folders.pop() {
            let mut entries = tokio::fs::read_dir(folder).await?;
            while let Some(entry) = entries.next_entry().await? {
                if entry.file_type().await?.is_dir() {
                    folders.push(entry.path());
                } else if is_transcript(&entry.path()) {
                    files.push(entry.path());
                }
            }
        }
        files.sort();
        if files.is_empty() {
            return Err(Error::new(
                Code::NotFound,
                format!("{} holds no .jsonl file", self.path.display()),
            ));
        }
        Ok(files)
    }
}

fn is_transcript(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("jsonl"))
}
