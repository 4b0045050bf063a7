use std::path::Path;

use globset::GlobBuilder;
use regex::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    error::{Code, Error, Result},
    local::{Resolved, Workspace},
    message::text,
    skill::{Context, Execute, Skill},
};

const MAX_RESULTS: usize = 500;
const MAX_SEARCHED_BYTES: u64 = 32 << 20;

/// Find files by name, by content, or by both. Case does not matter.
#[derive(Debug, Deserialize, JsonSchema, Skill)]
#[skill(__stock, read_only)]
pub struct FileFind {
    /// A glob for the name, such as `*.xlsx`, or for the path, such as `src/**/*.rs`.
    pattern: Option<String>,
    /// Text to look for inside the files.
    #[schemars(length(min = 1))]
    contains: Option<String>,
    /// The folder to search. The default is the workspace.
    path: Option<String>,
}

impl Execute<Workspace> for FileFind {
    /// A path on each line, so that a single match is simply its path.
    type Output = String;

    async fn execute(self, cx: &Context<Workspace>) -> Result<String> {
        let root = cx.deps().resolve(".")?;
        let start = cx.deps().resolve(self.path.as_deref().unwrap_or("."))?;
        let pattern = self.pattern.as_deref().unwrap_or("*");
        let anywhere = if pattern.contains('/') { "" } else { "**/" };
        let glob = GlobBuilder::new(&format!("{anywhere}{}", pattern.trim_start_matches("./")))
            .case_insensitive(true)
            .literal_separator(true)
            .build()
            .map_err(|why| {
                Error::new(Code::InvalidInput, why.to_string()).with_paths(["/pattern"])
            })?
            .compile_matcher();
        let words = self
            .contains
            .map(|words| RegexBuilder::new(&regex::escape(&words)).case_insensitive(true).build());
        let words = words.transpose().map_err(Error::failed)?;

        let mut waiting = if start.is_folder() {
            start.entries()?
        } else {
            start.open().map(|_| vec![(start.clone(), false)])?
        };
        let mut found = Vec::new();
        let mut unread = Vec::new();
        waiting.reverse();
        while let Some((entry, is_folder)) = waiting.pop().filter(|_| found.len() <= MAX_RESULTS) {
            if cx.cancellation().is_cancelled() {
                return Err(Error::cancelled());
            }
            let path = entry.path();
            let shown = under(&root, &entry).display();
            let searched = match &words {
                _ if is_folder && path.ends_with(".git") => Ok(()),
                _ if is_folder => {
                    entry.entries().map(|inside| waiting.extend(inside.into_iter().rev()))
                }
                _ if !glob.is_match(under(&start, &entry))
                    && !glob.is_match(path)
                    && !path.ends_with(pattern) =>
                {
                    Ok(())
                }
                Some(words) => matching_lines(&entry, words, cx).map(|lines| {
                    found.extend(lines.into_iter().map(|line| format!("{shown}:{line}")));
                }),
                None => {
                    found.push(shown.to_string());
                    Ok(())
                }
            };
            unread.extend(searched.err().map(|_| shown.to_string()));
        }

        let gaps = (!unread.is_empty()).then(|| {
            format!(
                "[Too large or unreadable, and not searched: {}]",
                text::excerpt(&unread.join(", "), 500)
            )
        });
        if found.is_empty() {
            let none = Error::new(
                Code::NotFound,
                format!("no file in {} matches", start.path().display()),
            );
            return Err(gaps.into_iter().fold(none, Error::with_hint));
        }
        if found.len() > MAX_RESULTS {
            found.splice(MAX_RESULTS.., ["[There are more. Narrow the search.]".into()]);
        }
        found.extend(gaps);
        Ok(found.join("\n"))
    }
}

fn under<'a>(folder: &Resolved, entry: &'a Resolved) -> &'a Path {
    entry.path().strip_prefix(folder.path()).unwrap_or(entry.path())
}

/// Each as its number and the text around the match.
fn matching_lines(file: &Resolved, words: &Regex, cx: &Context<Workspace>) -> Result<Vec<String>> {
    let bytes = file.read(MAX_SEARCHED_BYTES)?;
    let (content, ..) = encoding_rs::UTF_8.decode(&bytes);
    let hit = |(line, number): (&str, u64)| {
        let secrets = &cx.call.secrets;
        let found = words.find_iter(line).find(|found| !super::splits_a_secret(found, line, cx))?;
        let (before, rest) = line.split_at(found.start());
        let start = before.len() - text::tail(before, 80).len();
        let shown =
            secrets.widen(line.as_bytes(), start..before.len() + text::head(rest, 160).len());
        let more = if shown.end < line.len() { "…" } else { "" };
        Some(format!("{number}: {}{more}", line.get(shown)?))
    };
    let lines = content.lines().zip(1..);
    Ok(lines.filter_map(hit).take(MAX_RESULTS + 1).collect())
}
