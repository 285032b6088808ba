//! The heap's statistics.

mod types;

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub use self::types::{ClassStats, Stats};
use crate::heap::survey::survey;

/// Returns the heap's figures. It takes each arena's lock in turn, and walks no blocks: the time follows
/// the number of threads, and not the size of the heap.
///
/// ```
/// #[global_allocator]
/// static GLOBAL: tapmalloc::Tapmalloc = tapmalloc::Tapmalloc;
///
/// let before = tapmalloc::stats().in_use;
/// let buffer = std::hint::black_box(vec![0_u8; 100_000]);
/// assert!(tapmalloc::stats().in_use >= before + buffer.len());
/// ```
pub fn stats() -> Stats {
    // Blocks in motion may be missed, and monitors take a total that falls for a restart.
    static MOST: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];
    let rising = |which: usize, total| MOST[which].fetch_max(total, Relaxed).max(total);
    let figures = survey().figures().unwrap_or_default();
    Stats {
        resident: figures.resident as usize,
        live: figures.live as usize,
        rounding: figures.rounding as usize,
        cached: figures.cached as usize,
        slab_free: figures.slab_free as usize,
        dirty: figures.dirty as usize,
        metadata: figures.metadata as usize,
        in_use: figures.in_use as usize,
        mapped: figures.mapped as usize,
        releasable: figures.releasable as usize,
        direct: figures.direct as usize,
        direct_blocks: figures.direct_blocks as usize,
        arenas: figures.arenas as usize,
        live_blocks: figures.live_blocks as usize,
        allocations: rising(0, figures.allocations),
        frees: rising(1, figures.frees),
        purges: figures.purges,
        purged: figures.purged,
        system_calls: figures.system_calls,
    }
}

/// Returns the figures of every size class, at one moment. Blocks above 64 KiB have no class, and nor have
/// those above 1 KiB that pile up, grow past 8 KiB or are sampled.
///
/// ```
/// #[global_allocator]
/// static GLOBAL: tapmalloc::Tapmalloc = tapmalloc::Tapmalloc;
///
/// for class in tapmalloc::class_stats().filter(|class| class.slabs > 0) {
///     println!("{} bytes: {}% full", class.size, 100 * class.live_blocks / class.slab_blocks);
/// }
/// ```
pub fn class_stats() -> impl Iterator<Item = ClassStats> {
    let survey = survey();
    (1..)
        .map_while(move |index| survey.class(index))
        .map(|class| ClassStats {
            size: class.size as usize,
            live_blocks: class.live_blocks as usize,
            cached_blocks: class.cached_blocks as usize,
            slabs: class.slabs as usize,
            slab_blocks: class.slab_blocks as usize,
            is_aligned: class.is_aligned,
        })
}
