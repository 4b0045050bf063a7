//! The seam between a program and whatever confines it.

#[cfg(target_os = "linux")]
mod bubblewrap;
mod cell;
mod confinement;
#[cfg(target_os = "linux")]
mod landlock;
#[cfg(target_os = "linux")]
mod prepared;
#[cfg(target_os = "linux")]
mod syscalls;

use std::fmt;

use async_trait::async_trait;
use tokio::sync::OnceCell;

pub(crate) use self::cell::Cell;
pub use self::confinement::Confinement;
use super::{Finished, Process};
use crate::error::{Code, Error, Result};

/// Runs a program so that it reaches only what a [`Confinement`] names, and no network.
///
/// `autoclaw_testkit::conformance::sandbox` checks an implementation.
#[async_trait]
pub trait Sandbox: fmt::Debug + Send + Sync + 'static {
    /// Runs `process` to its end, its deadline or the drop of this future, and leaves nothing of it
    /// running. If it cannot be confined it is not run, and the error is
    /// `ERROR_MISSING_REQUIREMENT`.
    async fn run(&self, process: Process, confinement: &Confinement) -> Result<Finished>;

    /// Whether it confines anything. If not, a person has to approve each run.
    fn confines(&self) -> bool {
        true
    }

    /// Whether it enforces [`Confinement::protected`]. If not, a person has to approve each run
    /// that could reach such a path.
    async fn protects(&self) -> bool {
        false
    }
}

/// A [`Sandbox`] of Linux namespaces, made by the `bwrap` program.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bubblewrap;

#[async_trait]
impl Sandbox for Bubblewrap {
    async fn run(&self, process: Process, confinement: &Confinement) -> Result<Finished> {
        if confinement.surveys.is_none() {
            return cell::run(self, process, confinement, None).await;
        }
        #[cfg(target_os = "linux")]
        return bubblewrap::run(process, confinement).await;
        #[cfg(not(target_os = "linux"))]
        Err(unavailable("bubblewrap", "it needs Linux"))
    }

    async fn protects(&self) -> bool {
        true
    }
}

/// A [`Sandbox`] in the Linux kernel itself: Landlock (of Linux 6.12 or later) and a seccomp
/// filter.
#[derive(Clone, Copy, Debug, Default)]
pub struct Landlock;

#[async_trait]
impl Sandbox for Landlock {
    async fn run(&self, process: Process, confinement: &Confinement) -> Result<Finished> {
        if confinement.surveys.is_none() {
            return cell::run(self, process, confinement, None).await;
        }
        #[cfg(target_os = "linux")]
        return landlock::run(process, confinement).await;
        #[cfg(not(target_os = "linux"))]
        Err(unavailable("Landlock", "it needs Linux"))
    }
}

/// [`Bubblewrap`] if it works on this machine, and otherwise [`Landlock`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Automatic;

#[async_trait]
impl Sandbox for Automatic {
    async fn run(&self, process: Process, confinement: &Confinement) -> Result<Finished> {
        if has_bubblewrap().await {
            Bubblewrap.run(process, confinement).await
        } else {
            Landlock.run(process, confinement).await
        }
    }

    async fn protects(&self) -> bool {
        has_bubblewrap().await
    }
}

async fn has_bubblewrap() -> bool {
    static WORKS: OnceCell<bool> = OnceCell::const_new();
    let trial = async || {
        let finished = Bubblewrap.run(Process::new("true", "/"), &Confinement::default()).await;
        finished.and_then(Finished::success).is_ok()
    };
    *WORKS.get_or_init(trial).await
}

/// No sandbox: the program can do whatever this user can. Only its time and output are limited.
#[derive(Clone, Copy, Debug, Default)]
pub struct Unconfined;

#[async_trait]
impl Sandbox for Unconfined {
    async fn run(&self, process: Process, _confinement: &Confinement) -> Result<Finished> {
        process.run().await
    }

    fn confines(&self) -> bool {
        false
    }
}

fn unavailable(sandbox: &str, why: impl fmt::Display) -> Error {
    Error::new(Code::MissingRequirement, format!("{sandbox} cannot confine the program: {why}"))
        .with_hint("Install bubblewrap, use Linux 6.12 or later, or choose to run it unconfined.")
}
