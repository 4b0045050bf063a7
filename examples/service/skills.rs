//! The skills of the sub-agent for expenses.

use autoclaw_core::prelude::*;

use crate::auth::User;

/// Book a reimbursement for the user. They approve it first.
#[autoclaw_core::skill(approval)]
pub(crate) async fn reimburse(
    cx: &Context,
    /// The amount in cents.
    #[schemars(range(min = 1, max = 1_000_000))]
    cents: u32,
) -> Result<String> {
    let add = |total: &mut u64| *total += u64::from(cents);
    let total = cx.tenant_state().update(&key(cx)?, add).await?;
    Ok(format!("Booked. The total is now {total} cents."))
}

/// Look up how many cents the user has been reimbursed.
#[autoclaw_core::skill(read_only)]
pub(crate) async fn total(cx: &Context) -> Result<u64> {
    Ok(cx.tenant_state().get(&key(cx)?).await?.unwrap_or(0))
}

fn key(cx: &Context) -> Result<String> {
    Ok(format!("reimbursed/{}", cx.context::<User>()?.name))
}
