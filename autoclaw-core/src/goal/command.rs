//! Commands as a goal's checks.

use async_trait::async_trait;

use super::{Claim, Finding, Verifier};
use crate::{
    background::unblock,
    error::Result,
    human::Question,
    local::{Cell, Confinement, Exit, Process, shell_words},
    message::visible,
    skill::Permissions,
    trust,
};

/// A command, and where it runs.
pub(crate) struct Check {
    pub(crate) cell: Cell,
    pub(crate) command: Process,
}

#[async_trait]
impl Verifier for Check {
    async fn verify(&self, claim: Claim) -> Result<Finding> {
        let approved = self.cell.concern().await?;
        if let Some(concern) = &approved
            && claim.cx.call.permissions != Permissions::Full
        {
            let text =
                format!("Run the check `{}`? You are asked because {concern}.", claim.criterion);
            let answer = claim.cx.ask(Question::new(visible(&text)).options(["yes", "no"])).await?;
            if answer.chosen != ["yes"] {
                return Ok(Finding::fail("The user did not let the check run."));
            }
        }
        let command = self.command.clone().without_default_timeout().max_output(4000);
        let finished = self.cell.run(command, approved.as_deref()).await?;
        let exit = finished.exit;
        let out = finished.stdout.text;
        let err = finished.stderr.text;
        let notes = finished.set_aside.join("\n");
        let evidence = format!("The command {exit}.\n{out}\n{err}\n{notes}").trim().into();
        Ok(Finding { evidence, passed: exit == Exit::Code(0) })
    }
}

/// A command that starts in a workspace, or names a file there, may well run what the model wrote.
/// So it runs in the [`Automatic`](crate::local::Automatic) sandbox.
#[async_trait]
impl Verifier for Process {
    async fn verify(&self, claim: Claim) -> Result<Finding> {
        let command = self.clone();
        let cell = unblock(move || Ok(cell_for(&command))).await?;
        Check { cell, command: self.clone() }.verify(claim).await
    }
}

fn cell_for(command: &Process) -> Cell {
    let invocation = command.invocation();
    let folder = &invocation.folder;
    let whole = invocation.arguments.iter().chain([&invocation.program]);
    // An argument may be a command line, as after `sh -c`.
    let inner = whole.clone().filter_map(|argument| argument.to_str()).flat_map(shell_words);
    let named = whole.map(|word| folder.join(word)).chain(inner.map(|word| folder.join(word)));
    let mut paths = [folder.clone()].into_iter().chain(named.filter(|path| path.exists()));
    match paths.find_map(|path| trust::exposure(&path)) {
        None => Cell::open(),
        Some(area) => {
            Cell { confinement: Confinement::default().with_area(area), ..Cell::default() }
        }
    }
}
