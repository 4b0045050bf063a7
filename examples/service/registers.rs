//! Three hundred skills: each of ten departments keeps ten lists for each user.

use autoclaw_core::{prelude::*, skill::DynSkill};

use crate::auth::User;

const DEPARTMENTS: &str =
    "facilities finance fleet it legal marketing people purchasing sales travel";
const KINDS: &str =
    "bookings complaints contacts deadlines ideas incidents orders questions requests tasks";

/// One list, such as `fleet_bookings`.
#[derive(Clone)]
struct Register(String);

pub(crate) fn skills() -> Result<Skills> {
    let mut skills = Vec::new();
    for department in DEPARTMENTS.split(' ') {
        for kind in KINDS.split(' ') {
            let register = Register(format!("{department}_{kind}"));
            let all = [
                DynSkill::of_with::<List, _>(register.clone())?,
                DynSkill::of_with::<Add, _>(register.clone())?,
                DynSkill::of_with::<Clear, _>(register.clone())?,
            ];
            skills.extend(all.map(|skill| {
                skill.with_definition(|it| {
                    it.name = format!("{}_{}", register.0, it.name);
                    it.description =
                        it.description.replace("entries", &format!("{department} {kind}"));
                })
            }));
        }
    }
    Ok(skills.into_iter().collect())
}

/// List the user's entries.
#[autoclaw_core::skill(read_only)]
async fn list(cx: &Context<Register>) -> Result<Vec<String>> {
    Ok(cx.tenant_state().get(&key(cx)?).await?.unwrap_or_default())
}

/// Add one to the user's entries.
#[autoclaw_core::skill]
async fn add(
    cx: &Context<Register>,
    /// What it says.
    text: String,
) -> Result<Vec<String>> {
    cx.tenant_state().update(&key(cx)?, |all: &mut Vec<String>| all.push(text.clone())).await
}

/// Delete all of the user's entries.
#[autoclaw_core::skill(approval, idempotent)]
async fn clear(cx: &Context<Register>) -> Result<&'static str> {
    cx.tenant_state().set(&key(cx)?, ()).await?;
    Ok("Deleted.")
}

fn key(cx: &Context<Register>) -> Result<String> {
    Ok(format!("{}/{}", cx.deps().0, cx.context::<User>()?.name))
}
