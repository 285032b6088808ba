//! The place of one guarded block, and what is remembered of it.
//!
//! ```text
//!   | guard page | closed pages ...      | slack | block | slack | guard page |    at the end
//!   | guard page | block | slack |        closed pages ...       | guard page |    at the start
//! ```
//!
//! Only the pages that the block needs are open. What it leaves of them, the *slack*, holds a pattern
//! that `free` checks. Whoever changes a slot's state to a passing one has the slot until it changes
//! the state again, so there is no lock, and a `fork` costs the child at most a slot for each thread.

use core::ops::Range;
use core::ptr::NonNull;
use core::slice;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use super::stacks;
use crate::chunk::HEADER;
use crate::crash::History;
use crate::fault::Fault;
use crate::heap::base::Request;
use crate::heap::vm::pages::{self, Caller};
use crate::os::memory::{PageRange, page_size};
use crate::os::trap;
use crate::slab::Block;

/// The bytes between two guard pages, and so of the largest block.
pub(super) const SLOT_SIZE: usize = 64 << 10;
/// It is not ASCII, and a word of it is no address.
const PATTERN: u8 = 0xb7;

const UNUSED: u8 = 0;
const OPENING: u8 = 1;
const LIVE: u8 = 2;
const CLOSING: u8 = 3;
const FREED: u8 = 4;

/// Which side of a block touches a guard page.
#[derive(Clone, Copy)]
pub(super) enum Side {
    End,
    Start,
}

/// Zeros are a slot that has had no block. It holds no address, which a leak check would follow.
pub(super) struct Descriptor {
    state: AtomicU8,
    offset: AtomicU32,
    size: AtomicU32,
    /// The pool's count of frees, when its block was freed.
    freed_at: AtomicU32,
    /// Each from [`stacks::note`].
    allocated: AtomicU64,
    freed: AtomicU64,
}

#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub(super) descriptor: &'static Descriptor,
    /// The first of its [`SLOT_SIZE`] bytes.
    pub(super) start: NonNull<u8>,
}

/// A block that was live when it was looked up.
#[derive(Clone, Copy)]
pub(in crate::heap) struct Guarded {
    pub(super) block: Block,
    size: u32,
}

impl Guarded {
    /// The bytes that were asked for. The next is not the program's.
    pub(in crate::heap) fn usable(self) -> usize {
        self.size as usize
    }
}

impl Slot {
    /// Takes the slot if it has no block, and `has_rested` is true of the count at which its last was freed.
    pub(super) fn take(self, has_rested: impl Fn(u32) -> bool) -> bool {
        let Descriptor {
            state, freed_at, ..
        } = self.descriptor;
        let is_free = |now| now == UNUSED || now == FREED && has_rested(freed_at.load(Relaxed));
        (state.fetch_update(Acquire, Acquire, |now| is_free(now).then_some(OPENING))).is_ok()
    }

    /// Puts a block here. `None` if the kernel allows no more mappings, and the slot is then free again.
    ///
    /// # Safety
    /// The caller has [taken](Self::take) the slot, and the request fits it.
    pub(super) unsafe fn open(self, request: Request, side: Side, deed: u64) -> Option<Block> {
        let descriptor = self.descriptor;
        let offset = match side {
            Side::Start => 0,
            Side::End => (SLOT_SIZE - request.size.max(1)) & !(request.align.max(HEADER) - 1),
        };
        descriptor.offset.store(offset as u32, Relaxed);
        descriptor.size.store(request.size as u32, Relaxed);
        // SAFETY: the pages are the slot's, and nobody has the block until this returns it.
        unsafe {
            if !trap::protect(self.pages(), trap::OPEN) {
                descriptor.state.store(UNUSED, Release);
                return None;
            }
            // These faults are part of what guarding costs, so they are taken where that is measured.
            (self.pages().step_by(page_size())).for_each(|page| self.at(page).write_volatile(0));
            for slack in self.slack() {
                self.at(slack.start).write_bytes(PATTERN, slack.len());
            }
            if request.zeroed {
                self.start.add(offset).write_bytes(0, request.size);
            }
            descriptor.allocated.store(deed, Relaxed);
            descriptor.state.store(LIVE, Release);
            Some(self.start.add(offset))
        }
    }

    /// Checks the slack and closes the block's pages. `count` is the pool's count of frees.
    ///
    /// # Safety
    /// The program has given up the slot's block.
    pub(super) unsafe fn close(self, count: u32) {
        let (descriptor, pages) = (self.descriptor, self.pages());
        for (slack, fault) in self
            .slack()
            .into_iter()
            .zip([Fault::Underflow, Fault::Overflow])
        {
            // SAFETY: the slack is in open pages. Had another thread just freed the block too, the
            // fault would be reported.
            let bytes = unsafe { slice::from_raw_parts(self.at(slack.start), slack.len()) };
            // The first test has no branch, and so takes many bytes at a time.
            if bytes.iter().fold(0, |all, byte| all | (byte ^ PATTERN)) != 0 {
                let first = bytes.iter().position(|&byte| byte != PATTERN);
                fault.stop(slack.start + first.unwrap_or(0));
            }
        }
        let deed = stacks::note();
        if (descriptor
            .state
            .compare_exchange(LIVE, CLOSING, Acquire, Relaxed))
        .is_err()
        {
            Fault::DoubleFree.stop(self.block().start);
        }
        descriptor.freed.store(deed, Relaxed);
        descriptor.freed_at.store(count, Relaxed);
        // SAFETY: the block is given up, and any use of its pages from now on is a bug.
        unsafe {
            // The purge tells subscribers. A new mapping then joins its neighbours, which pages that
            // were merely closed may not.
            let range = PageRange {
                start: NonNull::new_unchecked(self.at(pages.start)),
                length: pages.len(),
            };
            let is_purged = pages::may_release(Caller::Freeing) && pages::purge(range);
            if !(is_purged && trap::renew(pages.clone(), libc::PROT_NONE)) {
                trap::protect(pages, libc::PROT_NONE);
            }
        }
        descriptor.state.store(FREED, Release);
    }

    /// Its block, which the program has named by `address`. Stops the program unless that is right.
    pub(super) fn live_at(self, address: usize, freed: Fault) -> Guarded {
        match Block::new(self.at(address)).filter(|_| address == self.block().start) {
            None => Fault::InteriorPointer.stop(address),
            Some(_) if !self.is_live() => freed.stop(address),
            Some(block) => Guarded {
                block,
                size: self.descriptor.size.load(Relaxed),
            },
        }
    }

    /// The word from [`stacks::note`] for the allocation of its block.
    pub(super) fn allocated(self) -> u64 {
        self.descriptor.allocated.load(Relaxed)
    }

    pub(super) fn is_live(self) -> bool {
        self.descriptor.state.load(Acquire) == LIVE
    }

    /// Whether it has a block, live or freed.
    pub(super) fn is_used(self) -> bool {
        self.descriptor.state.load(Acquire) >= LIVE
    }

    pub(super) fn history(self) -> Option<History> {
        let (descriptor, block) = (self.descriptor, self.block());
        Some(History {
            start: block.start,
            size: block.len(),
            allocated: stacks::deed(self.allocated()),
            freed: (!self.is_live()).then(|| stacks::deed(descriptor.freed.load(Relaxed))),
            stacks: stacks::all()?,
        })
    }

    /// The addresses of its latest block.
    pub(super) fn block(self) -> Range<usize> {
        let start = self.start.addr().get() + self.descriptor.offset.load(Relaxed) as usize;
        start..start + self.descriptor.size.load(Relaxed) as usize
    }

    /// The pages that are open while that block is live.
    pub(super) fn pages(self) -> Range<usize> {
        let (block, mask) = (self.block(), page_size() - 1);
        block.start & !mask..(block.end.max(block.start + 1) + mask) & !mask
    }

    fn slack(self) -> [Range<usize>; 2] {
        let (block, pages) = (self.block(), self.pages());
        [pages.start..block.start, block.end..pages.end]
    }

    fn at(self, address: usize) -> *mut u8 {
        self.start.as_ptr().with_addr(address)
    }
}
