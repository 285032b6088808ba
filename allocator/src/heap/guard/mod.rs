//! Blocks between guard pages, for `TAPMALLOC_GUARD`, after GWP-ASan.
//!
//! To the layers above, this is one more place that a block comes from. While it is off, the fast
//! paths know nothing of it, and a slow path reads one word.
//!
//! | Module | Its job |
//! |---|---|
//! | `stacks` | Captures the stacks of allocations and frees, in bounded memory |
//! | `slot` | One block's place, state and history |
//! | `pool` | The slots, and which is used next |
//! | `budget` | Keeps the time spent here to a share of all time |
//! | `pick` | Chooses the blocks, at no cost to the others |
//! | `trap` | Turns a fault in the pool into a report |

mod budget;
mod pick;
mod pool;
mod slot;
mod stacks;
mod trap;

use core::ops::Range;

pub(super) use self::pick::count_calls;
use self::pool::Pool;
pub(super) use self::slot::Guarded;
pub(super) use self::stacks::range as range_of_stacks;
use crate::config::Key;
use crate::crash::Source;
use crate::fault::Fault;
use crate::heap::base::{Mode, Request};
use crate::os::{errno, line};
use crate::slab::Block;
use crate::thread::Cache;

const DEFAULT_RATE: usize = 5000;
/// Each live block takes two mappings, and Linux allows a process 65,530.
const BLOCKS_AT_RATE_1: usize = 16384;
const FEWEST_DEFAULT_BLOCKS: usize = 256;
const MOST_BLOCKS: usize = 1 << 20;

/// Starts guarding if the settings ask for it. For a constructor.
#[inline(always)]
pub(super) fn start() {
    if Key::Guard
        .get()
        .map_or(Key::GuardRate.is_on(), |on| on != 0)
    {
        errno::preserve(begin);
    }
}

#[cold]
#[inline(never)]
fn begin() {
    let given = |key: Key| key.get().filter(|&value| value != 0);
    let rate = given(Key::GuardRate).unwrap_or(DEFAULT_RATE);
    let blocks = given(Key::GuardBlocks)
        .unwrap_or((BLOCKS_AT_RATE_1 / rate).max(FEWEST_DEFAULT_BLOCKS))
        .min(MOST_BLOCKS);
    if stacks::create(blocks)
        .and_then(|()| Pool::create(blocks))
        .is_none()
    {
        return line::report(format_args!(
            "TAPMALLOC_GUARD is ignored: there is no address space for {blocks} blocks; \
             lower TAPMALLOC_GUARD_BLOCKS"
        ));
    }
    if !Key::GuardRate.is_on() {
        budget::impose();
    }
    Source::GuardedBlocks.set(|address| Pool::get()?.nearest(address)?.history());
    trap::install();
    pick::start(rate, range().start);
}

/// Whether blocks are being guarded.
#[inline(always)]
pub(super) fn is_on() -> bool {
    pick::rate() != 0
}

/// A guarded block, if it is this call's turn and the request fits. The thread is in a visit to `cache`.
#[inline(always)]
pub(super) fn allocate(cache: Option<&Cache>, request: Request) -> Option<Block> {
    (is_on() && pick::may_pick(cache)).then(|| allocate_if_picked(cache, request))?
}

#[inline(never)]
fn allocate_if_picked(cache: Option<&Cache>, mut request: Request) -> Option<Block> {
    pick::is_picked(cache).then_some(())?;
    if Mode::CHECK.is_on() {
        // Its marks are aligned words at the end of the usable bytes.
        request.size = request.size.checked_next_multiple_of(size_of::<usize>())?;
    }
    let pool = Pool::get().filter(|pool| pool.fits(request))?;
    budget::charged(|| {
        let block = pool.allocate(request, pick::side())?;
        trap::renew();
        Some(block)
    })
}

/// The guarded block at `block`, if that is in the pool. Stops the program unless it is the start of a
/// live one. `freed` is the fault to name if it has been freed.
#[inline(always)]
pub(super) fn find(block: Block, freed: Fault) -> Option<Guarded> {
    #[inline(never)]
    fn in_pool(address: usize, freed: Fault) -> Option<Guarded> {
        let slot = Pool::get()?.nearest(address);
        Some(
            slot.unwrap_or_else(|| Fault::InvalidPointer.stop(address))
                .live_at(address, freed),
        )
    }
    let address = block.addr().get();
    holds(address).then(|| in_pool(address, freed))?
}

/// # Safety
/// The program has given up the block.
#[inline(never)]
pub(super) unsafe fn free(block: Guarded) {
    budget::charged(|| {
        // SAFETY: the block is given up.
        Pool::get().inspect(|pool| unsafe { pool.free(block) });
        trap::renew();
    });
}

/// Whether `address` is in the pool. Any address will do.
#[inline(always)]
pub(crate) fn holds(address: usize) -> bool {
    range().contains(&address)
}

/// The addresses of all guarded blocks and their guard pages. It is empty while guarding is off.
#[inline(always)]
pub(crate) fn range() -> Range<usize> {
    Pool::get().map_or(0..0, Pool::range)
}
