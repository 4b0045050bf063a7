use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    fmt,
    path::PathBuf,
    pin::pin,
    process::Stdio,
    sync::Arc,
    time::Duration,
};

use futures_util::FutureExt;
use tokio::{
    io::AsyncWriteExt,
    process::{Child, Command},
    time::timeout,
};

use super::{
    Exit, Finished,
    capture::Capture,
    group::{Allowance, Group},
    tree::MARKER,
};
use crate::{
    background::unblock,
    error::{Code, Error, Result},
    skill::{whole_search_path, without_exposed},
    state::SessionId,
    trust,
};

/// What any program needs in order to behave normally, and no secret.
const PLAIN_VARIABLES: [&str; 12] = [
    "HOME",
    "LANG",
    "LANGUAGE",
    "LC_ALL",
    "LC_CTYPE",
    "LOGNAME",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "SYSTEMROOT",
    "TMPDIR",
    "TZ",
    "USER",
];
const DISPLAYS: [&str; 2] = ["DISPLAY", "WAYLAND_DISPLAY"];
const DESKTOP_VARIABLES: [&str; 6] = [
    "DBUS_SESSION_BUS_ADDRESS",
    "XAUTHORITY",
    "XDG_CURRENT_DESKTOP",
    "XDG_DATA_DIRS",
    "XDG_RUNTIME_DIR",
    "XDG_SESSION_TYPE",
];

/// A program to run. Its arguments never pass through a shell.
///
/// It inherits only `PATH` (the [`search_path`](crate::skill::search_path)), `HOME`, the locale and
/// the like. Anything else has to be given with [`env`](Self::env).
///
/// Outside a sandbox it is never taken from where a model can write, and no such folder is on its
/// `PATH`. To run a program of the workspace, [guard](super::Workspace::guard) it.
#[derive(Clone)]
#[must_use = "call `run` or `launch`"]
pub struct Process(pub(super) Invocation);

/// Everything about a [`Process`], for a [`Sandbox`](super::Sandbox) that runs it in its own way.
#[derive(Clone)]
#[non_exhaustive]
pub struct Invocation {
    /// The program's name or path.
    pub program: OsString,
    /// Its arguments.
    pub arguments: Vec<OsString>,
    /// The folder that it starts in.
    pub folder: PathBuf,
    /// Its whole environment.
    pub variables: BTreeMap<OsString, OsString>,
    /// Its standard input.
    pub input: Vec<u8>,
    /// Its deadline.
    pub timeout: Duration,
    /// How many bytes of each output stream are kept.
    pub max_output: usize,
    /// Who is shown its output as it comes.
    pub watcher: Option<Watcher>,
    is_timeout_given: bool,
    /// What it may take. It is set once one of our sandboxes has prepared the program.
    pub(super) allowance: Option<Allowance>,
}

/// The absolute paths of a program and of its folder, and the environment that is safe for it.
pub(super) struct Located {
    pub(super) program: PathBuf,
    pub(super) folder: PathBuf,
    variables: BTreeMap<OsString, OsString>,
}

type Watcher = Arc<dyn Fn(&[u8]) + Send + Sync>;

impl Process {
    /// `program`, run in `folder`. A program with a `/` in its name is relative to that folder.
    pub fn new(program: impl Into<OsString>, folder: impl Into<PathBuf>) -> Self {
        Self(Invocation {
            program: program.into(),
            arguments: Vec::new(),
            folder: folder.into(),
            variables: inherited(&PLAIN_VARIABLES)
                .chain([("PATH".into(), whole_search_path())])
                .collect(),
            input: Vec::new(),
            timeout: Duration::from_secs(60),
            max_output: 1 << 20,
            watcher: None,
            is_timeout_given: false,
            allowance: None,
        })
    }

    /// Adds an argument.
    pub fn arg(self, argument: impl Into<OsString>) -> Self {
        self.args([argument])
    }

    /// Adds arguments.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.0.arguments.extend(arguments.into_iter().map(Into::into));
        self
    }

    /// Sets a variable.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.0.variables.insert(name.into(), value.into());
        self
    }

    /// Gives the program this standard input. By default it is empty.
    pub fn stdin(self, input: impl Into<Vec<u8>>) -> Self {
        Self(Invocation { input: input.into(), ..self.0 })
    }

    /// Sets the deadline. The default is 60 seconds.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self(Invocation { timeout, is_timeout_given: true, ..self.0 })
    }

    /// Lifts the default deadline, for a caller that has one of its own.
    pub(crate) fn without_default_timeout(self) -> Self {
        if self.0.is_timeout_given { self } else { self.timeout(Duration::MAX) }
    }

    /// Sets how many bytes of each output stream are kept. The default is 1 MiB.
    pub fn max_output(self, max_output: usize) -> Self {
        Self(Invocation { max_output, ..self.0 })
    }

    /// Shows `watcher` the bytes of both output streams as they come.
    pub fn on_output(self, watcher: impl Fn(&[u8]) + Send + Sync + 'static) -> Self {
        Self(Invocation { watcher: Some(Arc::new(watcher)), ..self.0 })
    }

    /// What would be run.
    pub fn invocation(&self) -> &Invocation {
        &self.0
    }

    /// The same process, started by `launcher`, which gets `arguments` and then this command line.
    pub fn through(
        mut self,
        launcher: impl Into<OsString>,
        arguments: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Self {
        let program = std::mem::replace(&mut self.0.program, launcher.into());
        self.0.arguments.splice(..0, arguments.into_iter().map(Into::into).chain([program]));
        self
    }

    /// Runs the program to its end. It is an error only if the program cannot be started.
    ///
    /// Its descendants are killed when it exits, at the deadline, if this future is dropped, or if
    /// this process dies.
    pub async fn run(self) -> Result<Finished> {
        let (child, group) = self.spawn().await?;
        self.watch(child, group).await
    }

    /// Starts the program with pipes for all three streams.
    pub(crate) async fn spawn(&self) -> Result<(Child, Group)> {
        let marker = SessionId::random();
        let spawned = self.command().await?.env(MARKER, marker.as_str()).spawn();
        let child = spawned.map_err(|error| self.not_started(error.into()))?;
        Group::new(child.id(), marker.as_str()).map(|group| (child, group))
    }

    pub(super) async fn watch(&self, mut child: Child, mut group: Group) -> Result<Finished> {
        if let Some(allowance) = self.0.allowance {
            group.supervise(allowance)?;
        }
        let stdin = child.stdin.take();
        let out = child.stdout.take();
        let err = child.stderr.take();
        let mut stdout = Capture::new(self.0.max_output);
        let mut stderr = Capture::new(self.0.max_output);
        let exit = {
            let show = |bytes: &[u8]| {
                if let Some(watcher) = &self.0.watcher {
                    watcher(bytes);
                }
            };
            // A program is free not to read its input.
            let feed = async { stdin?.write_all(&self.0.input).await.ok() };
            let mut streams = pin!(
                async { tokio::join!(feed, stdout.read(out, show), stderr.read(err, show)) }.fuse()
            );
            let mut waiting = pin!(timeout(self.0.timeout, child.wait()));
            let (status, drained) = tokio::select! {
                status = &mut waiting => (status, false),
                _ = &mut streams => (waiting.await, true),
            };
            let breach = unblock(move || Ok(group.end())).await?;
            if !drained {
                // A descendant that was not found may hold the pipes open for ever.
                let _ = timeout(Duration::from_millis(500), streams).await;
            }
            match (breach, status) {
                (Some(limit), _) => Exit::OverLimit(limit),
                (None, Ok(status)) => status?.into(),
                (None, Err(_)) => Exit::TimedOut,
            }
        };
        Ok(Finished {
            exit,
            stdout: stdout.finish(),
            stderr: stderr.finish(),
            set_aside: Vec::new(),
        })
    }

    /// Starts a desktop program that goes on after this process has ended, and returns its id.
    ///
    /// It gets the display's variables too. It is an error if there is no display, or if the
    /// program fails in its first half second.
    pub async fn launch(mut self) -> Result<u32> {
        for (name, value) in inherited(&DISPLAYS).chain(inherited(&DESKTOP_VARIABLES)) {
            self.0.variables.entry(name).or_insert(value);
        }
        let has_display = DISPLAYS.iter().any(|name| {
            self.0.variables.get(OsStr::new(name)).is_some_and(|value| !value.is_empty())
        });
        if cfg!(target_os = "linux") && !has_display {
            return Err(self
                .not_started(Error::new(Code::MissingRequirement, "there is no display"))
                .with_hint(
                    "Run the agent inside a desktop session, or set DISPLAY or WAYLAND_DISPLAY.",
                ));
        }
        let mut command = self.command().await?;
        command.kill_on_drop(false);
        let spawned =
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let mut child = spawned.map_err(|error| self.not_started(error.into()))?;
        let id = child.id().unwrap_or_default();
        match timeout(Duration::from_millis(500), child.wait()).await.ok().transpose()? {
            Some(status) if !status.success() => {
                Err(self.not_started(Error::failed(format!("it {}", Exit::from(status)))))
            }
            _ => Ok(id),
        }
    }

    /// The command, with its program found, pipes, and its own process group.
    pub(super) async fn command(&self) -> Result<Command> {
        let Located { program, folder, variables } = self.locate().await?;
        let mut command = Command::new(program);
        command.args(&self.0.arguments).current_dir(folder).env_clear().envs(variables);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        #[cfg(unix)]
        command.process_group(0);
        Ok(command)
    }

    pub(super) async fn locate(&self) -> Result<Located> {
        let program = self.0.program.clone();
        let folder = std::path::absolute(&self.0.folder)?;
        let variables = self.0.variables.clone();
        let is_confined = self.0.allowance.is_some();
        let locate = move || Located::new(&program, folder, variables, is_confined);
        unblock(locate).await.map_err(|error| self.not_started(error))
    }

    fn not_started(&self, error: Error) -> Error {
        error.context(format_args!("`{}` did not start", self.0.program.display()))
    }
}

impl Located {
    /// This blocks.
    pub(super) fn new(
        program: &OsStr,
        folder: PathBuf,
        mut variables: BTreeMap<OsString, OsString>,
        is_confined: bool,
    ) -> Result<Self> {
        if !folder.is_dir() {
            return Err(Error::new(
                Code::NotFound,
                format!("there is no folder {}", folder.display()),
            ));
        }
        let whole_path = variables.remove(OsStr::new("PATH")).unwrap_or_default();
        let path = if is_confined { whole_path.clone() } else { without_exposed(&whole_path) };
        let found = which::which_in(program, Some(&path), &folder)
            .or_else(|_| which::which_in(program, Some(&whole_path), &folder))
            .map_err(|_| {
                Error::new(Code::MissingRequirement, "it is missing, or not executable")
                    .with_hint(format!("It was looked for in PATH={}", path.display()))
            })?;
        if !is_confined {
            if trust::exposure(&found).is_some() {
                let message = format!("a model can change {}", found.display());
                return Err(Error::new(Code::PermissionDenied, message).with_hint(
                    "Run it in a sandbox, keep it outside the workspace, or use `Workspace::guard`.",
                ));
            }
            let home = variables.get(OsStr::new("HOME")).map(PathBuf::from).unwrap_or_default();
            if trust::exposure(&home.join(".local/lib")).is_some() {
                variables.insert("PYTHONNOUSERSITE".into(), "1".into());
            }
        }
        variables.insert("PATH".into(), path);
        Ok(Self { program: found, folder, variables })
    }
}

fn inherited(names: &[&str]) -> impl Iterator<Item = (OsString, OsString)> {
    names.iter().filter_map(|name| Some((name.into(), env::var_os(name)?)))
}

/// The variables' values may be secrets.
impl fmt::Debug for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Process")
            .field("program", &self.0.program)
            .field("folder", &self.0.folder)
            .finish_non_exhaustive()
    }
}
