//! Tracks reads by page protection.
//!
//! A phase begins with a buffer's pages closed. A read faults and opens its page for reading; a
//! write faults and opens it fully. A page that the buffer shares with other data is never closed,
//! since that data may be the heap's own, or on its way to a system call.

use core::ffi::c_int;
use core::mem;
use core::ops::Range;

use tapmalloc_trace::Record;

use super::messages::refuse;
use super::spans::{Spans, meet};
use super::table::Table;
use crate::os::{maps, memory, process, schedule, trap};

/// Each fault may split a mapping in three, and a process may have only 65,530. So after this many,
/// all pages are closed again, which joins their mappings.
const MOST_FAULTS: u32 = 8192;

/// The pages that hold nothing but `span`.
fn pages_within(span: &Range<usize>) -> Range<usize> {
    let mask = memory::page_size() - 1;
    (span.start + mask) & !mask..span.end & !mask
}

/// The first thread's stack lies above all else. libc puts any other's descriptor at its top.
fn stack_in_use() -> Range<usize> {
    let descriptor = process::thread_identity();
    let here = (&raw const descriptor).addr();
    here..if here < descriptor {
        descriptor
    } else {
        usize::MAX
    }
}

impl Table {
    /// The protection of a new buffer's pages if its reads can be tracked, and otherwise 0.
    pub(super) fn protection_for(&self, span: &Range<usize>, name: &[u8]) -> c_int {
        if !self.catches_faults {
            return 0;
        }
        let pages = pages_within(span);
        // The handler of a fault could not run on a closed stack.
        let is_on_stack = stack_in_use().contains(&span.start);
        let (mut reached, mut in_all, mut in_any) = (pages.start, !0, 0);
        maps::each_mapping(&mut |mapping| {
            if reached < pages.end && mapping.range.contains(&reached) {
                reached = mapping.range.end;
                in_all &= mapping.protection;
                in_any |= mapping.protection;
            }
        });
        let obstacle = if pages.is_empty() {
            "it fills no whole page"
        } else if is_on_stack {
            "it is on the stack"
        } else if reached < pages.end
            || in_all != in_any
            || in_all & !libc::PROT_WRITE != libc::PROT_READ
        {
            "it is not all readable data of one protection"
        } else {
            return in_all;
        };
        refuse(name, "has its reads left out", &obstacle);
        0
    }

    /// Gives a buffer's pages the protection that the program gave them.
    #[inline(never)]
    pub(super) fn open(&mut self, slot: usize, span: &Range<usize>) {
        if let protection @ 1.. = self.buffer(slot).protection {
            self.openings += 1;
            // SAFETY: this forbids nothing that the program did not.
            unsafe { trap::protect(pages_within(span), protection) };
        }
    }

    /// Closes the pages of each buffer that has any in `range`.
    #[inline(never)]
    pub(super) fn close_within(&mut self, spans: &Spans, range: &Range<usize>) {
        for (slot, span) in spans.all().filter(|(_, span)| meet(span, range)) {
            // SAFETY: a buffer has a protection only if our handler is in, which opens its pages.
            let close = || unsafe { trap::protect(pages_within(&span), libc::PROT_NONE) };
            if self.buffer(slot).protection != 0 && !close() {
                self.touched(pages_within(&span), Record::LOST);
            }
        }
    }

    /// Notes a fault and opens its page. False if it is none of our making.
    pub(super) fn admit(&mut self, spans: &Spans, address: usize, needed: c_int) -> bool {
        let is_ours = |(slot, span): &(usize, Range<usize>)| {
            pages_within(span).contains(&address)
                && self.buffer(*slot).protection & needed == needed
        };
        let Some((slot, span)) = spans.all().find(is_ours) else {
            return false;
        };
        self.faults += 1;
        if self.faults.is_multiple_of(MOST_FAULTS) {
            self.close_within(spans, &(0..usize::MAX));
        }
        let start = address & !(memory::page_size() - 1);
        let page = start..start + memory::page_size();
        // SAFETY: the page is closed or half open, and this opens it further.
        let is_open = unsafe { trap::protect(page.clone(), needed | libc::PROT_READ) };
        if !is_open {
            self.open(slot, &span);
        }
        // A child of `vfork` or `clone` has no trace of its own yet.
        if self.process != schedule::process_id() {
            return true;
        }
        if !is_open {
            self.touched(pages_within(&span), Record::LOST);
        }
        let is_write = needed & libc::PROT_WRITE != 0;
        let run = &mut self.buffer(slot).runs[usize::from(is_write)];
        if run.end == page.start {
            run.end = page.end;
        } else {
            let ended = mem::replace(run, page);
            self.touched(
                ended,
                if is_write {
                    Record::WRITE
                } else {
                    Record::READ
                },
            );
        }
        true
    }
}
