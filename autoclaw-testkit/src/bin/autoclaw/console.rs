//! Where the command's output goes, and how it ends.

use std::{
    io::{self, Write},
    process::ExitCode,
    sync::OnceLock,
};

use autoclaw_core::{
    Error, Value,
    message::{is_invisible, printable},
};

/// Why some of the result was not written, as on a full disk.
static LOST_OUTPUT: OnceLock<Error> = OnceLock::new();

pub(crate) enum Failure {
    Failed(Error),
    Usage(Error),
    /// The command has printed its own result, and ends with this status.
    Status(u8),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Failed(error.into())
    }
}

/// Results go to stdout and progress to stderr. Nothing that is printed can command the terminal.
#[derive(Clone, Copy)]
pub(crate) struct Console {
    pub(crate) json: bool,
}

impl Console {
    /// Prints the command's result, as `json` or as `text`.
    pub(crate) fn result(self, json: &Value, text: &str) {
        if self.json {
            self.json_line(&json.to_string());
        } else if !text.is_empty() {
            self.out(&format!("{}\n", text.trim_end_matches('\n')));
        }
    }

    /// JSON escapes the first 32 control characters itself, and this escapes whatever else a
    /// terminal would obey or not show.
    pub(crate) fn json_line(self, json: &str) {
        let mut line = String::with_capacity(json.len() + 1);
        for c in json.chars() {
            if is_invisible(c) {
                line.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")))
            } else {
                line.push(c)
            }
        }
        write_result(&(line + "\n"));
    }

    pub(crate) fn out(self, text: &str) {
        write_result(&printable(text));
    }

    pub(crate) fn progress(self, line: &str) {
        let _nowhere_to_say_so = writeln!(io::stderr(), "{}", printable(line));
    }

    pub(crate) fn error(self, error: &Error) {
        if self.json {
            self.result(&error.to_json(), "")
        } else {
            self.progress(&error.to_string())
        }
    }

    pub(crate) fn finish(self, outcome: Result<(), Failure>) -> ExitCode {
        let (error, status) = match outcome {
            Ok(()) => (None, 0),
            Err(Failure::Failed(error)) => (Some(error), 1),
            Err(Failure::Usage(error)) => (Some(error), 2),
            Err(Failure::Status(status)) => (None, status),
        };
        if let Some(error) = &error {
            self.error(error);
        }
        match LOST_OUTPUT.get() {
            None => status.into(),
            Some(error) => {
                self.progress(&error.to_string());
                ExitCode::FAILURE
            }
        }
    }
}

fn write_result(text: &str) {
    let mut stdout = io::stdout();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        // A reader that has gone away, as `head` does, has all that it wanted.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            LOST_OUTPUT.get_or_init(|| Error::from(error).context("the result was not written"));
        }
        _ => {}
    }
}
