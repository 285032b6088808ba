//! The heaps that report here: one for each copy of the crate that has allocated.
//!
//! A heap introduces itself with the few calls that events need from it. The list only grows.

use core::ffi::c_void;
use core::ops::Range;
use core::sync::atomic::{AtomicPtr, Ordering::SeqCst};
use core::{iter, ptr};

use super::{Kind, wanted};
use crate::sync::Turn;

/// Takes the start and end of a mapping, and the context that came with it.
pub(crate) type Visit = unsafe extern "C" fn(usize, usize, *mut c_void);

type Walk = unsafe extern "C" fn(Visit, *mut c_void);

/// The calls that events need from a heap.
#[repr(C)]
pub(crate) struct Heap {
    /// Null until [`attach`].
    pub(crate) next: AtomicPtr<Heap>,
    /// Starts or stops the reporting of blocks.
    pub(crate) report_blocks: extern "C" fn(bool),
    /// Visits each of its mappings, with no lock held.
    pub(crate) each_mapping: Walk,
    /// Makes the releases that the calling thread had to defer.
    pub(crate) catch_up: extern "C" fn(),
    /// Visits the memory in which it keeps addresses of blocks. It takes no lock.
    pub(crate) each_own_range: Walk,
}

static FIRST: AtomicPtr<Heap> = AtomicPtr::new(ptr::null_mut());

pub(super) fn all() -> impl Iterator<Item = &'static Heap> {
    // SAFETY: each link is null or a `&'static Heap` that `attach` stored.
    let follow = |link: &AtomicPtr<Heap>| unsafe { link.load(SeqCst).as_ref() };
    iter::successors(follow(&FIRST), move |heap| follow(&heap.next))
}

/// Adds `heap`, which must not be in the list yet.
pub(crate) fn attach(heap: &'static Heap) {
    let _ = FIRST.fetch_update(SeqCst, SeqCst, |first| {
        heap.next.store(first, SeqCst);
        Some(ptr::from_ref(heap).cast_mut())
    });
    // A subscriber that this misses comes later, and finds the heap in the list.
    if wanted(Kind::BLOCKS) {
        refresh();
    }
}

/// Tells each heap whether block events have a subscriber.
pub(super) fn refresh() {
    static TURN: Turn = Turn::new();
    TURN.take(|| {
        let on = wanted(Kind::BLOCKS);
        all().for_each(|heap| (heap.report_blocks)(on));
    });
}

/// Visits the mappings of every heap.
pub(super) fn each_mapping(visit: &mut dyn FnMut(Range<usize>)) {
    walk_all(|heap| heap.each_mapping, visit);
}

/// Visits the memory in which any heap keeps addresses of blocks.
#[cfg(feature = "record")]
pub(crate) fn each_own_range(visit: &mut dyn FnMut(Range<usize>)) {
    walk_all(|heap| heap.each_own_range, visit);
}

fn walk_all(walk: fn(&Heap) -> Walk, mut visit: &mut dyn FnMut(Range<usize>)) {
    unsafe extern "C" fn forward(start: usize, end: usize, context: *mut c_void) {
        // SAFETY: the context is the `visit` below, which outlives the walk.
        unsafe { (*context.cast::<&mut dyn FnMut(Range<usize>)>())(start..end) }
    }
    for heap in all() {
        // SAFETY: `forward` is given the context that it expects.
        unsafe { walk(heap)(forward, (&raw mut visit).cast()) }
    }
}
