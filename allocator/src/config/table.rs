//! The table of settings. Parsing, `mallopt` and the reference in the docs follow from it.

use core::ffi::c_int;

use super::parse::Kind;

pub(super) const PREFIX: &str = "TAPMALLOC_";

// The parameters of `mallopt`, as glibc numbers them. musl has none.
pub(super) const M_TRIM_THRESHOLD: c_int = -1;
pub(super) const M_TOP_PAD: c_int = -2;
pub(super) const M_MMAP_THRESHOLD: c_int = -3;
pub(super) const M_MMAP_MAX: c_int = -4;
pub(super) const M_PERTURB: c_int = -6;
pub(super) const M_ARENA_MAX: c_int = -8;

/// One row of the table.
#[derive(Debug)]
#[non_exhaustive]
pub struct Setting {
    /// The environment variable.
    pub name: &'static str,
    /// What values it takes.
    pub kind: Kind,
    /// What holds when it is unset, in words.
    pub default: &'static str,
    /// What it does, in a sentence.
    pub summary: &'static str,
    /// How glibc spells it.
    pub glibc: Option<GlibcNames>,
    /// Whether it can change while the program runs. Its row then ends in `; live`.
    pub is_live: bool,
}

impl Setting {
    /// The variable's name without its prefix.
    pub(crate) fn short_name(&self) -> &'static str {
        self.name.strip_prefix(PREFIX).unwrap_or(self.name)
    }
}

/// The names by which deployments already give a setting to glibc.
#[derive(Debug)]
#[non_exhaustive]
pub struct GlibcNames {
    /// The environment variable.
    pub variable: &'static str,
    /// The entry of `GLIBC_TUNABLES`.
    pub tunable: &'static str,
    /// The parameter of `mallopt`, if the setting can change while the program runs.
    pub parameter: Option<c_int>,
}

macro_rules! settings {
    ($($key:ident {
        $name:literal, $kind:expr, default $default:literal, $summary:literal
        $(, glibc($variable:literal, $tunable:literal, $parameter:expr))?
        $(; $live:ident)?
    })*) => {
        /// Names a row of [`SETTINGS`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Key {
            $($key,)*
        }

        pub(crate) const COUNT: usize = [$(Key::$key),*].len();
        const KEYS: [Key; COUNT] = [$(Key::$key),*];

        /// Every setting.
        pub static SETTINGS: [Setting; COUNT] = [$(Setting {
            name: $name,
            kind: $kind,
            default: $default,
            summary: $summary,
            glibc: settings!(@glibc $($variable, $tunable, $parameter)?),
            is_live: settings!(@live $($live)?),
        },)*];
    };
    (@live) => { false };
    (@live live) => { true };
    (@glibc) => { None };
    (@glibc $variable:literal, $tunable:literal, $parameter:expr) => {
        Some(GlibcNames { variable: $variable, tunable: $tunable, parameter: $parameter })
    };
}

impl Key {
    /// The setting that code calls `name`: its variable, in any case, with or without the prefix.
    pub(crate) fn named(name: &[u8]) -> Option<Self> {
        KEYS.into_iter().find(|key| {
            let spellings = [key.setting().name, key.setting().short_name()];
            (spellings.iter()).any(|it| it.as_bytes().eq_ignore_ascii_case(name.trim_ascii()))
        })
    }

    pub(crate) fn setting(self) -> &'static Setting {
        &SETTINGS[self as usize]
    }
}

settings! {
    ArenaMax {
        "TAPMALLOC_ARENA_MAX", Kind::Count, default "8 per processor",
        "The most arenas that threads are spread over, up to 128; 0 means the default.",
        glibc("MALLOC_ARENA_MAX", "glibc.malloc.arena_max", Some(M_ARENA_MAX)); live
    }
    MmapThreshold {
        "TAPMALLOC_MMAP_THRESHOLD", Kind::Size, default "1 MiB, rising as mapped blocks are freed",
        "Blocks of this size or more get a mapping of their own; values under 64 KiB count as that.",
        glibc("MALLOC_MMAP_THRESHOLD_", "glibc.malloc.mmap_threshold", Some(M_MMAP_THRESHOLD)); live
    }
    MmapMax {
        "TAPMALLOC_MMAP_MAX", Kind::Count, default "16384",
        "The most blocks that have a mapping of their own at one time.",
        glibc("MALLOC_MMAP_MAX_", "glibc.malloc.mmap_max", Some(M_MMAP_MAX)); live
    }
    TrimThreshold {
        "TAPMALLOC_TRIM_THRESHOLD", Kind::Size, default "8 MiB for the process, and more as it is reused",
        "An arena keeps this much free memory resident, and gives back any more at once.",
        glibc("MALLOC_TRIM_THRESHOLD_", "glibc.malloc.trim_threshold", Some(M_TRIM_THRESHOLD)); live
    }
    TopPad {
        "TAPMALLOC_TOP_PAD", Kind::Size, default "0",
        "An arena grows by this much more than it needs, and keeps as much when it shrinks.",
        glibc("MALLOC_TOP_PAD_", "glibc.malloc.top_pad", Some(M_TOP_PAD)); live
    }
    HugePages {
        "TAPMALLOC_HUGE_PAGES", Kind::Switch, default "on",
        "Prefault a dense heap, and ask for huge pages where use is dense. Off refuses them, whatever the system's mode."
    }
    Background {
        "TAPMALLOC_BACKGROUND", Kind::Switch, default "off",
        "Start a thread that gives free memory back while the program sleeps."; live
    }
    Perturb {
        "TAPMALLOC_PERTURB", Kind::Byte, default "0",
        "Unless 0, fill freed blocks with this byte and new ones with its complement.",
        glibc("MALLOC_PERTURB_", "glibc.malloc.perturb", Some(M_PERTURB)); live
    }
    Check {
        "TAPMALLOC_CHECK", Kind::Switch, default "off",
        "Guard every block, and stop the program at misuse that the default checks let pass.",
        glibc("MALLOC_CHECK_", "glibc.malloc.check", None)
    }
    Guard {
        "TAPMALLOC_GUARD", Kind::Switch, default "off, unless a rate is set",
        "Put a sample of blocks between guard pages, and stop the program at an overflow or a use after free of one."
    }
    GuardRate {
        "TAPMALLOC_GUARD_RATE", Kind::Count, default "5000, and fewer if guarding takes over 0.5% of the time",
        "Guard about one block in this many, whatever that costs; 1 guards every block that fits, and 0 means the default."
    }
    GuardBlocks {
        "TAPMALLOC_GUARD_BLOCKS", Kind::Count, default "16384 divided by the rate, and at least 256",
        "The most live blocks that are guarded at one time; 0 means the default."
    }
    GuardSide {
        "TAPMALLOC_GUARD_SIDE", Kind::Choice(&["end", "start", "random"]), default "end at a rate of 1, or else random",
        "Which side of a guarded block touches a guard page, so that a read past it is caught too."
    }
    Symbolizer {
        "TAPMALLOC_SYMBOLIZER", Kind::Text, default "none; the command sets it for the programs that it runs",
        "The path of the tapmalloc command, which a stopped program then runs to name the functions in its report."
    }
    HookMode {
        "TAPMALLOC_MMAP_HOOK_MODE", Kind::Choice(&["none", "reloc", "patch", "bistro"]),
        default "the best that works, from the first subscription that needs hooks",
        "How other code's calls to mmap and its kin are caught. If set, hooks go in at load."
    }
    Log {
        "TAPMALLOC_LOG", Kind::Choice(&["none", "events", "buffers"]), default "none",
        "Print on standard error: with buffers, each named buffer and phase; with events, each mapping and release too."
    }
    Record {
        "TAPMALLOC_RECORD", Kind::Text, default "no trace",
        "Record a trace to this file, in the C library or with the crate's record feature."
    }
    RecordMaxSize {
        "TAPMALLOC_RECORD_MAX_SIZE", Kind::Size, default "0",
        "Unless 0, cut the trace into pieces of at most this size; values under 16 pages count as that."
    }
    RecordKeep {
        "TAPMALLOC_RECORD_KEEP", Kind::Count, default "4",
        "How many pieces each process keeps, from 1 to 1000, the one that it writes included. Older ones are deleted."
    }
    Sample {
        "TAPMALLOC_SAMPLE", Kind::Size, default "0",
        "Unless 0, sample one block in this many allocated bytes, on average: keep a heap profile of those, and record no others."
    }
    KeepLibraries {
        "TAPMALLOC_KEEP_LIBRARIES", Kind::Text, default "none; tapmalloc record sets it",
        "A folder in which the recorder keeps the libraries that the program loads, in case it deletes them."
    }
    Leaks {
        "TAPMALLOC_LEAKS", Kind::Switch, default "on while every block is recorded",
        "Keep a table of blocks, and scan for lost ones at exit and on demand, in the C library or with the crate's record feature."
    }
    LeaksSocket {
        "TAPMALLOC_LEAKS_SOCKET", Kind::Text, default "none",
        "Where a process tells what it lost. The leaks command sets it."
    }
    TrackReads {
        "TAPMALLOC_TRACK_READS", Kind::Switch, default "off",
        "Record reads of named buffers too, by page protection. System calls on them may then fail."
    }
    PerfCounter {
        "TAPMALLOC_PERF_COUNTER",
        Kind::Choice(&["none", "cpu_instr", "cpu_cycles", "page_faults", "l1_data", "l1_instr", "tlb_data", "tlb_instr", "time"]),
        default "none",
        "Measure each call and print a table at exit, in the C library or with the crate's record feature."
    }
    Stats {
        "TAPMALLOC_STATS", Kind::Switch, default "off",
        "Print the heap's statistics on standard error at exit."; live
    }
}
