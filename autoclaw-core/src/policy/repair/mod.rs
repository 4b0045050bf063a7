//! Takes out of a history what a provider would otherwise reject for ever.

mod complaint;
mod suspects;

use async_trait::async_trait;

use self::{complaint::Complaint, suspects::Suspects};
use crate::{
    error::{Code, Error, Result},
    hook::{Middleware, ModelCall, NextRequest, Turn},
    message::{Entry, Message, Part, Response},
    session::{Compacted, Edit, Method},
};

/// Sends a request again without the signed reasoning or the attachments that the provider rejects.
///
/// Every agent has it, whatever else is switched off.
pub(crate) struct Repair;

#[async_trait]
impl Middleware for Repair {
    async fn around_request(
        &self,
        turn: &Turn,
        call: ModelCall,
        next: NextRequest<'_>,
    ) -> Result<Response> {
        if call.aside().is_some() {
            return next.run(call).await;
        }
        // Each round takes something out for good, so the loop ends.
        loop {
            let error = match next.run(call.clone()).await {
                Ok(response) => return Ok(response),
                Err(error) => error,
            };
            let suspects = Suspects::of(&turn.view());
            let Some(complaint) = Complaint::of(&error, &turn.view()) else {
                return without_left_overs(turn, call, next, suspects, error).await;
            };
            let doomed = match complaint {
                Complaint::Reasoning => {
                    let edits =
                        turn.view().history().iter().filter_map(without_reasoning).collect();
                    if !mend(turn, edits).await? {
                        return Err(error);
                    }
                    continue;
                }
                Complaint::AnAttachment => {
                    return find_the_attachment(turn, call, next, suspects, error).await;
                }
                Complaint::AllImages => suspects.images(),
                Complaint::TooMuch => suspects.least_needed(),
            };
            // An answer about a picture that the model never saw would be a quiet wrong result. It
            // stays for another model, until the next turn.
            if doomed.iter().any(|suspect| suspect.is_in_request) {
                return Err(error.with_retryable(false));
            }
            if !mend(turn, suspects.leave_out(&doomed)).await? {
                return Err(error);
            }
        }
    }
}

/// Providers seldom say which attachment is at fault. So this sends the request without each suspect in
/// turn, and puts back those whose absence does not help.
async fn find_the_attachment(
    turn: &Turn,
    call: ModelCall,
    next: NextRequest<'_>,
    suspects: Suspects,
    rejection: Error,
) -> Result<Response> {
    let mut undo = Vec::new();
    for set in suspects.sets_to_try() {
        let edits = suspects.leave_out(&set);
        let earlier = std::mem::replace(&mut undo, restoring(&edits));
        mend(turn, [earlier, edits].concat()).await?;
        match next.run(call.clone()).await {
            Ok(response) => return Ok(response),
            Err(error) if Complaint::of(&error, &turn.view()) == Some(Complaint::AnAttachment) => {}
            Err(error) => return mend(turn, undo).await.and(Err(error)),
        }
    }
    // What is left is in the user's message, where the next turn finds it.
    mend(turn, undo).await.and(Err(rejection))
}

/// Many servers reject an image without saying so. If an earlier turn failed on images that were
/// never accepted, and this one fails too, it is tried once without them.
async fn without_left_overs(
    turn: &Turn,
    call: ModelCall,
    next: NextRequest<'_>,
    suspects: Suspects,
    failure: Error,
) -> Result<Response> {
    let edits = suspects.leave_out(&suspects.left_over());
    if edits.is_empty() || !matches!(failure.code(), Code::InvalidRequest | Code::Server) {
        return Err(failure);
    }
    let undo = restoring(&edits);
    mend(turn, edits).await?;
    match next.run(call).await {
        Ok(response) => Ok(response),
        Err(_) => mend(turn, undo).await.and(Err(failure)),
    }
}

fn restoring(edits: &[Edit]) -> Vec<Edit> {
    edits.iter().map(|edit| Edit::Restore { handle: edit.handle() }).collect()
}

/// Logs `edits`, and returns whether there were any.
async fn mend(turn: &Turn, edits: Vec<Edit>) -> Result<bool> {
    if edits.is_empty() {
        return Ok(false);
    }
    turn.compact(Compacted::edits(Method::Mend, edits).into_stock()).await.map(|()| true)
}

fn without_reasoning(entry: &Entry) -> Option<Edit> {
    let Message::Assistant(parts) = entry.message() else { return None };
    let has_reasoning = parts.iter().any(Part::is_dispensable);
    has_reasoning.then(|| Edit::DropReasoning { handle: entry.handle() })
}
