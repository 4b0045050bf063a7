//! Reads the `mcpServers` JSON that MCP hosts share.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    path::{Path, PathBuf},
    str::FromStr,
    time::Duration,
};

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Config, Connection, config::Target};
use crate::{
    error::{Code, Error, Result},
    home::expand_home,
    trust::{self, Use},
    yaml,
};

/// The keys under which hosts list the only tools to offer, and the tools not to offer.
const ONLY: [&str; 5] = ["allowedTools", "allowTools", "enabledTools", "includeTools", "tools"];
const EXCEPT: [&str; 6] = [
    "disabledTools",
    "disallowedTools",
    "blockedTools",
    "deniedTools",
    "excludeTools",
    "excludedTools",
];
const READ_ONLY: [&str; 1] = ["readOnlyTools"];
const APPROVED: [&str; 2] = ["autoApprove", "alwaysAllow"];
const SWITCHES: [&str; 2] = ["disabled", "enabled"];
/// A key with one of these in it may be there to keep a tool from running.
const RESTRICTING: [&str; 15] = [
    "allow",
    "approv",
    "blacklist",
    "block",
    "confirm",
    "deni",
    "deny",
    "disab",
    "enab",
    "exclu",
    "filter",
    "includ",
    "permi",
    "tool",
    "whitelist",
];

impl Config {
    /// Reads a file of `mcpServers`. A relative `cwd` starts at the file's folder.
    pub async fn load(path: impl Into<PathBuf>) -> Result<Self> {
        let path = path.into();
        crate::background::unblock(move || {
            trust::note(&path, Use::Code);
            let folder = path.parent().unwrap_or(Path::new(""));
            let config = yaml::read_text(&path).and_then(|text| parse(&text, folder));
            config.map_err(|error| error.context(path.display()))
        })
        .await
    }
}

impl FromStr for Config {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        parse(text.trim_start_matches('\u{feff}'), Path::new(""))
    }
}

fn parse(text: &str, folder: &Path) -> Result<Config> {
    let json = serde_json::from_str(text).map_err(|why| {
        Error::config(format!("it is not JSON: {why}"))
            .with_hint("JSON has straight quotes, no comments, and no comma after the last item.")
    })?;
    let servers: BTreeMap<String, Value> = Fields(&json)
        .get(&["mcpServers", "servers"])?
        .ok_or_else(|| Error::config("there is no `mcpServers` object"))?;
    // A host's own settings stand beside its servers, and may be what holds their tools back.
    let host_rules = Fields(&json).refuse_unknown_restrictions(&[]);
    let entry = |(name, entry): (String, Value)| {
        let connection = connection(&Fields(&entry), folder).transpose()?.and_then(|connection| {
            let asks_first = connection.approved.is_empty() && connection.read_only.is_empty();
            if asks_first { Ok(connection) } else { host_rules.clone().map(|()| connection) }
        });
        Some((name, connection))
    };
    Ok(Config { servers: servers.into_iter().filter_map(entry).collect() })
}

/// An object whose keys are read in any case, with or without `_` and `-`. Other hosts' keys are
/// ignored, unless they may restrict something.
struct Fields<'a>(&'a Value);

impl Fields<'_> {
    fn get<T: DeserializeOwned>(&self, names: &[&str]) -> Result<Option<T>> {
        let fields = self.0.as_object().ok_or_else(|| Error::config("it is not an object"))?;
        let found = fields.iter().find(|(key, _)| is_among(key, names));
        let Some((key, value)) = found else { return Ok(None) };
        // serde's own message would quote the value, which may be a secret.
        serde_json::from_value(value.clone())
            .map_err(|_| Error::config(format!("`{key}` has the wrong type")))
    }

    /// The list of tools under each of `names` that is there.
    fn lists(&self, names: &[&str]) -> Result<Vec<BTreeSet<String>>> {
        names.iter().filter_map(|name| self.get(&[name]).transpose()).collect()
    }

    fn refuse_unknown_restrictions(&self, known: &[&str]) -> Result<()> {
        let may_restrict = |key: &&String| {
            let word = plain(key);
            let is_slip = |name: &&str| strsim::osa_distance(&word, &plain(name)) <= 2;
            RESTRICTING.iter().any(|part| word.contains(part)) && !word.contains("timeout")
                || known.iter().any(is_slip)
        };
        let keys = self.0.as_object().into_iter().flat_map(|fields| fields.keys());
        let Some(key) = keys.filter(|key| !is_among(key, known)).find(may_restrict) else {
            return Ok(());
        };
        Err(Error::config(format!("the key `{key}` is not understood, and may restrict its tools"))
            .with_hint("Use `allowedTools`, `disabledTools` or `disabled` in the server's entry, or remove the key."))
    }

    fn time(&self, name: &str, default: Duration) -> Result<Duration> {
        let wrong = |_| Error::config(format!("`{name}` is a time such as \"30s\""));
        let text = self.get::<Value>(&[name])?;
        text.map_or(Ok(default), |text| {
            humantime::parse_duration(text.as_str().unwrap_or_default()).map_err(wrong)
        })
    }
}

fn plain(key: &str) -> String {
    key.replace(['_', '-'], "").to_ascii_lowercase()
}

fn is_among(key: &str, names: &[&str]) -> bool {
    names.iter().any(|name| plain(name) == plain(key))
}

/// `None` if the server is disabled.
fn connection(entry: &Fields<'_>, folder: &Path) -> Result<Option<Connection>> {
    if entry.get(&["disabled"])? == Some(true) || entry.get(&["enabled"])? == Some(false) {
        return Ok(None);
    }
    entry.refuse_unknown_restrictions(
        &[&ONLY[..], &EXCEPT, &READ_ONLY, &APPROVED, &SWITCHES].concat(),
    )?;
    if entry
        .get::<String>(&["type", "transport"])?
        .is_some_and(|kind| kind.eq_ignore_ascii_case("sse"))
    {
        return Err(Error::config("the old `sse` transport is not supported")
            .with_hint("Use the server's streamable HTTP address, which usually ends in /mcp."));
    }
    let (target, settings) =
        match (entry.get(&["command"])?, entry.get(&["url", "httpUrl", "serverUrl"])?) {
            (Some(command), None) => {
                let arguments: Vec<Value> = entry.get(&["args"])?.unwrap_or_default();
                let arguments = arguments.iter().map(expand).collect::<Result<_>>()?;
                let cwd = entry.get(&["cwd"])?.map(|cwd| expand(&cwd)).transpose()?;
                let folder = cwd.map_or_else(
                    || ".".into(),
                    |cwd: String| folder.join(expand_home(cwd.as_ref())),
                );
                (Target::Program { command: expand(&command)?, arguments, folder }, "env")
            }
            (None, Some(url)) => (Target::Url(expand(&url)?), "headers"),
            _ => return Err(Error::config("it needs either a `command` or a `url`")),
        };
    let mut settings: BTreeMap<String, Value> = entry.get(&[settings])?.unwrap_or_default();
    settings.retain(|_, value| !value.is_null());
    let defaults = Connection::to(target);
    Ok(Some(Connection {
        settings: settings
            .into_iter()
            .map(|(name, value)| Ok((name, expand(&value)?)))
            .collect::<Result<_>>()?,
        only: entry.lists(&ONLY)?.into_iter().reduce(|all, more| &all & &more),
        except: entry.lists(&EXCEPT)?.into_iter().flatten().collect(),
        read_only: entry.get(&READ_ONLY)?.unwrap_or_default(),
        approved: entry.get(&APPROVED)?.unwrap_or_default(),
        startup_timeout: entry.time("startupTimeout", defaults.startup_timeout)?,
        call_timeout: entry.time("callTimeout", defaults.call_timeout)?,
        ..defaults
    }))
}

/// The value as text, with `${NAME}`, `${env:NAME}` and `${NAME:-default}` taken from the
/// environment.
fn expand(value: &Value) -> Result<String> {
    let Some(mut rest) = value.as_str() else { return Ok(value.to_string()) };
    let mut text = String::new();
    while let Some((before, (inside, after))) =
        rest.split_once("${").and_then(|(a, b)| Some((a, b.split_once('}')?)))
    {
        let (name, default) =
            inside.split_once(":-").map_or((inside, None), |(a, b)| (a, Some(b.into())));
        let name = name.trim_start_matches("env:");
        let unset = || {
            Error::new(
                Code::MissingRequirement,
                format!("the variable `{name}` is not set, or is empty"),
            )
        };
        text += before;
        text +=
            &env::var(name).ok().filter(|value| !value.is_empty()).or(default).ok_or_else(unset)?;
        rest = after;
    }
    Ok(text + rest)
}
