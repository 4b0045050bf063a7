//! Plays the recorded application: its messages, resumes, writes and compactions.

use autoclaw_core::{
    Result, Session,
    agent::TurnBuilder,
    message::Input,
    replay,
    session::{Event, Origin},
};

use super::{player::Player, settings::Golden, stage::with_secrets};

/// Does to `session` what the application did to the recorded one.
///
/// A turn's own failure is in the log, where it is compared. Only a failure to start is returned.
pub(super) async fn drive(
    test: &Golden,
    session: &Session,
    player: &Player,
    events: &[Event],
) -> Result<()> {
    let mut prompts = test.prompts.iter();
    let mut at = 0;
    while let Some(event) = events.get(at) {
        let end = scene_end(events, at);
        player.cue(at..end);
        let logged = session.view().await?.len();
        let ran = match event {
            Event::TurnStarted { answer, origin, context, .. } => {
                let recorded = first_message(player);
                let mut turn =
                    as_recorded(session, prompts.next().cloned().unwrap_or(recorded), event);
                if *origin != Origin::User {
                    turn = turn.origin(origin.clone());
                }
                if let Some(context) = &test.context {
                    turn = turn.context(context);
                } else if let Some(recorded) = context {
                    turn = turn.context(with_secrets(recorded, session.agent().secrets())?);
                }
                match answer {
                    Some(schema) => {
                        let schema = replay::unchecked_schema((**schema).clone())?;
                        turn.answer_json(schema).await.map(drop)
                    }
                    None => turn.await.map(drop),
                }
            }
            Event::Permissions { limit, .. } => session.set_permissions(*limit).await,
            Event::TurnResumed if session.view().await?.is_resumable() => {
                session.resume().await.map(drop)
            }
            Event::State { writes, .. } => {
                session
                    .write_state(|state| {
                        writes.iter().try_for_each(|(key, value)| state.set(key, value))
                    })
                    .await
            }
            Event::Aside { .. } | Event::RequestFailed { .. } | Event::Compacted(_) => {
                if test.recomputes {
                    session.compact().await.map(drop)
                } else {
                    replay::append_between_turns(session, events[at..end].to_vec()).await
                }
            }
            _ => Ok(()),
        };
        if session.view().await?.len() == logged {
            ran?;
        }
        at = end;
    }
    for unrecorded in prompts {
        let _in_the_log = session.send(unrecorded.clone()).await;
    }
    Ok(())
}

/// A turn for `message` with the tool choice, the instructions and the filter with which one `started`.
pub(super) fn as_recorded(session: &Session, message: Input, started: &Event) -> TurnBuilder {
    let Event::TurnStarted { tool_choice, instructions, skills, replaces, .. } = started else {
        return session.send(message);
    };
    let turn = if *replaces { session.edit(message) } else { session.send(message) };
    let turn = turn
        .tool_choice(tool_choice.clone())
        .instructions(instructions.as_deref().unwrap_or_default())
        .without_skills(&skills.without);
    match &skills.only {
        Some(only) => turn.only_skills(only),
        None => turn,
    }
}

/// The request of the turn that is cued. Any steering that came with it is left with `player`.
fn first_message(player: &Player) -> Input {
    let mut said = player.upcoming().iter().filter_map(|event| match event {
        Event::User(input) => Some(input.clone()),
        _ => None,
    });
    let first = said.next().unwrap_or_default();
    player.progress().early = said.collect();
    first
}

/// Where the events end that follow from the application's action at `start`.
fn scene_end(events: &[Event], start: usize) -> usize {
    let mut later = events.iter().enumerate().skip(start);
    let last = match events[start] {
        Event::TurnStarted { .. } | Event::TurnResumed => {
            later.skip(1).find_map(|(index, event)| match event {
                // A resume after a crash is no new scene: in a replay the turn simply goes on.
                Event::TurnEnded { .. } | Event::TurnFailed { .. } | Event::TurnPaused => {
                    Some(index)
                }
                _ => None,
            })
        }
        Event::Aside { .. } | Event::RequestFailed { .. } | Event::Compacted(_) => {
            later.find_map(|(index, event)| match event {
                Event::Aside { .. } | Event::RequestFailed { .. } => None,
                Event::Compacted(_) => Some(index),
                _ => Some(index - 1),
            })
        }
        _ => Some(start),
    };
    last.map_or(events.len(), |last| last + 1)
}
