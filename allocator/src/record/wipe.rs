//! Pages that read as zeros in a child, however that is forked.
//!
//! Linux sees to that itself. gVisor refuses the advice, so there each use of the pages first asks
//! for the process's id, and a child wipes them for itself. A child of `vfork` shares the pages and
//! must not. It still finds a marker, on a page that a fork does not inherit.

use core::ffi::c_int;
use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicUsize};

use crate::os::{memory, others, raw, schedule, signals};
use crate::sync::Turn;

/// What a marker's page holds: nothing that a later mapping in its place is likely to.
const MARK: usize = 0x7461_705f_666f_726b;

pub(super) struct WipedOnFork {
    /// The process whose contents the pages hold, or 0 if the kernel wipes them.
    process: AtomicU32,
    /// The address of that process's marker, or 0.
    marker: AtomicUsize,
    pages: Range<usize>,
    turn: Turn,
}

impl WipedOnFork {
    /// # Safety
    /// The `length` bytes at `start` are a private, anonymous mapping that the caller owns for good,
    /// and zeros are valid there.
    pub(super) unsafe fn new(start: usize, length: usize) -> Self {
        let wiped = Self {
            process: AtomicU32::new(0),
            marker: AtomicUsize::new(0),
            pages: start..start + length,
            turn: Turn::new(),
        };
        // SAFETY: the pages are the caller's, and zeros are valid there.
        if !unsafe { advise(&wiped.pages, libc::MADV_WIPEONFORK) } {
            wiped.claim(schedule::process_id());
        }
        wiped
    }

    /// Comes before each use of the pages.
    #[inline(always)]
    pub(super) fn refresh(&self) {
        if self.process.load(Relaxed) != 0 {
            self.wipe_if_forked();
        }
    }

    #[cold]
    #[inline(never)]
    fn wipe_if_forked(&self) {
        let process = schedule::process_id();
        let is_fork = || self.process.load(Acquire) != process && !self.has_marker();
        let wipe = || {
            if is_fork() {
                // SAFETY: the caller of `new` owns the pages, and zeros are valid there.
                unsafe { advise(&self.pages, libc::MADV_DONTNEED) };
                self.claim(process);
            }
        };
        if is_fork() {
            signals::all_blocked(|| self.turn.take(wipe));
        }
    }

    fn has_marker(&self) -> bool {
        let mut word = [0];
        others::read_words(self.marker.load(Acquire), &mut word).is_ok() && word == [MARK]
    }

    fn claim(&self, process: u32) {
        let (length, flags) = (memory::page_size(), libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        let marker = raw::map(length, flags, -1, 0).map_or(0, |page| {
            let address = page.addr().get();
            // SAFETY: the page is new, and only the kernel ever reads it.
            unsafe {
                if advise(&(address..address + length), libc::MADV_DONTFORK) {
                    page.cast().write(MARK);
                }
            }
            address
        });
        self.marker.store(marker, Release);
        self.process.store(process, Release);
    }
}

/// # Safety
/// Nothing relies on what `advice` takes from `pages`.
unsafe fn advise(pages: &Range<usize>, advice: c_int) -> bool {
    let arguments = [pages.start, pages.len(), advice as usize];
    // SAFETY: the caller can do without what the advice takes.
    unsafe { raw::call(libc::SYS_madvise, arguments) }.is_ok()
}
