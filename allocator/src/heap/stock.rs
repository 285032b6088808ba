//! Everything that one arena's lock guards: its chunks, its slabs and its depots.
//!
//! This ties the plain structures to the page map. It makes no system call and sends no event.

use core::mem::MaybeUninit;

use super::depot::Depot;
use super::paging::Paging;
use super::release::Retention;
use super::tag::{Tag, slab_owner};
use super::{guard, page_map, role, watch};
use crate::arena::{Arena, Chunk, Request};
use crate::slab::{Block, Pool, SizeClass};

/// The most bytes that wait in the depots of one arena.
const DEPOT_BYTES: usize = 1 << 20;
/// Classes lend to each other once this much, plus a share of the arena, is free in slabs.
const IDLE_IN_SLABS: usize = 1 << 20;
/// After this many bytes have been lent, the next class in need gets a slab.
const BORROWED_PER_SLAB: usize = 512 << 10;

/// Zero bytes are the empty stock of arena 0.
#[repr(C)]
pub(super) struct Stock {
    pub(super) index: u8,
    /// The bytes in the blocks of all depots.
    pub(super) deposited: usize,
    /// The bytes in chunks that hold the heap's own records.
    pub(super) internal: usize,
    /// The bytes lent between classes since one last got a slab instead.
    borrowed: usize,
    /// How many of its blocks have been offered huge pages since those offers were last withdrawn.
    pub(super) huge_offers: usize,
    pub(super) retention: Retention,
    pub(super) paging: Paging,
    pub(super) pool: Pool,
    pub(super) depots: [Depot; SizeClass::END],
    pub(super) arena: Arena,
}

impl Stock {
    pub(super) const fn new() -> Self {
        Self {
            index: 0,
            deposited: 0,
            internal: 0,
            borrowed: 0,
            huge_offers: 0,
            retention: Retention::new(),
            paging: Paging::new(),
            pool: Pool::new(),
            depots: [const { Depot::new() }; SizeClass::END],
            arena: Arena::new(),
        }
    }

    /// The bytes in chunks that are not free.
    #[inline]
    pub(super) fn occupied(&self) -> usize {
        self.arena.totals().mapped - self.arena.totals().free
    }

    /// The resident bytes that could be handed out.
    #[inline]
    pub(super) fn spare(&self) -> usize {
        self.arena.totals().dirty + self.pool.free_bytes() + self.deposited
    }

    /// Finds a class whose slabs have blocks for a bin of the small `class`. That is its own, with
    /// a new slab if need be, unless slabs of a somewhat larger class lie idle, pinned by a few
    /// survivors. Fresh pages are used only if `fresh`.
    #[inline]
    pub(super) fn supplier(
        &mut self,
        class: SizeClass,
        count: usize,
        fresh: bool,
    ) -> Option<SizeClass> {
        if self.pool.available(class) > 0 {
            return Some(class);
        }
        let is_fragmented = self.pool.free_bytes() > IDLE_IN_SLABS + self.occupied() / 4;
        (is_fragmented.then(|| self.lender(class, count)).flatten())
            .or_else(|| self.add_slab(class, fresh).map(|()| class))
    }

    #[cold]
    fn lender(&mut self, class: SizeClass, count: usize) -> Option<SizeClass> {
        if watch::is_checking() {
            return None;
        }
        // A borrowed block is freed to its own class's bin, so a busy class needs some of its own.
        if self.borrowed >= BORROWED_PER_SLAB {
            self.borrowed = 0;
            return None;
        }
        let can_lend = |other: &SizeClass| {
            self.pool.available(*other) >= count * 2 && other.stands_in_for(class)
        };
        let larger = (class.index() + 1..=class.index() * 2).map_while(SizeClass::from_index);
        let lender = larger.take_while(|other| other.is_small()).find(can_lend)?;
        self.borrowed += count * class.size();
        Some(lender)
    }

    #[inline(never)]
    fn add_slab(&mut self, class: SizeClass, fresh: bool) -> Option<()> {
        let (geometry, tag) = (class.geometry(), Tag::slab(self.index, class));
        let tile = Request::tile(geometry.bytes as usize);
        let chunk = if fresh {
            self.paging.note_dense(geometry.bytes as usize);
            self.arena.allocate(tile, role::SLAB)?.chunk
        } else {
            self.arena.allocate_resident(tile, role::SLAB)?.chunk
        };
        page_map::set(chunk.address(), geometry.bytes as usize, tag);
        let slab = page_map::describe(chunk.address())?;
        // SAFETY: the chunk is a fresh tile, and the descriptor is the one for its address.
        unsafe {
            self.pool
                .add(class, chunk, slab, slab_owner(self.index, class));
            if watch::is_checking() {
                guard::stamp_slab(chunk, geometry);
            }
        }
        Some(())
    }

    /// Takes back those of `blocks` that are this arena's. The others are moved to the front;
    /// returns how many they are.
    ///
    /// # Safety
    /// Each block is a free one of `class`, and is in no bin or depot afterwards.
    #[inline]
    pub(super) unsafe fn release(&mut self, class: SizeClass, blocks: &mut [Block]) -> usize {
        let (arena, chunks) = (&mut self.arena, Tag::chunks(self.index));
        if class.is_small() {
            let retire = |chunk: Chunk| {
                // SAFETY: the slab was one of this arena's chunks, and none of its blocks is out.
                unsafe { free_slab(arena, chunk, class, chunks) }
            };
            let owner = slab_owner(self.index, class);
            // SAFETY: the caller's promise.
            return unsafe { (self.pool).give(class, owner, blocks, page_map::describe, retire) };
        }
        let mut strangers = 0;
        for index in 0..blocks.len() {
            if page_map::tag(blocks[index].addr().get()) == chunks {
                // SAFETY: the tag says that the block is this arena's; the caller gave it up.
                unsafe { arena.free(Chunk::of_block(blocks[index])) };
            } else {
                blocks.swap(strangers.min(index), index);
                strangers += 1;
            }
        }
        strangers
    }

    /// Keeps all of `blocks` in the depot for `class`, or none.
    #[inline]
    pub(super) fn deposit(&mut self, class: SizeClass, blocks: &[Block]) -> bool {
        let bytes = blocks.len() * class.size();
        if self.deposited + bytes > DEPOT_BYTES {
            return false;
        }
        if !self.depots[class.index()].has_storage() {
            let capacity: usize = ((512 << 10) >> class.size().max(1).ilog2()).clamp(64, 2048);
            let Some(storage) = self.take_internal(capacity * size_of::<Block>(), 1) else {
                return false;
            };
            // SAFETY: the storage was just allocated, with room for that many.
            unsafe { self.depots[class.index()].house(storage, capacity as u32) };
        }
        let kept = self.depots[class.index()].put(blocks);
        self.deposited += if kept { bytes } else { 0 };
        kept
    }

    /// Moves blocks from the depot for `class` into `slots`, and returns how many there were.
    #[inline]
    pub(super) fn withdraw(&mut self, class: SizeClass, slots: &mut [MaybeUninit<Block>]) -> usize {
        let count = self.depots[class.index()].take(slots);
        self.deposited -= count * class.size();
        count
    }

    /// Allocates for the heap's own use.
    #[inline(never)]
    pub(super) fn take_internal(&mut self, bytes: usize, align: usize) -> Option<Block> {
        let request = Request::block(bytes, align);
        let chunk = self.arena.allocate(request, role::INTERNAL)?.chunk;
        self.internal += chunk.size();
        Some(chunk.block())
    }

    /// # Safety
    /// `block` came from [`take_internal`](Self::take_internal) here, and is not used again.
    #[inline(never)]
    pub(super) unsafe fn free_internal(&mut self, block: Block) {
        // SAFETY: the caller's promise.
        unsafe {
            let chunk = Chunk::of_block(block);
            self.internal -= chunk.size();
            self.arena.free(chunk);
        }
    }
}

/// Gives the granules of an empty slab `tag`, and frees it. Out of line, to keep the loop over
/// blocks tight.
///
/// # Safety
/// As for [`Arena::free`].
#[inline(never)]
unsafe fn free_slab(arena: &mut Arena, chunk: Chunk, class: SizeClass, tag: Tag) {
    page_map::set(chunk.address(), class.geometry().bytes as usize, tag);
    // SAFETY: the caller's promise.
    unsafe { arena.free(chunk) }
}
