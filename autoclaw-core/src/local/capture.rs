use std::{collections::VecDeque, fmt, process::ExitStatus};

use tokio::io::{AsyncRead, AsyncReadExt};

use crate::{
    error::{Code, Error, Result},
    message::text,
};

/// How a program ended, and what it wrote.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Finished {
    /// How it ended.
    pub exit: Exit,
    /// Its standard output.
    pub stdout: Captured,
    /// Its standard error.
    pub stderr: Captured,
    /// What was done about the protected paths that it made in a sandbox, in words for a model.
    pub set_aside: Vec<String>,
}

/// How a program ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Exit {
    /// By itself, with this status.
    Code(i32),
    /// By this signal.
    Signal(i32),
    /// It was killed at its deadline.
    TimedOut,
    /// It was killed in a sandbox, because it and its descendants took too much.
    OverLimit(Limit),
}

/// A limit on all the processes of a sandboxed program together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Limit {
    /// In bytes.
    Memory(u64),
    /// How many processes there may be at once.
    Processes(usize),
    /// How many threads.
    Threads(u64),
}

/// One output stream. Past the limit, its middle is dropped and a marker says so.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Captured {
    /// The text. Bytes that are not UTF-8 are replaced.
    pub text: String,
    /// How many bytes were dropped.
    pub dropped: u64,
}

impl Finished {
    /// The standard output if the status was 0, and otherwise an error with the end of standard
    /// error.
    pub fn success(self) -> Result<String> {
        let code = match self.exit {
            Exit::Code(0) => return Ok(self.stdout.text),
            Exit::TimedOut => Code::SkillTimeout,
            Exit::Code(_) | Exit::Signal(_) | Exit::OverLimit(_) => Code::SkillFailed,
        };
        let said = [&self.stderr, &self.stdout]
            .into_iter()
            .map(|stream| stream.text.trim())
            .find(|text| !text.is_empty());
        let end = said.map(|said| text::ending(said, 2000));
        Err(Error::new(
            code,
            format!(
                "the program {}{}",
                self.exit,
                end.map(|end| format!(": {end}")).unwrap_or_default()
            ),
        ))
    }
}

impl From<ExitStatus> for Exit {
    fn from(status: ExitStatus) -> Self {
        #[cfg(unix)]
        if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
            return Self::Signal(signal);
        }
        Self::Code(status.code().unwrap_or(-1))
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exited with status {code}"),
            Self::Signal(signal) => write!(f, "was killed by signal {signal}"),
            Self::TimedOut => f.write_str("ran out of time"),
            Self::OverLimit(Limit::Memory(bytes)) => {
                write!(f, "was killed for taking over {} MiB of memory", bytes >> 20)
            }
            Self::OverLimit(Limit::Processes(count)) => {
                write!(f, "was killed for having over {count} processes")
            }
            Self::OverLimit(Limit::Threads(count)) => {
                write!(f, "was killed for having over {count} threads")
            }
        }
    }
}

/// Keeps the start and the end of a stream.
pub(super) struct Capture {
    half: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    dropped: u64,
}

impl Capture {
    pub(super) fn new(limit: usize) -> Self {
        Self { half: limit / 2, head: Vec::new(), tail: VecDeque::new(), dropped: 0 }
    }

    /// Reads to the end, so that the program never blocks on a full pipe.
    pub(super) async fn read(
        &mut self,
        stream: Option<impl AsyncRead + Unpin>,
        show: impl Fn(&[u8]),
    ) {
        let (Some(mut stream), mut buffer) = (stream, vec![0; 64 << 10]) else { return };
        while let Ok(count @ 1..) = stream.read(&mut buffer).await {
            show(&buffer[..count]);
            let (head, tail) = buffer[..count].split_at(count.min(self.half - self.head.len()));
            self.head.extend_from_slice(head);
            self.tail.extend(tail);
            let excess = self.tail.len().saturating_sub(self.half);
            self.tail.drain(..excess);
            self.dropped += excess as u64;
        }
    }

    pub(super) fn finish(mut self) -> Captured {
        if self.dropped > 0 {
            self.head.extend(format!("\n[… {} bytes dropped …]\n", self.dropped).bytes());
        }
        self.head.extend(self.tail);
        Captured { text: String::from_utf8_lossy(&self.head).into(), dropped: self.dropped }
    }
}
