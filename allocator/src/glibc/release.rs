//! Gives blocks back to glibc, and reports their pages first unless `patch` mode sees its calls.
//!
//! Invariant: glibc releases only pages that lie wholly in free blocks, and each of those blocks
//! was announced, with every page that it touches, when it was freed.
//!
//! What a handler frees waits in a list for the next `free` outside a handler. Freeing it at once
//! would call that handler under its own lock, or glibc's malloc under glibc's.

use core::ffi::c_void;
use core::iter;
use core::ops::Range;
use core::ptr::{self, NonNull};
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::functions::{Block, Free, usable_size};
use crate::event::{Event, Flags, Kind, pages};
use crate::hub::{self, InFlight, Mode};

/// Blocks that handlers have freed, linked through their first words.
static WAITING: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());

/// Whether a call of [`free`] would have more than its own block to give back.
#[inline]
pub(crate) fn has_waiting() -> bool {
    !WAITING.load(Relaxed).is_null()
}

/// # Safety
/// `block` is a live block of glibc's.
unsafe fn pages_of(block: Block) -> Range<usize> {
    // SAFETY: the block is a live one of glibc's.
    pages::covering(block.addr(), unsafe { usable_size(block) })
}

fn announce(range: Range<usize>) -> Option<InFlight> {
    let is_needed = hub::wanted(Kind::VM_UNMAPPED) && (hub::get().status)().mode != Mode::Patch;
    let event = Event::of_pages(Kind::VM_UNMAPPED, range, Kind::FREE).with(Flags::TENTATIVE);
    (is_needed && event.size != 0).then(|| hub::announce(&event))
}

/// Runs `release`, which may free `block`, with the block's pages announced and in flight.
///
/// # Safety
/// `block` is a live block of glibc's.
pub(crate) unsafe fn announced<T>(block: Block, release: impl FnOnce() -> T) -> T {
    // SAFETY: the block is glibc's, and live until `release` runs.
    let _in_flight = announce(unsafe { pages_of(block) });
    release()
}

/// Frees `block` with `free`, now or once no handler is running.
///
/// # Safety
/// `block` is a live block of glibc's, and is given up. `free` ends in glibc's.
pub(crate) unsafe fn free(block: Block, free: Free) {
    // SAFETY: the block is glibc's and given up, and every block has room for a link.
    unsafe {
        if (hub::get().in_handler)() {
            let _ = WAITING.fetch_update(Release, Relaxed, |next| {
                block.cast::<Block>().write(next);
                Some(block)
            });
            return;
        }
        announced(block, || free(block));
        if has_waiting() {
            free_waiting(free);
        }
    }
}

/// Frees the waiting blocks under a few events, however many they are. With an event for each, a
/// handler that frees on every call would make the list grow without end.
///
/// # Safety
/// `free` ends in glibc's.
unsafe fn free_waiting(free: Free) {
    let first = NonNull::new(WAITING.swap(ptr::null_mut(), Acquire));
    // SAFETY: the list holds blocks that were given up, and this thread took all of it. Each link
    // is read before its block is yielded.
    unsafe {
        let next = |block: &NonNull<c_void>| NonNull::new(block.cast::<Block>().read());
        let blocks = || iter::successors(first, next).map(NonNull::as_ptr);
        let mut clusters = [const { 0..0 }; 4];
        // musl keeps zeros after the end of a block, and checks them. The link may lie over those.
        let unlink = |block: Block| block.cast::<Block>().replace(ptr::null_mut());
        for block in blocks() {
            let link = unlink(block);
            gather(&mut clusters, pages_of(block));
            block.cast::<Block>().write(link);
        }
        let _in_flight = clusters.map(announce);
        for block in blocks() {
            unlink(block);
            free(block);
        }
    }
}

/// Adds `range` to the cluster that grows the least by it.
fn gather(clusters: &mut [Range<usize>], range: Range<usize>) {
    let with = |cluster: &Range<usize>| pages::hull(cluster.clone(), range.clone());
    if let Some(cluster) = clusters
        .iter_mut()
        .min_by_key(|it| with(it).len() - it.len())
    {
        *cluster = with(cluster);
    }
}
