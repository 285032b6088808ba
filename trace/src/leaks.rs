//! What the leak check in a process tells the command, in a trace or over a socket.

use core::fmt;

/// The functions that give a block, under the names of LeakSanitizer's frames. A block's *entry* is a
/// place in this list.
pub const ENTRIES: [&str; 16] = [
    "malloc",
    "calloc",
    "realloc",
    "posix_memalign",
    "aligned_alloc",
    "memalign",
    "valloc",
    "pvalloc",
    "operator new(unsigned long)",
    "operator new[](unsigned long)",
    "operator new(unsigned long, std::nothrow_t const&)",
    "operator new[](unsigned long, std::nothrow_t const&)",
    "operator new(unsigned long, std::align_val_t)",
    "operator new[](unsigned long, std::align_val_t)",
    "operator new(unsigned long, std::align_val_t, std::nothrow_t const&)",
    "operator new[](unsigned long, std::align_val_t, std::nothrow_t const&)",
];

/// A block that no root leads to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lost {
    /// Its first byte.
    pub address: u64,
    /// Whether another lost block leads to it.
    pub is_indirect: bool,
    /// Its bytes. This and the next two are 0 in a trace, whose events have them.
    pub size: u64,
    /// The innermost frame of the stack that allocated it.
    pub stack: u32,
    /// Its place in [`ENTRIES`].
    pub entry: u32,
}

/// How a scan went. It follows the scan's lost blocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Scan {
    /// An [`Obstacle`], or 0 if the scan was made.
    pub obstacle: u32,
    /// An OR of [`Self::AT_END`], [`Self::OTHER_MALLOC`] and [`Self::LACKS_REGISTERS`].
    pub flags: u32,
    /// The bytes of the reachable blocks.
    pub reachable_bytes: u64,
    /// Their number.
    pub reachable_blocks: u64,
}

impl Scan {
    /// The process was ending, by `exit` or `_exit`.
    pub const AT_END: u32 = 1;
    /// The process's `malloc` is another's, and no call of it was seen to reach tapmalloc.
    pub const OTHER_MALLOC: u32 = 2;
    /// A thread slept with all signals blocked or on a fiber, so only some of its registers were read.
    pub const LACKS_REGISTERS: u32 = 4;

    /// Why there is no result, if there is none.
    pub fn obstacle(&self) -> Option<Obstacle> {
        Obstacle::from_code(self.obstacle)
    }
}

/// Why a scan was not made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// No table of blocks is kept.
    Off = 1,
    /// The process could not read its own entries in `/proc`.
    NoProc = 2,
    /// The kernel refused memory for the table or for the scan.
    NoMemory = 3,
    /// A thread did not stop.
    Thread = 4,
    /// The scan was not asked for, and to stop some thread might have harmed it.
    Busy = 5,
    /// The program added a seccomp filter.
    Sandbox = 6,
    /// The scan was not asked for, and would have taken far longer than the forked child's own work.
    Fork = 7,
    /// One that a later release knows.
    Other = 8,
}

impl Obstacle {
    /// `None` for 0.
    pub fn from_code(code: u32) -> Option<Self> {
        let known = [
            Self::Off,
            Self::NoProc,
            Self::NoMemory,
            Self::Thread,
            Self::Busy,
            Self::Sandbox,
            Self::Fork,
        ];
        let found = known.into_iter().find(|&it| it as u32 == code);
        (code != 0).then_some(found.unwrap_or(Self::Other))
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Off => "the leak check was off",
            Self::NoProc => "it could not read /proc, which is not mounted or takes a descriptor more than it may have",
            Self::NoMemory => "there was no memory for the leak check",
            Self::Thread => "one of its threads did not stop: it runs with all signals blocked, or a debugger holds it",
            Self::Busy => "one of its threads was not seen asleep where it is safe to stop it. TAPMALLOC_LEAKS=1 scans all the same",
            Self::Sandbox => "it added a seccomp filter, which may forbid a scan's system calls. TAPMALLOC_LEAKS=1 scans all the same",
            Self::Fork => "it is a short-lived fork of a large process, which a scan would slow. TAPMALLOC_LEAKS=1 scans all the same",
            Self::Other => "the leak check failed",
        })
    }
}

/// What a connection to `tapmalloc leaks` is about. It starts with the run's token, and then this byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Notice {
    /// A process has blocks of its own from now on. Its arguments follow, each ended by a zero.
    Begin = b'b',
    /// It is about to become another program. The path follows, or nothing if that one reports to another command.
    Exec = b'x',
    /// That has failed.
    ExecFailed = b'f',
    /// Records follow: modules, frames, lost blocks and their pointers, and a [`Scan`]. The answer is
    /// four little-endian words: the bytes and the blocks that count as lost, directly and then indirectly.
    Findings = b's',
}
