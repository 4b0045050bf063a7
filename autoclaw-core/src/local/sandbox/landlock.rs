//! Confines a thread, and starts the program from it.
//!
//! Landlock, seccomp and capabilities all belong to one thread and pass to its children. So this
//! needs no unsafe code between `fork` and `exec`, and the rest of this process stays as it was.

use std::{error::Error as StdError, path::PathBuf, thread};

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr,
    Scope, path_beneath_rules,
};
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities};
use tokio::{runtime::Handle, sync::oneshot};

use super::{Confinement, prepared::Prepared, syscalls, unavailable};
use crate::{
    error::{Error, Result},
    local::{Finished, Process, group::Group},
    state::SessionId,
};

/// The first that can keep a program from signalling other processes.
const VERSION: ABI = ABI::V6;
const DEVICES: [&str; 4] = ["/dev/null", "/dev/random", "/dev/urandom", "/dev/zero"];

pub(super) async fn run(process: Process, confinement: &Confinement) -> Result<Finished> {
    let Prepared { process, paths, home: _home } = Prepared::new(process, confinement).await?;
    for (outer, _) in paths.iter().filter(|(_, writable)| *writable) {
        if let Some((inner, _)) = paths.iter().find(|(path, w)| !w && path.starts_with(outer)) {
            let why = format!("read-only {} lies in a folder that it can write", inner.display());
            return Err(unavailable("Landlock", why));
        }
    }
    let mut command = process.command().await?;
    // No process has this marker. Nothing can leave the group, so none needs it.
    let group = Group::new(None, SessionId::random().as_str())?;
    let memory = confinement.memory_limit();
    let id = group.id;
    let runtime = Handle::current();
    let (sender, spawned) = oneshot::channel();
    command.process_group(id.cast_signed());
    thread::Builder::new().name("autoclaw-landlock".into()).spawn(move || {
        let _entered = runtime.enter();
        let confined = confine(&paths, id, memory).map_err(|why| unavailable("Landlock", why));
        let _ = sender.send(confined.and_then(|()| Ok(command.spawn()?)));
    })?;
    process.watch(spawned.await.map_err(Error::failed)??, group).await
}

fn confine(paths: &[(PathBuf, bool)], group: u32, memory: u64) -> Result<(), Box<dyn StdError>> {
    let those = |writable| paths.iter().filter(move |path| path.1 == writable).map(|path| &path.0);
    let read = AccessFs::from_read(VERSION);
    let write = AccessFs::from_all(VERSION);
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(write)?
        .scope(Scope::from_all(VERSION))?
        .create()?
        .add_rules(path_beneath_rules(those(false), read))?
        .add_rules(path_beneath_rules(those(true), write))?
        .add_rules(path_beneath_rules(DEVICES, write))?
        .restrict_self()?;
    let none = CapabilitySet::empty();
    set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
    syscalls::restrict_beside_landlock(group, memory)
}
