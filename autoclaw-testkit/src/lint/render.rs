use std::fmt;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use super::{Finding, Report, Rule, Severity};
use crate::printable;

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let level = if self.severity == Severity::Error { Level::ERROR } else { Level::WARNING };
        let mut group =
            Group::with_title(level.primary_title(printable(&self.message)).id(self.rule.name()));
        let place = self.file.as_ref().map(|file| file.display().to_string());
        let place = place
            .or_else(|| Some(format!("skill `{}`", self.skill.as_ref()?)))
            .map(|place| printable(&place).into_owned());
        // A report often ends up in a CI log, where a key must not.
        let source = self.source.as_deref().filter(|line| {
            self.rule != Rule::EmbeddedKey && super::wording::key_in(line).is_none()
        });
        group = match (place, self.line.map(|line| line as usize), source.map(printable)) {
            (Some(place), Some(line), Some(source)) => {
                let words = source.len() - source.trim_start().len()..source.len();
                group.element(
                    Snippet::source(source)
                        .path(place)
                        .line_start(line)
                        .annotation(AnnotationKind::Primary.span(words)),
                )
            }
            (Some(place), line, _) => {
                group.element(line.into_iter().fold(Origin::path(place), Origin::line))
            }
            (None, ..) => group,
        };
        writeln!(
            f,
            "{}",
            Renderer::plain().render(&[group.element(Level::HELP.message(printable(&self.fix)))])
        )
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.findings.iter().try_for_each(|finding| writeln!(f, "{finding}"))?;
        let errors = self.count(Severity::Error);
        let warnings = self.count(Severity::Warning);
        write!(f, "{} skill(s), {errors} error(s), {warnings} warning(s)", self.skills.len())
    }
}

impl Report {
    /// The findings as GitHub Actions annotations, one on each line.
    pub fn github(&self) -> String {
        let data = |text: &str| printable(text).replace('%', "%25").replace('\n', "%0A");
        let annotation = |found: &Finding| {
            let file = found
                .file
                .iter()
                .map(|file| data(&file.to_string_lossy()).replace(':', "%3A").replace(',', "%2C"));
            let place = file
                .map(|file| format!("file={file},"))
                .chain(found.line.map(|line| format!("line={line},")));
            let text = data(&format!("{}\n{}", found.message, found.fix));
            format!(
                "::{} {}title={}::{text}\n",
                found.severity,
                place.collect::<String>(),
                found.rule
            )
        };
        self.findings.iter().map(annotation).collect()
    }
}
