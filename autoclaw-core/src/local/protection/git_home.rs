//! The settings that let Git commit in a sandbox.
//!
//! It has none of the user's own there, and sees each hidden file with other content. So it is given
//! the user's name, is told to ignore hidden files, and keeps those that are tracked as they are.

use std::{env, path::PathBuf, time::Duration};

use tokio::sync::OnceCell;

use super::{Survey, names};
use crate::{background::unblock, local::Process, trust::Class};

/// A mask has the size and the time of its file, and not its inode.
const SETTINGS: &str = r#"[core]
checkStat = minimal
trustCtime = false
[filter "hidden"]
clean = git show :%f
smudge = cat
required = true
"#;

/// What is taken from the user's own settings.
struct User {
    /// The name and the address, as a section of settings.
    identity: String,
    /// The patterns of the files that are never committed.
    ignored: String,
}

/// The files of Git's settings, by their paths under `.config/git`.
pub(crate) async fn settings_for_home(surveys: &[Survey]) -> Vec<(&'static str, String)> {
    static USER: OnceCell<User> = OnceCell::const_new();
    if surveys.is_empty() {
        return Vec::new();
    }
    let found = || surveys.iter().flat_map(|survey| &survey.found);
    // Code may start a repository at the root.
    let mut work_trees: Vec<_> = surveys.iter().map(Survey::root).collect();
    work_trees.extend(
        found().filter_map(|(path, _)| {
            path.ancestors().find(|outer| outer.ends_with(".git"))?.parent()
        }),
    );
    work_trees.sort();
    work_trees.dedup();

    let user = USER.get_or_init(look_up_user).await;
    let mut ignore = format!("{}\n", user.ignored);
    let mut attributes = String::new();
    for (path, _) in found().filter(|(_, entry)| entry.class == Class::Hidden) {
        for inside in work_trees.iter().filter_map(|tree| path.strip_prefix(tree).ok()) {
            let plain = |c: char| if c.is_whitespace() || "*[\\\"".contains(c) { '?' } else { c };
            let pattern: String = inside.to_string_lossy().chars().map(plain).collect();
            ignore += &format!("/{pattern}\n");
            attributes += &format!("/{pattern} filter=hidden\n");
        }
    }
    let config = format!("{SETTINGS}{}", user.identity);
    vec![("config", config), ("ignore", ignore), ("attributes", attributes)]
}

async fn look_up_user() -> User {
    let keys = r"^(user\.name|user\.email|core\.excludesfile)$";
    let git = Process::new("git", "/").args(["config", "--get-regexp", keys]);
    let listed = git.timeout(Duration::from_secs(5)).run().await.map(|ran| ran.stdout.text);

    let settings = env::var_os("XDG_CONFIG_HOME").unwrap_or("~/.config".into());
    let mut ignore_file = PathBuf::from(settings).join("git/ignore");
    let mut identity = String::from("[user]\n");
    for (key, value) in listed.unwrap_or_default().lines().filter_map(|line| line.split_once(' ')) {
        match key.strip_prefix("user.") {
            Some(key) => identity += &format!("{key} = {}\n", serde_json::Value::from(value)),
            None => ignore_file = value.into(),
        }
    }
    let read = move || Ok(names::start_of(&crate::home::expand_home(&ignore_file)));
    let ignored = String::from_utf8_lossy_owned(unblock(read).await.unwrap_or_default());
    User { identity, ignored }
}
