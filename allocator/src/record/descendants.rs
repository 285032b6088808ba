//! Counts, in a trace's header, the programs that its process starts and the forks that have no trace.
//! So a report can tell that a process of the run is missing.
//!
//! Forks share a mapping of that header, which works after they have changed their user. The kernel makes
//! each change, so a file that has been truncated raises no signal.

use core::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};

use tapmalloc_trace::FileHeader;

use crate::os::{futex, memory, raw, schedule, trap};

/// The words at the start of the header that tell it from whatever may have been written over it.
/// The last is [`FileHeader::monotonic_start`].
const KNOWN: usize = 4;

/// The address of the mapping, or 0.
static PAGE: AtomicUsize = AtomicUsize::new(0);
/// The process that is counted as a fork without a trace, until it gets one or ends.
static COUNTED: AtomicU32 = AtomicU32::new(0);
static START: [AtomicUsize; KNOWN] = [const { AtomicUsize::new(0) }; KNOWN];

fn start_of(page: usize) -> Option<[usize; KNOWN]> {
    let words = core::ptr::with_exposed_provenance::<[usize; KNOWN]>(page);
    // SAFETY: the kernel has just read the page, which stays mapped.
    futex::is_readable(page).then(|| unsafe { words.read_volatile() })
}

/// Counts from now on in the header that is mapped at `page`.
pub(super) fn count_in(page: usize) {
    // With an old length of 0, the call maps the same page a second time.
    let arguments = [page, 0, memory::page_size(), libc::MREMAP_MAYMOVE as usize];
    // SAFETY: the call takes nothing away.
    if let Ok(copy) = unsafe { raw::call(libc::SYS_mremap, arguments) }
        && let Some(start) = start_of(copy)
    {
        (START.iter().zip(start)).for_each(|(known, word)| known.store(word, Relaxed));
        PAGE.store(copy, Relaxed);
    }
}

pub(super) fn count_exec(change: i32) {
    add(FileHeader::EXECS_OFFSET, change);
}

/// Counts this process, a fork, as one without a trace, unless it is counted already.
pub(super) fn count_fork() {
    let process = schedule::process_id();
    if COUNTED.swap(process, Relaxed) != process {
        add(FileHeader::UNTRACED_FORKS_OFFSET, 1);
    }
}

/// This process needed a trace and could not create one, so it stays counted.
pub(super) fn count_fork_for_good() {
    count_fork();
    COUNTED.store(0, Relaxed);
}

/// This process has a trace, or ends with no need of one. False if it was not counted.
pub(super) fn settle_fork() -> bool {
    let was_counted =
        (COUNTED.compare_exchange(schedule::process_id(), 0, Relaxed, Relaxed)).is_ok();
    if was_counted {
        add(FileHeader::UNTRACED_FORKS_OFFSET, -1);
    }
    was_counted
}

/// For [`FileHeader::program_start`].
pub(super) fn program_start() -> u64 {
    START[KNOWN - 1].load(Relaxed) as u64
}

fn add(offset: usize, change: i32) {
    let page = PAGE.load(Relaxed);
    if page != 0 && start_of(page) == Some(START.each_ref().map(|word| word.load(Relaxed))) {
        trap::add_to_word(page + offset, change);
    }
}
