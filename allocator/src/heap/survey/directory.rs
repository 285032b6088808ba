//! Where the heap's counters are. It is all constants, so that being askable costs nothing.

use core::mem::offset_of;
use core::ptr;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tapmalloc_trace::live::{ArenaLayout, CLASSES, CacheLayout, ClassLayout, Directory};

use crate::chunk::{ChunkPool, Totals};
use crate::heap::base::counters::COUNTERS;
use crate::heap::base::{CACHES, IS_ASKED, role};
use crate::heap::central::prefault::DENSE_BLOCK;
use crate::heap::central::{Arena, ArenaState, table};
use crate::heap::direct;
use crate::heap::sampler::{REQUEST, profile};
use crate::heap::vm::page_map;
use crate::os::memory::page_size;
use crate::slab::class::GRANULE;
use crate::slab::{Descriptor, SizeClass, SlabPool};
use crate::sync::Lock;
use crate::thread::{Cache, CacheBin, Registry, Sizing};

static_assertions::const_assert_eq!(CLASSES, SizeClass::END);

/// Offsets in an arena.
const STATE: usize = offset_of!(Arena, state) + Lock::<ArenaState>::VALUE_OFFSET;
const CHUNKS: usize = STATE + offset_of!(ArenaState, chunks);
const SLABS: usize = STATE + offset_of!(ArenaState, slabs);
const TOTALS: usize = CHUNKS + ChunkPool::TOTALS_OFFSET;

const fn chunks_with(role: u8) -> u32 {
    (CHUNKS + ChunkPool::count_offset(role)) as u32
}

const fn value_of<T>(lock: &Lock<T>) -> *const u8 {
    ptr::from_ref(lock)
        .cast::<u8>()
        .wrapping_add(Lock::<T>::VALUE_OFFSET)
}

const fn layout_of(class: SizeClass) -> ClassLayout {
    let of_chunks = ClassLayout {
        size: class.size() as u32,
        slab_size: 0,
        capacity: 0,
        slack: 0,
        counts: [
            chunks_with(role::live(class)),
            chunks_with(role::cached(class)),
        ],
        transferred: (STATE + ArenaState::transferred_offset(class)) as u32,
        rounding: (offset_of!(Arena, rounding) + class.index() * size_of::<u32>()) as u32,
    };
    if class.is_medium() {
        return of_chunks;
    }
    let (geometry, [slabs, free]) = (class.geometry(), SlabPool::count_offsets(class));
    ClassLayout {
        slab_size: geometry.bytes,
        capacity: geometry.capacity as u32,
        // A slab of large blocks is not prefaulted, so only its header touches its slack.
        slack: if class.size() > DENSE_BLOCK {
            4096
        } else {
            geometry.first
        },
        counts: [(SLABS + slabs) as u32, (SLABS + free) as u32],
        ..of_chunks
    }
}

static LAYOUTS: [ClassLayout; CLASSES] = {
    let mut layouts = [layout_of(SizeClass::small(1).unwrap()); CLASSES];
    let mut index = 1;
    while let Some(class) = SizeClass::from_index(index) {
        layouts[index] = layout_of(class);
        index += 1;
    }
    layouts
};

pub(super) static DIRECTORY: Directory = Directory {
    magic: Directory::MAGIC,
    own_address: AtomicU64::new(0),
    version: Directory::VERSION,
    page_size: AtomicU64::new(0),
    first_arena: (&raw const table::FIRST).cast(),
    arenas: (&raw const table::OTHERS).cast(),
    page_map: (&raw const page_map::ROOT).cast(),
    caches: value_of(&CACHES),
    direct: value_of(&direct::TOTALS),
    classes: LAYOUTS.as_ptr(),
    counters: &raw const COUNTERS,
    is_asked: &raw const IS_ASKED,
    request: &raw const REQUEST,
    status: &raw const profile::STATUS,
    arena: ArenaLayout {
        size: size_of::<Arena>() as u32,
        mapped: (TOTALS + offset_of!(Totals, mapped)) as u32,
        free: (TOTALS + offset_of!(Totals, free)) as u32,
        dirty: (TOTALS + offset_of!(Totals, dirty)) as u32,
        remnants: (TOTALS + offset_of!(Totals, remnants)) as u32,
        internal: (STATE + offset_of!(ArenaState, internal)) as u32,
        gaps: (SLABS + SlabPool::GAPS_OFFSET) as u32,
        purged_pages: (SLABS + SlabPool::PURGED_PAGES_OFFSET) as u32,
        plain_chunks: [chunks_with(role::PLAIN), chunks_with(role::HUGE_PAGES)],
        descriptor_size: size_of::<Descriptor>() as u32,
        slab_free: Descriptor::FREE_OFFSET as u32,
        slab_purged_pages: Descriptor::PURGED_PAGES_OFFSET as u32,
        granule: GRANULE as u32,
    },
    cache: CacheLayout {
        lists: Registry::LISTS_OFFSET as u32,
        list_count: Registry::LIST_COUNT as u32,
        retired_frees: Registry::RETIRED_FREES_OFFSET as u32,
        next: Cache::NEXT_OFFSET as u32,
        is_claimed: Cache::IS_CLAIMED_OFFSET as u32,
        grants: offset_of!(Cache, grants) as u32,
        bins: Cache::BINS_OFFSET as u32,
        bin_count: Cache::BIN_COUNT as u32,
        bin_size: size_of::<CacheBin>() as u32,
        top_and_end: [
            CacheBin::TOP_AND_END_OFFSETS[0] as u32,
            CacheBin::TOP_AND_END_OFFSETS[1] as u32,
        ],
        credit: CacheBin::CREDIT_OFFSET as u32,
        withheld: CacheBin::WITHHELD_OFFSET as u32,
        most_in_bin: Sizing::MOST as u32,
    },
};

/// Lets the command find this heap.
pub(crate) fn publish() {
    DIRECTORY.page_size.store(page_size() as u64, Relaxed);
    let address = (&raw const DIRECTORY).expose_provenance();
    DIRECTORY.own_address.store(address as u64, Relaxed);
}
