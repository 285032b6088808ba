//! What a heap publishes. Whatever changes these types, or what they describe, needs a new
//! [`Directory::VERSION`].
//!
//! Rust lays out the heap's own types as it likes, so their fields are found by offsets.

use core::sync::atomic::{AtomicU8, AtomicU64};

use super::memory::Plain;
use crate::sampling::{AddressMap, Entry};
use crate::stack::Stacks;

/// One more than the number of size classes. There is no class 0.
pub const CLASSES: usize = 137;
/// A profile has fewer live samples than this.
pub const MOST_SAMPLES: usize = 1 << 20;
/// A profile that was asked for from outside ends when the [`Request`] is this many milliseconds old.
pub const LEASE_MS: u64 = 10_000;

/// A static in the writable data of the file that holds the heap. The command searches for it there.
#[repr(C)]
pub struct Directory {
    /// [`Self::MAGIC`]. This and the next two fields are the same in every version.
    pub magic: [u8; 16],
    /// Its own address, once the heap has started. That tells it from a copy of the magic.
    pub own_address: AtomicU64,
    /// [`Self::VERSION`].
    pub version: u64,
    /// Set with `own_address`.
    pub page_size: AtomicU64,
    /// The first arena.
    pub first_arena: *const u8,
    /// 128 pointers, of which the second and later are the other arenas, up to a null.
    pub arenas: *const u8,
    /// The root of the page map.
    pub page_map: *const u8,
    /// The registry of caches.
    pub caches: *const u8,
    /// How many direct maps there are, and then their bytes.
    pub direct: *const u8,
    /// [`CLASSES`] of them.
    pub classes: *const ClassLayout,
    /// The heap's totals.
    pub counters: *const Counters,
    /// The byte that the slow path looks at. 255 says that the request is new.
    pub is_asked: *const AtomicU8,
    /// For the command to write.
    pub request: *const Request,
    /// The state of the profile.
    pub status: *const Status,
    /// Offsets in an arena.
    pub arena: ArenaLayout,
    /// Offsets in a cache.
    pub cache: CacheLayout,
}

impl Directory {
    /// What a directory starts with.
    pub const MAGIC: [u8; 16] = *b"\x89tapmalloc heap\n";
    /// The version of all that this module describes.
    pub const VERSION: u64 = 1;
}

// SAFETY: its pointers are used only as addresses, through `Memory`.
unsafe impl Sync for Directory {}
// SAFETY: it is numbers and raw pointers, with an even number of 32-bit ones.
unsafe impl Plain for Directory {}

/// Where an arena's 64-bit counters are, and a slab descriptor's 16-bit ones.
#[repr(C)]
pub struct ArenaLayout {
    /// Not an offset: the bytes of an arena's own record.
    pub size: u32,
    /// Bytes in its segments.
    pub mapped: u32,
    /// Bytes in free chunks.
    pub free: u32,
    /// Those of them that could be purged.
    pub dirty: u32,
    /// Those that are resident and could not.
    pub remnants: u32,
    /// Bytes in the heap's own chunks.
    pub internal: u32,
    /// Bytes in the gaps of runs.
    pub gaps: u32,
    /// Pages that were purged inside slabs.
    pub purged_pages: u32,
    /// Two 32-bit counts, whose wrapping sum is the blocks that have no class.
    pub plain_chunks: [u32; 2],
    /// Not an offset: the bytes of a descriptor.
    pub descriptor_size: u32,
    /// A slab's free blocks.
    pub slab_free: u32,
    /// Its purged pages.
    pub slab_purged_pages: u32,
    /// Not an offset: the bytes that a descriptor and a tag of the page map stand for.
    pub granule: u32,
}

/// A size class, and where an arena keeps its counters.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ClassLayout {
    /// The bytes of a block.
    pub size: u32,
    /// The bytes of a slab, or 0 if its blocks are chunks.
    pub slab_size: u32,
    /// The blocks of a slab.
    pub capacity: u32,
    /// The resident bytes of a slab that are in no block.
    pub slack: u32,
    /// With slabs: how many, in 32 bits, and their free blocks, in 64. Otherwise two 32-bit counts, whose
    /// wrapping sum is its chunks.
    pub counts: [u32; 2],
    /// The blocks in the transfer cache, in 32 bits.
    pub transferred: u32,
    /// The mean bytes that its blocks have more than was asked, in 256ths and 32 bits.
    pub rounding: u32,
}

// SAFETY: it is numbers of one size.
unsafe impl Plain for ClassLayout {}

/// Where the registry keeps its caches, and those their blocks.
#[repr(C)]
pub struct CacheLayout {
    /// In the registry: the heads of its lists.
    pub lists: u32,
    /// Not an offset: how many lists.
    pub list_count: u32,
    /// In the registry: the frees of caches that are gone.
    pub retired_frees: u32,
    /// In a cache: the next in its list.
    pub next: u32,
    /// A byte that is set if its bins have been emptied behind their back.
    pub is_claimed: u32,
    /// Its frees, plus the credit that its bins have left.
    pub grants: u32,
    /// A bin for each class, and then some more for the first classes again.
    pub bins: u32,
    /// Not an offset: how many bins.
    pub bin_count: u32,
    /// Not an offset: the bytes of a bin.
    pub bin_size: u32,
    /// In a bin: the start and end of its pointers to blocks.
    pub top_and_end: [u32; 2],
    /// Its credit, in 32 bits and signed.
    pub credit: u32,
    /// Its withheld credit, in 16 bits.
    pub withheld: u32,
    /// Not an offset: the most blocks that a bin holds.
    pub most_in_bin: u32,
}

/// Totals since the start of the process.
#[derive(Default)]
#[repr(C)]
pub struct Counters {
    /// By threads that had no cache.
    pub frees: AtomicU64,
    /// Not a total: the untouched room that growing direct maps have now.
    pub spare_bytes: AtomicU64,
    /// Calls that gave pages back and kept the addresses.
    pub purges: AtomicU64,
    /// The bytes that they covered.
    pub purged_bytes: AtomicU64,
    /// Calls that mapped, unmapped, purged, prefaulted or advised on pages.
    pub system_calls: AtomicU64,
}

// SAFETY: it is numbers of one size.
unsafe impl Plain for Counters {}

/// What the command asks for. The heap accepts any values.
#[repr(C)]
pub struct Request {
    /// Tells one run of the command from another.
    pub ticket: AtomicU64,
    /// The sample interval, or 0 to stop.
    pub interval: AtomicU64,
}

/// The state of a heap's profile.
#[repr(C)]
pub struct Status {
    /// When the profile began, in nanoseconds since 1970; or 0 if there is none.
    pub start: AtomicU64,
    /// That of the [`Request`] that began it, or 0 if the program did.
    pub ticket: AtomicU64,
    /// The sample interval.
    pub interval: AtomicU64,
    /// The address of its [`Stacks`].
    pub stacks: AtomicU64,
    /// The address of its [`Allocated`].
    pub allocated: AtomicU64,
    /// The address of its [`Samples`].
    pub samples: AtomicU64,
    /// Samples whose stack there was no room for.
    pub lost_stacks: AtomicU64,
    /// Samples that there was no room for.
    pub lost_samples: AtomicU64,
    /// The ticket of the last request that failed for lack of memory.
    pub refused: AtomicU64,
}

// SAFETY: it is numbers of one size.
unsafe impl Plain for Status {}

/// For each stack, the estimated blocks and bytes that it has allocated.
pub type Allocated = [[f64; 2]; Stacks::MOST_FRAMES];

/// The live samples.
pub type Samples = AddressMap<Sample, MOST_SAMPLES>;

/// A live block that was picked.
#[derive(Clone, Copy, Default)]
#[repr(C, packed(4))]
pub struct Sample {
    /// Its number in the profile's [`Stacks`].
    pub stack: u32,
    /// The bytes that were asked for.
    pub size: u64,
    /// What it lies in.
    pub shape: Shape,
    /// How many blocks it stands for, or 0 if it is no part of the profile.
    pub weight: f32,
    /// The class, if it lies in a slab.
    pub class: u16,
    /// Not 0 if it is part of a trace.
    pub is_recorded: u16,
}

// SAFETY: a key, a link and a sample are numbers that follow one another with no gap.
unsafe impl Plain for Entry<Sample> {}
const _: () = assert!(size_of::<Entry<Sample>>() == 40 && size_of::<Directory>() == 232);

/// What a sample lies in: the address of a slab's descriptor, or one of the constants.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Shape(pub u64);

impl Shape {
    /// A chunk, whose header is before it.
    pub const CHUNK: Self = Self(1);
    /// Pages of its own.
    pub const PAGES: Self = Self(0);
}
