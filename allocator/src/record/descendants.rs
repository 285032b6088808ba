//! Counts, in a trace's header, the programs that its process starts and the forks that get no trace.
//! So a report can tell that a process of the run is missing.
//!
//! Forks share a mapping of that header, which works after they have changed their user. The kernel makes
//! each change, so a file that has been truncated raises no signal.

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tapmalloc_trace::FileHeader;

use crate::os::{memory, others, raw, trap};

/// The words at the start of the header that tell it from whatever may have been written over it.
const KNOWN: usize = 4;

/// The address of the mapping, or 0.
static PAGE: AtomicUsize = AtomicUsize::new(0);
static START: [AtomicUsize; KNOWN] = [const { AtomicUsize::new(0) }; KNOWN];

fn start_of(page: usize) -> Option<[usize; KNOWN]> {
    let mut words = [0; KNOWN];
    others::read_words(page, &mut words).ok().map(|()| words)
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

pub(super) fn count_untraced_fork() {
    add(FileHeader::UNTRACED_FORKS_OFFSET, 1);
}

fn add(offset: usize, change: i32) {
    let page = PAGE.load(Relaxed);
    if page != 0 && start_of(page) == Some(START.each_ref().map(|word| word.load(Relaxed))) {
        trap::add_to_word(page + offset, change);
    }
}
