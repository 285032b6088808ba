//! What the layers above remember of a block, for its report.

use core::sync::atomic::{AtomicPtr, Ordering::Acquire, Ordering::Release};
use core::{mem, ptr};

use tapmalloc_trace::Stacks;

/// An allocation or a free.
#[derive(Clone, Copy)]
pub(crate) struct Deed {
    /// The kernel's id of the thread, or 0 if that is not known.
    pub(crate) thread: u32,
    /// Its number among the history's stacks, or 0 if it was not kept.
    pub(crate) stack: u32,
}

/// The life of one block.
#[derive(Clone, Copy)]
pub(crate) struct History {
    pub(crate) start: usize,
    pub(crate) size: usize,
    pub(crate) allocated: Deed,
    pub(crate) freed: Option<Deed>,
    pub(crate) stacks: &'static Stacks,
}

/// Finds the block at or near an address. It is called at a crash, so it waits for no lock.
type Recall = fn(usize) -> Option<History>;

/// Who remembers blocks, in the order in which they are asked.
#[derive(Clone, Copy)]
pub(crate) enum Source {
    GuardedBlocks,
    #[cfg_attr(not(feature = "record"), allow(dead_code))]
    LeakCheck,
}

/// A [`Recall`] or null, for each source.
static SOURCES: [AtomicPtr<()>; 2] = [const { AtomicPtr::new(ptr::null_mut()) }; 2];

impl Source {
    /// From now on, reports ask `recall`.
    pub(crate) fn set(self, recall: Recall) {
        SOURCES[self as usize].store(recall as *mut (), Release);
    }
}

impl History {
    pub(super) fn of(address: usize) -> Option<Self> {
        SOURCES.iter().find_map(|source| {
            // SAFETY: it is null, or what `set` stored.
            let recall: Option<Recall> = unsafe { mem::transmute(source.load(Acquire)) };
            recall?(address)
        })
    }
}
