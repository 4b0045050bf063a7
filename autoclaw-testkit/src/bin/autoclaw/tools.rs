//! The flags that say which skills there are.

use std::{path::PathBuf, sync::Arc};

use autoclaw_core::{
    Error, Result, Skills,
    builtin::{AskUserQuestion, CodeRunner, Fetcher, Searxng, WebFetch, WebSearch, file_skills},
    folder::{Instructions, Loader},
    local::{Automatic, Bubblewrap, Confinement, Landlock, Sandbox, Unconfined, Workspace},
    mcp::{Config, Mcp},
};
use clap::{Args, ValueEnum};

use crate::{
    console::{Console, Failure},
    flags::SkillFlags,
};

#[derive(Args)]
#[command(next_help_heading = "Skills")]
pub(crate) struct ToolFlags {
    #[command(flatten)]
    folders: SkillFlags,
    /// A JSON file of `mcpServers`. It can be repeated.
    #[arg(long, value_name = "FILE")]
    pub(crate) mcp: Vec<PathBuf>,
    /// Turn on the skills for files and code, confined to this folder. It can be repeated.
    #[arg(long, value_name = "DIR")]
    workspace: Vec<PathBuf>,
    /// Keep the model from reading or changing this path in the workspace. It can be repeated.
    #[arg(long, value_name = "PATH", requires = "workspace")]
    hide: Vec<PathBuf>,
    /// Ask before this path in the workspace is changed. It can be repeated.
    #[arg(long, value_name = "PATH", requires = "workspace")]
    guard: Vec<PathBuf>,
    /// Treat this hidden or guarded path as an ordinary one. It can be repeated.
    #[arg(long, value_name = "PATH", requires = "workspace")]
    lift: Vec<PathBuf>,
    /// Let sandboxed code read this folder too, such as that of an interpreter. It can be repeated.
    #[arg(long, value_name = "DIR", requires = "workspace")]
    readable: Vec<PathBuf>,
    /// What confines code. With `unconfined`, a person approves each run.
    #[arg(long, default_value = "automatic")]
    sandbox: Backend,
    /// Turn on `web_fetch`, for public addresses.
    #[arg(long)]
    web: bool,
    /// Turn on `web_search`, through this SearXNG server.
    #[arg(long, value_name = "URL")]
    searxng: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Backend {
    Automatic,
    Bubblewrap,
    Landlock,
    Unconfined,
}

impl ToolFlags {
    /// The skills of the folders and the built-in ones, and every `SKILL.md`.
    pub(crate) async fn skills(
        &self,
        adjust: impl FnOnce(Loader) -> Loader,
        console: Console,
    ) -> Result<(Skills, Vec<Instructions>), Failure> {
        let sandbox: Arc<dyn Sandbox> = match self.sandbox {
            Backend::Automatic => Arc::new(Automatic),
            Backend::Bubblewrap => Arc::new(Bubblewrap),
            Backend::Landlock => Arc::new(Landlock),
            Backend::Unconfined => Arc::new(Unconfined),
        };
        let mut skills = Skills::new();
        let mut confinement = Confinement::default();
        if let Some(workspace) = self.workspace()? {
            confinement = self.readable.iter().fold((&workspace).into(), Confinement::readable);
            let code = CodeRunner::new(&workspace).sandbox(sandbox.clone());
            skills =
                file_skills(&workspace).with(code.confinement(|_| confinement.clone()).skill()?);
        }
        if self.web {
            skills = skills.skill_with::<WebFetch, _>(Fetcher::new());
        }
        if let Some(url) = &self.searxng {
            skills = skills.skill_with::<WebSearch, _>(Searxng::new(url)?);
        }
        let loader =
            self.folders.loader().map(|loader| adjust(loader.sandbox(sandbox, confinement)));
        let loaded = self.folders.load(loader, console).await?;
        Ok((with_built_in(loaded.skills, &skills), loaded.instructions))
    }

    fn workspace(&self) -> Result<Option<Workspace>> {
        let Some((first, more)) = self.workspace.split_first() else { return Ok(None) };
        let mut workspace = more.iter().try_fold(Workspace::new(first)?, Workspace::and)?;
        // The strictest comes last, so that it wins if one path is given twice.
        let lift: fn(Workspace, PathBuf) -> Result<Workspace> = Workspace::lift;
        let marks =
            [(&self.lift, lift), (&self.guard, Workspace::guard), (&self.hide, Workspace::hide)];
        for (paths, mark) in marks {
            for path in paths {
                // A shell completes a path from the current folder, which may be outside.
                let from_here = std::path::absolute(path)?;
                let is_inside = workspace.resolve(&from_here).is_ok();
                let meant = if is_inside { from_here } else { path.clone() };
                let full = workspace.resolve(&meant)?.path().to_owned();
                workspace = mark(workspace, meant)?;
                // After a slip in the name, the file that was meant would be open.
                if self.hide.contains(path) {
                    let missing =
                        |error| Error::from(error).context(format!("--hide {}", full.display()));
                    full.symlink_metadata().map_err(missing)?;
                }
            }
        }
        Ok(Some(workspace))
    }

    pub(crate) async fn connect(&self, console: Console) -> Result<Mcp> {
        let mcp = Mcp::connect(mcp_config(&self.mcp).await?).await;
        for problem in mcp.problems().iter() {
            console.progress(&problem.to_string());
        }
        Ok(mcp)
    }
}

pub(crate) async fn mcp_config(files: &[PathBuf]) -> Result<Config> {
    let mut config = Config::new();
    for file in files {
        config = config.and(Config::load(file).await?);
    }
    Ok(config)
}

/// The user's own skill takes the place of a built-in one of its name.
pub(crate) fn with_built_in(own: Skills, built_in: &Skills) -> Skills {
    let rest: Skills =
        built_in.iter().filter(|skill| !own.contains(skill.name())).cloned().collect();
    own.with(rest)
}

/// For their names and schemas alone.
pub(crate) fn every_built_in() -> Result<Skills> {
    let workspace = Workspace::new(".")?;
    Ok(file_skills(&workspace)
        .with(CodeRunner::new(&workspace).skill()?)
        .skill::<AskUserQuestion>()
        .skill_with::<WebFetch, _>(Fetcher::new())
        .skill_with::<WebSearch, _>(Searxng::new("http://localhost")?))
}
