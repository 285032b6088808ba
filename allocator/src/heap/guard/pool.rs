//! The slots: one reservation, with a guard page before each and after the last.
//!
//! There are twice as many slots as live blocks may be, and they are used in a circle. A slot is passed
//! over until half as many blocks as may be live have been freed after its own, so a stale pointer
//! faults for at least that long.
//!
//! Blocks that live for good would in time take every place. So, as in the kernel's KFENCE, the second half
//! of a sample's places is only for stacks that have no live block here.

use core::ops::Range;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use super::slot::{Descriptor, Guarded, SLOT_SIZE, Side, Slot};
use super::stacks;
use crate::config::Key;
use crate::heap::base::Request;
use crate::heap::vm::page_map;
use crate::os::memory::page_size;
use crate::os::{line, random, trap};
use crate::slab::Block;
use crate::sync;

/// The page map has a leaf for each stretch of this size.
const LEAF_SPAN: usize = 1 << 32;

static POOL: sync::Slot<Pool> = sync::Slot::empty();

/// Its slots' descriptors follow it.
pub(super) struct Pool {
    start: NonNull<u8>,
    length: usize,
    most_live: usize,
    live: AtomicUsize,
    /// The slot to try next, before it is brought into range.
    next: AtomicUsize,
    frees: AtomicU32,
    has_been_full: AtomicBool,
    /// The live blocks, by a hash of the stack that allocated them.
    live_by_stack: [AtomicU32; 1021],
    descriptors: NonNull<Descriptor>,
}

fn wants_all() -> bool {
    Key::GuardRate.get() == Some(1)
}

fn stride() -> usize {
    page_size() + SLOT_SIZE
}

/// Above the arenas, whose blocks a free by size then tells from ours with one comparison.
fn place() -> usize {
    let (space, is_randomised) = random::address_space();
    let random = usize::from(is_randomised) * random::secret("guard") as usize;
    space / 4 * 3 + (random & (space / 16 - page_size()))
}

impl Pool {
    /// Makes the pool, for up to `most_live` blocks.
    pub(super) fn create(most_live: usize) -> Option<()> {
        let (slots, length) = (2 * most_live, 2 * most_live * stride() + page_size());
        let start = trap::reserve(place(), length, libc::PROT_NONE)?;
        // `free` gives a pointer that is under no leaf straight to another allocator.
        let leaves = (0..length).step_by(LEAF_SPAN).chain([length - 1]);
        let mut leaves = leaves.map(|offset| start.addr().get() + offset);
        leaves.all(page_map::cover).then_some(())?;
        let bytes = size_of::<Self>() + slots * size_of::<Descriptor>();
        let pool = trap::reserve(0, bytes, trap::OPEN)?.cast::<Self>();
        // SAFETY: the mapping is new, lasts for good, and has room for the descriptors, all zeros.
        unsafe {
            pool.write(Self {
                start,
                length,
                most_live,
                live: AtomicUsize::new(0),
                next: AtomicUsize::new(0),
                frees: AtomicU32::new(0),
                has_been_full: AtomicBool::new(false),
                live_by_stack: [const { AtomicU32::new(0) }; _],
                descriptors: pool.add(1).cast(),
            });
        }
        POOL.publish(pool).then_some(())
    }

    #[inline(always)]
    pub(super) fn get() -> Option<&'static Self> {
        // SAFETY: a published pool is filled in, and lasts for good.
        POOL.get().map(|pool| unsafe { pool.as_ref() })
    }

    #[inline(always)]
    pub(super) fn range(&self) -> Range<usize> {
        self.start.addr().get()..self.start.addr().get() + self.length
    }

    pub(super) fn fits(&self, request: Request) -> bool {
        request.size <= SLOT_SIZE && request.align <= page_size()
    }

    /// A block, unless there is no place for it or the request does not [fit](Self::fits).
    pub(super) fn allocate(&self, request: Request, side: Side) -> Option<Block> {
        self.fits(request).then_some(())?;
        let one_more = |live| (live < self.most_live).then_some(live + 1);
        if self.live.fetch_update(Relaxed, Relaxed, one_more).is_err() {
            self.complain("as many blocks are live as TAPMALLOC_GUARD_BLOCKS allows");
            return None;
        }
        let deed = stacks::note();
        let is_covered = self.live.load(Relaxed) > self.most_live / 2
            && self.of_stack(deed).load(Relaxed) > 0
            && !wants_all();
        let block = (!is_covered)
            .then(|| self.open(request, side, deed))
            .flatten();
        match block {
            Some(_) => _ = self.of_stack(deed).fetch_add(1, Relaxed),
            None => _ = self.live.fetch_sub(1, Relaxed),
        }
        block
    }

    /// Puts the block in the next slot that has rested. The request fits.
    fn open(&self, request: Request, side: Side, deed: u64) -> Option<Block> {
        let slots = 2 * self.most_live;
        // With the count read after the slot's, the difference is never negative.
        let has_rested =
            |at| self.frees.load(Relaxed).wrapping_sub(at) as usize >= self.most_live / 2;
        let mut circle =
            (0..slots).filter_map(|_| self.slot(self.next.fetch_add(1, Relaxed) % slots));
        let slot = circle.find(|slot| slot.take(has_rested))?;
        // SAFETY: the slot has just been taken, and the request fits.
        let block = unsafe { slot.open(request, side, deed) };
        if block.is_none() {
            self.complain("the kernel allows no more mappings (vm.max_map_count)");
        }
        block
    }

    /// The count of live blocks for the stack in `deed`, a word from [`stacks::note`].
    fn of_stack(&self, deed: u64) -> &AtomicU32 {
        &self.live_by_stack[deed as u32 as usize % self.live_by_stack.len()]
    }

    /// Tells a user who asked for every block, once, that some go without.
    #[cold]
    fn complain(&self, cause: &str) {
        if wants_all() && !self.has_been_full.swap(true, Relaxed) {
            line::report(format_args!("some blocks are not guarded: {cause}"));
        }
    }

    /// # Safety
    /// The program has given up `block`.
    pub(super) unsafe fn free(&self, block: Guarded) {
        if let Some(slot) = self.slot(self.index(block.block.addr().get())) {
            self.of_stack(slot.allocated()).fetch_sub(1, Relaxed);
            // SAFETY: the block is this slot's, and is given up.
            unsafe { slot.close(self.frees.fetch_add(1, Relaxed).wrapping_add(1)) };
            self.live.fetch_sub(1, Relaxed);
        }
    }

    /// The slot whose block, live or freed, is nearest to `address`, if that is in the pool.
    pub(super) fn nearest(&self, address: usize) -> Option<Slot> {
        self.range().contains(&address).then_some(())?;
        let index = self.index(address);
        let around = (index.saturating_sub(1)..=index + 1).filter_map(|index| self.slot(index));
        around.filter(|slot| slot.is_used()).min_by_key(|slot| {
            let block = slot.block();
            (block.start.saturating_sub(address)).max(address.saturating_sub(block.end))
        })
    }

    /// That of the slot which holds `address`, or follows the guard page that does.
    fn index(&self, address: usize) -> usize {
        address.wrapping_sub(self.start.addr().get()) / stride()
    }

    fn slot(&self, index: usize) -> Option<Slot> {
        // SAFETY: there is a descriptor, and a stride of the reservation, for each slot.
        (index < 2 * self.most_live).then(|| unsafe {
            Slot {
                descriptor: self.descriptors.add(index).as_ref(),
                start: self.start.add(index * stride() + page_size()),
            }
        })
    }
}
