use std::io::{self, BufRead, BufReader, Read};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    builtin::attached::for_a_model,
    error::{Code, Error, Result},
    local::{Resolved, Workspace},
    message::{Document, Image, Output},
    skill::{Context, Execute, Skill},
};

const PAGE_BYTES: usize = 48 << 10;
const MAX_WHOLE_BYTES: usize = 32 << 20;

/// Read a page of a text file, look at an image, or list a folder.
#[derive(Debug, Deserialize, JsonSchema, Skill)]
#[skill(__stock, read_only)]
pub struct FileRead {
    /// The file or folder.
    path: String,
    /// The first line to read, counting from 1.
    #[schemars(range(min = 1))]
    offset: Option<u64>,
    /// How many lines at most. The default is 1000.
    #[schemars(range(min = 1))]
    limit: Option<usize>,
    /// How many bytes of the first line to skip.
    skip_bytes: Option<u64>,
}

impl Execute<Workspace> for FileRead {
    type Output = Output;

    async fn execute(self, cx: &Context<Workspace>) -> Result<Output> {
        let file = cx.deps().resolve(&self.path)?;
        if file.is_folder() {
            let line = |(entry, is_folder): (Resolved, bool)| {
                let name = entry.path().file_name().unwrap_or_default().display();
                format!("{name}{}\n", if is_folder { "/" } else { "" })
            };
            let listing: String = file.entries()?.into_iter().map(line).collect();
            return self.page(&file, listing.as_bytes(), cx);
        }
        let extension =
            file.path().extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let kind = match extension.as_str() {
            "pdf" => {
                let document = Document::new(&self.path, file.read(20 << 20)?)?;
                return for_a_model(Output::text(&self.path).document(document), cx);
            }
            "jpg" => "jpeg",
            kind @ ("gif" | "jpeg" | "png" | "webp") => kind,
            _ => return self.page(&file, BufReader::new(file.open()?), cx),
        };
        let image = Image::new(&format!("image/{kind}"), file.read(20 << 20)?)?;
        for_a_model(Output::text(&self.path).image(image), cx)
    }
}

impl FileRead {
    fn page(
        &self,
        file: &Resolved,
        mut reader: impl BufRead,
        cx: &Context<Workspace>,
    ) -> Result<Output> {
        let secrets = &cx.call.secrets;
        // A workflow's next step would take a page for all that was asked for.
        let is_paged = !cx.call.is_verbatim;
        let (most_lines, most_bytes) =
            if is_paged { (1000, PAGE_BYTES) } else { (usize::MAX, MAX_WHOLE_BYTES) };
        let first = self.offset.unwrap_or(1);
        let skipped = self.skip_bytes.unwrap_or(0);
        for line in 1..first {
            if reader.skip_until(b'\n')? == 0 || reader.fill_buf()?.is_empty() {
                let message = format!("{} ends at line {line}", file.path().display());
                return Err(Error::new(Code::InvalidInput, message).with_paths(["/offset"]));
            }
        }
        // The margins show whether the page would start or end inside a secret.
        let margin = secrets.longest();
        let lead = skipped.min(margin as u64);
        io::copy(&mut reader.by_ref().take(skipped - lead), &mut io::sink())?;
        let mut with_margins = Vec::new();
        reader.take(lead + (most_bytes + margin) as u64 + 1).read_to_end(&mut with_margins)?;
        let start = with_margins.len().min(lead as usize);
        let bytes = &with_margins[start..];

        let mut end = 0;
        let mut lines = 0;
        for line in
            bytes.split_inclusive(|byte| *byte == b'\n').take(self.limit.unwrap_or(most_lines))
        {
            if end + line.len() <= most_bytes {
                end += line.len();
                lines += 1;
            } else if is_paged {
                break;
            } else {
                let message = format!("{} is over 32 MiB", file.path().display());
                return Err(Error::new(Code::InvalidInput, message).with_hint("Set `limit`."));
            }
        }
        let next = if lines == 0 && !bytes.is_empty() {
            let starts_a_character = |at: &usize| bytes[*at] & 0xc0 != 0x80;
            end = (1..=PAGE_BYTES).rev().find(starts_a_character).unwrap_or(PAGE_BYTES);
            format!("offset={first}, skip_bytes={}", skipped + end as u64)
        } else {
            format!("offset={}", first + lines)
        };
        let page = &with_margins[secrets.widen(&with_margins, start..start + end)];
        let mut text =
            super::text(file, page)?.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        if is_paged && end < bytes.len() {
            text += &format!("\n[There is more. Read on with {next}.]");
        }
        Ok(Output::text(text))
    }
}
