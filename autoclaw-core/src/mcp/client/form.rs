//! Puts a server's form to a person, one field at a time.

use rmcp::model::{ElicitRequestParams, ElicitResult, ElicitationAction};
use serde_json::{Map, Value, json};

use crate::{
    error::Result,
    human::{Answer, Question},
    skill::{Context, Schema},
};

const TRIES: usize = 3;

/// An empty answer takes the field's default, or leaves it out. If it is required, that declines
/// the form.
pub(super) async fn fill(
    server: &str,
    request: &ElicitRequestParams,
    cx: &Context,
) -> Result<ElicitResult> {
    let declined = Ok(ElicitResult::new(ElicitationAction::Decline));
    let ElicitRequestParams::FormElicitationParams { message, requested_schema, .. } = request
    else {
        return declined;
    };
    let mut form = serde_json::to_value(requested_schema)?;
    form.sort_all_objects();
    let intro = format!("The MCP server `{server}` asks: {message}");
    let mut content = Map::new();
    let fields = form["properties"].as_object().cloned().unwrap_or_default();
    if fields.is_empty()
        && cx.ask(Question::new(&intro).options(["yes", "no"])).await?.chosen != ["yes"]
    {
        return declined;
    }
    for (name, field) in &fields {
        let required =
            form["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
        match ask(&intro, name, field, cx).await? {
            Some(value) => drop(content.insert(name.clone(), value)),
            None if required => return declined,
            None => {}
        }
    }
    Ok(ElicitResult::new(ElicitationAction::Accept).with_content(content.into()))
}

async fn ask(intro: &str, name: &str, field: &Value, cx: &Context) -> Result<Option<Value>> {
    let label = [&field["description"], &field["title"]]
        .into_iter()
        .find_map(Value::as_str)
        .unwrap_or(name);
    let default =
        field.get("default").map(|value| format!(" (default: {value})")).unwrap_or_default();
    let schema = Schema::new(field.clone())?;
    let choices = choices(field);
    let mut fault = String::new();
    for _ in 0..TRIES {
        let mut question = Question::new(format!("{intro}\n{fault}{label}{default}"));
        question = question.options(choices.iter().map(|(label, _)| label));
        question.multiple = field["type"] == "array";
        let Answer { chosen, text } = cx.ask(question).await?;
        let mut values =
            choices.iter().filter(|(label, _)| chosen.contains(label)).map(|(_, v)| v.clone());
        let value = match chosen.is_empty() {
            true if text.is_empty() => return Ok(field.get("default").cloned()),
            true => text.into(),
            false if field["type"] == "array" => values.collect(),
            false => values.next().unwrap_or_default(),
        };
        match schema.check(value) {
            Ok(checked) => return Ok(Some(checked.value)),
            Err(error) => fault = format!("{}\n", error.message()),
        }
    }
    Ok(None)
}

/// What is offered, and the value that each stands for.
fn choices(field: &Value) -> Vec<(String, Value)> {
    if field["type"] == "boolean" {
        return vec![("yes".into(), true.into()), ("no".into(), false.into())];
    }
    let field = field.get("items").unwrap_or(field);
    let list = |key: &str| field[key].as_array().into_iter().flatten();
    let plain = list("enum").enumerate().map(|(index, value)| (&field["enumNames"][index], value));
    let titled =
        list("oneOf").chain(list("anyOf")).map(|choice| (&choice["title"], &choice["const"]));
    let choice = |(title, value): (&Value, &Value)| {
        Some((title.as_str().or(value.as_str())?.into(), value.clone()))
    };
    plain.chain(titled).filter_map(choice).collect()
}
