//! Cleans up after this process, however it dies.

use std::{
    ffi::OsString,
    process::{Child, Command, Stdio},
};

use crate::error::{Error, Result};

/// A shell that runs a script once this process has ended. Dropping it calls that off.
pub(super) struct Watchdog(Option<Child>);

impl Watchdog {
    /// `arguments` are the script's own, and no shell reads them as code.
    pub(super) fn spawn(
        script: &str,
        arguments: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Result<Self> {
        if !cfg!(unix) {
            return Ok(Self(None));
        }
        let mut command = Command::new("/bin/sh");
        // Its input ends when the system closes our end of the pipe.
        command.args(["-c", &format!("read -r _\n{script}"), "autoclaw-watchdog"]);
        command.args(arguments.into_iter().map(Into::into));
        command
            .env_clear()
            .env("PATH", "/usr/bin:/bin:/run/current-system/sw/bin")
            .current_dir("/");
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        // Ctrl-C and a signal to our group must not reach it.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let child = command.spawn().map_err(|error| Error::from(error).context("/bin/sh"))?;
        Ok(Self(Some(child)))
    }

    /// Its process id, which is also that of its process group.
    pub(super) fn id(&self) -> Option<u32> {
        self.0.as_ref().map(Child::id)
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0
            && child.kill().is_ok()
        {
            let _ = child.wait();
        }
    }
}
