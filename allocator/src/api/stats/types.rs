//! The heap's figures, as plain types that every target has.

/// What the heap holds, in bytes, and what it has done.
///
/// `resident` is the sum of the six figures that follow it. While other threads allocate, all are
/// approximate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[repr(C)]
pub struct Stats {
    /// The heap's part of RSS, if the program has written all that it allocated.
    pub resident: usize,
    /// What the program asked for, in the blocks that it has.
    pub live: usize,
    /// What those blocks have beyond that: headers, and sizes rounded up to a class. It is estimated from
    /// a sample of requests.
    pub rounding: usize,
    /// In free blocks that threads keep at hand, or that are on their way from one thread to another.
    pub cached: usize,
    /// Free and resident in slabs, where live blocks of the same class keep it from other uses.
    pub slab_free: usize,
    /// Free and resident elsewhere.
    pub dirty: usize,
    /// In the heap's own records.
    pub metadata: usize,
    /// In blocks that the program has: `live`, `rounding`, and any room for a direct map to grow into.
    pub in_use: usize,
    /// Mapped for blocks, whether or not it is resident: all arenas and direct maps.
    pub mapped: usize,
    /// The part of `dirty` that trimming would give back.
    pub releasable: usize,
    /// In blocks that have a mapping of their own. This is part of `in_use` and of `mapped`.
    pub direct: usize,
    /// How many blocks have a mapping of their own.
    pub direct_blocks: usize,
    /// How many arenas there are.
    pub arenas: usize,
    /// How many blocks the program has.
    pub live_blocks: usize,
    /// How many blocks have been allocated. A resize that copies is an allocation and a free.
    pub allocations: u64,
    /// How many have been freed.
    pub frees: u64,
    /// How many calls have given pages back to the kernel and kept their addresses.
    pub purges: u64,
    /// The bytes that those calls covered.
    pub purged: u64,
    /// How many system calls the heap has made on pages, purges included.
    pub system_calls: u64,
}

/// The blocks of one size class.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[repr(C)]
pub struct ClassStats {
    /// The bytes of a block.
    pub size: usize,
    /// How many blocks the program has.
    pub live_blocks: usize,
    /// How many are free in threads' caches.
    pub cached_blocks: usize,
    /// How many slabs there are. Classes above 1 KiB have none, unless they are aligned.
    pub slabs: usize,
    /// How many blocks those hold when they are full.
    pub slab_blocks: usize,
    /// Whether the class is for blocks that are aligned to 2 KiB or more.
    pub is_aligned: bool,
}
