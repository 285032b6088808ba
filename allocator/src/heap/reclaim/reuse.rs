//! What a thread does when its arena has been taking fresh pages: it looks for resident ones to use
//! first, and learns whether to prefault. Nothing here releases pages or sends an event.

use core::sync::atomic::Ordering::Relaxed;

use crate::heap::central::{Arena, free, retention, table};
use crate::heap::tcache::{binding, gc};
use crate::heap::vm::density;
use crate::thread::Cache;

/// Acts on what an allocation from `arena` has noted in its gauges.
#[inline]
pub(crate) fn after_allocation(cache: Option<&Cache>, arena: &Arena) {
    if arena.gauges.was_contended.load(Relaxed) {
        arena.gauges.was_contended.store(false, Relaxed);
        cache.into_iter().for_each(binding::avoid_contention);
    }
    if arena.gauges.has_grown.load(Relaxed) {
        after_growth(cache, arena);
    }
}

#[cold]
fn after_growth(cache: Option<&Cache>, arena: &Arena) {
    let in_use = table::occupied();
    let mut guard = arena.state.lock();
    let state = &mut *guard;
    arena.gauges.has_grown.store(false, Relaxed);
    let growth = state.prefault.take_growth(&state.chunks);
    let (witnesses, in_transfer) = (state.prefault.take_witnesses(), state.in_transfer);
    state.prefault.is_main = state.occupied() > in_use / 4 * 3;
    let were_dense = state.prefault.are_large_dense;
    let tolerated = (256 << 10) + state.occupied() / 64;
    drop(guard);
    retention::note_growth(growth, in_use);
    if in_transfer > tolerated {
        free::drain_transfer_caches(arena);
    }
    if let Some(cache) = cache {
        gc::flush_surplus(cache, tolerated);
        binding::follow_spare_memory(cache, arena);
    }
    if let Some(witnesses) = witnesses {
        let are_dense = density::seem_written(&witnesses, were_dense);
        arena.state.lock().prefault.are_large_dense = are_dense;
    }
}
