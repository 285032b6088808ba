//! What a child did, in a form that makes a good failure message.

use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

/// A finished child. It displays as its command line, its status and the end of its output.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// How it ended.
    pub status: ExitStatus,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error, less the lines that announce a skip.
    pub stderr: String,
    pub(crate) command: String,
}

impl Outcome {
    /// Whether it died of `SIGABRT`.
    pub fn aborted(&self) -> bool {
        self.status.signal() == Some(libc::SIGABRT)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN_LINES: usize = 80;
        writeln!(out, "{}\n$ {}", self.status, self.command)?;
        for (name, text) in [("stdout", &self.stdout), ("stderr", &self.stderr)] {
            let hidden = text.lines().count().saturating_sub(SHOWN_LINES);
            if hidden > 0 {
                writeln!(out, "{name}| ({hidden} earlier lines)")?;
            }
            for line in text.lines().skip(hidden) {
                writeln!(out, "{name}| {line}")?;
            }
        }
        Ok(())
    }
}
