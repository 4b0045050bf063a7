//! Replays the decisions in a recording that the SDK would no longer make.
//!
//! A transcript from an earlier release has to keep replaying. It pins the application's behaviour
//! and not the SDK's, so where the two releases differ, the recording decides.

use autoclaw_core::{
    Code, Outcome, Result,
    hook::SkillCall,
    message::Output,
    replay,
    session::{Event, Transcript},
    skill::DynSkill,
};

use super::player::Player;

/// Whether the repeat guard let an answer count. It no longer does after calls with effects.
pub(super) fn is_conclusion(by: &str, outcome: Outcome) -> bool {
    by == "repeat_stop" && outcome == Outcome::Answered
}

/// `skill` under the name that `recorded` has for it. That of a generic type was once without its
/// arguments.
pub(super) fn under_its_recorded_name(skill: DynSkill, recorded: &Transcript) -> DynSkill {
    let lists = |name: &str| {
        recorded.events.iter().any(|event| {
            matches!(event, Event::Prompt(prompt) if prompt.tools.iter().any(|it| it.name == name))
        })
    };
    match replay::family(&skill).map(String::from) {
        Some(family) if lists(&family) && !lists(skill.name()) => {
            skill.with_definition(|definition| definition.name = family)
        }
        _ => skill,
    }
}

/// Lets a call that ran in the recording run now, although it may hold a placeholder.
pub(super) fn let_through(call: &mut SkillCall, player: &Player) {
    if player.was_started(call.handle()) && call.arguments().to_string().contains('[') {
        call.set_verbatim();
    }
}

/// Whether a workflow's step got `recorded`, where it now gets more than a page of the file, or a
/// failure for the same exit code or for an image.
pub(super) fn is_a_steps_result(
    skill: &str,
    recorded: &Result<Output>,
    now: &Result<Output>,
) -> bool {
    match (skill, recorded, now) {
        ("code_execute", Ok(recorded), Err(error)) => {
            replay::exit_code(error).is_some_and(|code| recorded.value()["exit_code"] == code)
        }
        ("file_read" | "web_fetch", Ok(recorded), Err(error)) => {
            !recorded.attachments().is_empty() && error.code() == Code::InvalidRequest
        }
        ("file_read", Ok(recorded), Ok(now)) => {
            let recorded = recorded.to_text();
            let now = now.to_text();
            let page = recorded.rsplit_once("\n[There is more. Read on with ");
            page.is_some_and(|(page, _)| {
                now.starts_with(page) && !now.contains("\n[There is more.")
            })
        }
        _ => false,
    }
}
