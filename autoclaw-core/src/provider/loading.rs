//! Fits the tools that a history has added to what a model can be sent.
//!
//! Anthropic and Responses have forms for them, which their encoders write. Elsewhere a definition is
//! text in its message, and the model calls it through `call_skill` or as an action. Above this layer,
//! and in the log, it is a call like any other.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Value, value::RawValue};

use super::{Profile, Request, profile::Loading, tool_list};
use crate::message::{
    CALL_SKILL, Entry, Finish, Message, Part, Prompt, Response, ToolCall, ToolChanges, ToolChoice,
    ToolKind, ToolSpec, loose,
};

/// How a model calls a tool that was added in the history.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Calling {
    /// As any other, since the protocol has a form for adding it.
    Natively,
    AsAction,
    ThroughCallSkill,
    /// There is no `call_skill`, so it joins the list of tools. That costs the cache once.
    AsListed,
}

/// `request` as its provider is to encode it. `None` if it can go as it is.
pub(super) fn fitted(request: &Request, profile: &Profile, has_actions: bool) -> Option<Request> {
    let tools = &request.prompt.tools;
    let has_call_skill = tools.iter().any(|tool| tool.name == CALL_SKILL);
    if !has_call_skill && tools.iter().all(|tool| tool.kind != ToolKind::Deferred) {
        return None;
    }
    let loading = profile.loading_for(request);
    let calling = match loading {
        _ if has_actions => Calling::AsAction,
        Loading::Message | Loading::System if has_call_skill => Calling::ThroughCallSkill,
        Loading::Message | Loading::System => Calling::AsListed,
        Loading::Reference | Loading::Item => Calling::Natively,
    };
    let has_news = |entry: &Entry| {
        entry.tool_changes().is_some_and(|it| !it.changed.is_empty() || !it.removed.is_empty())
    };
    if calling == Calling::AsListed
        && !profile.has_form_for_loading()
        && !request.history.iter().any(has_news)
    {
        return None;
    }
    let early = added_before_any_reply(request, profile);
    let is_listed = |tool: &ToolSpec| match calling {
        _ if tool.kind != ToolKind::Deferred => true,
        Calling::AsListed => true,
        Calling::Natively => false,
        Calling::AsAction | Calling::ThroughCallSkill => early.contains(&&*tool.name),
    };
    let listed: Vec<_> = tools.iter().filter(|it| is_listed(it)).map(|it| &*it.name).collect();

    let fit = |tool: &ToolSpec| {
        let kind = match calling {
            Calling::AsAction if tool.name == CALL_SKILL => return None,
            Calling::Natively if tool.name == CALL_SKILL => {
                // Claude's prompt changes with the first deferred tool, so this stands in for one.
                (profile.loading == Loading::Reference).then_some(ToolKind::Deferred)?
            }
            _ if tool.kind != ToolKind::Deferred => tool.kind,
            _ if is_listed(tool) => ToolKind::Function,
            Calling::ThroughCallSkill => return None,
            _ => ToolKind::Deferred,
        };
        Some(ToolSpec { kind, ..tool.clone() })
    };
    let tools = tools.iter().filter_map(fit).collect();
    let prompt = Arc::new(Prompt { system: request.prompt.system.clone(), tools });
    let history =
        request.history.iter().map(|entry| fit_entry(entry, loading, calling, &listed)).collect();
    let tool_choice = match &request.tool_choice {
        ToolChoice::Skill(name)
            if calling == Calling::ThroughCallSkill && !listed.contains(&&**name) =>
        {
            ToolChoice::skill(CALL_SKILL)
        }
        other => other.clone(),
    };
    Some(Request { prompt, history, tool_choice, ..request.clone() })
}

/// Until the first reply there is no start of a request to keep, so these can be in the list of tools.
/// Small models call them far better there.
fn added_before_any_reply<'a>(request: &'a Request, profile: &Profile) -> Vec<&'a str> {
    let opening = request.history.iter().take_while(|it| matches!(it.message(), Message::User(_)));
    let added = opening.filter_map(Entry::tool_changes).flat_map(|changes| &changes.added);
    let fixed = request.prompt.tools.iter().filter(|tool| tool.kind != ToolKind::Deferred).count();
    let room = profile.max_tools.map_or(usize::MAX, |most| most.saturating_sub(fixed));
    added.take(room).map(|tool| &*tool.name).collect()
}

/// `entry` with the tools that are not `listed` described in it, or called through `call_skill`. The
/// result is kept with it, so that the encoder sees the same message in each request.
fn fit_entry(entry: &Entry, loading: Loading, calling: Calling, listed: &[&str]) -> Entry {
    let is_unlisted = |name: &str| !listed.contains(&name);
    let unlisted: Vec<&str> = match (entry.message(), entry.tool_changes()) {
        (Message::Assistant(parts), _) if calling == Calling::ThroughCallSkill => {
            let names = parts.iter().filter_map(Part::as_call).map(|call| &*call.name);
            names.filter(|name| is_unlisted(name)).collect()
        }
        (_, Some(changes)) => {
            changes.added.iter().map(|tool| &*tool.name).filter(|name| is_unlisted(name)).collect()
        }
        (_, None) => Vec::new(),
    };
    if unlisted.is_empty() && entry.tool_changes().is_none() {
        return entry.clone();
    }
    let make = |message: &Message| {
        let mut message = message.clone();
        let mut changes = entry.tool_changes().cloned().unwrap_or_default();
        changes.added.retain(|tool| is_unlisted(&tool.name));
        let mut for_the_encoder = ToolChanges::default();
        if calling == Calling::Natively {
            for_the_encoder.added = std::mem::take(&mut changes.added);
        }
        let news = in_words(&changes, calling);
        match &mut message {
            Message::Assistant(parts) => wrap_calls(parts, &unlisted),
            _ if news.is_empty() => {}
            _ if loading == Loading::System => for_the_encoder.as_system_message = news,
            Message::User(input) => input.content.append_text(&format!("\n\n{news}")),
            Message::Results(results) => {
                if let Some(last) = results.last_mut() {
                    last.content.append_text(&format!("\n\n{news}"));
                }
            }
        }
        Entry::new(entry.handle(), message).with_tool_changes(for_the_encoder)
    };
    entry.memo(super::memo_key(&(loading, calling, &unlisted)), make).clone()
}

fn in_words(changes: &ToolChanges, calling: Calling) -> String {
    let mut lines = Vec::new();
    if !changes.added.is_empty() {
        lines.push(format!("You now also have these tools:\n{}", tool_list::write(&changes.added)));
    }
    if !changes.changed.is_empty() {
        let list = tool_list::write(&changes.changed);
        lines.push(format!("These tools have new definitions:\n{list}"));
    }
    if calling == Calling::ThroughCallSkill && !lines.is_empty() {
        lines.push(format!("To use one, call {CALL_SKILL} with its name and its arguments."));
    }
    if !changes.removed.is_empty() {
        lines.push(format!("These tools are gone: {}", changes.removed.join(", ")));
    }
    lines.join("\n")
}

fn wrap_calls(parts: &mut [Part], names: &[&str]) {
    for part in parts {
        if let Part::Call(call) = part
            && names.contains(&&*call.name)
        {
            let name = Value::from(std::mem::replace(&mut call.name, CALL_SKILL.into()));
            call.arguments = format!(r#"{{"name":{name},"arguments":{}}}"#, call.arguments);
        }
    }
}

/// Turns each call of `call_skill` in `response` into the call that it stands for.
pub(super) fn unwrap_calls(response: &mut Response) {
    for part in &mut response.parts {
        let Part::Call(call) = part else { continue };
        if call.name != CALL_SKILL {
            continue;
        }
        match unwrapped(&call.arguments) {
            Some(meant) => *call = ToolCall { id: std::mem::take(&mut call.id), ..meant },
            None if response.finish != Finish::Refused => response.finish = Finish::BrokenCall,
            None => {}
        }
    }
}

fn unwrapped(text: &str) -> Option<ToolCall> {
    let json = loose::whole(text)?;
    let mut fields: BTreeMap<String, &RawValue> = serde_json::from_str(&json).ok()?;
    let name: String = serde_json::from_str(fields.remove("name")?.get()).ok()?;
    let arguments = match fields.get("arguments").map(|raw| raw.get()) {
        // Any other field may be an argument in the wrong place.
        Some(_) if fields.len() > 1 => return None,
        Some("null") => "{}".into(),
        Some(given) => serde_json::from_str(given).unwrap_or_else(|_| given.to_owned()),
        None => serde_json::to_string(&fields).ok()?,
    };
    (name != CALL_SKILL).then(|| ToolCall::new(name, arguments))
}
