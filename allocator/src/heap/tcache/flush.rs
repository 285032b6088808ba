//! Sending blocks from a thread's cache back to the arenas.

use core::sync::atomic::Ordering::Relaxed;

use super::binding::arena_of;
use super::storage;
use crate::fault::Fault;
use crate::heap::central::{Arena, free, table};
use crate::slab::{Block, SizeClass};
use crate::thread::{Cache, CacheBin, Sizing};

/// A thread keeps this much in medium blocks, plus a share of its arena.
const MEDIUM_BYTES: usize = 1 << 20;
/// A `free` sends no more blocks than this back to their slabs, which bounds how long it takes.
const MOST_AT_ONCE: usize = 128;
/// With more arenas than this, a thread keeps little of a class that it only frees.
const FEW_ARENAS: u8 = 4;
/// What a bin holds while its thread bypasses the cache, if the process has one arena.
const BYPASS_BYTES: usize = 1 << 10;

/// The class of `bin`, which has refused `block`, and whether it is a remote bin.
#[inline]
pub(crate) fn class_of_refusal(cache: &Cache, bin: &CacheBin, block: Block) -> (SizeClass, bool) {
    if bin.has_on_top(block) {
        Fault::DoubleFree.stop(block.addr().get());
    }
    // Only the bin for size 0 has no class.
    (cache.class_of(bin)).unwrap_or_else(|| Fault::WrongSize.stop(block.addr().get()))
}

/// `bin` has spent all its credit. Flushes it if it is nearly full, or grows it if it is still small.
#[inline]
pub(crate) fn make_room(cache: &Cache, bin: &CacheBin, class: SizeClass, is_remote: bool) {
    if cache.medium_room.get() < 0 {
        limit_medium(cache);
    }
    let (capacity, own) = (bin.capacity(), Some(arena_of(cache)));
    let wanted = (bin.sizing.relay_capacity(class))
        .filter(|_| table::get(FEW_ARENAS).is_some())
        .unwrap_or(Sizing::usual_capacity(class));
    let is_growing = capacity < wanted;
    if is_remote {
        bin.sizing.note_idle_visit();
        all_but(0, cache, bin, own);
    } else if !is_growing && capacity - bin.length() < (capacity / 4).min(MOST_AT_ONCE) {
        // In a long run of frees none of the blocks is wanted. Otherwise the newest are.
        let is_run = bin.sizing.note_flush();
        let count = if is_run { capacity } else { capacity / 2 };
        if count > MOST_AT_ONCE || is_run {
            let count = count.min(MOST_AT_ONCE).min(bin.length());
            cache.run.note_flushed(count * class.size());
            // SAFETY: the bin's blocks are free ones of its class, and freeing them allocates nothing.
            unsafe {
                bin.flush_newest(&cache.grants, count, |blocks| {
                    free::blocks(class, blocks, own)
                })
            };
        } else {
            all_but(bin.length() - count, cache, bin, own);
        }
    } else {
        bin.sizing.note_idle_visit();
    }
    if is_growing {
        storage::resize(
            cache,
            bin,
            Sizing::next_capacity(class, capacity).min(wanted),
        );
    }
}

/// Empties `bin` near the end of a run of frees, and leaves it room for very few blocks, or none.
#[inline(never)]
pub(crate) fn bypass(cache: &Cache, bin: &CacheBin, class: SizeClass) {
    // Each block that stays may pin a slab, so all arenas share one small allowance.
    let capacity = BYPASS_BYTES / (class.size() * table::all().count()).max(1);
    cache.run.note_bypassed(bin.length().max(1) * class.size());
    all_but(0, cache, bin, None);
    if capacity == 0 {
        cache.run.note_flushed(class.size());
    }
    if bin.capacity() != capacity {
        storage::resize(cache, bin, capacity);
    }
}

/// Brings the medium bins well under their limit in bytes, and counts the room anew.
#[cold]
fn limit_medium(cache: &Cache) {
    let arena = arena_of(cache);
    let share = arena.gauges.occupied.load(Relaxed) / 32;
    let limit = (MEDIUM_BYTES + share) / arena.threads().clamp(1, 4) as usize;
    let medium = || (0..).map_while(SizeClass::nth_medium);
    let bytes = |class: SizeClass| cache.bin(class).length() * class.size();
    let mut held: usize = medium().map(bytes).sum();
    while held > limit - limit / 4 {
        let Some(fullest) = medium().max_by_key(|&class| bytes(class)) else {
            break;
        };
        let bin = cache.bin(fullest);
        held -= bytes(fullest);
        all_but(bin.length() / 2, cache, bin, Some(arena));
        held += bytes(fullest);
    }
    cache.medium_room.set((limit - held) as isize);
}

/// Flushes all but the newest `keep` blocks of `bin`. For `sender`, see [`free::blocks`].
#[inline]
pub(super) fn all_but(keep: usize, cache: &Cache, bin: &CacheBin, sender: Option<&Arena>) {
    if let Some((class, _)) = cache.class_of(bin) {
        (cache.run).note_flushed(bin.length().saturating_sub(keep) * class.size());
        // SAFETY: the bin's blocks are free ones of its class, and freeing them allocates nothing.
        unsafe {
            bin.flush_oldest(&cache.grants, keep, |blocks| {
                free::blocks(class, blocks, sender)
            })
        }
    }
}
