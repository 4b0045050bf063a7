use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, UNIX_EPOCH},
};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::placeholders;
use crate::{
    error::{Code, Error, Result},
    hook::{Fold, Folds, Middleware, NextCall, SkillCall, Turn},
    human::{Approval, Verdict},
    message::{Handle, Output},
    session::{Event, Record},
    skill::{DynSkill, Permissions},
};

/// Applies the permissions, and asks a person where it has to. It is the innermost middleware.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Approvals {
    pub(crate) permissions: Permissions,
    pub(crate) expiry: Duration,
}

impl Default for Approvals {
    fn default() -> Self {
        Self { permissions: Permissions::default(), expiry: Duration::from_secs(7 * 24 * 3600) }
    }
}

impl Approvals {
    /// A denial, if the call has waited too long for its decision.
    pub(crate) fn expired(&self, turn: &Turn, call: Handle) -> Option<Verdict> {
        // An imported session has no times.
        let asked_at =
            turn.view().pending_call(call).map(|open| open.asked_at).filter(|at| *at > 0)?;
        let waited =
            turn.now().duration_since(UNIX_EPOCH + Duration::from_millis(asked_at)).ok()?;
        (waited > self.expiry)
            .then(|| Verdict::Deny { reason: "the request for approval expired".into() })
    }
}

/// What a person has allowed for the whole session: pairs of a skill and a reason for asking.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Allowances {
    granted: BTreeSet<(String, String)>,
    asked: BTreeMap<Handle, (String, String)>,
}

fn subject(approval: &Approval) -> (String, String) {
    let way = approval.via.iter().flat_map(|via| &via.skills).chain([&approval.skill]);
    (way.map(String::as_str).collect::<Vec<_>>().join("/"), approval.reason.clone())
}

/// Whether the subject of `approval` is allowed in this session, or in one that it works for.
fn is_granted(mut turn: &Turn, approval: &Approval) -> Result<bool> {
    let mut subject = subject(approval);
    while !turn.fold::<Allowances>()?.granted.contains(&subject) {
        let Some(caller) = turn.caller() else { return Ok(false) };
        subject.0 = format!("{}/{}", caller.skill(), subject.0);
        turn = caller.turn();
    }
    Ok(true)
}

impl Fold for Allowances {
    const NAME: &str = "autoclaw/allowances 1";

    fn apply(&mut self, record: &Record) {
        match &record.event {
            Event::ApprovalAsked(approval) => {
                self.asked.insert(approval.call, subject(approval));
            }
            Event::ApprovalAnswered { call, verdict, .. } => {
                let subject = self.asked.remove(call);
                self.granted.extend(subject.filter(|_| *verdict == Verdict::AllowForSession));
            }
            Event::Result(result) => {
                self.asked.remove(&result.call);
            }
            _ => {}
        }
    }
}

#[async_trait]
impl Middleware for Approvals {
    fn folds(&self, folds: &mut Folds) {
        folds.add::<Allowances>();
    }

    fn permits(&self, turn: &Turn, skill: &DynSkill) -> bool {
        skill.definition().may_run_read_only()
            || self.permissions.min(turn.view().permissions()) != Permissions::ReadOnly
    }

    async fn around_call(
        &self,
        turn: &Turn,
        mut call: SkillCall,
        next: NextCall<'_>,
    ) -> Result<Output> {
        call.restrict(self.permissions.min(turn.view().permissions()));
        let is_marked = call.skill().definition().needs_approval(call.permissions())?;
        turn.check_may_use(call.skill())?;
        if !call.skill().entries().is_empty() {
            turn.check_may_load(
                call.skill(),
                call.arguments()["name"].as_str().unwrap_or_default(),
            )?;
        }
        if !call.is_verbatim() {
            placeholders::refuse(turn, &call)?;
        }
        let concern = call.concern().await?;
        let reasons = [
            call.approval().or(is_marked.then_some("the skill needs approval")),
            concern.as_deref().filter(|_| call.permissions() != Permissions::Full),
        ];
        let reasons: Vec<_> = reasons.into_iter().flatten().collect();
        // Once a person has been asked, their word counts, even if the rules have been relaxed
        // since.
        let asked = turn.view().pending_call(call.handle()).and_then(|open| open.approval.clone());
        let reason = match asked {
            _ if !reasons.is_empty() => reasons.join(", and "),
            Some(asked) => asked.reason,
            None => return next.run(call.approved_despite(concern)).await,
        };
        let mut approval =
            Approval::new(call.handle(), call.name(), call.arguments().clone(), reason);
        approval.by_skill = concern.is_some();
        // Most calls never get here, and the box spares them the room that asking takes.
        let concern = match Box::pin(verdict(self, turn, &call, approval)).await? {
            Verdict::Allow | Verdict::AllowForSession => concern,
            Verdict::Edit { arguments } => {
                call.set_arguments(arguments)?;
                // The person may have started from what the log shows.
                placeholders::refuse(turn, &call)?;
                call.concern().await?
            }
            Verdict::Later => return Err(call.wait()),
            refusal => {
                let reason = if let Verdict::Deny { reason } = &refusal { reason } else { "" };
                let message = format!("`{}` was not approved: {reason}", call.name());
                return Err(Error::new(Code::PermissionDenied, message));
            }
        };
        next.run(call.approved_despite(concern)).await
    }
}

async fn verdict(
    rules: &Approvals,
    turn: &Turn,
    call: &SkillCall,
    approval: Approval,
) -> Result<Verdict> {
    let handle = call.handle();
    let asked = Event::ApprovalAsked(approval.clone());
    // A logged permission holds only for the very arguments that the person was shown.
    let earlier = turn.open_call(handle)?.and_then(|open| {
        let logged = Event::ApprovalAsked(open.approval?);
        let is_denied = matches!(open.verdict, Some(Verdict::Deny { .. }));
        (is_denied || logged == turn.scrubbed(asked.clone())).then_some(open.verdict)
    });
    let each_time = call.skill().definition().approval_each_time;
    let is_granted = is_granted(turn, &approval)?;
    match earlier {
        Some(Some(verdict)) => return Ok(verdict),
        _ if !each_time && is_granted => return Ok(Verdict::Allow),
        Some(None) => {}
        None => turn.log(asked).await?,
    }
    let answer = match rules.expired(turn, handle) {
        Some(denial) => Ok(denial),
        None => turn.human().approve(turn.session(), &approval).await,
    };
    let verdict = answer.unwrap_or_else(|error| Verdict::Deny { reason: error.message().into() });
    if verdict != Verdict::Later {
        turn.log(Event::approval_answered(handle, verdict.clone())).await?;
    }
    Ok(verdict)
}
