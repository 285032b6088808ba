//! What a run came to, and the exit status that follows from it.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use super::findings::Judge;
use super::ledger::Process;
use crate::launch;

/// As LeakSanitizer's.
const LOST: u8 = 23;

/// All that `text`, `json` and `template` lay out.
pub struct Outcome {
    /// In order of their start.
    pub processes: Vec<Process>,
    pub status: ExitStatus,
    pub judge: Judge,
}

impl Outcome {
    pub fn program_status(&self) -> u8 {
        let signal = || self.status.signal().map(|signal| 128 + signal);
        self.status.code().or_else(signal).unwrap_or(0) as u8
    }

    pub fn exit_status(&self) -> u8 {
        let all = &self.processes;
        if all.iter().any(|it| !it.findings.leaks.is_empty()) {
            LOST
        } else if all.iter().any(|it| it.fault().is_some()) {
            launch::OUR_FAILURE
        } else {
            self.program_status()
        }
    }
}
