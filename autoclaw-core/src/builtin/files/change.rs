use std::io::Read;

use schemars::JsonSchema;
use serde::Deserialize;

use super::layout;
use crate::{
    error::{Code, Error, Result},
    local::Workspace,
    skill::{Context, Execute, Skill},
};

const MAX_BYTES: usize = 64 << 20;

/// Write a text file, in place of any that is there. Its folders are made.
#[derive(Debug, Deserialize, JsonSchema, Skill)]
#[skill(__stock, idempotent)]
pub struct FileWrite {
    /// The file.
    path: String,
    /// Its whole content.
    content: String,
}

impl Execute<Workspace> for FileWrite {
    type Output = String;

    async fn execute(self, cx: &Context<Workspace>) -> Result<String> {
        if self.path.ends_with('/') {
            return Err(Error::new(Code::InvalidInput, "this names a folder").with_paths(["/path"]));
        }
        let file = cx.deps().resolve(&self.path)?.approved_by(cx);
        let _alone = file.lock(cx.cancellation())?;
        let mut old = Vec::new();
        if let Ok(existing) = file.open() {
            existing.take(MAX_BYTES as u64).read_to_end(&mut old)?;
        }
        let content = layout::like(&String::from_utf8_lossy(&old), &self.content);
        file.write(content.as_bytes())?;
        Ok(format!("Wrote {} bytes to {}.", content.len(), self.path))
    }
}

/// Replace a piece of a text file.
#[derive(Debug, Deserialize, JsonSchema, Skill)]
#[skill(__stock)]
pub struct FileEdit {
    /// The file.
    path: String,
    /// The exact text to replace. It has to occur once.
    #[schemars(length(min = 1))]
    old_text: String,
    /// What to put there.
    new_text: String,
    /// Replace it however often it occurs.
    #[serde(default)]
    replace_all: bool,
}

impl Execute<Workspace> for FileEdit {
    type Output = String;

    async fn execute(self, cx: &Context<Workspace>) -> Result<String> {
        let file = cx.deps().resolve(&self.path)?.approved_by(cx);
        // Sessions share a workspace, and an edit must not undo one that is made while it reads.
        let _alone = file.lock(cx.cancellation())?;
        let bytes = file.read(MAX_BYTES as u64)?;
        let text = super::text(&file, &bytes)?;
        // `file_read` shows every line end as \n, so either kind matches it.
        let pattern = regex::escape(&self.old_text.replace("\r\n", "\n")).replace('\n', "\r?\n");
        let pattern = regex::RegexBuilder::new(&pattern)
            .size_limit(256 << 20)
            .build()
            .map_err(Error::failed)?;
        let new = match text.split_once('\n') {
            Some((line, _)) if line.ends_with('\r') => {
                self.new_text.replace("\r\n", "\n").replace('\n', "\r\n")
            }
            _ => self.new_text,
        };
        let refuse = |fault: String, hint: &str| {
            let message = format!("{}: {fault}", file.path().display());
            Err(Error::new(Code::InvalidInput, message).with_hint(hint))
        };
        let matches =
            || pattern.find_iter(text).filter(|found| !super::splits_a_secret(found, text, cx));
        match matches().count() {
            0 => refuse("`old_text` does not occur".into(), "Read the file, and copy it exactly."),
            count @ 2.. if !self.replace_all => refuse(
                format!("`old_text` occurs {count} times"),
                "Include more of the text around it, or set `replace_all`.",
            ),
            count if count.saturating_mul(new.len()) > MAX_BYTES => {
                refuse("the edit would add more than 64 MiB".into(), "Make it with code.")
            }
            count => {
                let mut edited = String::new();
                let mut copied = 0;
                for found in matches() {
                    edited.extend([&text[copied..found.start()], &new]);
                    copied = found.end();
                }
                file.write((edited + &text[copied..]).as_bytes())?;
                Ok(format!("Replaced {count} in {}.", self.path))
            }
        }
    }
}
