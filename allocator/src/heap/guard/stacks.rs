//! The stacks at which guarded blocks were allocated and freed.
//!
//! A service meets new stacks for as long as it runs. So when the depot has grown to its limit it is
//! emptied, and a new *era* begins. Blocks from earlier eras then have no stack.

use core::cell::Cell;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use tapmalloc_trace::{Depot, Loader, Stacks};

use crate::crash::Deed;
use crate::heap::vm::pages;
use crate::os::memory::PageRange;
use crate::os::tls::thread_area;
use crate::os::{errno, memory, schedule, trap};
use crate::sync::{Slot, Turn};

/// The depot has room for this many distinct frames for each block that may be live.
const FRAMES_PER_BLOCK: usize = 256;
/// A stack's number has its era in the bits above these.
const STACK_BITS: u32 = Stacks::MOST_FRAMES.ilog2();

#[repr(C)]
struct Memory {
    depot: Depot,
    loader: Loader,
}

static MEMORY: Slot<Memory> = Slot::empty();
/// Its holder has the depot.
static TURN: Turn = Turn::new();
/// Set by that holder. If the next finds it set, it is a child that was forked halfway through a change.
static IS_CHANGING: AtomicBool = AtomicBool::new(false);
static ERA: AtomicU32 = AtomicU32::new(0);
static MOST_FRAMES: AtomicUsize = AtomicUsize::new(0);

// Not 0 while the thread is in `note`. A wrapper of a function that unwinding calls may allocate.
thread_area!(mod noting: Cell<usize>);

/// Makes a depot for a pool of `blocks`.
pub(super) fn create(blocks: usize) -> Option<()> {
    let memory = trap::reserve(0, size_of::<Memory>(), trap::OPEN)?.cast::<Memory>();
    refuse_huge_pages(memory);
    // SAFETY: the mapping is new, and so zeroed.
    unsafe { Loader::inspect_in_place(&raw mut (*memory.as_ptr()).loader) };
    // Some room is left for the deepest stack that can follow a look at the limit.
    let most = blocks.saturating_mul(FRAMES_PER_BLOCK);
    MOST_FRAMES.store(most.clamp(1 << 12, Stacks::MOST_FRAMES - 1024), Relaxed);
    MEMORY.publish(memory).then_some(())
}

/// They would make the sparse tables resident.
fn refuse_huge_pages(memory: NonNull<Memory>) {
    let range = PageRange::within(memory.cast(), size_of::<Memory>())
        .filter(|_| pages::may_refuse_huge_pages());
    range.inspect(|&range| _ = pages::set_huge_pages(range, false));
}

/// The calling thread and its stack, as one word.
pub(super) fn note() -> u64 {
    let stack = noting::with(|noting| {
        (noting.replace(1) == 0).then_some(())?;
        let stack = errno::preserve(|| TURN.take(capture));
        noting.set(0);
        stack
    });
    u64::from(schedule::thread_id()) << 32 | u64::from(stack.unwrap_or(0))
}

/// The caller holds the turn.
fn capture() -> Option<u32> {
    let memory = MEMORY.get()?.as_ptr();
    // SAFETY: the turn's holder has the depot, for which zeros are valid. A report may be reading its
    // stacks, for which any bytes are. The loader never changes.
    unsafe {
        let is_full = (*memory).depot.stacks().frames().len() > MOST_FRAMES.load(Relaxed);
        if IS_CHANGING.swap(true, Relaxed) || is_full {
            ERA.fetch_add(1, Relaxed);
            let whole = size_of::<Depot>() & !(memory::page_size() - 1);
            trap::renew(memory.addr()..memory.addr() + whole, trap::OPEN).then_some(())?;
            refuse_huge_pages(MEMORY.get()?);
            (memory.cast::<u8>().add(whole)).write_bytes(0, size_of::<Depot>() - whole);
        }
        (*memory).depot.forget_pages();
        let stack = (*memory).depot.capture(&(*memory).loader);
        IS_CHANGING.store(false, Release);
        Some(ERA.load(Relaxed) << STACK_BITS | stack?)
    }
}

/// What a word from [`note`] stands for among [`all`] stacks.
pub(super) fn deed(word: u64) -> Deed {
    let stack = word as u32 ^ ERA.load(Relaxed) << STACK_BITS;
    Deed {
        thread: (word >> 32) as u32,
        stack: if stack >> STACK_BITS == 0 { stack } else { 0 },
    }
}

/// For a report, which cannot wait for the turn.
pub(super) fn all() -> Option<&'static Stacks> {
    // SAFETY: the mapping lasts for good, and any bytes are valid stacks.
    Some(unsafe { MEMORY.get()?.as_ref() }.depot.stacks())
}

/// The addresses of the depot, whose copies of stack words may equal those of blocks.
pub(in crate::heap) fn range() -> core::ops::Range<usize> {
    let start = MEMORY.get().map(|memory| memory.addr().get());
    start.map_or(0..0, |start| start..start + size_of::<Memory>())
}
