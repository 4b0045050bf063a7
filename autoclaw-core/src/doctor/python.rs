//! Checks each folder skill's interpreter and packages.

use std::time::Duration;

use serde::Deserialize;

use super::Check;
use crate::{
    error::Result,
    folder::{Loader, Manifest, Program},
    local::Process,
};

const SURVEY: &str = include_str!("packages.py");

#[derive(Deserialize)]
struct Survey {
    executable: String,
    version: [u32; 3],
    missing: Vec<String>,
}

/// Checks that each skill of `loader` loads, and that a Python one has Python 3.10 or later and
/// the packages in its `requirements.txt`. It starts each interpreter, but no skill's code.
pub async fn examine_skills(loader: Loader) -> Vec<Check> {
    let loaded = match loader.load().await {
        Ok(loaded) => loaded,
        Err(error) => return vec![Check::errored("skills", &error)],
    };
    let mut checks: Vec<_> =
        loaded.problems.iter().map(|problem| Check::errored("skills", problem)).collect();
    for manifest in &loaded.manifests {
        let name = format!("skill {}", manifest.definition.name);
        checks.push(match &manifest.program {
            Program::Command(words) => Check::passed(name, format!("runs {}", words.join(" "))),
            Program::Python => {
                python(&name, manifest).await.unwrap_or_else(|error| Check::errored(name, &error))
            }
        });
    }
    checks.extend(
        loaded
            .instructions
            .iter()
            .map(|skill| Check::passed(format!("skill {}", skill.name), "instructions")),
    );
    checks
}

async fn python(name: &str, manifest: &Manifest) -> Result<Check> {
    let owned = manifest.clone();
    let (interpreter, wanted) =
        crate::background::unblock(move || Ok((owned.interpreter(), owned.packages(false))))
            .await?;
    let survey = Process::new(interpreter, &manifest.folder)
        .args(["-B", "-c", SURVEY])
        .args(wanted?)
        .timeout(Duration::from_secs(30));
    let Survey { executable, version: [major, minor, patch], missing } =
        serde_json::from_str(&survey.run().await?.success()?)?;
    let found = format!("{executable} is Python {major}.{minor}.{patch}");
    Ok(if (major, minor) < (3, 10) {
        Check::failed(
            name,
            found,
            "Use Python 3.10 or later, for example in a `.venv` in the skill's folder.",
        )
    } else if !missing.is_empty() {
        let fix = format!(
            "In {}, run `python3 -m venv .venv && .venv/bin/pip install -r requirements.txt`.",
            manifest.folder.display()
        );
        Check::failed(name, format!("{found}, and lacks {}", missing.join(", ")), fix)
    } else {
        Check::passed(name, found)
    })
}
