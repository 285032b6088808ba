//! Everything that one arena's lock guards: its chunks, its slabs and its transfer caches.
//!
//! This ties those plain structures to the page map. It makes no system call and sends no event.

use core::mem::{self, MaybeUninit};

use super::loans::Loans;
use super::prefault::{DENSE_BLOCK, Prefault, TOO_LARGE};
use super::retention::{self, Retention};
use super::transfer::TransferCache;
use crate::chunk::{Allocation, Chunk, ChunkLayout, ChunkPool, Span};
use crate::heap::base::tag::slab_owner;
use crate::heap::base::{Mode, Tag, canary, role};
use crate::heap::vm::page_map;
use crate::slab::run::WINDOW;
use crate::slab::{Block, SizeClass, Slab, SlabPool};

/// The most bytes that wait in the transfer caches of one arena.
const MOST_IN_TRANSFER: usize = 1 << 20;
/// Classes lend to each other once this much, plus a quarter of the arena, is free in slabs.
const FRAGMENTED_FROM: usize = 1 << 20;
/// After this many bytes have been lent, the next class in need gets a slab of its own.
const LENT_PER_SLAB: usize = 16 << 20;

/// Zero bytes are the empty state of arena 0.
#[repr(C)]
pub(crate) struct ArenaState {
    pub(crate) index: u8,
    /// The bytes in the blocks of all transfer caches.
    pub(crate) in_transfer: usize,
    /// The bytes in chunks that hold the heap's own records.
    pub(crate) internal: usize,
    /// The bytes lent between classes since one last got a slab instead.
    lent: usize,
    /// [`Gauges::allocations`](super::arena::Gauges) at the last round of decay.
    pub(crate) allocations_at_decay: usize,
    /// Where the search for gaps to free goes on.
    gap_cursor: usize,
    pub(crate) loans: Loans,
    pub(crate) retention: Retention,
    pub(crate) prefault: Prefault,
    pub(crate) slabs: SlabPool,
    transfer: [TransferCache; SizeClass::END],
    pub(crate) chunks: ChunkPool,
}

impl ArenaState {
    /// Where the length of the transfer cache for `class` is, for the directory.
    pub(crate) const fn transferred_offset(class: SizeClass) -> usize {
        let transfer = mem::offset_of!(Self, transfer) + class.index() * size_of::<TransferCache>();
        transfer + TransferCache::LENGTH_OFFSET
    }

    pub(super) const fn new() -> Self {
        // SAFETY: each field says that zero bytes are its empty state.
        unsafe { mem::zeroed() }
    }

    /// The resident bytes that could be handed out.
    #[inline]
    pub(crate) fn spare(&self) -> usize {
        self.chunks.totals().dirty + self.slabs.resident_free_bytes() + self.in_transfer
    }

    /// See [`retention::occupied`].
    #[inline]
    pub(crate) fn occupied(&self) -> usize {
        retention::occupied(&self.chunks, &self.slabs)
    }

    /// See [`Retention::settle`].
    pub(crate) fn settle(&mut self) -> (usize, usize) {
        self.retention.settle(&self.chunks, &self.slabs)
    }

    /// The bytes in blocks that the program or a thread's cache has. Other arenas' blocks in its transfer
    /// caches count against it.
    pub(crate) fn in_use(&self) -> isize {
        let unused = self.slabs.free_bytes() + self.slabs.slack_bytes() + self.in_transfer;
        self.chunks.occupied().cast_signed() - (unused + self.internal).cast_signed()
    }

    /// Takes a chunk for blocks of `size`, if that takes no long stretch of fresh pages.
    #[inline(always)]
    pub(crate) fn resident_chunk(
        &mut self,
        layout: ChunkLayout,
        role: u8,
        size: usize,
    ) -> Option<Allocation> {
        let fit = self.chunks.find_resident(layout)?;
        let allocation = fit.clean_tail().is_none().then(|| fit.take(role))?;
        self.prefault.note_taken(&allocation, size);
        Some(allocation)
    }

    /// Takes a chunk for blocks of `size`. `None` if the arena must first grow or prefault.
    #[inline(never)]
    pub(super) fn fresh_chunk(
        &mut self,
        layout: ChunkLayout,
        role: u8,
        size: usize,
    ) -> Option<Allocation> {
        let occupied = self.occupied();
        let fit = self.chunks.find(layout)?;
        let allocation = self.prefault.plan(fit, size, occupied)?.take(role);
        self.prefault.note_taken(&allocation, size);
        Some(allocation)
    }

    /// Finds a class whose slabs have blocks that serve `class`. That is the class itself, with a new
    /// slab if need be, unless a few survivors pin many slabs. A new slab takes fresh pages only if
    /// `may_fault`.
    #[inline]
    pub(crate) fn supplier(
        &mut self,
        class: SizeClass,
        count: usize,
        may_fault: bool,
    ) -> Option<SizeClass> {
        if self.slabs.available(class) > 0 {
            return Some(class);
        }
        let is_fragmented =
            self.slabs.resident_free_bytes() > FRAGMENTED_FROM + self.occupied() / 4;
        // Canaries are placed by the class that was asked for, so checking rules lending out.
        match is_fragmented && class.is_small() && !Mode::CHECK.is_on() {
            true => self.lender(class, count, may_fault),
            false => self.add_slab(class, may_fault),
        }
    }

    /// Lets the free blocks of a class up to twice as large serve `class`. If there are none, the new
    /// slab is of one of two classes in each doubling, so that many others can use what it has left.
    #[cold]
    fn lender(&mut self, class: SizeClass, count: usize, may_fault: bool) -> Option<SizeClass> {
        // A borrowed block is freed to its own class's bin, so a busy class needs some of its own.
        if self.lent >= LENT_PER_SLAB {
            return self.add_slab(class, may_fault).inspect(|_| self.lent = 0);
        }
        let can_lend = |other: &SizeClass| self.slabs.available(*other) >= count;
        let lender = class.stand_ins().find(can_lend).or_else(|| {
            let step = 1 << class.index().ilog2().saturating_sub(1);
            let shared = SizeClass::from_index(class.index().next_multiple_of(step))?;
            debug_assert!(shared.stands_in_for(class));
            match self.slabs.available(shared) {
                0 => self.add_slab(shared, may_fault),
                _ => Some(shared),
            }
        })?;
        self.lent += count * class.size();
        Some(lender)
    }

    #[inline(never)]
    fn add_slab(&mut self, class: SizeClass, may_fault: bool) -> Option<SizeClass> {
        let (geometry, tile) = (class.geometry(), class.geometry().tile());
        // The slack in a slab of large blocks is whole pages, which nothing touches.
        let size = if class.size() <= DENSE_BLOCK {
            class.size()
        } else {
            TOO_LARGE
        };
        let allocation = match may_fault {
            true => self.fresh_chunk(tile, role::SLAB, size),
            false => self.resident_chunk(tile, role::SLAB, size),
        };
        let chunk = allocation?.chunk();
        let slab = page_map::describe(chunk.address())?;
        // SAFETY: the chunk is an unused tile of this arena, and the descriptor is the one for it.
        unsafe {
            page_map::set(chunk.address(), tile.size(), Tag::slab(self.index, class));
            (self.slabs).add(class, chunk, slab, slab_owner(self.index, class));
            if Mode::CHECK.is_on() {
                canary::stamp_slab(chunk, geometry);
            }
        }
        Some(class)
    }

    /// Frees those of `blocks` that are this arena's. The others are moved to the front; returns
    /// how many they are.
    ///
    /// # Safety
    /// Each block is a free one of `class`, and is in no cache afterwards.
    #[inline]
    pub(super) unsafe fn free_own(&mut self, class: SizeClass, blocks: &mut [Block]) -> usize {
        let (chunks, tag) = (&mut self.chunks, Tag::chunks(self.index));
        if !class.is_medium() {
            // SAFETY: the slab was one of this arena's, and none of its blocks is out.
            let retire =
                |slabs: &mut _, slab| unsafe { free_slab(slabs, chunks, slab, class, tag) };
            let owner = slab_owner(self.index, class);
            // SAFETY: the blocks are free ones of the class, and the caller forgets those taken.
            return unsafe { (self.slabs).give(class, owner, blocks, page_map::describe, retire) };
        }
        let mut remote = 0;
        for index in 0..blocks.len() {
            if page_map::tag(blocks[index].addr().get()) != tag {
                blocks.swap(remote.min(index), index);
                remote += 1;
            }
        }
        // SAFETY: the tags say that these blocks are this arena's; the caller gave them up.
        unsafe {
            chunks.free_all((blocks.iter().skip(remote)).map(|&block| Chunk::of_block(block)))
        };
        remote
    }

    /// Takes back a run of slabs that was lent out to be purged.
    ///
    /// # Safety
    /// `run` was lent by this arena, and nothing purges it any more.
    pub(crate) unsafe fn restore_run(&mut self, run: Chunk) {
        let (chunks, tag) = (&mut self.chunks, Tag::chunks(self.index));
        // SAFETY: the run is this arena's, and so is each slab of it that has emptied.
        unsafe {
            let retire = |slabs: &mut _, slab, class| free_slab(slabs, chunks, slab, class, tag);
            self.slabs.restore_run(run, page_map::describe, retire);
        }
    }

    /// Frees the gaps in some runs of slabs, so that the arena need not grow. False if it finds none.
    #[cold]
    pub(super) fn free_gaps(&mut self) -> bool {
        let before = self.slabs.gap_bytes();
        let windows = self.chunks.totals().mapped / WINDOW + 2 * self.chunks.segments().count();
        for _ in (0..windows).filter(|_| before > 0) {
            let later = self
                .chunks
                .segments()
                .filter(|range| range.end() > self.gap_cursor);
            let Some(segment) = later.min_by_key(|range| range.address()) else {
                self.gap_cursor = 0;
                continue;
            };
            let start = segment.address().max(self.gap_cursor);
            self.gap_cursor = (start + 1).next_multiple_of(WINDOW).min(segment.end());
            let span = Span::new(start, self.gap_cursor);
            // SAFETY: the span is whole granules of this arena, whose slabs the page map describes.
            unsafe { (self.slabs).free_gaps(&mut self.chunks, page_map::describe, span) };
            if self.slabs.gap_bytes() < before {
                return true;
            }
        }
        false
    }

    /// The blocks in the transfer cache for `class`.
    #[inline]
    pub(crate) fn transferred(&self, class: SizeClass) -> &[Block] {
        self.transfer[class.index()].blocks()
    }

    /// Keeps all of `blocks` in the transfer cache for `class`, or none.
    ///
    /// # Safety
    /// Each block is a free one of `class`, and is in no other cache if this returns true.
    #[inline]
    pub(super) unsafe fn put_transferred(&mut self, class: SizeClass, blocks: &[Block]) -> bool {
        let bytes = blocks.len() * class.size();
        if self.in_transfer + bytes > MOST_IN_TRANSFER {
            return false;
        }
        if !self.transfer[class.index()].has_storage() {
            let capacity: usize = ((512 << 10) >> class.size().max(1).ilog2()).clamp(64, 2048);
            let layout = ChunkLayout::block(capacity * size_of::<Block>(), 1);
            let Some(storage) = layout.and_then(|layout| self.allocate_internal(layout)) else {
                return false;
            };
            // SAFETY: the storage was just allocated, with room for that many.
            unsafe { self.transfer[class.index()].set_storage(storage, capacity as u32) };
        }
        let kept = self.transfer[class.index()].put(blocks);
        self.in_transfer += if kept { bytes } else { 0 };
        kept
    }

    /// Moves blocks from the transfer cache for `class` into `slots`, and returns those.
    #[inline]
    pub(crate) fn take_transferred<'a>(
        &mut self,
        class: SizeClass,
        slots: &'a mut [MaybeUninit<Block>],
    ) -> &'a mut [Block] {
        let taken = self.transfer[class.index()].take(slots);
        self.in_transfer -= taken.len() * class.size();
        taken
    }

    /// Frees the storage of the transfer cache for `class`, if that holds no block.
    pub(super) fn free_transfer_storage(&mut self, class: SizeClass) {
        if let Some(storage) = self.transfer[class.index()].take_storage() {
            // SAFETY: `put_transferred` allocated it here, and the cache has let go of it.
            unsafe { self.free_internal(storage) };
        }
    }

    /// Allocates for the heap's own use.
    #[inline(never)]
    pub(super) fn allocate_internal(&mut self, layout: ChunkLayout) -> Option<Block> {
        let chunk = self.chunks.allocate(layout, role::INTERNAL)?.chunk();
        self.internal += chunk.size();
        Some(chunk.block())
    }

    /// # Safety
    /// `block` came from [`allocate_internal`](Self::allocate_internal) here, and is not used again.
    #[inline(never)]
    pub(super) unsafe fn free_internal(&mut self, block: Block) {
        // SAFETY: an internal block is that of a chunk of this arena.
        unsafe {
            let chunk = Chunk::of_block(block);
            debug_assert!(chunk.role() == role::INTERNAL);
            self.internal -= chunk.size();
            self.chunks.free(chunk);
        }
    }
}

/// Gives an empty slab `tag`, and frees it. Out of line, to keep the loop over blocks tight.
///
/// # Safety
/// `slab` was of `class` and has left `slabs`, whose memory is from `chunks`, whose tag is `tag`.
#[inline(never)]
unsafe fn free_slab(
    slabs: &mut SlabPool,
    chunks: &mut ChunkPool,
    slab: Slab,
    class: SizeClass,
    tag: Tag,
) {
    // SAFETY: the slab is the caller's, and becomes part of an ordinary free chunk.
    unsafe {
        page_map::set(slab.start().addr(), class.geometry().bytes as usize, tag);
        slabs.free_slab(chunks, page_map::describe, slab, class);
    }
}
