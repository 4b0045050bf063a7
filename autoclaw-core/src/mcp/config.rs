use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    path::PathBuf,
    time::Duration,
};

use crate::{
    error::{Error, Result},
    state::Secrets,
};

/// The MCP servers to connect to, by name.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Config {
    /// An entry that could not be read stays as its error, so that it stops no other.
    pub(super) servers: BTreeMap<String, Result<Connection>>,
}

impl Config {
    /// No servers yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a server, in place of any other of this name.
    pub fn server(mut self, name: impl Into<String>, connection: Connection) -> Self {
        self.servers.insert(name.into(), Ok(connection));
        self
    }

    /// Adds the servers of `other`, in place of any with the same names.
    pub fn and(mut self, other: Self) -> Self {
        self.servers.extend(other.servers);
        self
    }
}

/// How to reach one MCP server, and how far to trust it.
#[derive(Clone, PartialEq)]
#[must_use]
pub struct Connection {
    pub(super) target: Target,
    /// A program's variables, or the headers of each request.
    pub(super) settings: BTreeMap<String, String>,
    pub(super) only: Option<BTreeSet<String>>,
    pub(super) except: BTreeSet<String>,
    pub(super) read_only: BTreeSet<String>,
    pub(super) approved: BTreeSet<String>,
    pub(super) startup_timeout: Duration,
    pub(super) call_timeout: Duration,
}

#[derive(Clone, PartialEq)]
pub(super) enum Target {
    Program { command: String, arguments: Vec<String>, folder: PathBuf },
    Url(String),
}

type Names<'a> = &'a [&'a str];

fn owned<'a, C: FromIterator<String>>(names: Names<'a>) -> C {
    names.iter().map(|name| (*name).to_owned()).collect()
}

impl Connection {
    /// A program that speaks MCP on its standard streams. It gets `PATH`, `HOME` and the like, and
    /// whatever [`env`](Self::env) adds.
    pub fn stdio(command: impl Into<String>, arguments: Names<'_>) -> Self {
        Self::to(Target::Program {
            command: command.into(),
            arguments: owned(arguments),
            folder: ".".into(),
        })
    }

    /// A server that speaks streamable HTTP at `url`.
    pub fn http(url: impl Into<String>) -> Self {
        Self::to(Target::Url(url.into()))
    }

    pub(super) fn to(target: Target) -> Self {
        Self {
            target,
            settings: BTreeMap::new(),
            only: None,
            except: BTreeSet::new(),
            read_only: BTreeSet::new(),
            approved: BTreeSet::new(),
            startup_timeout: Duration::from_secs(30),
            call_timeout: Duration::from_secs(60),
        }
    }

    /// Sets a variable of the program.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.insert(name.into(), value.into());
        self
    }

    /// Adds a header to each request.
    pub fn header(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env(name, value)
    }

    /// Sends `token` as a bearer token.
    pub fn bearer(self, token: impl fmt::Display) -> Self {
        self.header("Authorization", format!("Bearer {token}"))
    }

    /// Offers the model only these tools, by the server's own names or by patterns such as
    /// `get_*`. `resources` is one of them.
    pub fn only(self, tools: Names<'_>) -> Self {
        Self { only: Some(owned(tools)), ..self }
    }

    /// Offers the model every tool but these.
    pub fn except(self, tools: Names<'_>) -> Self {
        Self { except: owned(tools), ..self }
    }

    /// Vouches that these tools change nothing, so they run without asking, under any permissions.
    pub fn read_only(self, tools: Names<'_>) -> Self {
        Self { read_only: owned(tools), ..self }
    }

    /// Lets these tools run without asking. `*` stands for all.
    pub fn approved(self, tools: Names<'_>) -> Self {
        Self { approved: owned(tools), ..self }
    }

    /// Sets how long it may take to start and to list its tools. The default is 30 seconds.
    pub fn startup_timeout(self, startup_timeout: Duration) -> Self {
        Self { startup_timeout, ..self }
    }

    /// Sets the deadline of each call. The default is 60 seconds.
    pub fn call_timeout(self, call_timeout: Duration) -> Self {
        Self { call_timeout, ..self }
    }

    pub(super) fn offers(&self, server: &str, tool: &str) -> bool {
        let is_among =
            |names: &BTreeSet<String>| names.iter().any(|name| names_tool(name, server, tool));
        self.only.as_ref().is_none_or(is_among) && !is_among(&self.except)
    }

    /// The settings whose names say that they are secret, and the passwords in URLs.
    pub(super) fn secrets(&self) -> Secrets {
        let mut secrets = Secrets::default();
        for (name, value) in &self.settings {
            match password_in(value) {
                _ if names_a_secret(name) => {
                    secrets.insert(name, value.trim_start_matches("Bearer "))
                }
                Some(password) => secrets.insert(name, password),
                None => {}
            }
        }
        let target = match &self.target {
            Target::Program { arguments, .. } => arguments,
            Target::Url(url) => std::slice::from_ref(url),
        };
        for password in target.iter().filter_map(|word| password_in(word)) {
            secrets.add_unnamed("password", &password.into());
        }
        secrets
    }

    pub(super) fn scrubbed(&self, mut error: Error) -> Error {
        let secrets = self.secrets();
        error.rewrite(|text| secrets.scrub(text));
        error
    }
}

/// Whether the user's `name` stands for `tool`: as the server calls it, as the model does, or as a
/// pattern such as `delete_*`.
pub(super) fn names_tool(name: &str, server: &str, tool: &str) -> bool {
    let matches = |pattern: globset::Glob| pattern.compile_matcher().is_match(tool);
    name == tool
        || name == super::tool_name(server, tool)
        || name.contains('*') && globset::Glob::new(name).is_ok_and(matches)
}

fn names_a_secret(name: &str) -> bool {
    const WORDS: [&str; 3] = ["AUTH", "PASS", "PAT"];
    const ENDINGS: [&str; 7] =
        ["AUTHORIZATION", "COOKIE", "CREDENTIALS", "KEY", "PASSWORD", "SECRET", "TOKEN"];
    // `AUTH_MODE` and `KEY_FILE` are about a secret, and hold ordinary words.
    const ABOUT: [&str; 10] =
        ["DIR", "ENABLED", "FILE", "HEADER", "METHOD", "MODE", "NAME", "PATH", "PROVIDER", "TYPE"];
    let name = name.to_uppercase();
    let words: Vec<_> = name.split(['_', '-']).collect();
    let is_secret =
        |word: &&str| WORDS.contains(word) || ENDINGS.iter().any(|ending| word.ends_with(ending));
    words.iter().any(is_secret) && words.last().is_none_or(|last| !ABOUT.contains(last))
}

/// The password of a URL, which may follow `--flag=`.
fn password_in(word: &str) -> Option<String> {
    let url = word.split_once('=').filter(|_| word.starts_with('-')).map_or(word, |(_, url)| url);
    reqwest::Url::parse(url).ok()?.password().map(Into::into)
}

/// Its arguments, URL and settings may all hold secrets.
impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").finish_non_exhaustive()
    }
}
