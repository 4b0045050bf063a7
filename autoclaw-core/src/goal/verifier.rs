use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{error::Result, skill::Context};

/// Decides whether one of a goal's checks holds. An error, a panic or a timeout never counts as a
/// pass.
///
/// An async closure from a [`Claim`] is one, and so are an [`Auditor`](super::Auditor) and a
/// `local::Process`, which passes if it exits with status 0.
#[async_trait]
pub trait Verifier: Send + Sync + 'static {
    /// Looks at the world, and says what it found.
    async fn verify(&self, claim: Claim) -> Result<Finding>;
}

/// What a [`Verifier`] is asked to check.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Claim {
    /// The goal's objective.
    pub objective: String,
    /// What this check demands.
    pub criterion: String,
    /// The worker's own account, which is no evidence.
    pub summary: String,
    /// The call that made the claim, with the session's state.
    pub cx: Context,
}

/// What a check found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// What was seen, or what is missing.
    pub evidence: String,
    /// Whether the check holds.
    pub passed: bool,
}

impl Finding {
    /// The check holds.
    pub fn pass(evidence: impl Into<String>) -> Self {
        Self { evidence: evidence.into(), passed: true }
    }

    /// The check does not hold. The worker is shown the evidence.
    pub fn fail(evidence: impl Into<String>) -> Self {
        Self { evidence: evidence.into(), passed: false }
    }
}

#[async_trait]
impl<V, F> Verifier for V
where
    V: Fn(Claim) -> F + Send + Sync + 'static,
    F: Future<Output = Result<Finding>> + Send,
{
    async fn verify(&self, claim: Claim) -> Result<Finding> {
        self(claim).await
    }
}
