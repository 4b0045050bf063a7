//! The YAML between the two `---` lines of a `SKILL.md`, read as leniently as other hosts read it.

use serde_json::Value;

use super::{Remark, RemarkKind};
use crate::yaml::Yaml;

pub(super) struct Split<'a> {
    /// The front matter, and the number of its first line.
    pub(super) front: Option<(&'a str, u64)>,
    pub(super) body: &'a str,
    pub(super) body_line: u64,
}

pub(super) fn split(text: &str) -> Split<'_> {
    let mut offset = 0;
    let lines = text.split_inclusive('\n').zip(1..).map(|(line, number)| {
        offset += line.len();
        (line.trim_end(), offset - line.len(), offset, number)
    });
    // Some files have a licence comment above the front matter.
    let is_preamble =
        |line: &str| line.is_empty() || line.starts_with("<!--") && line.ends_with("-->");
    let mut lines = lines.skip_while(|(line, ..)| is_preamble(line));
    let opening = lines.next().filter(|(line, ..)| line.trim_start() == "---");
    match opening.zip(lines.find(|(line, ..)| *line == "---" || *line == "...")) {
        Some(((_, _, start, first), (_, end, body, last))) => Split {
            front: Some((&text[start..end], first + 1)),
            body: &text[body..],
            body_line: last + 1,
        },
        None => Split { front: None, body: text, body_line: 1 },
    }
}

pub(super) fn parse(front: &str, first_line: u64, remarks: &mut Vec<Remark>) -> Yaml {
    let whole = match Yaml::parse(front, first_line) {
        Ok(yaml) if yaml.value.is_object() => return yaml,
        Ok(_) => None,
        Err(bad) if bad.over_limit => {
            remarks.push(Remark::new(
                RemarkKind::Invalid,
                bad.line,
                format!("the front matter: {}", bad.message),
                "Simplify it.",
            ));
            return Yaml::default();
        }
        Err(bad) => Some(bad),
    };
    // Each key is read on its own, and a value that is not YAML is taken as plain text.
    let mut yaml = Yaml::default();
    let before = remarks.len();
    let lines: Vec<_> = front.lines().zip(first_line..).collect();
    for entry in lines.chunk_by(|_, (next, _)| key_of(next).is_none()) {
        let (Some(key), line) = (key_of(entry[0].0), entry[0].1) else { continue };
        let text = entry.iter().map(|(line, _)| *line).collect::<Vec<_>>().join("\n");
        let indented = text.replace('\t', " ").replace('\n', "\n ");
        let strict = Yaml::parse(&text, line).ok().filter(|yaml| yaml.value.is_object());
        let read = strict.or_else(|| {
            let fix = "Put the text in quotes, or indent it under `>-`.";
            remarks.push(Remark::new(
                RemarkKind::Nonstandard,
                Some(line),
                format!("`{key}` is not valid YAML"),
                fix,
            ));
            Yaml::parse(&indented, line).ok().filter(|yaml| yaml.value.is_object()).or_else(|| {
                let words = text[key.len() + 1..].split_whitespace().collect::<Vec<_>>().join(" ");
                let unquoted =
                    ['"', '\''].iter().find_map(|quote| words.strip_circumfix(*quote, *quote));
                Yaml::parse(&format!("{key}: {}", Value::from(unquoted.unwrap_or(&words))), line)
                    .ok()
            })
        });
        if let Some(entry) = read {
            yaml.absorb(entry);
        }
    }
    if let Some(bad) = whole.filter(|_| remarks.len() == before) {
        remarks.push(Remark::new(
            RemarkKind::Nonstandard,
            bad.line,
            format!("the front matter is not valid YAML: {}", bad.message),
            "Correct it.",
        ));
    }
    yaml
}

fn key_of(line: &str) -> Option<&str> {
    let (key, rest) = line.split_once(':')?;
    let is_word = key.starts_with(|c: char| c.is_ascii_alphabetic())
        && key.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    (is_word && !rest.starts_with("//")).then_some(key)
}
