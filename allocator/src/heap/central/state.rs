//! Everything that one arena's lock guards: its chunks, its slabs and its transfer caches.
//!
//! This ties those plain structures to the page map. It makes no system call and sends no event.

use core::mem::{self, MaybeUninit};

use super::loans::Loans;
use super::prefault::Prefault;
use super::retention::Retention;
use super::transfer::TransferCache;
use crate::chunk::{Chunk, ChunkLayout, ChunkPool};
use crate::heap::base::tag::slab_owner;
use crate::heap::base::{Mode, Tag, canary, role};
use crate::heap::vm::page_map;
use crate::slab::{Block, SizeClass, SlabPool};

/// The most bytes that wait in the transfer caches of one arena.
const MOST_IN_TRANSFER: usize = 1 << 20;
/// Classes lend to each other once this much, plus a quarter of the arena, is free in slabs.
const FRAGMENTED_FROM: usize = 1 << 20;
/// After this many bytes have been lent, the next class in need gets a slab.
const LENT_PER_SLAB: usize = 512 << 10;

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
    /// How many of its blocks have been offered huge pages since those offers were last withdrawn.
    pub(super) huge_page_offers: usize,
    pub(crate) loans: Loans,
    pub(crate) retention: Retention,
    pub(crate) prefault: Prefault,
    pub(crate) slabs: SlabPool,
    transfer: [TransferCache; SizeClass::END],
    pub(crate) chunks: ChunkPool,
}

impl ArenaState {
    pub(super) const fn new() -> Self {
        // SAFETY: each field says that zero bytes are its empty state.
        unsafe { mem::zeroed() }
    }

    /// The resident bytes that could be handed out.
    #[inline]
    pub(crate) fn spare(&self) -> usize {
        self.chunks.totals().dirty + self.slabs.free_bytes() + self.in_transfer
    }

    /// Finds a class whose slabs have blocks that serve the small `class`. That is the class itself,
    /// with a new slab if need be, unless a few survivors pin many slabs of a somewhat larger one.
    /// A new slab takes fresh pages only if `may_fault`.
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
        let is_fragmented = self.slabs.free_bytes() > FRAGMENTED_FROM + self.chunks.occupied() / 4;
        (is_fragmented.then(|| self.lender(class, count)).flatten())
            .or_else(|| self.add_slab(class, may_fault).map(|()| class))
    }

    #[cold]
    fn lender(&mut self, class: SizeClass, count: usize) -> Option<SizeClass> {
        // Canaries are placed by the class that was asked for.
        if Mode::CHECK.is_on() {
            return None;
        }
        // A borrowed block is freed to its own class's bin, so a busy class needs some of its own.
        if self.lent >= LENT_PER_SLAB {
            self.lent = 0;
            return None;
        }
        let can_lend = |other: &SizeClass| {
            self.slabs.available(*other) >= count * 2 && other.stands_in_for(class)
        };
        let larger = (class.index() + 1..=class.index() * 2).map_while(SizeClass::from_index);
        let lender = larger.take_while(|other| other.is_small()).find(can_lend)?;
        self.lent += count * class.size();
        Some(lender)
    }

    #[inline(never)]
    fn add_slab(&mut self, class: SizeClass, may_fault: bool) -> Option<()> {
        let (geometry, tile) = (class.geometry(), class.geometry().tile());
        let allocation = if may_fault {
            self.prefault.note_slab(tile.size());
            self.chunks.allocate(tile, role::SLAB)
        } else {
            self.chunks.allocate_resident(tile, role::SLAB)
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
        Some(())
    }

    /// Frees those of `blocks` that are this arena's. The others are moved to the front; returns
    /// how many they are.
    ///
    /// # Safety
    /// Each block is a free one of `class`, and is in no cache afterwards.
    #[inline]
    pub(super) unsafe fn free_own(&mut self, class: SizeClass, blocks: &mut [Block]) -> usize {
        let (chunks, tag) = (&mut self.chunks, Tag::chunks(self.index));
        if class.is_small() {
            // SAFETY: the slab was one of this arena's chunks, and none of its blocks is out.
            let retire = |chunk: Chunk| unsafe { free_slab(chunks, chunk, class, tag) };
            let owner = slab_owner(self.index, class);
            // SAFETY: the blocks are free ones of the class, and the caller forgets those taken.
            return unsafe { (self.slabs).give(class, owner, blocks, page_map::describe, retire) };
        }
        let mut remote = 0;
        for index in 0..blocks.len() {
            if page_map::tag(blocks[index].addr().get()) == tag {
                // SAFETY: the tag says that the block is this arena's; the caller gave it up.
                unsafe { chunks.free(Chunk::of_block(blocks[index])) };
            } else {
                blocks.swap(remote.min(index), index);
                remote += 1;
            }
        }
        remote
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
/// `chunk` is a slab of `class` from `chunks`, whose tag is `tag`, and none of its blocks is out.
#[inline(never)]
unsafe fn free_slab(chunks: &mut ChunkPool, chunk: Chunk, class: SizeClass, tag: Tag) {
    debug_assert!(chunk.role() == role::SLAB);
    // SAFETY: the slab is the caller's, and becomes an ordinary free chunk.
    unsafe {
        page_map::set(chunk.address(), class.geometry().bytes as usize, tag);
        chunks.free(chunk);
    }
}
