//! Reads the program's memory without faulting, and without making untouched pages resident.
//!
//! A page that `/proc` lists as readable may still fault: past the end of its file, or under a guard
//! region or a protection key. So the kernel vouches for each. An untouched one is never read: a thread that
//! is stopped may be the one to serve its fault, through userfaultfd.

use core::ops::Range;
use core::ptr;

use crate::os::file::File;
use crate::os::memory::page_size;
use crate::os::raw::{self, pointer};
use crate::os::{futex, task};

const WORD: usize = size_of::<usize>();
/// How many pages the kernel is asked about at once.
const BATCH: usize = 512;

/// How to tell the pages that were never touched.
enum Untouched {
    PageMap(File),
    /// `mincore`, which would take a page in swap for one.
    NotInCore,
    Unknown,
}

/// It holds a descriptor, so no other thread may run while it lives.
pub(super) struct Memory(Untouched);

impl Memory {
    pub(super) fn open() -> Self {
        // A process that has changed its user may no longer open its own page map.
        Self(
            match File::open(c"/proc/thread-self/pagemap", libc::O_RDONLY) {
                Ok(file) => Untouched::PageMap(file),
                Err(_) if !task::has_swap() => Untouched::NotInCore,
                Err(_) => Untouched::Unknown,
            },
        )
    }

    /// Visits the address and the value of each aligned word in `range` that may not be 0.
    #[inline(always)]
    pub(super) fn each_word(&self, range: Range<usize>, mut visit: impl FnMut(usize, usize)) {
        self.each_page(range, &mut |part| {
            // SAFETY: the kernel has just read the page, and no other thread runs.
            unsafe { each_word_unchecked(part, &mut visit) }
        });
    }

    /// The word at `address`, if that is aligned, readable and on a page that was touched.
    pub(super) fn touched_word(&self, address: usize) -> Option<usize> {
        let mut found = None;
        self.each_word(address..address.saturating_add(WORD), |_, word| {
            found = Some(word)
        });
        found
    }

    /// Visits the part of `range` on each page that is readable and was touched.
    fn each_page(&self, range: Range<usize>, visit: &mut dyn FnMut(Range<usize>)) {
        let page = page_size();
        let mut start = range.start & !(page - 1);
        while start < range.end {
            let count = (range.end - start).div_ceil(page).min(BATCH);
            let mut is_touched = [1; BATCH];
            self.find_touched(start, &mut is_touched[..count]);
            for is_touched in &is_touched[..count] {
                if is_touched & 1 != 0 && futex::is_readable(start) {
                    visit(start.max(range.start)..range.end.min(start + page));
                }
                start += page;
            }
        }
    }

    /// Clears the low bit of the byte of each page from `start` on that is known to be untouched.
    fn find_touched(&self, start: usize, is_touched: &mut [u8]) {
        match self.0 {
            Untouched::PageMap(file) => {
                const PRESENT_OR_SWAPPED: u64 = 3 << 62;
                let mut buffer = [0; BATCH * 8];
                let entries = file.read_at(
                    start / page_size() * 8,
                    &mut buffer[..is_touched.len().min(BATCH) * 8],
                );
                for (to, &entry) in is_touched.iter_mut().zip(entries.as_chunks().0) {
                    *to = u8::from(u64::from_ne_bytes(entry) & PRESENT_OR_SWAPPED != 0);
                }
            }
            Untouched::NotInCore => {
                let length = is_touched.len() * page_size();
                // SAFETY: the kernel writes a byte for each page.
                _ = unsafe {
                    raw::call(
                        libc::SYS_mincore,
                        [start, length, pointer(&raw mut *is_touched)],
                    )
                };
            }
            Untouched::Unknown => {}
        }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if let Untouched::PageMap(file) = self.0 {
            file.close();
        }
    }
}

/// The word at `address`, if that is aligned and readable.
pub(super) fn word_at(address: usize) -> Option<usize> {
    let is_there = address.is_multiple_of(WORD) && futex::is_readable(address);
    // SAFETY: the kernel has just read it, and no other thread runs.
    is_there.then(|| unsafe { ptr::with_exposed_provenance::<usize>(address).read_volatile() })
}

/// Visits the address and the value of each aligned word in `range`.
///
/// # Safety
/// The range is readable.
#[inline(always)]
pub(super) unsafe fn each_word_unchecked(range: Range<usize>, mut visit: impl FnMut(usize, usize)) {
    let mut address = range.start.next_multiple_of(WORD);
    while address + WORD <= range.end {
        // SAFETY: it is aligned and in the range. Volatile, since it belongs to no Rust object of ours.
        let word = unsafe { ptr::with_exposed_provenance::<usize>(address).read_volatile() };
        visit(address, word);
        address += WORD;
    }
}
