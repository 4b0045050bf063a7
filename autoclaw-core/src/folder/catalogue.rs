//! The one tool through which a model loads instructions and their bundled files.

use std::{
    path::{Component, Path},
    sync::Arc,
};

use serde_json::{Value, json};

use super::Instructions;
use crate::{
    error::{Code, Error, Result},
    local::is_secret,
    message::text,
    skill::{Context, Definition, DynSkill},
    yaml,
};

pub(super) const NAME: &str = "load_skill";

/// `None` if there is nothing that the model may load.
pub(super) fn skill(all: &[Instructions]) -> Result<Option<DynSkill>> {
    let offered: Arc<[_]> = all.iter().filter(|skill| skill.model_invocable).cloned().collect();
    if offered.is_empty() {
        return Ok(None);
    }
    let no_arguments =
        DynSkill::new(Definition::new("", "").read_only(), json!({}), |_, _| async { Ok(()) })?;
    let entry = |skill: &Instructions| {
        let text = Arc::new(skill.text());
        no_arguments.with_handler(move |_, _| std::future::ready(Ok(text.clone()))).with_definition(
            |it| {
                it.name.clone_from(&skill.name);
                it.description.clone_from(&skill.description);
            },
        )
    };
    let entries: Vec<_> = offered.iter().map(entry).collect();
    let description = format!(
        "Load a skill's instructions before doing a task that it covers. The skills are:{}",
        entries.iter().map(DynSkill::as_list_item).collect::<String>()
    );
    let schema = json!({
        "type": "object",
        "properties": {
            "name": {"type": "string", "description": "The skill."},
            "file": {
                "type": "string",
                "description": "A file that the instructions name, to read instead.",
            },
        },
        "required": ["name"],
        "additionalProperties": false,
        "x-field-order": ["name", "file"],
    });
    let run = move |arguments, cx| std::future::ready(load(&offered, &arguments, &cx));
    let skill = DynSkill::new(Definition::new(NAME, description).read_only(), schema, run)?;
    Ok(Some(skill.listing(entries)))
}

fn load(offered: &[Instructions], arguments: &Value, cx: &Context) -> Result<String> {
    let name = arguments["name"].as_str().unwrap_or_default();
    let Some(skill) = offered.iter().find(|skill| skill.name == name) else {
        let near = text::nearest(name, offered.iter().map(|skill| skill.name.as_str()));
        let error =
            Error::new(Code::NotFound, format!("there is no skill `{}`", text::excerpt(name, 100)));
        return Err(near
            .into_iter()
            .fold(error, |error, near| error.with_hint(format!("Did you mean `{near}`?"))));
    };
    if let Some(file) = arguments["file"].as_str().filter(|file| !file.is_empty()) {
        return bundled(&skill.folder, file).map_err(|error| error.context(file));
    }
    cx.state().pin(&format!("the skill {name}"), skill.text());
    Ok(skill.text())
}

fn bundled(folder: &Path, file: &str) -> Result<String> {
    let refused =
        || Error::new(Code::PermissionDenied, "only the skill's own visible files can be read");
    // Files such as `.env` hold secrets, and `..` leads out.
    let is_plain = |path: &Path| {
        let visible = |part| matches!(part, Component::Normal(name) if !name.as_encoded_bytes().starts_with(b"."));
        path.strip_prefix(folder).is_ok_and(|inside| inside.components().all(visible))
    };
    let named = folder.join(file.trim_start_matches("{baseDir}/"));
    if !is_plain(&named) {
        return Err(refused());
    }
    let real = named.canonicalize()?;
    if is_plain(&real) && !is_secret(&real) { yaml::read_text(&real) } else { Err(refused()) }
}
