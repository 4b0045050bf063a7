use async_trait::async_trait;

use super::quota::TenantQuotaSpent;
use crate::{
    error::{Code, Error, Result},
    hook::{Middleware, ModelCall, NextRequest, Turn},
    message::Response,
    provider::Model,
    session::Event,
};

/// Tries the models that the user listed, in order, when the one before cannot serve.
///
/// A turn stays on the model that it fell back to. The next turn starts with the first again.
pub(crate) struct Fallback(pub(crate) Vec<Model>);

/// Whether another model could succeed. A request that is wrong would be wrong there too.
fn is_unavailable(error: &Error) -> bool {
    use Code::*;
    if error.is_caused_by::<TenantQuotaSpent>() {
        return false;
    }
    let unreachable = matches!(error.code(), NetworkTimeout | NetworkUnreachable | SslCertificate);
    unreachable
        || matches!(
            error.code(),
            Auth | RateLimit | Quota | ModelNotFound | Overloaded | Server | BadResponse
        )
}

#[async_trait]
impl Middleware for Fallback {
    async fn around_request(
        &self,
        turn: &Turn,
        mut call: ModelCall,
        next: NextRequest<'_>,
    ) -> Result<Response> {
        if call.aside().is_some() {
            return next.run(call).await;
        }
        let mut position =
            turn.view().turn().map_or(0, |so_far| so_far.fallbacks).min(self.0.len());
        loop {
            if let Some(model) = position.checked_sub(1).map(|at| &self.0[at]) {
                call.model = model.clone();
            }
            match (next.run(call.clone()).await, self.0.get(position)) {
                (Err(error), Some(model)) if is_unavailable(&error) => {
                    turn.log(Event::fell_back(model.id(), error.code().clone())).await?;
                    position += 1;
                }
                (result, _) => return result,
            }
        }
    }
}
