use std::path::{Path, PathBuf};

use autoclaw_core::{
    Agent, Result, Skills,
    builtin::{AskUserQuestion, TodoWrite},
    folder::Loader,
    json,
    message::ToolKind,
    session::{Event, Transcript},
    workflow::Workflow,
};
use autoclaw_testkit::{Golden, Scripted, golden};
use clap::Args;

use crate::{
    console::{Console, Failure},
    tools::{self, ToolFlags},
};

#[derive(Args)]
pub(crate) struct Replay {
    /// Transcripts, or folders of them.
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Really run this skill, even if it has side effects.
    #[arg(long, value_name = "SKILL")]
    run: Vec<String>,
    /// Take this skill's results from the recording, even if it is read-only.
    #[arg(long, value_name = "SKILL")]
    stub: Vec<String>,
    /// Pass even if no skill really ran.
    #[arg(long)]
    all_stubbed: bool,
    /// Ignore a part of a skill's output, such as get_time/now.
    #[arg(long, value_name = "SKILL/POINTER")]
    mask: Vec<String>,
    /// Ignore whatever matches a regular expression.
    #[arg(long, value_name = "REGEX")]
    mask_text: Vec<String>,
    /// The workflow whose runs the transcripts are.
    #[arg(long, value_name = "FILE")]
    workflow: Option<PathBuf>,
    #[command(flatten)]
    tools: ToolFlags,
}

impl Replay {
    pub(crate) async fn execute(self, console: Console) -> Result<(), Failure> {
        let (skills, _) = self.tools.skills(Loader::skip_requirements, console).await?;
        let mut passed = 0;
        let mut failures = Vec::new();
        for given in &self.files {
            for file in golden(given).files().await? {
                match self.replay(&file, &skills).await {
                    Ok(()) => passed += 1,
                    Err(error) => {
                        console.progress(&format!("{error}\n"));
                        failures.push(error);
                    }
                }
            }
        }
        let failed = failures.len();
        let mut result = json!({"passed": passed, "failed": failed});
        if failed > 0 {
            result["failures"] = json!(failures);
        }
        console.result(&result, &format!("{passed} passed, {failed} failed"));
        if failed == 0 { Ok(()) } else { Err(Failure::Status(1)) }
    }

    async fn replay(&self, file: &Path, skills: &Skills) -> Result<()> {
        // The command has no code of the application's, so the system prompt is the recorded one.
        let recorded = Transcript::load(file).await?.localized()?;
        let prompt = recorded.events.iter().find_map(|event| {
            if let Event::Prompt(prompt) = event { Some(prompt.clone()) } else { None }
        });
        let prompt = prompt.unwrap_or_default();
        let mut stock = Skills::new().skill::<AskUserQuestion>();
        if prompt.tools.iter().any(|tool| tool.name == "todo_write") {
            stock = stock.skill::<TodoWrite>();
        }
        let skills = tools::with_built_in(skills.clone(), &stock);
        let mut agent = Agent::builder(Scripted::new()).system(&prompt.system).skills(skills);
        for tool in prompt.tools.iter().filter(|tool| tool.kind == ToolKind::Hosted) {
            agent = agent.hosted_tool(&tool.name, tool.parameters.clone());
        }
        if let Some(workflow) = &self.workflow {
            agent = agent.extend(Workflow::load(workflow).await?);
        }

        let mut test =
            self.stub.iter().fold(self.run.iter().fold(golden(file), Golden::run), Golden::stub);
        test = self.mask_text.iter().fold(test, |test, pattern| test.mask_text(pattern));
        for mask in &self.mask {
            let (skill, pointer) = mask.split_at(mask.find('/').unwrap_or(mask.len()));
            test = test.mask(skill, pointer);
        }
        let test = if self.all_stubbed { test.all_stubbed() } else { test };
        test.try_replay(agent).await.map(drop).map_err(|error| match error.hint() {
            // This command has no model to record with.
            Some(hint) => {
                let hint = hint
                    .replace("run it again with AUTOCLAW_RECORD=1", "autoclaw run --record FILE")
                    .replace("`.run(\"name\")`", "--run NAME")
                    .replace("`.all_stubbed()`", "--all-stubbed");
                error.with_hint(hint)
            }
            None => error,
        })
    }
}
