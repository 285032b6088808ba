//! Reads the program's memory without faulting, and without making untouched pages resident.
//!
//! A page that `/proc` lists as readable may still fault: past the end of its file, or under a guard
//! region or a protection key. So the kernel vouches for each. It is asked only about pages that were
//! touched, since for any other it may wait for a stopped thread that serves a `userfaultfd`.

use core::ops::Range;
use core::ptr;

use tapmalloc_trace::Obstacle;

use crate::os::file::File;
use crate::os::memory::page_size;
use crate::os::raw::{self, pointer};
use crate::os::{futex, others, task, written};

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

/// It holds a descriptor, so no other thread should run while it lives.
pub(super) struct Memory {
    untouched: Untouched,
    /// A thread only sleeps, and may wake and unmap a page. So the kernel makes a copy of each.
    pub(super) may_change: bool,
}

impl Memory {
    pub(super) fn open(may_change: bool) -> Result<Self, Obstacle> {
        // A process that has changed its user may no longer open its own page map.
        let untouched = match File::open(c"/proc/thread-self/pagemap", libc::O_RDONLY) {
            Ok(file) => Untouched::PageMap(file),
            Err(_) if has_served_pages() => return Err(Obstacle::NoProc),
            Err(_) if !task::has_swap() => Untouched::NotInCore,
            Err(_) => Untouched::Unknown,
        };
        Ok(Self {
            untouched,
            may_change,
        })
    }

    /// Visits the address and the value of each aligned word in `range` that may not be 0.
    #[inline(always)]
    pub(super) fn each_word(&self, range: Range<usize>, mut visit: impl FnMut(usize, usize)) {
        self.each_page(range, &mut |part| {
            if !(self.may_change && each_copied_word(part.clone(), &mut visit)) {
                // SAFETY: the kernel has just read the page, and no other thread runs.
                unsafe { each_word_unchecked(part, &mut visit) }
            }
        });
    }

    /// The word at `address`, if that is aligned and readable, and its page was touched.
    pub(super) fn touched_word(&self, address: usize) -> Option<usize> {
        let mut found = None;
        self.each_word(address..address.checked_add(WORD)?, |_, word| {
            found = Some(word);
        });
        found
    }

    /// Visits the part of `range` on each page that is readable and was touched.
    fn each_page(&self, range: Range<usize>, visit: &mut dyn FnMut(Range<usize>)) {
        let page = page_size();
        let mut start = range.start & !(page - 1);
        while start < range.end {
            let mut is_touched = [1; BATCH];
            let is_touched = &mut is_touched[..(range.end - start).div_ceil(page).min(BATCH)];
            self.find_touched(start, is_touched);
            for is_touched in &*is_touched {
                if is_touched & 1 != 0 && futex::is_readable(start) {
                    visit(start.max(range.start)..range.end.min(start + page));
                }
                start += page;
            }
            if let Untouched::PageMap(file) = self.untouched
                && start < range.end
                && !is_touched.contains(&1)
            {
                let rest = start..range.end.next_multiple_of(page);
                start = written::first_touched(file, rest).unwrap_or(start);
            }
        }
    }

    /// Clears the low bit of the byte of each page from `start` on that is known to be untouched.
    fn find_touched(&self, start: usize, is_touched: &mut [u8]) {
        match self.untouched {
            Untouched::PageMap(file) => {
                const PRESENT: u64 = 1 << 63;
                const SWAPPED: u64 = 1 << 62;
                // An empty page that a `userfaultfd` protects counts as swapped.
                const PROTECTED: u64 = 1 << 57;
                let mut buffer = [0; BATCH * 8];
                let wanted = buffer.get_mut(..is_touched.len() * 8).unwrap_or_default();
                let entries = file.read_at(start / page_size() * 8, wanted);
                for (to, &entry) in is_touched.iter_mut().zip(entries.as_chunks().0) {
                    let entry = u64::from_ne_bytes(entry);
                    *to =
                        u8::from(entry & PRESENT != 0 || entry & (SWAPPED | PROTECTED) == SWAPPED);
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
        if let Untouched::PageMap(file) = self.untouched {
            file.close();
        }
    }
}

/// Whether a `userfaultfd` serves the missing pages of some mapping.
fn has_served_pages() -> bool {
    let Ok(file) = File::open(c"/proc/thread-self/smaps", libc::O_RDONLY) else {
        return false;
    };
    let (mut buffer, mut offset, mut last, mut is_found) = ([0; 4096], 0, [0; 4], false);
    while let text @ [_, ..] = file.read_at(offset, &mut buffer) {
        offset += text.len();
        for &byte in text {
            last = [last[1], last[2], last[3], byte];
            is_found |= matches!(&last, b" um " | b" ui ");
        }
    }
    file.close();
    is_found
}

/// False if the kernel makes no copies.
#[inline(never)]
fn each_copied_word(part: Range<usize>, visit: &mut dyn FnMut(usize, usize)) -> bool {
    let mut buffer = [0; BATCH];
    for start in (part.start.next_multiple_of(WORD)..part.end).step_by(BATCH * WORD) {
        let words = &mut buffer[..((part.end - start) / WORD).min(BATCH)];
        if let Err(error) = others::read_words(start, words) {
            return error == libc::EFAULT;
        }
        (words.iter().enumerate()).for_each(|(index, &word)| visit(start + index * WORD, word));
    }
    true
}

/// The word at `address`, if that is aligned and readable. It is for pages that no `userfaultfd` serves.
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
