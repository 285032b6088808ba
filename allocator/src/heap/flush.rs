//! Blocks that have a class, when the thread's bin will not take them.

use core::ptr;
use core::sync::atomic::Ordering::Relaxed;

use super::affinity::arena_of;
use super::shard::{self, Shard};
use super::{page_map, refill, release, role};
use crate::arena::Chunk;
use crate::fault::Fault;
use crate::slab::{Block, SizeClass};
use crate::thread::{self, Bin, Cache, Pace};

/// A thread keeps this much in middle blocks, plus a share of its arena.
const MIDDLE_BYTES: usize = 1 << 20;

/// A `free` sends no more blocks than this back to their slabs, which bounds how long it takes.
const MOST_AT_ONCE: usize = 128;

/// Keeps `block` in `bin`.
///
/// # Safety
/// Here and below: the program has given `block` up, and `bin` is the calling thread's for it.
#[inline(always)]
pub(super) unsafe fn keep(block: Block, bin: &Bin) {
    if !bin.push(block) {
        // SAFETY: the caller's promise.
        unsafe { overflow(block, bin) }
    }
}

/// Keeps a middle block, whichever arena it is from.
///
/// # Safety
/// As for [`keep`], for the block of `chunk`.
#[inline(always)]
pub(super) unsafe fn keep_middle(cache: &Cache, class: SizeClass, chunk: Chunk) {
    chunk.set_role(role::cached(class));
    let room = cache.middle_room.get().wrapping_sub(class.size() as isize);
    cache.middle_room.set(room);
    if room < 0 || !cache.bin(class).push(chunk.block()) {
        // SAFETY: the caller's promise.
        unsafe { overflow(chunk.block(), cache.bin(class)) }
    }
}

/// Makes room for `block` in its bin, or just renews the bin's credit, and does the housekeeping.
///
/// # Safety
/// As for [`keep`].
#[cold]
#[inline(never)]
unsafe extern "C" fn overflow(block: Block, bin: &Bin) {
    if bin.has_on_top(block) {
        Fault::DoubleFree.stop(block.addr().get());
    }
    let Some((cache, (class, outbound))) =
        thread::cache().and_then(|cache| Some((cache, cache.class_of(bin)?)))
    else {
        // Only the bin for size 0 has no class.
        Fault::WrongSize.stop(block.addr().get())
    };
    if cache.middle_room.get() < 0 {
        limit_middle(cache);
    }
    let capacity = bin.capacity();
    let is_growing = capacity < Pace::usual_capacity(class);
    if outbound {
        bin.pace.stay_calm();
        drain(cache, class, bin, 0, Route::ViaDepot);
    } else if !is_growing && capacity - bin.length() < (capacity / 4).min(MOST_AT_ONCE) {
        // In a long run of frees none of the blocks is wanted. Otherwise the newest are.
        let is_run = bin.pace.overflow();
        let count = if is_run { capacity } else { capacity / 2 };
        if count > MOST_AT_ONCE || is_run {
            let (count, own) = (count.min(MOST_AT_ONCE), Some(arena_of(cache)));
            // SAFETY: as in `drain`.
            unsafe { bin.skim(count, |blocks| send_home(class, blocks, own)) };
        } else {
            drain(cache, class, bin, bin.length() - count, Route::ViaDepot);
        }
    } else {
        bin.pace.stay_calm();
    }
    if is_growing {
        refill::resize(cache, bin, Pace::next_capacity(class, capacity));
    }
    release::after_free(Some(cache));
    // The block goes in last, so that it is on top if it is freed again at once.
    bin.renew_credit();
    if !bin.push(block) {
        bin.renew_credit();
        // SAFETY: the caller's promise.
        unsafe { send_home(class, &mut [block], None) };
    }
}

/// Brings the middle bins well under their limit in bytes, and counts the room anew.
#[cold]
fn limit_middle(cache: &Cache) {
    let shard = arena_of(cache);
    let share = shard.gauges.occupied.load(Relaxed) / 32;
    let limit = (MIDDLE_BYTES + share) / shard.threads().clamp(1, 4) as usize;
    let middle = || SizeClass::all().skip(SizeClass::SMALL_END - 1);
    let bytes = |class: SizeClass| cache.bin(class).length() * class.size();
    let mut held: usize = middle().map(bytes).sum();
    while held > limit - limit / 4 {
        let Some(fullest) = middle().max_by_key(|&class| bytes(class)) else {
            break;
        };
        let bin = cache.bin(fullest);
        held -= bytes(fullest);
        drain(cache, fullest, bin, bin.length() / 2, Route::ViaDepot);
        held += bytes(fullest);
    }
    cache.middle_room.set((limit - held) as isize);
}

/// How blocks of other arenas get back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Route {
    /// Quickly, to be used again as they are.
    ViaDepot,
    /// All the way into their slabs and arenas.
    Direct,
}

/// Sends home all but the newest `keep` blocks of `bin`.
#[inline]
pub(super) fn drain(cache: &Cache, class: SizeClass, bin: &Bin, keep: usize, route: Route) {
    let sender = (route == Route::ViaDepot).then(|| arena_of(cache));
    // SAFETY: the bin's blocks are free ones of its class, and sending them allocates nothing.
    unsafe { bin.drain(keep, |blocks| send_home(class, blocks, sender)) }
}

/// Returns `blocks` to their arenas. With a `sender`, those of others may be left in a depot.
///
/// # Safety
/// Each block is a free one of `class`, and is in no bin or depot afterwards.
#[inline(never)]
pub(super) unsafe fn send_home(class: SizeClass, mut blocks: &mut [Block], sender: Option<&Shard>) {
    while let Some(&first) = blocks.first() {
        let shard = shard::owner(first);
        // A bin may hold blocks that another class lent it.
        let actual = page_map::tag(first.addr().get()).class();
        let actual = actual.filter(|actual| actual.stands_in_for(class));
        let wanted = sender.is_some_and(|sender| !ptr::eq(sender, shard)) && shard.threads() > 0;
        let mut stock = shard.stock.lock();
        let left = if wanted && stock.deposit(class, blocks) {
            0
        } else {
            // SAFETY: the caller's promise.
            unsafe { stock.release(actual.unwrap_or(class), blocks) }
        };
        release::note_freed(shard, &stock);
        drop(stock);
        if left == blocks.len() {
            // Its own arena has no slab of this class there: it was freed before, or as another size.
            Fault::DoubleFree.stop(first.addr().get());
        }
        blocks = blocks.get_mut(..left).unwrap_or_default();
    }
}
