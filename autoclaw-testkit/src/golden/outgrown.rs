//! Replays the decisions in a recording that the SDK would no longer make.
//!
//! A transcript from an earlier release has to keep replaying. It pins the application's behaviour
//! and not the SDK's, so where the two releases differ, the recording decides.

use autoclaw_core::{
    Outcome, Result,
    compaction::declines,
    hook::{SkillCall, Turn},
    message::Output,
    session::{Compacted, Edit, Event, Method, View},
};

use super::player::Player;

/// Whether the repeat guard let an answer count. It no longer does after calls with effects.
pub(super) fn is_conclusion(by: &str, outcome: Outcome) -> bool {
    by == "repeat_stop" && outcome == Outcome::Answered
}

/// Lets a call that ran in the recording run now, although it may hold a placeholder.
pub(super) fn let_through(call: &mut SkillCall, player: &Player) {
    if player.was_started(call.handle()) && call.arguments().to_string().contains('[') {
        call.set_verbatim();
    }
}

/// Whether a workflow's step got `recorded`, where it now gets more than a page of the file, or a
/// failure for the same exit code.
pub(super) fn is_a_steps_result(
    skill: &str,
    recorded: &Result<Output>,
    now: &Result<Output>,
) -> bool {
    match (skill, recorded, now) {
        ("code_execute", Ok(recorded), Err(error)) => {
            let code = &recorded.value()["exit_code"];
            error.message().starts_with(&format!("the script exited with status {code}:"))
        }
        ("file_read", Ok(recorded), Ok(now)) => {
            let (recorded, now) = (recorded.to_text(), now.to_text());
            let page = recorded.rsplit_once("\n[There is more. Read on with ");
            page.is_some_and(|(page, _)| {
                now.starts_with(page) && !now.contains("\n[There is more.")
            })
        }
        _ => false,
    }
}

/// Logs all that was done to make the next request fit, if any of it is no longer done.
pub(super) async fn replay_fitting(turn: &Turn, player: &Player) -> Result<()> {
    let Some(events) = player.before_the_reply() else { return Ok(()) };
    let is_outgrown = |event: &Event| matches!(event, Event::Compacted(compacted) if is_outgrown(compacted, &turn.view()));
    if !events.iter().any(is_outgrown) {
        return Ok(());
    }
    for event in events {
        if let Event::Aside { .. }
        | Event::Compacted(_)
        | Event::RequestFailed { .. }
        | Event::WindowLearned { .. } = event
        {
            turn.log(event.clone()).await?;
        }
    }
    player.skip(events.len());
    Ok(())
}

/// Whether it takes from the model what that has not seen, or all images for the fault of one, or
/// puts an apology in the place of the history.
fn is_outgrown(compacted: &Compacted, view: &View) -> bool {
    let unseen = &view.history()[view.seen()..];
    let is_unread_request = |edit: &Edit| {
        let mut requests = view.turn().into_iter().flat_map(|turn| &turn.requests);
        unseen.iter().any(|entry| entry.handle() == edit.handle())
            && requests.any(|(handle, _)| *handle == edit.handle())
    };
    match (compacted.method, &compacted.summary) {
        (Method::Cut, _) => compacted.edits.iter().any(is_unread_request),
        (Method::Digest, Some(summary)) => {
            unseen.iter().any(|entry| entry.handle() < summary.before)
        }
        (Method::Summary, Some(summary)) => declines(&summary.text),
        (Method::Mend, _) => {
            compacted.edits.iter().any(|edit| matches!(edit, Edit::Replace { .. }))
        }
        _ => false,
    }
}
