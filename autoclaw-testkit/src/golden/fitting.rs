//! Applies what the SDK did in the recording to make each request fit: the skills that it
//! deferred and loaded, the notes that it found, its compactions, its summaries and what it learnt from overflows. They are the SDK's decisions, and a golden pins the
//! application's.

use autoclaw_core::{
    Code, Result, async_trait,
    hook::{Fold, Folds, Middleware, ModelCall, NextRequest, Turn},
    memory::REMINDER,
    message::Response,
    policy::SUGGESTIONS,
    replay,
    session::{Event, Record},
};
use serde::{Deserialize, Serialize};

use super::player::{Player, is_models};

/// Inside the application's middleware: whichever model that chose, the recording answers.
pub(super) struct Reroute {
    pub(super) player: Player,
    /// Whether the stock middleware decides afresh, in the place of the recording.
    pub(super) recomputes: bool,
}

#[async_trait]
impl Middleware for Reroute {
    fn folds(&self, folds: &mut Folds) {
        folds.add::<OwnCompactions>();
    }

    async fn around_request(
        &self,
        turn: &Turn,
        mut call: ModelCall,
        next: NextRequest<'_>,
    ) -> Result<Response> {
        let stand_in = || replay::stand_in(&self.player.route(), self.player.clone());
        call.model = stand_in();
        if self.recomputes || call.aside().is_some() {
            return next.run(call).await;
        }
        turn.route(&call.model).await?;
        self.apply_recorded(turn).await?;
        if let Some(Event::TurnFailed { error, .. }) = self.player.upcoming().last()
            && is_about_the_request(error.code())
        {
            return Err(error.clone());
        }
        call.model = stand_in();
        replay::send(turn, call).await
    }
}

impl Reroute {
    async fn apply_recorded(&self, turn: &Turn) -> Result<()> {
        let events = fitting(self.player.unplayed());
        // Format 1 does not say who made a compaction, so the application's own are counted off.
        let mut own = turn.fold::<OwnCompactions>()?.count;
        for event in events {
            match event {
                Event::Compacted(_) if own > 0 => own -= 1,
                Event::Compacted(compacted) if !compacted.stock => {}
                Event::Route(_)
                | Event::Aside { .. }
                | Event::Compacted(_)
                | Event::WindowLearned { .. } => replay::append(turn, event.clone()).await?,
                event if is_found_for_the_request(event) => {
                    replay::append(turn, event.clone()).await?
                }
                Event::RequestFailed { .. } if is_models(event) => {
                    replay::append(turn, event.clone()).await?;
                }
                _ => {}
            }
        }
        self.player.skip(events.len());
        Ok(())
    }
}

/// The start of `unplayed`, up to the last thing that the SDK did before the next reply.
fn fitting(unplayed: &[Event]) -> &[Event] {
    let mut end = 0;
    let mut has_asked = false;
    for (index, event) in unplayed.iter().enumerate() {
        match event {
            Event::Compacted(compacted) if compacted.stock => end = index + 1,
            Event::WindowLearned { .. } => end = index + 1,
            event if is_found_for_the_request(event) => end = index + 1,
            Event::Aside { request, .. } | Event::RequestFailed { aside: Some(request), .. }
                if request.stock =>
            {
                end = index + 1;
            }
            Event::Aside { .. }
            | Event::RequestFailed { .. }
            | Event::Route(_)
            | Event::FellBack { .. } => {}
            Event::Reply(_) | Event::Draft { .. } | Event::TurnFailed { .. } => break,
            // The application's middleware has had a hand in it, and is to have that again.
            _ if has_asked => break,
            _ => {}
        }
        has_asked |= is_models(event);
    }
    &unplayed[..end]
}

fn is_found_for_the_request(event: &Event) -> bool {
    match event {
        Event::Offering(_) | Event::SkillsLoaded { stock: true, .. } => true,
        Event::Note(note) => note.stock && [SUGGESTIONS, REMINDER].contains(&&*note.kind),
        _ => false,
    }
}

/// Whether a turn can fail so before its request goes out, through no doing of the application's.
fn is_about_the_request(code: &Code) -> bool {
    use Code::*;
    matches!(
        code,
        ContextOverflow
            | InvalidRequest
            | NetworkTimeout
            | NetworkUnreachable
            | SslCertificate
            | Auth
            | ModelNotFound
            | RateLimit
            | Overloaded
            | Server
    )
}

/// How many compactions the replay has logged since the model's last word.
#[derive(Clone, Default, Serialize, Deserialize)]
struct OwnCompactions {
    count: usize,
}

impl Fold for OwnCompactions {
    const NAME: &str = "autoclaw/replay 1";

    fn apply(&mut self, record: &Record) {
        match &record.event {
            Event::Compacted(compacted) if !compacted.stock => self.count += 1,
            Event::TurnStarted { .. } | Event::TurnResumed => self.count = 0,
            event if is_models(event) => self.count = 0,
            _ => {}
        }
    }
}
