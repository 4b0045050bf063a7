//! Programs, files and sandboxes on this machine. Needs the `local` feature.
//!
#![cfg_attr(doc, doc = include_str!("../../docs/security.md"))]
//!
//! # Running a program
//!
//! ```
//! use std::time::Duration;
//!
//! use autoclaw_core::local::Process;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> autoclaw_core::Result<()> {
//! let echo = Process::new("echo", ".").arg("$HOME; no shell reads this").timeout(Duration::from_secs(5));
//! assert_eq!(echo.run().await?.success()?, "$HOME; no shell reads this\n");
//! # Ok(()) }
//! ```

mod capture;
mod group;
mod process;
mod protection;
mod resolved;
mod sandbox;
mod scratch;
mod sources;
mod tree;
mod watchdog;
mod workspace;

pub use capture::{Captured, Exit, Finished, Limit};
#[cfg(feature = "mcp")]
pub(crate) use group::Group;
pub use group::kill_all;
pub use process::{Invocation, Process};
pub(crate) use protection::is_secret;
pub use resolved::Resolved;
pub(crate) use sandbox::Cell;
pub use sandbox::{Automatic, Bubblewrap, Confinement, Landlock, Sandbox, Unconfined};
pub(crate) use scratch::Scratch;
pub(crate) use sources::guard_folder;
pub use workspace::Workspace;

pub(crate) use self::protection::scripts::words as shell_words;
pub use crate::trust::Class;
