//! A session as JSON Lines, for review and for replay.

mod file;
mod lines;
mod rewrite;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Event, FORMAT};
use crate::message::{Part, Reasoning, Response, Route};

/// An exported session: a header, one event on each line, and a last line that shows it is whole.
///
/// It holds no clock values, call ids, signatures or retried failures, so recording the same
/// conversation twice gives the same file. It does hold the bytes of its attachments.
#[derive(Clone, Debug, PartialEq)]
pub struct Transcript {
    /// The first line.
    pub header: Header,
    /// The events.
    pub events: Vec<Event>,
}

/// Says what a [`Transcript`] was recorded with, so that a replay can use the same.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Header {
    /// The version of the format.
    #[serde(rename = "autoclaw")]
    pub format: u32,
    /// The model of the first step, with its window and tool mode.
    #[serde(flatten)]
    pub route: Route,
    /// The settings of compaction and the budgets.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub policy: Value,
    /// Whether `${CWD}` stands for the working folder.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub portable: bool,
}

impl Transcript {
    /// The transcript of a session's `events`.
    pub(super) fn new<'a>(events: impl IntoIterator<Item = &'a Event>) -> Self {
        let mut kept = Vec::new();
        let mut route = None;
        // Delegates report in no fixed order, so only the last word of each is kept.
        let mut reports = BTreeMap::new();
        for event in events {
            let mut event = event.clone();
            match &mut event {
                Event::Delegated { call, name, .. } => {
                    reports.insert((*call, name.clone()), event);
                    continue;
                }
                Event::Result(_) | Event::TurnPaused => {
                    kept.extend(std::mem::take(&mut reports).into_values());
                }
                Event::Retrying { .. } => {
                    kept.pop_if(|last| matches!(last, Event::RequestFailed { .. }));
                    continue;
                }
                Event::TurnStarted { parent, message_id, .. } => {
                    *parent = None;
                    *message_id = None;
                }
                Event::Route(first) if route.is_none() => route = Some(first.clone()),
                Event::Reply(response)
                | Event::Draft { response, .. }
                | Event::Aside { response, .. } => steady(response),
                _ => {}
            }
            kept.push(event);
        }
        kept.extend(reports.into_values());
        let header = Header {
            format: FORMAT,
            route: route.unwrap_or_default(),
            policy: Value::Null,
            portable: false,
        };
        Self { header, events: kept }
    }
}

/// Removes what differs between two recordings of the same reply.
fn steady(response: &mut Response) {
    response.id = None;
    response.model = None;
    for part in &mut response.parts {
        match part {
            Part::Call(call) => call.id.clear(),
            Part::Reasoning(Reasoning { seal: Some(seal), .. }) => seal.erase(),
            Part::Opaque(seal) if matches!(seal.kind(), "id" | "container") => seal.erase(),
            _ => {}
        }
    }
}
