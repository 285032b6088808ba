//! Why a scan was not made. The fallback has this file too.

use core::fmt;

/// Why [`scan`](super::scan) has no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// No table of blocks is kept in this process.
    Off,
    /// The process cannot read its own entries in `/proc`.
    NoProc,
    /// The kernel refused memory for the table or for the scan.
    NoMemory,
    /// Another thread did not stop.
    ThreadRuns,
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Off => {
                "the leak check is off: run the program under `tapmalloc leaks`, or build it with the `record` feature and set TAPMALLOC_LEAKS=1"
            }
            Self::NoProc => "the leak check cannot read /proc: mount it, and leave a descriptor free",
            Self::NoMemory => "there is no memory for the leak check",
            Self::ThreadRuns => "a thread did not stop for the leak check: it runs with all signals blocked, or a debugger holds it",
        })
    }
}

impl core::error::Error for Error {}
