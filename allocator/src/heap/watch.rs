//! The heap's calls while something watches them: checks, perturbation, counters or block events.
//!
//! While any watch is on, every thread's gate is closed, so each call comes here and the fast
//! paths need not know.

use core::sync::atomic::{AtomicU8, Ordering::Relaxed};

use super::found::Found;
use super::lifecycle::{self, THREADS};
use super::resize::{self, Fit};
use super::route::{self, Wish};
use super::tap::Call;
use super::{guard, tap};
use crate::arena::chunk::HEADER;
use crate::config::Key;
use crate::fault::Fault;
use crate::slab::Block;

/// The watches that are on.
static WATCHES: AtomicU8 = AtomicU8::new(0);

/// A set of things that watch the heap.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct Watch(u8);

impl Watch {
    /// Set before the first block is handed out, or never.
    pub(super) const CHECK: Self = Self(1);
    pub(super) const PERTURB: Self = Self(2);
    pub(super) const BLOCKS: Self = Self(4);
    /// Only a sample of the block events is wanted.
    pub(super) const THINNED: Self = Self(8);
    /// Each call is measured, for `TAPMALLOC_PERF_COUNTER`.
    pub(super) const MEASURED: Self = Self(16);

    /// Whether a sample of blocks is all that is watched.
    #[inline(always)]
    pub(super) fn is_thinned() -> bool {
        cfg!(feature = "record") && WATCHES.load(Relaxed) == Self::BLOCKS.0 | Self::THINNED.0
    }

    /// The watches for a call that frees `old` and allocates `size` bytes, where it does.
    #[inline(always)]
    fn begin(self, old: Option<Block>, size: Option<usize>) -> Self {
        let passes = |size| tap::unless_sampled(size, || Some(())).is_some();
        if self.has(Self::THINNED) && old.is_none_or(tap::skips_free) && size.is_none_or(passes) {
            return Self(self.0 & !Self::BLOCKS.0);
        }
        if self.has(Self::BLOCKS) && size.is_some() {
            tap::allocating();
        }
        self
    }

    /// Those that are on, if any is.
    #[inline(always)]
    pub(super) fn current() -> Option<Self> {
        Some(Self(WATCHES.load(Relaxed))).filter(|watch| watch.0 != 0)
    }

    /// Turns this watch on or off. Calls that come after this one, on any thread, obey.
    pub(super) fn set(self, on: bool) {
        let mut threads = THREADS.lock();
        let watches = (WATCHES.load(Relaxed) & !self.0) | if on { self.0 } else { 0 };
        WATCHES.store(watches, Relaxed);
        threads.divert(watches != 0);
    }

    #[inline(always)]
    fn has(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// What to ask the heap for. A guarded block is zeroed only after its stamp has been read.
    #[inline(always)]
    fn padded(self, wish: Wish) -> Wish {
        if !self.has(Self::CHECK) {
            return wish;
        }
        let padded = Wish {
            size: guard::padded(wish.size),
            ..wish
        };
        Wish {
            zeroed: wish.zeroed && padded.class().is_none(),
            ..padded
        }
    }

    #[inline(always)]
    pub(super) fn allocate(self, wish: Wish) -> Option<Block> {
        let is_reported = self.begin(None, Some(wish.size)).has(Self::BLOCKS);
        let call = match wish {
            Wish { zeroed: true, .. } => Call::CALLOC,
            Wish {
                align: ..=HEADER, ..
            } => Call::MALLOC,
            _ => Call::MEMALIGN,
        };
        let block = call.measure(self.has(Self::MEASURED), || {
            route::allocate(self.padded(wish))
        })?;
        // SAFETY: the block was just allocated for the padded wish.
        unsafe { self.dress(block, wish) };
        if is_reported {
            tap::allocated(block, wish.size, wish.zeroed);
        }
        Some(block)
    }

    /// Checks, fills and arms a new block.
    ///
    /// # Safety
    /// `block` was just allocated for the padded `wish`, or a larger one.
    #[inline(always)]
    unsafe fn dress(self, block: Block, wish: Wish) {
        // SAFETY: the caller's promise.
        unsafe {
            if self.has(Self::CHECK)
                && let Some(found) = Found::at(block, Fault::UseOfFreed)
            {
                let usable = found.usable();
                if matches!(found, Found::Small(..) | Found::Chunk(_, Some(_))) {
                    guard::verify_free(block, usable);
                    if wish.zeroed {
                        block.write_bytes(0, wish.size);
                    }
                }
                guard::arm(block, usable, wish.size);
            }
            if self.has(Self::PERTURB) && !wish.zeroed {
                block.write_bytes(!perturbation(), wish.size);
            }
        }
    }

    /// The bytes of `block` that the program may use, after checking it.
    ///
    /// # Safety
    /// `block` is `found`.
    #[inline(always)]
    pub(super) unsafe fn inspect(self, block: Block, found: Found, freed: Fault) -> usize {
        if !self.has(Self::CHECK) {
            return found.usable();
        }
        if let Found::Small(class, _) = found
            && class.geometry().index_at(block.addr().get()).is_none()
        {
            Fault::InteriorPointer.stop(block.addr().get());
        }
        // SAFETY: this is the start of a block, and all were padded.
        unsafe { guard::verify_live(block, found.usable(), freed) }
    }

    /// Frees `block`, which the program says has `claimed` bytes.
    ///
    /// # Safety
    /// As for [`route::free`].
    #[inline(never)]
    pub(super) unsafe fn free(self, block: Block, found: Found, claimed: Option<usize>) {
        // SAFETY: the caller's promise.
        unsafe {
            let size = self.inspect(block, found, Fault::DoubleFree);
            if self.has(Self::CHECK) && claimed.is_some_and(|claimed| claimed != size) {
                Fault::WrongSize.stop(block.addr().get());
            }
            if self.begin(Some(block), None).has(Self::BLOCKS) {
                tap::freeing(block, size);
            }
            Call::FREE.measure(self.has(Self::MEASURED), || {
                self.discard(block, found, size)
            });
        }
    }

    /// # Safety
    /// As for [`route::free`], and `size` bytes of the block were the program's.
    #[inline(always)]
    unsafe fn discard(self, block: Block, found: Found, size: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            if !matches!(found, Found::Direct(_)) {
                if self.has(Self::PERTURB) {
                    block.write_bytes(perturbation(), size);
                }
                if self.has(Self::CHECK) {
                    guard::stamp_free(block, found.usable());
                }
            }
            route::free(lifecycle::cache(), block, found);
        }
    }

    /// # Safety
    /// As for [`resize::reallocate`].
    #[inline(never)]
    pub(super) unsafe fn reallocate(
        self,
        block: Block,
        found: Found,
        wish: Wish,
        fit: Fit,
    ) -> Option<Block> {
        // SAFETY: the caller's promise.
        let resize = || unsafe { self.resize(block, found, wish, fit) };
        Call::REALLOC.measure(self.has(Self::MEASURED), resize)
    }

    /// # Safety
    /// As for [`resize::reallocate`].
    #[inline(always)]
    unsafe fn resize(self, block: Block, found: Found, wish: Wish, fit: Fit) -> Option<Block> {
        let is_reported = self.begin(Some(block), Some(wish.size)).has(Self::BLOCKS);
        let report = |new| is_reported.then(|| tap::reallocated(block, new, wish.size));
        // A mapping that moved could be reused by another thread before the event was sent.
        let (padded, may_move) = (self.padded(wish), !is_reported);
        // SAFETY: the caller's promise, and each write is within what the block was sized for.
        unsafe {
            let old_size = self.inspect(block, found, Fault::UseOfFreed);
            if is_reported {
                tap::resizing(block, old_size);
            }
            let stayed = (wish.size == old_size && self.has(Self::CHECK)).then_some(block);
            let keep = |new: Block| {
                if self.has(Self::CHECK) {
                    guard::arm(new, Found::at(new, Fault::UseOfFreed)?.usable(), wish.size);
                }
                report(new);
                Some(new)
            };
            if let Some(new) =
                stayed.or_else(|| resize::without_copy(block, found, padded, fit, may_move))
            {
                return keep(new);
            }
            let Some(new) = resize::successor(found.usable(), padded) else {
                return resize::can_stay(found.usable(), padded, fit).then(|| keep(block))?;
            };
            self.dress(new, wish);
            new.copy_from_nonoverlapping(block, old_size.min(wish.size));
            report(new);
            self.discard(block, found, old_size);
            Some(new)
        }
    }
}

/// True if blocks are guarded.
#[inline]
pub(super) fn is_checking() -> bool {
    Watch::current().is_some_and(|watch| watch.has(Watch::CHECK))
}

/// True if blocks are guarded, and nothing else watches.
#[inline(always)]
pub(super) fn is_only_checking() -> bool {
    Watch::current() == Some(Watch::CHECK)
}

fn perturbation() -> u8 {
    Key::Perturb.get().unwrap_or(0) as u8
}
