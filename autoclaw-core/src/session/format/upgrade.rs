//! Rewrites the JSON of an event of format 1 as format 2 has it.

use serde_json::{Map, Value, json};

/// The key of the state under which the command marked a session as read-only.
const READ_ONLY: &str = "autoclaw:read-only";

/// The SDK's own skills, and how each one's description began. An application's skill may have the
/// same name.
const STOCK_SKILLS: [(&str, &str); 20] = [
    ("ask_user_question", "Ask the user something that only they"),
    ("code_execute", "Run a script in the workspace folder,"),
    ("file_edit", "Replace a piece of a text file."),
    ("file_find", "Find files by name, by content, or by both."),
    ("file_read", "Read a page of a text file, look at an image,"),
    ("file_write", "Write a text file, in place of any that is there."),
    ("goal_claim", "Say that the goal is complete, which runs"),
    ("job_kill", "Stop a job."),
    ("job_list", "List your background jobs."),
    ("job_output", "Read a job's output. You are told"),
    ("job_start", "Start a script in the background, in the workspace"),
    ("message", "Send the user a message now, and go on working."),
    ("propose_plan", "Ask the user to approve your plan. Until"),
    ("recall", "Get back earlier text that was cut,"),
    ("todo_write", "Replace your list of things to do. Use it"),
    ("web_fetch", "Read a web page as text."),
    ("web_search", "Search the web."),
    ("workflow_agent", "Run a turn of the agent."),
    ("workflow_ask", "Ask a person."),
    ("workflow_recover", "Ask a person what to do about a step"),
];

pub(super) fn from_1(event: &mut Value) {
    let Value::Object(fields) = event else { return };
    match fields.get("type").and_then(Value::as_str) {
        Some("prompt") => objects_in(fields, "tools").for_each(mark_if_stock),
        Some("user") => move_images(fields, "content"),
        Some("result") => {
            move_images(fields, "attachments");
            if let Some(Value::Object(state)) = fields.get_mut("state") {
                state.remove(READ_ONLY);
            }
        }
        Some("state") => {
            let writes = fields.get("writes").and_then(Value::as_object);
            if let Some(mark) = writes.filter(|all| all.len() == 1).and_then(|w| w.get(READ_ONLY)) {
                let limit = if mark.is_null() { "full" } else { "read-only" };
                *event = json!({"type": "permissions", "limit": limit});
            }
        }
        Some("question_asked") => move_askers(fields),
        Some("aside") => mark_if_summary(fields),
        Some("request_failed") => {
            if let Some(Value::Object(aside)) = fields.get_mut("aside") {
                mark_if_summary(aside);
            }
        }
        Some("compacted") => {
            fields.insert("stock".into(), true.into());
            objects_in(fields, "edits").for_each(rename_edit);
        }
        _ => {}
    }
}

fn objects_in<'a>(
    fields: &'a mut Map<String, Value>,
    list: &str,
) -> impl Iterator<Item = &'a mut Map<String, Value>> {
    let items = fields.get_mut(list).and_then(Value::as_array_mut);
    items.into_iter().flatten().filter_map(Value::as_object_mut)
}

fn mark_if_stock(tool: &mut Map<String, Value>) {
    let text = |field| tool.get(field).and_then(Value::as_str).unwrap_or_default();
    let is_it = |(name, opening): &(&str, &str)| {
        text("name") == *name && text("description").starts_with(opening)
    };
    if STOCK_SKILLS.iter().any(is_it) {
        tool.insert("stock".into(), true.into());
    }
}

fn mark_if_summary(aside: &mut Map<String, Value>) {
    if aside.get("purpose").is_some_and(|purpose| purpose == "summary") {
        aside.insert("stock".into(), true.into());
    }
}

fn move_images(fields: &mut Map<String, Value>, to: &str) {
    if let Some(Value::Array(images)) = fields.remove("images") {
        let block = |image| Value::from_iter([("image", image)]);
        fields.insert(to.into(), images.into_iter().map(block).collect());
    }
}

/// Each delegate that passed a question on added a line such as `(call #3)` to it.
fn move_askers(question: &mut Map<String, Value>) {
    let Some(Value::String(text)) = question.get_mut("text") else { return };
    let mut askers = Vec::new();
    while let Some((before, mark)) = text.rsplit_once("\n(call #")
        && let Some(Ok(call)) = mark.strip_suffix(')').map(str::parse::<u64>)
    {
        askers.insert(0, call);
        text.truncate(before.len());
    }
    question.insert("askers".into(), askers.into());
}

fn rename_edit(edit: &mut Map<String, Value>) {
    let name = match edit.get("edit").and_then(Value::as_str) {
        Some("leave_out_images") => "leave_out",
        Some("restore_images") => "restore",
        _ => return,
    };
    edit.insert("edit".into(), name.into());
}
