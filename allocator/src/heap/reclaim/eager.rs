//! Purges that do not wait for decay.

use core::sync::atomic::Ordering::Relaxed;

use super::purge;
use crate::config::Key;
use crate::heap::central::retention::{self, IS_OVER};
use crate::heap::central::{Arena, free, table};
use crate::heap::direct;
use crate::heap::tcache::{self, gc};
use crate::heap::vm::pages::{Caller, may_release};

/// An arena makes way only if it can spare this many dirty bytes, and keep as many.
const WORTH_MAKING_WAY: usize = 512 << 10;
/// Smaller chunks are left to decay. In a run of frees they soon merge, and each would cost a call.
const LEAST_CHUNK: usize = 128 << 10;
/// A purge goes this far under the allowance: enough to be worth a call, and quick to give back.
const SLICE: usize = 2 << 20;
/// How often one call tries. Other threads may be freeing all the while, and then go on themselves.
const ROUNDS: usize = 3;

/// Brings the excess of the process a little under its allowance. See [`retention`].
#[cold]
pub(super) fn purge_excess() {
    for _ in 0..ROUNDS {
        if !IS_OVER.load(Relaxed) || !may_release(Caller::Freeing) || !IS_OVER.swap(false, Relaxed)
        {
            return;
        }
        let (mut total, mut reused, mut arenas) = (0, 0, 0);
        for (excess, fallen) in table::all().map(|arena| arena.state.lock().settle()) {
            (total, reused, arenas) = (total + excess, reused + fallen, arenas + 1);
        }
        retention::earn(reused, table::occupied() + reused);
        if total > retention::allowance() {
            let wanted = total - retention::allowance().saturating_sub(SLICE);
            let mut purged = 0;
            // Those with the most go first, which takes the fewest calls.
            for least in [total / arenas.max(1), 0] {
                for arena in table::all() {
                    purged += purge_arena(arena, least, wanted.saturating_sub(purged));
                }
            }
            total = total.saturating_sub(purged);
        }
        retention::note_left(total);
        // Settling has raised the flag again, for the excess that has now been dealt with.
        IS_OVER.store(false, Relaxed);
        retention::check_excess();
    }
}

/// Purges up to `bytes` of the arena's excess, if that is over `least`. Returns how many went.
fn purge_arena(arena: &Arena, least: usize, bytes: usize) -> usize {
    if bytes == 0 || arena.gauges.dirty.load(Relaxed) < least {
        return 0;
    }
    let state = arena.state.lock();
    let (dirty, share) = (
        state.chunks.totals().dirty,
        retention::share(&state.chunks, &state.slabs),
    );
    drop(state);
    let Some(excess) = dirty
        .checked_sub(share)
        .filter(|&excess| excess >= least.max(1))
    else {
        return 0;
    };
    // Going a little under its share keeps the next free from coming here again.
    let bytes = if excess <= bytes {
        excess + (share / 4).min(SLICE)
    } else {
        bytes
    };
    let purged = purge::some(
        arena,
        bytes,
        Key::TrimThreshold.get().map_or(LEAST_CHUNK, |_| 0),
    );
    retention::note_purged(purged);
    purged
}

/// Purges up to `bytes` of dirty pages, because as many fresh ones are being taken for a direct map.
pub(crate) fn make_way(mut bytes: usize) {
    let kept = Key::TrimThreshold.get().unwrap_or(WORTH_MAKING_WAY);
    for arena in table::all().filter(|it| it.gauges.dirty.load(Relaxed) > 2 * WORTH_MAKING_WAY) {
        let dirty = arena.state.lock().chunks.totals().dirty;
        let ahead = arena.gauges.ahead.load(Relaxed);
        let excess = dirty.saturating_sub(kept.max(ahead)).min(bytes);
        if excess >= WORTH_MAKING_WAY && may_release(Caller::Allocating) {
            bytes = bytes.saturating_sub(purge::some(arena, excess, 0));
        }
    }
}

/// Empties every cache and gives back all that can be, but for `pad` bytes at the top of each arena.
/// Returns how many resident bytes that was.
pub(crate) fn trim(caller: Caller, pad: usize) -> usize {
    tcache::visit(|cache| cache.into_iter().for_each(gc::empty));
    gc::empty_others(false);
    table::all().for_each(free::drain_transfer_caches);
    if !may_release(caller) {
        return 0;
    }
    direct::unmap_deferred();
    retention::start_over();
    table::all().map(|arena| purge::all(arena, pad)).sum()
}
